"""Expressions with groups written out cell by cell, in names such as S[child] that have no groups."""

from collections.abc import Mapping
from dataclasses import replace

from bnode_stan.model.expressions import ZERO, Call, Expression, Name, Number, Shape, call, paired_total
from bnode_stan.model.groups import At, Groups
from bnode_stan.model.networks import Network


class Writer:
    """It remembers the cells that it has written, since every row of a matrix reads the same ones."""

    def __init__(self, groups: Groups) -> None:
        self.groups = groups
        self._written: dict[tuple[Expression, str], dict[tuple[str, ...], list[Expression]]] = {}
        self._totals: dict[tuple[Expression, tuple[str, ...]], Expression] = {}

    def name(self, name: str, at: At) -> str:
        shape = self.groups.shape(name)
        return self.groups.cells(name)[self.groups.position(shape, (at[group] for group in shape))]

    def cell(self, tree: Expression, at: At) -> Expression:
        """The tree at these labels, which cover all of its groups."""
        if not isinstance(tree, Call):
            return Name(self.name(tree.text, at)) if isinstance(tree, Name) else tree
        group = tree.group
        match tree.function:
            case "only":
                return Number(float(at[group] in tree.labels))
            case "pick":
                return self.cell(tree.arguments[0], {**at, group: tree.labels[0]})
            case "shift":
                before = self.groups.moved(at, group, -1)
                return self.cell(tree.arguments[0], before) if before else ZERO
            case "total":
                if (key := (tree, tuple(at[other] for other in self.groups.of(tree)))) not in self._totals:
                    self._totals[key] = paired_total(self._along(tree.arguments[0], group, at))
                return self._totals[key]
            case "matrix @" | "@ matrix":
                pairs = [(at[group], other) for other in self.groups.labels[group]]
                order = 1 if tree.function == "matrix @" else -1
                entries = (self.entry(tree.arguments[0], pair[::order]) for pair in pairs)
                values = self._along(tree.arguments[1], group, at)
                return paired_total([entry * value for entry, value in zip(entries, values, strict=True)])
        return call(tree.function, *(self.cell(part, at) for part in tree.arguments))

    def entry(self, tree: Expression, labels: tuple[str, ...]) -> Expression:
        """Of a matrix, in the row and the column with these labels."""
        if isinstance(tree, Call) and not tree.group:
            return call(tree.function, *(self.entry(part, labels) for part in tree.arguments))
        if isinstance(tree, Name) and (shape := self.groups.shape(tree.text)):
            return Name(self.groups.cells(tree.text)[self.groups.position(shape, labels)])
        return self.cell(tree, {})

    def _along(self, tree: Expression, group: str, at: At) -> list[Expression]:
        """The tree at each label of the group."""
        known = self._written.setdefault((tree, group), {})
        others = tuple(at[other] for other in self.groups.of(tree) if other != group)
        if others not in known:
            known[others] = [self.cell(tree, {**at, group: label}) for label in self.groups.labels[group]]
        return known[others]

    def cells(self, tree: Expression, shape: Shape) -> list[Expression]:
        """The tree in each cell of the shape."""
        if len(set(shape)) < len(shape):
            return [self.entry(tree, labels) for labels in self.groups.combinations(shape)]
        return [self.cell(tree, at) for at in self.groups.places(shape)]

    def table(self, trees: Mapping[str, Expression]) -> dict[str, Expression]:
        """Each named tree under the names of its cells."""
        return {
            cell: value
            for name, tree in trees.items()
            for cell, value in zip(
                self.groups.cells(name), self.cells(tree, self.groups.shape(name)), strict=True
            )
        }

    def networks(self, network: Network) -> list[Network]:
        """A network that is shared over groups becomes one for each cell, and all of those have its weights."""
        return [
            replace(
                network,
                name=self.name(network.name, at),
                inputs=tuple(self.cell(tree, at) for tree in network.inputs),
                output_group="",
                copy_of=network.name,
            )
            for at in self.groups.places(self.groups.shape(network.name))
        ]
