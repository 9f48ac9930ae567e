"""A model's `[[events]]`: jumps of some states at given times."""

from collections import Counter
from datetime import datetime

from bnode_stan.errors import InputError
from bnode_stan.model.builder import Builder
from bnode_stan.model.expressions import Expression, Name, Number, call
from bnode_stan.model.groups import replaced
from bnode_stan.model.parsing import parse
from bnode_stan.model.schema import Description, EventSection
from bnode_stan.model.system import Event
from bnode_stan.wording import located, suggestion


def add_events(builder: Builder, description: Description) -> None:
    if description.events and description.neural_ode and description.neural_ode.constraint == "zero_sum":
        raise InputError('Events would change the sum that constraint = "zero_sum" keeps. Use "simplex".')
    for number, section in enumerate(description.events, 1):
        with located(f"event {number}", section.at):
            times = _times(section)
        values: dict[str, Expression] = {}
        for state, term in section.set.items():
            with located(f"event {number}, set.{state}", term):
                value = parse(term, builder.scope())
                if builder.groups:
                    state, value = _in_cells(builder, state, value, values)
                values |= _assignment(builder, state, value)
        builder.events.append(Event(times, values))


def _times(section: EventSection) -> tuple[float | datetime, ...]:
    times = tuple(map(_time, section.at if isinstance(section.at, list) else [section.at]))
    if not times:
        raise InputError("give at least one time.")
    if len(set(map(type, times))) > 1:
        raise InputError("it mixes numbers and dates. Use one kind.")
    [(commonest, count)] = Counter(times).most_common(1)
    if count > 1:
        raise InputError(f"{commonest} is given twice. Keep one.")
    return times


def _time(written: float | str) -> float | datetime:
    if not isinstance(written, str):
        return written
    try:
        date = datetime.fromisoformat(written.strip())
    except ValueError:
        raise InputError(
            f'"{written}" is no time. Give a number with no quotes, or a date like 2024-03-01.'
        ) from None
    if date.tzinfo:
        raise InputError("a time zone is not read. Give the time as the data have it.")
    return date


def _in_cells(
    builder: Builder, key: str, value: Expression, earlier: dict[str, Expression]
) -> tuple[str, Expression]:
    """The state and the value of all its cells, if the key may name a few of them, as I[old] does."""
    state, at = builder.state_at(key)
    builder.groups.check_within(value, builder.groups.shape(state), state)
    return state, replaced(earlier.get(state, Name(state)), builder.groups.picked(value, at), at)


def _assignment(builder: Builder, state: str, value: Expression) -> dict[str, Expression]:
    """The solver's state that is set, and its new value, which is a log or a logit if that state is."""
    states = [name for name, role in builder.roles.items() if role.endswith(" state")]
    if state not in states:
        raise InputError(f'an event sets states, and "{state}" is none. {suggestion(state, states)}')
    for solved, (link, natural) in builder.links.items():
        if natural == state:
            linked = call(link, value)
            if isinstance(value, Number) and not isinstance(linked, Number):
                raise InputError(f'the solver follows the {link} of "{state}", and that value has none.')
            return {solved: linked}
    return {state: value}
