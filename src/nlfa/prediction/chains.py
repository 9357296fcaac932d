"""Redraws holes by chained regressions, so that drawn tables keep the relations between columns.

The networks explain columns by a few factors, and shrink what two columns share beyond those. That helps a
single fill, but biases a regression on drawn tables, which pooled intervals cannot show. So a column whose
fills are nearly linear in the others is drawn again, from

    x_j | others, s  ~  b . (1, others, f_j(s)) + residual,

where s is one network's draw of the row's factors. If the network is right, b gives its f_j(s) all the weight
and nothing changes. The hole takes the value of a row with a like prediction (predictive mean matching).
b and the donors come from bootstrap samples of the table that is being completed, and from no other rows.
The columns of a clear interaction are drawn as `nlfa.prediction.interactions` says.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices
from nlfa.prediction.answers import Fills, Predictor
from nlfa.prediction.interactions import Interaction, find_interactions, weights_of

SWEEPS = 5  # over the columns; the chain starts at the networks' answer, which is near
DONORS = 10  # a bootstrap sample holds each row about twice, so these are some five different rows
FAR = 0.5  # residual standard deviations: a donor whose prediction is farther lends only its residual
CURVED = 0.25  # of a hole's variance: fills that a line misses by more are left to the networks
ROWS_PER_WEIGHT = 4  # with fewer, a regression is too noisy, and the networks' shrinkage is needed
MOST_COLUMNS = 100  # the time of a sweep grows with the cube of this
MOST_ROWS = 4000  # of a bootstrap sample
TRIED = 40  # donors among which an interaction's outcome chooses


class Chains:
    """Gathers a table's fills and draws, chunk by chunk, and then redraws the columns that suit."""

    def __init__(self, predictor: Predictor, n_rows: int, n_draws: int) -> None:
        self.predictor, shape = predictor, (n_rows, len(predictor.schema.model_owners))
        self.holes, self.blank = np.empty(shape, bool), np.empty(n_rows, bool)
        self.given, self.spreads = np.empty((2, n_rows, len(predictor.schema.columns)))
        self.filled, self.variances, self.signals = (
            np.empty(shape),
            np.empty(shape),
            np.empty((n_draws, *shape)),
        )

    @classmethod
    def of(cls, predictor: Predictor, n_rows: int, n_draws: int) -> "Chains | None":
        """None for a table that is too short or too wide, or whose rows follow each other."""
        owners, model = predictor.schema.model_owners, predictor.model
        if not model or not model.independent or len(owners) > MOST_COLUMNS or not np.ptp(owners):
            return None
        return cls(predictor, n_rows, n_draws) if n_rows > _fewest_rows(len(owners)) else None

    def add(self, rows: Indices, fills: Fills, signals: Sequence[Any]) -> None:
        self.holes[rows], self.blank[rows] = np.isnan(fills.z), np.isnan(fills.z).all(1)
        self.filled[rows] = np.where(np.isnan(fills.z), fills.z_mean, fills.z)
        self.given[rows], self.spreads[rows] = fills.given, fills.spreads
        self.variances[rows], self.signals[:, rows] = fills.z_std**2, signals

    def redrawn(self, engine: Engine, tables: Floats, rng: np.random.Generator) -> Floats:
        """The codes of the drawn `tables`, with those columns drawn again."""
        schema, owners = self.predictor.schema, self.predictor.schema.model_owners
        columns = [owners == j for j in np.unique(owners) if self._suits(j)]
        if not columns:
            return tables
        single = np.flatnonzero(np.bincount(owners)[owners] == 1)
        outcomes = single[(single < schema.D) & ((~self.holes[:, single]).sum(0) > _fewest_rows(len(owners)))]
        interactions = find_interactions(self.filled, self.holes, outcomes, owners)
        changed = np.unique(
            schema.owners[np.isin(schema.scaling.source, np.flatnonzero(np.any(columns, axis=0)))]
        )
        changed = changed[~schema.is_known[changed]]

        def chain(job: tuple[Floats, Floats, int]) -> None:
            codes, signal, own_rng = *job[:2], np.random.default_rng(job[2])
            z = schema.standardise(codes)
            z = np.where(self.holes & ~np.isnan(z), z, self.filled)
            for own in columns * SWEEPS:
                self._redraw(z, own, signal, interactions, own_rng)
            values = schema.scaling.restore(z)
            again = self.predictor.possible(values)
            for j in schema.categories:
                again[:, j] = schema.columns[j].nearest_levels(values[:, schema.owners == j])
            wanted = np.isin(range(codes.shape[1]), changed) | np.isnan(codes)
            codes[:] = schema.obeyed(
                np.where(wanted, again, codes), self.given, self.spreads, self.predictor.bounds
            )

        engine.map(chain, zip(tables, self.signals, rng.integers(2**63, size=len(tables)), strict=True))
        return tables

    def _suits(self, j: int) -> bool:
        """Whether the user's column has holes, enough observed cells, and nearly linear fills."""
        schema = self.predictor.schema
        column, own = schema.columns[j], schema.model_owners == j
        if column.limits or not (column.ranks or len(set(column.slots)) == len(column.levels)):
            return False  # a limit cannot stand in a hole, nor can an indicator of several levels
        holes = self.holes[:, own].all(1) & ~self.blank
        if not holes.any() or (~self.holes[:, own].any(1)).sum() < _fewest_rows(len(own)):
            return False
        return curvature(self.filled, self.variances, own, holes) < CURVED

    def _redraw(
        self,
        z: Floats,
        own: np.ndarray,
        signal: Floats,
        interactions: list[Interaction],
        rng: np.random.Generator,
    ) -> None:
        """Changes z in the holes of a number, or of a category's indicators."""
        seen, rows = self._resampled(own, rng), np.flatnonzero(self.holes[:, own].all(1) & ~self.blank)
        j, others = int(own.argmax()), ~own
        parts = [each for each in interactions if j in each.pairs and own.sum() == 1]
        others[[each.outcome for each in parts]] = False  # and the networks' draw, which has seen them
        further = [each.products(z) for each in interactions if each.outcome == j] + [signal[:, own]] * (
            not parts
        )
        inputs, donors = np.column_stack([np.ones(len(z)), z[:, others], *further]), z[seen][:, own]
        weights = weights_of(inputs[seen], donors)
        predictions, wanted = inputs[seen] @ weights, inputs[rows] @ weights
        near = KDTree(predictions).query(wanted, min(TRIED, len(seen)) if parts else DONORS)[1]
        gaps = wanted[:, None] - predictions[near]
        far = (np.abs(gaps) > FAR * (donors - predictions).std()) & (gaps.shape[2] == 1)
        tried, scores = donors[near] + far * gaps, rng.gumbel(size=near.shape)
        for k, each in enumerate(parts):
            sample = self._resampled(np.arange(len(own)) == each.outcome, rng)
            scores += each.log_likelihoods(
                z, sample, rows, j, tried[:, :, 0], [one.outcome for one in parts[:k]]
            )
        z[np.ix_(rows, own)] = tried[np.arange(len(rows)), scores.argmax(1)]

    def _resampled(self, own: np.ndarray, rng: np.random.Generator) -> Indices:
        """A bootstrap sample of the rows that show these columns."""
        seen = np.flatnonzero(~self.holes[:, own].any(1))
        return rng.choice(seen, min(len(seen), MOST_ROWS))


def _fewest_rows(n_columns: int) -> int:
    return max(ROWS_PER_WEIGHT * (n_columns + 1), 2 * DONORS)


def curvature(filled: Floats, variances: Floats, own: np.ndarray, holes: np.ndarray) -> float:
    """The mean square by which a line in the other columns misses the fills, over the holes' variance."""
    inputs = np.column_stack([np.ones(len(holes)), filled[:, ~own]])
    fills, spare = filled[:, own], holes.sum() - inputs.shape[1]
    # The holes' own line is free of the bias that is to be mended, but needs enough of them.
    among, count = (holes, spare) if spare >= inputs.shape[1] else (np.ones_like(holes), holes.sum())
    misses = fills[holes] - inputs[holes] @ np.linalg.lstsq(inputs[among], fills[among])[0]
    return float((misses**2).sum() / count / variances[np.ix_(holes, own)].sum(1).mean())
