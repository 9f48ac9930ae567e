"""Groups, such as age, and the operations across them.

A name with groups has a cell for each combination of their labels, such as S[child]. Cells are laid out in the order
of the name's groups, with the last one changing fastest. A name that has one group twice is a matrix.
"""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import cell_name
from bnode_stan.errors import InputError
from bnode_stan.model.expressions import ONE, Call, Expression, Name, Shape, across, call, names
from bnode_stan.wording import listed, quoted, suggestion

MAX_LABELS = 200
MAX_CELLS = MAX_LABELS**2
At = Mapping[str, str]  # a label of each of some groups
_KEY = re.compile(r"([^\[\]]+?)\s*\[(.*)\]\s*")


def split_key(key: str) -> tuple[str, str | None]:
    """The name in a key such as "S[age]", and the text between its brackets, if it has any."""
    found = _KEY.fullmatch(key)
    return (found[1].strip(), found[2].strip()) if found else (key, None)


def indices_in(inside: str) -> list[str]:
    """What stands between a key's brackets, divided at its commas. Each part may be in quotes."""
    return [
        "".join(part).strip() for part in re.findall(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]+))\s*,?""", inside)
    ]


def is_matrix(shape: Shape) -> bool:
    return len(set(shape)) < len(shape)


def union(shapes: Iterable[Shape]) -> Shape:
    """All the groups, in the order of the shape that has the most."""
    widest, *rest = sorted([*shapes, ()], key=len, reverse=True)
    return (*widest, *dict.fromkeys(group for shape in rest for group in shape if group not in widest))


def in_words(shape: Shape) -> str:
    return f"[{', '.join(shape)}]" if shape else "no groups"


def only(group: str, *labels: str) -> Expression:
    """1 at these labels of the group, and 0 at the others."""
    return across("only", group, labels=labels)


@dataclass(frozen=True)
class Groups:
    """The labels of each group, and the groups and the cells of each name that has any."""

    labels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    shapes: dict[str, Shape] = field(default_factory=dict)
    _cells: dict[str, list[str]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.labels)

    def copy(self) -> "Groups":
        return Groups(self.labels, dict(self.shapes), dict(self._cells))

    def declared(self, key: str) -> tuple[str, Shape]:
        """The name and the groups in a key such as "C[age, age]"."""
        name, inside = split_key(key)
        shape = () if inside is None else tuple(group.strip() for group in inside.split(","))
        for group in shape:
            if group not in self.labels:
                raise InputError(
                    f'In "{key}", {quoted(group)} is not under [groups]. {suggestion(group, self.labels)}'
                )
        if is_matrix(shape) and len(shape) > 2:
            raise InputError(f'"{key}" has a group twice, so it is a matrix, and can have no third group.')
        if self.size(shape) > MAX_CELLS:
            raise InputError(f'"{key}" has {self.size(shape):,} cells; the limit is {MAX_CELLS:,}.')
        return name, shape

    def add(self, name: str, shape: Shape, cells: Sequence[str] | None = None) -> None:
        """Give a name its groups. Its cells are called like S[child], unless they are given."""
        if shape:
            self.shapes[name] = shape
            self._cells[name] = list(cells or (cell_name(name, at) for at in self.combinations(shape)))
            if len(set(self._cells[name])) < self.size(shape):
                raise InputError(f'Two cells of "{name}" have one name. Take the commas out of the labels.')

    def cells(self, name: str) -> list[str]:
        """The names of its cells. A name with no groups is its own one cell."""
        return self._cells.get(name, [name])

    def declares(self, key: str) -> bool:
        """Whether the key is a name with just its own groups, such as "N[age]"."""
        name, inside = split_key(key)
        return indices_in(inside or "") == list(self.shape(name))

    def cells_in(self, key: str) -> list[str]:
        """Those that a key stands for: all of N, or the one in N[child], or the two in I[child] with two strains."""
        name, inside = split_key(key)
        shape = self.shape(name)
        if key in self.cells(name) or inside is None or self.declares(key):
            return [key] if key in self.cells(name) else self.cells(name)
        if is_matrix(shape) and len(indices := indices_in(inside)) == 2:
            labels = [self.located(shape[:1], [index]).get(shape[0]) for index in indices]
        else:
            labels = list(map(self.at(name, inside).get, shape))
        return [
            cell
            for cell, own in zip(self.cells(name), self.combinations(shape), strict=True)
            if all(label in (None, x) for label, x in zip(labels, own, strict=True))
        ]

    def by_cell(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Values under keys such as N or N[child], under the names of cells. A key takes one, or one for each."""
        found: dict[str, Any] = {}
        for key, value in values.items():
            cells = self.cells_in(key) if self.shape(split_key(str(key))[0]) else [key]
            if len(cells) > 1 and np.ndim(value) and np.size(value) != len(cells):
                raise InputError(f'"{key}" takes one number, or one for each of its {len(cells)} cells.')
            each = np.ravel(value).tolist() if len(cells) > 1 and np.ndim(value) else [value] * len(cells)
            found |= dict(zip(cells, each, strict=True))
        return found

    def at(self, name: str, inside: str) -> At:
        """The labels that a key names between its brackets."""
        whole = any(inside in self.labels[group] for group in self.shape(name))  # A label may hold a comma.
        return self.located(self.shape(name), [inside] if whole else indices_in(inside))

    def shape(self, name: str) -> Shape:
        return self.shapes.get(name, ())

    def sizes(self, shape: Shape) -> tuple[int, ...]:
        return tuple(len(self.labels[group]) for group in shape)

    def size(self, shape: Shape) -> int:
        return math.prod(self.sizes(shape))

    def combinations(self, shape: Shape) -> list[tuple[str, ...]]:
        return list(itertools.product(*(self.labels[group] for group in shape)))

    def places(self, shape: Shape) -> list[At]:
        return [dict(zip(shape, labels, strict=True)) for labels in self.combinations(shape)]

    def position(self, shape: Shape, labels: Iterable[str]) -> int:
        """Of the cell with these labels, counting from 0."""
        found = 0
        for group, label in zip(shape, labels, strict=True):
            found = found * len(self.labels[group]) + self.labels[group].index(label)
        return found

    def moved(self, at: At, group: str, by: int) -> At | None:
        """The place that lies so many labels further along the group, if there is one."""
        labels = self.labels[group]
        index = labels.index(at[group]) + by
        return {**at, group: labels[index]} if 0 <= index < len(labels) else None

    def gathered(self, name: str, by_cell: Mapping[str, Any]) -> Floats:
        """The values of the name's cells, along a new first axis. One with no groups gains no axis."""
        if name not in self.shapes:
            return np.asarray(by_cell[name])
        return np.array([by_cell[cell] for cell in self.cells(name)])

    def of(self, tree: Expression) -> Shape:
        """The groups that the tree varies over. Operands broadcast by the names of their groups."""
        if not self or not isinstance(tree, Call):
            return self.shape(tree.text) if isinstance(tree, Name) else ()
        if tree.function in ("pick", "total"):
            return tuple(group for group in self.of(tree.arguments[0]) if group != tree.group)
        if tree.group:
            return union([*map(self.of, tree.arguments[-1:]), (tree.group,)])
        return union(map(self.of, tree.arguments))

    def described(self, tree: Expression) -> str:
        """Such as `[age] (from N, S)`, for a message."""
        shape = self.of(tree)
        culprits = sorted(name for name in names(tree) if set(self.shape(name)) & set(shape))
        return in_words(shape) + f" (from {', '.join(culprits[:4])})" * bool(culprits)

    def check_within(self, tree: Expression, allowed: Shape, owner: str) -> None:
        """Refuse a tree that varies over a group that its owner lacks."""
        shape = self.of(tree)
        if is_matrix(shape) and shape != allowed:
            raise InputError(f"it is a matrix, {self.described(tree)}. Multiply it by a vector, as in C @ I.")
        if is_matrix(allowed) and shape not in ((), allowed):
            raise InputError(f"it has {self.described(tree)}, which cannot fill the matrix {owner}.")
        if extra := [group for group in shape if group not in allowed]:
            raise InputError(
                f"it has {self.described(tree)}, but {owner} has {in_words(allowed)}. Declare {owner} with "
                f'[{extra[0]}], add it up with total(), or pick a label, as in x["{self.labels[extra[0]][0]}"].'
            )

    def spread(self, tree: Expression, shape: Shape) -> Expression:
        """The same values, repeated over those of the groups that the tree lacks."""
        for group in shape:
            if group not in self.of(tree):
                tree = tree * only(group, *self.labels[group])
        return tree

    def elementwise(self, function: str, operands: Sequence[Expression]) -> Expression:
        shapes = {shape for operand in operands if (shape := self.of(operand))}
        if len(shapes) > 1 and any(map(is_matrix, shapes)):
            raise InputError(
                f"it combines {' with '.join(map(self.described, operands))} cell by cell, which could go by "
                "rows or by columns. Put the product with a matrix in brackets, as in S * (C @ (I / N))."
            )
        return call(function, *operands)

    def located(self, shape: Shape, indices: Sequence[str]) -> At:
        """The group of each of the labels in brackets. A group's own name stands for all of it."""
        found: dict[str, str] = {}
        in_order = len(indices) == len(shape) and all(
            label in (group, *self.labels[group]) for label, group in zip(indices, shape, strict=True)
        )
        for place, label in enumerate(indices):
            free = [shape[place]] if in_order else [x for x in shape if x not in found]
            holding = [group for group in free if label in self.labels[group]]
            if len(holding) > 1:
                raise InputError(
                    f"{quoted(label)} is a label of {' and of '.join(holding)}. "
                    f"Give an index for each of {in_words(shape)}; a group's name keeps all of it."
                )
            if holding:
                found[holding[0]] = label
            elif label not in free:
                known = listed((x for group in free for x in self.labels[group]), 20)
                raise InputError(
                    f"{quoted(label)} is no label of {' or '.join(free)}. The labels are {known}."
                    if free
                    else f"{quoted(label)} picks a label, but what stands before it has no group left to pick from."
                )
        return found

    def picked(self, tree: Expression, at: At) -> Expression:
        """The tree at these labels. Operands are picked one by one, so that nothing else need be computed."""
        for group, label in at.items():
            if group not in self.of(tree):
                continue
            if isinstance(tree, Call) and not tree.group:
                tree = call(tree.function, *(self.picked(part, {group: label}) for part in tree.arguments))
            else:
                tree = across("pick", group, tree, labels=(label,))
        return tree

    def summed(self, tree: Expression, over: Iterable[str]) -> Expression:
        for group in over:
            tree = across("total", group, tree)
        return tree

    def product(self, left: Expression, right: Expression) -> Expression:
        """left @ right, which sums over the one group that the two share."""
        shapes = self.of(left), self.of(right)
        shared = [group for group in dict.fromkeys(shapes[0]) if group in shapes[1]]
        both = f"@ has {self.described(left)} on its left and {self.described(right)} on its right"
        if all(map(is_matrix, shapes)):
            raise InputError(f"{both}. Apply the matrices in turn, as in A @ (B @ x).")
        if len(shared) != 1:
            raise InputError(
                f"{both}, and must sum over one group that they share. Or use total(a * b, group)."
            )
        if is_matrix(shapes[0]):
            return self._applied("matrix @", shared[0], left, right)
        if is_matrix(shapes[1]):
            return self._applied("@ matrix", shared[0], right, left)
        return self.summed(left * right, shared)

    def _applied(self, function: str, group: str, matrix: Expression, x: Expression) -> Expression:
        """Sums and plain factors are taken out of the matrix, so that they may change over time."""
        if not self.of(matrix):
            return matrix * self.spread(self.summed(x, [group]), (group,))
        if isinstance(matrix, Call):
            sum_ = matrix.function in ("+", "-", "negate")
            plain = [not self.of(part) for part in matrix.arguments]
            if sum_ or (matrix.function == "*" and any(plain)) or (matrix.function == "/" and plain[1]):
                parts = [
                    part if factor and not sum_ else self._applied(function, group, part, x)
                    for part, factor in zip(matrix.arguments, plain, strict=True)
                ]
                return call(matrix.function, *parts)
        return across(function, group, matrix, x)


def placed(tree: Expression, at: At) -> Expression:
    """The tree at these labels, and 0 at the others."""
    for group, label in at.items():
        tree = tree * only(group, label)
    return tree


def replaced(old: Expression, new: Expression, at: At) -> Expression:
    """The new value at these labels, and the old one at the others."""
    return old * (ONE - placed(ONE, at)) + placed(new, at)


def matrices_in(*trees: Expression) -> list[Expression]:
    """The matrices that the trees apply."""
    calls = [tree for tree in trees if isinstance(tree, Call)]
    own = [tree.arguments[0] for tree in calls if "matrix" in tree.function]
    return own + [found for tree in calls for found in matrices_in(*tree.arguments)]
