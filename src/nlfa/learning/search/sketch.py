"""Lets the search of a wide table run on a narrow one that holds the same signal.

In units of the noise, the linear model's weights span K directions V of the D columns, and the other
directions hold only noise. So the rows' coordinates y V say all that the table says about the factors.
Beside a few columns of fresh noise, and turned at random so that all columns are alike, they are a table for
which the same second layer is right, at a fraction of the work. Its first layer is then solved for the real one.
"""

from dataclasses import replace

import numpy as np
from scipy.stats import ortho_group

from nlfa.learning import phases
from nlfa.learning.optimiser import Optimiser
from nlfa.learning.search import starts
from nlfa.learning.search.settings import SETTINGS
from nlfa.model.cells import Cells


def pays(linear: Optimiser) -> bool:
    return 0 < linear.net.K <= linear.net.D / SETTINGS.sketch_saving - SETTINGS.sketch_noise


def narrowed(linear: Optimiser, rng: np.random.Generator) -> Optimiser:
    """A linear run on the sketch. It starts a history of its own, since its costs are of another table."""
    net, data, latents = linear.net, linear.data, linear.point.latents
    units = np.sqrt(net.noise.precision)
    directions = np.linalg.qr((net.output_weights * units).T)[0]
    filled = data.filled(linear.context.engine.predict(net, latents)[0]) if data.weighted else data.values
    table = np.hstack([filled * units @ directions, rng.normal(size=(data.n, SETTINGS.sketch_noise))])
    table = (table - table.mean(0)) @ ortho_group.rvs(table.shape[1], random_state=rng)
    cells = Cells(np.hstack([table / table.std(), data.known]), U=net.U)
    context = replace(linear.context, max_iter=linear.context.max_iter - len(linear.history))
    return starts.first_linear(context, cells, net.K, net.dof)


def widened(linear: Optimiser, narrow: Optimiser) -> Optimiser:
    """The network of a run on the sketch, carried on with the real columns of the `linear` run."""
    return linear.branch(phases.transferred(narrow.point, linear.point), SETTINGS.widening)
