"""MAP and MLE by multi-start L-BFGS, and starts for chains."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize

from bnode_stan.arrays import Floats
from bnode_stan.errors import InputError
from bnode_stan.samplers.draws import Draws
from bnode_stan.samplers.runner import Progress
from bnode_stan.samplers.settings import Optimise
from bnode_stan.samplers.target import Target
from bnode_stan.samplers.threads import Workers
from bnode_stan.samplers.units import Groups, Objective, natural_units


@dataclass(frozen=True)
class Optimum:
    """Where one start ended. A start that failed at once has the value -inf."""

    position: Floats
    value: float
    converged: bool
    failures: int
    evaluations: int


@dataclass(frozen=True)
class Optima:
    """The end of every start, the best first."""

    ends: list[Optimum]

    def draws(self, count: int = 1) -> Draws:
        """The best point as one draw of one chain, whatever the count. Its `lp` is the objective."""
        best = self.ends[0]
        problem = f"None of the {len(self.ends)} starts met the optimiser's tolerance. Allow more iterations."
        return Draws(
            positions=best.position[None, None],
            statistics={"lp": np.array([[best.value]])},
            failures=sum(end.failures for end in self.ends),
            evaluations=sum(end.evaluations for end in self.ends),
            problems=() if any(end.converged for end in self.ends) else (problem,),
        )


def optimise(
    target: Target,
    settings: Optimise,
    starts: Floats,
    workers: Workers,
    progress: Callable[[Progress], None] | None = None,
) -> Optima:
    """Maximise from each of the (count, size) starts. Neither objective has the Jacobian."""
    if settings.objective == "mle" and not target.has_parts:
        raise InputError(
            "mle needs the likelihood apart from the prior, and this program has one density. Use map."
        )
    left_out = target.base_gradient if settings.objective == "mle" else target.log_jacobian_gradient

    def objective(position: Floats) -> tuple[float, Floats]:
        value, gradient = target.log_density_gradient(position)
        if value == -math.inf:
            return value, gradient
        surplus, surplus_gradient = left_out(position)
        return value - surplus if surplus > -math.inf else surplus, gradient - surplus_gradient

    return _climb_all(objective, settings, starts, target.groups, workers, progress)


def best_starts(target: Target, candidates: Floats, chains: int, workers: Workers) -> Floats:
    """The highest `chains` points after a short climb of the sampled density from each candidate."""
    settings = Optimise(iterations=100, tolerance=0.01)
    ends = _climb_all(target.log_density_gradient, settings, candidates, target.groups, workers, None).ends
    return np.resize([end.position for end in ends if end.value > -math.inf], (chains, target.size))


def random_starts(target: Target, wanted: int, rng: Generator) -> Floats:
    """Points with a finite density: uniform on (−2, 2) like Stan's, and nearer to 0 as tries fail."""
    starts = []
    for attempt in range(100 * wanted):
        position = rng.uniform(-2, 2, target.size) * 0.01 ** (attempt / (100 * wanted))
        if target.log_density_gradient(position)[0] > -math.inf:
            starts.append(position)
        if len(starts) == wanted:
            break
    if not starts:
        raise InputError(
            f"The density is zero, or the solve fails, at all of {100 * wanted} random starts. "
            "Give starts, or bound the parameters to where the model is defined."
        )
    return np.resize(starts, (wanted, target.size))


def _climb_all(
    objective: Objective,
    settings: Optimise,
    starts: Floats,
    groups: Groups,
    workers: Workers,
    progress: Callable[[Progress], None] | None,
) -> Optima:
    finished = count(1)

    def climbing(start: Floats) -> Optimum:
        end = climb(objective, settings, start, groups)
        if progress:
            progress(Progress("optimising", next(finished), len(starts)))
        return end

    ends = sorted(workers.share(climbing, list(starts)), key=lambda end: -end.value)
    if ends[0].value == -math.inf:
        raise InputError("The density is zero, or the solve fails, at every start. Give other starts.")
    return Optima(ends)


def climb(objective: Objective, settings: Optimise, position: Floats, groups: Groups = None) -> Optimum:
    """L-BFGS, restarted until it gains nothing, since a failure or a kink can stop it early.

    Each search runs in the natural units of the place where it begins, which `groups` help to measure.
    """
    value = objective(position)[0]
    failures, evaluations = int(value == -math.inf), 1

    def loss(scaled: Floats, units: Floats) -> tuple[float, Floats]:
        nonlocal position, value, failures, evaluations
        trial = scaled * units
        trial_value, gradient = objective(trial)
        evaluations += 1
        if trial_value > value:
            position, value = trial, trial_value
        if trial_value > -math.inf:
            return -trial_value, -gradient * units
        failures += 1
        # The line search gives up at infinity, but backs away from a finite loss.
        return -value + abs(value) + 1, np.zeros_like(trial)

    search = partial(minimize, loss, jac=True, method="L-BFGS-B")
    remaining, settled = settings.iterations, False
    while remaining > 0 and value > -math.inf:
        before, earlier_failures = value, failures
        with np.errstate(over="ignore", invalid="ignore"):
            units = natural_units(objective, position, groups)
            units = np.ones(len(position)) if units is None else units
            options = {"maxiter": remaining, "ftol": 1e-11, "gtol": 1e-7, "maxcor": 20}
            result = search(position / units, (units,), options=options)
            foreseen_gain = 0.5 * result.jac @ result.hess_inv.dot(result.jac)
        remaining -= max(result.nit, 1)
        # SciPy also reports success when it is only pressed against a region of failures.
        stopped = foreseen_gain < settings.tolerance or (result.success and failures == earlier_failures)
        if value - before < settings.tolerance:
            return Optimum(position, value, bool(settled or stopped), failures, evaluations)
        settled = stopped
    return Optimum(position, value, False, failures, evaluations)
