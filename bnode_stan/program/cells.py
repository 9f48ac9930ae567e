"""Stan text for expressions with groups: a vector of cells, or a matrix with a row for each cell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bnode_stan.model.expressions import Call, Expression, Name, Shape
from bnode_stan.model.groups import Groups, is_matrix, union
from bnode_stan.model.networks import Network
from bnode_stan.program.expressions import PRECEDENCE, RENAMED, Dialect
from bnode_stan.program.networks import network_values

_TIGHTEST = 4  # how a name or a call binds


@dataclass(frozen=True)
class Value:
    """Stan text with a cell for each label of `shape`, the last group fastest. If `wide`, each cell is a row."""

    text: str
    shape: Shape = ()
    wide: bool = False
    level: int = _TIGHTEST

    @property
    def is_real(self) -> bool:
        return not (self.shape or self.wide)

    def bound(self, binding: int = _TIGHTEST) -> str:
        return f"({self.text})" if self.level < binding else self.text

    def becoming(self, text: str, shape: Shape) -> "Value":
        return Value(text, shape, self.wide)


@dataclass(frozen=True)
class CellDialect(Dialect):
    """For a system without groups, it writes what `Dialect` does.

    `amounts` is the prefix of the variables that a flow's incidence stands for.
    """

    amounts: str = "total"

    @property
    def groups(self) -> Groups:
        return self.symbols.groups

    def text(self, tree: Expression, binding: int = 0) -> str:
        return self.value(tree).bound(binding) if self.groups else super().text(tree, binding)

    def type_of(self, shape: Shape) -> str:
        if not shape:
            return self.type
        return (
            f"matrix[{self.groups.size(shape)}, {self.width}]"
            if self.width
            else f"vector[{self.groups.size(shape)}]"
        )

    def declared(self, prefix: str, name: str, value: str) -> str:
        """The line that declares a state or a covariate, or some other variable with its groups."""
        return f"{self.type_of(self.groups.shape(name))} {self.symbols.of(prefix, name)} = {value};"

    def floored(self, state: str, text: str) -> str:
        return f"positive_{'cells' if self.groups.shape(state) else 'part'}({text})"

    def filled(self, tree: Expression, shape: Shape) -> str:
        """The tree as a value of `type_of(shape)`."""
        return self._as(self.value(tree), shape, bool(self.width)).text if shape else self.full(tree)

    def flat(self, tree: Expression, shape: Shape) -> str:
        """The same values in one row, with the cells of each column side by side."""
        if not shape:
            return self.full(tree)
        if (value := self.value(tree)).is_real:
            return f"rep_row_vector({value.text}, {self.flat_width(shape)})"
        return f"to_row_vector({self.filled(tree, shape)})"

    def flat_width(self, shape: Shape) -> str:
        return " * ".join([*[str(self.groups.size(shape))] * bool(shape), *filter(None, [self.width])])

    def like(self, tree: Expression, name: str) -> Value:
        """The tree as a real if it is one, and otherwise with the type of the name."""
        if not self.groups.shape(name):
            return self.value(tree)
        value, model = self.value(tree), self.value(Name(name))
        return value if value.is_real else self._as(value, model.shape, model.wide)

    def stacked(self, parts: Sequence[tuple[str, Shape]]) -> str:
        """Values of this dialect's types, one below another."""
        turned = "" if self.width else "'"
        if not any(shape for _, shape in parts):
            return f"[{', '.join(text for text, _ in parts)}]{turned}"
        if len(parts) == 1:
            return parts[0][0]
        half = len(parts) // 2
        return f"append_row({self.stacked(parts[:half])}, {self.stacked(parts[half:])})"

    def networks(self, trees: list[Expression]) -> list[str]:
        """Declare the outputs of each network that the trees read. One that is shared takes all its cells at once."""
        lines = []
        for network in self.symbols.system.networks_in(*trees):
            shape = self.groups.shape(network.name)
            dialect = _SideBySide(self.symbols, self.flat_width(shape), "", self, shape) if shape else self
            lines += network_values(dialect, [Name(network.output_names[0])])
        return lines

    def value(self, tree: Expression) -> Value:
        if isinstance(tree, Name):
            return self._name(tree.text)
        if not isinstance(tree, Call):
            return Value(repr(tree.value), level=0 if repr(tree.value).startswith("-") else _TIGHTEST)
        if tree.group:
            return self._across(tree)
        if tree.function == "pow" and (power := self.text(tree.arguments[1])) in ("1.0", "2.0"):
            base = self.value(tree.arguments[0])
            return base if power == "1.0" else base.becoming(f"square({base.text})", base.shape)
        parts = list(map(self.value, tree.arguments))
        shape, wide = union(part.shape for part in parts), any(part.wide for part in parts)
        parts = [part if part.is_real else self._as(part, shape, wide) for part in parts]
        if tree.function not in PRECEDENCE:
            arguments = ", ".join(part.text for part in parts)
            return Value(f"{RENAMED.get(tree.function, tree.function)}({arguments})", shape, wide)
        level = PRECEDENCE[tree.function]
        if tree.function == "negate":
            return Value(f"-{parts[0].bound()}", shape, wide, level)
        left, right = parts
        elementwise = not right.is_real and (tree.function == "/" or (level == 2 and not left.is_real))
        text = f"{left.bound(level)} {'.' * elementwise}{tree.function} {right.bound(level + 1)}"
        return Value(text, shape, wide, level)

    def _name(self, name: str) -> Value:
        symbols, shape, wide = self.symbols, self.groups.shape(name), self.is_row(Name(name))
        text = symbols.value(name)
        if name in symbols.incidences:
            text = symbols.of(self.amounts, symbols.incidences[name])
        elif self.series and name in symbols.per_series:
            text += f"[{':, ' * bool(shape)}{self.series}]"
        elif shape and (networks := symbols.system.networks_in(Name(name))):
            text = self._output(networks[0], text, shape)
        return Value(text, shape, wide)

    def _output(self, network: Network, row: str, shape: Shape) -> str:
        if network.output_group:
            return self.symbols.of("net", network.name)
        return (
            f"to_matrix({row}, {self.groups.size(shape)}, {self.width})"
            if self.width
            else f"to_vector({row})"
        )

    def _as(self, value: Value, shape: Shape, wide: bool) -> Value:
        """Repeated over the groups and the columns that it lacks, with its cells in the order of the shape."""
        groups, size = self.groups, self.groups.size(shape)
        if not value.shape:
            if not shape:
                return value
            arguments = [value.text, size, *[self.width] * (wide and not value.wide)]
            return Value(
                f"rep_{'matrix' if wide else 'vector'}({', '.join(map(str, arguments))})", shape, wide
            )
        if value.shape != shape:
            value = self._taken(
                value, shape, lambda at: groups.position(value.shape, (at[x] for x in value.shape))
            )
        return Value(f"rep_matrix({value.text}, {self.width})", shape, True) if wide > value.wide else value

    def _taken(self, value: Value, shape: Shape, position: Callable[[dict[str, str]], int]) -> Value:
        """For each cell of the shape, the value's cell at the position."""
        rows = [position(dict(at)) + 1 for at in self.groups.places(shape)]
        if not shape:
            index = str(rows[0])
        elif rows == list(range(rows[0], rows[0] + len(rows))):
            index = f"{rows[0]}:{rows[-1]}"
        else:
            index = f"{{{', '.join(map(str, rows))}}}"
        return value.becoming(f"{value.bound()}[{index}]", shape)

    def _across(self, tree: Call) -> Value:
        groups, group = self.groups, tree.group
        labels = groups.labels[group]
        if tree.function == "only":
            marks = ", ".join(str(int(label in tree.labels)) for label in labels)
            return Value(f"rep_vector(1, {len(labels)})" if "0" not in marks else f"([{marks}]')", (group,))
        x = self.value(tree.arguments[-1])
        rest = tuple(other for other in x.shape if other != group)
        if tree.function == "pick":
            chosen = {group: tree.labels[0]}
            return self._taken(
                x, rest, lambda at: groups.position(x.shape, ((at | chosen)[g] for g in x.shape))
            )
        if tree.function == "shift":
            x, block = self._as(x, (group, *rest), x.wide), groups.size(rest)
            zeros = f"rep_matrix(0, {block}, {self.width})" if x.wide else f"rep_vector(0, {block})"
            return x.becoming(f"append_row({zeros}, {x.bound()}[1:{block * (len(labels) - 1)}])", x.shape)
        x = self._as(x, (*rest, group), x.wide)
        if tree.function == "total":
            if not (rest or x.wide):
                return Value(f"sum({x.text})")
            return self._applied(f"rep_row_vector(1, {len(labels)})", x, rest)
        matrix = self.value(tree.arguments[0])
        assert is_matrix(matrix.shape)
        return self._applied(matrix.bound() + "'" * (tree.function == "@ matrix"), x, x.shape)

    def _applied(self, factor: str, x: Value, shape: Shape) -> Value:
        """The factor times x along its last group, which gives that shape."""
        if len(x.shape) == 1:
            return Value(f"{factor} * {x.bound()}", shape, x.wide, PRECEDENCE["*"])
        others = self.flat_width(x.shape[:-1]) if x.wide else self.groups.size(x.shape[:-1])
        product = f"{factor} * to_matrix({x.text}, {self.groups.size(x.shape[-1:])}, {others})"
        if x.wide:
            return x.becoming(f"to_matrix({product}, {self.groups.size(shape)}, {self.width})", shape)
        return x.becoming(f"to_vector({product})", shape)


@dataclass(frozen=True)
class _SideBySide(Dialect):
    """Writes a shared network's inputs as rows, with a column for each cell."""

    cells: CellDialect | None = None
    shape: Shape = ()

    def full(self, tree: Expression) -> str:
        assert self.cells is not None
        return self.cells.flat(tree, self.shape)
