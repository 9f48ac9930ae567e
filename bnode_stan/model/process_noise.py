"""A model's `process_noise` key, in all its spellings, as sizes on flows or states."""

import math

from bnode_stan.errors import InputError
from bnode_stan.model.description import Description, NoiseSection
from bnode_stan.model.draft import Draft, located
from bnode_stan.model.expressions import ZERO, Expression, Name, Number, call, names
from bnode_stan.model.priors import standard_prior
from bnode_stan.model.system import PACE, Flow, Noise

NOISE_STEP = Name("noise_step()")
# A share of a state's spread, in the time that it takes to cross that spread.
STATE_NOISE = call("sqrt", PACE) * 0.025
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


def process_noise(draft: Draft, section: NoiseSection) -> Noise:
    with located("process_noise", section.size):
        sizes = _rate_sizes(draft, section) if draft.flows else _state_sizes(draft, section)
    timescale = NOISE_STEP * _RATE_MEMORY
    if section.timescale is not None:
        with located("process_noise.timescale", section.timescale):
            if not draft.flows:
                raise InputError("only noise on flows has a timescale.")
            timescale = draft.positive("process_noise_timescale", section.timescale)
    return Noise(sizes, timescale, section.step)


def _rate_sizes(draft: Draft, section: NoiseSection) -> dict[str, Expression]:
    if isinstance(section.size, dict):
        sizes = {}
        for text, term in section.size.items():
            source, target = draft.flow_ends(text)
            flow = Flow(source, target, ZERO).name
            if flow not in [known.name for known in draft.flows]:
                raise InputError(f'the model has no flow "{flow}".')
            sizes[flow] = draft.positive(f"process_noise_{source or 'into'}_{target or 'out'}", term)
        if not sizes:
            raise InputError("name at least one flow.")
        return sizes
    outputs = {name for network in draft.networks for name in network.output_names}
    chosen = [flow for flow in draft.flows if names(flow.rate) & outputs] or draft.flows
    if section.size is None and not any(seen.counts for seen in draft.observations.values()):
        size: Expression = Number(_FIXED_RATE_NOISE)  # beside precise data, an unknown size makes a funnel
    elif section.size is None:
        size = draft.add_parameter("process_noise", _RATE_NOISE)
    else:
        size = draft.positive("process_noise", section.size)
    return {flow.name: size for flow in chosen}


def _state_sizes(draft: Draft, section: NoiseSection) -> dict[str, Expression]:
    if isinstance(section.size, dict):
        raise InputError("noise on states has one size. Each state's share follows its rate of change.")
    if section.size is None:
        return dict.fromkeys(draft.initial, STATE_NOISE)
    return dict.fromkeys(draft.initial, draft.positive("process_noise", section.size))
