"""What a user may set on each sampler. Nothing is required."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from itertools import pairwise
from typing import Any, Literal

from bnode_stan.checks import check, check_whole
from bnode_stan.errors import InputError


@dataclass(frozen=True)
class Optimise:
    """L-BFGS from `starts` points, until the density is within about `tolerance` nats of a maximum."""

    objective: Literal["map", "mle"] = "map"
    starts: int = 16
    iterations: int = 2000
    tolerance: float = 1e-4

    def __post_init__(self) -> None:
        _choice(self, objective=("map", "mle"))
        _whole(self, starts=1, iterations=1)
        _positive(self, "tolerance")


@dataclass(frozen=True)
class RandomWalk:
    """Metropolis with a Gaussian proposal.

    A `variance` fixes the proposal, unless `adapt` is true too. Otherwise warm-up tunes its scale and
    covariance to `target_acceptance`, which by default falls from 0.44 in one dimension towards 0.234.
    The share `jumps` of the moves draw a whole new point from a mixture fitted in warm-up. By default a fixed
    proposal has none, and an adaptive one up to 0.8, as they prove their worth.
    """

    variance: float | None = None
    adapt: bool | None = None
    target_acceptance: float | None = None
    jumps: float | None = None

    @property
    def adapts(self) -> bool:
        return self.variance is None if self.adapt is None else self.adapt

    def __post_init__(self) -> None:
        _positive(self, "variance")
        _require(self, "jumps", lambda share: 0 <= share < 1, "at least 0 and below 1")
        _probability(self, "target_acceptance")


@dataclass(frozen=True)
class Hamiltonian:
    """HMC with a random number of leapfrog steps, at most `max_steps`. Warm-up tunes what is not given."""

    step_size: float | None = None
    max_steps: int = 32
    adapt_metric: bool = True
    target_acceptance: float = 0.8

    def __post_init__(self) -> None:
        _positive(self, "step_size")
        _whole(self, max_steps=1)
        _probability(self, "target_acceptance")


@dataclass(frozen=True)
class Langevin:
    """SGLD, whose step at iteration t = 0, 1, ... is step_size × (offset + t)^(−decay): (a, b, γ).

    A warm-up by full-batch HMC finds the preconditioner and, if none is given, a first step that aims at
    standard deviations within 5%. With a step and no preconditioning, all of it is SGLD.
    `minibatches` uses the target's batches, if it has any; a model's hold `batch_size` segments or series.
    """

    step_size: float | None = None
    offset: float = 1.0
    decay: float = 0.0
    precondition: bool = True
    minibatches: bool = True
    batch_size: int | None = None

    def __post_init__(self) -> None:
        _positive(self, "step_size", "offset")
        _whole(self, batch_size=1)
        _require(self, "decay", lambda decay: 0 <= decay <= 1, "a number from 0 to 1")


@dataclass(frozen=True)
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
    rungs: int | None = None
    max_rungs: int = 64
    swaps: Literal["even-odd", "neighbour", "random"] = "even-odd"

    def __post_init__(self) -> None:
        _choice(self, swaps=("even-odd", "neighbour", "random"))
        _require(self, "kernel", lambda k: isinstance(k, RandomWalk | Hamiltonian), '"rwmh" or "hmc"')
        _whole(self, rungs=2, max_rungs=2)


@dataclass(frozen=True)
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
    powers: Sequence[float] | None = None
    hottest_power: float | None = None
    tempered: Literal["likelihood", "posterior"] | None = None
    swap_target: float = 0.234
    keep_rungs: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _choice(self, ladder=("barrier", "adaptive", "fixed"), tempered=("likelihood", "posterior"))
        _probability(self, "swap_target")
        _require(self, "hottest_power", lambda power: 0 <= power < 1, "at least 0 and below 1")
        _require(self, "powers", _falls_from_one, "two or more numbers that fall from 1 to no less than 0")
        if self.powers is not None:
            object.__setattr__(self, "powers", tuple(map(float, self.powers)))
            if self.rungs is not None or self.hottest_power is not None:
                raise InputError("powers already set the rungs and the hottest power. Give one or the other.")


@dataclass(frozen=True)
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
    penalties: Sequence[float] | None = None
    lowest_penalty: float | None = None
    highest_penalty: float | None = None
    knot_spacing: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _whole(self, rungs=2 + self.initial_states, max_rungs=2 + self.initial_states)
        _positive(self, "lowest_penalty", "highest_penalty", "knot_spacing")
        _require(
            self,
            "penalties",
            lambda given: len(set(given)) == len(given) > 1 and all(0 < x < math.inf for x in given),
            "two or more different positive numbers",
        )
        if (self.lowest_penalty or 0) >= (self.highest_penalty or math.inf):
            raise InputError("lowest_penalty is not below highest_penalty. Lower it.")
        if self.penalties is not None:
            object.__setattr__(self, "penalties", tuple(sorted(map(float, self.penalties), reverse=True)))
            if self.rungs or self.lowest_penalty or self.highest_penalty:
                raise InputError("penalties already set the rungs and their range. Give one or the other.")


Settings = Optimise | RandomWalk | Langevin | Tempering | SmoothTempering

_KERNELS: dict[str, type[RandomWalk | Hamiltonian]] = {"rwmh": RandomWalk, "hmc": Hamiltonian}
_SAMPLERS: dict[str, tuple[type[Settings], dict[str, Any]]] = {
    "map": (Optimise, {"objective": "map"}),
    "mle": (Optimise, {"objective": "mle"}),
    "rwmh": (RandomWalk, {}),
    "sgld": (Langevin, {}),
    "pt": (Tempering, {}),
    "adaptive-pt": (Tempering, {"ladder": "adaptive"}),
    "sft1": (SmoothTempering, {"initial_states": True}),
    "sft2": (SmoothTempering, {"initial_states": False}),
}
SAMPLER_NAMES = tuple(_SAMPLERS)


def settings_for(sampler: str, **options: Any) -> Settings:
    """The settings of a named sampler from flat options, as a command line gives them. None means unset.

    For tempering, `kernel` may be "rwmh" or "hmc", with the kernel's own options beside it.
    """
    if sampler not in _SAMPLERS:
        raise InputError(f'There is no sampler "{sampler}". Choose from {", ".join(_SAMPLERS)}.')
    kind, implied = _SAMPLERS[sampler]
    given: dict[str, Any] = implied | {name: value for name, value in options.items() if value is not None}
    known = _names(kind)
    if issubclass(kind, _Rungs):
        named = given.get("kernel")
        if named is None and given.keys() - known == {"target_acceptance"}:
            raise InputError('target_acceptance means different things to "rwmh" and "hmc". Name the kernel.')
        for name, kernel in _KERNELS.items():
            if named not in (None, name):
                continue
            known |= _names(kernel)
            rest = given.keys() - _names(kind)
            if (named or rest) and rest <= _names(kernel):
                given["kernel"] = kernel(**{option: given.pop(option) for option in rest})
                break
    if unknown := given.keys() - _names(kind):
        raise InputError(
            f"{sampler} cannot take {' with '.join(sorted(unknown))}. "
            f"Its settings are {', '.join(sorted(known))}."
        )
    return kind(**given)


def _names(kind: type[Settings | Hamiltonian]) -> set[str]:
    return {field.name for field in fields(kind)}


def _falls_from_one(powers: Sequence[float]) -> bool:
    return len(powers) > 1 and powers[0] == 1 and all(cold > hot >= 0 for cold, hot in pairwise(powers))


def _require(settings: object, name: str, holds: Callable[[Any], bool], wanted: str) -> None:
    check(name, getattr(settings, name), holds, wanted)


def _whole(settings: object, **least: int) -> None:
    for name, bound in least.items():
        check_whole(name, getattr(settings, name), bound)


def _positive(settings: object, *names: str) -> None:
    for name in names:
        _require(settings, name, lambda value: 0 < value < math.inf, "a positive number")


def _probability(settings: object, name: str) -> None:
    _require(settings, name, lambda value: 0 < value < 1, "a number between 0 and 1")


def _choice(settings: object, **choices: tuple[str, ...]) -> None:
    for name, allowed in choices.items():
        _require(settings, name, allowed.__contains__, f"one of {', '.join(allowed)}")
