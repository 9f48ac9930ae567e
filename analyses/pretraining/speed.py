"""Time the whole command, on an idle machine, beside a Chronos-2 script that also reads, forecasts and plots."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from analyses.studies import markdown

ROOT = Path(__file__).parents[2]


def timed(*command: object) -> pd.Series:
    began = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return pd.Series({"Seconds": time.perf_counter() - began, "GB": usage.ru_maxrss / 1e6})


def many_series(data: Path, path: Path) -> None:
    """The 500 Japanese weekly series with the most values in their last six years."""
    table = (
        pd.read_parquet(data / "corpus" / "japan_idwr.parquet")
        .astype({"date": "datetime64[us]"})
        .query("date >= '2019-07'")
    )
    table["series"] = table["disease"].astype(str) + " " + table["place"].astype(str)
    chosen = table["series"].isin(table["series"].value_counts().index[:500])
    table.loc[chosen, ["date", "series", "value"]].to_csv(path, index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data that the README lists")
    data, one = parser.parse_args().data, ROOT / "examples" / "flu_us.csv"
    ours = sys.executable, "-m", "bnode_stan", "forecast", "--horizon", 4
    peer = os.environ.get("CHRONOS_PYTHON", sys.executable), Path(__file__).with_name("chronos_peer.py")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        many_series(data, folder / "many.csv")
        commands = {
            "One series": (*ours, one, "--out", folder / "one"),
            "Chronos-2": (*peer, one, 4, folder / "peer"),
        }
        runs = pd.concat(
            {(key, n): timed(*command) for n in range(5) for key, command in commands.items()}
        ).unstack()
        table = runs.groupby(level=0).median()
        table.loc["500 series"] = timed(
            *ours, folder / "many.csv", "--gaps", "missing", "--out", folder / "many"
        )
    print(markdown(table.rename_axis("Run").reset_index()))
