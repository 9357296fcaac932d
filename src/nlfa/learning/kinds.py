"""From what is known of each column's kind to the likelihoods that learning starts from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nlfa.learning.marginals import FAR_FROM_GAUSSIAN, Marginal, knot_cost, marginal
from nlfa.model.likelihoods import Category, Count, Likelihood, Ordinal, Real
from nlfa.model.packed import Floats

GAUSSIAN, REAL, ORDINAL, COUNT, CATEGORY = "gaussian", "real", "ordinal", "count", "category"
KINDS = GAUSSIAN, REAL, ORDINAL, COUNT, CATEGORY
ANGLE = "angle"  # its cosine and its sine are Gaussian columns
COVARIATE = "covariate"  # a known input. It has no likelihood, and comes after all the other columns.
# Counts are Poisson where there are so many such columns, and they are this share of the table. A few
# among other columns have no common size, and often a shape of their own, so each gets a warp instead.
FEWEST_COUNTS, COUNT_SHARE = 5, 0.5


@dataclass(frozen=True)
class ColumnKind:
    """What the table says of one standardised column, which is `zero + unit * (the user's number)`."""

    kind: str = GAUSSIAN  # or the tag of any other likelihood
    owner: int = 0  # the user's column; a category's indicators share one
    zero: float = 0.0
    unit: float = 1.0
    limits: Floats = field(default_factory=lambda: np.empty((0, 3)))  # see `marginals.marginal`


def count_known(kinds: Sequence[ColumnKind]) -> int:
    return sum(kind.kind == COVARIATE for kind in kinds)


@dataclass(frozen=True)
class Candidates:
    """The likelihoods that each column may have."""

    settled: list[Likelihood]
    reals: list[Marginal]
    counts: tuple[Count, ...]  # without and with the rows' sizes, or none
    U: int = 0  # known inputs

    @classmethod
    def of(cls, values: Floats, kinds: Sequence[ColumnKind]) -> "Candidates":
        U = count_known(kinds)
        kinds = kinds[: len(kinds) - U]
        units = np.array([kind.unit for kind in kinds])
        counted = np.flatnonzero([kind.kind == COUNT for kind in kinds])
        poisson = len(counted) >= max(FEWEST_COUNTS, COUNT_SHARE * len({kind.owner for kind in kinds}))
        settled: list[Likelihood] = []
        reals, categories = [], dict[int, list[int]]()
        for j, (kind, x) in enumerate(zip(kinds, values.T, strict=False)):
            if kind.kind not in KINDS:
                settled.append(Likelihood.variants[kind.kind](np.array([j])))
            elif not np.fmin.reduce(x) < np.fmax.reduce(x):
                counted = counted[counted != j]  # these rows show nothing of its shape
            elif kind.kind == CATEGORY:
                categories.setdefault(kind.owner, []).append(j)
            elif kind.kind == ORDINAL:
                settled.append(Ordinal.of(j, x, abs(kind.unit), knot_cost((~np.isnan(x)).sum())))
            elif kind.kind == REAL or (kind.kind == COUNT and not poisson):
                reals.append(marginal(j, x, abs(kind.unit), kind.limits))
        for own in categories.values():
            settled.append(Category.of(np.array(own), values[:, own], np.abs(units[own])))
        if not poisson:
            return cls(settled, reals, (), U)
        zeros, x = np.array([kind.zero for kind in kinds])[counted], values[:, counted]
        counts = tuple(Count.of(counted, x, zeros, units[counted], sized) for sized in (False, True))
        return cls(settled, reals, counts, U)

    def starts(self) -> list[tuple[Likelihood, ...]]:
        """A column can be lopsided because its factors are, so the straight warps always get their chance."""
        starts = [self.warped(np.inf)]
        if any(real.gain > FAR_FROM_GAUSSIAN for real in self.reals):
            starts.append(self.warped(FAR_FROM_GAUSSIAN / 4))
        return [*starts, self.warped(FAR_FROM_GAUSSIAN / 4, sized=True)] if self.counts else starts

    def plain(self) -> tuple[Likelihood, ...]:
        """Only what a Gaussian cannot stand in for: censored cells, and a user's own likelihoods."""
        censored = [real.straight for real in self.reals if real.scored.censored.any()]
        return (*(each for each in self.settled if each.tag not in KINDS), *censored)

    def warped(self, least_gain: float, sized: bool = False) -> tuple[Likelihood, ...]:
        """With normal scores in the real columns where they gain more than this, and else no warp."""
        reals = [real.scored if real.gain > least_gain else real.straight for real in self.reals]
        reals = [real for real in reals if not real.identity]
        return *self.settled, *reals, *self.counts[sized : sized + 1]


def marginals(values: Floats, kinds: Sequence[ColumnKind]) -> list[Real]:
    """The distribution of each column of numbers or ranks that is not Gaussian, without any factor."""
    alone = [replace(kind, kind=REAL) if kind.kind == COUNT else kind for kind in kinds]
    return [each for each in Candidates.of(values, alone).warped(0) if isinstance(each, Real)]
