"""The rules of FluSight that its tasks.json does not state."""

import numpy as np

from bnode_stan.arrays import Floats, Integers

WHOLE_TARGETS = ("wk inc flu hosp", "peak inc flu hosp")
RATE_CHANGES = ("large_decrease", "decrease", "stable", "increase", "large_increase")
# By horizon, the changes per 100,000 at which "stable" ends and "large" begins.
THRESHOLDS = {0: (0.3, 1.7), 1: (0.5, 3.0), 2: (0.7, 4.0), 3: (1.0, 5.0)}
_SMALLEST_CHANGE = 10


def rate_change(change: Floats, population: Floats, horizon: int) -> Integers:
    """The place in RATE_CHANGES of each change in count since the week before the reference date."""
    stable, large = THRESHOLDS[horizon]
    rate = np.abs(change) * 1e5 / population
    size = np.where(np.abs(change) < _SMALLEST_CHANGE, 0, (rate >= stable).astype(int) + (rate >= large))
    return np.asarray(2 + np.sign(change) * size, dtype=np.int64)
