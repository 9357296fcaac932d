"""How a `NonlinearFactorAnalysis` turns its parameters into a fit, and the fit into its attributes."""

import numbers
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nlfa.dynamics.fitting import SeriesFit
from nlfa.dynamics.preparing import UNORDERED
from nlfa.estimators import inputs, keys, patterns, streams
from nlfa.estimators.confirming import ConfirmingEstimator
from nlfa.estimators.progress import Progress
from nlfa.inference.cells import noise_variance
from nlfa.learning.kinds import GAUSSIAN
from nlfa.learning.optimiser import FitSettings, Sweep
from nlfa.learning.search.driver import Options
from nlfa.learning.search.settings import SETTINGS
from nlfa.messages import FitWarning, about_columns, listed
from nlfa.model.engine import Engine
from nlfa.psychometrics.rotations import ROTATIONS
from nlfa.table.kinds import AUTO
from nlfa.table.observed import Observed
from nlfa.table.scaling import DERIVED, EMPTY
from nlfa.table.sources import Parts, Sample
from nlfa.table.structure import memberships
from nlfa.table.training import FitResult, Recipe, train, train_weighted

NOISE_FREE = 0.01  # of a column's standard deviation
WEAK_SHARE = 0.01  # a factor is weak if it explains less of the variance than this,
WEAK_DOUBT = 0.5  # or if a typical row leaves more than this share of its prior variance


class TrainingEstimator(streams.StreamingEstimator, ConfirmingEstimator):
    n_components: int | str
    pattern: Any
    weights: str | None
    rotation: str | None
    _in_time_: SeriesFit | None = None  # None without `time`

    def _streams(self) -> bool:
        """Whether it has a `partial_fit`."""
        if self.pattern is not None or (hasattr(self, "_result_") and self._result_.unpatterned):
            raise AttributeError("partial_fit does not work with a pattern. Give all the rows to fit.")
        return not self.time and not self._timing_

    def _fit(self, X: Any) -> Self:
        names, self._factor_names_ = self._factor_names_, None  # a new fit finds new factors
        try:
            return super()._fit(X)
        except BaseException:
            self._factor_names_ = names
            raise

    def _train(self, engine: Engine, progress: Progress, table: Parts, X: Any, brief: bool) -> Sample:
        count = inputs.factor_count(self.n_components, table.columns)
        pattern = patterns.asked(self, self._key_labels(), self._names())
        inputs.require_count("max_iter", self.max_iter, 1)
        inputs.require(
            "tol", self.tol, isinstance(self.tol, numbers.Real) and float(self.tol) >= 0, "0 or more"
        )
        noise, prior = self._noise_and_prior("independent")
        inputs.require_option("rotation", self.rotation, None, *ROTATIONS)
        if self.rotation and self.prior == "independent":
            raise ValueError(
                f"rotation={self.rotation!r} would mix the sources that prior='independent' separates."
            )

        def show(sweep: Sweep) -> None:
            progress(f"Learning: phase {sweep.phase}, {sweep.n_components} factors, cost {sweep.cost:.3f}")

        seed = int(inputs.generator(self.random_state).integers(2**63))
        options, tol = Options(count, noise, prior), self.tol
        if brief:
            options, tol = (
                Options(count, GAUSSIAN, prior.replace(AUTO, GAUSSIAN), brief=True),
                tol * SETTINGS.rough,
            )
        if pattern:
            options, tol = (
                Options(len(pattern.factors), self.noise.replace(AUTO, GAUSSIAN)),
                tol * SETTINGS.pattern_tolerance,
            )
            self._factor_names_ = pattern.factors
        recipe = Recipe(options, self._asked_kinds(), self.rotation, seed, pattern=pattern)
        context = FitSettings(engine, tol, self.max_iter, options.n_factors or 0, show)
        if self.weights is None:
            result, sample = train(context, table, recipe, partial(progress, "Refining on all rows"))
        else:
            result, sample = train_weighted(context, table, recipe, keys.weights(X, self.weights))
        if groups := self._structure_.groups:  # each has spent a row on its offsets
            spent = min(len(groups.known.rows) / table.n_rows, 1 - 1 / table.n_rows)
            result = replace(result, effective_rows=result.effective_rows * (1 - spent))
        labels = None
        if pattern and self.groups is not None:
            members, names = memberships(keys.required(X, "groups", self.groups), table.n_rows)
            labels = np.array(names, object)[members]
        self._adopt(replace(result, observed=Observed.of(result.model.net, sample, labels)))
        return sample

    def _adopt(self, result: FitResult) -> None:
        """Sets the fitted attributes."""
        model, net, scaling = result.model, result.model.net, result.model.schema.scaling
        firsts = model.schema.firsts[model.schema.own]
        source, unknown = scaling.source[firsts], np.full(net.U, np.nan)
        noise, signal = model.variances()
        self._result_ = result
        self._schema_ = model.schema
        self.n_components_ = net.n_factors
        self.n_hidden_ = len(net.B)
        self.mean_ = scaling.centre[firsts]
        self.scale_ = np.where(source == EMPTY, np.nan, model.schema.scales[model.schema.own])
        self.noise_std_ = scaling.restore_std(np.append(np.sqrt(noise), unknown))[firsts]
        self.signal_share_ = np.where(source >= 0, np.append(signal, unknown)[np.maximum(source, 0)], np.nan)
        loadings = np.hstack([model.axes.loadings, np.tile(unknown, (net.n_factors, 1))])
        self.components_ = scaling.scale[firsts] * loadings[:, np.maximum(source, 0)]
        self.components_[:, source == DERIVED] = np.nan
        self.explained_variance_ratio_ = model.axes.strengths * signal.mean()
        self.weak_factors_ = (self.explained_variance_ratio_ < WEAK_SHARE) | (model.doubts() > WEAK_DOUBT)
        self.history_ = {**result.history, "cost": result.in_units(result.history["cost"])}
        self.cost_ = float(self.history_["cost"][-1])
        self.linear_cost_ = self.cost_ + float(result.shown * result.advantage)
        self.n_iter_ = len(self.history_["cost"])
        self.converged_ = not result.stopped
        self.wild_cells_ = result.wild

    def _warnings(self) -> list[Warning]:
        result, schema, names = self._result_, self._schema_, self._names()
        exact = (noise_variance(result.model.net) < NOISE_FREE**2) & ~schema.is_indicator[: schema.D]
        found = [*schema.warnings(names), *map(FitWarning, result.ceilings)]
        found += self._about_wild_cells(result.wild, len(result.wild), in_fit=True)
        found += about_columns(noise_free=[names[j] for j in schema.model_owners[: schema.D][exact]])
        if self.n_components_ == 0 and not (self._in_time_ and self._in_time_.ordered):
            found.append(FitWarning("No factors were found: the columns look like independent noise."))
        if self.n_components_ > result.model.net.D:
            many = (
                f"{self.n_components_} factors are more than the {result.model.net.D} columns can tell apart"
            )
            found.append(FitWarning(f"{many}; ask for fewer."))
        if self._in_time_ and not self._in_time_.ordered:
            found.append(FitWarning(UNORDERED))
        if (pattern := result.model.net.pattern) is not None:
            if left := [names[j] for j in np.unique(schema.model_owners[: schema.D][~pattern.any(0)])]:
                fate = "Such a column loads on no factor, and takes no part in the tests."
                found.append(FitWarning(f"The pattern does not name {listed(left)}. {fate}"))
            if result.observed and result.observed.not_compared:
                found.append(FitWarning(f"The groups were not compared: {result.observed.not_compared}."))
        if result.stopped:
            found.append(ConvergenceWarning(f"The fit did not converge: {result.stopped}."))
        return found
