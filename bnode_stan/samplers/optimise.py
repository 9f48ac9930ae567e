"""MAP and MLE by multi-start L-BFGS, and starts for chains."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize
from scipy.special import expit, logit

from bnode_stan.arrays import Floats, Mask
from bnode_stan.errors import InputError
from bnode_stan.samplers.draws import Draws
from bnode_stan.samplers.runner import Progress
from bnode_stan.samplers.settings import Optimise
from bnode_stan.samplers.target import Target
from bnode_stan.samplers.threads import Workers
from bnode_stan.samplers.units import Groups, Objective, natural_units

_EVALUATIONS = 3  # allowed for each iteration, which bounds the work of a start
_BOX, _EDGE = 10.0, 1e-7  # the width of a bounded parameter's range, and the share left out at each end
_ROUGH_ITERATIONS, _ROUGH_NATS = 100, 100.0
_SAME = 0.1  # nats between two maxima that count as one
_HOPS, _PATIENCE, _MOST_HOPS = 8, 32, 160  # at a time, without a gain, and in all
_FINISHED = 3
_REDRAWN = 0.4  # the share of the coordinates that a hop changes


@dataclass(frozen=True)
class Optimum:
    """Where one start ended. A start that failed at once has the value -inf."""

    position: Floats
    value: float
    converged: bool
    failures: int
    evaluations: int

    def after(self, earlier: "Optimum") -> "Optimum":
        """With the work of the climb that led to its start."""
        failures, evaluations = self.failures + earlier.failures, self.evaluations + earlier.evaluations
        return replace(self, failures=failures, evaluations=evaluations)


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
    rng: Generator | None = None,
) -> Optima:
    """Maximise from each of the (count, size) starts. Neither objective has the Jacobian.

    Given `rng`, only the best few climbs are finished. Before that, if the starts end at many heights, the
    search hops on from the best point.
    """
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

    climbs = partial(_climb_all, objective, target=target, workers=workers)
    if rng is None:
        return Optima(_highest_first(climbs(settings, starts, progress=progress)))
    rough = replace(settings, tolerance=max(settings.tolerance, _SAME))
    ends = _highest_first(climbs(rough, starts, progress=progress))
    idle = 0 if _is_rugged(ends) else _PATIENCE
    while idle < _PATIENCE and len(ends) < len(starts) + _MOST_HOPS:
        best = ends[0]
        ends = _highest_first(ends + climbs(rough, _hops(best.position, starts, target.boxed, rng)))
        idle = 0 if ends[0].value > best.value + _SAME else idle + _HOPS
        if progress:
            progress(Progress("optimising", len(ends), len(ends) + _PATIENCE - idle))
    for number, end in enumerate(ends):
        finished = climb(objective, settings, end.position, target.groups) if number < _FINISHED else None
        ends[number] = replace(end, converged=False) if finished is None else finished.after(end)
    return Optima(_highest_first(ends))


def _is_rugged(ends: list[Optimum]) -> bool:
    """Whether the starts ended at three heights or more, and under a third of them at the best."""
    heights = np.array([end.value for end in ends if end.value > -math.inf])
    return bool((np.diff(heights) < -_SAME).sum() >= 2 and (heights > heights[0] - _SAME).mean() < 1 / 3)


def _hops(best: Floats, starts: Floats, boxed: Mask | None, rng: Generator) -> Floats:
    """The best point, with some coordinates taken from the starts, and the others kept off their bounds."""
    others = np.take_along_axis(starts, rng.integers(len(starts), size=(_HOPS, len(best))), axis=0)
    kept = best if boxed is None else np.where(boxed, best.clip(-3, 3), best)
    return np.where(rng.random(others.shape) < _REDRAWN, others, kept)


def best_starts(target: Target, candidates: Floats, chains: int, workers: Workers) -> Floats:
    """The highest `chains` points after a short climb of the sampled density from each candidate."""
    settings = Optimise(iterations=100, tolerance=0.01)
    ends = _highest_first(_climb_all(target.log_density_gradient, settings, candidates, target, workers))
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
    target: Target,
    workers: Workers,
    progress: Callable[[Progress], None] | None = None,
) -> list[Optimum]:
    finished = count(1)

    def climbing(start: Floats) -> Optimum:
        end = climb(objective, settings, start, target.groups, target.boxed)
        if progress:
            progress(Progress("optimising", next(finished), len(starts)))
        return end

    return workers.share(climbing, list(starts))


def _highest_first(ends: list[Optimum]) -> list[Optimum]:
    ends = sorted(ends, key=lambda end: -end.value)
    if ends[0].value == -math.inf:
        raise InputError("The density is zero, or the solve fails, at every start. Give other starts.")
    return ends


def climb(
    objective: Objective,
    settings: Optimise,
    position: Floats,
    groups: Groups = None,
    boxed: Mask | None = None,
) -> Optimum:
    """L-BFGS, restarted until it gains nothing, since a failure or a kink can stop it early.

    Each search runs in the natural units of the place where it begins, which `groups` help to measure.
    A rough one comes first if any coordinates are `boxed`.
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
    remaining, allowed, settled = settings.iterations, 200 + _EVALUATIONS * settings.iterations, False
    if boxed is not None and boxed.any() and value > -math.inf:
        _search_box(partial(loss, units=np.ones(len(position))), position, boxed, remaining)
    while remaining > 0 and evaluations < allowed and value > -math.inf:
        before, earlier_failures = value, failures
        with np.errstate(over="ignore", invalid="ignore"):
            units = natural_units(objective, position, groups)
            units = np.ones(len(position)) if units is None else units
            options: dict[str, float] = {
                "maxiter": remaining,
                "maxfun": allowed - evaluations,
                "gtol": 1e-7,
                "maxcor": 20,
            }
            options["ftol"] = max(1e-4 * settings.tolerance / max(abs(value), 1), 1e-11)
            result = search(position / units, (units,), options=options)
            foreseen_gain = 0.5 * result.jac @ result.hess_inv.dot(result.jac)
        remaining -= max(result.nit, 1)
        # SciPy also reports success when it is only pressed against a region of failures.
        stopped = foreseen_gain < settings.tolerance or (result.success and failures == earlier_failures)
        if value - before < settings.tolerance:
            return Optimum(position, value, bool(settled or stopped), failures, evaluations)
        settled = stopped
    return Optimum(position, value, False, failures, evaluations)


def _search_box(loss: Objective, position: Floats, boxed: Mask, iterations: int) -> None:
    """Descend between the bounds themselves, as a long step in logits lands where every slope is zero.

    Losses far above the usual ones count by their logs, so that a wild start does not set the scale of the steps.
    """

    def within(point: Floats) -> tuple[float, Floats]:
        share = np.where(boxed, point / _BOX, 0.5)
        value, gradient = loss(np.where(boxed, logit(share), point))
        gradient = np.where(boxed, gradient / (_BOX * share * (1 - share)), gradient)
        return _ROUGH_NATS * math.asinh(value / _ROUGH_NATS), gradient / math.hypot(1, value / _ROUGH_NATS)

    bounds = [(_BOX * _EDGE, _BOX * (1 - _EDGE)) if each else (None, None) for each in boxed]
    start = np.where(boxed, _BOX * expit(position).clip(_EDGE, 1 - _EDGE), position)
    most = min(iterations, _ROUGH_ITERATIONS)
    with np.errstate(over="ignore", invalid="ignore"):
        minimize(
            within,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"maxiter": most, "ftol": 1e-7, "maxcor": 20},
        )
