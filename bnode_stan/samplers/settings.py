"""What a user may set on each sampler. Nothing is required."""

import math
from dataclasses import KW_ONLY, fields
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError
from pydantic.dataclasses import dataclass

from bnode_stan.checks import check, check_whole
from bnode_stan.errors import InputError

_FINITE = ConfigDict(allow_inf_nan=False, defer_build=True)
_Rate = Annotated[float, Field(gt=0, lt=1)]
_Share = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True, config=_FINITE)
class Nuts:
    """Left unset, the target acceptance starts at 0.8 and rises up to 0.95 if warm-up meets divergences."""

    target_acceptance: _Rate | None = None
    max_depth: Annotated[int, Field(ge=1, le=20)] = 10


@dataclass(frozen=True, config=_FINITE)
class Optimise:
    """L-BFGS from `starts` points, until the density is within about `tolerance` nats of a maximum."""

    objective: Literal["map", "mle"] = "map"
    starts: PositiveInt = 16
    iterations: PositiveInt = 2000
    tolerance: PositiveFloat = 1e-4


@dataclass(frozen=True, config=_FINITE)
class RandomWalk:
    """Metropolis with a Gaussian proposal.

    A `variance` fixes the proposal, unless `adapt` is true too. Otherwise warm-up tunes its scale and
    covariance to `target_acceptance`, which by default falls from 0.44 in one dimension towards 0.234.
    The share `jumps` of the moves draw a whole new point from a mixture fitted in warm-up. By default a fixed
    proposal has none, and an adaptive one up to 0.8, as they prove their worth.
    """

    variance: PositiveFloat | None = None
    adapt: bool | None = None
    target_acceptance: _Rate | None = None
    jumps: _Share | None = None

    @property
    def adapts(self) -> bool:
        return self.variance is None if self.adapt is None else self.adapt

    @property
    def learns_metric(self) -> bool:
        return self.variance is None


@dataclass(frozen=True, config=_FINITE)
class Hamiltonian:
    """HMC with a random number of leapfrog steps, at most `max_steps`. Warm-up tunes what is not given."""

    step_size: PositiveFloat | None = None
    max_steps: PositiveInt = 32
    adapt_metric: bool = True
    target_acceptance: _Rate = 0.8

    @property
    def learns_metric(self) -> bool:
        return self.adapt_metric


@dataclass(frozen=True, config=_FINITE)
class Langevin:
    """SGLD, whose step at iteration t = 0, 1, ... is step_size × (offset + t)^(−decay): (a, b, γ).

    A warm-up by full-batch HMC finds the preconditioner and, if none is given, a first step that aims at
    standard deviations within 5%. With a step and no preconditioning, all of it is SGLD.
    `minibatches` uses the target's batches, if it has any; a model's hold `batch_size` segments or series.
    """

    step_size: PositiveFloat | None = None
    offset: PositiveFloat = 1.0
    decay: Annotated[float, Field(ge=0, le=1)] = 0.0
    precondition: bool = True
    minibatches: bool = True
    batch_size: PositiveInt | None = None

    @property
    def learns_metric(self) -> bool:
        return self.precondition


@dataclass(frozen=True, config=_FINITE)
class _Rungs:
    """What every ladder has.

    Attributes
    ----------
    kernel
        The move on each rung. By default a random walk up to 12 parameters, and HMC beyond.
    rungs
        How many rungs a tuned ladder has. By default it finds out, up to `max_rungs`.
    swaps
        "even-odd" alternates the even and the odd pairs of neighbours, "neighbour" picks one of those two
        sets at random, and "random" pairs any rungs.
    """

    kernel: RandomWalk | Hamiltonian | None = None
    _: KW_ONLY
    rungs: Annotated[int, Field(ge=2)] | None = None
    max_rungs: Annotated[int, Field(ge=2)] = 64
    swaps: Literal["even-odd", "neighbour", "random"] = "even-odd"

    @property
    def learns_metric(self) -> bool:
        return self.kernel is None or self.kernel.learns_metric


@dataclass(frozen=True, config=_FINITE)
class Tempering(_Rungs):
    """Parallel tempering.

    Attributes
    ----------
    ladder
        "barrier" equalises the rates of rejected swaps; "adaptive" is Miasojedow, Moulines and Vihola's,
        which aims each swap rate at `swap_target`; "fixed" leaves the powers alone.
        By default "fixed" if `powers` are given, else "barrier".
    powers
        The ladder, or the start of a tuned one, falling from 1.
    hottest_power
        Where a tuned ladder ends. By default 0, the prior, where that is proper and left untempered; else
        0.001. An adaptive ladder that does not end at the prior may pass it.
    tempered
        "likelihood" or the whole "posterior". By default the likelihood, if the target has parts.
    keep_rungs
        Keep the positions on every rung, and not only the target's.
    """

    ladder: Literal["barrier", "adaptive", "fixed"] | None = None
    powers: tuple[float, ...] | None = None
    hottest_power: _Share | None = None
    tempered: Literal["likelihood", "posterior"] | None = None
    swap_target: _Rate = 0.234
    keep_rungs: bool = False

    def __post_init__(self) -> None:
        check("powers", self.powers, _fall_from_one, "two or more numbers that fall from 1 to no less than 0")
        if self.powers is not None and (self.rungs is not None or self.hottest_power is not None):
            raise InputError("powers already set the rungs and the hottest power. Give one or the other.")


@dataclass(frozen=True, config=_FINITE)
class SmoothTempering(_Rungs):
    """Smooth functional tempering: SFT1 with `initial_states`, where the exact posterior is one more rung.

    Attributes
    ----------
    penalties
        A fixed ladder of λ, in any order. By default one is tuned between the two that follow.
    lowest_penalty, highest_penalty
        By default, from where the equations hardly count to where they tie much of the data together.
    knot_spacing
        In the model's time. By default the knots are doubled until that no longer moves the parameters.
    """

    initial_states: bool = True
    penalties: tuple[PositiveFloat, ...] | None = None
    lowest_penalty: PositiveFloat | None = None
    highest_penalty: PositiveFloat | None = None
    knot_spacing: PositiveFloat | None = None

    def __post_init__(self) -> None:
        for name in ("rungs", "max_rungs"):
            check_whole(name, getattr(self, name), 2 + self.initial_states)
        check(
            "penalties", self.penalties, lambda x: len(set(x)) == len(x) > 1, "two or more different numbers"
        )
        if (self.lowest_penalty or 0) >= (self.highest_penalty or math.inf):
            raise InputError("lowest_penalty is not below highest_penalty. Lower it.")
        if self.penalties is not None:
            object.__setattr__(self, "penalties", tuple(sorted(self.penalties, reverse=True)))
            if self.rungs or self.lowest_penalty or self.highest_penalty:
                raise InputError("penalties already set the rungs and their range. Give one or the other.")


def _fall_from_one(powers: tuple[float, ...]) -> bool:
    return len(powers) > 1 and powers[0] == 1 and all(cold > hot >= 0 for cold, hot in pairwise(powers))


def settings_from(sampler: str, kind: type, options: dict[str, Any]) -> Any:
    """A sampler's settings from flat options, as a command line gives them. None means unset.

    For tempering, `kernel` may be "rwmh" or "hmc", with the kernel's own options beside it.
    """
    given, known = {name: value for name, value in options.items() if value is not None}, _names(kind)
    if issubclass(kind, _Rungs):
        named, rest = given.get("kernel"), given.keys() - known
        kernels = {"rwmh": RandomWalk, "hmc": Hamiltonian}
        check("kernel", named, lambda k: k in kernels or type(k) in kernels.values(), '"rwmh" or "hmc"')
        if named is None and rest == {"target_acceptance"}:
            raise InputError('target_acceptance means different things to "rwmh" and "hmc". Name the kernel.')
        for kernel in (kernel for name, kernel in kernels.items() if named in (None, name)):
            known |= _names(kernel)
            if (named or rest) and rest <= _names(kernel):
                given["kernel"] = settings_from(sampler, kernel, {name: given.pop(name) for name in rest})
                break
    if unknown := given.keys() - _names(kind):
        wrong = " with ".join(sorted(unknown))
        raise InputError(f"{sampler} cannot take {wrong}. Its settings are {', '.join(sorted(known))}.")
    try:
        return kind(**given)
    except ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:
            raise first["ctx"]["error"] from None
        raise InputError(f"{first['loc'][0]} is {given[str(first['loc'][0])]!r}. {first['msg']}.") from None


def _names(kind: type) -> set[str]:
    return {field.name for field in fields(kind)}
