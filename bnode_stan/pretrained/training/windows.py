"""Training examples: windows drawn from an archive, varied as users' files vary, and read by the Stan program."""

from dataclasses import dataclass, fields

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from bnode_stan.arrays import Floats, Integers
from bnode_stan.pretrained.library import MISSING, marked, stan
from bnode_stan.pretrained.panel import (
    DAY,
    MONTH,
    MOST_STEPS,
    RELATED_BLOCKS,
    WEEK,
    steps_in_block,
    window_length,
)
from bnode_stan.pretrained.training.archive import Source
from bnode_stan.pretrained.training.reporting import FAULTS, counted, log_uniform, thinned, wandering

# Each set of examples is scored at one horizon from each of these ranges, and the near ones weigh most.
_HORIZON_EDGES = np.array([1, 2, 3, 5, 7, 10, 15, 29, MOST_STEPS + 1])
_HORIZON_WEIGHTS = np.array([1.3, 1.3, 1.3, 1.1, 1, 0.8, 0.4, 0.2])
_READ_AT_ONCE = 128  # windows, so that Stan's intermediate values stay in the processor's cache


@dataclass(frozen=True)
class Examples:
    """Windows of one spacing that share their horizons. Half precision keeps a million of them in memory."""

    rows: NDArray[np.float16]
    """For each window: the network's inputs, then the future at each horizon, then the weight of each of those."""
    times: Floats
    """The horizons, in blocks."""


@dataclass
class _Windows:
    """A row for each window. `values` run from the oldest step to the furthest future; the related series, which
    have no future, from the newest back, as Stan reads them.
    """

    values: Floats
    others: Floats
    companion: Floats
    end: Floats
    dated: Floats
    counts: Floats
    n_others: Floats
    real: Floats


def examples(
    shares: dict[Source, float],
    period: float,
    count: int,
    rng: Generator,
    importance: Floats = _HORIZON_WEIGHTS,
) -> Examples:
    """About `count` windows from the sources of one spacing. `importance` is that of each range of horizons."""
    chances = np.array(list(shares.values()))
    numbers = rng.multinomial(count, chances / chances.sum())
    parts = [_cut(source, number, rng) for source, number in zip(shares, numbers, strict=True) if number]
    windows = _Windows(
        *(np.concatenate([getattr(x, field.name) for x in parts]) for field in fields(_Windows))
    )
    _reshape(windows, period, rng)
    _add_faults(windows, period, rng)
    _withhold(windows, period, rng)
    return _read(windows, period, rng.integers(_HORIZON_EDGES[:-1], _HORIZON_EDGES[1:]), importance, rng)


def _cut(source: Source, count: int, rng: Generator) -> _Windows:
    panel = source.panel
    times, series = source.origins(rng, count)

    def taken(table: Floats | None, offsets: Integers) -> Floats:
        if table is None:
            return np.full((count, len(offsets)), np.nan)
        rows = times[:, None] + offsets
        inside = (rows >= 0) & (rows < len(table))
        return np.where(inside, table[rows * inside, series[:, None]], np.nan)

    others, n_others = source.others[rng.integers(len(source.others))]
    back = -np.arange(RELATED_BLOCKS * steps_in_block(panel.period))
    flags = (np.full(count, float(flag)) for flag in (panel.dated, panel.counts, n_others, source.real))
    values = taken(panel.values, np.arange(1 - window_length(panel.period), MOST_STEPS + 1))
    return _Windows(values, taken(others, back), taken(panel.companion, back), panel.ends[times], *flags)


def _reshape(windows: _Windows, period: float, rng: Generator) -> None:
    """Turn most real counts into series that might have been, so that the network cannot learn them by heart."""
    values, now, block = windows.values, window_length(period) - 1, steps_in_block(period)
    choice = rng.choice(5, len(values), p=[0.4, 0.15, 0.15, 0.15, 0.15]) * windows.real * windows.counts
    steeper, mixed, retimed, drifting = (np.flatnonzero(choice == kind) for kind in range(1, 5))
    usual = np.nanmean(values[:, now - 51 : now + 1], axis=1, keepdims=True) + 0.1

    def rounded(means: Floats) -> Floats:
        return np.floor(means + rng.random(means.shape))

    def factors(low: float, high: float, rows: Integers) -> Floats:
        return log_uniform(rng, low, high, len(rows))[:, None]

    donors = rng.choice(np.flatnonzero(windows.counts), len(mixed)) if len(mixed) else mixed
    added = pd.DataFrame(values[donors].T).interpolate(limit_direction="both").to_numpy().T
    values[mixed] += thinned(rng, added, np.minimum(factors(0.1, 1, mixed) * usual[mixed] / usual[donors], 1))
    middle = usual[steeper] + 1
    values[steeper] = rounded(middle * (values[steeper] / middle) ** factors(0.65, 1.4, steeper))
    drift = wandering(rng, values[drifting].T.shape, 30 * block, 6 * block).T * factors(0.15, 0.7, drifting)
    values[drifting] = rounded(values[drifting] * np.exp(drift - drift[:, [now]]))
    values[retimed] = _retimed(values[retimed], now, period, rng)
    windows.others[retimed] = windows.companion[retimed] = np.nan
    smaller = np.flatnonzero((rng.random(len(values)) < 0.15) & (usual[:, 0] > 20) & (windows.counts == 1))
    values[smaller] = thinned(rng, values[smaller], factors(0.05, 1, smaller))


def _retimed(values: Floats, now: int, period: float, rng: Generator) -> Floats:
    """New counts around each window's smooth, run faster or slower."""
    count, length = values.shape
    width = 0.35 if period == MONTH else 0.8 * steps_in_block(period)
    seen = gaussian_filter1d(1.0 * ~np.isnan(values), width, axis=1)
    logs = np.log(gaussian_filter1d(np.nan_to_num(values), width, axis=1) / (seen + 1e-9) + 0.3)
    steps = np.arange(length)
    wanted = now + np.outer(log_uniform(rng, 0.65, 1.5, count), steps - now)
    logs, seen = (
        np.reshape(
            [np.interp(at, steps, row, 0, 0) for at, row in zip(wanted, table, strict=True)], values.shape
        )
        for table in (logs, seen)
    )
    jitter = wandering(rng, (length, count), 1.5) * log_uniform(rng, 0.03, 0.15, count)
    means = np.maximum(np.exp(logs.T) - 0.3, 0.01) * log_uniform(rng, 0.3, 3, count) * np.exp(jitter)
    return np.where(seen > 0.5, counted(rng, means, period == DAY).T, np.nan)


def _add_faults(windows: _Windows, period: float, rng: Generator) -> None:
    for fault, share in FAULTS.items():
        for row in np.flatnonzero((rng.random(len(windows.values)) < share) & (windows.counts == 1)):
            fault(rng, windows.values[row], window_length(period) - 1, steps_in_block(period))


def _withhold(windows: _Windows, period: float, rng: Generator) -> None:
    """Most users have a shorter history than an archive has, and no related series. Some have no dates."""
    count, length = len(windows.values), window_length(period)
    kept = np.where(
        rng.random(count) < 0.5, length, log_uniform(rng, 7 if period == DAY else 3, length, count)
    )
    too_old = np.arange(length) >= kept[:, None]
    windows.values[:, :length][too_old[:, ::-1]] = np.nan
    for related, share in (windows.others, 0.55), (windows.companion, 0.4):
        related[too_old[:, : related.shape[1]] | (rng.random((count, 1)) < share)] = np.nan
    windows.dated *= rng.random(count) > (0.05 if period == WEEK else 0)


def _read(windows: _Windows, period: float, ahead: Integers, importance: Floats, rng: Generator) -> Examples:
    length = window_length(period)
    past, future = marked(windows.values[:, :length][:, ::-1]), windows.values[:, length - 1 + ahead]
    others, companion = marked(windows.others), marked(windows.companion)
    has_others, has_companion = ((related > MISSING).any(axis=1) for related in (others, companion))
    # A tenth of the counts pose as rates. A count is the rounding of a continuous value, which is what is scored.
    counts = windows.counts * (rng.random(len(past)) > 0.1)
    future = future + rng.uniform(-0.5, 0.5, future.shape) * windows.counts[:, None] * (
        counts[:, None] + future > 0
    )
    about = np.column_stack([windows.end, windows.dated, counts, windows.n_others * has_others])
    # Stan skips the work that no window of a call needs, so like windows go together.
    order = np.lexsort((counts, has_companion, has_others))
    usable = past[:, :60].max(axis=1) >= np.where(counts, 0, 1e-100)
    order = order[usable[order]]
    inputs = np.vstack(
        [
            stan(
                "window_inputs",
                values=past[rows],
                others=others[rows],
                companion=companion[rows],
                about=about[rows],
                period=period,
                ahead=ahead,
            )
            for rows in np.array_split(order, -(-len(order) // _READ_AT_ONCE))
        ]
    )
    future = np.log1p(future[order] / inputs[:, :1]) - inputs[:, 1:2]
    inputs[:, :2] = 0  # The size and the level have done their work, and may not fit in half precision.
    rows = np.hstack([inputs, np.nan_to_num(future), importance * ~np.isnan(future)])
    return Examples(rows.astype(np.float16), ahead / steps_in_block(period))
