"""The pieces of Stan that the programs for fitting and for forecasting share."""

from functools import cached_property

import numpy as np

from bnode_stan.engines.blocks import Declaration
from bnode_stan.model.process_noise import memory
from bnode_stan.model.system import TIME_NAME, System
from bnode_stan.problem.parameterisation import Exact, FlowNoise, Parameterisation, Segments
from bnode_stan.problem.problem import Problem
from bnode_stan.program.expressions import KINDS
from bnode_stan.program.networks import scale_declarations
from bnode_stan.program.observations import Column, state_reader
from bnode_stan.program.paths.exact import FUTURE, ExactPath
from bnode_stan.program.paths.flow_noise import FlowNoisePath
from bnode_stan.program.paths.segments import SegmentsPath
from bnode_stan.program.solvers.adaptive import Adaptive
from bnode_stan.program.solvers.grouped import GroupedAdaptive, GroupedRk4
from bnode_stan.program.solvers.rk4 import Rk4
from bnode_stan.program.solvers.solve import Solve
from bnode_stan.program.symbols import Symbols


def _writer(symbols: Symbols, form: Parameterisation) -> ExactPath:
    match form:
        case Exact():
            return ExactPath(symbols)
        case Segments():
            return SegmentsPath(symbols, form)
        case FlowNoise():
            return FlowNoisePath(symbols, form)


class Parts:
    """A system with the writers of its path, its solver and its observed columns, of which some are `censored`."""

    def __init__(
        self, system: System, method: str, form: Parameterisation, several_series: bool, censored: list[str]
    ) -> None:
        self.system = system = system.grouped
        self.symbols = Symbols(system, several_series)
        self.path = _writer(self.symbols, form)
        fixed, adaptive = (GroupedRk4, GroupedAdaptive) if system.groups else (Rk4, Adaptive)
        self.solve: Solve = (fixed if method == "rk4" else adaptive)(self.path, method)
        self.columns = [
            Column(self.symbols, name, any(cell in censored for cell in system.cells_of(name)))
            for name in system.observations
        ]

    @classmethod
    def of(cls, problem: Problem) -> "Parts":
        data, method = problem.data, problem.stepping.method
        censored = [name for name, limits in data.limits.items() if np.isfinite(limits).any()]
        return cls(problem.system, method, problem.parameterisation, data.n_series > 1, censored)

    @cached_property
    def known(self) -> list[str]:
        """The constants and scales that the program reads as data."""
        system = self.system
        trees = [*system.initial.values(), *system.reported.values(), *system.rates, *system.observing]
        trees += system.jumps
        for prior in system.parameters.values():
            trees += [tree for tree in (*prior.arguments, prior.lower, prior.upper) if tree]
        if system.noise:
            trees += [*system.noise.sizes.values(), *[memory(system.noise)] * bool(system.flows)]
        return [name for name in self.symbols.fixed(trees) if name not in system.parameters]

    def functions(self) -> list[str]:
        readers = [state_reader(self.symbols), *(column.reader for column in self.columns)]
        return [
            *self.solve.jumps.definitions(),
            *self.solve.definition(),
            *(line for reader in readers for line in ("", *reader.definition())),
        ]

    def declare(self, name: str) -> Declaration:
        """A parameter, constant or scale, which has a column for each series if it differs by series."""
        if name in self.symbols.per_series:
            return self._by_columns(name, self.symbols.value(name), "n_series")
        size = self.symbols.size(name)
        return Declaration(KINDS[len(size)], self.symbols.value(name), size)

    def _by_columns(self, name: str, variable: str, width: str) -> Declaration:
        size = self.symbols.size(name)
        return Declaration("matrix" if size else "row_vector", variable, (*size, width))

    def shared_data(self) -> list[Declaration]:
        starting = self.system.mentioned(*self.system.initial.values())
        held = [name for name in self.system.covariates if name in starting]
        return [
            Declaration("int", "n_series", lower=1, upper=None if self.symbols.several_series else 1),
            *map(self.declare, self.known),
            *scale_declarations(self.symbols),
            *self.solve.settings(),
            *[Declaration("real", "start_time")] * (TIME_NAME in starting),
            *(self._by_columns(name, self.symbols.of("opening", name), "n_series") for name in held),
        ]

    def grid_data(self, p: str) -> list[Declaration]:
        """The steps that the solver takes and the points that are read off them, under the prefix p."""
        system, points = self.system, (f"{p}n_points",)
        intervals = [
            Declaration("int", f"{p}n_intervals", lower=1, note="of process noise"),
            Declaration("vector", f"{p}span", (f"{p}n_intervals",), lower=0),
        ]
        interval = Declaration("int", f"{p}point_interval", points, note="whose noise led up to each point")
        return [
            *self.solve.grid(p),
            *intervals * bool(system.noise),
            Declaration("int", points[0], lower=1, note="every time of the first series, then of the second"),
            Declaration("int", f"{p}slot", points, note="each point's column in the path"),
            Declaration("int", f"{p}point_series", points),
            *[interval] * bool(system.noisy_flows),
            Declaration("row_vector", f"{p}point_time", points),
            *(self._by_columns(x, p + self.symbols.of("points", x), points[0]) for x in system.covariates),
            *(item for column in self.columns for item in column.point_declarations(p)),
        ]

    def noise_declarations(self, p: str, width: str) -> list[str]:
        count = len(self.system.noisy_flows)
        return [f"matrix[{count}, {width}] {p}noises;  // on each noisy flow's log rate"] * bool(count)

    def noise_at_points(self, p: str, source: str) -> list[str]:
        return [
            f"{p}noises[{row}] = to_row_vector({self.symbols.of(source, flow.name)})[{p}point_interval];"
            for row, flow in enumerate(self.system.noisy_flows, 1)
        ]

    def future_declarations(self, width: str) -> list[str]:
        lines = [
            f"matrix[{self.system.count(self.system.recorded)}, {width}] future_states;",
            *self.noise_declarations(FUTURE, width),
        ]
        for column in self.columns:
            lines += [
                f"row_vector[{column.width(width)}] {column.of('forecast')};  // with all noise",
                f"row_vector[{column.width(width)}] {column.of('expected')};  // with process noise alone",
                f"row_vector[{column.width(width)}] {column.of('trend')};  // with no new noise",
            ]
        return lines

    def future(self, start: str, before: str, fresh: str) -> list[str]:
        """Continue from the states `start`. `before` has a row of last noise for each noisy flow."""
        of, shape, lines = self.symbols.of, f"{FUTURE}n_intervals, n_series", []
        for row, name in enumerate(self.path.noisy, 1):
            normals, zeros = of("normals", name), f"rep_matrix(0, {shape})"
            lines += [
                f"matrix[{shape}] {normals} = to_matrix(gaussians_rng({FUTURE}n_intervals * n_series), {shape});",
                f"matrix[{shape}] {of('drawn', name)} = {self.path.future_noise(row, normals, before, fresh)};",
                f"matrix[{shape}] {of('quiet', name)} = {self.path.future_noise(row, zeros, before, fresh)};",
            ]
        drawn, calm = ([of(prefix, name) for name in self.path.noisy] for prefix in ("drawn", "quiet"))
        kind = f"matrix[{self.path.rows}, ({FUTURE}n_steps + 1) * n_series]"
        lines += [
            f"{kind} onward = {self.solve.call(FUTURE, start, drawn)};",
            f"{kind} calm = {self.solve.call(FUTURE, start, calm) if calm else 'onward'};",
            f"future_states = {state_reader(self.symbols).call('onward', FUTURE)};",
            *self.noise_at_points(FUTURE, "drawn"),
        ]
        for column in self.columns:
            lines += column.fill("onward", FUTURE, "expected", "forecast") + column.fill(
                "calm", FUTURE, "trend"
            )
        return lines
