"""A system bound to a data set and its scales: all that decides a Stan program and its data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bnode_stan.arrays import Floats, nearest
from bnode_stan.data.frame import SERIES
from bnode_stan.errors import InputError
from bnode_stan.model.expressions import Shape, evaluate, names
from bnode_stan.model.process_noise import NOISE_STEP
from bnode_stan.model.system import TIME_NAME, System
from bnode_stan.problem.dataset import Dataset
from bnode_stan.problem.forcing import CASES, MAX_STEPS, Forcing, forcing
from bnode_stan.problem.parameterisation import Parameterisation, plain
from bnode_stan.problem.scales import Scales, medians

USUAL_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Stepping:
    """How the ODE is solved."""

    method: str  # rk4, rk45 or bdf
    step: float  # the longest that rk4 takes
    tolerance: float = USUAL_TOLERANCE
    max_steps: int = 10_000  # between two times, for the adaptive solvers
    floor: float = 1.0  # on their absolute tolerance, for states far smaller than the data and the starts
    stand_in: bool = False  # whether fixed steps replace rk45 only because their gradient is cheaper

    def __post_init__(self) -> None:
        # The method is written into Stan text, and may come from a stranger's file.
        if self.method not in ("rk4", "rk45", "bdf") or not self.step > 0:
            raise InputError(f"There is no solver {self.method!r:.40} with a step of {self.step!r:.40}.")

    @property
    def adaptive(self) -> bool:
        return self.method != "rk4"


@dataclass(frozen=True)
class Problem:
    """`power` is one over the temperature. `followed` replaces the default `forcing`."""

    system: System
    data: Dataset
    scales: Scales
    stepping: Stepping
    parameterisation: Parameterisation
    power: float = 1.0
    followed: Forcing | None = None

    @cached_property
    def known(self) -> dict[str, Any]:
        return self.system.constants | self.scales

    def plain(self) -> "Problem":
        """The same posterior, with no change of variables."""
        return replace(self, parameterisation=plain(self.system))

    @cached_property
    def knots(self) -> Floats:
        """The ends of the intervals of process noise over the data."""
        return self.knots_between(self.data.start, self.data.points.numbers, backward=True)

    def knots_between(self, start: float, times: Floats, *, backward: bool) -> Floats:
        """The ends of the noise's intervals: whole steps back from the last time, or on from the start.

        A knot near a time moves onto it, so that months and rounded times need no extra steps.
        """
        if not self.system.noise:
            return np.empty(0)
        step = self.known[NOISE_STEP.text]
        end = float(times[-1])
        count = max(math.ceil((end - start) / step - (0.5 if backward else 0.05)), 1)
        if count > MAX_STEPS:
            raise InputError(
                f"Process noise would need {count:,} intervals. Check t0, or raise process_noise.step."
            )
        inner = end - step * np.arange(count - 1, 0, -1) if backward else start + step * np.arange(1, count)
        near = times[nearest(times, inner)]
        snapped = np.where(np.abs(near - inner) < 0.3 * step, near, inner)
        return np.append(snapped[(snapped > start) & (snapped < end)], end)

    def stepped(self, **changes: Any) -> "Problem":
        return replace(self, stepping=replace(self.stepping, **changes))

    @cached_property
    def forcing(self) -> Forcing:
        """The terms in t that steps must follow: unless others are `followed`, over the middle of the priors."""
        return self.followed or self.forcing_at({})

    def forcing_at(self, draws: Mapping[str, Floats]) -> Forcing:
        """For draws of the parameters, under the model's names. Any that is missing takes the middle of its prior."""
        system, rng = self.system, np.random.default_rng(0)
        used = system.mentioned(*system.rates)
        if TIME_NAME not in used:
            return Forcing()
        found = {name: np.asarray(x) for name, x in self.known.items() if np.ndim(x)}
        for name, covariate in self.data.covariates.items():
            found[name] = rng.permutation(np.unique(np.concatenate([x for _, x in covariate.changes])))
        levels = np.linspace(0.1, 0.9, CASES)[:, None]
        usual = system.prior_quantiles(lambda x: rng.permutation(levels) if x in used else levels, self.known)
        found |= {name: draws.get(name, usual[name]) for name in system.parameters if name in used}
        cases = {name: x.ravel()[np.linspace(0, x.size - 1, CASES).astype(int)] for name, x in found.items()}
        return forcing(system, self.known, cases)

    def dimensions_of(self, parameter: str) -> Shape:
        return (SERIES,) if self.data.n_series > 1 and parameter in self.system.per_series else ()

    def shape_of(self, parameter: str) -> tuple[int, ...]:
        sizes = {SERIES: self.data.n_series}
        return tuple(sizes[along] for along in self.dimensions_of(parameter))

    def log_prior_mass(self, parameter: str) -> float:
        """The log of the share of its prior that the parameter's bounds leave."""
        each = self.system.parameters[parameter].log_mass(self.known)
        return float(np.broadcast_to(each, self.shape_of(parameter)).sum())

    @cached_property
    def smallest(self) -> float:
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
