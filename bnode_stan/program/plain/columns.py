"""An observed column in a plain program: its data, its likelihood and its replicates."""

from dataclasses import dataclass, replace

import numpy as np

from bnode_stan.arrays import Integers
from bnode_stan.engines.blocks import Declaration, braced
from bnode_stan.model.expressions import Name, names
from bnode_stan.model.observations import FAMILIES, Observation
from bnode_stan.program.data import fit_data
from bnode_stan.program.parts import Parts
from bnode_stan.program.paths.exact import FUTURE
from bnode_stan.program.plain.scope import Scope, indexed
from bnode_stan.program.plain.timeline import Data, Timeline

_MISSING, _EXACT, _BELOW = range(3)
_TRIALS = Name("trials()")


@dataclass(frozen=True)
class Column:
    timeline: Timeline
    name: str

    @property
    def seen(self) -> Observation:
        """With a binomial's n as data."""
        seen = self.timeline.system.observations[self.name]
        return replace(seen, written=seen.written | {"n": _TRIALS}) if seen.has_trials else seen

    @property
    def _status(self) -> Integers:
        data = self.timeline.problem.data
        return np.select(
            [np.isfinite(data.values[self.name]), np.isfinite(data.limits[self.name])],
            [_EXACT, _BELOW],
            _MISSING,
        )

    @property
    def complete(self) -> bool:
        return bool((self._status == _EXACT).all())

    @property
    def _consecutive(self) -> bool:
        return self.name not in self.timeline.with_own_periods

    def of(self, suffix: str = "") -> str:
        return self.timeline.names.column(self.name, suffix)

    def _cell(self, suffix: str = "") -> str:
        return indexed(self.of(suffix), self.timeline.series, "row")

    def data(self) -> Data:
        timeline, data = self.timeline, self.timeline.problem.data
        values = np.nan_to_num(np.fmax(data.values[self.name], data.limits[self.name]))
        counted = self._consecutive and timeline.system.counts_incidence(self.name)
        item = Declaration(
            "real", self.of(), ("n_times",), note="each since the time before, or since t0" * counted
        )
        if self.seen.counts:
            item, values = replace(item, kind="int", lower=0), np.ceil(values).astype(int)
        found = [timeline.table(item, values)]
        if not self.complete:
            most = int(self._status.max())
            note = "1 if seen, 0 if missing" + ", 2 if known only to be below that value" * (most == _BELOW)
            found.append(
                timeline.table(Declaration("int", self.of("seen"), ("n_times",), 0, most, note), self._status)
            )
        if not self._consecutive:
            note = "when the period of each value began. It ends at that value's time"
            found.append(
                timeline.table(
                    Declaration("real", self.of("since"), ("n_times",), note=note),
                    data.points.began[self.name],
                )
            )
        if self.seen.has_trials:
            found.append(
                timeline.table(
                    Declaration("int", self.of("trials"), (timeline.data_rows,), 0), self._trials()
                )
            )
        return found

    def _trials(self) -> Integers:
        problem, future = self.timeline.problem, self.timeline.future
        parts = Parts.of(problem)
        tuned, name = (
            fit_data(problem, parts, len(future.numbers) if future else 1),
            parts.symbols.of("trials", self.name),
        )
        return np.hstack(
            [tuned[x].reshape(problem.data.n_series, -1) for x in (name, *[FUTURE + name] * bool(future))]
        )

    def starts(self) -> list[str]:
        """An array of the times at which its periods begin, if it has any."""
        since = f"to_array_1d({self.of('since')})" if self.timeline.series else self.of("since")
        return [since] * (not self._consecutive)

    def prepared(self) -> list[str]:
        if self._consecutive:
            return []
        timeline, began = self.timeline, self.of("began")
        since = indexed(self.of("since"), timeline.series)
        since = f"append_array({since}, all_times[n_times:n_all - 1])" if timeline.future else since
        declared = str(Declaration("int", began, (*timeline.by_series, timeline.rows))).removesuffix(";")
        if not timeline.series:
            return [f"{declared} = latest_marks(grid, {since});"]
        each = braced(f"for (row in 1:{timeline.rows})", [f"{self._cell('began')} = marks[row];"])
        marks = f"array[{timeline.rows}] int marks = latest_marks(grid, {since});"
        return [f"{declared};", *timeline.for_each_series([marks, *each])]

    def count(self) -> list[str]:
        """Add its values to `n_terms`, for one series and row."""
        return [f"n_terms += {'1' if self.complete else self._cell('seen') + ' > 0'};"]

    def _arguments(self, scope: Scope, path: str) -> str:
        """The arguments of its density. The scope gains the lines that they need."""
        timeline, system = self.timeline, self.timeline.system
        earlier = timeline.place("row - 1") if self._consecutive else self._cell("began")
        for place, flow in enumerate(system.counted_flows, len(system.states) + 1):
            if flow.incidence in names(*self.seen.arguments.values()):
                before = f"{indexed(path, timeline.series, earlier)}[{place}]"
                before = f"(row > 1 ? {before} : 0)" if self._consecutive else before
                scope.define(own := f"{self.name}: {flow.name}", f"{scope.state}[{place}] - {before}")
                scope.given[flow.incidence] = scope.given[own]
        for step, factor in self.seen.reporting:
            scope.name(f"{self.name}: {step}", factor)
        binding = 3 * self.seen.has_trials  # since those families do arithmetic on their arguments
        trials = scope.given[_TRIALS.text] = self._cell("trials")
        arguments = [scope.text(tree, binding) for tree in self.seen.arguments.values()]
        return FAMILIES[self.seen.family].scored.format(*arguments, trials=trials)

    def _terms(self, arguments: str, store: str, exact: str = "") -> list[str]:
        """`store` takes a log density. `exact` replaces that for a value that was seen."""
        density, value = FAMILIES[self.seen.family].density, self._cell()
        scored = [exact] if exact else store.format(f"{density}({value} | {arguments})").split("\n")
        if self.complete:
            return scored
        lines = braced(f"if ({self._cell('seen')} == {_EXACT})", scored)
        if self._status.max() < _BELOW:
            return lines
        if self.seen.counts:
            terms = braced(
                f"for (value in 1:{value})", [f"terms[value] = {density}(value - 1 | {arguments});"]
            )
            below = [f"vector[{value}] terms;", *terms, *store.format("log_sum_exp(terms)").split("\n")]
        else:
            below = store.format(f"{density.replace('lpdf', 'lcdf')}({value} | {arguments})").split("\n")
        return [*lines[:-1], *braced(f"}} else if ({self._cell('seen')} == {_BELOW})", below)]

    def likelihood(self, scope: Scope, tempered: bool) -> list[str]:
        arguments, family = self._arguments(scope, "path"), FAMILIES[self.seen.family].density[:-5]
        if tempered:
            return self._terms(arguments, "target += {} / temperature;")
        return self._terms(arguments, "target += {};", f"{self._cell()} ~ {family}({arguments});")

    def declared(self) -> list[str]:
        timeline = self.timeline
        shape, note = (
            (*timeline.by_series, timeline.rows),
            "replicates" + ", and after n_times the forecast" * bool(timeline.future),
        )
        return [
            str(Declaration("real", self.of("mean"), shape)),
            str(Declaration("real", self.of("rep"), shape, note=note)),
        ]

    def generated(self, scope: Scope, path: str, store: str) -> tuple[list[str], list[str]]:
        """The lines for every row, and those for the rows of the data, which `store` their log densities."""
        arguments, family = self._arguments(scope, path), FAMILIES[self.seen.family].density[:-5]
        drawn = [
            f"{self._cell('mean')} = {scope.text(self.seen.mean)};",
            f"{self._cell('rep')} = {family}_rng({arguments});",
        ]
        return [*scope.take(), *drawn], self._terms(arguments, store)
