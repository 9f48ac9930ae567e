"""Users' text to expression trees, against a fixed list of forms. Nothing is ever run."""

import ast
import keyword
import math
import re
import unicodedata
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce

from bnode_stan.errors import InputError
from bnode_stan.model.expressions import FUNCTIONS, Call, Expression, Number, call
from bnode_stan.model.groups import Groups, is_matrix
from bnode_stan.wording import suggestion

MAX_LENGTH = 10_000
MAX_DEPTH = 100

_BINARY = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "pow"}
_ALIASES = {"sigmoid": "inv_logit", "expit": "inv_logit", "fmin": "min", "fmax": "max", "fabs": "abs"}
_PLAIN = dict.fromkeys("×·⋅∗∙•", "*") | dict.fromkeys("÷∕⁄", "/") | {"−": "-", "²": "**2", "³": "**3"}
_PLAIN |= dict.fromkeys("‘’", "'") | dict.fromkeys("“”", '"')
# A letter that marks Python's keywords as plain names while the text is parsed.
_MARK = "\u01c3"


def spelling(name: str) -> str:
    """The name as Python's parser reads it: the micro sign and Greek mu, for one, are the same."""
    return unicodedata.normalize("NFKC", name)


def refuse_lookalikes(text: str) -> None:
    """Name a sign that a word processor or a web page has put in place of a plain one."""
    for sign in text:
        kind = unicodedata.category(sign)
        if not sign.isascii() and kind[0] not in "LMZ" and kind != "Nd" and sign != "\N{RIGHTWARDS ARROW}":
            plain = "-" if kind == "Pd" else _PLAIN.get(sign)
            remedy = (
                f"Type {plain} in its place"
                if plain
                else "Delete it"
                if kind == "Cf"
                else "Retype it plainly"
            )
            raise InputError(f'it holds "{sign}", the {unicodedata.name(sign, "sign").lower()}. {remedy}.')


@dataclass(frozen=True)
class Scope:
    """What an expression may mention. `lookups` are calls on bare names, such as incidence(S, I).

    `forms` are further functions of expressions, such as delayed().
    """

    values: Mapping[str, Expression]
    outputs: Mapping[str, list[Expression]] = field(default_factory=dict)
    lookups: Mapping[str, Callable[[list[str]], Expression]] = field(default_factory=dict)
    groups: Groups = field(default_factory=Groups)
    forms: Mapping[str, Callable[[list[Expression]], Expression]] = field(default_factory=dict)


@dataclass(frozen=True)
class Distribution:
    name: str
    arguments: tuple[Expression, ...]
    keywords: dict[str, Expression]


def parse(text: str | float, scope: Scope) -> Expression:
    return _tree(_syntax(str(text)), scope, 0)


def names_read(text: str | float, scope: Scope) -> set[str]:
    """The names whose values the text would read, whether or not the scope has them yet."""
    found, waiting = set(), [_syntax(str(text))]
    while waiting:
        match node := waiting.pop():
            case ast.Name(name):
                found.add(_unmarked(name))
            case ast.Subscript(value):
                waiting.append(value)
            case ast.Call(ast.Name(name), arguments):
                waiting += [] if name in scope.lookups else arguments
            case _:
                waiting += [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
    return found


def parse_distribution(text: str, scope: Scope) -> Distribution:
    """Read `name(arguments, keyword=value)`, or a bare name."""
    match _syntax(text):
        case ast.Name(name):
            return Distribution(_unmarked(name), (), {})
        case ast.Call(ast.Name(name), arguments, keywords):
            return Distribution(
                _unmarked(name),
                tuple(_tree(argument, scope, 0) for argument in arguments),
                {str(item.arg): _tree(item.value, scope, 0) for item in keywords},
            )
    raise InputError("it should read like normal(0, 1).")


def _syntax(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise InputError(f"it is longer than {MAX_LENGTH:,} characters. Name its parts under [derived].")
    line = " ".join(text.replace("\u2212", "-").split())
    if "#" in line:
        raise InputError("a comment belongs outside the quotes.")
    marked = re.sub(r"\w+", lambda word: word[0] + _MARK * keyword.iskeyword(word[0]), line)
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(marked, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        refuse_lookalikes(line)
        raise InputError("it is not an expression. Check the brackets, and write products with *.") from None


def _unmarked(name: str) -> str:
    return name.removesuffix(_MARK)


def _tree(node: ast.expr, scope: Scope, depth: int) -> Expression:
    if depth > MAX_DEPTH:
        raise InputError(f"it nests deeper than {MAX_DEPTH} levels. Group its terms in brackets.")
    match node:
        case ast.Constant(int() | float() as value):
            if abs(value) > 1e300 or math.isnan(value):
                raise InputError("a number in it is too large.")
            return Number(float(value))
        case ast.Name(name):
            return _value(_unmarked(name), scope)
        case ast.Subscript(ast.Name(name), ast.Constant(int() as index)) if _unmarked(name) in scope.outputs:
            outputs = scope.outputs[_unmarked(name)]
            if index >= len(outputs):
                raise InputError(f"{name}'s outputs count from 0, so the last is {name}[{len(outputs) - 1}].")
            return outputs[index]
        case ast.Subscript(value, indices) if scope.groups:
            return _picked(_tree(value, scope, depth + 1), indices, scope.groups)
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            inner = _tree(operand, scope, depth + 1)
            return call("negate", inner) if isinstance(sign, ast.USub) else inner
        case ast.BinOp(left, operator, right) if type(operator) in _BINARY:
            return _finite(
                _BINARY[type(operator)], [_tree(x, scope, depth + 1) for x in (left, right)], scope
            )
        case ast.BinOp(left, ast.MatMult(), right) if scope.groups:
            return scope.groups.product(_tree(left, scope, depth + 1), _tree(right, scope, depth + 1))
        case ast.BinOp(_, ast.BitXor(), _):
            raise InputError("write powers with **, not ^.")
        case ast.Call(ast.Name(name), arguments, []) if name in scope.lookups:
            return scope.lookups[name]([_bare(name, argument) for argument in arguments])
        case ast.Call(ast.Name("total"), [first, *over], []):
            return _total(_tree(first, scope, depth + 1), [_bare("total", x) for x in over], scope.groups)
        case ast.Call(ast.Name(name), arguments, []):
            return _function(_unmarked(name), [_tree(x, scope, depth + 1) for x in arguments], scope)
    raise InputError(
        f"{_shown(node)} is not allowed. Use numbers, names, + - * / ** and functions such as exp; "
        "for a switch in time, use a covariate."
    )


def _shown(node: ast.expr) -> str:
    try:
        return ast.unparse(node).replace(_MARK, "")[:60]
    except (RecursionError, ValueError):
        return "part of it"


def _value(name: str, scope: Scope) -> Expression:
    if name in scope.values:
        return scope.values[name]
    if name not in scope.outputs:
        refuse_lookalikes(name)
        raise InputError(f'unknown name "{name}". {suggestion(name, [*scope.values, *scope.outputs])}')
    if len(scope.outputs[name]) > 1:
        raise InputError(f"{name} has several outputs. Write {name}[0], {name}[1] and so on.")
    return scope.outputs[name][0]


def _bare(function: str, node: ast.expr) -> str:
    match node:
        case ast.Name(name):
            return _unmarked(name)
        case ast.Constant(str() as name):
            return name
    raise InputError(f"{function}() takes plain names.")


def _picked(tree: Expression, indices: ast.expr, groups: Groups) -> Expression:
    labels = []
    for index in indices.elts if isinstance(indices, ast.Tuple) else [indices]:
        if not isinstance(index, ast.Name | ast.Constant):
            raise InputError(f'[{_shown(index)}] is no label. Put a label in quotes, as in I["0-4"].')
        labels.append(_unmarked(index.id) if isinstance(index, ast.Name) else str(index.value))
    shape = groups.of(tree)
    # The marks that hide Python's keywords from its parser also land in a label such as "at risk in care".
    at = groups.located(shape, [label.replace(_MARK, "") for label in labels])
    if at and is_matrix(shape):
        raise InputError(
            "a label cannot be picked from a matrix. Pick it from the product, as in (C @ I)[...]."
        )
    return groups.picked(tree, at)


def _total(tree: Expression, over: list[str], groups: Groups) -> Expression:
    shape = groups.of(tree)
    if not shape or is_matrix(shape) or set(over) - set(shape):
        wanted = " and ".join(over) or "the groups"
        raise InputError(f"total() adds up {wanted} of a vector, and this has {groups.described(tree)}.")
    return groups.summed(tree, dict.fromkeys(over or shape))


def _function(written: str, arguments: list[Expression], scope: Scope) -> Expression:
    name = _ALIASES.get(written, written)
    if name in scope.forms:
        return scope.forms[name](arguments)
    if name in ("delayed", "average"):
        raise InputError(f"{name}() belongs under [observe].")
    if name == "incidence":
        raise InputError("incidence() belongs under [observe], in a model with flows.")
    if name not in FUNCTIONS:
        raise InputError(f'unknown function "{written}". {suggestion(written, FUNCTIONS)}')
    if name in ("min", "max") and 2 < len(arguments) <= MAX_DEPTH:
        return reduce(lambda left, right: _finite(name, [left, right], scope), arguments)
    if len(arguments) != FUNCTIONS[name].arity:
        raise InputError(f"{written}() takes {FUNCTIONS[name].arity} argument(s), not {len(arguments)}.")
    return _finite(name, arguments, scope)


def _finite(function: str, arguments: list[Expression], scope: Scope) -> Expression:
    tree = scope.groups.elementwise(function, arguments)
    if isinstance(tree, Call) and all(isinstance(argument, Number) for argument in arguments):
        raise InputError("part of it has no finite value, as with 1 / 0 or log(0).")
    return tree
