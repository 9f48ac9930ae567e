"""Scores of quantiles: the weighted interval score, coverage and the probability integral transform.

WIS is twice the mean pinball loss over a forecast's levels (Bracher, Ray, Gneiting and Reich, 2021).
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

INTERVALS = {"cov50": (0.25, 0.75), "cov95": (0.025, 0.975)}
PARTS = ("dispersion", "overprediction", "underprediction")


def score_quantiles(rows: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """From rows of `quantile, value, observed`, one row of scores for each forecast that `keys` tell apart.

    Log WIS is that of log(1 + x). It is NaN for a negative observation; a negative quantile counts as 0.
    The parts of WIS are those of central intervals, so they are NaN unless the levels are symmetric about 0.5.
    """
    level, value, observed = rows["quantile"], rows["value"], rows["observed"]

    side = np.sign(level - 0.5)

    def pinball(error: "pd.Series[float]") -> "pd.Series[float]":
        return 2 * error * (level - (error < 0))

    terms = rows.assign(
        median=value.where(level == 0.5),
        wis=pinball(observed - value),
        log_wis=pinball(
            observed.where(observed >= 0).transform("log1p") - value.clip(lower=0).transform("log1p")
        ),
        overprediction=(1 - side) * (value - observed).clip(lower=0),
        underprediction=(1 + side) * (observed - value).clip(lower=0),
        signed_tail=side * np.minimum(level, 1 - level),
        dispersion=2 * side * np.minimum(level, 1 - level) * value,
        pit_low=level.where(value < observed, 0),
        pit_high=level.where(value > observed, 1),
        **{f"at {end}": value.where(level == end) for ends in INTERVALS.values() for end in ends},
    ).groupby(list(keys))
    table = terms[["observed", "median", "wis", "log_wis"]].mean()
    for name, ends in INTERVALS.items():
        low, high = (terms[f"at {end}"].mean() for end in ends)
        table[name] = table["observed"].between(low, high).astype(float).where(low.notna() & high.notna())
    table = table.assign(pit_low=terms["pit_low"].max(), pit_high=terms["pit_high"].min())
    symmetric = terms["signed_tail"].sum().abs() < 1e-9
    return table.join(terms[list(PARTS)].mean().clip(lower=0)[symmetric]).reset_index()
