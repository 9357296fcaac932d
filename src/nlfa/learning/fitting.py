"""Fits the rows that memory can hold: a search on some of them, then sweeps over all."""

from dataclasses import replace

import numpy as np

from nlfa.learning import structure
from nlfa.learning.inference import Inverter, chunks
from nlfa.learning.optimiser import Context, Run
from nlfa.learning.search import Found, Options, search
from nlfa.learning.structure import Point
from nlfa.model.packed import Floats
from nlfa.model.rows import Data, Latents

SEARCH_ROWS = 2000  # enough to show the structure; more rows then sharpen the weights


def fit(context: Context, values: Floats, options: Options, rng: np.random.Generator) -> Found:
    """`values` are standardised rows."""
    if len(values) <= 1.5 * SEARCH_ROWS:
        return search(context, values, options, rng)
    found = search(context, values[rng.choice(len(values), SEARCH_ROWS, replace=False)], options, rng)
    data = Data(values)
    linear = _widened(found.linear, data).advance(context.max_iter)
    best = linear if found.best is found.linear else _widened(found.best, data).advance(100)
    return replace(found, best=min(best, linear, key=lambda run: run.cost), linear=linear)


def _widened(run: Run, data: Data) -> Run:
    inverter, engine = Inverter.of(run.point), run.context.engine
    parts = engine.map(
        lambda rows: inverter.settle(engine, data.values[rows], 1, 1e-2)[0], chunks(run.net, data.n)
    )
    net = run.net.changed(B_precision=run.net.B_precision * data.n / run.data.n)
    return Run(run.context, data, Point.at_rest(net, Latents.joined(parts)), history=run.history)
