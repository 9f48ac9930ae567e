"""An observed column in a plain program: its data, its likelihood and its replicates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bnode_stan.arrays import Floats, Integers
from bnode_stan.engines.blocks import Declaration, braced
from bnode_stan.model.expressions import Name, Shape, names
from bnode_stan.model.observations import FAMILIES, Observation
from bnode_stan.model.system import observed
from bnode_stan.program.data import fit_data
from bnode_stan.program.parts import Parts
from bnode_stan.program.paths.exact import FUTURE
from bnode_stan.program.plain.scope import Scope, indexed
from bnode_stan.program.plain.timeline import Data, Timeline

_MISSING, _EXACT, _BELOW = range(3)
Store = Callable[[str], list[str]]  # from the text of a log density to the lines that keep it


@dataclass(frozen=True)
class _Distribution:
    """Stan text for one term of the likelihood. `density` ends in _lpdf or _lpmf."""

    density: str
    arguments: str
    drawn: list[str]  # the lines that fill the mean and the replicate

    @property
    def name(self) -> str:
        return self.density.rpartition("_")[0]


@dataclass(frozen=True)
class Column:
    timeline: Timeline
    name: str

    @property
    def seen(self) -> Observation:
        return self.timeline.system.observations[self.name]

    @property
    def shape(self) -> Shape:
        return self.timeline.system.groups.shape(observed(self.name))

    @property
    def _term_groups(self) -> Shape:
        """The groups of its terms. A multinomial has one term for all the labels of the last."""
        return self.shape[:-1] if self.seen.is_shares else self.shape

    def _sizes(self, shape: Shape) -> tuple[int, ...]:
        return self.timeline.system.groups.sizes(shape)

    def _table(self, by_cell: dict[str, Floats]) -> Floats:
        """(series, times, *groups)."""
        stacked = np.stack([by_cell[cell] for cell in self.timeline.system.cells_of(self.name)], axis=-1)
        return stacked.reshape(stacked.shape[:2] + self._sizes(self.shape))

    def _by_term(self, table: Integers) -> Integers:
        return table[..., 0] if self.seen.is_shares else table

    @cached_property
    def _status(self) -> Integers:
        data = self.timeline.problem.data
        known = [np.isfinite(self._table(kind)) for kind in (data.values, data.limits)]
        return self._by_term(np.select(known, [_EXACT, _BELOW], _MISSING))

    @property
    def one_term_a_row(self) -> bool:
        return self._complete and not self._term_groups

    @property
    def _complete(self) -> bool:
        return bool((self._status == _EXACT).all())

    @property
    def _consecutive(self) -> bool:
        return self.timeline.system.cells_of(self.name)[0] not in self.timeline.with_own_periods

    def of(self, suffix: str = "") -> str:
        return self.timeline.names.column(self.name, suffix)

    def _cell(self, suffix: str = "") -> str:
        return indexed(
            self.of(suffix), self.timeline.series, "row", *map(self.timeline.names.of, self._term_groups)
        )

    def data(self) -> Data:
        timeline, data, terms = self.timeline, self.timeline.problem.data, self._sizes(self._term_groups)
        values = np.nan_to_num(np.fmax(self._table(data.values), self._table(data.limits)))
        counted = self._consecutive and timeline.system.counts_incidence(self.name)
        notes = [
            "by " * bool(self.shape) + " and ".join(self.shape),
            "each since the time before, or since t0" * counted,
        ]
        item = Declaration(
            "real", self.of(), ("n_times", *self._sizes(self.shape)), note=", ".join(filter(None, notes))
        )
        if self.seen.counts:
            item, values = replace(item, kind="int", lower=0), np.ceil(values).astype(int)
        found: Data = [(item, values)]
        if not self._complete:
            most = int(self._status.max())
            note = "1 if seen, 0 if missing" + ", 2 if known only to be below that value" * (most == _BELOW)
            found.append(
                (Declaration("int", self.of("seen"), ("n_times", *terms), 0, most, note), self._status)
            )
        if not self._consecutive:
            note = "when the period of each value began. It ends at that value's time"
            began = data.points.began[timeline.system.cells_of(self.name)[0]]
            found.append((Declaration("real", self.of("since"), ("n_times",), note=note), began))
        if self.seen.has_trials:
            note = "the total that a replicate shares out" * self.seen.is_shares
            item = Declaration("int", self.of("trials"), (timeline.data_rows, *terms), 0, note=note)
            found.append((item, self._trials()))
        return [timeline.table(*each) for each in found]

    def _trials(self) -> Integers:
        problem, future = self.timeline.problem, self.timeline.future
        parts = Parts.of(problem)
        tuned = fit_data(problem, parts, len(future.numbers) if future else 1)
        name, shape = (
            parts.symbols.of("trials", self.name),
            (problem.data.n_series, -1, *self._sizes(self.shape)),
        )
        return self._by_term(
            np.hstack([tuned[x].reshape(shape) for x in (name, *[FUTURE + name] * bool(future))])
        )

    def starts(self) -> list[str]:
        """An array of the times at which its periods begin, if it has any."""
        since = f"to_array_1d({self.of('since')})" if self.timeline.series else self.of("since")
        return [since] * (not self._consecutive)

    @property
    def _began(self) -> str:
        return indexed(self.of("began"), self.timeline.series, "row")

    def prepared(self) -> list[str]:
        if self._consecutive:
            return []
        timeline = self.timeline
        since = indexed(self.of("since"), timeline.series)
        since = f"append_array({since}, all_times[n_times:n_all - 1])" if timeline.future else since
        item = Declaration("int", self.of("began"), (*timeline.by_series, timeline.rows))
        if not timeline.series:
            return [f"{item.type} {item.name} = latest_marks(grid, {since});"]
        each = braced(f"for (row in 1:{timeline.rows})", [f"{self._began} = marks[row];"])
        marks = f"array[{timeline.rows}] int marks = latest_marks(grid, {since});"
        return [str(item), *timeline.for_each_series([marks, *each])]

    def count(self) -> list[str]:
        """Add its terms to `n_terms`, for one series and row."""
        added = f"n_terms += {'1' if self._complete else self._cell('seen') + ' > 0'};"
        return Scope(self.timeline.names).loops(self._term_groups, [added])

    def _distribution(self, scope: Scope, path: str) -> _Distribution:
        """The scope gains the lines that it needs."""
        self._count_flows(scope, path)
        for step, factor in self.seen.reporting:
            scope.name(f"{self.name}: {step}", factor)
        if self.seen.is_shares:
            return self._multinomial(scope)
        binding = 3 * self.seen.has_trials  # since those families do arithmetic on their arguments
        texts = {
            role: self._cell("trials")
            if role == "n"
            else scope.cell(tree, f"{self.name}: {role} now", binding)
            for role, tree in self.seen.arguments.items()
        }
        roles = Scope(scope.names, given={f"role({role})": text for role, text in texts.items()})
        if self.seen.family == "lognormal":
            roles.given = {name: f"({text})" if " " in text else text for name, text in roles.given.items()}
        mean = Observation(self.seen.family, {role: Name(f"role({role})") for role in texts}).mean
        family = FAMILIES[self.seen.family]
        found = _Distribution(
            family.density, family.scored.format(*texts.values(), trials=texts.get("n")), []
        )
        drawn = [
            f"{self._cell('mean')} = {roles.text(mean)};",
            f"{self._cell('rep')} = {found.name}_rng({found.arguments});",
        ]
        return replace(found, drawn=drawn)

    def _count_flows(self, scope: Scope, path: str) -> None:
        timeline, used = self.timeline, names(*self.seen.arguments.values())
        earlier = indexed(
            path, timeline.series, timeline.place("row - 1") if self._consecutive else self._began
        )
        for flow in (flow for flow in timeline.system.counted_flows if flow.incidence in used):
            now, before = (scope.part(vector, flow.incidence) for vector in (scope.state, earlier))
            amount = f"row > 1 ? {now} - {before} : {now}" if self._consecutive else f"{now} - {before}"
            own = scope.define(
                f"{self.name}: {flow.name}", scope.shapes.from_flat(amount, flow.groups), flow.groups
            )
            scope.reread(flow.incidence, scope.text(own))

    def _multinomial(self, scope: Scope) -> _Distribution:
        weights, trials = self.seen.arguments["weights"], self._cell("trials")
        whole = scope.define(f"{self.name}: shares", scope.filled(weights, self.shape), self.shape)
        indices = [*map(scope.names.of, self._term_groups), ":"]
        own = scope.text(whole)
        own = f"{scope.shapes.cell(own, self.shape, indices)}'" if self._term_groups else own
        density, arguments = "multinomial_lpmf", f"shares({own})"
        chances = arguments
        if phi := self.seen.arguments.get("phi"):
            density, arguments = (
                f"dirichlet_{density}",
                f"{scope.cell(phi, f'{self.name}: phi now', 2)} * {arguments}",
            )
            chances = f"shares(dirichlet_rng({arguments}))"
        drawn = [
            f"vector[{self._sizes(self.shape)[-1]}] {self.of('chances')} = {chances};",
            f"{self._cell('mean')} = to_array_1d({trials} * {own});",
            f"{self._cell('rep')} = to_array_1d(split_rng({self.of('chances')}, {trials}));",
        ]
        return _Distribution(density, arguments, drawn)

    def _scored(self, given: _Distribution, store: Store, exact: list[str] | None = None) -> list[str]:
        """`exact` replaces the lines that `store` the density of a value that was seen."""
        density, value, arguments = given.density, self._cell(), given.arguments
        lines = exact or store(f"{density}({value} | {arguments})")
        if self._complete:
            return lines
        lines = braced(f"if ({self._cell('seen')} == {_EXACT})", lines)
        if self._status.max() < _BELOW:
            return lines
        if self.seen.counts:
            terms = braced(
                f"for (value in 1:{value})", [f"terms[value] = {density}(value - 1 | {arguments});"]
            )
            below = [f"vector[{value}] terms;", *terms, *store("log_sum_exp(terms)")]
        else:
            below = store(f"{given.name}_lcdf({value} | {arguments})")
        return [*lines[:-1], *braced(f"}} else if ({self._cell('seen')} == {_BELOW})", below)]

    def likelihood(self, scope: Scope, tempered: bool) -> list[str]:
        given = self._distribution(scope, "path")
        exact = None if tempered else [f"{self._cell()} ~ {given.name}({given.arguments});"]
        lines = self._scored(given, lambda term: [f"target += {term}{' / temperature' * tempered};"], exact)
        return [*scope.take(), *scope.loops(self._term_groups, lines)]

    def declared(self) -> list[str]:
        timeline = self.timeline
        shape: tuple[int | str, ...] = (*timeline.by_series, timeline.rows, *self._sizes(self.shape))
        note = "replicates" + ", and after n_times the forecast" * bool(timeline.future)
        replicates = Declaration("real", self.of("rep"), shape, note=note)
        return [str(Declaration("real", self.of("mean"), shape)), str(replicates)]

    def generated(self, scope: Scope, path: str, store: Store) -> tuple[list[str], list[str]]:
        """The lines for every row, and those for the rows of the data, which `store` their log densities."""
        given, groups = self._distribution(scope, path), self._term_groups
        return [*scope.take(), *scope.loops(groups, given.drawn)], scope.loops(
            groups, self._scored(given, store)
        )
