"""Plain cmdstanpy, cmdstanr and the package give the same posterior."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from filelock import FileLock
from models import assert_same_posterior, error_of_sd, school

import bnode_stan as bnode
from bnode_stan.engines.cmdstan import require_cmdstan
from bnode_stan.engines.install import build_environment, cache_folder, install_from_conda_forge
from stan.source import generate

STAN = Path(__file__).parents[2] / "stan"
WITHOUT_PACKAGE = (
    "import runpy, sys; sys.modules['bnode_stan'] = None; del sys.argv[0]; runpy.run_path(sys.argv[0])"
)


def built_before(name):
    """A folder for the program's text, so that each is compiled once."""
    digest = hashlib.sha256((STAN / f"{name}.stan").read_bytes()).hexdigest()[:20]
    folder = cache_folder() / "scripts" / digest
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def interpreter(language):
    if language == "py":
        return [sys.executable, "-c", WITHOUT_PACKAGE]
    return [install_from_conda_forge("r", ["r-cmdstanr", "r-jsonlite"]) / "bin" / "Rscript"]


@pytest.mark.parametrize("language", ["py", pytest.param("R", marks=pytest.mark.r)])
@pytest.mark.parametrize("name", ["neural_ode", "neural_ode_segments", "epidemic"])
def test_a_script_gives_the_packages_posterior(name, language, tmp_path):
    folder = tmp_path if (name, language) == ("epidemic", "R") else built_before(name)
    for path in (*STAN.glob(f"{name}.*"), STAN / f"fit.{language}"):
        if not (path.suffix == ".stan" and (folder / path.name).exists()):
            shutil.copy(path, folder)
    cmdstan = require_cmdstan()
    environment = os.environ | build_environment(cmdstan) | {"CMDSTAN": str(cmdstan)}
    command = [*interpreter(language), folder / f"fit.{language}", name, tmp_path / "out"]
    with FileLock(folder / "lock"):
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    assert (tmp_path / "out" / f"{name}.{'png' if language == 'py' else 'pdf'}").stat().st_size > 2000

    model, frame, horizon = generate.examples()[name]
    fit = bnode.fit(model, frame, horizon=horizon, draws=500)
    trends, columns = fit.forecast(horizon).draws, list(model.system.observations)
    expected = {key: fit.tree["posterior"][key] for key in ("R0", "gamma", "I0") if key in model.parameters}
    for number, column in enumerate(columns, 1):
        state = f",{number}" * (name != "epidemic")
        expected[f"y_mean[{len(frame)}{state}]"] = fit.tree["posterior"][f"{column}_mean"][..., -1]
        expected[f"y_trend[{horizon // 2}{state}]"] = trends[f"{column}_trend"][..., horizon // 2 - 1]
    summary = pd.read_csv(tmp_path / "out" / f"{name}.csv", index_col="variable")
    for key, drawn in expected.items():
        draws, row = drawn.to_numpy(), summary.loc[key]
        assert abs(draws.mean() - row["Mean"]) < 4 * np.hypot(
            array_stats.mcse(draws, method="mean"), row["MCSE"]
        ), key
        assert abs(draws.std() - row["StdDev"]) < 4 * error_of_sd(draws) * np.sqrt(2), key


@pytest.mark.r
def test_the_plain_export_gives_the_packages_posterior_on_new_data_in_r(tmp_path):
    model = bnode.Model.from_toml(STAN.parent / "examples" / "sir.toml")
    bnode.export(model, school(), tmp_path / "sir", horizon=5, plain=True)
    (script,) = re.findall(
        r"```r\n(.*?)```", (STAN.parent / "docs" / "stan.md").read_text("utf-8"), re.DOTALL
    )
    (tmp_path / "fit.R").write_text(script)
    cmdstan = require_cmdstan()
    environment = os.environ | build_environment(cmdstan) | {"CMDSTAN": str(cmdstan)}
    done = subprocess.run(
        [*interpreter("R"), "fit.R"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    summary, fit = (
        pd.read_csv(tmp_path / "sir" / "summary.csv", index_col="variable"),
        bnode.fit(model, school(12)),
    )
    expected = {name: fit.tree["posterior"][name] for name in ("beta", "gamma")}
    expected["in_bed_rep[14]"] = fit.forecast(2).draws["in_bed"][..., 1]
    for name, drawn in expected.items():
        row = summary.loc[name]
        assert_same_posterior(drawn, row["mean"], row["sd"], row["sd"] / np.sqrt(row["ess_bulk"]))
