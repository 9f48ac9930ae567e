"""A system bound to a data set and its scales: the source of every Stan program and its data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.errors import InputError
from bnode_stan.model.expressions import evaluate, names
from bnode_stan.model.process_noise import NOISE_STEP
from bnode_stan.model.system import PACE, TIME_NAME, System, scale
from bnode_stan.problem.dataset import Dataset, Points, time_text
from bnode_stan.problem.forcing import CASES, Forcing, forcing
from bnode_stan.problem.scales import Scales, medians
from bnode_stan.problem.sketch import Sketch
from bnode_stan.program.centring import UNCENTRED, Centring
from bnode_stan.program.fit import fit_text
from bnode_stan.program.forecast import forecast_text
from bnode_stan.program.grid import Grid, noise_knots
from bnode_stan.program.networks import SCALE_KINDS
from bnode_stan.program.parts import FUTURE, Parts

# With fewer intervals, or a smaller count in one, the data do not pin the noise down.
_CENTRE_FROM, _CENTRE_COUNT = 4, 5


@dataclass(frozen=True)
class Stepping:
    """How the ODE is solved."""

    method: str  # rk4, rk45 or bdf
    step: float  # the longest that rk4 takes
    tolerance: float = 1e-6
    max_steps: int = 10_000  # between two times, for the adaptive solvers
    floor: float = 1.0  # on their absolute tolerance, for states far smaller than the data and the starts

    def __post_init__(self) -> None:
        # The method is written into Stan text, and may come from a stranger's file.
        if self.method not in ("rk4", "rk45", "bdf") or not self.step > 0:
            raise InputError(f"There is no solver {self.method!r:.40} with a step of {self.step!r:.40}.")


@dataclass(frozen=True)
class Problem:
    system: System
    data: Dataset
    scales: Scales
    stepping: Stepping
    power: float = 1.0
    may_centre: bool = True
    whiten: bool = True
    basis: Floats | None = None  # see `projection`
    followed: Forcing | None = None  # see `forcing`

    @property
    def known(self) -> dict[str, Any]:
        return self.system.constants | self.scales

    def stepped(self, **changes: Any) -> "Problem":
        return replace(self, stepping=replace(self.stepping, **changes))

    @cached_property
    def parts(self) -> Parts:
        censored = frozenset(name for name, limits in self.data.limits.items() if np.isfinite(limits).any())
        several, projected = self.data.n_series > 1, self.basis is not None
        return Parts(
            self.system, self.stepping.method, several, self.centring, censored, self.whiten, projected
        )

    @cached_property
    def forcing(self) -> Forcing:
        """The terms in t that steps must follow: unless others are `followed`, over the middle of the priors."""
        return self.followed or self.forcing_at({})

    def forcing_at(self, draws: Mapping[str, Floats]) -> Forcing:
        """For draws of the parameters, under their Stan names."""
        system, rng = self.system, np.random.default_rng(0)
        used = system.mentioned(*self.parts.solve.trees)
        if TIME_NAME not in used:
            return Forcing()
        found = {name: np.asarray(x) for name, x in self.known.items() if np.ndim(x)}
        for name, covariate in self.data.covariates.items():
            found[name] = rng.permutation(np.unique(np.concatenate([x for _, x in covariate.changes])))
        for name in (name for name in system.parameters if name in used):
            if (stan := self.parts.symbols.value(name)) in draws:
                found[name] = draws[stan]
            else:
                levels = rng.permutation(np.linspace(0.1, 0.9, CASES))
                found[name] = system.parameters[name].quantile(levels[:, None], self.known)
        cases = {name: x.ravel()[np.linspace(0, x.size - 1, CASES).astype(int)] for name, x in found.items()}
        return forcing(system, self.known, cases)

    def following(self, draws: Mapping[str, Floats]) -> "Problem":
        """This problem if its steps follow the terms in t at these draws, or else one whose steps do."""
        wanted, data = self.forcing_at(draws), self.data
        if not wanted.outruns(self._grid(self.parts, data.start, data.points, self.knots).edges):
            return self
        return replace(self, followed=replace(wanted, moving=self.forcing.moving + wanted.moving))

    @cached_property
    def knots(self) -> Any:
        return self._knots(self.data.start, self.data.points, backward=True)

    def _knots(self, start: float, points: Points, *, backward: bool) -> Any:
        if not self.system.noise:
            return np.empty(0)
        return noise_knots(start, points.numbers, self.known[NOISE_STEP.text], backward=backward)

    @cached_property
    def centring(self) -> Centring:
        """A long series of counts pins down the flow that it shows. Other data pin down every flow."""
        flows = self.system.noisy_flows
        blank = any(np.isnan(values).all() for values in self.data.values.values())  # as in a simulation
        if not (flows and self.may_centre) or blank:
            return UNCENTRED
        shown = {
            column: names(seen.centre) for column, seen in self.system.observations.items() if seen.counts
        }
        pairs = [(flow, column) for flow in flows for column in shown if flow.incidence in shown[column]]
        pairs += [(flow, column) for flow in flows for column in shown if flow.target in shown[column]]
        pairs += [(flows[0], column) for column in shown]
        if not pairs:
            return Centring(tuple(flows))
        flow, column = pairs[0]
        enough = self.pinned(column).sum() >= _CENTRE_FROM * self.data.n_series
        return Centring((flow,), column) if enough else UNCENTRED

    def amounts(self, column: str) -> Floats:
        """About what the column counts in each interval of the noise: (intervals, series)."""
        data = self.data
        periods = np.diff(np.append(data.start, self.knots)) / data.clock.spacing.length
        smooth = Sketch(self.system, data).positive(column)
        return np.array([np.interp(self.knots, data.points.numbers, row) * periods for row in smooth]).T

    def pinned(self, column: str) -> Floats:
        return (self.amounts(column) >= _CENTRE_COUNT).astype(float)

    def fit_program(self, *, generate: bool = False, horizon: int = 0, jacobians: bool = True) -> StanProgram:
        system, data, of = self.system, self.data, self.parts.symbols.of
        if system.noise and data.points.numbers[-1] <= data.start:
            raise InputError("Process noise needs data at two times or more. Add data, or turn it off.")
        grid = self._grid(self.parts, data.start, data.points, self.knots, segments=system.segmented)
        values = self._shared(self.parts) | grid.data(self.known)
        values |= self._future(self.parts, data.points.numbers[-1], data.future(system, horizon or 1))
        for column, seen in system.observations.items():
            groups = (("nseen", "seen", "y", data.values), ("nbelow", "below", "limit", data.limits))
            for count, points, numbers, table in groups:
                flat = table[column].ravel()
                where = np.flatnonzero(np.isfinite(flat))
                values[of(count, column)], values[of(points, column)] = len(where), where + 1
                values[of(numbers, column)] = np.ceil(flat[where]).astype(int) if seen.counts else flat[where]
            if seen.family == "binomial":
                self._check_trials(column, values[of("trials", column)])
        if system.segmented:
            for kind in ("centre", "spread"):
                values[f"state_{kind}"] = [self.scales[scale(kind, state).text] for state in system.states]
        if counted := self.centring.column:
            values["pinned"] = self.pinned(counted)
        if self.basis is not None:
            values |= {"n_basis": self.basis.shape[1], "basis": self.basis}
        values["log_prior_mass"] = sum(map(self.log_prior_mass, system.parameters))
        switches = {
            "free_power": False,
            "jacobians": jacobians,
            "generate": generate,
            "forecast": generate and horizon > 0,
        }
        values |= {name: int(on) for name, on in switches.items()}
        return _program(fit_text(self.parts), values | {"power": self.power, "report_likelihood": 0})

    def forecast_program(self, points: Points, *, from_start: bool = False) -> StanProgram:
        parts = replace(self.parts, centring=UNCENTRED)
        start = self.data.start if from_start else self.data.points.numbers[-1]
        values = self._shared(parts) | {"from_start": int(from_start)}
        values |= self._future(parts, start, points, backward=from_start)
        return _program(forecast_text(parts), values)

    def shape_of(self, parameter: str) -> tuple[int, ...]:
        return (self.data.n_series,) if parameter in self.parts.symbols.per_series else ()

    def log_prior_mass(self, parameter: str) -> float:
        """The log of the share of its prior that the parameter's bounds leave."""
        each = self.system.parameters[parameter].log_mass(self.known)
        return float(np.broadcast_to(each, self.shape_of(parameter)).sum())

    def _check_trials(self, column: str, trials: Any) -> None:
        over = np.argwhere(self.data.values[column] > trials.reshape(self.data.n_series, -1))
        if len(over):
            when = time_text(self.data.points.times, over[0][1])
            raise InputError(f'In column "{column}", the count at {when} is above the binomial\'s n.')

    def _future(
        self, parts: Parts, start: float, points: Points, *, backward: bool = False
    ) -> dict[str, Any]:
        grid = self._grid(parts, start, points, self._knots(start, points, backward=backward))
        return grid.data(self.known, FUTURE)

    def _grid(
        self, parts: Parts, start: float, points: Points, knots: Any, *, segments: bool = False
    ) -> Grid:
        data, step = self.data, self.stepping.step
        return Grid(parts, start, points, data.covariates, data.n_series, knots, step, self.forcing, segments)

    def _shared(self, parts: Parts) -> dict[str, Any]:
        system, data, symbols = self.system, self.data, parts.symbols
        values: dict[str, Any] = {symbols.value(name): self.known[name] for name in parts.known}
        for network in system.networks:
            for kind in SCALE_KINDS:
                values[symbols.of(kind, network.name)] = self.scales[scale(kind, network.name).text]
        if system.segmented:
            units = [scale("rate", state) / PACE for state in system.states]
            values["state_unit"] = [float(evaluate(unit, self.scales)) for unit in units]
        for name, covariate in data.covariates.items():
            opening = [covariate.at(series, np.array(data.start)) for series in range(data.n_series)]
            values[symbols.of("opening", name)] = np.array(opening)
        return values | {
            "n_series": data.n_series,
            "start_time": data.start,
            "tolerance": [
                self.stepping.tolerance,
                self.stepping.tolerance * self.stepping.floor * self._smallest,
            ],
            "max_steps": self.stepping.max_steps,
        }

    @cached_property
    def _smallest(self) -> float:
        """The size of the smallest quantity that must keep its digits, whatever the units."""
        sizes = [np.nanmax(np.abs(values), initial=0) for values in self.data.values.values()]
        logged = [column for column, seen in self.system.observations.items() if seen.family == "lognormal"]
        sizes += [np.nanmin(self.data.values[column], initial=1) for column in logged]
        usual = self.known | medians(self.system, self.known)
        starts = [tree for tree in self.system.initial.values() if names(tree) <= set(usual)]
        # The median of a very skewed prior says nothing of the start, so it counts only down to a point.
        sizes += [max(size, 1e-12) for tree in starts if (size := np.abs(evaluate(tree, usual)).max()) > 0]
        # Counts and logs of data tell apart values of a state that is dying out.
        relative = self.system.flows or any(
            seen.counts or seen.family == "lognormal" for seen in self.system.observations.values()
        )
        return float(min([1.0, *(size for size in sizes if size > 0)])) * (1e-3 if relative else 1)


def _program(code: str, values: dict[str, Any]) -> StanProgram:
    """The program with just the data that it declares."""
    block = code[code.index("\ndata {") : code.index("\nparameters {")]
    declared = re.findall(r"(\w+);", re.sub(r"//.*", "", block))
    return StanProgram(code, {name: values[name] for name in declared})
