"""The renewal equation's Stan program for one series of counts."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from bnode_stan.arrays import Floats
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.nowcasts.lateness import TELLING, gamma_cdf
from bnode_stan.nowcasts.library import stan_file

STEP = 0.032
"""The mean size of a day's change in log R_t."""
_LONGEST = 120  # days, of a generation time or a delay


@dataclass(frozen=True)
class Counts:
    """Counts over periods of whole days, the last of which ends on day 0.

    `share` is how complete each is, and `doubt` the standard deviation of the log of that. NaN is a missing count.
    """

    values: Floats
    share: Floats
    doubt: Floats
    period: int
    weekdays: bool


def daily_weights(mean: float, sd: float, first: int) -> Floats:
    """A gamma distribution over whole days from 0, with no weight before the day `first`."""
    if mean == 0:
        return np.ones(1)
    below = gamma_cdf(np.arange(_LONGEST + 1) + 0.5, mean, sd)
    below = below[: max(int(np.searchsorted(below, 0.999)), first) + 1]
    return np.diff(np.where(np.arange(len(below)) < first, 0, below / below[-1]), prepend=0)


@dataclass(frozen=True)
class Renewal:
    """`seen` is the share of each day's infections that the counts hold so far, up to day 0."""

    program: StanProgram
    start: Floats
    seen: Floats


def renewal(counts: Counts, generation: Floats, delay: Floats) -> Renewal:
    period, lead = counts.period, round(float(delay @ np.arange(len(delay))))
    ends = period * np.arange(1 - len(counts.values), 1)
    before, n_days = max(len(generation), len(delay)), period * len(ends) + lead
    days = np.arange(1 - n_days - before, 1)

    def lagged(weights: np.ndarray, later: np.ndarray) -> np.ndarray:
        lags = later[:, None] - days
        return np.where((lags >= 0) & (lags < len(weights)), weights[lags.clip(0, len(weights) - 1)], 0)

    counted = counts.share[:, None] * lagged(np.convolve(delay, np.ones(period)), ends)
    known = ~np.isnan(counts.values) & (counts.share > TELLING)
    data = {
        "n_before": before,
        "n_days": n_days,
        "n_counts": int(known.sum()),
        "infecting": lagged(generation, days[before:]),
        "counted": counted[known],
        "weekday": counts.weekdays * np.eye(7)[ends[known] % 7],
        "doubt": counts.doubt[known] ** 2,
        "counts": counts.values[known].round().astype(int),
        "step": STEP,
    }
    rates = np.interp(
        days[before:] + lead + period // 2, ends[known], (counts.values / counts.share.clip(TELLING))[known]
    )
    start = np.log(gaussian_filter1d(rates / period, 4) + 0.05)
    return Renewal(
        StanProgram(stan_file("renewal"), data),
        np.append(start, [0, 4, *[0] * 7]),
        counted[known].sum(axis=0)[before:],
    )
