"""The built-in epidemic model on weekly series drawn at random from the corpus of analyses/pretraining."""

import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bnode_stan as bnode

KEYS = ["disease", "place", "signal"]
WEEKS = 8, 80  # the fewest and the most that a series is given; the model fits the last 60


def random_series(data: Path, seed: int) -> Iterator[tuple[str, pd.DataFrame]]:
    """A file, then one of its series, a last week and a length, each at random. Daily counts are summed by week."""
    rng, files = np.random.default_rng(seed), sorted((data / "corpus").glob("*.parquet"))
    while True:
        table = pd.read_parquet(files[rng.integers(len(files))], filters=[("step", "!=", "month")])
        if table.empty:
            continue
        row = table.iloc[rng.integers(len(table))]
        own = table[(table[[*KEYS, "step"]] == row[[*KEYS, "step"]]).all(axis=1)]
        counts = own.set_index(pd.to_datetime(own["date"]))["value"].sort_index()[: row["date"]]
        weekly = counts.resample("W-SAT").sum(min_count=7 if row["step"] == "day" else 1).round()
        recent = weekly[-rng.integers(*WEEKS) :].dropna()
        if len(recent) >= WEEKS[0] and recent.any():
            name = f"{', '.join(row[KEYS])}, to {recent.index[-1]:%Y-%m-%d}"
            yield name, pd.DataFrame({"time": recent.index, "cases": recent.to_numpy()})


def measure(data: Path, count: int = 100, seed: int = 2) -> Iterator[dict[str, Any]]:
    for name, frame in islice(random_series(data, seed), count):
        began = time.process_time()
        found = bnode.fit(bnode.epidemic("cases"), frame, cores=1, progress=False).diagnostics
        seconds = time.process_time() - began
        row = {"series": name, "weeks": len(frame), "seconds": seconds, "gradients": found.evaluations}
        yield row | {"converged": found.converged}


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    seconds = rows["seconds"]
    figures = {"Series": len(rows), "Converged": rows["converged"].sum(), "Median CPU s": seconds.median()}
    return pd.DataFrame([figures | {"Over 20 s": (seconds > 20).sum(), "Slowest, CPU s": seconds.max()}])
