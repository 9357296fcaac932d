"""What a linear fit keeps of its rows, so that it can later be tested: moments, and no row."""

from dataclasses import dataclass, replace

import numpy as np

from nlfa.model.likelihoods import Category, Count, Real
from nlfa.model.network import Network
from nlfa.model.packed import Floats, Indices
from nlfa.psychometrics.moments import FEWEST_ROWS, Moments
from nlfa.table.sources import Sample

MOST_TESTED = 150  # columns; a test's time grows as their fifth power
MOST_GROUPS, FEWEST_IN_GROUP = 8, 30  # that are compared; more or smaller ones only get offsets
MOST_COMPARED = 240  # columns times groups, for the same reason as the first


@dataclass(frozen=True)
class Observed:
    columns: Indices  # of the network: those that are tested
    recorded: Floats  # (columns, columns): their covariance as they were recorded, but standardised
    pooled: Moments  # within any groups
    by_group: Moments | None = None
    labels: tuple[str, ...] = ()  # of those groups
    not_compared: str = ""  # why there are none

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, net: Network, sample: Sample, labels: np.ndarray | None) -> "Observed | None":
        """None if the rows give nothing to test. `labels` name the group of each row of the table.

        A category is tested by its commonest level, as its loadings are reported.
        """
        schema = sample.schema
        columns = np.unique(schema.model_owners[: net.D], return_index=True)[1]
        columns = columns if net.pattern is None else columns[net.pattern[:, columns].any(0)]
        if net.Q or not 1 < len(columns) <= MOST_TESTED:
            return None
        z = sample.z if sample.weights is None else schema.standardise(sample.codes[sample.shown])
        weights = np.ones(len(z)) if sample.weights is None else sample.weights
        whole = ~np.isnan(z[:, net.D :]).any(1)
        (y, rated), known = _responses(net, z[whole]), z[whole, net.D :]
        y, rated, weights, together = y[:, columns], rated[columns], weights[whole], np.zeros(len(y), np.intp)
        if len(y) <= net.U + FEWEST_ROWS or not _vary(y):
            return None
        pooled = Moments.of(y, rated, known, weights, together)
        if not pooled.sound:
            return None
        result = cls(columns, _covariance(z[whole][:, columns], weights), pooled)
        if labels is None or net.pattern is None:
            return result
        labels = labels[sample.positions[whole]]
        names, members = np.unique(labels[named := labels != ""], return_inverse=True)
        if reason := _obstacle(y[named], members, names):
            return replace(result, not_compared=reason)
        own = [
            not (schema.columns[j].hidden or schema.columns[j].shared) for j in schema.model_owners[net.D :]
        ]
        by_group = Moments.of(y[named], rated, known[named][:, np.array(own, bool)], weights[named], members)
        if not by_group.sound:
            return replace(result, not_compared="the covariates leave nothing of a column in some group")
        return replace(result, by_group=by_group, labels=tuple(map(str, names)))


def _responses(net: Network, z: Floats) -> tuple[Floats, np.ndarray]:
    """The hidden values where the cells show them, and else the cells, of which only the order counts."""
    y, rated = z[:, : net.D].copy(), np.zeros(net.D, bool)
    for each in net.likelihoods:
        if isinstance(each, Category | Count) or (isinstance(each, Real) and len(each.piles)):
            rated[each.columns] = True
        else:
            y[:, each.columns] = each.hidden(z[:, each.columns])
    return y, rated


def _vary(y: Floats) -> bool:
    return bool(((~np.isnan(y)).sum(0) >= FEWEST_ROWS).all() and (np.nanmax(y, 0) > np.nanmin(y, 0)).all())


def _obstacle(y: Floats, members: Indices, names: np.ndarray) -> str:
    """Why these groups cannot be compared, if there is a reason."""
    if not 1 < len(names) <= MOST_GROUPS:
        return f"from 2 to {MOST_GROUPS} groups can be compared, and there are {len(names):,}"
    if len(names) * y.shape[1] > MOST_COMPARED:
        return f"{len(names)} groups can be compared on up to {MOST_COMPARED // len(names)} columns"
    for g, name in enumerate(names.tolist()):
        if (size := int((members == g).sum())) < FEWEST_IN_GROUP:
            return f"each group needs {FEWEST_IN_GROUP} rows, and {name!r} has {size}"
        if not _vary(y[members == g]):
            return f"a column of the pattern is constant or all but empty in the group {name!r}"
    return ""


def _covariance(z: Floats, weights: Floats) -> Floats:
    seen = ~np.isnan(z) * 1.0
    z = np.nan_to_num(z - weights @ np.nan_to_num(z) / (weights @ seen))
    return z.T * weights @ z / (seen.T * weights @ seen)
