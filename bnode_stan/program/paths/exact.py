"""The path of a system with no process noise, and the hooks through which other parameterisations add to it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bnode_stan.engines.blocks import Declaration, braced
from bnode_stan.model.system import System
from bnode_stan.problem.problem import Problem
from bnode_stan.problem.sketch import Sketch
from bnode_stan.program.cells import CellDialect
from bnode_stan.program.expressions import Dialect
from bnode_stan.program.networks import scaled_layers, weight_declarations
from bnode_stan.program.symbols import Symbols

FUTURE = "future_"  # the prefix of the data that describe a forecast's steps
Solved = Callable[[str, list[str]], str]
"""From Stan text for the starts and for each noise, the text of the path that they give on the fit's steps."""


@dataclass(frozen=True)
class ExactPath:
    """Writes all that a program says about how its path is found. A hook that returns nothing adds nothing."""

    symbols: Symbols

    in_segments = False  # whether each interval of the noise is solved by itself, as a column of its own
    reads_states = False  # whether `before_step` reads the states and the time

    @property
    def system(self) -> System:
        return self.symbols.system

    @property
    def noisy(self) -> list[str]:
        """The states or flows that take process noise."""
        return list(self.system.noise.sizes) if self.system.noise else []

    @property
    def by_series(self) -> CellDialect:
        return CellDialect(self.symbols, "n_series")

    def noise_size(self, name: str) -> str:
        assert self.system.noise is not None
        return Dialect(self.symbols, None).text(self.system.noise.sizes[name], 3)

    def layers(self, *left_out: str) -> list[str]:
        chosen = [network for network in self.system.networks if network.name not in left_out]
        return [line for network in chosen for line in scaled_layers(self.symbols, network)]

    def initial(self) -> list[str]:
        """Declare `initial`, with a row for each state and a column for each series."""
        trees, of = list(self.system.initial.values()), self.symbols.of
        used = self.system.mentioned(*trees)
        held = ["row_vector[n_series] t = rep_row_vector(start_time, n_series);"] * ("t" in used)
        dialect, shapes = self.by_series, list(map(self.symbols.groups.shape, self.system.states))
        held += [dialect.declared("u", x, of("opening", x)) for x in self.system.covariates if x in used]
        held += dialect.networks(trees)
        declared = f"matrix[{self.system.count(self.system.states)}, n_series] initial"
        value = dialect.stacked([(dialect.filled(x, s), s) for x, s in zip(trees, shapes, strict=True)])
        if not held:
            return [f"{declared} = {value};"]
        return [f"{declared};", *braced("", [*held, f"initial = {value};"])]

    # Hooks into the fit's program.

    def data(self, fitting: bool) -> list[Declaration]:
        """Further data, of the fit's program or of the forecast's."""
        return []

    def values(self, problem: Problem) -> dict[str, Any]:
        """The values of those data."""
        return {}

    def parameters(self) -> list[Declaration]:
        """The networks' weights, a declaration for each layer, and then the path's own unknowns."""
        return weight_declarations(self.symbols)

    def guess(self, problem: Problem, sketch: Sketch) -> dict[str, Any]:
        """Values of the path's unknowns that put it near the data."""
        return {}

    def series_of(self, problem: Problem) -> dict[str, Any]:
        """For each of the path's unknowns, the number of the series that each of its columns belongs to."""
        return {}

    def transformed(self) -> list[str]:
        """The transformed parameters."""
        return []

    def priors(self) -> list[str]:
        """Terms of the density that need no solve."""
        return []

    def path(self, solved: Solved, slots: str) -> list[str]:
        """Declare `path`, which has `slots` columns, and the process noise that it took."""
        return [
            *self.layers(),
            *self.initial(),
            f"matrix[{self.rows}, {slots}] path = {solved('initial', [])};",
        ]

    def path_priors(self) -> list[str]:
        """Terms of the density that need `path`."""
        return []

    def future_noise(self, row: int, normals: str, before: str, fresh: str) -> str:
        """A forecast's noise in one row of `noisy`, from standard normals.

        `before` has the last noise that each row took, unless `fresh` is true and the path begins here.
        """
        raise NotImplementedError

    # Hooks into the solver.

    @property
    def rows(self) -> int:
        """How many rows `solve` returns."""
        return self.system.count([*self.system.states, *(x.incidence for x in self.system.counted_flows)])

    def arguments(self, prefix: str) -> dict[str, str]:
        """Further arguments of `solve`: from each declaration to what is passed on the grid with the prefix."""
        return {}

    def before_step(self, dialect: Dialect, at: str, record: str) -> list[str]:
        """Lines that begin step k. `at` indexes the noise, and `record` formats a store to one of the rows."""
        return []

    def after_step(self, at: str, step: str) -> list[str]:
        """Lines that end the given step."""
        return []
