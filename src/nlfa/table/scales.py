"""Scales: the sum of each factor's items, with the reversed ones turned round, and its reliability.

For the sum T of k keyed items x as they were recorded, and the factors s,

    alpha               = k / (k - 1) (1 - sum of Var(x) / Var(T))         from the rows
    omega               = Var(E[T | s]) / Var(T)                           from the model
    omega hierarchical  = Cor(T, the scale's own factor)^2

For ratings, omega is thus that of Green and Yang (2009), and not that of the responses behind them.
"""

from dataclasses import dataclass

import numpy as np

from nlfa.inference.cells import given_factors
from nlfa.learning.kinds import ORDINAL
from nlfa.model.packed import Floats
from nlfa.psychometrics.loadings import Lines
from nlfa.psychometrics.patterns import oblique_factors
from nlfa.table.description import Description
from nlfa.table.model import TableModel
from nlfa.wording import SALIENT

ANSWERED = 0.5  # the least share of its items from which a row's sum is prorated


@dataclass(frozen=True)
class Scales:
    model: TableModel
    keys: Floats  # (user's columns, factors): 1 for an item, -1 for a reversed one, and else 0

    @classmethod
    def of(cls, description: Description) -> "Scales":
        """Without a pattern, a column is an item of the factor on which it loads most, if that is salient.

        With one, a cross-loading makes an item only if it is salient.
        """
        model, loadings, named = (
            description.result.model,
            np.nan_to_num(description.loadings),
            description.named,
        )
        sizes, schema = np.abs(loadings), model.schema
        if named is None:
            items = (sizes >= SALIENT) & (sizes == sizes.max(1, keepdims=True, initial=0))
        else:
            oblique = oblique_factors(named.T)
            items = named & (
                ~oblique | (sizes >= SALIENT) | (sizes >= (sizes * oblique).max(1, keepdims=True))
            )
        keys = np.zeros(sizes.shape)
        summable = [j for j in description.own if schema.columns[j].width == 1]  # no angle, and no category
        for k, column in enumerate(items.T):
            if own := [j for j in summable if column[j]]:
                # By all that the items share: a faint specific factor must not reverse one.
                shared = np.linalg.eigh(loadings[own] @ model.axes.correlation @ loadings[own].T)[1][:, -1]
                keys[own, k] = np.copysign(1, shared) * np.copysign(1, shared @ loadings[own, k])
        return cls(model, keys)

    @property
    def _weights(self) -> Floats:
        """(D, factors): of the network's standardised columns in each sum."""
        schema = self.model.schema
        own = schema.model_owners[: schema.D]
        return self.keys[own] * schema.scaling.scale[schema.scaling.used[: schema.D], None]

    def omegas(self) -> Floats:
        """(2, factors): in all, and hierarchical."""
        net, weights = self.model.net, self._weights
        if not net.n_factors:
            return np.empty((2, 0))
        lines = Lines.through(net, lambda factors: given_factors(net, factors)[0] @ weights)
        shared = lines.straight + lines.bent
        total = shared + self.model.variances()[0] @ weights**2
        along = (lines.slopes @ self.model.axes.back @ self.model.axes.correlation).diagonal()
        return np.array([shared, along**2]) / np.where(total > 0, total, np.nan)

    def alphas(self, columns: np.ndarray, covariance: Floats) -> Floats:
        """From the covariance of some of the network's columns, among which are all the items."""
        result = np.full(self.keys.shape[1], np.nan)
        for k, weights in enumerate(self._weights[columns].T):
            if (count := len(own := np.flatnonzero(weights))) > 1:
                parts = covariance[np.ix_(own, own)] * np.outer(weights[own], weights[own])
                result[k] = count / (count - 1) * (1 - parts.trace() / parts.sum())
        return result

    def sums(self, codes: Floats) -> tuple[Floats]:
        """(rows, factors). A rating is reversed within its scale's range, and a number about its mean."""
        schema, result = self.model.schema, np.full((len(codes), self.keys.shape[1]), np.nan)
        values = schema.values(codes)
        values = np.where(schema.scaling.wild(values), np.nan, values)
        for k, keys in enumerate(self.keys.T):
            items = np.flatnonzero(keys)
            cells = values[:, schema.firsts[items]]
            cells = np.where(keys[items] < 0, self._mirrors(items) - cells, cells)
            cells += [len(schema.columns[j].ranks) > 2 for j in items]  # a rating in words counts from 1
            answered = (~np.isnan(cells)).sum(1)
            enough = answered >= max(ANSWERED * len(items), 1)
            result[enough, k] = np.nansum(cells[enough], 1) * len(items) / answered[enough]
        return (result,)

    def _mirrors(self, items: np.ndarray) -> Floats:
        """For each item, what an answer and its reverse add up to."""
        schema = self.model.schema
        ends = np.tile(schema.scaling.centre[schema.firsts[items], None], 2)
        rated = np.array(
            [schema.domains[j].kind == ORDINAL or bool(schema.columns[j].levels) for j in items], bool
        )
        for place, j in zip(np.flatnonzero(rated), items[rated], strict=True):
            column = schema.columns[j]
            values = (
                column.indicators(np.arange(len(column.levels), dtype=float))
                if column.levels
                else schema.bounds[:, j]
            )
            ends[place] = values.min(), values.max()
        # Nobody may have given some item the lowest or the highest answer, which the others then show.
        if rated.any():
            whole = np.array([ends[rated, 0].min(), ends[rated, 1].max()])
            ends[rated & (np.abs(ends - whole).sum(1) <= 1)] = whole
        return ends.sum(1)
