import shutil
from functools import partial

import pytest

from bnode_stan.cli import main
from bnode_stan.fitting.plan import Plan
from bnode_stan.hub import submission

TRAIN = "hub train vintages.parquet --locations locations.csv --as-of 2023-11-04 --windows 100 --cores 1"
FORECAST = (
    "hub forecast vintages.parquet --fit fit.nc --locations locations.csv --tasks tasks.json "
    "--reference-date 2024-01-06 --paths 100 --out out --model-id"
)
VALIDATE = "hub validate out/my-model/2024-01-06-my-model.csv --tasks tasks.json --locations locations.csv"


@pytest.fixture
def here(folder, tmp_path, monkeypatch):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_forecast_that_has_not_converged_says_so(here, capsys, monkeypatch):
    monkeypatch.setattr(submission, "Plan", partial(Plan, chains=2, draws=10))
    assert main(f"{FORECAST} my-model".replace("--fit fit.nc", "").split()) == 3
    assert "NOT CONVERGED" in capsys.readouterr().err
    assert "the fit has not converged" in (here / "out/report.html").read_text()
    assert main(VALIDATE.split()) == 0


def test_train_forecast_validate(here, capsys):
    assert main(f"{TRAIN} --sampler map --out fit.nc".split()) == 0
    assert "--sampler no longer has any effect" in capsys.readouterr().err
    assert main(f"{FORECAST} my-model".split()) == 0
    assert main(VALIDATE.split()) == 0
    assert (here / "out/my-model/2024-01-06-my-model.png").read_bytes().startswith(b"\x89PNG")
    assert "The file passes the hub" in (here / "out/report.html").read_text()

    metadata = here / "out/model-metadata/my-model.yml"
    assert 'team_abbr: "my"' in metadata.read_text()
    metadata.write_text("edited")
    assert main(f"{FORECAST} my-model --no-backfill".split()) == 0
    assert metadata.read_text() == "edited"
    assert "my-model.yml must hold fields" in capsys.readouterr().err

    file = here / "out/my-model/2024-01-06-my-model.csv"
    file.write_text(file.read_text().replace(",01,", ",1,"))
    assert main(VALIDATE.split()) == 2
    assert 'does not allow location "1"' in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "message"),
    [(f"{TRAIN} --out locations.csv", "would be overwritten"), (f"{FORECAST} ../up-down", "not TEAM-MODEL")],
)
def test_a_bad_destination_is_refused_before_any_work(here, capsys, command, message):
    before = {path: path.read_bytes() for path in here.iterdir()}
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in here.iterdir()} == before
