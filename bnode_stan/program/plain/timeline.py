"""The times of a plain program, and the lines that solve the ODE over them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.engines.blocks import Declaration, braced
from bnode_stan.model.expressions import ZERO
from bnode_stan.model.process_noise import NOISE_STEP
from bnode_stan.model.system import TIME_NAME, System
from bnode_stan.problem.dataset import Points
from bnode_stan.problem.problem import Problem
from bnode_stan.program.plain.dynamics import events, refusal, rhs
from bnode_stan.program.plain.names import Names
from bnode_stan.program.plain.scope import Scope, indexed, solved_names
from bnode_stan.program.plain.shapes import Shapes
from bnode_stan.wording import moment

Data = list[tuple[Declaration, Any]]  # each with its value


@dataclass(frozen=True)
class Timeline:
    """A path holds the states at the observed times, or on a `grid` if other times matter too.

    On a grid the solver may also go `stepwise`, and start afresh at each time, since something jumps there.
    """

    problem: Problem
    names: Names
    future: Points | None

    @property
    def system(self) -> System:
        return self.names.system

    @property
    def series(self) -> str:
        """The index of a series, if there are several."""
        return "series" * (self.problem.data.n_series > 1)

    @property
    def by_series(self) -> tuple[str, ...]:
        return ("n_series",) * bool(self.series)

    @property
    def rows(self) -> str:
        """How many times are observed or forecast."""
        return "n_all" if self.future else "n_times"

    @property
    def data_rows(self) -> str:
        """The same number, as the data block can write it."""
        return "n_times" + " + n_future" * bool(self.future)

    @cached_property
    def read(self) -> set[str]:
        """All the names that the states and the observations depend on. A binomial's n is data of its own."""
        system = self.system
        observing = [
            x for seen in system.observations.values() for role, x in seen.arguments.items() if role != "n"
        ]
        return system.mentioned(
            *system.initial.values(), *system.reported.values(), *system.rates, *system.jumps, *observing
        )

    @property
    def covariates(self) -> list[str]:
        return [name for name in self.system.covariates if name in self.read]

    @property
    def width(self) -> int:
        return self.system.count(solved_names(self.system))

    @cached_property
    def _restarts(self) -> Floats:
        data = self.problem.data
        last = (self.future or data.points).numbers[-1]
        return self.problem.forcing.cut(np.unique([data.start, last]))[1:-1]

    @property
    def stepwise(self) -> bool:
        system = self.system
        forced = set(system.covariates) & system.mentioned(*system.rates)
        return bool(forced or system.events or system.noise or len(self._restarts))

    @property
    def with_own_periods(self) -> list[str]:
        """The counted columns whose periods do not simply run from one time to the next."""
        data = self.problem.data
        before, rounding = np.append(data.start, data.points.numbers[:-1]), 1e-9 * data.clock.spacing.length
        return [name for name, began in data.points.began.items() if np.abs(began - before).max() > rounding]

    @property
    def has_grid(self) -> bool:
        return self.stepwise or bool(self.with_own_periods or self.covariates)

    def place(self, row: str) -> str:
        """Where the time in that row lies in a path."""
        return f"place[{row}]" if self.has_grid else row

    @property
    def _times(self) -> str:
        return "all_times" if self.future else "times"

    @property
    def _fitted(self) -> str:
        return "n_fitted" if self.has_grid else "n_times"

    @property
    def _row_times(self) -> Floats | None:
        """When the covariates of each row hold, if that is not when the row is read off the path."""
        both = [points for points in (self.problem.data.points, self.future) if points]
        rows = np.concatenate([x.numbers if x.covariate_times is None else x.covariate_times for x in both])
        read = self.system.mentioned(*self.system.observing, *self.system.reported.values())
        same = np.array_equal(rows, np.concatenate([x.numbers for x in both]))
        return None if same or read.isdisjoint(self.covariates) else rows

    def for_each_series(self, lines: list[str]) -> list[str]:
        return braced("for (series in 1:n_series)" * bool(self.series), lines)

    def given(self, time: str = "", covariate_row: str = "") -> dict[str, str]:
        """The text of what differs by series or by time."""
        system, of = self.system, self.names.of
        own = {
            name: indexed(of(name), self.series) for name in sorted(system.per_series | system.column_scales)
        }
        held = {name: indexed(of(name), self.series, covariate_row) for name in system.covariates}
        return own | held | {TIME_NAME: time}

    def reading(self, path: str, stored: bool = False) -> Scope:
        """At the time that `row` numbers."""
        place = self.place("row")
        covariate_row = f"covariate_row[{place if self._row_times is None else 'n_grid + row'}]"
        given = self.given(f"{self._times}[row]", covariate_row)
        index = ", ".join(filter(None, [self.series, "row"]))
        return Scope(self.names, indexed(path, self.series, place), given, index * stored)

    def data(self) -> Data:
        data, of = self.problem.data, self.names.of
        unit = f", in days since {moment(data.clock.origin)}" if data.clock.origin is not None else ""
        found: Data = [(Declaration("int", "n_series", lower=1), data.n_series)] * bool(self.series)
        found.append((Declaration("real", "t0", note=f"when the initial states hold{unit}"), data.start))
        found += _listed("times", data.points.numbers, "of the observations, in order", "t0")
        if self.future:
            found += _listed(
                "future_times", self.future.numbers, "to forecast, in order", "max(times)", "n_future"
            )
        found += self._covariate_data() if self.covariates else []
        if (rows := self._row_times) is not None:
            found.append(
                (
                    Declaration(
                        "real", "row_times", (self.data_rows,), note="each row reads the covariates then"
                    ),
                    rows,
                )
            )
        for number, event in enumerate(self.system.events, 1):
            name = f"times(event{number})"
            found += _listed(of(name), data.clock.event_times(event), "", "t0", of(f"n({name})"), fewest=0)
        if len(self._restarts):
            found += _listed(
                "restarts", self._restarts, "so that the solver cannot step over a narrow term in t"
            )
        return found

    def _covariate_data(self) -> Data:
        data, groups = self.problem.data, self.system.groups
        held = {cell: data.covariates[cell] for name in self.covariates for cell in groups.cells(name)}
        changes = np.unique(np.concatenate([when for x in held.values() for when, _ in x.changes]))
        values = {
            cell: [x.at(series, changes) for series in range(data.n_series)] for cell, x in held.items()
        }
        found, shapes = (
            _listed("covariate_times", changes, "in order. Each value holds until the next"),
            Shapes(groups),
        )
        for name in self.covariates:
            item = shapes.declared(self.names.of(name), groups.shape(name)).within(("n_covariate_times",))
            found.append(self.table(item, shapes.gathered(name, values)))
        return found

    def table(self, item: Declaration, values: Any) -> tuple[Declaration, Any]:
        """Data whose values have a first axis for the series, which Stan has only if there are several."""
        return item.within(self.by_series), values if self.series else values[0]

    def prepared(self, starts: list[str]) -> list[str]:
        """The transformed data. `starts` are arrays of further times at which the path is read."""
        stepping, system, of = self.problem.stepping, self.system, self.names.of
        absolute = stepping.tolerance * stepping.floor * self.problem.smallest
        lines = [
            f"real rel_tol = {stepping.tolerance:.3g};",
            f"real abs_tol = {absolute:.3g};",
            f"int max_steps = {stepping.max_steps};",
        ]
        if self.future:
            lines += [
                "int n_all = n_times + n_future;",
                "array[n_all] real all_times = append_array(times, future_times);",
            ]
        if not self.has_grid:
            counted = braced("for (row in 1:n_times)", ["after_t0 += times[row] <= t0;"])
            return [*lines, "int after_t0 = 1;  // the first time that the solver has to reach", *counted]
        if system.noise:
            lines += self._edges()
        due = [of(f"times(event{number})") for number in range(1, len(system.events) + 1)]
        others = [*starts, *due, *["edges"] * bool(system.noise), *["restarts"] * bool(len(self._restarts))]
        marks = _joined([self._times, *others, *["covariate_times"] * bool(self.covariates)])
        distinct = f"distinct_times(t0, {marks}, max({self._times}))"
        lines += [
            "// The path is kept on a grid of every time at which something is read or changes.",
            f"int n_grid = size({distinct});",
            f"array[n_grid] real grid = {distinct};",
            f"array[{self.rows}] int place = latest_marks(grid, {self._times});",
            "int n_fitted = place[n_times];",
        ]
        if self.covariates:
            late = self._row_times is not None
            size, times = "n_grid" + f" + {self.rows}" * late, _joined(["grid", *["row_times"] * late])
            lines.append(f"array[{size}] int covariate_row = latest_marks(covariate_times, {times});")
        lines += [
            f"array[n_grid] int {of(f'due(event{n})')} = is_among(grid, {x});" for n, x in enumerate(due, 1)
        ]
        return lines + ["array[n_grid] int interval = latest_marks(edges, grid);"] * bool(system.noise)

    def _edges(self) -> list[str]:
        step = self.names.of(NOISE_STEP.text)
        edges, count = f"interval_edges(t0, times, {step}, 1)", "n_intervals"
        lines = ["// The intervals of process noise.", f"int n_intervals = size({edges}) - 1;"]
        if self.future:
            later = f"interval_edges(max(times), future_times, {step}, 0)[2:]"
            lines.append(f"int n_future_intervals = size({later});")
            edges, count = _joined([edges, later]), "n_intervals + n_future_intervals"
        return [*lines, f"array[{count} + 1] real edges = {edges};"]

    def declared(self, path: str) -> str:
        """`path` covers the data, and `whole` the forecast too."""
        size = self._fitted if path == "path" else "n_grid" if self.has_grid else "n_all"
        return f"array[{', '.join([*self.by_series, size])}] vector[{self.width}] {path};"

    def solved(self, noises: dict[str, str], kick: list[str]) -> list[str]:
        """Fill `path` for one series. `noises` has each flow's array, and `kick` ends an interval of noise."""
        system, scope = self.system, Scope(self.names, given=self.given("t0", "covariate_row[1]"))
        start = scope.stacked([*system.initial.values(), *[ZERO] * len(system.counted_flows)])
        lines = [*scope.lines, f"vector[{self.width}] start = {start};"]

        def refused(vector: str, states: list[str]) -> list[str]:
            return refusal([(scope.part(vector, x), system.groups.shape(x)) for x in states])

        lines += refused("start", [x for x in system.flowing if system.initial[x] != ZERO])
        first = indexed("path", self.series, "1")
        if not self.has_grid:
            every, later = indexed("path", self.series), indexed("path", self.series, "after_t0:")
            lines += [
                f"{every} = rep_array(start, n_times);",
                f"{later} = {self._call('start', 't0', 'times[after_t0:]')};",
            ]
        else:
            lines += [
                f"{first} = start;",
                *self._events("path", "1"),
                *self._onward("path", "1", "n_fitted", noises, kick),
            ]
        overdrawable = [x for x in system.flowing if x not in system.never_negative]
        checked = refused(indexed("path", self.series, "step"), overdrawable)
        return lines + braced(f"for (step in 1:{self._fitted})", checked) * bool(checked)

    def continued(self, noises: dict[str, str], kick: list[str]) -> list[str]:
        """Fill `whole` for one series."""
        lines = [f"{indexed('whole', self.series, f'1:{self._fitted}')} = {indexed('path', self.series)};"]
        if self.has_grid:
            return lines + self._onward("whole", "n_fitted", "n_grid", noises, kick)
        onward = self._call(indexed("path", self.series, "n_times"), "times[n_times]", "future_times")
        return [*lines, f"{indexed('whole', self.series, 'n_times + 1:')} = {onward};"]

    def _call(self, start: str, since: str, times: str, noises: dict[str, str] | None = None) -> str:
        given = self.given(covariate_row="covariate_row[step - 1]")
        given |= {name: f"{array}[interval[step - 1]]" for name, array in (noises or {}).items()}
        passed = [
            "rhs",
            start,
            since,
            times,
            "rel_tol",
            "abs_tol",
            "max_steps",
            *rhs(self.names).passed(given),
        ]
        return f"ode_{self.problem.stepping.method}_tol({', '.join(passed)})"

    def _onward(self, path: str, first: str, last: str, noises: dict[str, str], kick: list[str]) -> list[str]:
        def at(index: str) -> str:
            return indexed(path, self.series, index)

        later = f"{'2' if first == '1' else f'{first} + 1'}:{last}"
        if not self.stepwise:
            return [f"{at(later)} = {self._call(at(first), f'grid[{first}]', f'grid[{later}]')};"]
        step = f"{at('step')} = {self._call(at('step - 1'), 'grid[step - 1]', '{grid[step]}', noises)}[1];"
        kicked = braced("if (interval[step] > interval[step - 1])", kick) if kick else []
        return braced(f"for (step in {later})", [step, *self._events(path, "step"), *kicked])

    def _events(self, path: str, step: str) -> list[str]:
        lines, state, of = [], indexed(path, self.series, step), self.names.of
        for number, event in enumerate(events(self.names), 1):
            passed = [
                f"grid[{step}]",
                state,
                *event.passed(self.given(covariate_row=f"covariate_row[{step}]")),
            ]
            due = of(f"due(event{number})")
            lines += braced(f"if ({due}[{step}])", [f"{state} = {event.name}({', '.join(passed)});"])
        return lines


def _listed(
    name: str, values: Floats, note: str, lower: str | None = None, count: str = "", fewest: int = 1
) -> Data:
    count = count or f"n_{name}"
    return [
        (Declaration("int", count, lower=fewest), len(values)),
        (Declaration("real", name, (count,), lower, note=note), values),
    ]


def _joined(arrays: list[str]) -> str:
    first, *rest = arrays
    return f"append_array({first}, {_joined(rest)})" if rest else first
