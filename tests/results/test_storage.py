import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from models import decay, decay_data

import bnode_stan as bnode
from bnode_stan.draws.netcdf import FORMAT_VERSION

SAVED = Path(__file__).with_name("saved")
NAME = "=cases/100k $x_{ é"


@pytest.fixture(scope="module")
def fit():
    model = decay(observe={NAME: "normal(y, 0.3)"})
    frame = pd.concat(decay_data().rename(columns={"y": NAME}).assign(series=name) for name in ["01", "@x/é"])
    return bnode.fit(model, frame, draws=20)


def test_a_saved_fit_is_the_same_fit(fit, tmp_path):
    expected = fit.forecast(3).quantiles()
    fit.save(tmp_path / "fit.nc")
    loaded = bnode.load(tmp_path / "fit.nc")
    for group in fit.tree.children:
        assert loaded.tree[group].to_dataset().equals(fit.tree[group].to_dataset())
    assert (loaded.model, loaded.verdict, loaded.scales) == (fit.model, fit.verdict, fit.scales)
    pd.testing.assert_frame_equal(loaded.forecast(3).quantiles(), expected)
    assert set(expected["variable"]) == {NAME}


def test_names_stay_text_in_a_plot(fit, tmp_path):
    axes = fit.forecast(1).plot()
    axes[0].figure.savefig(tmp_path / "plot.png")
    assert [(ax.get_ylabel(), ax.get_title()) for ax in axes] == [(NAME, "01"), (NAME, "@x/é")]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("kind", ["epidemic", "neural_ode"])
def test_a_fit_of_every_format_opens_and_forecasts(kind, version):
    loaded = bnode.load(SAVED / f"{kind}_format{version}.nc")
    stored = loaded.tree["predictions"].to_dataset()
    again = loaded.forecast(stored.sizes["time"]).draws
    for column in loaded.model.system.observations:
        np.testing.assert_allclose(again[f"{column}_trend"], stored[f"{column}_trend"], rtol=1e-3)


@pytest.mark.parametrize("kind", ["epidemic", "neural_ode", "apart", "tempered"])
def test_a_fit_of_format_1_keeps_every_value_and_gains_a_verdict(kind, tmp_path):
    loaded = bnode.load(SAVED / f"{kind}_format1.nc")
    loaded.save(tmp_path / "again.nc")
    again = bnode.load(tmp_path / "again.nc")
    assert str(again.verdict) == str(loaded.verdict)
    with xr.open_datatree(SAVED / f"{kind}_format1.nc") as stored:
        assert again.diagnostics.converged == stored.attrs["converged"]
        for name, group in stored.children.items():
            for key, before in group.data_vars.items():
                after = again.tree[name][key].to_numpy()
                if name == "log_likelihood":
                    assert np.isfinite(after).all()
                    before, after = before.to_numpy()[before.notnull()], after.ravel()
                np.testing.assert_array_equal(after, before)


def test_fits_apart_and_a_tempered_fit_of_format_1_are_still_of_use():
    apart, tempered = (bnode.load(SAVED / f"{kind}_format1.nc") for kind in ("apart", "tempered"))
    table = apart.forecast(2).quantiles()
    assert set(table["series"]) == {"a", "b"}
    assert np.isfinite(table["value"]).all()
    stored = tempered.tree["predictions"]["y_trend"].copy()
    np.testing.assert_allclose(tempered.forecast(2).draws["y_trend"], stored, rtol=1e-3)
    assert list(tempered.figures()) == ["tempering", "rungs"]


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))", 1),
        ("os.fsync = lambda _: os.kill(os.getpid(), 9)", -signal.SIGKILL),
    ],
    ids=["full disk", "kill"],
)
def test_a_failed_save_leaves_the_earlier_file_whole(tmp_path, fault, status):
    path = Path(shutil.copy(SAVED / "epidemic_format1.nc", tmp_path / "fit.nc"))
    before = path.read_bytes()
    other = str(SAVED / "neural_ode_format1.nc")
    script = (
        f"import os, resource, bnode_stan; fit = bnode_stan.load({other!r}); {fault}; fit.save({str(path)!r})"
    )
    done = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True)
    assert done.returncode == status
    assert status < 0 or f"File too large: {str(path)!r}" in done.stderr
    assert path.read_bytes() == before


def tampered(tmp_path, change):
    path = shutil.copy(SAVED / "epidemic_format1.nc", tmp_path / "fit.nc")
    with h5py.File(path, "r+") as file:
        record = json.loads(file.attrs["record"])
        change(record, file)
        file.attrs["record"] = json.dumps(record)
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda record, _: record["model"]["initial"].update(I="__import__('os').getpid()"), "not allowed"),
        (lambda record, _: record["stepping"].update(method="rk45_tol(); print"), "no solver"),
        (lambda record, _: record.pop("scales"), "damaged"),
        (lambda _, file: file.pop("last"), "damaged"),
        (lambda _, file: file["posterior"].pop("gamma"), r"fit\.nc is damaged: it lacks posterior/gamma"),
        (lambda _, file: file["posterior"].pop("rates.layer1"), "lacks posterior/rates.layer1"),
        (lambda _, file: file["last"].pop("last_noise"), "lacks last/last_noise"),
        (lambda _, file: file.attrs.update(format_version=FORMAT_VERSION + 1), "Upgrade"),
    ],
)
def test_a_strangers_file_is_checked_and_never_run(tmp_path, change, message):
    with pytest.raises(bnode.InputError, match=message):
        bnode.load(tampered(tmp_path, change))


@pytest.mark.parametrize("length", [0, 3000])
def test_a_cut_file_is_refused(tmp_path, length):
    (tmp_path / "fit.nc").write_bytes((SAVED / "epidemic_format1.nc").read_bytes()[:length])
    with pytest.raises(bnode.InputError, match="damaged"):
        bnode.load(tmp_path / "fit.nc")
