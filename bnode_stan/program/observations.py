"""Stan text that reads quantities off a path, and the likelihood and replicates of observed columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bnode_stan.arrays import Floats
from bnode_stan.engines.blocks import Declaration, braced
from bnode_stan.model.expressions import Expression, Shape
from bnode_stan.model.observations import FAMILIES, Observation
from bnode_stan.model.system import TIME_NAME, observed
from bnode_stan.program.cells import CellDialect
from bnode_stan.program.expressions import arguments_for
from bnode_stan.program.symbols import Symbols


@dataclass(frozen=True)
class Reader:
    """A Stan function that gives a row for each tree and a column for each point of a path.

    `shapes` has the groups of each tree, which then takes a row for each cell. If `flat`, it has one row all the
    same, with the cells of each point side by side.
    """

    symbols: Symbols
    name: str
    trees: list[Expression]
    shapes: list[Shape]
    flat: bool = False
    window: str = ""  # the data that list each point's steps, if an incidence is read

    def _points(self) -> list[tuple[str, str, str]]:
        """The type and name of each argument that has a value at each point, and the data that fill it."""
        system, of = self.symbols.system, self.symbols.of
        used = system.mentioned(*self.trees)
        points = [("array[] int", "slot", "slot")]
        points += [("row_vector", "t", "point_time")] * (TIME_NAME in used)
        kinds = {
            x: "matrix" if self.symbols.size(x) else "row_vector" for x in system.covariates if x in used
        }
        return points + [(kind, of("u", x), of("points", x)) for x, kind in kinds.items()]

    def definition(self) -> list[str]:
        dialect, system, of = CellDialect(self.symbols, "n"), self.symbols.system, self.symbols.of
        used = system.mentioned(*self.trees)
        declared = ["data int n", "matrix path", *(f"data {kind} {name}" for kind, name, _ in self._points())]
        declared += ["data array[,] int window"] * bool(self.window)
        declared += [item.declared(dialect) for item in arguments_for(self.symbols, self.trees)]
        rows = self.symbols.rows([*system.states, *(flow.incidence for flow in system.counted_flows)])
        # The solvers for groups leave the floors to this function.
        floored, body = system.never_negative if system.groups else [], []
        for state in (state for state in system.states if state in used):
            value = f"path[{rows[state]}, slot]"
            body.append(
                dialect.declared("x", state, dialect.floored(state, value) if state in floored else value)
            )
        for flow in (flow for flow in system.counted_flows if flow.incidence in used):
            sums = f"cell_period_sums({system.groups.size(flow.groups)}, " if flow.groups else "period_sums("
            value = f"{sums}n, path[{rows[flow.incidence]}], window)"
            body.append(f"{dialect.type_of(flow.groups)} {of('total', flow.name)} = {value};")
        values = [
            (dialect.flat(tree, shape), ()) if self.flat else (dialect.filled(tree, shape), shape)
            for tree, shape in zip(self.trees, self.shapes, strict=True)
        ]
        body += [*dialect.networks(self.trees), f"return {dialect.stacked(values)};"]
        return braced(f"matrix {self.name}({', '.join(declared)})", body)

    def call(self, path: str, prefix: str = "", chosen: str = "") -> str:
        """A call at the points of the grid with the prefix: all of them, or those in the array `chosen`."""
        pick = f"[{chosen}]" if chosen else ""
        passed = [f"size({chosen})" if chosen else f"{prefix}n_points", path]
        columns = f"[:, {chosen}]" if chosen else ""
        passed += [
            prefix + name + (columns if kind == "matrix" else pick) for kind, _, name in self._points()
        ]
        if self.window:
            passed.append(prefix + self.window + columns)
        passed += [
            item.passed(f"{prefix}point_series{pick}") for item in arguments_for(self.symbols, self.trees)
        ]
        return f"{self.name}({', '.join(passed)})"


def state_reader(symbols: Symbols) -> Reader:
    recorded = symbols.system.recorded
    return Reader(symbols, "reported", list(recorded.values()), list(map(symbols.groups.shape, recorded)))


def side_by_side(by_cell: ArrayLike) -> NDArray[Any]:
    """From (cells, ...) to the one row in which Stan has a column's values."""
    return np.moveaxis(np.asarray(by_cell), 0, -1).ravel()


def _reading(points: str) -> tuple[str, str, str]:
    return f"nread{points}", f"read{points}", f"among{points}"


@dataclass(frozen=True)
class Column:
    """An observed column. Its reader gives the family's arguments, then the mean.

    One with groups has a value for each cell of the first point, then of the second, and so on.
    """

    symbols: Symbols
    name: str
    censored: bool = False

    @property
    def seen(self) -> Observation:
        return self.symbols.system.observations[self.name]

    @property
    def shape(self) -> Shape:
        return self.symbols.groups.shape(observed(self.name))

    def width(self, points: str) -> str:
        """How many values the column has at that many points."""
        return CellDialect(self.symbols, points).flat_width(self.shape)

    @property
    def reader(self) -> Reader:
        trees = [*self.seen.arguments.values(), self.seen.mean]
        window = self.of("window") if self.symbols.system.counts_incidence(self.name) else ""
        return Reader(self.symbols, self.of("arguments"), trees, [self.shape] * len(trees), True, window)

    def of(self, prefix: str) -> str:
        return self.symbols.of(prefix, self.name)

    def point_declarations(self, prefix: str) -> list[Declaration]:
        longest, window, trials = (prefix + self.of(name) for name in ("longest", "window", "trials"))
        periods = [
            Declaration("int", longest, lower=1),
            Declaration(
                "int", window, (longest, f"{prefix}n_points"), note="the slots of each reporting period"
            ),
        ]
        binomial = [Declaration("int", trials, (self.width(f"{prefix}n_points"),), lower=0)]
        return periods * bool(self.reader.window) + binomial * self.seen.has_trials

    def declarations(self) -> list[Declaration]:
        found = []
        for count, points, values, note in self.groups():
            measured = Declaration("real", values, (count,))
            found += [
                Declaration("int", count, lower=0),
                Declaration("int", points, (count,), 1, self.width("n_points"), note),
                replace(measured, kind="int", lower=0) if self.seen.counts else measured,
            ]
            n_read, read, among = _reading(points)
            found += [
                Declaration("int", n_read, lower=0),
                Declaration("int", read, (n_read,), note="the points at which any of those cells lies"),
                Declaration("int", among, (count,), note="and the place of each among those points' cells"),
            ] * bool(self.shape)
        return found

    def values(self, exact: Floats, limits: Floats) -> dict[str, Any]:
        """The data, from the column's values and its censored cells' limits, each (cells, series, times)."""
        found: dict[str, Any] = {}
        for (count, points, numbers, _), table in zip(self.groups(), (exact, limits), strict=False):
            flat = side_by_side(table)
            where = np.flatnonzero(np.isfinite(flat))
            found[count], found[points] = len(where), where + 1
            found[numbers] = np.ceil(flat[where]).astype(int) if self.seen.counts else flat[where]
            read, place = np.unique(where // len(table), return_inverse=True)
            among = place * len(table) + where % len(table)
            found.update(zip(_reading(points), (len(read), read + 1, among + 1), strict=True))
        return found

    def groups(self) -> list[tuple[str, str, str, str]]:
        """The data's names for the number, places and values of the exact cells, and of any censored ones."""
        exact = self.of("nseen"), self.of("seen"), self.of("y"), "the points that were observed"
        below = self.of("nbelow"), self.of("below"), self.of("limit"), "those known only to lie below a limit"
        return [exact, below] if self.censored else [exact]

    def _read(self, path: str, prefix: str = "", chosen: str = "") -> str:
        width = f"size({chosen})" if chosen else self.width(f"{prefix}n_points")
        value = self.reader.call(path, prefix, chosen)
        if chosen and self.shape:
            _, read, among = _reading(chosen)
            value = f"{self.reader.call(path, prefix, read)}[:, {among}]"
        return f"matrix[{len(self.reader.trees)}, {width}] given = {value};"

    def _arguments(self, chosen: str, index: str = "") -> str:
        rows = [f"given[{row}{index and ', ' + index}]" for row in range(1, len(self.reader.trees))]
        trials = f"{self.of('trials')}[{chosen}{index and f'[{index}]'}]"
        return FAMILIES[self.seen.family].scored.format(*rows, trials=trials)

    def _below(self, store: str) -> list[str]:
        """Each censored point's log probability. Counts sum the mass, as their cdfs have poor gradients."""
        density, limit = FAMILIES[self.seen.family].density, f"{self.of('limit')}[i]"
        arguments = self._arguments(self.of("below"), "i")
        if self.seen.counts:
            terms = braced(f"for (j in 1:{limit})", [f"terms[j] = {density}(j - 1 | {arguments});"])
            body = [f"vector[{limit}] terms;", *terms, store.format("log_sum_exp(terms)")]
        else:
            body = [store.format(f"{density.replace('lpdf', 'lcdf')}({limit} | {arguments})")]
        loop = braced(f"for (i in 1:{self.of('nbelow')})", body)
        return braced("", [self._read("path", chosen=self.of("below")), *loop]) if self.censored else []

    def likelihood(self) -> list[str]:
        seen, density = self.of("seen"), FAMILIES[self.seen.family].density
        added = f"likelihood += {density}({self.of('y')} | {self._arguments(seen)});"
        whole = braced(f"if ({self.of('nseen')} > 0)", [self._read("path", chosen=seen), added])
        return whole + self._below("likelihood += {};")

    @property
    def n_terms(self) -> str:
        return " + ".join(count for count, *_ in self.groups())

    def pointwise(self, offset: str) -> list[str]:
        """Fill log_lik after the offset: the observed points, then the censored ones."""
        seen, density, count = self.of("seen"), FAMILIES[self.seen.family].density, self.of("nseen")
        y, arguments = f"{self.of('y')}[i]", self._arguments(seen, "i")
        terms = [f"log_lik[{offset}i] = {density}({y} | {arguments});"]
        if self.seen.allows_faults:
            terms.append(f"{self.of('faulty')}[i] = faulty_chance({y}, {arguments});")
        body = [self._read("path", chosen=seen), *braced(f"for (i in 1:{count})", terms)]
        return braced(f"if ({count} > 0)", body) + self._below(f"log_lik[{offset}{count} + i] = {{}};")

    def fill(self, path: str, prefix: str, mean: str, draw: str = "") -> list[str]:
        """Fill the variables with the prefixes `mean` and `draw` at every point of a grid."""
        rows = [f"given[{row}]" for row in range(1, len(self.reader.trees) + 1)]
        trials = prefix + self.of("trials")
        whole = f"to_row_vector({trials}) .* " * self.seen.is_shares
        lines = [self._read(path, prefix), f"{self.of(mean)} = {whole}{rows[-1]};"]
        if draw:
            template, size = FAMILIES[self.seen.family].draw, self.symbols.groups.size(self.shape[-1:])
            drawn = template.format(*rows, n=self.width(f"{prefix}n_points"), trials=trials, size=size)
            lines.append(f"{self.of(draw)} = {drawn};")
        return braced("", lines)
