"""A weekly rhythm in how a daily column is reported."""

import math

from bnode_stan.errors import InputError
from bnode_stan.model.builder import Builder
from bnode_stan.model.expressions import ZERO, Name, Number, call, total
from bnode_stan.model.priors import standard_prior
from bnode_stan.model.system import TIME_NAME

_AMPLITUDE = standard_prior("student_t", Number(3), ZERO, Number(0.15))


def add_weekdays(builder: Builder, column: str) -> None:
    """Multiply the column's mean by a factor for each weekday. Three harmonics can give any seven factors."""
    seen = builder.observations.get(column)
    if seen is None or "mean" not in seen.arguments:
        raise InputError(f'weekdays names "{column}". It takes observed columns whose family has a mean.')
    rhythm = total(
        builder.add_parameter(f"{column}_weekday_{wave}{harmonic}", _AMPLITUDE)
        * call(wave, Name(TIME_NAME) * (2 * math.pi * harmonic / 7))
        for harmonic in (1, 2, 3)
        for wave in ("sin", "cos")
    )
    builder.observations[column] = seen.reported_with("weekdays", call("exp", rhythm))
