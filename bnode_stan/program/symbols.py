"""Stan identifiers for users' names, and Stan text for expression trees.

An identifier is a one-word prefix and the name's ASCII letters and digits, made unique. No identifier of the
program's own starts with such a prefix, so no name can clash with Stan, with us or with another.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from bnode_stan.model.expressions import Call, Expression, Name, Number, names
from bnode_stan.model.system import TIME_NAME, System

_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "negate": 3}
_RENAMED = {"min": "fmin", "max": "fmax", "softplus": "log1p_exp"}


class Symbols:
    def __init__(self, system: System, several_series: bool) -> None:
        self.system = system
        self._stems: dict[str, str] = {}
        self._outputs = {
            name: (network.name, index)
            for network in system.networks
            for index, name in enumerate(network.output_names, 1)
        }
        self._incidences = {flow.incidence: flow.name for flow in system.flows}
        self.per_series = system.per_series | system.column_scales if several_series else frozenset()
        # Stems are given out in a fixed order, so that every program of a system agrees on them.
        for name in (
            *system.parameters,
            *system.reported,
            *system.states,
            *system.constants,
            *system.covariates,
            *system.observations,
            *(flow.name for flow in system.flows),
            *(name for network in system.networks for name in (network.name, *network.layer_names)),
        ):
            self.of("x", name)

    def of(self, prefix: str, name: str) -> str:
        if name not in self._stems:
            plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
            base = stem = "_".join(re.findall(r"[A-Za-z0-9]+", plain))[:40].strip("_") or "name"
            taken, number = set(self._stems.values()), 1
            while stem in taken or re.search(r"(^|_)(lp|lpdf|lpmf|lupdf|lupmf|l?c?cdf|rng|jacobian)$", stem):
                number += 1
                stem = f"{base}_{number}"
            self._stems[name] = stem
        return f"{prefix}_{self._stems[name]}"

    def value(self, name: str) -> str:
        """The Stan text that reads the name."""
        if name == TIME_NAME:
            return "t"
        if name in self._outputs:
            network, index = self._outputs[name]
            return f"{self.of('net', network)}[{index}]"
        if name in self._incidences:
            return self.of("total", self._incidences[name])
        system = self.system
        for prefix, group in (
            ("x", system.initial),
            ("p", system.parameters),
            ("c", system.constants),
            ("u", system.covariates),
        ):
            if name in group:
                return self.of(prefix, name)
        return self.of("s", name)

    def varies(self, name: str) -> bool:
        """Whether the name's value changes along a path."""
        groups = (self._outputs, self._incidences, self.system.initial, self.system.covariates)
        return name == TIME_NAME or any(name in group for group in groups)

    def fixed(self, trees: Iterable[Expression]) -> list[str]:
        """The parameters, constants and scales that the trees need."""
        return sorted(name for name in self.system.mentioned(*trees) if not self.varies(name))


@dataclass(frozen=True)
class Dialect:
    """How expressions are written: on row vectors of the given width, or on reals if it is None."""

    symbols: Symbols
    width: str | None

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
        symbols = self.symbols
        return bool(self.width) and any(symbols.varies(n) or n in symbols.per_series for n in names(tree))

    def full(self, tree: Expression) -> str:
        """The tree as a value of this dialect's type."""
        text = self.text(tree)
        return text if not self.width or self.is_row(tree) else f"rep_row_vector({text}, {self.width})"

    def text(self, tree: Expression, binding: int = 0) -> str:
        if isinstance(tree, Number):
            return f"({tree.value!r})" if binding and repr(tree.value).startswith("-") else repr(tree.value)
        if isinstance(tree, Name):
            return self.symbols.value(tree.text)
        if tree.function not in _PRECEDENCE:
            return self._function(tree)
        level = _PRECEDENCE[tree.function]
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
        return f"{_RENAMED.get(tree.function, tree.function)}({', '.join(map(self.text, tree.arguments))})"


@dataclass(frozen=True)
class Argument:
    """An argument of a generated function. One that differs by series is indexed where it is passed."""

    type: str
    name: str
    per_series: bool = False

    def declared(self, dialect: Dialect) -> str:
        return f"{'row_vector' if self.per_series and dialect.width else self.type} {self.name}"

    def passed(self, series: str) -> str:
        return f"{self.name}[{series}]" if self.per_series else self.name


def arguments_for(symbols: Symbols, trees: list[Expression]) -> list[Argument]:
    """All that a function must be given to compute the trees, besides what varies along the path."""
    return [
        *(Argument("real", symbols.value(name), name in symbols.per_series) for name in symbols.fixed(trees)),
        *(
            Argument("matrix", symbols.of("layer", layer))
            for network in symbols.system.networks_in(*trees)
            for layer in network.layer_names
        ),
    ]
