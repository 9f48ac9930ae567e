"""Choosing the powers of a tempered run, during warm-up."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import erfinv

from bnode_stan.arrays import Floats, Integers
from bnode_stan.errors import InputError
from bnode_stan.samplers.settings import Tempering

_FIRST_RUNGS = 10
_HOTTEST_WITHOUT_PRIOR = 1e-3
_SMALLEST_POWER = 1e-280


class Ladder:
    """A ladder that stays as it is given. Others override how it changes."""

    def nudged(self, levels: Floats, swap_rates: Floats, iteration: int) -> Floats:
        """The same rungs after one sweep, whose neighbours had these swap rates; NaN for those not tried."""
        return levels

    def rebuilt(self, levels: Floats, swap_rates: Floats) -> tuple[Floats, Integers]:
        """The rungs after a round of sweeps, and for each the old rung that it starts from."""
        return levels, np.arange(len(levels))


@dataclass(frozen=True)
class BarrierLadder(Ladder):
    """Equal rates of rejection (Syed et al.), with twice as many gaps as the barrier is high."""

    rungs: int | None
    max_rungs: int

    def rebuilt(self, levels: Floats, swap_rates: Floats) -> tuple[Floats, Integers]:
        # A rejection rate understates a wide gap's barrier; for Gaussian energies, by this much.
        barriers = 2 / math.sqrt(math.pi) * erfinv((1 - swap_rates).clip(1e-3, 0.999))
        climbed = np.concatenate([[0], barriers.cumsum()])
        rungs = self.rungs or min(max(3, math.ceil(2 * climbed[-1]) + 1), self.max_rungs)
        marks = np.linspace(0, climbed[-1], rungs)
        # Powers span decades, so interpolate their logs, shifted to take in a last power of 0.
        shift = 0.0 if levels[-1] > 0 else levels[-2] * max(swap_rates[-1], 0.01) ** 2
        powers = np.exp(np.interp(marks, climbed, np.log(levels + shift))) - shift
        powers[[0, -1]] = levels[[0, -1]]
        return powers, _sources(np.interp(marks, climbed, np.arange(len(levels))), len(levels))


@dataclass(frozen=True)
class AdaptiveLadder(Ladder):
    """Miasojedow, Moulines and Vihola: β' = β exp(−exp ρ), where each ρ follows its own swap rate.

    A rung at the prior stays there. Unless the number of rungs is set, rounds add or drop them at the hot
    end, until they just reach `hottest`.
    """

    swap_target: float
    hottest: float
    rungs: int | None
    max_rungs: int

    def nudged(self, levels: Floats, swap_rates: Floats, iteration: int) -> Floats:
        free = len(levels) - (levels[-1] == 0)
        surplus = np.nan_to_num(swap_rates[: free - 1] - self.swap_target)
        gaps = -np.diff(np.log(levels[:free])) * np.exp((1 + iteration / 10) ** -0.66 * surplus)
        widest = min(10.0, -math.log(_SMALLEST_POWER) / len(levels))
        return np.concatenate([[1.0], np.exp(-gaps.clip(1e-4, widest).cumsum()), levels[free:]])

    def rebuilt(self, levels: Floats, swap_rates: Floats) -> tuple[Floats, Integers]:
        if self.rungs:
            return super().rebuilt(levels, swap_rates)
        prior = levels[levels == 0]
        powers = levels[levels > 0]
        if prior.size:
            # A rung is spare if it and all hotter ones, taken as one gap, would still swap often enough.
            spanned = np.cumsum(1 - swap_rates[::-1])[::-1]
            enough = spanned < 1 - self.swap_target
        else:
            enough = powers <= self.hottest
        if enough.any():
            powers = powers[: enough.argmax() + 1]
        else:
            ratio = max(powers[-1] / powers[-2], 0.01) if len(powers) > 1 else 0.1
            stuck = not prior.size or swap_rates[-1] < 0.02
            added = min(1 + len(powers) // 2 * stuck, self.max_rungs - len(levels))
            powers = np.concatenate([powers, powers[-1] * ratio ** np.arange(1, added + 1)])
        places = np.concatenate([np.arange(len(powers), dtype=float), prior + len(levels) - 1])
        return np.concatenate([powers, prior]), _sources(places, len(levels))


def _sources(places: Floats, old_rungs: int) -> Integers:
    """The nearest old rungs. Only the hottest starts from the hottest, whose solves may have failed."""
    sources = places.round().astype(np.int64).clip(0, old_rungs - 2)
    sources[-1] = min(round(places[-1]), old_rungs - 1)
    return sources


def ladder_for(settings: Tempering, proper_base: bool) -> tuple[Ladder, Floats]:
    """The ladder that the settings ask for, and its first powers."""
    hottest = settings.powers[-1] if settings.powers else settings.hottest_power
    if hottest is None:
        hottest = 0.0 if proper_base else _HOTTEST_WITHOUT_PRIOR
    if hottest == 0 and not proper_base:
        raise InputError(
            "A power of 0 leaves no distribution to sample: the prior is improper, or is tempered too. "
            "End the ladder above 0, or temper the likelihood under a proper prior."
        )
    rungs = len(settings.powers) if settings.powers else settings.rungs
    count = rungs or min(_FIRST_RUNGS, settings.max_rungs)
    if settings.powers:
        powers = np.array(settings.powers)
    elif hottest > 0:
        powers = np.geomspace(1, hottest, count)
    else:
        powers = np.append(np.geomspace(1, 1e-5, count - 1), 0.0)
    match settings.ladder or ("fixed" if settings.powers else "barrier"):
        case "barrier":
            return BarrierLadder(rungs, settings.max_rungs), powers
        case "adaptive":
            return AdaptiveLadder(settings.swap_target, hottest, rungs, settings.max_rungs), powers
    return Ladder(), powers
