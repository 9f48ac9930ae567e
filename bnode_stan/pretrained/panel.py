"""Series of one kind on one regular calendar: what the forecaster trains on and forecasts."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.pretrained.library import marked, stan

DAY, WEEK, MONTH = 1.0, 7.0, 365.2425 / 12
MOST_STEPS = 52
"""The longest horizon that the network is trained for."""
RELATED_BLOCKS = 72
"""How much of the other series, and of a companion, the network reads."""


@dataclass(frozen=True, eq=False)
class Panel:
    """Values that are never negative, and NaN where they are missing."""

    values: Floats
    """(times, series)."""
    ends: Floats
    """The end of each period, in days from 1 January 1970."""
    period: float
    """In days. Times that are not dates are treated as weeks."""
    counts: bool = True
    """Whether the values count events, and are not rates or concentrations."""
    dated: bool = True
    companion: Floats | None = None
    """Another signal from the same places, such as cases beside deaths, laid out like `values`."""
    ceiling: float = 0.0
    """What the values stay below, such as 100 for percentages, or 0 if they have no limit."""

    @cached_property
    def unbounded(self) -> Floats:
        """The values as Stan's network takes them: per usual period, as odds if they have a ceiling, and no NaN."""
        arguments = {"period": self.period, "counts": int(self.counts), "ceiling": self.ceiling}
        return np.asarray(stan("unbounded", values=marked(self.values), ends=self.ends, **arguments))


@cache
def steps_in_block(period: float) -> int:
    """The network reads daily data in weeks, and all other data step by step."""
    return int(stan("steps_in_block", period=period))


@cache
def window_length(period: float) -> int:
    """How many steps of the past the network reads."""
    return int(stan("blocks_in_window", period=period)) * steps_in_block(period)
