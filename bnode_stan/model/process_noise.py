"""A model's `process_noise` key, in all its spellings, as sizes on flows or states."""

import math

from bnode_stan.errors import InputError
from bnode_stan.model.builder import Builder
from bnode_stan.model.expressions import ZERO, Expression, Name, Number, call, names
from bnode_stan.model.priors import standard_prior
from bnode_stan.model.schema import Description, NoiseSection
from bnode_stan.model.system import PACE, Flow, Noise
from bnode_stan.wording import located

NOISE_STEP = Name("noise_step()")
# A share of a state's spread, in the time that it takes to cross that spread.
STATE_NOISE = call("sqrt", PACE) * 0.025
NOISE_FACTOR = Name("noise_factor()")  # on that, which a fit measures
_RATE_NOISE = standard_prior("lognormal", Number(math.log(0.15)), Number(0.4))
_FIXED_RATE_NOISE = 0.1
_RATE_MEMORY = 4  # noise steps


def memory(noise: Noise) -> Expression:
    """The share of a flow's noise that lasts from one interval to the next."""
    return call("exp", call("negate", NOISE_STEP / noise.timescale))


def noise_section(description: Description) -> NoiseSection | None:
    written = description.process_noise
    if description.neural_ode and description.neural_ode.process_noise is not None:
        if written is not None:
            raise InputError("process_noise is given twice: at the top and under [neural_ode]. Keep one.")
        written = description.neural_ode.process_noise
    if written is None:
        written = bool(description.networks or description.neural_ode)
    if isinstance(written, NoiseSection):
        return written
    if written is False or written == 0:
        return None
    return NoiseSection() if written is True else NoiseSection(size=written)


def process_noise(builder: Builder, section: NoiseSection) -> Noise:
    with located("process_noise", section.size):
        sizes = _rate_sizes(builder, section) if builder.flows else _state_sizes(builder, section)
    timescale = NOISE_STEP * _RATE_MEMORY
    if section.timescale is not None:
        with located("process_noise.timescale", section.timescale):
            if not builder.flows:
                raise InputError("only noise on flows has a timescale.")
            timescale = builder.positive("process_noise_timescale", section.timescale)
    return Noise(sizes, timescale, section.step)


def _rate_sizes(builder: Builder, section: NoiseSection) -> dict[str, Expression]:
    if isinstance(section.size, dict):
        sizes = {}
        for text, term in section.size.items():
            source, target = builder.flow_ends(text)
            flow = Flow(source, target, ZERO).name
            if flow not in [known.name for known in builder.flows]:
                raise InputError(f'the model has no flow "{flow}".')
            sizes[flow] = builder.positive(f"process_noise_{source or 'into'}_{target or 'out'}", term)
        if not sizes:
            raise InputError("name at least one flow.")
        return sizes
    outputs = {name for network in builder.networks for name in network.output_names}
    chosen = [flow for flow in builder.flows if names(flow.rate) & outputs] or builder.flows
    if section.size is None and not any(seen.counts for seen in builder.observations.values()):
        size: Expression = Number(_FIXED_RATE_NOISE)  # beside precise data, an unknown size makes a funnel
    elif section.size is None:
        size = builder.add_parameter("process_noise", _RATE_NOISE)
    else:
        size = builder.positive("process_noise", section.size)
    return {flow.name: size for flow in chosen}


def _state_sizes(builder: Builder, section: NoiseSection) -> dict[str, Expression]:
    if isinstance(section.size, dict):
        raise InputError("noise on states has one size. Each state's share follows its rate of change.")
    if section.size is None:
        return dict.fromkeys(builder.initial, STATE_NOISE * NOISE_FACTOR)
    return dict.fromkeys(builder.initial, builder.positive("process_noise", section.size))
