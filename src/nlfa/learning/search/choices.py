"""Offers a settled run warps, stray cells, heavy-tailed rows and clusters, and keeps what is cheaper."""

from dataclasses import replace

import numpy as np

from nlfa.learning import mixture_starts
from nlfa.learning.kinds import Candidates
from nlfa.learning.optimiser import Optimiser
from nlfa.learning.search import moves
from nlfa.learning.search.settings import SETTINGS
from nlfa.learning.structure import VariationalState
from nlfa.model import student
from nlfa.model.cells import Cells
from nlfa.model.likelihoods import Likelihood, Real, warp
from nlfa.model.packed import Floats


def _tried(run: Optimiser, start: VariationalState) -> Optimiser:
    if moves.sweeps_left(run) <= 0:
        return run
    return moves.cheapest(run, moves.race_against(run.branch(start, SETTINGS.trial), run.cost))


def _with_likelihoods(run: Optimiser, changes: list[Likelihood]) -> VariationalState:
    by_column = {each.columns[0]: each for each in (*run.net.likelihoods, *changes)}
    return run.point.restarted(likelihoods=tuple(by_column.values()))


def _tried_likelihoods(run: Optimiser, changes: list[Likelihood]) -> Optimiser:
    return _tried(run, _with_likelihoods(run, changes)) if changes else run


def _reals(run: Optimiser, candidates: Candidates) -> list[Real]:
    """The run's likelihood for each of the candidates' real columns."""
    present = {each.columns[0]: each for each in run.net.likelihoods if isinstance(each, Real)}
    return [present.get(real.scored.columns[0]) or real.straight for real in candidates.reals]


def _misshapen(run: Optimiser) -> np.ndarray:
    """The columns in which a warp is worth trying: all, unless they are many.

    Where none would help, the residuals r are Gaussian and independent of the outputs f. The sum of six score
    tests of that is about twice what a warp can gain.
    """
    data = run.data
    if not run.net.wide or not run.net.n_factors:
        return np.ones(run.net.D, bool)
    n, outputs = np.maximum(data.column_counts, 1), run.context.engine.predict(run.net, run.point.latents)[0]

    def standard(values: Floats) -> Floats:
        values = (values - (values * data.seen).sum(0) / n) * data.seen
        return values / np.sqrt((values**2).sum(0) / n + 1e-300)

    r, f = standard(data.residuals(outputs)), standard(outputs)
    r2, f2, f3 = standard(r * r), standard(f * f), standard(f * (f * f - 3))
    tests = [(a * b).sum(0) ** 2 / n for a, b in ((r, f2), (r, f3), (r2, f), (r2, f2))]
    tests += [(r * r * r).sum(0) ** 2 / (6 * n), (((r * r) ** 2).sum(0) - 3 * n) ** 2 / (24 * n)]
    return data.site_columns | (sum(tests) > len(tests) + np.log(n))


def with_warps(run: Optimiser, candidates: Candidates) -> Optimiser:
    """Offers each straight column the knots of its normal scores."""
    offered, worthwhile = [], _misshapen(run)
    for each, real in zip(_reals(run, candidates), candidates.reals, strict=True):
        knots = real.scored.knots
        if len(each.knots) == 2 < len(knots) and worthwhile[each.columns[0]]:
            values = warp.interpolated(knots, each.knots, each.values)
            offered.append(replace(each, knots=knots, values=values))
    learned = run.learned(tuple(offered)) if offered else ()
    return _tried_likelihoods(run, [each for each in learned if each.own_cost > 0])


def without_slight_warps(run: Optimiser, least_gain: float) -> Optimiser:
    """Straightens them unless they gain so much a cell together. Alone, each seems to pay, since the
    network is bent to suit it."""
    offered: list[Likelihood] = []
    for each in run.net.likelihoods:
        if isinstance(each, Real) and len(each.knots) > 2 and not each.stepped:
            j = each.columns[0]
            x, y = (part[run.data.seen[:, j], j] for part in (run.data.recorded, run.data.values))
            if np.corrcoef(x, y)[0, 1] > SETTINGS.slight_warp:
                ends = each.knots[[0, -1]]
                offered.append(replace(each, knots=ends, values=np.polyval(np.polyfit(x, y, 1), ends)))
    if not offered or moves.sweeps_left(run) <= 0:
        return run
    margin = least_gain * run.data.row_counts.mean()
    rival = moves.race_against(run.branch(_with_likelihoods(run, offered)), run.cost + margin, persist=True)
    return rival if rival.checked_cost < run.checked_cost + margin else run


def _tolerant(run: Optimiser, values: Floats, candidates: Candidates) -> list[Likelihood]:
    """Stray cells for the columns of `values` whose residuals they would explain."""
    outputs = run.context.engine.outputs(run.net, run.point.latents)
    offered: list[Likelihood] = []
    # Cells that all lie within so many deviations cannot repay the share that strays take from the rest.
    misses = np.abs(Cells.of(run.net, values).values - outputs.mean) / np.sqrt(outputs.noise)
    odd = (misses > SETTINGS.nearest_stray).any(0) | run.data.site_columns
    for each in _reals(run, candidates):
        if not odd[each.columns[0]] and run.net.wide:
            continue
        x, own = values[:, each.columns], outputs.of(each.columns)
        tolerant = replace(each, strays=SETTINGS.first_strays)
        gains = each.sites(each.prepared(x), own).cost - tolerant.sites(tolerant.prepared(x), own).cost
        if gains[~np.isnan(x)].sum() > each.knot_cost:
            offered.append(tolerant)
    return offered


def with_suspects(run: Optimiser, values: Floats, candidates: Candidates) -> Optimiser:
    """Carries on with all of `values`. The cells that were hidden so far are strays if that is cheaper."""
    context, offered = run.context, _tolerant(run, values, candidates)
    rivals = []
    for changes in ([], offered)[: 1 + bool(offered)]:
        start = _with_likelihoods(run, changes)
        cells = context.engine.refreshed(start.net, Cells.of(start.net, values), start.latents)
        rival = Optimiser(context, cells, start, None, run.history[: context.max_iter - 1], run.tether)
        rivals.append(rival.advance(SETTINGS.stretch))
    return moves.cheapest(*rivals)


def with_heavy_tails(run: Optimiser) -> Optimiser:
    """Offers each row a noise level of its own."""
    dof, gain = student.best_dof(run.point.latents.misfits, run.data.row_counts)
    if gain < SETTINGS.promising * run.data.seen.sum():
        return run
    return _tried(run, run.point.restarted(dof=dof))


def with_prior(run: Optimiser, prior: str, rng: np.random.Generator) -> Optimiser:
    """Carries on under the prior that was asked for. The structure is found under the Gaussian one."""
    if prior == "gaussian" or not run.net.n_factors or moves.sweeps_left(run) <= 0:
        return run
    if prior == "independent":
        tol = SETTINGS.source_tolerance * run.context.tol
        start = mixture_starts.separated(run.point, rng)  # sources settle the bends without a tether
        return Optimiser(run.context, run.data, start, None, run.history).advance(moves.sweeps_left(run), tol)
    rival = run.branch(mixture_starts.clustered(run.point, rng), SETTINGS.trial)
    if prior == "mixture":
        return rival.advance(moves.sweeps_left(run))
    if not 0 < run.net.Q <= SETTINGS.few_factors:
        return moves.cheapest(run, moves.race_against(rival, run.cost))
    # Such a network has bent its few factors into the clusters' shape, and is slow to let go of that.
    return min(run, rival.advance(moves.sweeps_left(run)), key=lambda run: run.predictive_cost)
