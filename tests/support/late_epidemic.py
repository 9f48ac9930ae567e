"""An epidemic that grows by 3% a day, as its late reports show it."""

import numpy as np
import pandas as pd

from bnode_stan.cli import main

DAYS = pd.date_range("2024-03-01", periods=70)
CHANCES = np.array([0.25, 0.3, 0.2, 0.12, 0.08, 0.05])  # of a report after 0, 1, ... days
RNG = np.random.default_rng(0)
FINAL = RNG.poisson(60 * np.exp(0.03 * np.arange(len(DAYS))))
ADDED = pd.DataFrame(RNG.multinomial(FINAL, CHANCES), DAYS.rename("date")).rename_axis(columns="delay")


def additions():
    """Each day's new reports for each date, up to the last day."""
    rows = ADDED.stack().rename("cases").reset_index()
    rows["report_date"] = rows["date"] + pd.to_timedelta(rows["delay"], unit="D")
    return rows[rows["report_date"] <= DAYS[-1]]


def as_they_stood():
    rows = additions().drop(columns="delay").rename(columns={"report_date": "as_of"})
    return rows.assign(cases=rows.groupby("date")["cases"].cumsum())


def reported():
    return additions().groupby("date", as_index=False)["cases"].sum()


def command(line):
    return main(line.split())


def bands(table):
    return table.pivot_table("value", "time", "quantile")[[0.025, 0.5, 0.975]].to_numpy().T
