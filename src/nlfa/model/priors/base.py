"""What the rest of the model asks of the factors' prior.

The kernels see a prior as quadratics, one for each component of each independent group of factors:

    E[-log p(s, component)] = quadratic @ packed E[(1, s) (1, s)']

A prior that differs from row to row adds its own quadratic to each, through `Cells.priors`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np

from nlfa.model.packed import Floats


class FactorPrior(ABC):
    """A variant is a frozen dataclass of arrays. `n` is the number of factors."""

    variants: ClassVar[dict[str, type["FactorPrior"]]] = {}
    tag: ClassVar[str]  # names it in the model file
    saved: ClassVar[Mapping[str, str]] = {}  # each entry of its section there, and the field that it fills
    isotropic: ClassVar[bool] = False  # if so, the factors may be whitened and pruned
    fixes_axes: ClassVar[bool] = False  # if so, no rotation of the factors fits equally well

    def __init_subclass__(cls) -> None:
        cls.variants[cls.tag] = cls

    @property
    def groups(self) -> int:
        return 1

    @abstractmethod
    def quadratics(self, n: int) -> Floats:
        """(groups * components, packed 1 + n)"""

    @abstractmethod
    def updated(self, moments: Floats) -> tuple[Self, float]:
        """The best prior for the components' sums of E[(1, s) (1, s)'], and E[-log p(s)] with its cost."""

    @abstractmethod
    def spread(self, n: int) -> tuple[Floats, Floats]:
        """The mean and covariance."""

    @abstractmethod
    def log_density(self, factors: Floats) -> Floats:
        """Of each row of `factors`."""

    @abstractmethod
    def draw(self, n: int, count: int, rng: np.random.Generator) -> Floats:
        """(count, n)"""

    def around(self, factors: Floats) -> tuple[Floats, Floats]:
        """The mean and covariance of the Gaussian that each row of `factors` lies in, or one for all rows."""
        mean, covariance = self.spread(factors.shape[1])
        return mean[None], covariance[None]

    def usual(self, n: int) -> tuple[Floats, float]:
        """What `around` and `rarities` are on average: a covariance and a number."""
        return self.spread(n)[1], 0.0

    def rarities(self, factors: Floats) -> Floats:
        """-2 log of the weight of the Gaussian that each row lies in."""
        return np.zeros(len(factors))

    def without_rare(self, least_rows: float) -> Self:
        """Without the clusters of fewer rows."""
        return self

    def modes(self, n: int) -> Floats:
        """(modes, n): where to start inverting a linear model."""
        return np.zeros((1, n))

    def transformed(self, matrix: Floats) -> Self:
        """The prior for the factors `matrix @ (1, s)`, which may be fewer."""
        return self

    def tidied(self) -> tuple[Self, Floats | None]:
        """The prior without parts that fell out of use, and a map of (1, s) that would suit it better."""
        return self, None
