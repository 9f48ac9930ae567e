"""Stan text that reads quantities off a path, and the likelihood and replicates of observed columns."""

from dataclasses import dataclass, replace

from bnode_stan.engines.blocks import Declaration, braced
from bnode_stan.model.expressions import Expression
from bnode_stan.model.observations import FAMILIES, Observation
from bnode_stan.model.system import TIME_NAME
from bnode_stan.program.expressions import Dialect, arguments_for
from bnode_stan.program.networks import network_values
from bnode_stan.program.symbols import Symbols


@dataclass(frozen=True)
class Reader:
    """A Stan function that gives a row for each tree and a column for each point of a path."""

    symbols: Symbols
    name: str
    trees: list[Expression]
    window: str = ""  # the data that list each point's steps, if an incidence is read

    def _points(self) -> list[tuple[str, str, str]]:
        """The type and name of each argument that has a value at each point, and the data that fill it."""
        system, of = self.symbols.system, self.symbols.of
        used = system.mentioned(*self.trees)
        points = [("array[] int", "slot", "slot")]
        points += [("row_vector", "t", "point_time")] * (TIME_NAME in used)
        return points + [("row_vector", of("u", x), of("points", x)) for x in system.covariates if x in used]

    def definition(self) -> list[str]:
        dialect, system, of = Dialect(self.symbols, "n"), self.symbols.system, self.symbols.of
        used = system.mentioned(*self.trees)
        declared = ["data int n", "matrix path", *(f"data {kind} {name}" for kind, name, _ in self._points())]
        declared += ["data array[,] int window"] * bool(self.window)
        declared += [item.declared(dialect) for item in arguments_for(self.symbols, self.trees)]
        body = [
            f"row_vector[n] {of('x', state)} = path[{row}, slot];"
            for row, state in enumerate(system.states, 1)
            if state in used
        ]
        body += [
            f"row_vector[n] {of('total', flow.name)} = period_sums(n, path[{row}], window);"
            for row, flow in enumerate(system.counted_flows, len(system.states) + 1)
            if flow.incidence in used
        ]
        body += network_values(dialect, self.trees)
        body.append(f"return [{', '.join(map(dialect.full, self.trees))}];")
        return braced(f"matrix {self.name}({', '.join(declared)})", body)

    def call(self, path: str, prefix: str = "", chosen: str = "") -> str:
        """A call at the points of the grid with the prefix: all of them, or those in the array `chosen`."""
        pick = f"[{chosen}]" if chosen else ""
        passed = [f"size({chosen})" if chosen else f"{prefix}n_points", path]
        passed += [f"{prefix}{source}{pick}" for _, _, source in self._points()]
        if self.window:
            passed.append(f"{prefix}{self.window}" + (f"[:, {chosen}]" if chosen else ""))
        passed += [
            item.passed(f"{prefix}point_series{pick}") for item in arguments_for(self.symbols, self.trees)
        ]
        return f"{self.name}({', '.join(passed)})"


def state_reader(symbols: Symbols) -> Reader:
    return Reader(symbols, "reported", list(symbols.system.recorded.values()))


@dataclass(frozen=True)
class Column:
    """An observed column. Its reader gives the family's arguments, then the mean."""

    symbols: Symbols
    name: str
    censored: bool = False

    @property
    def seen(self) -> Observation:
        return self.symbols.system.observations[self.name]

    @property
    def reader(self) -> Reader:
        trees = [*self.seen.arguments.values(), self.seen.mean]
        window = self.of("window") if self.symbols.system.counts_incidence(self.name) else ""
        return Reader(self.symbols, self.of("arguments"), trees, window)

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
        binomial = [Declaration("int", trials, (f"{prefix}n_points",), lower=0)]
        return periods * bool(self.reader.window) + binomial * self.seen.has_trials

    def declarations(self) -> list[Declaration]:
        found = []
        for count, points, values, note in self.groups():
            measured = Declaration("real", values, (count,))
            found += [
                Declaration("int", count, lower=0),
                Declaration("int", points, (count,), 1, "n_points", note),
                replace(measured, kind="int", lower=0) if self.seen.counts else measured,
            ]
        return found

    def groups(self) -> list[tuple[str, str, str, str]]:
        """The data's names for the number, places and values of the exact cells, and of any censored ones."""
        exact = self.of("nseen"), self.of("seen"), self.of("y"), "the points that were observed"
        below = self.of("nbelow"), self.of("below"), self.of("limit"), "those known only to lie below a limit"
        return [exact, below] if self.censored else [exact]

    def _read(self, path: str, prefix: str = "", chosen: str = "") -> str:
        width = f"size({chosen})" if chosen else f"{prefix}n_points"
        return f"matrix[{len(self.reader.trees)}, {width}] given = {self.reader.call(path, prefix, chosen)};"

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
        lines = [self._read(path, prefix), f"{self.of(mean)} = {rows[-1]};"]
        if draw:
            template = FAMILIES[self.seen.family].draw
            drawn = template.format(*rows, n=f"{prefix}n_points", trials=prefix + self.of("trials"))
            lines.append(f"{self.of(draw)} = {drawn};")
        return braced("", lines)
