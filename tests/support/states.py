"""Posteriors for the tests of the maths: random ones of any shape, and ones that have learned a little."""

from dataclasses import dataclass, replace

import numpy as np
import oracle

from nlfa.model import cost, packed
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.hyperpriors import Hyperprior, LogStdPosterior
from nlfa.model.network import Network
from nlfa.model.priors import FactorPrior, StandardNormal
from nlfa.model.rows import Latents

PHASES = {"phase 1": dict(H=3, Q=0, K=3), "phase 2": dict(H=5, Q=2, K=3), "phase 3": dict(H=5, Q=3, K=0)}
KINDS = {
    **PHASES,
    **{f"{name}, holes": dict(shape, holes=0.3) for name, shape in PHASES.items()},
    **{f"{name}, student": dict(shape, holes=0.3, dof=4.0) for name, shape in PHASES.items()},
    **{
        f"{name}, {prior}": dict(PHASES[name], prior=prior)
        for name in ("phase 1", "phase 3")
        for prior in ("mixture", "independent")
    },
    "student, complete": dict(PHASES["phase 3"], dof=2.5),
    "everything": dict(PHASES["phase 3"], holes=0.3, dof=7.0, prior="mixture"),
    "mostly empty": dict(PHASES["phase 3"], holes=0.85),
    "no factors": dict(H=0, Q=0, K=0),
    "no factors, student": dict(H=0, Q=0, K=0, holes=0.3, dof=4.0),
}


@dataclass(frozen=True)
class State:
    net: Network
    data: Cells
    latents: Latents

    @property
    def rows(self):
        """The oracle's x, m and S."""
        spreads = self.latents.spreads
        return self.data.values, self.latents.means, spreads @ spreads.mT

    def sums(self, engine=None):
        return (engine or Engine()).forward(self.net, self.data, self.latents)

    def step(self, rate, stride, momentum=0.0, engine=None):
        engine = engine or Engine()
        self.sums(engine)
        return engine.backward(self.net, self.data, self.latents, rate, stride, momentum)

    def updated(self):
        """The state after the closed-form updates, and its cost."""
        net, value = cost.update(self.net, self.sums())
        return replace(self, net=net), value

    def learned(self, sweeps):
        """Plain coordinate descent on everything but B."""
        state, rate = self, 0.3 if self.net.Q else 1.0
        for _ in range(sweeps):
            state = state.updated()[0]
            state = replace(state, latents=state.step(rate, rate)[0])
        return state


def covariances(rng, count, n, size):
    roots = rng.normal(size=(count, n, 2 * n + 1))
    return size**2 * (roots @ roots.mT) / (2 * n + 1)


def random_state(H, Q, K, N=13, D=6, holes=0.0, dof=0.0, prior=None, components=3, seed=0):
    """Rows drawn from a random network, under a posterior that is near the truth but optimal in nothing."""
    rng, L, units = np.random.default_rng(seed), Q + K, H if Q else 0

    def family():
        return Hyperprior(*rng.uniform([-1, 0.01, -1, 0.01], [1, 0.1, 0, 0.1]))

    def scales(n, centre=0.0):
        return LogStdPosterior(rng.normal(centre, 0.2, n), rng.uniform(0.01, 0.05, n), family())

    def pack(matrices):
        return np.ascontiguousarray(packed.pack(matrices.transpose(1, 2, 0)))

    m, S = rng.normal(size=(N, L)), covariances(rng, N, L, 0.3)
    A, mixture = rng.normal(size=(1 + H, D)) / np.sqrt(1 + H), StandardNormal()
    if prior:
        groups = L if prior == "independent" else 1
        shares = rng.dirichlet(np.full(components, 0.3), (N, groups)).reshape(N, -1)
        mixture = FactorPrior.variants[prior](shares.T @ pack(oracle.with_one(m, S)[1]).T)
    net = Network(
        A=A, AA=pack(oracle.outer(A.T) + covariances(rng, D, 1 + H, 0.05)), centres=rng.normal(size=H),
        B=rng.normal(size=(units, 1 + Q)), B_precision=pack(covariances(rng, units, 1 + Q, 15.0)),
        noise=scales(D, -1.0), A_scales=scales(H), B_scales=scales(Q), s1_scales=scales(K if Q else 0),
        A_biases=family(), B_biases=family(), floor=rng.uniform(0, 0.01, D), dof=dof, prior=mixture,
    )  # fmt: skip
    x = oracle.predictions(oracle.Model.of(net), m, S)[0] + rng.normal(0, 0.3, (N, D))
    x[rng.random(x.shape) < holes] = np.nan
    latents = Latents.at(m, np.linalg.cholesky(S), rng.uniform(0.5, 1.5, N) if dof else 1.0)
    return State(net, Cells(x), latents)
