"""The pieces of Stan text that the fitting and forecasting programs share."""

from dataclasses import dataclass
from functools import cached_property

from bnode_stan.model.expressions import Expression
from bnode_stan.model.process_noise import memory
from bnode_stan.model.structure import whitened_network
from bnode_stan.model.system import Network, System
from bnode_stan.program.blocks import braced
from bnode_stan.program.centring import UNCENTRED, Centring
from bnode_stan.program.expressions import Dialect
from bnode_stan.program.networks import network_values, scale_declarations, scaled_layers
from bnode_stan.program.observations import Column, state_reader
from bnode_stan.program.solvers import Solve
from bnode_stan.program.symbols import Symbols

FUTURE = "future_"


@dataclass(frozen=True)
class Parts:
    """A system, with all else that shapes its program's text."""

    system: System
    method: str
    several_series: bool = False
    centring: Centring = UNCENTRED
    censored: frozenset[str] = frozenset()
    whiten: bool = True
    projected: bool = False

    @cached_property
    def whitened(self) -> Network | None:
        return whitened_network(self.system) if self.whiten else None

    @cached_property
    def symbols(self) -> Symbols:
        return Symbols(self.system, self.several_series)

    @cached_property
    def solve(self) -> Solve:
        return Solve(self.symbols, self.method, self.several_series or self.system.segmented, self.centring)

    @cached_property
    def columns(self) -> list[Column]:
        return [Column(self.symbols, name, name in self.censored) for name in self.system.observations]

    @property
    def scalar(self) -> Dialect:
        return Dialect(self.symbols, None)

    @property
    def by_series(self) -> Dialect:
        return Dialect(self.symbols, "n_series")

    @property
    def keep(self) -> Expression:
        assert self.system.noise is not None
        return memory(self.system.noise)

    @cached_property
    def known(self) -> list[str]:
        """The constants and scales that the program reads as data."""
        system = self.system
        trees = [*system.initial.values(), *system.reported.values(), *self.solve.trees]
        trees += [tree for seen in system.observations.values() for tree in seen.arguments.values()]
        for prior in system.parameters.values():
            trees += [tree for tree in (*prior.arguments, prior.lower, prior.upper) if tree]
        if system.noise:
            trees += [*system.noise.sizes.values(), *[self.keep] * bool(system.flows)]
        return [name for name in self.symbols.fixed(trees) if name not in system.parameters]

    def functions(self) -> list[str]:
        readers = [state_reader(self.symbols), *(column.reader for column in self.columns)]
        return [
            *self.solve.definition(),
            *(line for reader in readers for line in ("", *reader.definition())),
        ]

    def declare(self, name: str, bounds: str = "") -> str:
        kind = f"row_vector{bounds}[n_series]" if name in self.symbols.per_series else f"real{bounds}"
        return f"{kind} {self.symbols.value(name)};"

    def shared_data(self) -> list[str]:
        count = "int<lower=1> n_series;" if self.several_series else "int<lower=1, upper=1> n_series;"
        lines = [count, *map(self.declare, self.known), *scale_declarations(self.symbols)]
        if self.system.segmented:
            n = len(self.system.states)
            lines.append(f"vector<lower=0>[{n}] state_unit;  // process noise is measured in these")
        if self.method != "rk4":
            lines += ["array[2] real<lower=0> tolerance;  // relative, absolute", "int<lower=1> max_steps;"]
        starting = self.system.mentioned(*self.system.initial.values())
        lines += ["real start_time;"] * ("t" in starting)
        held = [name for name in self.system.covariates if name in starting]
        return lines + [f"row_vector[n_series] {self.symbols.of('opening', name)};" for name in held]

    def grid_data(self, p: str) -> list[str]:
        """The steps that the solver takes and the points that are read off them, under the prefix p."""
        of, system = self.symbols.of, self.system
        lines = [
            f"int<lower=1> {p}n_steps;",
            f"int<lower=1> {p}n_columns;  // series, or their segments, which advance together",
            f"matrix[{p}n_steps + 1, {p}n_columns] {p}clock;  // the time before each step, and after the last",
            *(f"matrix[{p}n_steps, {p}n_columns] {p}{of('steps', name)};" for name in system.covariates),
            f"array[{p}n_columns] int {p}column_series;",
        ]
        if system.noise:
            lines += [
                f"int<lower=1> {p}n_intervals;  // of process noise",
                f"vector<lower=0>[{p}n_intervals] {p}span;",
                f"array[{p}n_steps] int {p}event;  // the interval whose noise acts at each step, or 0",
            ]
        if self.method != "rk4":
            lines += [f"int<lower=0> {p}n_pieces;", f"array[{p}n_pieces, 3] int {p}pieces;"]
        return [
            *lines,
            f"int<lower=1> {p}n_points;  // every time of the first series, then of the second, and so on",
            f"array[{p}n_points] int {p}slot;  // each point's column in the path",
            f"array[{p}n_points] int {p}point_series;",
            *[f"array[{p}n_points] int {p}point_interval;  // whose noise led up to it"]
            * bool(system.noisy_flows),
            f"row_vector[{p}n_points] {p}point_time;",
            *(f"row_vector[{p}n_points] {p}{of('points', name)};" for name in system.covariates),
            *(line for column in self.columns for line in column.point_declarations(p)),
        ]

    def layers(self, *left_out: str) -> list[str]:
        chosen = [network for network in self.system.networks if network.name not in left_out]
        return [line for network in chosen for line in scaled_layers(self.symbols, network)]

    def initial(self) -> list[str]:
        """Declare `initial`, with a row for each state and a column for each series."""
        trees, of = list(self.system.initial.values()), self.symbols.of
        used = self.system.mentioned(*trees)
        held = ["row_vector[n_series] t = rep_row_vector(start_time, n_series);"] * ("t" in used)
        held += [
            f"row_vector[n_series] {of('u', name)} = {of('opening', name)};"
            for name in self.system.covariates
            if name in used
        ]
        held += network_values(self.by_series, trees)
        declared = f"matrix[{len(trees)}, n_series] initial"
        value = f"[{', '.join(map(self.by_series.full, trees))}]"
        if not held:
            return [f"{declared} = {value};"]
        return [f"{declared};", *braced("", [*held, f"initial = {value};"])]

    def noise_size(self, name: str) -> str:
        assert self.system.noise is not None
        return self.scalar.text(self.system.noise.sizes[name], 3)

    def autoregression(self, flow: str, prefix: str, z: str, before: str, fresh: str) -> str:
        size, keep = self.noise_size(flow), self.scalar.text(self.keep)
        return f"autoregression({prefix}n_intervals, n_series, {z}, {before}, {fresh}, {size}, {keep})"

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
            f"matrix[{len(self.system.reported)}, {width}] future_states;",
            *self.noise_declarations(FUTURE, width),
        ]
        for column in self.columns:
            lines += [
                f"row_vector[{width}] {column.of('forecast')};  // with all noise",
                f"row_vector[{width}] {column.of('expected')};  // with process noise alone",
                f"row_vector[{width}] {column.of('trend')};  // with no new noise",
            ]
        return lines

    def future(self, start: str, before: str, fresh: str) -> list[str]:
        """Continue from the states `start`. `before` has a row of last noise for each noisy flow."""
        shape = f"{FUTURE}n_intervals, n_series"
        of, zeros = self.symbols.of, f"rep_matrix(0, {shape})"
        lines = []
        for row, name in enumerate(self.solve.noisy, 1):
            normals = of("normals", name)
            if self.system.segmented:
                sd = f"{self.noise_size(name)} * state_unit[{row}] * sqrt({FUTURE}span)"
                noisy, quiet = f"rep_matrix({sd}, n_series) .* {normals}", zeros
            else:
                noisy, quiet = (
                    self.autoregression(name, FUTURE, z, f"{before}[{row}]", fresh) for z in (normals, zeros)
                )
            lines += [
                f"matrix[{shape}] {normals} = to_matrix(gaussians_rng({FUTURE}n_intervals * n_series), {shape});",
                f"matrix[{shape}] {of('drawn', name)} = {noisy};",
                f"matrix[{shape}] {of('quiet', name)} = {quiet};",
            ]
        drawn, calm = ([of(prefix, name) for name in self.solve.noisy] for prefix in ("drawn", "quiet"))
        kind = f"matrix[{self.solve.rows}, ({FUTURE}n_steps + 1) * n_series]"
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
