"""The package as it is installed, and its examples as they are written."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd

import bnode_stan as bnode

ROOT = Path(__file__).parents[1]


def test_the_wheel_forecasts_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        carried = set(wheel.namelist())
    assert {str(path.relative_to(ROOT)) for path in (ROOT / "bnode_stan").rglob("*.stan")} <= carried
    shutil.copy(ROOT / "examples" / "school.csv", tmp_path)
    script = (
        "import sys, bnode_stan.cli as cli; assert 'site/bnode_stan' in cli.__file__; sys.exit(cli.main())"
    )
    arguments = "forecast school.csv --prevalence --sampler map --horizon 2 --out out".split()  # noqa: SIM905
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, env=environment, check=True)
    assert len(pd.read_csv(tmp_path / "out" / "forecast.csv")) == 2 * 23


def test_every_public_name_loads():
    assert all(callable(getattr(bnode, name)) for name in bnode.__all__)
