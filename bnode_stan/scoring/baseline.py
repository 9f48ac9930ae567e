"""The flat baseline that backtests are scored against."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bnode_stan.data.frame import SERIES, TIME, since
from bnode_stan.data.periods import periods_covered
from bnode_stan.data.spacing import spacing
from bnode_stan.scoring.inputs import SINCE


def flat_baseline(forecast: pd.DataFrame, past: pd.DataFrame, counts: list[str]) -> pd.DataFrame:
    """A random walk from the last value, with steps like the past ones; in log(1 + x) if none is negative.

    For counts, what walks is their rate, so that a long month or a count of several days is forecast larger.
    """
    tables, step = [], spacing(past[TIME])
    for _, rows in forecast.groupby([key for key in (SERIES, "variable") if key in forecast]):
        own = past[past[SERIES] == rows[SERIES].iloc[0]] if SERIES in past else past
        name = rows["variable"].iloc[0]
        lengths: list[Any] = [1, 1]
        if name in counts:
            lengths = [
                periods_covered(x, name, step) for x in (own, rows.rename(columns={SINCE: since(name)}))
            ]
        values = (own[name] / lengths[0]).groupby(own[TIME]).mean().dropna().to_numpy()
        if len(values) < 2:
            continue
        logged = values.min() >= 0
        walk = np.log1p(values) if logged else values
        ahead = walk[-1] + np.sqrt(np.mean(np.diff(walk) ** 2) * rows["horizon"]) * ndtri(rows["quantile"])
        tables.append(rows.assign(value=lengths[1] * (np.expm1(ahead.clip(lower=0)) if logged else ahead)))
    return pd.concat(tables) if tables else forecast[:0]
