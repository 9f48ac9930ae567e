"""Expressions as Stan text, with a line before them for each named quantity that they read."""

from collections.abc import Iterable, Mapping

from bnode_stan.model.expressions import Call, Expression, Name, Number
from bnode_stan.model.networks import Network
from bnode_stan.program.plain.names import Names

_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "negate": 3}
_RENAMED = {"min": "fmin", "max": "fmax", "softplus": "log1p_exp"}
SCALES = ("centres", "spreads", "gains")


def indexed(name: str, *indices: str) -> str:
    """Empty indices are left out."""
    given = ", ".join(filter(None, indices))
    return f"{name}[{given}]" if given else name


def network_arguments(names: Names, network: Network) -> dict[str, str]:
    """The type of each thing that a network needs besides its inputs, under its identifier."""
    layers = {names.of(layer): "matrix" for layer in network.layer_names}
    return layers | {names.of(network.name, kind): "vector" for kind in SCALES}


class Scope:
    """One block of Stan. `lines` gathers the states, networks and derived quantities that `text` has needed so far.

    `state` is the vector that holds the states, and `given` has the text of names that are read in some other way than
    by their identifiers. With `stored`, the model's states and derived quantities are arrays, filled at that index.
    """

    def __init__(
        self, names: Names, state: str = "", given: Mapping[str, str] | None = None, stored: str = ""
    ) -> None:
        self.names, self.system, self.state, self.stored = names, names.system, state, stored
        self.given = dict(given or {})
        self.lines: list[str] = []
        # The system has these written out wherever they are used, so they are found again by their trees.
        self._named = {x: name for name, x in reversed(self.system.reported.items()) if isinstance(x, Call)}

    def take(self) -> list[str]:
        """The lines so far, which it then forgets."""
        lines, self.lines = self.lines, []
        return lines

    def text(self, tree: Expression, binding: int = 0) -> str:
        if isinstance(tree, Number):
            return f"({tree.value!r})" if binding and repr(tree.value).startswith("-") else repr(tree.value)
        if isinstance(tree, Name):
            return self.value(tree.text)
        return self.value(self._named[tree]) if tree in self._named else self.spelled_out(tree, binding)

    def spelled_out(self, tree: Expression, binding: int = 0) -> str:
        """The text of a tree, even if it has a name."""
        if not isinstance(tree, Call):
            return self.text(tree, binding)
        if tree.function not in _PRECEDENCE:
            parts = list(map(self.text, tree.arguments))
            if tree.function == "pow" and tree.arguments[1] in (Number(1), Number(2)):
                return f"{'square' * (tree.arguments[1] == Number(2))}({parts[0]})"
            return f"{_RENAMED.get(tree.function, tree.function)}({', '.join(parts)})"
        level = _PRECEDENCE[tree.function]
        if tree.function == "negate":
            text = f"-{self.text(tree.arguments[0], level + 1)}"
        else:
            left, right = tree.arguments
            text = f"{self.text(left, level)} {tree.function} {self.text(right, level + 1)}"
        return f"({text})" if level < binding else text

    def of_data(self, tree: Expression) -> str:
        """The text of a tree that reads no state and no network, and then needs no lines."""
        scope = Scope(self.names, given=self.given)
        scope._named = {}
        return scope.text(tree)

    def vector(self, trees: Iterable[Expression], zeros: int = 0) -> str:
        return f"[{', '.join([*map(self.text, trees), *['0'] * zeros])}]'"

    def value(self, name: str) -> str:
        if name in self.given:
            return self.given[name]
        system = self.system
        if name in system.initial:
            self.define(name, f"{self.state}[{system.states.index(name) + 1}]")
        elif name in system.reported:
            self.define(name, self.spelled_out(system.reported[name]))
        for network in system.networks_in(Name(name)):
            self._apply(network)
        return self.given.get(name) or self.names.of(name)

    def define(self, name: str, text: str, note: str = "") -> None:
        identifier = self.names.of(name)
        kept = bool(self.stored) and name in self.system.reported
        self.given[name] = indexed(identifier, self.stored * kept)
        self.lines.append(f"{'real ' * (not kept)}{self.given[name]} = {text};" + f"  // {note}" * bool(note))

    def name(self, name: str, tree: Expression) -> None:
        """Give a tree a line of its own, and read it by this name from now on."""
        self.define(name, self.text(tree))
        self._named[tree] = name  # type: ignore[index]

    def _apply(self, network: Network) -> None:
        names = self.names
        passed = ", ".join([self.vector(network.inputs), *network_arguments(names, network)])
        outputs = names.of(network.name)
        self.lines.append(
            f"vector[{network.outputs}] {outputs} = {names.of(network.name, 'network')}({passed});"
        )
        self.given |= {name: f"{outputs}[{index}]" for index, name in enumerate(network.output_names, 1)}
