"""The attributes and methods by which a structure is confirmed: its fit, its scales, and its groups."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from nlfa import messages
from nlfa.estimators.reporting import ReportingEstimator
from nlfa.estimators.threads import working
from nlfa.inference.rows import chunks
from nlfa.model.packed import Floats
from nlfa.psychometrics.indices import p_value
from nlfa.psychometrics.invariance import LEVEL, Invariance
from nlfa.table.confirmation import Confirmation
from nlfa.table.frames import CodedTable
from nlfa.table.observed import MOST_TESTED
from nlfa.table.scales import Scales


class ConfirmingEstimator(ReportingEstimator):
    """An attribute that a model cannot have raises an AttributeError, which says why."""

    cost_: float

    @property
    def fit_indices_(self) -> pd.Series:
        """The test of a linear model against the columns' correlations, and the indices of its fit.

        `chi_square`, `df`, `p_value`, `cfi`, `tli`, `rmsea` with its 90% interval from `rmsea_low` to
        `rmsea_high`, `srmr`, and the `n_rows` that they rest on. The series' name is the statistic's: "ML"
        for numbers, "MLMV" for numbers with holes, and "WLSMV" if there are ratings. With a `pattern`, its
        `cost` in nats per row is followed by `free_linear_cost` and `free_curved_cost`, of as many free
        factors.

        Examples
        --------
        >>> import nlfa, numpy as np, pandas as pd
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(600, 2)).repeat(4, axis=1) + rng.normal(size=(600, 8))
        >>> X = pd.DataFrame(X, columns=list("abcdefgh"))
        >>> model = nlfa.NonlinearFactorAnalysis(pattern={"p": list("abcd"), "q": list("efgh")}).fit(X)
        >>> model.fit_indices_.name, int(model.fit_indices_["df"]), bool(model.fit_indices_["cfi"] > 0.95)
        ('ML', 19, True)
        """
        tests, result = self._tests(), self._result_
        with working(1):
            found = tests.fit_indices | {"cost": self.cost_}
        _warn_unless(tests.solution.settled, "fit")
        if result.unpatterned:
            costs = self.cost_ - result.shown * result.unpatterned.gains
            found |= {"free_linear_cost": costs[0], "free_curved_cost": costs[1]}
        return pd.Series(found, dtype=float, name=tests.solution.discrepancy.name)

    @property
    def tested_loadings_(self) -> pd.DataFrame:
        """The standardised loadings at which the statistic of `fit_indices_` is least, as lavaan gives them.

        They need a `pattern`. Where it is true they agree with `loadings_`, which are those of the model that
        scores the rows. For ratings, a loading in which the two differ points to one that is missing.

        Examples
        --------
        >>> import nlfa, numpy as np, pandas as pd
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(600, 2)).repeat(4, axis=1) + rng.normal(size=(600, 8))
        >>> X = pd.DataFrame(X, columns=list("abcdefgh"))
        >>> model = nlfa.NonlinearFactorAnalysis(pattern={"p": list("abcd"), "q": list("efgh")}).fit(X)
        >>> bool((model.tested_loadings_ - model.loadings_).abs().max().max() < 0.03)
        True
        """
        tests = self._tests(needs_pattern=True)
        with working(1):
            loadings = self._description().of_tested(tests.standardised[0])
        return pd.DataFrame(loadings, self._column_labels(), self._factor_labels())

    @property
    def bends_(self) -> pd.Series:
        """Which columns bend: the share of each one's variance that only a curve of the factors explains.

        It needs a `pattern`, and is that of the model behind `free_curved_cost`. All are 0 if no bend pays.

        Examples
        --------
        >>> import nlfa, numpy as np, pandas as pd
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(600, 2)).repeat(4, axis=1) + rng.normal(size=(600, 8))
        >>> X = pd.DataFrame(X, columns=list("abcdefgh"))
        >>> X["d"] = X[list("abc")].mean(axis=1) ** 2 + X["d"] / 4
        >>> pattern = {"p": list("abcd"), "q": list("efgh")}
        >>> model = nlfa.NonlinearFactorAnalysis(pattern=pattern, kinds="gaussian", random_state=0)
        >>> model.fit(X).bends_.idxmax()
        'd'
        """
        columns, found = self._tests(needs_pattern=True).observed.columns, self._result_.unpatterned
        assert found
        return pd.Series(
            self._description().of_tested(found.bends[columns]), self._column_labels(), name="bend"
        )

    @property
    def modification_indices_(self) -> pd.DataFrame:
        """What to change: every loading and pair of residuals that is held at 0, by what it would gain.

        `kind` is "loading", of a `column` on the factor `other`, or "residual", of a `column` with the column
        `other`. `chi_square` is the score test of freeing it alone, with its `p_value`. `expected` is the
        standardised loading, or the residuals' correlation, that it would then have.

        Examples
        --------
        >>> import nlfa, numpy as np, pandas as pd
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(600, 2)).repeat(4, axis=1) + rng.normal(size=(600, 8))
        >>> X = pd.DataFrame(X, columns=list("abcdefgh"))
        >>> X["d"] += X["e"] + X["f"] + X["g"]
        >>> model = nlfa.NonlinearFactorAnalysis(pattern={"p": list("abcd"), "q": list("efgh")}).fit(X)
        >>> model.modification_indices_.iloc[0, :3].tolist()
        ['loading', 'd', 'q']
        """
        tests, columns, factors = self._tests(), self._tested_labels(), self._factor_labels()
        with working(1):
            rows = [
                (
                    "loading" if each.loading else "residual", columns[each.first],
                    (factors if each.loading else columns)[each.second], gain, p_value(gain, 1), expected,
                )
                for each, gain, expected in tests.modifications
            ]  # fmt: skip
        return pd.DataFrame(rows, columns=["kind", "column", "other", "chi_square", "p_value", "expected"])

    @property
    def scales_(self) -> pd.DataFrame:
        """For each factor, the reliability of the sum of its items, as `sum_scores` gives it.

        `omega` counts all that the factors explain of the sum, and `omega_hierarchical` what its own factor
        does. `alpha` is Cronbach's, and is NaN for a model without `fit_indices_`. `items` and `reversed` are
        lists of columns. Without a `pattern`, an item belongs to the factor on which it loads most, if that
        is by 0.3 or more. A category of several levels is no item.

        Examples
        --------
        >>> import nlfa, numpy as np, pandas as pd
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(600, 2)).repeat(4, axis=1) + rng.normal(size=(600, 8))
        >>> X = pd.DataFrame(X, columns=list("abcdefgh"))
        >>> X["b"] *= -1
        >>> model = nlfa.NonlinearFactorAnalysis(pattern={"p": list("abcd"), "q": list("efgh")}).fit(X)
        >>> model.scales_.loc["p", "reversed"], round(float(model.scales_.loc["p", "omega"]), 1)
        (['b'], 0.8)
        """
        description, labels = self._description(), self._column_labels()
        with working(1):
            scales, observed = Scales.of(description), description.result.observed
            omega, hierarchical = scales.omegas()
        found = {
            "omega": omega,
            "omega_hierarchical": hierarchical,
            "alpha": scales.alphas(observed.columns, observed.recorded) if observed else np.nan,
            "items": [labels[keys != 0].tolist() for keys in scales.keys.T],
            "reversed": [labels[keys < 0].tolist() for keys in scales.keys.T],
        }
        return pd.DataFrame(found, self._factor_labels())

    def sum_scores(self, X: Any) -> Any:
        """Each row's sum of each scale's items, with the reversed ones turned round. `scales_` lists them.

        A rating is reversed within its scale's range, and a number about its mean. Words count from 1, and
        yes or no from 0. A row that shows at least half of the items gets their mean times their number, and
        any other gets NaN.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)

        Returns
        -------
        sums : ndarray of shape (rows, n_components_)
            `set_output` can ask for a data frame.

        Examples
        --------
        >>> import nlfa, numpy as np, pandas as pd
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(600, 2)).repeat(4, axis=1) + rng.normal(size=(600, 8))
        >>> X = pd.DataFrame(X, columns=list("abcdefgh"))
        >>> model = nlfa.NonlinearFactorAnalysis(pattern={"p": list("abcd"), "q": list("efgh")}).fit(X)
        >>> np.allclose(model.sum_scores(X)[:, 0], X[list("abcd")].sum(axis=1))
        True
        """
        with working(1):
            scales, names = Scales.of(self._description()), np.array(self._factor_labels(), object)
        return self._as_chosen(self._apply(ConfirmingEstimator._sums, X, scales, names=names)[0], X, names)

    @property
    def invariance_(self) -> pd.DataFrame:
        """Whether the `groups` answer alike: the rows are "configural", "metric" and "scalar" invariance.

        It needs a `pattern`. Each row has the entries of `fit_indices_`. `delta_chi_square`, `delta_df`,
        `delta_p_value` and `delta_cfi` hold it against the row above, and it is `rejected` if that p-value is
        below 0.05; the first row goes by its own. If `dif_` flags any column, the row "partial" is the scalar
        model with those freed, and is held against the configural one.

        Examples
        --------
        >>> import nlfa, numpy as np, pandas as pd
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(600, 2)).repeat(4, axis=1) + rng.normal(size=(600, 8))
        >>> X = pd.DataFrame(X, columns=list("abcdefgh"))
        >>> X["site"] = np.repeat(["north", "south"], 300)
        >>> X.loc[300:, "c"] += 1
        >>> pattern = {"p": list("abcd"), "q": list("efgh")}
        >>> model = nlfa.NonlinearFactorAnalysis(pattern=pattern, groups="site").fit(X)
        >>> bool(model.invariance_.loc["scalar", "rejected"])
        True
        """
        table = pd.DataFrame.from_dict(self._invariance().ladder, orient="index", dtype=float)
        chances = table["delta_p_value"].mask(table.index == "configural", table["p_value"])
        return table.assign(rejected=chances < LEVEL)

    @property
    def dif_(self) -> pd.DataFrame:
        """How each column of the `pattern` differs between the `groups`, for rows with equal factors.

        `shift` is how much higher it lies in a `group` than in the first, and `slope` how much more strongly
        it loads there, both in its standard deviations and with standard errors. Of several groups it is the
        one that differs most. `chi_square`, `df` and `p_value` test all its differences. A column is
        `flagged` if that p-value is below 0.05 over the number of columns and a difference reaches 0.1. The
        worst is flagged and freed first, and each factor keeps two columns that are not.

        Examples
        --------
        >>> import nlfa, numpy as np, pandas as pd
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(600, 2)).repeat(4, axis=1) + rng.normal(size=(600, 8))
        >>> X = pd.DataFrame(X, columns=list("abcdefgh"))
        >>> X["site"] = np.repeat(["north", "south"], 300)
        >>> X.loc[300:, "c"] += 1
        >>> pattern = {"p": list("abcd"), "q": list("efgh")}
        >>> model = nlfa.NonlinearFactorAnalysis(pattern=pattern, groups="site").fit(X)
        >>> model.dif_.query("flagged").index.tolist()
        ['c']
        """
        found = self._invariance()
        table, labels = pd.DataFrame(found.biases, self._tested_labels()), self._tests().observed.labels
        return table.assign(group=[labels[g] for g in table["group"]], flagged=found.flagged)

    @property
    def group_factors_(self) -> pd.DataFrame:
        """Each factor's `mean` and `std` in each of the `groups`, with standard errors, by (factor, group).

        It needs a `pattern`. The group whose label sorts first has a mean of 0 and a spread of 1. The columns
        that `dif_` flags are freed, so their bias does not pass for a difference in the factors.

        Examples
        --------
        >>> import nlfa, numpy as np, pandas as pd
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(600, 2)).repeat(4, axis=1) + rng.normal(size=(600, 8))
        >>> X = pd.DataFrame(X, columns=list("abcdefgh"))
        >>> X["site"] = np.repeat(["north", "south"], 300)
        >>> X.loc[300:, "c"] += 1
        >>> pattern = {"p": list("abcd"), "q": list("efgh")}
        >>> model = nlfa.NonlinearFactorAnalysis(pattern=pattern, groups="site").fit(X)
        >>> bool(abs(model.group_factors_.loc[("p", "south"), "mean"]) < 0.2)
        True
        """
        found, levels = self._invariance().factors, [self._factor_labels(), self._tests().observed.labels]
        index = pd.MultiIndex.from_product(levels, names=["factor", "group"])
        return pd.DataFrame(found.T.reshape(-1, 4), index, ["mean", "mean_std_error", "std", "std_std_error"])

    def _sums(self, table: CodedTable, scales: Scales) -> tuple[Floats, ...]:
        self._warn_of_wild_cells(table)
        codes = table.codes
        return self._stacked(lambda _, own: scales.sums(own), codes, chunks(scales.model.net, len(codes)))

    def _tests(self, needs_pattern: bool = False) -> Confirmation:
        check_is_fitted(self)
        net = self._result_.model.net
        if needs_pattern and net.pattern is None:
            raise AttributeError("This needs a model that was fitted with a pattern.")
        if net.Q:
            raise AttributeError("Only a linear model has a test of fit, and this one bends. Give a pattern.")
        with working(1):
            tests = self._description().confirmation
        if tests is None:
            raise AttributeError(
                f"This model has no test of fit. That takes from 2 to {MOST_TESTED} columns, each of which "
                "varies in several rows, and a model from `fit`: not from a stream, nor from an earlier "
                "release."
            )
        return tests

    def _invariance(self) -> Invariance:
        tests = self._tests(needs_pattern=True)
        if tests.observed.by_group is None:
            reason = tests.observed.not_compared or "the model was fitted without groups"
            raise AttributeError(f"No groups were compared: {reason}.")
        with working(1):
            _warn_unless(tests.invariance.settled, "invariance")
        return tests.invariance

    def _tested_labels(self) -> pd.Index:
        return self._column_labels()[self._schema_.model_owners[self._tests().observed.columns]]


def _warn_unless(settled: bool, test: str) -> None:
    if not settled:
        reason = "The rows may hardly identify some factor"
        messages.warn([ConvergenceWarning(f"The test of {test} did not converge. {reason}.")])
