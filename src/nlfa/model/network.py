"""The generative network, and the posterior over everything that the rows share.

A row's hidden values y come from latents through a layer of asinh units, which is grown in three phases:

    (2)    y = A s1                      + a + n
    (3)    y = A [asinh(B s2 + b) + s1]  + a + n
    (4)    y = A  asinh(B s2 + b)        + a + n

The factors are s2, or s1 in (2), and n is Gaussian noise. In the paper y is the observed row x. Here each
column's likelihood says how y is recorded as x; see `nlfa.model.likelihoods`. The priors of the weights
are in `nlfa.model.hyperpriors`, those of the factors in `nlfa.model.priors`, the cost in `nlfa.model.cost`.

Covariates u are known inputs beside the constant 1. The biases become a + A_u u and b + B_u u, so that u
can shift a column directly, and through the units can bend it and change its response to the factors.

A confirmatory model is equation (2) with a `pattern` of exact zeros in A, and with correlated factors.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from nlfa.kernels.arguments import FirstLayer, SecondLayer
from nlfa.model import packed
from nlfa.model.hyperpriors import Hyperprior, LogStdPosterior
from nlfa.model.likelihoods import Likelihood
from nlfa.model.packed import Floats, Indices
from nlfa.model.priors import FactorPrior, StandardNormal

WIDE = 100  # columns; a table with more takes some short cuts, which docs/scale.md lists

_WORKED_OUT = {"B_spread": {"B_precision"}, "conjugate": {"likelihoods"}}


@cache
def _factor_places(U: int, n_factors: int) -> tuple[Indices, Indices]:
    places = np.append(0, 1 + U + np.arange(n_factors))
    i, j = places[np.array(np.tril_indices(1 + n_factors))]
    return places, packed.positions(1 + U + n_factors)[i, j]


@dataclass(frozen=True)
class Network:
    """D columns, H hidden units, Q factors s2, K first-layer latents s1 and U known inputs.

    Phase 1 has Q = 0 and K = H, phase 2 has both kinds of latent, and phase 3 has K = 0. Biases come
    first in A and B, as the weights of a constant input, and then the known inputs' weights. A is stored
    transposed, so that the columns of the table lie side by side in the kernels' lanes.
    """

    A: Floats  # (1 + U + H, D) means
    AA: Floats  # (packed 1 + U + H, D) second moments
    centres: Floats  # (U + H,) the inputs' means; a column's bias prior applies to its output at these
    B: Floats  # (H, 1 + U + Q) means; no rows in phase 1
    B_precision: Floats  # (packed 1 + U + Q, H)
    noise: LogStdPosterior
    A_scales: LogStdPosterior
    B_scales: LogStdPosterior
    # Empty outside phase 2: in phase 1 the scale trades against A and is pinned at 1.
    s1_scales: LogStdPosterior
    A_biases: Hyperprior
    B_biases: Hyperprior
    floor: Floats  # (D,) variance added to each cell's squared error, which the noise cannot fall below
    dof: float = 0.0  # of Student-t noise; 0 for Gaussian noise
    prior: FactorPrior = StandardNormal()  # noqa: RUF009 (it is immutable)
    likelihoods: tuple[Likelihood, ...] = ()  # a column that none covers is recorded as it is
    U: int = 0
    pattern: np.ndarray | None = None  # (H, D), in phase 1: where a factor's weight may differ from 0

    @property
    def D(self) -> int:
        return self.A.shape[1]

    @property
    def H(self) -> int:
        return len(self.A) - 1 - self.U

    @property
    def Q(self) -> int:
        return self.B.shape[1] - 1 - self.U

    @property
    def K(self) -> int:
        return len(self.s1_scales.mean) if self.Q else self.H

    @property
    def wide(self) -> bool:
        return self.D > WIDE

    @property
    def phase(self) -> int:
        return 1 if self.Q == 0 else 2 if self.K else 3

    @property
    def n_factors(self) -> int:
        return self.Q or self.K

    @property
    def free(self) -> np.ndarray:
        """Like A: whether each weight is learned."""
        result = np.ones(self.A.shape, bool)
        result[1 + self.U :] = True if self.pattern is None else self.pattern
        return result

    @property
    def fan_outs(self) -> Any:
        """How many learned weights leave each input of the first layer."""
        return self.D if self.pattern is None else self.free[1:].sum(1)

    @property
    def factor_places(self) -> Indices:
        """Of (1, factors) in (1, u, s2, s1)."""
        return _factor_places(self.U, self.n_factors)[0]

    @property
    def factor_entries(self) -> Indices:
        """Likewise for the entries of packed matrices."""
        return _factor_places(self.U, self.n_factors)[1]

    @cached_property
    def conjugate(self) -> bool:
        """Whether every cell is a Gaussian target as it stands, whatever the network predicts for it."""
        return all(likelihood.conjugate for likelihood in self.likelihoods)

    @cached_property
    def B_spread(self) -> tuple[Floats, Floats]:
        """Each row of B's packed covariance, and half its log-determinant (NaN if not positive definite)."""
        count, n = self.B.shape
        zero = np.zeros(packed.size(n))
        rows = packed.gaussians(self.B_precision, np.ones(count), zero, np.zeros((n, count)))
        return rows.seconds, rows.log_volumes

    def changed(self, **fields: Any) -> "Network":
        """Like `dataclasses.replace`, but keeps what was worked out from fields that stay."""
        own = vars(self)
        result = Network(**{name: own[name] for name in self.__dataclass_fields__} | fields)
        for name, sources in _WORKED_OUT.items():
            if name in own and sources.isdisjoint(fields):
                vars(result)[name] = own[name]
        return result

    @property
    def A_covariance(self) -> Floats:
        return self.AA - packed.outer(self.A)

    @property
    def B_prior(self) -> tuple[Floats, Floats]:
        """The prior mean and precision of each entry of a row of B."""
        mean = np.zeros(self.B.shape[1])
        mean[0] = self.B_biases.centre
        return mean, np.concatenate([[self.B_biases.precision], self.B_scales.precision])

    @cached_property
    def quadratics(self) -> Floats:
        """The prior of (s2, s1), as the kernels see it; see `nlfa.model.priors.base`."""
        factors, s1, n = self.prior.quadratics(self.n_factors), self.s1_scales, 1 + self.U + self.Q + self.K
        result = np.zeros((len(factors), packed.size(n)))
        result[:, self.factor_entries] = factors
        first_group = result[: len(result) // self.prior.groups]
        first_group[:, 0] += (s1.mean + 0.5 * np.log(2 * np.pi)).sum()
        first_group[:, packed.diagonal(n)[1 + self.U + self.n_factors :]] = 0.5 * s1.precision
        return result

    @cached_property
    def second_layer(self) -> SecondLayer:
        covariance = np.ascontiguousarray(self.B_spread[0].T * packed.multiplicity(self.B.shape[1]))
        return SecondLayer(np.ascontiguousarray(self.B), covariance, self.quadratics, self.prior.groups)

    @cached_property
    def first_layer(self) -> FirstLayer:
        AA, tau = self.AA.copy(), self.noise.precision
        AA[0] += self.floor
        A = np.ascontiguousarray(self.A)
        return FirstLayer(A, AA, packed.unpack(AA @ tau), tau[:, None].copy(), float(self.dof))

    def inputs(self, factors: Floats, known: Floats | None = None) -> Floats:
        """(u, s) for each row of `factors`. Here and below, the known inputs default to their means."""
        if not self.U:
            return factors
        return np.hstack([np.broadcast_to(0.0 if known is None else known, (len(factors), self.U)), factors])

    def _activations(self, factors: Floats, known: Floats | None) -> Floats:
        return self.inputs(factors, known) @ self.B[:, 1:].T + self.B[:, 0]

    def hidden(self, factors: Floats, known: Floats | None = None) -> Floats:
        """u, and then s1 in (2) or asinh(B s2 + b) in (4), for exact factors and the mean weights."""
        return self.inputs(np.arcsinh(self._activations(factors, known)) if self.Q else factors, known)

    def outputs(self, factors: Floats, known: Floats | None = None) -> Floats:
        """y without its noise."""
        return self.hidden(factors, known) @ self.A[1:] + self.A[0]

    def slopes(self, factors: Floats, known: Floats | None = None) -> Floats:
        """Each unit's derivative by its input, for each row of `factors`."""
        if self.Q == 0:
            return np.ones((len(factors), self.H))
        return 1 / np.hypot(1, self._activations(factors, known))

    @property
    def input_weights(self) -> Floats:
        """(H, factors): how the factors move the units' inputs."""
        return self.B[:, 1 + self.U :] if self.Q else np.eye(self.H)

    @property
    def output_weights(self) -> Floats:
        """(H, D): how the units move the outputs."""
        return self.A[1 + self.U :]

    def jacobians(self, factors: Floats, known: Floats | None = None) -> Floats:
        """(rows, factors, D): the outputs' derivatives."""
        return (self.slopes(factors, known)[:, None, :] * self.input_weights.T) @ self.output_weights

    def known_jacobians(self, factors: Floats, known: Floats) -> Floats:
        """(rows, U, D): their derivatives by the known inputs."""
        own = slice(1, 1 + self.U)
        weights = self.B[:, own] if self.Q else np.zeros((self.H, self.U))
        return self.A[own] + (self.slopes(factors, known)[:, None, :] * weights.T) @ self.output_weights

    def prior_moments(self) -> tuple[Floats, Floats]:
        """The mean and covariance of the factors' prior."""
        return self.prior.spread(self.n_factors)

    def draw_factors(self, count: int, rng: np.random.Generator) -> Floats:
        return self.prior.draw(self.n_factors, count, rng)

    def check(self) -> None:
        """Raises ValueError unless the shapes agree. The kernels trust them, also in a loaded network."""
        D, H, Q = self.D, self.U + self.H, self.U + self.Q  # the inputs of each layer
        units = self.H if self.Q else 0
        expected = [
            (self.A, (1 + H, D)), (self.AA, (packed.size(1 + H), D)), (self.centres, (H,)),
            (self.floor, (D,)), (self.B, (units, 1 + Q)), (self.B_precision, (packed.size(1 + Q), units)),
        ]  # fmt: skip
        families = self.noise, self.A_scales, self.B_scales, self.s1_scales
        for scales, n in zip(families, (D, H, Q if units else 0, 0), strict=True):
            expected += [(scales.mean, (n,)), (scales.variance, (n,))]
        components = len(self.quadratics) // self.prior.groups * self.prior.groups
        prior = self.prior.quadratics(self.n_factors)
        expected.append((prior, (components, packed.size(1 + self.n_factors))))
        sound = all(a.shape == shape and a.dtype == float and np.isfinite(a).all() for a, shape in expected)
        if self.pattern is not None:
            sound &= not self.Q and self.pattern.shape == (self.H, D)
        if not sound or min(self.H, self.Q) < 0:
            raise ValueError("the network's arrays do not fit together")

    def without_strays(self) -> "Network":
        return self.changed(likelihoods=tuple(each.without_strays() for each in self.likelihoods))

    def with_units(self, keep: Indices) -> "Network":
        """Only these hidden units. Units that s1 feeds come first, and take their latents with them."""
        inputs = np.concatenate([np.arange(self.U), self.U + keep])
        outputs = np.concatenate([[0], 1 + inputs])
        result = self.changed(
            A=self.A[outputs], AA=packed.submatrix(self.AA, outputs), centres=self.centres[inputs],
            A_scales=self.A_scales.subset(inputs),
        )  # fmt: skip
        if self.Q == 0:
            return result
        s1_scales = self.s1_scales.subset(keep[keep < self.K])
        return result.changed(B=self.B[keep], B_precision=self.B_precision[:, keep], s1_scales=s1_scales)
