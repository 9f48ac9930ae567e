import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from models import IN_BED

from bnode_stan.cli import main
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import InProcess

ROOT = Path(__file__).parents[2]
SCHOOL = ROOT / "examples" / "school.csv"
DECAY = """
[parameters]
k = "lognormal(-0.7, 0.5)"
[initial]
y = 10
[equations]
y = "-k * y"
[observe]
y = "normal(y, 0.3)"
"""


def bnode(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("decay.toml").write_text(DECAY)
    Path("decay.csv").write_text("time,y\n0,10.2\n1,5.9\n2,3.8\n3,2.1\n")
    shutil.copy(SCHOOL, tmp_path)
    return tmp_path


def test_the_school_outbreak_is_forecast_from_one_command(folder):
    options = ["--value", "in_bed", "--prevalence", "--population", 763, "--horizon", 5]
    assert bnode("forecast", SCHOOL, *options, "--out", "out") == 0
    table = pd.read_csv("out/forecast.csv", dtype={"quantile": str})
    assert list(table) == ["time", "variable", "quantile", "value"]
    assert table["time"].unique().tolist() == pd.date_range("1978-01-31", periods=5).astype(str).tolist()
    assert table["quantile"][:5].tolist() == ["0.01", "0.025", "0.05", "0.1", "0.15"]
    values = table["value"].to_numpy().reshape(5, 23)
    assert (np.diff(values) >= 0).all()
    assert values[0, 1] < IN_BED[9] < values[0, -2] < 300
    assert Path("out/forecast.png").read_bytes().startswith(b"\x89PNG")
    assert "gamma" in pd.read_csv("out/summary.csv")["name"].tolist()
    with xr.open_datatree("out/fit.nc") as tree:
        assert {"posterior_predictive", "log_likelihood", "observed_data", "sample_stats"} < set(
            tree.children
        )
        posterior = tree["posterior"]
        assert posterior["I"].dims == tree["predictions"]["in_bed_trend"].dims == ("chain", "draw", "time")
        np.testing.assert_allclose(posterior["S"] + posterior["I"] + posterior["R"], 763, rtol=1e-10)
        assert np.isfinite(tree["posterior_predictive"]["in_bed"]).all()

    Path("moved").mkdir()
    before = Path(shutil.move("out/fit.nc", "moved")).read_bytes()
    assert bnode("forecast", "moved/fit.nc", "--horizon", 5, "--out", "moved") == 0
    assert Path("moved/forecast.csv").read_text() == Path("out/forecast.csv").read_text()
    assert Path("moved/fit.nc").read_bytes() == before


def test_an_unconverged_fit_is_written_and_never_passes(folder, capsys):
    assert (
        bnode("fit", "decay.csv", "--model", "decay.toml", "--draws", 17, "--chains", 3, "--out", "out") == 3
    )
    assert "--draws" in capsys.readouterr().err
    with xr.open_datatree("out/fit.nc") as tree:
        assert tree["posterior"]["k"].shape == (3, 17)
    assert bnode("forecast", "out/fit.nc", "--horizon", 1, "--out", "again") == 3


def test_simulate_prints_csv(folder, capsys):
    assert bnode("simulate", "--model", "decay.toml", "--times", "-1,0,1", "--set", "k=0.5") == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert list(table) == ["time", "y", "y_mean"]
    np.testing.assert_allclose(table["y"], [10, 6.0653, 3.6788], rtol=1e-4)


def test_read_prints_the_table_and_keeps_text_inert(folder, capsys):
    Path("t.csv").write_text("Date;Area;Cases\n2020-03-02;=1+1;\n2020-03-01;=1+1;4\n2020-03-01;01;-2\n")
    assert bnode("read", "t.csv", "--by", "Area") == 0
    printed = capsys.readouterr()
    assert printed.out == "time,series,Cases\n2020-03-01,01,-2\n2020-03-01,'=1+1,4\n2020-03-02,'=1+1,\n"
    assert "3 rows" in printed.err


def test_exported_files_run_without_the_package(folder):
    model = ROOT / "examples" / "school.toml"
    assert bnode("export", SCHOOL, "--model", model, "--horizon", 3, "--out", "out") == 0
    code, data, inits = (Path("out", name).read_text() for name in ("model.stan", "data.json", "inits.json"))
    assert "#include" not in code
    engine = InProcess(StanProgram(code, json.loads(data)))
    drawn = engine.generate(engine.unconstrain(json.loads(inits)), 1)
    assert drawn["forecast_in_bed"].shape == drawn["ahead_S"].shape == (3,)
    np.testing.assert_array_equal(drawn["path_I"], drawn["mean_in_bed"])
    np.testing.assert_allclose(drawn["mean_in_bed"], IN_BED[:9], rtol=0.5)


FORECAST = ["forecast", "school.csv", "--horizon", "2", "--out", "out"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*FORECAST, "--value", "in_bead"], "in_bead"),
        ([*FORECAST, "--chains", "0"], "chains"),
        ([*FORECAST, "--chains", "-1"], "chains"),
        ([*FORECAST, "--chains", "two"], "--chains"),
        ([*FORECAST, "--prevalence", "--population", "100"], "population of 100"),
        ([*FORECAST, "--population", "0"], "population"),
        ([*FORECAST, "--temperature", "0"], "temperature"),
        ([*FORECAST, "--sampler", "gibbs"], "gibbs"),
        ([*FORECAST, "--set", "gama=1"], "gama"),
        ([*FORECAST, "--set", "gamma=fast"], "fast"),
        ([*FORECAST, "--model", "absent.toml"], "absent.toml"),
        ([*FORECAST, "--model", "decay.toml"], '"y"'),
        ([*FORECAST, "--model", "decay.toml", "--population", "9"], "--population"),
        (["forecast", "school.csv", "--horizon", "0", "--out", "out"], "horizon"),
        (["forecast", "school.csv", "--out", "out"], "--horizon"),
        (["forecast", "absent.nc", "--horizon", "1", "--out", "out"], "absent.nc"),
        (["forecast", "absent.nc", "--horizon", "1", "--out", "out", "--draws", "9"], "already fitted"),
        (["fit", "school.csv", "--out", "school.csv"], "not a folder"),
        (["read", "absent.csv"], "absent.csv"),
    ],
)
def test_bad_input_gets_status_2_and_one_message(folder, capsys, arguments, cause):
    assert bnode(*arguments) == 2
    assert cause in capsys.readouterr().err.split("Error: ")[1]
    assert not Path("out").exists()


def test_output_never_overwrites_input(folder):
    shutil.copy(SCHOOL, "forecast.csv")
    assert bnode("forecast", "forecast.csv", "--horizon", 1, "--out", ".") == 2
    assert Path("forecast.csv").read_text() == SCHOOL.read_text()


def test_help_loads_nothing_heavy():
    script = "import sys, bnode_stan.cli as cli; cli.main(['--help']); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
