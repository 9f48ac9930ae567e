"""A folder holds one run of one command, and the verdict is the same wherever it is shown."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from models import decay, decay_data

import bnode_stan as bnode
from bnode_stan.cli import main

FIT = "fit a.csv --model m.toml --sampler map --out out"
FORECAST = "forecast a.csv --model m.toml --sampler map --horizon 1 --out out"
ONWARD = "forecast out/fit.nc --horizon 2 --out out"
SCORE = "score f.csv --truth a.csv --out out"
EXPORT = "export a.csv --model m.toml --out out"


def run(command):
    return main(command.split())


def held():
    return {path.name: path.read_bytes() for path in Path("out").iterdir() if path.is_file()}


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.toml").write_text(decay().to_toml())
    decay_data().to_csv("a.csv", index=False)
    quantiles = pd.DataFrame({"time": 3, "variable": "y", "quantile": [0.25, 0.5, 0.75], "value": [1, 2, 3]})
    quantiles.to_csv("f.csv", index=False)


@pytest.mark.parametrize(
    ("first", "others"),
    [(FORECAST, [FIT, SCORE, EXPORT]), (FIT, [FORECAST, SCORE]), (SCORE, [FIT]), (EXPORT, [FORECAST])],
    ids=["forecast", "fit", "score", "export"],
)
def test_one_command_never_replaces_anothers_results(first, others, capsys):
    assert run(first) == 0
    for record in ("kept", "lost"):
        before = held()
        for other in others:
            assert run(other) == 2, record
            assert f"holds the results of `bnode {first.split()[0]}`" in capsys.readouterr().err
            assert held() == before
        Path("out/.bnode-run.json").unlink(missing_ok=True)
    assert run(first) == 0


def test_a_weekly_rerun_replaces_its_own_results_and_leaves_the_users_files():
    assert run(FORECAST) == 0
    Path("out/notes.txt").write_text("mine")
    Path("a.csv").write_text(Path("a.csv").read_text() + "4,1.4\n")
    assert run(FORECAST) == 0
    assert set(pd.read_csv("out/forecast.csv")["time"]) == {5}
    assert len(bnode.load("out/fit.nc").frame) == 5
    assert Path("out/notes.txt").read_text() == "mine"


def test_a_forecast_joins_its_fit_and_goes_when_the_fit_is_made_again():
    assert run(FIT) == 0
    saved = held()["fit.nc"]
    assert run(ONWARD) == run(ONWARD) == 0
    assert held()["fit.nc"] == saved
    Path("out/forecast.csv").write_text("edited by hand")
    assert run(FIT) == 0
    assert not {"forecast.csv", "forecast.png"} & set(held())
    assert held()["earlier-1-forecast.csv"] == b"edited by hand"


def test_a_users_file_with_a_results_name_is_not_overwritten(capsys):
    Path("out").mkdir()
    Path("out/summary.csv").write_text("mine")
    assert run(FIT) == 2
    assert "summary.csv is not from an earlier run" in capsys.readouterr().err
    assert held() == {"summary.csv": b"mine"}


def test_a_run_that_fails_names_the_file_and_leaves_the_earlier_run_whole(monkeypatch, capsys):
    assert run(FORECAST) == 0
    before, write = held(), Path.write_bytes

    def full(path, content):
        if "report" in path.name:
            raise OSError(28, "No space left on device")
        return write(path, content)

    assert run(f"{FORECAST} --set k=1") == run(f"{FORECAST} --covariates a.csv") == 2
    monkeypatch.setattr(Path, "write_bytes", full)
    assert run(f"{FORECAST} --seed 2") == 2
    assert f"Error: {Path('out/report.html')}: No space left on device." in capsys.readouterr().err
    assert held() == before


@pytest.mark.parametrize("sampler", ["nuts", "map"])
def test_a_gross_misfit_is_said_everywhere_and_gives_status_3(sampler, capsys):
    pd.DataFrame({"time": range(8), "y": 10.0 + np.arange(8)}).to_csv("a.csv", index=False)
    assert run(FORECAST.replace("map", sampler)) == 3
    fit = bnode.load("out/fit.nc")
    assert (fit.verdict.state, fit.diagnostics.converged, fit.tree.attrs["verdict"]) == (
        "misfit",
        True,
        "misfit",
    )
    assert str(fit.verdict) in capsys.readouterr().err
    assert fit.verdict.headline in Path("out/report.html").read_text(encoding="utf-8")
    assert fit.forecast(1).plot().get_title(loc="right") == "DOES NOT FIT THE DATA"
    shutil.move("out/fit.nc", "saved.nc")
    assert run("forecast saved.nc --horizon 1 --out again") == 3


def test_a_latest_report_that_is_discounted_is_named_with_its_series(capsys):
    weeks, rng = pd.date_range("2024-01-06", periods=16, freq="7D"), np.random.default_rng(0)
    counts = {"north": [*rng.poisson(300, 15), 130], "south": rng.poisson(300, 16)}
    tables = (pd.DataFrame({"date": weeks, "area": name, "cases": values}) for name, values in counts.items())
    pd.concat(tables).to_csv("a.csv", index=False)
    assert run("forecast a.csv --epidemic --by area --horizon 2 --cores 1 --out out") == 0
    line = 'In "north": The latest report of "cases", 130 on 2024-04-20, is far below'
    assert line in capsys.readouterr().err
    assert "nothing amiss" not in Path("out/report.html").read_text(encoding="utf-8")
    axes = bnode.load("out/fit.nc").forecast(2).plot()
    assert [ax.get_title(loc="right") for ax in axes] == ["Latest report discounted", ""]
