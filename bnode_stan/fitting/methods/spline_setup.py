"""Setting up smooth functional tempering: the splines, the pilot noise, the knots and the range of penalties."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from bnode_stan.arrays import Floats
from bnode_stan.engines.stanli import InProcess
from bnode_stan.errors import InputError
from bnode_stan.fitting.starts import guessed_positions
from bnode_stan.model.expressions import Name, call, evaluate
from bnode_stan.problem.problem import Problem
from bnode_stan.problem.scales import typical_values
from bnode_stan.problem.sketch import Sketch
from bnode_stan.program.fit import fit_program
from bnode_stan.program.variables import ParameterLayout
from bnode_stan.program.variants.splines import Splines
from bnode_stan.samplers.settings import SmoothTempering
from bnode_stan.samplers.stan_targets import StanTarget
from bnode_stan.samplers.tempering.profile import Profile, Smooth
from bnode_stan.samplers.threads import Workers

_FIRST_PIECES = 100
_MOST_PIECES = 3200
_MOST_GAIN = 0.1  # nats that the parameters may still gain when the knots are doubled: a shift of 0.45 sd
_NEGLIGIBLE = 8.0  # nats below the best peak


@dataclass(frozen=True)
class Smoother:
    """Splines, and the profile that they give."""

    splines: Splines

    @cached_property
    def profile(self) -> Profile:
        system = self.splines.problem.system
        shaping = [
            *system.initial.values(),
            *system.rates,
            *(seen.centre for seen in system.observations.values()),
        ]
        noise = system.mentioned(*system.observing) - system.mentioned(*shaping)
        mask = ParameterLayout(self.splines.problem).mask(noise)
        return Profile(StanTarget(self.splines.program()), self.splines.band, self.splines.units, mask)

    @cached_property
    def _generator(self) -> InProcess:
        return InProcess(self.splines.program(generate=True))

    def generate(self, positions: Floats, coefficients: Floats, seed: int) -> dict[str, Floats]:
        """What the fit's program generates, along the splines in place of the solved paths."""
        points = np.concatenate([positions, coefficients, np.zeros_like(positions[..., :1])], axis=-1)
        return self._generator.generate(points, seed)

    def penalty_for(self, reach: float, smooth: Smooth) -> float:
        """The λ that smooths over a time of `reach`, which is √(2λ / the data's information in unit time)."""
        profile, splines = self.profile, self.splines
        states, size = len(splines.spreads), len(smooth.position)
        here = profile.at(smooth.position, smooth.coefficients, 0.0)[1]
        information = 0.0
        for state in range(states):
            shift = profile.units * (np.arange(len(profile.units)) % states == state)
            there = profile.at(smooth.position, smooth.coefficients + 1e-4 * shift, 0.0)[1]
            information += abs((here - there)[size:-1] @ shift) / 1e-4
        rate = max(information, 1.0) / (states * splines.problem.data.n_series * np.ptp(splines.nodes))
        return float(0.5 * rate * reach**2)

    def loosest(self, peak: Smooth, positions: Floats) -> float:
        """A λ at which the equations barely tell the given draws from the prior apart."""
        misfits = [-self.profile.at(position, peak.coefficients, 0.0)[1][-1] for position in positions]
        return 0.3 / float(np.median([misfit for misfit in misfits if misfit > 0] or [1.0]))

    def taking(self, other: "Smoother", smooth: Smooth) -> Smooth:
        """A smooth on the other's knots, moved to these."""
        nodes = self.splines.nodes
        return Smooth(
            smooth.position, self.splines.through(nodes, other.splines.paths(smooth.coefficients, nodes))
        )


@dataclass(frozen=True)
class Smoothed:
    """`peaks` has a start for each chain at the `stiffest` penalty, and `best` is the highest of them."""

    smoother: Smoother
    best: Smooth
    peaks: list[Smooth]
    stiffest: float
    loosest: float
    problems: tuple[str, ...]


def smoothed(
    problem: Problem, settings: SmoothTempering, starts: Floats, rng: Generator, workers: Workers
) -> Smoothed:
    """Each start climbs the ladder from a loose penalty, where false modes are gone, to the stiffest."""
    data, times = problem.data, problem.data.points.numbers
    if len(times) < 4:
        raise InputError(f"A spline cannot be fitted to {len(times)} times. Use --sampler nuts or pt.")
    sketch, span = Sketch(problem.system.unstaged, data), times[-1] - data.start
    spacing = settings.knot_spacing or max(span / _FIRST_PIECES, min(data.clock.spacing.length, span / 8))
    if span / spacing > _MOST_PIECES:
        raise InputError(
            f"A knot_spacing of {spacing:g} is too fine. Make it {span / _MOST_PIECES:.2g} or more."
        )
    solved, seen, logged = _first_paths(problem, sketch, starts)
    spreads = np.maximum(seen[0].std(axis=(1, 2)), 1e-3 * np.abs(seen[0]).mean(axis=(1, 2)))
    splines = Splines(problem, spacing, np.where(spreads > 0, spreads, 1.0), logged, settings.initial_states)
    smoother = Smoother(splines)
    profile = smoother.profile

    # The scatter about a flat path is a safe first guess at the noise, as it cannot be too small.
    flat = splines.through(times[:1], seen[0].mean(axis=-1, keepdims=True))
    pilot = profile.with_fitted_noise(Smooth(starts[0], flat)).position

    # The more parameters, the closer the top rung must come to the exact posterior for them to swap.
    reach = span * min(0.25 * max((~profile.noise).sum(), 1) ** 0.75, 1.5)

    def stiffest_at(smooth: Smooth) -> float:
        given = settings.penalties[0] if settings.penalties else settings.highest_penalty
        return given or smoother.penalty_for(reach, smooth)

    def ascend(start: Floats, own: Floats, shown: Floats) -> Smooth:
        position = np.where(profile.noise, pilot, start)
        smooth = Smooth(position, splines.through(times, shown))
        for penalty in ascent:
            smooth = profile.peak(smooth, penalty)
        direct = profile.peak(Smooth(position, splines.through(times, own)), ascent[-1])
        return direct if direct.value > smooth.value + 0.1 else smooth

    first = Smooth(pilot, splines.through(times, seen[0]))
    stiffest = stiffest_at(first)
    gentle = min(smoother.penalty_for(2 * data.clock.spacing.length, first), stiffest / 16)
    ascent = np.geomspace(gentle, stiffest, math.ceil(math.log(stiffest / gentle, 8)) + 1).tolist()
    peaks = workers.share(ascend, list(starts), list(solved), list(seen))
    best = max(peaks, key=lambda peak: peak.value)
    if best.value == -math.inf:
        raise InputError(
            "The density is zero along every smooth of the data, as when a state under a log or a root comes "
            "near zero. Use --sampler nuts or pt."
        )
    for _ in range(3 * bool(profile.noise.any())):
        best = profile.with_fitted_noise(best)
        stiffest = stiffest_at(best)
        best = profile.peak(best, stiffest)

    final, problems = smoother, tuple[str, ...]()
    if settings.knot_spacing is None:
        final, best, problems = _refined(smoother, best, stiffest)
    peaks = [replace(peak, position=np.where(profile.noise, best.position, peak.position)) for peak in peaks]
    peaks = workers.share(lambda peak: final.profile.peak(final.taking(smoother, peak), stiffest), peaks)
    best = max([best, *peaks], key=lambda peak: peak.value)
    if (settings.lowest_penalty or 0) >= stiffest:
        raise InputError(f"lowest_penalty is not below the highest penalty, {stiffest:.3g}. Lower it.")
    scattered = guessed_positions(problem, sketch, 15, rng)
    return Smoothed(
        final,
        best,
        [peak if peak.value > best.value - _NEGLIGIBLE else best for peak in peaks],
        stiffest,
        settings.lowest_penalty or min(final.loosest(best, scattered), stiffest / 10),
        problems,
    )


def _refined(smoother: Smoother, peak: Smooth, penalty: float) -> tuple[Smoother, Smooth, tuple[str, ...]]:
    """Double the knots until that no longer moves the parameters."""
    while np.ptp(smoother.splines.nodes) / smoother.splines.spacing <= _MOST_PIECES / 2:
        finer = Smoother(replace(smoother.splines, spacing=smoother.splines.spacing / 2))
        unmoved = finer.profile.anchor(finer.taking(smoother, peak), penalty)
        moved = finer.profile.peak(unmoved, penalty)
        # What a longer climb gains on the coarse knots too is not their fault.
        peak = smoother.profile.peak(peak, penalty)
        back = smoother.profile.anchor(replace(peak, position=moved.position), penalty)
        if not min(moved.value - unmoved.value, peak.value - back.value) > _MOST_GAIN:
            return smoother, peak, ()
        smoother, peak = finer, moved
    return smoother, peak, ("The finest knots are too coarse for these equations. Use --sampler sft1 or pt.",)


def _first_paths(problem: Problem, sketch: Sketch, starts: Floats) -> tuple[Floats, Floats, frozenset[str]]:
    """(starts, states, series, times) as solved, the same with the data in place, and the states in logs.

    Compartments and states that are read through a log are splines of their logs, if they start above zero.
    """
    system = problem.system
    output = InProcess(fit_program(problem, generate=True)).generate(starts, 1)["states"]
    reported = dict(zip(system.recorded, output.swapaxes(0, 1), strict=True))
    typical, shape = typical_values(sketch, problem.scales), (len(starts), problem.data.n_series, -1)
    typical |= system.even_stages(typical)
    lognormal = [seen.centre for seen in system.observations.values() if seen.family == "lognormal"]
    solved, seen, logged = [], [], set()
    for state in system.states:
        link, name = system.links.get(state, (None, state))
        path = evaluate(call(link, Name(name)), reported) if link else reported[name]
        sound = np.isfinite(path).all(axis=1, keepdims=True)
        path = np.where(sound, path, np.ravel(typical[state])).reshape(shape)
        shown = np.broadcast_to(sketch.observed.get(state, path), path.shape)
        start = np.ravel(evaluate(system.initial[state], typical))[0]
        if (state in system.never_negative or Name(state) in lognormal) and start > 0:
            logged.add(state)
            path, shown = (np.log(np.maximum(x, 1e-6 * start)) for x in (path, shown))
        solved.append(path)
        seen.append(shown)
    return np.stack(solved, axis=1), np.stack(seen, axis=1), frozenset(logged)
