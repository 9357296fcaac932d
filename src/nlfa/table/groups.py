"""Rows in groups: each group's offsets, which the network then takes as known inputs.

The offsets o of a group's standardised columns have one Gaussian prior, and show in its means m:

    o ~ N(centre, between)        m | o ~ N(o, E)        E = within / rows, with each column's own count

So q(o) needs only sums by group. EM learns `centre` and `between`. The network gets the directions in which
the groups differ, and its two layers turn them into offsets of the factors and of the columns. It learns from
one draw of q(o): the means have been shrunk, and would be stretched again. A column that is constant within
groups has no error, so it is its own offset.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nlfa.inference.cells import drawn_choices
from nlfa.model.packed import Floats, Indices
from nlfa.table.schema import Schema

MOST_COLUMNS = 400  # a group takes their cube
MOST_INPUTS = 32
EM_STEPS, EM_WORK, FEWEST_LEARNED = 20, 1e8, 50  # EM takes so many groups as the second allows, or the third
GIBBS_STEPS = 3  # from the best prior to a draw of it
FAINTEST = 0.02  # of the variance of a mean's error; offsets that vary less are not worth an input
GROUPS_PER_INPUT = 3  # with fewer, the network learns each group by heart, and so must get no draw
UNSEEN, EXACT = 1e6, 1e-7  # the error variances of a column that a group does not show, and of a constant
FARTHEST = 10.0  # of an input, which has unit variance
ANONYMOUS_ROWS = 30  # a smaller group's means come near to being a row


class Sums(NamedTuple):
    """Of each group."""

    labels: list[str]
    rows: Floats
    counts: Floats  # (groups, columns)
    means: Floats  # 0 where there is no cell

    @classmethod
    def of(cls, z: Floats, members: Indices, labels: list[str], used: np.ndarray | bool = True) -> "Sums":
        """`members` gives each row's group. Only the `used` rows count."""
        seen = ~np.isnan(z)
        total = csr_array((seen.any(1) & used, (members, range(len(z)))), (len(labels), len(z)), dtype=float)
        counts = total @ seen
        return cls(labels, total.sum(1), counts, total @ np.nan_to_num(z) / np.maximum(counts, 1))

    def at(self, places: Indices) -> "Sums":
        return Sums([self.labels[k] for k in places], *(part[places] for part in self[1:]))  # type: ignore[index]

    def joined(self, other: "Sums") -> "Sums":
        return Sums(self.labels + other.labels, *map(np.concatenate, zip(self[1:], other[1:], strict=True)))


class Offsets(NamedTuple):
    """For each group of some rows."""

    inputs: Floats  # (groups, inputs)
    codes: Floats  # (groups, user's columns); only the constant columns' count
    stds: Floats  # likewise: the doubt of each number's offset
    chances: dict[int, Floats]  # of the levels of each constant column


@dataclass(frozen=True)
class Groups:
    schema: Schema  # of the user's columns alone
    centre: Floats
    between: Floats
    within: Floats
    memory: float  # so many rows in time tell as much as an independent one
    constant: np.ndarray  # for each of the user's columns, whether the groups alone fill it
    projection: Floats  # (1 + columns, inputs), of the offsets with a leading 1
    known: Sums

    @classmethod
    def of(
        cls, schema: Schema, codes: Floats, members: Indices, labels: list[str],
        pairs: np.ndarray, fills: bool, sceptical: bool,
    ) -> "Groups | None":  # fmt: skip
        """None if they do not differ. A `sceptical` caller wants more than chance could give.

        `pairs` are the (2, any) rows that follow each other in time. Unless the groups `fills` the constant
        columns, those are modelled like the others.
        """
        z = schema.standardise(codes)
        if z.shape[1] > MOST_COLUMNS:
            raise ValueError(
                f"groups take up to {MOST_COLUMNS} columns and levels; there are {z.shape[1]:,}."
            )
        sums = Sums.of(z, members, labels)
        if not z.shape[1] or not 1 < (sums.rows > 0).sum() < sums.rows.sum():
            return None
        left = np.nan_to_num(z - sums.means[members])
        spare = ~np.isnan(z) * np.sqrt(1 - 1 / np.maximum(sums.counts[members], 1))
        shown = (spare**2).sum(0) > 0
        sizes, axes = np.linalg.eigh(left.T @ left / np.maximum(spare.T @ spare, 1e-9) + np.diag(~shown))
        within = axes * np.maximum(sizes, 0) @ axes.T
        alike = (left[pairs[0]] * left[pairs[1]]).sum() / ((left[pairs[0]] ** 2).sum() + 1e-9)
        memory, constant = (
            float(np.clip((1 + alike) / max(1 - alike, 1e-3), 1, None)),
            _constant(codes, members),
        )
        constant &= fills & ~schema.is_known & (np.bincount(schema.model_owners, minlength=len(constant)) > 0)
        start = np.atleast_2d(np.cov(sums.means.T)) + 0.01 * np.eye(len(within))
        groups = cls(schema, np.zeros(len(start)), start, within, memory, constant, start[:, :0], sums)
        for _ in range(EM_STEPS):
            groups = groups._relearned(None)
        groups = replace(groups, projection=groups._directions(sceptical))
        return groups if groups.projection.shape[1] or constant.any() else None

    @property
    def drawn_in_training(self) -> bool:
        return self.memory == 1 and len(self.known.rows) > GROUPS_PER_INPUT * max(self.projection.shape[1], 2)

    @property
    def holds_rows(self) -> bool:
        return bool((self.known.rows < ANONYMOUS_ROWS).any())

    def without_rows(self) -> "Groups":
        """Without the small groups, which are then learned from their rows as new ones are."""
        return replace(self, known=self.known.at(np.flatnonzero(self.known.rows >= ANONYMOUS_ROWS)))

    def informed(self, own: Sums, by_own_rows: bool) -> Sums:
        """What is known of these groups. They may be the training rows again, so the two are never added."""
        places = pd.Index(self.known.labels, object).get_indexer(own.labels)
        stored = np.append(self.known.counts.sum(1), -1)[places]
        older = stored > own.counts.sum(1) if by_own_rows else stored > 0
        return own.joined(self.known).at(np.where(older, len(own.rows) + places, np.arange(len(own.rows))))

    def offsets(self, sums: Sums, rng: np.random.Generator | None = None, stretch: float = 1.0) -> Offsets:
        """The means of q(o), or with `rng` a draw whose deviations are multiplied by `stretch`."""
        schema, scaling = self.schema, self.schema.scaling
        means, variances, drawn, _ = self._posterior(sums, rng)
        values, stds = scaling.restore(means), scaling.restore_std(np.sqrt(variances))
        chances = {
            j: schema.probabilities(values, j, std=stds) for j in schema.categories if self.constant[j]
        }
        codes = schema.possible(schema.codes(scaling.restore(drawn), stds))
        if rng:  # the other offsets then follow from what the constants can really be
            for j, own in chances.items():
                codes[:, j] = drawn_choices(own, rng)
            z = schema.standardise(np.where(self.constant, codes, np.nan))
            new = (sums.counts == 0) & ~np.isnan(z)
            sums = sums._replace(counts=np.where(new, 1, sums.counts), means=np.where(new, z, sums.means))
            means, _, drawn, _ = self._posterior(sums, rng)
        inputs = self.projection[0] + (means + stretch * (drawn - means)) @ self.projection[1:]
        stds = np.pad(np.nan_to_num(stds), ((0, 0), (0, 1)))[:, schema.firsts]
        plain = [column.width == 1 and not column.levels for column in schema.columns]
        return Offsets(np.clip(inputs, -FARTHEST, FARTHEST), codes, stds * plain, chances)

    def redrawn(self, sums: Sums, rng: np.random.Generator) -> "Groups":
        """With the prior drawn too, given whichever groups are more."""
        groups = replace(self, known=max(self.known, sums, key=lambda each: len(each.rows)))
        for _ in range(GIBBS_STEPS * (len(groups.known.rows) > GROUPS_PER_INPUT * len(self.centre))):
            groups = groups._relearned(rng)
        return groups

    def _errors(self, sums: Sums) -> Iterator[tuple[slice, Floats]]:
        """E, for a few groups at a time."""
        D = len(self.centre)
        for first in range(0, len(sums.rows), step := (1 << 21) // D**2 + 1):
            own = slice(first, first + step)
            shared, each = (np.minimum(self.memory / np.maximum(n[own], 1), 1) for n in sums[1:3])
            E = self.within * shared[:, None, None]
            E[:, range(D), range(D)] = np.where(
                sums.counts[own], self.within.diagonal() * each + EXACT, UNSEEN
            )
            yield own, E

    def _posterior(
        self, sums: Sums, rng: np.random.Generator | None
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Each group's mean, its variances, and a draw or the mean again; and the covariances' sum."""
        means, variances, drawn = np.empty((3, *sums.means.shape))
        total = np.zeros(self.between.shape)
        for own, E in self._errors(sums):
            gains = np.linalg.solve(self.between + E, self.between).mT
            means[own] = drawn[own] = self.centre + np.einsum(
                "gij,gj->gi", gains, sums.means[own] - self.centre
            )
            covariances = self.between - gains @ self.between
            variances[own], total = np.maximum(covariances.diagonal(0, 1, 2), 0), total + covariances.sum(0)
            if rng:
                roots = np.linalg.cholesky(covariances + 1e-9 * np.eye(len(total)))
                drawn[own] += np.einsum("gij,gj->gi", roots, rng.normal(size=means[own].shape))
        return means, variances, drawn, total

    def _relearned(self, rng: np.random.Generator | None) -> "Groups":
        """A step of EM, or with `rng` of Gibbs sampling with a Bayesian bootstrap of the groups.

        `between` is shrunk towards its diagonal by as many groups as it has columns.
        """
        G, D = self.known.means.shape
        count = min(G, max(int(EM_WORK / D**3), FEWEST_LEARNED))
        _, _, offsets, total = self._posterior(self.known.at(np.linspace(0, G - 1, count).astype(int)), rng)
        shares = rng.dirichlet(np.ones(count)) if rng else np.full(count, 1 / count)
        centre = shares @ offsets
        between = (offsets - centre).T * shares @ (offsets - centre) * count / (count - 1)
        between += 0 if rng else total / count
        between = (count * between + (D - 1) * np.diag(between.diagonal())) / (count + D - 1)
        return replace(self, centre=centre, between=between + EXACT * np.eye(D))

    def _directions(self, sceptical: bool) -> Floats:
        """The principal axes of the shrunk offsets, measured in the errors of a typical group's means."""
        own = ~self.constant[self.schema.model_owners]
        (G, D), size = self.known.means.shape, min(self.memory / np.mean(self.known.rows), 1)
        root = np.linalg.cholesky((self.within[own][:, own] + 1e-4 * np.eye(own.sum())) * size)
        offsets = self._posterior(self.known, None)[0][:, own]
        whitened = np.linalg.solve(root, (offsets - offsets.mean(0)).T).T
        _, sizes, axes = np.linalg.svd(whitened / np.sqrt(G - 1), full_matrices=False)
        edge = (1 + (np.sqrt(D) + 1) / np.sqrt(G - 1)) ** 2  # beyond Marchenko and Pastur's
        kept = np.flatnonzero(sizes**2 > ((edge - 1) ** 2 / edge if sceptical else FAINTEST))[:MOST_INPUTS]
        projection = np.zeros((D, len(kept)))
        projection[own] = np.linalg.solve(root.T, axes[kept].T / np.sqrt(sizes[kept] ** 2 + 1))
        return np.vstack([-self.centre @ projection, projection])


def _constant(codes: Floats, members: Indices) -> np.ndarray:
    """The columns that never vary within a group, although they would by chance."""
    cells = pd.DataFrame(codes)
    groups = cells.groupby(members)
    matches = np.array([(own.value_counts(normalize=True) ** 2).sum() for _, own in cells.items()])
    repeats = np.maximum(groups.count() - 1, 0).sum().to_numpy()
    return ~(groups.max() > groups.min()).any().to_numpy() & (matches**repeats < 1e-4) & (matches > 0)
