"""The options that say how to sample."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from bnode_stan.errors import InputError
from bnode_stan.fitting.methods import METHODS

_OPTIMISING = Parameter(group="Settings of map and mle")
_MOVING = Parameter(group="Settings of rwmh, and of the moves in tempering")
_LANGEVIN = Parameter(group="Settings of sgld")
_TEMPERING = Parameter(group="Settings of pt and adaptive-pt")
_LADDER = Parameter(group="Settings of all tempering")
_SMOOTHING = Parameter(group="Settings of sft1 and sft2")


@Parameter(name="*", group="Fitting")
@dataclass(frozen=True)
class Fitting:
    sampler: Literal[*METHODS] | None = None  # type: ignore[valid-type]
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
    """Evaluations of the density after which an unconverged fit stops. By default 2 to 4 million."""
    cores: int | None = None
    """By default all."""
    seed: int | None = None
    """By default 1. A seed gives the same draws on any number of cores."""
    start: str | None = None
    """Where the chains start: values such as beta=0.5,gamma=0.2, an earlier fit.nc, or "prior"."""
    target_acceptance: float | None = None
    """What the step size is tuned to."""
    max_depth: int | None = None
    """Of the trees of NUTS. By default 10."""
    step_size: float | None = None
    """Of hmc moves, or a in sgld's step a (b + t)^-γ. By default it is tuned."""

    starts: Annotated[int | None, _OPTIMISING] = None
    """How many points to climb from. By default 16."""
    iterations: Annotated[int | None, _OPTIMISING] = None
    """The most for each start. By default 2,000."""
    tolerance: Annotated[float | None, _OPTIMISING] = None
    """In nats. By default 0.0001."""

    variance: Annotated[float | None, _MOVING] = None
    """Fixes the random walk's proposal, on the unconstrained scale. By default it adapts."""
    adapt: Annotated[bool | None, _MOVING] = None
    """Adapt the proposal even though --variance is given."""
    jumps: Annotated[float | None, _MOVING] = None
    """The share of moves drawn from a mixture fitted in warm-up. 0 is a pure random walk."""
    max_steps: Annotated[int | None, _MOVING] = None
    """Of an hmc move. By default 32."""
    adapt_metric: Annotated[bool | None, _MOVING, Parameter(negative="--no-adapt-metric")] = None
    """Whether hmc moves learn a metric. By default they do."""

    offset: Annotated[float | None, _LANGEVIN] = None
    """b in the step. By default 1."""
    decay: Annotated[float | None, _LANGEVIN] = None
    """γ in the step. By default 0."""
    precondition: Annotated[bool | None, _LANGEVIN, Parameter(negative="--no-precondition")] = None
    """Whether warm-up learns a preconditioner. By default it does."""
    minibatches: Annotated[bool | None, _LANGEVIN, Parameter(negative="--no-minibatches")] = None
    """Whether large data are split into batches. By default they are."""
    batch_size: Annotated[int | None, _LANGEVIN] = None
    """By default 128 segments or 16 series."""

    kernel: Annotated[Literal["rwmh", "hmc"] | None, _LADDER] = None
    """The move on each rung. By default rwmh up to 12 parameters."""
    rungs: Annotated[int | None, _LADDER] = None
    """By default, as many as the barrier asks for."""
    max_rungs: Annotated[int | None, _LADDER] = None
    """By default 64."""
    swaps: Annotated[Literal["even-odd", "neighbour", "random"] | None, _LADDER] = None
    """By default even-odd."""

    powers: Annotated[str | None, _TEMPERING] = None
    """A ladder, falling from 1, such as 1,0.1,0.01."""
    ladder: Annotated[Literal["barrier", "adaptive", "fixed"] | None, _TEMPERING] = None
    """How the powers are tuned."""
    hottest_power: Annotated[float | None, _TEMPERING] = None
    """By default 0, the prior."""
    tempered: Annotated[Literal["likelihood", "posterior"] | None, _TEMPERING] = None
    """By default the likelihood."""
    swap_target: Annotated[float | None, _TEMPERING] = None
    """The swap rate that an adaptive ladder aims at. By default 0.234."""
    keep_rungs: Annotated[bool | None, _TEMPERING] = None
    """Save and plot the named parameters on every rung."""

    penalties: Annotated[str | None, _SMOOTHING] = None
    """A ladder of λ, such as 0.01,1,100."""
    lowest_penalty: Annotated[float | None, _SMOOTHING] = None
    """Where a tuned ladder begins."""
    highest_penalty: Annotated[float | None, _SMOOTHING] = None
    """Where its finite rungs end."""
    knot_spacing: Annotated[float | None, _SMOOTHING] = None
    """In the model's time. By default the knots are refined until they suffice."""

    def given(self) -> dict[str, Any]:
        options = {name: value for name, value in asdict(self).items() if value is not None}
        for name in options.keys() & {"powers", "penalties"}:
            try:
                options[name] = [float(text) for text in options[name].split(",")]
            except ValueError:
                raise InputError(f'--{name} takes numbers joined by commas, not "{options[name]}".') from None
        if self.start and "=" in self.start and not Path(self.start).is_file():
            options["start"] = _start_values(self.start)
        return options


def _start_values(text: str) -> dict[str, float]:
    pairs = [pair.partition("=") for pair in text.split(",")]
    try:
        return {name.strip(): float(value) for name, _, value in pairs}
    except ValueError:
        raise InputError(
            f'--start is "{text}", which is neither a file nor values such as a=1,b=0.5.'
        ) from None


FITTING = Fitting()
