"""Lets the search of a wide table run on a narrow one that holds the same signal.

In units of the noise, the linear model's weights span K directions V of the D columns, and the other
directions hold only noise. So the rows' coordinates y V say all that the table says about the factors.
Beside a few columns of fresh noise, and turned at random so that all columns are alike, they are a table for
which the same second layer is right, at a fraction of the work. The first layer is then solved anew.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import ortho_group

from nlfa.inference.rows import Inverter
from nlfa.learning import phases
from nlfa.learning.optimiser import Optimiser
from nlfa.learning.search import moves, starts
from nlfa.learning.search.settings import SETTINGS
from nlfa.learning.structure import VariationalState
from nlfa.learning.tether import Tether
from nlfa.model.cells import Cells
from nlfa.model.packed import Floats


def pays(linear: Optimiser) -> bool:
    return 0 < linear.net.K <= linear.net.D / SETTINGS.sketch_saving - SETTINGS.sketch_noise


@dataclass(frozen=True)
class Sketch:
    """Runs on it have a history of their own, since their costs are those of another table."""

    linear: Optimiser  # of the real table
    rows: Floats  # standardised, with the known inputs

    @classmethod
    def of(cls, linear: Optimiser, rng: np.random.Generator) -> "Sketch":
        net, data, engine = linear.net, linear.data, linear.context.engine
        units = np.sqrt(net.noise.precision)
        directions = np.linalg.qr((net.output_weights * units).T)[0]
        filled = data.filled(engine.predict(net, linear.point.latents)[0]) if data.weighted else data.values
        table = np.hstack([filled * units @ directions, rng.normal(size=(data.n, SETTINGS.sketch_noise))])
        table = (table - table.mean(0)) @ ortho_group.rvs(table.shape[1], random_state=rng)
        return cls(linear, np.hstack([table / table.std(), data.known]))

    def start(self, rng: np.random.Generator) -> Optimiser:
        """A linear run on some of the rows. What stands out from noise goes by the rows for each column."""
        net, context = self.linear.net, self.linear.context
        count = max(2 * self.rows.size // net.D, SETTINGS.rows_per_latent * net.K)
        # A cell stands for many real ones. But sweeps are cheap here, so trials go only halfway to their tol.
        tol = context.tol * np.sqrt(net.D / (self.rows.shape[1] - net.U))
        context = replace(context, tol=tol, max_iter=moves.sweeps_left(self.linear))
        cells = Cells(rng.permutation(self.rows)[: np.clip(count, *SETTINGS.sketch_rows)], U=net.U)
        return starts.first_linear(context, cells, net.K, net.dof)

    def finished(self, run: Optimiser) -> VariationalState:
        """The winner, settled while that is cheap, with the factors of all the rows."""
        run.advance(moves.sweeps_left(run), SETTINGS.sketch_tolerance * self.linear.context.tol)
        latents = Inverter.with_rows(run.point).settle(run.context.engine, self.rows, tolerance=1e-2)[0]
        net = run.net.changed(B_precision=run.net.B_precision * len(self.rows) / run.data.n)
        return VariationalState.at_rest(net, latents)


def widened(linear: Optimiser, found: VariationalState) -> Optimiser:
    """A network of the sketch, carried on with the real columns of the `linear` run."""
    tether = Tether.of(linear.cost, found.latents.inputs)
    return linear.branch(phases.transferred(found, linear.point), SETTINGS.widening, tether)
