"""Naming the terms of the rates that repeat or never change, so that a solver works each out once."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from bnode_stan.model.expressions import OPERATORS, Call, Expression, Name, names
from bnode_stan.program.expressions import Argument, Dialect
from bnode_stan.program.symbols import Symbols


@dataclass(frozen=True)
class Naming(Dialect):
    """Writes a name in place of each `named` term."""

    named: Mapping[Expression, str] = field(default_factory=dict)

    def text(self, tree: Expression, binding: int = 0) -> str:
        return self.named.get(tree) or super().text(tree, binding)


def with_repeats_named(dialect: Dialect, trees: Iterable[Expression]) -> tuple[Dialect, list[str]]:
    """A dialect for the trees, and the declarations that it needs."""
    uses: Counter[Expression] = Counter()
    named = dict(dialect.named) if isinstance(dialect, Naming) else {}

    def count(tree: Expression) -> None:
        if isinstance(tree, Call) and tree not in named:
            for part in () if tree in uses else tree.arguments:
                count(part)
            uses[tree] += 1

    for tree in trees:
        count(tree)
    naming, lines = Naming(dialect.symbols, dialect.width, dialect.series, named), []
    for number, tree in enumerate((tree for tree in uses if uses[tree] > 1), 1):  # each after its own parts
        lines.append(f"{naming.type if naming.is_row(tree) else 'real'} term{number} = {naming.text(tree)};")
        named[tree] = f"term{number}"
    return naming, lines


@dataclass(frozen=True)
class Worked(Argument):
    """An argument whose `value` is worked out where it is passed."""

    value: str = ""

    def passed(self, series: str) -> str:
        return self.value


def steady_terms(symbols: Symbols, trees: list[Expression]) -> tuple[list[Expression], list[Expression]]:
    """The calls of functions, such as 10**k, that never change along the path; and the names read outside them.

    There are none if passing them would give an adaptive solver more unknowns to differentiate by.
    """
    fixed = set(symbols.fixed(trees))

    def leaves(tree: Expression) -> list[Expression]:
        if isinstance(tree, Call) and (tree.function in OPERATORS or not names(tree) <= fixed):
            return [leaf for part in tree.arguments for leaf in leaves(part)]
        return [tree]

    found = list(dict.fromkeys(leaf for tree in trees for leaf in leaves(tree)))
    unknowns = fixed & set(symbols.system.parameters)
    if sum(bool(names(leaf) & unknowns) for leaf in found) > len(unknowns):
        return [], trees
    return [x for x in found if isinstance(x, Call)], [x for x in found if isinstance(x, Name)]
