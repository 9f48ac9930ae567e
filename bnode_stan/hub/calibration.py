"""Seasons differ in how noisy they are, so the noise is sized to the model's errors in the last few weeks."""

import numpy as np

from bnode_stan.hub.fit import HubFit
from bnode_stan.hub.program import forecast_program, simulate
from bnode_stan.hub.windows import Windows

_WEEKS = 12
_PATHS = 60
_LIMITS = (0.5, 2.0)
_UNCHANGED_ERRORS = 50  # the weight of leaving the noise as it is, in errors


def recent_spread(fit: HubFit, windows: Windows, width: int, seed: int) -> float:
    """The multiple of the noise at which half of the recent errors would lie within the 50% intervals.

    `windows` are those of `width` locations, up to the last week.
    """
    recent = windows.take(np.arange(max(0, len(windows) - width * (_WEEKS + 1)), len(windows) - width))
    recent = recent.take(np.flatnonzero(np.isfinite(recent.recent).all(axis=1)))
    if not len(recent):
        return 1.0
    level = simulate(forecast_program(fit.field, recent), fit.posterior, _PATHS, seed)["level"]
    low, middle, high = np.quantile(level, [0.25, 0.5, 0.75], axis=0)
    # An interval that has closed on a count of zero says nothing of the noise.
    telling = np.isfinite(recent.future) & (high > low)
    errors = 2 * np.abs(recent.future - middle)[telling] / (high - low)[telling]
    if not len(errors):
        return 1.0
    return float(np.clip(np.median(errors), *_LIMITS) ** (len(errors) / (len(errors) + _UNCHANGED_ERRORS)))
