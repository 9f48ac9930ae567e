"""Expressions as Stan text, with a line before them for each named quantity that they read."""

from collections.abc import Iterable, Mapping

from bnode_stan.engines.blocks import braced
from bnode_stan.model.expressions import Call, Expression, Name, Number, Shape, names
from bnode_stan.model.networks import Network
from bnode_stan.model.system import System
from bnode_stan.program.expressions import PRECEDENCE, RENAMED
from bnode_stan.program.plain.names import Names
from bnode_stan.program.plain.shapes import Shapes

SCALES = ("centres", "spreads", "gains")


def indexed(name: str, *indices: str) -> str:
    """Empty indices are left out."""
    given = ", ".join(filter(None, indices))
    return f"{name}[{given}]" if given else name


def solved_names(system: System) -> list[str]:
    """What the solver's vector holds: the states, and then the running total of each counted flow."""
    return [*system.states, *(flow.incidence for flow in system.counted_flows)]


def network_arguments(names: Names, network: Network) -> dict[str, str]:
    """The type of each thing that a network needs besides its inputs, under its identifier."""
    layers = {names.of(layer): "matrix" for layer in network.layer_names}
    return layers | {names.of(network.name, kind): "vector" for kind in SCALES}


class Scope:
    """One block of Stan. `lines` gathers the states, networks and derived quantities that `text` has needed so far.

    `state` is the solver's vector, and `given` has the text of names that are read in some other way than by their
    identifiers. With `stored`, the model's states and derived quantities are arrays, filled at that index.
    """

    def __init__(
        self, names: Names, state: str = "", given: Mapping[str, str] | None = None, stored: str = ""
    ) -> None:
        self.names, self.system, self.state, self.stored = names, names.system, state, stored
        self.given = dict(given or {})
        self.groups = self.system.groups.copy()
        self.shapes = Shapes(self.groups)
        self.lines: list[str] = []
        # The system has these written out wherever they are used, so they are found again by their trees.
        self._named: dict[Expression, str] = {
            x: name for name, x in reversed(self.system.reported.items()) if isinstance(x, Call)
        }

    def take(self) -> list[str]:
        """The lines so far, which it then forgets."""
        lines, self.lines = self.lines, []
        return lines

    def text(self, tree: Expression, binding: int = 0) -> str:
        """With the tree's own groups, in their order."""
        if isinstance(tree, Number):
            return f"({tree.value!r})" if binding and repr(tree.value).startswith("-") else repr(tree.value)
        if isinstance(tree, Name):
            return self.value(tree.text)
        if name := self._named.get(tree):
            return self.shapes.cast(self.value(name), self.groups.shape(name), self.groups.of(tree))
        return self._spelled_out(tree, binding)

    def filled(self, tree: Expression, shape: Shape, binding: int = 0) -> str:
        own = self.groups.of(tree)
        return self.shapes.cast(self.text(tree, binding * (own == shape)), own, shape)

    def of_data(self, tree: Expression, shape: Shape) -> str:
        """A number, or else a value of that shape, which reads no state and no network and so needs no lines."""
        scope = Scope(self.names, given=self.given)
        scope._named = {}
        return scope._operand(tree, shape)

    def _operand(self, tree: Expression, shape: Shape, binding: int = 0) -> str:
        return self.filled(tree, shape if self.groups.of(tree) else (), binding)

    def _spelled_out(self, tree: Call, binding: int = 0) -> str:
        if tree.group:
            return self.shapes.across(tree, list(map(self.text, tree.arguments)))
        shape = self.groups.of(tree)
        if tree.function not in PRECEDENCE:
            parts = [self._operand(part, shape) for part in tree.arguments]
            if tree.function == "pow" and tree.arguments[1] in (Number(1), Number(2)):
                return f"{'square' * (tree.arguments[1] == Number(2))}({parts[0]})"
            return f"{RENAMED.get(tree.function, tree.function)}({', '.join(parts)})"
        level = PRECEDENCE[tree.function]
        if tree.function == "negate":
            text = f"-{self.text(tree.arguments[0], level + 1)}"
        else:
            left, right = tree.arguments
            each = level == 2 and self.groups.of(right) and (tree.function == "/" or self.groups.of(left))
            operator = "." * bool(each) + tree.function
            text = f"{self._operand(left, shape, level)} {operator} {self._operand(right, shape, level + 1)}"
        return f"({text})" if level < binding else text

    def part(self, vector: str, name: str) -> str:
        """The name's cells in one of the solver's vectors, as a number or a vector."""
        rows = self.system.rows(solved_names(self.system))[name]
        return f"{vector}[{rows.start + 1}{f':{rows.stop}' * bool(self.groups.shape(name))}]"

    def stacked(self, trees: Iterable[Expression]) -> str:
        """A vector for the solver, from a tree for each of its `solved_names`."""
        shapes = map(self.groups.shape, solved_names(self.system))
        return self.shapes.stacked(
            (self.filled(x, shape), shape) for x, shape in zip(trees, shapes, strict=True)
        )

    def value(self, name: str) -> str:
        if name in self.given:
            return self.given[name]
        system, shape = self.system, self.groups.shape(name)
        if name in system.initial:
            self.define(name, self.shapes.from_flat(self.part(self.state, name), shape), shape)
        elif tree := system.reported.get(name):
            text = self._spelled_out(tree) if isinstance(tree, Call) else self.text(tree)
            self.define(name, self.shapes.cast(text, self.groups.of(tree), shape), shape)
        for network in system.networks_in(Name(name)):
            self._apply(network)
        return self.given.get(name) or self.names.of(name)

    def define(self, name: str, text: str, shape: Shape = ()) -> Name:
        """Add a line that gives the name its value, or with no text only declares it."""
        self.groups.add(name, shape)
        kept = bool(self.stored) and name in self.system.reported
        self.given[name] = target = indexed(self.names.of(name), self.stored * kept)
        declared = target if kept else f"{self.shapes.declared(target, shape).type} {target}"
        self.lines.append(f"{declared} = {text};" if text else f"{declared};")
        return Name(name)

    def name(self, name: str, tree: Expression) -> None:
        """Give a tree a line of its own, and read it by this name from now on."""
        self.define(name, self.text(tree), self.groups.of(tree))
        self._named[tree] = name

    def reread(self, name: str, text: str) -> None:
        """Give a name another value from now on, which outdates the lines that have read it."""
        self.given[name] = text
        self._named = {tree: x for tree, x in self._named.items() if name not in names(tree)}

    def cell(self, tree: Expression, name: str, binding: int = 0) -> str:
        """The tree's value within `loops` over its groups. If need be, it first gets a line under the name."""
        if not self.groups.of(tree):
            return self.text(tree, binding)
        if not isinstance(tree, Name) and tree not in self._named:
            self.name(name, tree)
        name = tree.text if isinstance(tree, Name) else self._named[tree]
        return self.element(self.value(name), self.groups.shape(name))

    def element(self, text: str, shape: Shape) -> str:
        return self.shapes.cell(text, shape, map(self.names.of, shape))

    def loops(self, shape: Shape, lines: list[str]) -> list[str]:
        """Over the groups, each of which names its own index."""
        for group in reversed(shape):
            lines = braced(f"for ({self.names.of(group)} in 1:{self.groups.size((group,))})", lines)
        return lines

    def _apply(self, network: Network) -> None:
        of, shape = self.names.of, self.groups.shape(network.name)
        inputs = [self.cell(tree, f"{network.name}: input{n}") for n, tree in enumerate(network.inputs, 1)]
        passed = ", ".join([f"[{', '.join(inputs)}]'", *network_arguments(self.names, network)])
        outputs = of(network.name)
        line = f"vector[{network.outputs}] {outputs} = {of(network.name, 'network')}({passed});"
        each = {
            x: outputs if network.output_group else f"{outputs}[{n}]"
            for n, x in enumerate(network.output_names, 1)
        }
        if not shape:
            self.lines.append(line)
            self.given |= each
            return
        for name in each:
            self.define(name, "", shape)
        self.lines += self.loops(
            shape, [line, *(f"{self.element(self.given[x], shape)} = {each[x]};" for x in each)]
        )
