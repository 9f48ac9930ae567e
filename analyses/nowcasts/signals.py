"""Whether cases improve the forecast of deaths, in countries that the weights never saw."""

from pathlib import Path

import numpy as np
import pandas as pd

import bnode_stan as bnode
from analyses.pretraining import corpus
from analyses.pretraining.tables import log_wis
from bnode_stan.draws.summary import LEVELS, quantiles


def tables(data: Path, count: int) -> list[tuple[pd.DataFrame, np.ndarray]]:
    """Weekly cases and deaths up to an origin at which deaths average 10 or more, and the next four weeks' deaths."""
    daily = pd.read_parquet(data / "corpus" / "jhu_covid.parquet").astype({"place": str, "signal": str})
    daily = daily[daily["place"].map(corpus.is_test_country)].assign(
        date=lambda rows: pd.to_datetime(rows["date"])
    )
    weekly = [
        rows.pivot_table("value", "date", "signal")
        .reindex(columns=["deaths", "cases"])
        .resample("W")
        .sum(min_count=7)
        for _, rows in daily.groupby("place")
    ]
    origins = [
        (table, end)
        for table in weekly
        for end in range(12, len(table) - 4)
        if table[end - 4 : end + 4].notna().all(axis=None)
        and table["deaths"].iloc[end - 4 : end].mean() >= 10
    ]
    chosen = np.random.default_rng(0).choice(len(origins), count, replace=False)
    return [
        (
            table[:end].rename_axis(index="time", columns=None).reset_index(),
            table["deaths"].to_numpy()[end : end + 4],
        )
        for table, end in (origins[index] for index in chosen)
    ]


def scored(past: pd.DataFrame, future: np.ndarray, prior: Path | None) -> dict:
    frame, found = bnode.read_table(past, counts=False), {"Weeks ahead": [1, 2, 3, 4]}
    for name, columns in {"alone": "deaths", "with cases": ["deaths", "cases"]}.items():
        fit = bnode.fit(bnode.forecaster(columns, prior=prior), frame, cores=1, progress=False)
        found[name] = log_wis(quantiles(fit.forecast(4).draws["deaths"], LEVELS).T, future, 1)
    return found
