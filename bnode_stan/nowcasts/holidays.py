"""The holidays that hold up reports in many countries."""

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats

_DAY = pd.Timedelta(days=1)
# How much each day off upsets its week.
_FROM_CHRISTMAS = {-1: 0.3, 0: 0.3, 1: 0.3, 6: 0.4, 7: 0.4}
_FROM_EASTER = {-2: 0.4, 1: 0.4}


def holiday_weeks(days: pd.Index) -> Floats:
    """From 0 to 1, how far the week up to each day was upset by Christmas, New Year or Easter."""
    if not isinstance(days, pd.DatetimeIndex):
        return np.zeros(len(days))
    closed: dict[pd.Timestamp, float] = {}
    for year in range(days.min().year - 1, days.max().year + 1):
        christmas, easter = pd.Timestamp(year, 12, 25), pd.Timestamp(year, 1, 1) + pd.offsets.Easter()
        closed |= {christmas + day * _DAY: share for day, share in _FROM_CHRISTMAS.items()}
        closed |= {easter + day * _DAY: share for day, share in _FROM_EASTER.items()}
    weeks = [sum(closed.get(day - ago * _DAY, 0) for ago in range(7)) for day in days.normalize()]
    return np.minimum(weeks, 1.0)
