"""Checks a network's cost by sampling, since the kernels only approximate it.

They take the units' bends to be independent of each other. Where a row's factors are uncertain, several
units with the same sharp bend then seem less noisy than they are, and a factor that serves a single column
can seem to explain it better than its own histogram does.
"""

import numpy as np

from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.network import Network
from nlfa.model.rows import Latents

DRAWS = 4000  # of rows' factors, in all
MOST_EACH = 16
CERTAIN = 0.02  # in a wide table the check is dear, and is skipped if no factor has more posterior variance


def sampled_error(engine: Engine, net: Network, cells: Cells, latents: Latents) -> float:
    """By how many nats per row the data term of the cost is too low."""
    if net.phase != 3:
        return 0.0
    rng, n = np.random.default_rng(0), cells.n
    means, spreads = latents.means, latents.spreads
    if net.wide and (spreads**2).sum(2).mean(0).max() < CERTAIN:
        return 0.0
    expected = 0.5 * ((means**2).sum() + (spreads**2).sum() - n * latents.dimension)
    costs = []
    for _ in range(int(np.clip(DRAWS // (2 * n), 1, MOST_EACH))):
        draw = rng.normal(size=(n, latents.dimension))
        for sign in (1, -1):
            factors, known = latents.drawn(sign * draw)
            outputs = engine.outputs(net, Latents.at(factors, 1e-9 * np.eye(net.Q), latents.weights, known))
            # log q(s) - log p(s) varies with the draw as the data term does, but the other way.
            control = 0.5 * ((factors**2).sum() - (draw**2).sum()) - expected
            costs.append(cells.costs(outputs).sum() + control)
    return float(np.mean(costs) - cells.costs(engine.outputs(net, latents)).sum()) / n
