"""Nowcasts and forecasts from the Robert Koch Institute's vintages, beside simpler ways to treat late reports."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import bnode_stan as bnode
from analyses.pretraining.tables import log_wis
from bnode_stan.data.frame import latest
from bnode_stan.draws.summary import LEVELS

WEEKLY_SERIES = ["DE / 00+", "DE-BY / 00+", "DE-SN / 00+"]
# The file, its series, the dates that are scored, and how many periods are nowcast, forecast, and dropped by a peer.
SOURCES = {
    "COVID-19, daily": ("covid_admissions_daily", ["00+", "35-59", "80+"], ("2021-08-30", "D"), 14, 14, 14),
    "Influenza": ("influenza_weekly_triangle", WEEKLY_SERIES, ("2024-08-04", "7D"), 4, 2, 1),
    "Pneumococcal": ("pneumococcal_weekly_triangle", WEEKLY_SERIES, ("2024-08-04", "7D"), 4, 2, 1),
    "RSV": ("rsv_weekly_triangle", WEEKLY_SERIES, ("2024-08-04", "7D"), 4, 2, 1),
}


def dates(source: str, count: int) -> pd.DatetimeIndex:
    first, step = SOURCES[source][2]
    return pd.date_range(first, periods=count, freq=step)


@cache
def _vintages(data: Path, source: str) -> pd.DataFrame:
    name, series, *_ = SOURCES[source]
    by = "age_group" if "daily" in name else "location,age_group"
    frame = bnode.read_table(data / "revisions" / f"germany_{name}.csv.gz", by=by, as_of=True, gaps="missing")
    frame = frame[frame["series"].isin(series)].rename(columns={"count": "value"})
    frame.attrs["settled"] = ["value"]
    return frame


def chain_ladder(known: pd.DataFrame, daily: bool, count: int) -> np.ndarray:
    """(periods, levels) for one series: the usual ladder, with the quantiles of its own earlier errors in logs."""
    ages = (known["as_of"] - known["time"]).dt.days // (1 if daily else 7)
    cells = known.assign(age=ages).pivot_table("value", "time", "age")
    cells = cells.asfreq("D" if daily else "7D").to_numpy()[::-1, : 41 if daily else 13]
    window, settled, tried = (60, 14, 40) if daily else (20, 3, 14)

    def estimates(back: int) -> np.ndarray:
        seen = np.where(
            np.arange(cells.shape[1]) <= np.arange(len(cells) - back)[:, None], cells[back:], np.nan
        )
        pairs = ~np.isnan(seen[:window, :-1] + seen[:window, 1:])
        before, after = (
            np.where(pairs, part, 0).sum(axis=0) for part in (seen[:window, :-1], seen[:window, 1:])
        )
        factors = np.append(np.cumprod(np.where(before > 0, after / before.clip(1e-9), 1)[::-1])[::-1], 1)
        newest = np.arange(len(seen)).clip(max=cells.shape[1] - 1)
        return np.log1p((seen[np.arange(len(seen)), newest] * factors[newest]).clip(0))

    now = estimates(0)
    errors = [
        now[back:][:count] - estimates(back)[:count]
        for back in range(settled, min(settled + tried, len(now) - count))
    ]
    return np.expm1(now[:count, None] + np.nanquantile(errors, LEVELS, axis=0).T).clip(0).round()[::-1]


def _wide(table: pd.DataFrame) -> pd.DataFrame:
    return table.pivot_table("value", ["series", "time"], "quantile")


def _scores(quantiles: pd.DataFrame, final: pd.Series) -> dict[str, float]:
    truth, values = final.reindex(quantiles.index).to_numpy(), quantiles.to_numpy()
    seen = ~np.isnan(truth + values.sum(axis=1))
    truth, values = truth[seen], values[seen]
    miss = truth[:, None] - values
    return {
        "wis": 2 * (miss * (np.array(LEVELS) - (miss < 0))).mean(axis=1).sum(),
        "log wis": log_wis(values, truth, 1).sum(),
        "covered": ((values[:, 1] <= truth) & (truth <= values[:, -2])).sum(),
        "n": len(truth),
    }


def scored(data: Path, source: str, day: pd.Timestamp, prior: Path | None) -> list[dict]:
    *_, recent, horizon, dropped = SOURCES[source]
    whole = _vintages(data, source)
    known, final = whole[whole["as_of"] <= day], latest(whole).set_index(["series", "time"])["value"]
    known = known[known["series"].isin(known["series"][known["time"] == day])]
    plain, model = latest(known), bnode.forecaster("value", kind="counts", incomplete=0, prior=prior)
    times = plain["time"].drop_duplicates()

    def fitted(frame: pd.DataFrame) -> bnode.ForecasterFit:
        return bnode.fit(model, frame, cores=1, progress=False)

    fit = fitted(known)
    ladders = {
        name: pd.DataFrame(
            chain_ladder(own, "daily" in source, recent),
            pd.date_range(end=day, periods=recent, freq=SOURCES[source][2][1]),
        )
        for name, own in known.groupby("series")
    }
    ladder = pd.concat(ladders, names=["series", "time"]).dropna()
    as_reported = pd.DataFrame(dict.fromkeys(LEVELS, plain.set_index(["series", "time"])["value"]))
    nowcast = _wide(fit.nowcast()).combine_first(as_reported).reindex(ladder.index)
    earlier = fitted(plain[plain["time"] < times.iloc[-dropped]]).forecast(horizon + dropped).quantiles()
    found = {
        "nowcast": nowcast,
        "ladder": ladder,
        "forecast": _wide(fit.forecast(horizon).quantiles()),
        "ignoring": _wide(fitted(plain).forecast(horizon).quantiles()),
        "dropping": _wide(earlier[earlier["time"] > day]),
    }
    return [{"source": source, "what": name} | _scores(table, final) for name, table in found.items()]
