"""A fitted model's numbers for a paper, by the user's columns. Each is worked out when first asked for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nlfa.learning.axes import are_major, axis_gains, effects, find_axes
from nlfa.model.packed import Floats, Indices
from nlfa.psychometrics import errors
from nlfa.psychometrics.loadings import Standardised, curvatures
from nlfa.psychometrics.residuals import MOST_COLUMNS
from nlfa.table.confirmation import Confirmation
from nlfa.table.model import typical_factors
from nlfa.table.training import FitResult


@dataclass(frozen=True)
class Description:
    """A covariate, or a column that was set aside, has NaN. A category has its commonest level's values."""

    result: FitResult

    @cached_property
    def _standardised(self) -> Standardised:
        return Standardised.of(self.result.model.net)

    @cached_property
    def _sources(self) -> tuple[Indices, Floats]:
        """For each of the user's columns, the network's or -1, and a sign that is -1 for a mirrored copy."""
        schema = self.result.model.schema
        absent = [column.width == 0 or column.known for column in schema.columns]
        places = np.where(absent, -1, schema.firsts)
        sources = np.maximum(np.append(schema.scaling.source, -1)[places], -1)
        return sources[schema.own], np.sign(np.append(schema.scaling.scale, 0)[places])[schema.own]

    @property
    def own(self) -> Indices:
        """The user's columns that the network holds, without later copies."""
        sources, firsts = np.unique(self._sources[0], return_index=True)
        return np.sort(firsts[sources >= 0])

    @cached_property
    def confirmation(self) -> Confirmation | None:
        observed, model = self.result.observed, self.result.model
        if observed is None:
            return None
        own, pattern = observed.columns, model.net.pattern
        return Confirmation(
            observed, None if pattern is None else pattern[:, own], self._turned[own],
            model.axes.correlation, self.result.effective_rows,
        )  # fmt: skip

    @property
    def named(self) -> np.ndarray | None:
        """(user's columns, factors): the loadings that a pattern leaves free, if there is one."""
        pattern = self.result.model.net.pattern
        return None if pattern is None else self._by_column(pattern.T * 1.0) > 0

    def of_tested(self, values: Floats) -> Floats:
        """By the user's columns, from a row for each tested column. The others have NaN."""
        assert self.result.observed
        whole = np.full((self.result.model.net.D, *values.shape[1:]), np.nan)
        whole[self.result.observed.columns] = values
        return self._by_column(whole)

    def _by_column(self, values: Floats) -> Floats:
        return np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)])[self._sources[0]]

    @property
    def _turned(self) -> Floats:
        loadings, pattern = (
            self._standardised.loadings @ self.result.model.axes.back,
            self.result.model.net.pattern,
        )
        return loadings if pattern is None else np.where(pattern.T, loadings, 0.0)

    @property
    def loadings(self) -> Floats:
        return self._by_column(self._turned) * self._sources[1][:, None]

    @property
    def communalities(self) -> Floats:
        return self._by_column(self._standardised.communalities)

    @cached_property
    def curvatures(self) -> Floats:
        return self._by_column(curvatures(self.result.model.net))

    @property
    def reliabilities(self) -> Floats:
        """1 - E[Var(factor | row)], the squared correlation of a factor with its score."""
        return np.clip(1 - self.result.model.doubts(), 0, 1)

    @property
    def stabilities(self) -> Floats:
        found = self.result.stabilities
        return np.full(self.result.model.net.n_factors, np.nan) if found is None else found

    @cached_property
    def large(self) -> np.ndarray:
        """For each factor, whether it explains enough to be major.

        A rotation spreads the variance evenly, over spare factors too. So the unrotated axes give the count,
        and that many of the strongest are large.
        """
        net, axes = self.result.model.net, self.result.model.axes
        shares = axes.strengths
        if net.pattern is not None:  # somebody has asked for each
            return np.ones(len(shares), bool)
        if axes.left_out:
            return np.arange(len(shares)) < len(shares) - axes.left_out
        if axes.rotation:
            shares = find_axes(net, typical_factors(net), None).strengths
            shares = shares[np.argsort(np.argsort(-axes.strengths, kind="stable"))]
        return are_major(net, shares)

    @cached_property
    def errors(self) -> Floats:
        """Of the loadings. NaN if the factors outnumber the columns, so that no line can tell them apart."""
        model, standardised = self.result.model, self._standardised
        net, axes = model.net, model.axes
        if not 0 < net.n_factors <= net.D:
            return np.full(self.loadings.shape, np.nan)
        if net.pattern is not None:
            return self._pattern_errors()
        # Uncorrelated axes, signed by a rule of their own so that reversing a factor changes no draw.
        axes = axes.signed(np.sign(axes.turn[np.abs(axes.turn).argmax(0), np.arange(net.n_factors)]))
        back = axes.back @ np.linalg.cholesky(axes.correlation)
        loadings, factors = standardised.loadings @ back, typical_factors(net)
        whitened = (factors - axes.origin) @ np.linalg.inv(back).T
        n, shown = self.result.effective_rows, np.clip(self.result.memory.sums.counts, 1e-9, 1)
        sampling = errors.Sampling(
            loadings, standardised.kept, shown, n, None if net.prior.isotropic else whitened
        )
        if axes.rotation:
            rule = errors.rotation_rule(loadings, axes.rotation, axes.left_out)
        elif net.prior.fixes_axes:
            rule = errors.sources_rule(whitened, self.reliabilities, n)
        else:
            gains = axis_gains(net, factors)
            powers = np.diag(axes.back.T @ effects(net, factors, gains)[1] @ axes.back)
            gains = gains * standardised.spreads
            rule = errors.principal_rule(sampling, powers, gains[:, None])
        return self._by_column(errors.standard_errors(sampling, rule, self._turned))

    def _pattern_errors(self) -> Floats:
        """Those of the test's own loadings. It may have had only a sample of the rows."""
        errors = np.full(self.loadings.shape, np.nan)
        if tests := self.confirmation:
            share = min(tests.observed.pooled.rows[0] / self.result.effective_rows, 1)
            errors = self.of_tested(tests.standardised[1]) * np.sqrt(share)
        return np.where(self.named, errors, 0 * self.loadings)  # type: ignore[arg-type]

    def residuals(self) -> tuple[Indices, Floats]:
        """Some of the user's columns, which is all unless they are many, and their residual correlations."""
        (sources, signs), found = self._sources, self.result.residuals
        if found is None:
            columns = np.arange(min(len(sources), MOST_COLUMNS))
            return columns, np.full((len(columns), len(columns)), np.nan)
        places = np.full(self.result.model.net.D + 1, -1)
        places[found.columns] = np.arange(len(found.columns))
        columns = np.arange(len(sources))
        if len(sources) > MOST_COLUMNS or len(found.columns) < self.result.model.net.D:
            columns = self.own[places[sources[self.own]] >= 0]
        places, signs = places[sources[columns]], signs[columns]
        matrix = np.pad(found.correlations(self._standardised.spreads), (0, 1), constant_values=np.nan)
        matrix = matrix[np.ix_(places, places)] * np.outer(signs, signs)
        matrix[(places[:, None] == places) & ~np.eye(len(places), dtype=bool)] = (
            np.nan
        )  # copies are one column
        return columns, matrix

    def residual_pairs(self) -> tuple[Indices, Floats]:
        """The (pairs, 2) of the user's columns that have a residual correlation, without copies, and it."""
        columns, matrix = self.residuals()
        own = np.isin(columns, self.own) & (True if self.named is None else self.named[columns].any(1))
        pairs = np.argwhere(np.triu(~np.isnan(matrix), 1) & own & own[:, None])
        return columns[pairs], matrix[*pairs.T]
