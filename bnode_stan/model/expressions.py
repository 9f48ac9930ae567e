"""Expression trees: building, rewriting, and their value at given numbers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from bnode_stan.arrays import Floats


class _Arithmetic:
    """Operators that build trees, dropping zeros and ones as they go."""

    def __add__(self, other: "Operand") -> "Expression":
        return call("+", self, other)

    def __sub__(self, other: "Operand") -> "Expression":
        return call("-", self, other)

    def __mul__(self, other: "Operand") -> "Expression":
        return call("*", self, other)

    def __truediv__(self, other: "Operand") -> "Expression":
        return call("/", self, other)


@dataclass(frozen=True)
class Number(_Arithmetic):
    value: float


@dataclass(frozen=True)
class Name(_Arithmetic):
    """A user's name, or one of ours, which holds punctuation so that the two never meet."""

    text: str


@dataclass(frozen=True)
class Call(_Arithmetic):
    """With a `group`, the function works across that group's labels. See `across`."""

    function: str
    arguments: tuple["Expression", ...]
    group: str = ""
    labels: tuple[str, ...] = ()


Expression = Number | Name | Call
Operand = _Arithmetic | float
Shape = tuple[str, ...]  # the names of some dimensions, such as ("time", "series")
ZERO, ONE = Number(0.0), Number(1.0)


@dataclass(frozen=True)
class Function:
    arity: int
    numeric: Callable[..., Any]


OPERATORS = {
    "+": Function(2, np.add),
    "-": Function(2, np.subtract),
    "*": Function(2, np.multiply),
    "/": Function(2, np.divide),
    "negate": Function(1, np.negative),
}
FUNCTIONS = {
    **{
        name: Function(1, getattr(np, name))
        for name in "abs exp expm1 log log10 log1p sqrt sin cos tan atan sinh cosh tanh".split()  # noqa: SIM905
    },
    "inv_logit": Function(1, special.expit),
    "logit": Function(1, special.logit),
    "softplus": Function(1, lambda x: np.logaddexp(0, x)),
    "pow": Function(2, np.power),
    "min": Function(2, np.minimum),
    "max": Function(2, np.maximum),
}
_ALL = OPERATORS | FUNCTIONS


def call(function: str, *operands: Operand) -> Expression:
    arguments = tuple(x if isinstance(x, Number | Name | Call) else Number(float(x)) for x in operands)  # type: ignore[arg-type]
    match function, arguments:
        case ("+", (Number(0), kept)) | ("+" | "-", (kept, Number(0))):
            return kept
        case ("*", (Number(1), kept)) | ("*" | "/", (kept, Number(1))):
            return kept
        case ("*" | "/", (Number(0), _)) | ("*", (_, Number(0))):
            return ZERO
        case "pow", (Number(0), Name() | Call()):
            return ZERO
        case "-", (Number(0), negated):
            return call("negate", negated)
    tree = Call(function, arguments)
    if all(isinstance(argument, Number) for argument in arguments):
        value = float(evaluate(tree, {}))
        return Number(value) if np.isfinite(value) else tree
    return tree


def across(function: str, group: str, *arguments: Expression, labels: tuple[str, ...] = ()) -> Expression:
    """An operation across a group. It has a value only in Stan, or once the system is written out.

    "pick" takes x at one of the `labels`, and "total" adds x up. "shift" moves x on by one label, and leaves 0 at the
    first. "only" has no arguments, and is 1 at the `labels`. "matrix @" and "@ matrix" take a matrix and then x.
    """
    return ZERO if ZERO in arguments else Call(function, arguments, group, labels)


def total(terms: Iterable[Expression]) -> Expression:
    nothing: Expression = ZERO
    return reduce(lambda left, right: left + right, terms, nothing)


def paired_total(terms: Sequence[Expression]) -> Expression:
    """The sum of one or more terms, taken in pairs so that the tree stays shallow."""
    half = len(terms) // 2
    return paired_total(terms[:half]) + paired_total(terms[half:]) if half else terms[0]


def names(*trees: Expression) -> set[str]:
    found, walked, waiting = set(), set(), list(trees)
    while waiting:
        tree = waiting.pop()
        if isinstance(tree, Name):
            found.add(tree.text)
        elif isinstance(tree, Call) and id(tree) not in walked:  # the cells of a group share many parts
            walked.add(id(tree))
            waiting += tree.arguments
    return found


def shape(tree: Expression, dimensions: Mapping[str, Shape]) -> Shape:
    """The dimensions that the tree varies along, given those of its names. Operands broadcast by name."""
    if isinstance(tree, Call):
        return tuple(dict.fromkeys(along for part in tree.arguments for along in shape(part, dimensions)))
    return dimensions.get(tree.text, ()) if isinstance(tree, Name) else ()


def substitute(tree: Expression, replacements: Mapping[str, Expression]) -> Expression:
    if isinstance(tree, Call):
        parts = [substitute(argument, replacements) for argument in tree.arguments]
        if tree.group:
            return across(tree.function, tree.group, *parts, labels=tree.labels)
        return call(tree.function, *parts)
    return replacements.get(tree.text, tree) if isinstance(tree, Name) else tree


def evaluate(tree: Expression, values: Mapping[str, Any]) -> Floats:
    """For priors' arguments and scales. Paths are never computed here: they come from Stan."""
    if isinstance(tree, Call):
        with np.errstate(all="ignore"):
            return np.asarray(_ALL[tree.function].numeric(*(evaluate(x, values) for x in tree.arguments)))
    return np.asarray(tree.value if isinstance(tree, Number) else values[tree.text], dtype=float)


def vanishes_with(tree: Expression, name: str) -> bool:
    """Whether the tree is plainly zero when the name is."""
    return substitute(tree, {name: ZERO}) == ZERO


def coefficient(tree: Expression, name: str) -> Expression | None:
    """The factor on the name, or None if the tree is not linear in it."""
    if name not in names(tree):
        return ZERO
    if not isinstance(tree, Call):
        return ONE
    parts = [coefficient(argument, name) for argument in tree.arguments]
    known = [part for part in parts if part is not None]
    if len(known) < len(parts):
        return None
    if tree.function in ("+", "-", "negate"):
        return call(tree.function, *known)
    if tree.function in ("*", "/") and known[1] == ZERO:
        return call(tree.function, known[0], tree.arguments[1])
    if tree.function == "*" and known[0] == ZERO:
        return tree.arguments[0] * known[1]
    return None
