"""The options that say how to sample."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from cyclopts import Parameter


@Parameter(name="*", group="Fitting")
@dataclass(frozen=True)
class Fitting:
    sampler: Literal["nuts", "rwmh", "sgld", "pt", "adaptive-pt", "map", "mle"] | None = None
    """By default nuts."""
    engine: Literal["stanli", "cmdstan"] | None = None
    """By default stanli, which needs no compiler."""
    chains: int | None = None
    """By default 4."""
    warmup: int | None = None
    """Iterations of each chain before its first draw."""
    draws: int | None = None
    """Of each chain. By default, as many as convergence takes."""
    thin: int | None = None
    """Iterations from one draw to the next."""
    budget: int | None = None
    """Evaluations of the density after which an unconverged fit stops. By default 2,000,000."""
    cores: int | None = None
    """By default all."""
    seed: int | None = None
    """By default 1. A seed gives the same draws on any number of cores."""
    target_acceptance: float | None = None
    """What the step size is tuned to."""
    max_depth: int | None = None
    """Of the trees of NUTS. By default 10."""

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}
