"""Every analysis runs in its quick mode. Those of real data get made-up files of the same shape."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hub import small_hub
from models import school

from analyses.studies import MARKER

ROOT = Path(__file__).parents[1]


@pytest.fixture
def data(tmp_path):
    folder, days = tmp_path / "data", pd.date_range("2020-03-01", periods=300)
    for name in ("classic", "flusight"):
        (folder / name).mkdir(parents=True)
    wave = np.random.default_rng(0).poisson(5 + 200 * np.exp(-(((np.arange(300) - 150) / 60) ** 2)))
    tables = {
        "classic/influenza_boarding_school_1978.csv": school(14),
        "classic/ebola_sierra_leone_2014_daily.csv": pd.DataFrame({"date": days, "confirmed": wave}),
        "classic/mexico_covid19_jhu.csv": pd.DataFrame(
            {"date": days, "new_cases": wave, "new_deaths": wave // 9}
        ),
        "flusight/target-hospital-admissions.csv": small_hub.final_counts(),
    }
    for name, table in tables.items():
        table.to_csv(folder / name, index=False)
    write_corpus(folder)
    return folder


def write_corpus(folder):
    rng, keys = np.random.default_rng(0), ["step", "place", "date"]
    dates = {"day": "D", "week": "7D", "month": "ME"}
    places = ["US/a", "Canada/a", "Canada/b", "Canada/c"]
    rows = [
        (s, p, d)
        for s in dates
        for p in places
        for d in pd.date_range(end="2024-01-31", periods=70, freq=dates[s])
    ]
    table = pd.DataFrame(rows, columns=keys).assign(
        disease="measles", signal="cases", value=rng.poisson(30, len(rows))
    )
    weekly = table.query("step == 'week' and place == 'US/a'")[["date", "value"]].assign(location="01")
    vintages = weekly.rename(columns={"date": "target_end_date", "value": "observation"}).assign(
        as_of=0, target="hosp"
    )
    ilinet = weekly.set_axis(["week_end", "unweighted_ili", "region"], axis=1).assign(
        total_patients=100, region="Alabama"
    )
    files = {"corpus/made_up.parquet": table, "ilinet/ilinet_states.csv.gz": ilinet}
    files |= {f"hubs/{hub}/target-data/time-series.parquet": vintages for hub in ("covid", "rsv")}
    files |= {"flusight/target-ed-visits-prop.csv": weekly.assign(value=weekly["value"] / 1000)}
    files |= {"flusight/locations.csv": pd.DataFrame({"location": ["01"], "location_name": ["Alabama"]})}
    for name, rows in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        (rows.to_parquet if path.suffix == ".parquet" else rows.to_csv)(path, index=False)


def write_hub(folder):
    small_hub.write_clone(folder / "hubs/rsv")
    return folder


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("random_field", 2),
        ("lotka_volterra", 3),
        ("seir", 3),
        ("fitzhugh_nagumo", 7),
        ("outbreaks", 2),
        ("calibration", 3),
        ("verdict", 0),
        ("backtests", 0),
        ("nowcasts", 0),
        ("pretraining", 0),
        ("hubs", 1),
        ("benchmarks", 0),
        ("groups", 0),
    ],
)
def test_an_analysis_writes_its_figures_and_tables(name, figures, data, tmp_path):
    out = tmp_path / "out"
    given = [data] * (name in ("outbreaks", "backtests", "nowcasts", "pretraining"))
    given += [write_hub(tmp_path / "hub-data")] if name == "hubs" else []
    command = [sys.executable, "-m", f"analyses.{name}.run", *given, "--quick", "--out", out]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(list(out.glob("*.png"))) == figures
    assert (out / "README.md").read_text(encoding="utf-8").split(MARKER)[1].count("\n|") >= 5
