"""The table of samplers. A new sampler is a row here, and a subclass of `base.Sampling` for that row to name."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from bnode_stan.checks import check

if TYPE_CHECKING:
    from bnode_stan.fitting.methods.base import Sampling


class Method(NamedTuple):
    """The class is given by name, so that the command line can list the samplers without importing them."""

    sampling: str
    implied: dict[str, Any]  # the settings that the sampler's name stands for
    any_program: bool = False  # whether it also runs on a user's own Stan program


METHODS = {
    "nuts": Method("nuts:NutsSampling", {}),
    "rwmh": Method("density:WalkSampling", {}, any_program=True),
    "sgld": Method("density:LangevinSampling", {}, any_program=True),
    "pt": Method("density:TemperedSampling", {}, any_program=True),
    "adaptive-pt": Method("density:TemperedSampling", {"ladder": "adaptive"}, any_program=True),
    "sft1": Method("smooth:SmoothSampling", {"initial_states": True}),
    "sft2": Method("smooth:SmoothSampling", {"initial_states": False}),
    "map": Method("density:Optimising", {"objective": "map"}, any_program=True),
    "mle": Method("density:Optimising", {"objective": "mle"}),
}


def sampling_for(sampler: str, options: dict[str, Any]) -> "tuple[type[Sampling], Any]":
    """The named sampler's class, and its settings from the user's flat options."""
    from bnode_stan.samplers.settings import settings_from

    check("sampler", str(sampler), METHODS.__contains__, f"one of {', '.join(METHODS)}")
    kind = resolve_name(f"{__name__}.{METHODS[sampler].sampling}")
    given = {name: value for name, value in options.items() if value is not None}
    return kind, settings_from(sampler, kind.settings_type, METHODS[sampler].implied | given)
