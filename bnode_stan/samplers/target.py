"""What a sampler may know about a posterior."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from bnode_stan.arrays import Floats, Mask
from bnode_stan.samplers.units import Groups


class Target(ABC):
    """A log density on unconstrained space, base + power × tempered, whose posterior has power 1.

    With parts, the base is the log prior and the log Jacobian, and the tempered term is the log likelihood
    over the temperature. Without, the base is 0 and the tempered term is everything.
    A failure is -inf, never NaN or an exception. Any number of threads may call one target at once.
    """

    size: int
    identity: str
    """Differs between targets that differ, so that a checkpoint meets only its own."""
    has_parts: bool = False
    proper_base: bool = False
    """Whether exp(base) integrates to 1, which allows a power of 0 and gives the evidence."""
    batches: Sequence["Target"] = ()
    """Cheaper targets whose log densities average to this one's."""
    groups: Groups = None
    """The coordinates that may have any size, as `natural_units` takes them."""
    boxed: Mask | None = None
    """The coordinates that are logits of a parameter's place between two bounds."""

    @abstractmethod
    def log_density(self, position: Floats) -> float:
        """The value at power 1, by the cheapest route."""

    @abstractmethod
    def log_density_gradient(self, position: Floats) -> tuple[float, Floats]:
        """The value and gradient at power 1."""

    @abstractmethod
    def log_jacobian_gradient(self, position: Floats) -> tuple[float, Floats]:
        """The term that the change to unconstrained space adds, and its gradient."""

    def parts(self, position: Floats) -> tuple[float, float]:
        """The base and the tempered term."""
        return 0.0, self.log_density(position)

    def parts_gradient(self, position: Floats, power: float) -> tuple[float, float, Floats]:
        """The base, the tempered term, and the gradient of base + power × tempered."""
        value, gradient = self.log_density_gradient(position)
        return 0.0, value, gradient if power == 1 else power * gradient

    def base_gradient(self, position: Floats) -> tuple[float, Floats]:
        base, _, gradient = self.parts_gradient(position, 0.0)
        return base, gradient


class WholePosterior(Target):
    """Another target with its parts hidden, so that a power falls on prior and likelihood alike."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self.size = target.size
        self.identity = f"whole {target.identity}"

    def log_density(self, position: Floats) -> float:
        return self._target.log_density(position)

    def log_density_gradient(self, position: Floats) -> tuple[float, Floats]:
        return self._target.log_density_gradient(position)

    def log_jacobian_gradient(self, position: Floats) -> tuple[float, Floats]:
        return self._target.log_jacobian_gradient(position)


def finite(value: float) -> float:
    """The value, or -inf in place of NaN and of either infinity."""
    return value if math.isfinite(value) else -math.inf
