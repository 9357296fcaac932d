"""Fits rows that are in memory: a search on some of them, then sweeps over as many as there is room for."""

from dataclasses import replace

import numpy as np

from nlfa.inference.rows import Inverter, chunks
from nlfa.kernels.functions import UNIT_FIELDS
from nlfa.learning import weighing
from nlfa.learning.faint import with_faint_factors
from nlfa.learning.kinds import Candidates
from nlfa.learning.optimiser import FitSettings, Optimiser
from nlfa.learning.search import moves
from nlfa.learning.search.driver import Options, SearchResult, search
from nlfa.learning.structure import VariationalState
from nlfa.model.cells import Cells
from nlfa.model.network import Network
from nlfa.model.packed import Floats
from nlfa.model.rows import Latents

SEARCH_ROWS = 2000  # enough to show the structure; more rows then sharpen the weights
# The search holds several runs at once, so in a wide table it takes fewer rows. The sweeps then add factors.
SEARCH_CELLS, FEWEST_SEARCH_ROWS = 1 << 20, 500
BRIEF_ROWS = 700
FINEST = 0.1  # times `tol`; bounds the time that the sample of a very long table may take
STAGE = 4  # most sweeps of such a sample are over so many times fewer rows
REPEATS = 4  # of a row of mean weight; rounding the weights to such steps loses about 1% of the evidence
SWEPT_NUMBERS = 1 << 26  # what the sweeps may keep of all their rows together: 512 MiB


def fit(
    context: FitSettings,
    values: Floats,
    options: Options,
    rng: np.random.Generator,
    share: float = 1.0,
    candidates: Candidates | None = None,
) -> SearchResult:
    """`values` are standardised rows. The runs hold all of them, or a random sample that fills their room.

    If they are only a `share` of the table, a sweep costs that share of a whole one and need gain no more.
    """
    most = BRIEF_ROWS if options.brief else SEARCH_ROWS
    if len(values) <= 1.5 * most:
        return search(context, values, options, rng, candidates)
    order = rng.permutation(len(values))
    candidates = candidates or Candidates.of(
        values, options.kinds
    )  # from all rows, so that no level is missed
    count = min(max(SEARCH_CELLS // values.shape[1], FEWEST_SEARCH_ROWS), most)
    found = search(context, values[order[:count]], options, rng, candidates)
    racing = moves.within_reach(found.linear, found.best)
    room = max(min(_room(found.best.net), _room(found.linear.net) if racing else len(values)), count)
    data = Cells(values if room >= len(values) else values[order[:room]], U=candidates.U)
    tol = context.tol * float(np.clip(share, FINEST, 1))
    best = found.best
    # Units find their bends as well on fewer rows.
    if share < 1 and best.net.Q and data.n >= 2 * STAGE * count:
        some = Cells(values[order[: data.n // STAGE]], U=candidates.U)
        best = _widened(context, best, some).advance((context.max_iter - len(best.history)) // 2, tol)
    best = _widened(context, best, data).advance(context.max_iter, tol)
    if best.net.Q and not options.n_factors and not options.brief:
        best = with_faint_factors(best, options.prior, rng).advance(context.max_iter, tol)
    if not racing:
        return replace(found, best=best)
    linear = best if found.best is found.linear else _widened(context, found.linear, data).advance(1)
    fixed = options.n_factors or not linear.net.prior.isotropic  # clusters and sources take no more latents
    linear = (linear if fixed else moves.with_more_latents(linear)).advance(context.max_iter)
    best = min(linear, best, key=lambda run: run.cost)
    return replace(found, best=best, linear=linear, advantage=linear.cost - best.cost)


def reweighed(
    context: FitSettings, run: Optimiser, values: Floats, weights: Floats
) -> tuple[Optimiser, float]:
    """With its structure kept, on all the rows by their weights. Also returns their effective number."""
    rows = weighing.repeated(weights, min(REPEATS * len(values), max(_room(run.net), run.data.n)))
    context = replace(context, fewest_factors=run.net.n_factors)
    final = _widened(context, run, Cells(values[rows], U=run.net.U)).advance(context.max_iter)
    return final, weighing.effective_rows(np.bincount(rows).astype(float))


def _room(net: Network) -> int:
    """How many rows can be swept: each keeps its cells, three posteriors and its hidden layer."""
    L = 1 + net.U + net.n_factors
    numbers = (4 if net.conjugate else 24) * net.D + 3 * L * L + len(net.B) * (UNIT_FIELDS + L)
    return SWEPT_NUMBERS // numbers


def _widened(context: FitSettings, run: Optimiser, data: Cells) -> Optimiser:
    inverter, engine = Inverter.with_rows(run.point), context.engine
    parts = engine.map(
        lambda rows: inverter.infer_roughly(engine, data.recorded[rows], 1e-2)[1], chunks(run.net, data.n)
    )
    net = run.net.changed(B_precision=run.net.B_precision * data.n / run.data.n)
    history = run.history[: context.max_iter - 1]
    latents = Latents.joined(parts)
    data = engine.refreshed(net, data.under(net), latents)
    return Optimiser(context, data, VariationalState.at_rest(net, latents), history=history)
