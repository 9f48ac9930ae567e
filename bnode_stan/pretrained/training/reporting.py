"""Made-up reporting: counts around a mean, and the faults that real surveillance has."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter
from scipy.special import gammainc

from bnode_stan.arrays import Floats

_WEEKEND_DIP = np.array([0.4, 0.2, 0, 0, 0, -0.8, -1])
_MOST_COUNT = 1e9


def log_uniform(rng: Generator, low: float, high: float, size: int | None = None) -> Floats:
    return np.asarray(np.exp(rng.uniform(np.log(low), np.log(high), size)))


def wandering(rng: Generator, shape: tuple[int, int], memory: float, smoothing: float = 0) -> Floats:
    """Columns of noise with a variance of 1, which forget their past over `memory` rows."""
    kept = np.exp(-1 / memory)
    start = kept * rng.standard_normal((1, shape[1]))
    noise = lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.standard_normal(shape), axis=0, zi=start)[0]
    if smoothing:
        return np.asarray(gaussian_filter1d(noise, smoothing, axis=0) * np.sqrt(1 + smoothing / memory))
    return np.asarray(noise)


def counted(rng: Generator, means: Floats, daily: bool) -> Floats:
    """Negative binomial counts around (times, series) means. Daily series may get a weekday pattern."""
    n_times, n_series = means.shape
    if daily:
        pattern = rng.standard_normal((7, n_series)) * rng.choice([0, 0.05, 0.15], n_series)
        pattern = np.exp(pattern + np.outer(_WEEKEND_DIP, rng.choice([0, 0, 0.15, 0.4, 1], n_series)))
        means = means * (pattern / pattern.mean(axis=0))[(np.arange(n_times) + rng.integers(7)) % 7]
    size = log_uniform(rng, 5, 3000, n_series) * rng.choice([1, 100], p=[0.85, 0.15])
    return rng.poisson(np.minimum(means * rng.gamma(size, 1 / size, means.shape), _MOST_COUNT)).astype(float)


def thinned(rng: Generator, counts: Floats, share: Floats) -> Floats:
    """The counts if only that share of the events were reported."""
    kept = rng.binomial(np.nan_to_num(counts).clip(0, _MOST_COUNT).astype(int), share)
    return np.where(np.isnan(counts), np.nan, kept)


# Each fault changes one series of counts in place. `now` is the index of the last value that the network will see,
# and `block` the number of steps in a week of daily data, or else 1.


def _now_and_then(rng: Generator, length: int, now: int) -> list[int]:
    """Random times. One is often among the last three that are seen, where a fault is hardest to read."""
    scattered = np.flatnonzero(rng.random(length - 1) < log_uniform(rng, 0.001, 0.06))
    return sorted({*scattered, *[now - int(rng.choice([0, 0, 1, 2]))] * (rng.random() < 0.45)})


def _missed_reports(rng: Generator, counts: Floats, now: int, block: int) -> None:
    """All or part of a report is missed, and the next one may catch up."""
    for time in _now_and_then(rng, len(counts), now):
        missed = np.floor(counts[time] * min(3 * rng.random(), 1))
        counts[time] -= missed
        counts[time + 1] += np.nan_to_num(missed) * (rng.random() < 0.6)


def _backlogs(rng: Generator, counts: Floats, now: int, block: int) -> None:
    times = _now_and_then(rng, len(counts), now)
    counts[times] = np.round(counts[times] * log_uniform(rng, 1.6, 12, len(times)))


def _new_level(rng: Generator, counts: Floats, now: int, block: int) -> None:
    """The case definition or the coverage changes for good. Most often that is in the last few reports."""
    start = now + 1 - int(log_uniform(rng, 1, 60)) if rng.random() < 0.7 else rng.integers(now, len(counts))
    counts[start:] = np.round(counts[start:] * np.exp(1.3 * rng.standard_normal()))


def _stopped(rng: Generator, counts: Floats, now: int, block: int) -> None:
    """Zeros take the place of reports for a while."""
    start = now + 1 - int(log_uniform(rng, 1, 8))
    counts[start : start + int(log_uniform(rng, 2, 40 * block))] *= 0


def _blanks(rng: Generator, counts: Floats, now: int, block: int) -> None:
    counts[:now][rng.random(now) < log_uniform(rng, 0.02, 0.4)] = np.nan


def _long_gap(rng: Generator, counts: Floats, now: int, block: int) -> None:
    start = now - rng.integers(1, 60 * block)
    counts[start : min(start + rng.integers(2, 25 * block), now)] = np.nan


def _late(rng: Generator, counts: Floats, now: int, block: int) -> None:
    """The series stops before the others in its file do."""
    counts[now + 1 - int(log_uniform(rng, 1, 14 * block)) : now + 1] = np.nan


def _still_arriving(rng: Generator, counts: Floats, now: int, block: int) -> None:
    """The latest values are incomplete, since reports take time."""
    ages, shape = np.arange(6 * block)[::-1] + 1, rng.uniform(1, 3)
    arrived = gammainc(shape, shape * ages / (block * log_uniform(rng, 0.3, 1.5)))
    latest = slice(now + 1 - len(ages), now + 1)
    counts[latest] = thinned(rng, counts[latest], arrived.astype(float))


def _totals_spread_out(rng: Generator, counts: Floats, now: int, block: int) -> None:
    """Lately each report covers several steps, so the forecaster sees only their mean."""
    length = 7 if block > 1 else 2
    start = now + 1 - length * rng.integers(1, (now + 1) // length)
    counts[start : now + 1] = counts[start : now + 1].reshape(-1, length).mean(axis=1).repeat(length)


FAULTS: dict[Callable[[Generator, Floats, int, int], None], float] = {
    _missed_reports: 0.03,
    _backlogs: 0.025,
    _new_level: 0.02,
    _stopped: 0.005,
    _blanks: 0.02,
    _long_gap: 0.02,
    _late: 0.02,
    _still_arriving: 0.01,
    _totals_spread_out: 0.005,
}
"""Each fault, and the share of the training windows that get it."""
