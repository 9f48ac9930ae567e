"""Interval arithmetic: bounds on an expression of one name, which hold everywhere between two values of it."""

import numpy as np

from bnode_stan.arrays import Floats, Mask
from bnode_stan.model.expressions import FUNCTIONS, OPERATORS, Call, Expression, Number

Interval = tuple[Floats, Floats]


def enclosure(tree: Expression, low: Floats, high: Floats) -> Interval:
    """The least and the most that the tree can be while its name runs from each `low` to each `high`.

    The bounds may be too wide, by less as the interval shrinks. They are infinite across a pole.
    """
    if isinstance(tree, Number):
        return np.full_like(low, tree.value), np.full_like(low, tree.value)
    if not isinstance(tree, Call):
        return low, high
    arguments = [enclosure(argument, low, high) for argument in tree.arguments]
    numeric = (OPERATORS | FUNCTIONS)[tree.function].numeric
    with np.errstate(all="ignore"):
        # Between its turning points and poles every function is monotone, so its extremes lie at those or at the ends.
        firsts = [*arguments[0], *_turning_points(tree.function, *arguments[0])]
        rest = [[end] for end in arguments[1]] if len(arguments) > 1 else [[]]
        values = [numeric(first, *others) for first in firsts for others in rest]
        pole = _has_pole(tree.function, arguments)
    return np.where(pole, -np.inf, np.fmin.reduce(values)), np.where(pole, np.inf, np.fmax.reduce(values))


def _turning_points(function: str, low: Floats, high: Floats) -> list[Floats]:
    """Where the function turns or its domain ends, held within the interval."""
    if function in ("sin", "cos"):
        offset = np.pi / 2 * (function == "sin")
        first = offset + np.pi * np.ceil((low - offset) / np.pi)
        return [np.clip(first, low, high), np.clip(first + np.pi, low, high)]
    edges = {"log1p": [-1], "logit": [0, 1]}.get(function, [0])
    return [np.clip(edge, low, high) for edge in edges]


def _has_pole(function: str, arguments: list[Interval]) -> Mask:
    low, high = arguments[0]
    if function == "/":
        return (arguments[1][0] < 0) & (arguments[1][1] > 0)
    if function == "pow":
        return np.asarray((low < 0) & (high > 0) & (arguments[1][0] < 0) & (arguments[1][0] % 2 == 1))
    return np.asarray(function == "tan" and np.floor(low / np.pi + 0.5) != np.floor(high / np.pi + 0.5))
