"""The generative network, and the posterior over everything that the rows share.

A row's hidden values y come from latents through a layer of asinh units, which is grown in three phases:

    (2)    y = A s1                      + a + n
    (3)    y = A [asinh(B s2 + b) + s1]  + a + n
    (4)    y = A  asinh(B s2 + b)        + a + n

The factors are s2, or s1 in (2), and n is Gaussian noise. In the paper y is the observed row x. Here each
column's likelihood says how y is recorded as x; see `nlfa.model.likelihoods`. The priors of the weights
are in `nlfa.model.hyperpriors`, those of the factors in `nlfa.model.priors`, the cost in `nlfa.model.cost`.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nlfa.kernels.arguments import FirstLayer, SecondLayer
from nlfa.model import packed
from nlfa.model.hyperpriors import Hyperprior, LogStdPosterior
from nlfa.model.likelihoods import Likelihood
from nlfa.model.packed import Floats, Indices
from nlfa.model.priors import FactorPrior, StandardNormal


@dataclass(frozen=True)
class Network:
    """D columns, H hidden units, Q factors s2 and K first-layer latents s1.

    Phase 1 has Q = 0 and K = H, phase 2 has both kinds of latent, and phase 3 has K = 0. Biases come
    first in A and B, as the weights of a constant input. A is stored transposed, so that the columns of the
    table lie side by side in the kernels' lanes.
    """

    A: Floats  # (1 + H, D) means
    AA: Floats  # (packed 1 + H, D) second moments
    centres: Floats  # (H,) the units' means; a column's bias prior applies to its output at these
    B: Floats  # (H, 1 + Q) means; no rows in phase 1
    B_precision: Floats  # (packed 1 + Q, H)
    noise: LogStdPosterior
    A_scales: LogStdPosterior
    B_scales: LogStdPosterior
    s1_scales: (
        LogStdPosterior  # empty outside phase 2: in phase 1 the scale trades against A and is pinned at 1
    )
    A_biases: Hyperprior
    B_biases: Hyperprior
    floor: Floats  # (D,) variance added to each cell's squared error, which the noise cannot fall below
    dof: float = 0.0  # of Student-t noise; 0 for Gaussian noise
    prior: FactorPrior = StandardNormal()  # noqa: RUF009 (it is immutable)
    likelihoods: tuple[Likelihood, ...] = ()  # a column that none covers is recorded as it is

    @property
    def D(self) -> int:
        return self.A.shape[1]

    @property
    def H(self) -> int:
        return len(self.A) - 1

    @property
    def Q(self) -> int:
        return self.B.shape[1] - 1

    @property
    def K(self) -> int:
        return len(self.s1_scales.mean) if self.Q else self.H

    @property
    def phase(self) -> int:
        return 1 if self.Q == 0 else 2 if self.K else 3

    @property
    def n_factors(self) -> int:
        return self.Q or self.K

    @property
    def conjugate(self) -> bool:
        """Whether every cell is a Gaussian target as it stands, whatever the network predicts for it."""
        return all(likelihood.conjugate for likelihood in self.likelihoods)

    @cached_property
    def B_spread(self) -> tuple[Floats, Floats]:
        """Each row of B's packed covariance, and half its log-determinant (NaN if not positive definite)."""
        n, count = 1 + self.Q, len(self.B)
        zero = np.zeros(packed.size(n))
        rows = packed.gaussians(self.B_precision, np.ones(count), zero, np.zeros((n, count)))
        return rows.seconds, rows.log_volumes

    def changed(self, **fields: object) -> "Network":
        """`dataclasses.replace` that keeps B's covariance when its precision stays."""
        result = replace(self, **fields)  # type: ignore[arg-type]
        if "B_precision" not in fields and "B_spread" in vars(self):
            vars(result)["B_spread"] = self.B_spread
        return result

    @property
    def A_covariance(self) -> Floats:
        return self.AA - packed.outer(self.A)

    @property
    def B_prior(self) -> tuple[Floats, Floats]:
        """The prior mean and precision of each entry of a row of B."""
        mean = np.zeros(1 + self.Q)
        mean[0] = self.B_biases.centre
        return mean, np.concatenate([[self.B_biases.precision], self.B_scales.precision])

    @cached_property
    def quadratics(self) -> Floats:
        """The prior of (s2, s1), as the kernels see it; see `nlfa.model.priors.base`."""
        factors, s1, n = self.prior.quadratics(self.n_factors), self.s1_scales, 1 + self.Q + self.K
        result = np.pad(factors, ((0, 0), (0, packed.size(n) - factors.shape[1])))
        first_group = result[: len(result) // self.prior.groups]
        first_group[:, 0] += (s1.mean + 0.5 * np.log(2 * np.pi)).sum()
        first_group[:, packed.diagonal(n)[1 + self.n_factors :]] = 0.5 * s1.precision
        return result

    @cached_property
    def second_layer(self) -> SecondLayer:
        covariance = np.ascontiguousarray(self.B_spread[0].T * packed.multiplicity(1 + self.Q))
        return SecondLayer(np.ascontiguousarray(self.B), covariance, self.quadratics, self.prior.groups)

    @cached_property
    def first_layer(self) -> FirstLayer:
        AA, tau = self.AA.copy(), self.noise.precision
        AA[0] += self.floor
        A = np.ascontiguousarray(self.A)
        return FirstLayer(A, AA, packed.unpack(AA @ tau), tau[:, None].copy(), float(self.dof))

    def hidden(self, factors: Floats) -> Floats:
        """s1 in (2) and asinh(B s2 + b) in (4), for exactly known factors and the mean weights."""
        return np.arcsinh(factors @ self.B[:, 1:].T + self.B[:, 0]) if self.Q else factors

    def outputs(self, factors: Floats) -> Floats:
        """y without its noise."""
        return self.hidden(factors) @ self.A[1:] + self.A[0]

    def slopes(self, factors: Floats) -> Floats:
        """Each unit's derivative by its input, for each row of `factors`."""
        if self.Q == 0:
            return np.ones((len(factors), self.H))
        return 1 / np.hypot(1, factors @ self.B[:, 1:].T + self.B[:, 0])

    @property
    def input_weights(self) -> Floats:
        """(H, factors): how the factors move the units' inputs."""
        return self.B[:, 1:] if self.Q else np.eye(self.H)

    def jacobians(self, factors: Floats) -> Floats:
        """(rows, factors, D): the outputs' derivatives."""
        return (self.slopes(factors)[:, None, :] * self.input_weights.T) @ self.A[1:]

    def prior_moments(self) -> tuple[Floats, Floats]:
        """The mean and covariance of the factors' prior."""
        return self.prior.spread(self.n_factors)

    def draw_factors(self, count: int, rng: np.random.Generator) -> Floats:
        return self.prior.draw(self.n_factors, count, rng)

    def check(self) -> None:
        """Raises ValueError unless the shapes agree. The kernels trust them, also in a loaded network."""
        D, H, Q = self.D, self.H, self.Q
        units = H if Q else 0
        expected = [
            (self.A, (1 + H, D)), (self.AA, (packed.size(1 + H), D)), (self.centres, (H,)),
            (self.floor, (D,)), (self.B, (units, 1 + Q)), (self.B_precision, (packed.size(1 + Q), units)),
        ]  # fmt: skip
        for scales, n in ((self.noise, D), (self.A_scales, H), (self.B_scales, Q), (self.s1_scales, 0)):
            expected += [(scales.mean, (n,)), (scales.variance, (n,))]
        components = len(self.quadratics) // self.prior.groups * self.prior.groups
        expected.append(
            (self.prior.quadratics(self.n_factors), (components, packed.size(1 + self.n_factors)))
        )
        if not all(a.shape == shape and a.dtype == float and np.isfinite(a).all() for a, shape in expected):
            raise ValueError("the network's arrays do not fit together")

    def without_strays(self) -> "Network":
        return self.changed(likelihoods=tuple(each.without_strays() for each in self.likelihoods))

    def with_units(self, keep: Indices) -> "Network":
        """Only these hidden units. Units that s1 feeds come first, and take their latents with them."""
        outputs = np.concatenate([[0], 1 + keep])
        result = self.changed(
            A=self.A[outputs], AA=packed.submatrix(self.AA, outputs), centres=self.centres[keep],
            A_scales=self.A_scales.subset(keep),
        )  # fmt: skip
        if self.Q == 0:
            return result
        return result.changed(
            B=self.B[keep],
            B_precision=self.B_precision[:, keep],
            s1_scales=self.s1_scales.subset(keep[keep < self.K]),
        )
