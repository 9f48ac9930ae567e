"""Values with groups as Stan's vectors and matrices.

One group makes a vector, and two a matrix. With more, the last gives the columns, and the others share the rows, with
the first changing fastest.
"""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.engines.blocks import Declaration
from bnode_stan.model.expressions import Call, Shape
from bnode_stan.model.groups import Groups


def atom(text: str) -> str:
    """The text, in brackets unless it can be indexed or transposed as it is."""
    outline = text
    while (shorter := re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "", outline)) != outline:
        outline = shorter
    return text if re.fullmatch(r"\w*", outline) else f"({text})"


@dataclass(frozen=True)
class Shapes:
    groups: Groups

    def sizes(self, shape: Shape) -> tuple[int, ...]:
        sizes = self.groups.sizes(shape)
        return (math.prod(sizes[:-1]), sizes[-1]) if len(sizes) > 2 else sizes

    def declared(self, identifier: str, shape: Shape, note: str = "") -> Declaration:
        note = ", ".join(filter(None, [note, "by " * bool(shape) + " and ".join(shape)]))
        return Declaration(
            ("real", "vector", "matrix")[min(len(shape), 2)], identifier, self.sizes(shape), note=note
        )

    def gathered(self, name: str, by_cell: Mapping[str, Any]) -> Floats:
        """The values of the name's cells as Stan has them, after any axes that each cell has."""
        shape = self.groups.shape(name)
        stacked = np.stack([by_cell[cell] for cell in self.groups.cells(name)], axis=-1)
        own = stacked.shape[:-1]
        return stacked.reshape(own + self.groups.sizes(shape)).reshape(own + self.sizes(shape), order="F")

    def cell(self, text: str, shape: Shape, indices: Iterable[str]) -> str:
        """One element, from an index for each group."""
        if not shape:
            return text
        *leading, last = indices
        rows = [
            f"{self.groups.size(shape[:n])} * ({index} - 1)" if n else index
            for n, index in enumerate(leading)
        ]
        return f"{text}[{', '.join(filter(None, [' + '.join(rows), last]))}]"

    def flat(self, text: str, shape: Shape) -> str:
        return f"to_vector({text})" if len(shape) > 1 else text

    def from_flat(self, text: str, shape: Shape) -> str:
        return "to_matrix({}, {}, {})".format(text, *self.sizes(shape)) if len(shape) > 1 else text

    def stacked(self, parts: Iterable[tuple[str, Shape]]) -> str:
        """One vector of all their cells."""
        vectors = []
        for grouped, run in groupby(parts, lambda part: bool(part[1])):
            texts = [self.flat(*part) for part in run]
            vectors += texts if grouped else [f"[{', '.join(texts)}]'"]
        return (
            "".join(f"append_row({text}, " for text in vectors[:-1]) + vectors[-1] + ")" * (len(vectors) - 1)
        )

    def cast(self, text: str, shape: Shape, wanted: Shape) -> str:
        """The same values with the wanted groups in their order, repeated over any that they lack."""
        if shape == wanted:
            return text
        sizes = self.sizes(wanted)
        if not shape:
            return f"rep_{'vector' if len(sizes) == 1 else 'matrix'}({text}, {', '.join(map(str, sizes))})"
        if len(wanted) == 2 and shape == wanted[::-1]:
            return f"{atom(text)}'"
        if len(wanted) == 2 and shape == wanted[:1]:
            return f"rep_matrix({text}, {sizes[1]})"
        if shape == wanted[-1:]:
            return f"rep_matrix({atom(text)}', {sizes[0]})"
        places = np.indices(self.groups.sizes(wanted))[[wanted.index(group) for group in shape]]
        taken = np.ravel_multi_index(tuple(places), self.groups.sizes(shape), order="F").ravel(order="F")
        return self.from_flat(f"{atom(self.flat(text, shape))}[{{{', '.join(map(str, taken + 1))}}}]", wanted)

    def across(self, tree: Call, texts: list[str]) -> str:
        """An operation across a group, from the texts of its arguments."""
        group, labels = tree.group, self.groups.labels[tree.group]
        count = len(labels)
        if tree.function == "only":
            marks = ", ".join(str(int(label in tree.labels)) for label in labels)
            return f"rep_vector(1, {count})" if set(labels) <= set(tree.labels) else f"[{marks}]'"
        shape = self.groups.of(tree.arguments[-1])
        rest = tuple(other for other in shape if other != group)
        # Each form is written for a vector, and for a matrix whose columns are the group's.
        x = atom(self.cast(texts[-1], shape, (*rest, group)))
        if tree.function == "pick":
            return self.from_flat(f"{x}[{':, ' * bool(rest)}{labels.index(tree.labels[0]) + 1}]", rest)
        if tree.function == "total":
            return self.from_flat(f"({x} * rep_vector(1, {count}))", rest) if rest else f"sum({x})"
        if tree.function == "shift":
            zeros = f"rep_vector(0, {self.groups.size(rest)})"
            text = (
                f"append_col({zeros}, {x}[:, 1:{count - 1}])"
                if rest
                else f"append_row(0, {x}[1:{count - 1}])"
            )
        else:
            matrix, turned = atom(texts[0]), f"{atom(texts[0])}'"
            matrix, turned = (matrix, turned) if tree.function == "matrix @" else (turned, matrix)
            if shape[:1] == (group,) and len(shape) <= 2:
                return f"({matrix} * {atom(texts[-1])})"
            text = f"({x} * {turned})" if rest else f"({matrix} * {x})"
        return self.cast(text, (*rest, group), self.groups.of(tree))
