"""Stan text for expression trees, and the arguments that a function needs to compute them."""

from dataclasses import dataclass
from typing import Literal

from bnode_stan.model.expressions import Call, Expression, Name, Number, shape
from bnode_stan.program.symbols import Symbols

KINDS: tuple[Literal["real", "vector", "matrix"], ...] = (
    "real",
    "vector",
    "matrix",
)  # by their number of sizes
PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "negate": 3}
RENAMED = {"min": "fmin", "max": "fmax", "softplus": "log1p_exp"}


@dataclass(frozen=True)
class Dialect:
    """How expressions are written: on row vectors of the given width, or on reals if it is None.

    `series` is Stan text that indexes each value that differs by series, where the whole row is not wanted.
    """

    symbols: Symbols
    width: str | None
    series: str = ""

    @property
    def type(self) -> str:
        return f"row_vector[{self.width}]" if self.width else "real"

    @property
    def times(self) -> str:
        return ".*" if self.width else "*"

    @property
    def over(self) -> str:
        return "./" if self.width else "/"

    def is_row(self, tree: Expression) -> bool:
        return bool(self.width and shape(tree, self.symbols.dimensions))

    def full(self, tree: Expression) -> str:
        """The tree as a value of this dialect's type."""
        text = self.text(tree)
        return text if not self.width or self.is_row(tree) else f"rep_row_vector({text}, {self.width})"

    def text(self, tree: Expression, binding: int = 0) -> str:
        if isinstance(tree, Number):
            return f"({tree.value!r})" if binding and repr(tree.value).startswith("-") else repr(tree.value)
        if isinstance(tree, Name):
            indexed = bool(self.series) and tree.text in self.symbols.per_series
            return self.symbols.value(tree.text) + f"[{self.series}]" * indexed
        if tree.function not in PRECEDENCE:
            return self._function(tree)
        level = PRECEDENCE[tree.function]
        if tree.function == "negate":
            text = f"-{self.text(tree.arguments[0], level + 1)}"
        else:
            left, right = tree.arguments
            elementwise = self.is_row(right) and (tree.function == "/" or (level == 2 and self.is_row(left)))
            text = (
                f"{self.text(left, level)} {'.' * elementwise}{tree.function} {self.text(right, level + 1)}"
            )
        return f"({text})" if level < binding else text

    def _function(self, tree: Call) -> str:
        if tree.function == "pow" and tree.arguments[1] == Number(2):
            return f"square({self.text(tree.arguments[0])})"
        if tree.function == "pow" and tree.arguments[1] == Number(1):
            return f"({self.text(tree.arguments[0])})"
        return f"{RENAMED.get(tree.function, tree.function)}({', '.join(map(self.text, tree.arguments))})"


@dataclass(frozen=True)
class Argument:
    """An argument of a generated function. One that differs by series is indexed where it is passed."""

    type: str
    name: str
    per_series: bool = False

    def declared(self, dialect: Dialect) -> str:
        wide = "row_vector" if self.type == "real" else "matrix"
        return f"{wide if self.per_series and dialect.width else self.type} {self.name}"

    def passed(self, series: str) -> str:
        return f"{self.name}[{':, ' * (self.type != 'real')}{series}]" if self.per_series else self.name


def arguments_for(symbols: Symbols, trees: list[Expression]) -> list[Argument]:
    """All that a function must be given to compute the trees, besides what varies along the path."""
    return [
        *(
            Argument(KINDS[len(symbols.size(name))], symbols.value(name), name in symbols.per_series)
            for name in symbols.fixed(trees)
        ),
        *(
            Argument("matrix", symbols.of("layer", layer))
            for network in symbols.system.networks_in(*trees)
            for layer in network.layer_names
        ),
    ]
