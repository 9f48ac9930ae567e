"""The forecaster through the commands, with several series, saved, backtested and trained on."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bnode_stan as bnode
from bnode_stan.cli import main
from bnode_stan.pretrained.network import SHIPPED, load_prior

WEEKS = pd.date_range("2021-01-02", periods=90, freq="7D")


def places(names="abcd", shared=True):
    """Waves that the places go through together, or each by itself."""
    rng = np.random.default_rng(0)
    steps = rng.standard_normal((len(WEEKS), 1 if shared else len(names)))
    logs = pd.DataFrame(steps).ewm(span=12).mean().to_numpy()
    counts = rng.poisson(500 * np.exp(1.5 * logs), (len(WEEKS), len(names)))
    wide = pd.DataFrame(counts, WEEKS.rename("time"), pd.Index(list(names), name="series"))
    return wide.stack().rename("cases").reset_index()


def command(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    places("a").drop(columns="series").to_csv("one.csv", index=False)
    places().to_csv("four.csv", index=False)


def test_it_is_the_default_and_its_saved_fit_forecasts_the_same(capsys):
    assert command("forecast", "one.csv", "--horizon", 4, "--population", 1e9, "--out", "out") == 0
    assert "pretrained forecaster" in capsys.readouterr().err
    assert "pretrained forecaster" in Path("out/report.html").read_text()
    assert command("forecast", "out/fit.nc", "--horizon", 4, "--out", "again") == 0
    assert Path("again/forecast.csv").read_text() == Path("out/forecast.csv").read_text()
    direct = bnode.fit(bnode.forecaster(), bnode.read_table("one.csv"), cores=1).forecast(4).quantiles()
    assert direct["value"].tolist() == pd.read_csv("out/forecast.csv")["value"].tolist()


@pytest.mark.parametrize(
    "options", [["--epidemic"], ["--population", 200_000], ["--set", "phi=50"], ["--horizon", 53]]
)
def test_options_that_need_compartments_choose_the_epidemic_model(options, capsys):
    arguments = [
        "forecast",
        "one.csv",
        *options,
        *["--horizon", 1] * ("--horizon" not in options),
        "--out",
        "out",
    ]
    assert command(*arguments, "--kind", "counts") == 2
    assert "--kind is for the pretrained forecaster" in capsys.readouterr().err
    command(*arguments, "--window", 42, "--warmup", 5, "--draws", 5, "--chains", 1)
    assert "The model is the epidemic model, because of" in capsys.readouterr().err
    assert "I" in bnode.load("out/fit.nc").model.system.states


def test_series_that_move_together_are_correlated_and_their_total_is_their_sum():
    found = {}
    for shared in True, False:
        fit = bnode.fit(bnode.forecaster(total="all"), places(shared=shared), progress=False)
        draws = fit.forecast(4).draws["cases"]
        assert (draws.sel(series="all") == draws.drop_sel(series="all").sum("series")).all()
        found[shared] = xr.corr(*(np.log1p(draws.sel(series=name)[:, :, 0]) for name in "ab")).item()
    assert found[False] < 0.3 < 0.5 < found[True]


def test_a_late_series_follows_the_others_and_a_dead_one_is_named():
    frame = places()
    falling = frame["time"] > WEEKS[-4]
    late = frame[
        ~(falling & (frame["series"] == "a")) & ~((frame["time"] > WEEKS[20]) & (frame["series"] == "d"))
    ]
    medians = []
    for factor in 0.4, 2.5:
        fit = bnode.fit(
            bnode.forecaster(), late.assign(cases=late["cases"].mask(falling, late["cases"] * factor).round())
        )
        forecast = fit.forecast(1)
        medians.append(forecast.draws["cases"].sel(series="a").median())
    assert medians[1] > 1.05 * medians[0]
    assert forecast.draws["series"].to_numpy().tolist() == ["a", "b", "c"]
    assert fit.verdict.state == "partial"
    assert '"d" is left out' in str(fit.verdict)


def test_a_series_apart_is_forecast_as_if_alone_from_its_own_last_date():
    frame = places("ab")
    frame[(frame["series"] == "b") | (frame["time"].between(WEEKS[50], WEEKS[60]))].to_csv(
        "two.csv", index=False
    )
    options = ["--horizon", 3, "--out"]
    assert command("forecast", "two.csv", "--by", "series", "--apart", "--cores", 1, *options, "apart") == 0
    assert command("forecast", "two.csv", "--where", "series=a", *options, "alone") == 0
    assert command("forecast", "apart/fit.nc", *options, "again") == 0
    apart, alone, again = (pd.read_csv(f"{name}/forecast.csv") for name in ("apart", "alone", "again"))
    assert apart.query("series == 'a'")[["time", "value"]].equals(alone[["time", "value"]])
    assert apart.equals(again)
    assert command("forecast", "two.csv", "--by", "series", "--apart", "--total", "all", *options, "no") == 2


def test_a_backtest_scores_the_total_too_and_compares_with_a_model():
    options = ["--by", "series", "--total", "all", "--origins", 2, "--cores", 1]
    assert command("backtest", "four.csv", *options, "--out", "out") == 0
    assert pd.read_csv("out/by_series.csv")["series"].tolist() == ["a", "all", "b", "c", "d"]
    flat = bnode.Model(
        parameters={"k": "normal(0, 1)"},
        initial={"y": 50},
        equations={"y": "0 * y"},
        observe={"cases": "neg_binomial(y * exp(k / 100), 5)"},
    )
    models = {"flat": flat, "pretrained": bnode.forecaster()}
    ranked = bnode.compare(models, bnode.read_table("one.csv"), origins=1, cores=1, progress=False)
    assert ranked.index.tolist() == ["pretrained", "flat"]


def test_the_outlook_has_growth_and_the_present_waves_peak_but_no_r_t():
    means = np.append(5000 * np.exp(-(((np.arange(76) - 20) / 5) ** 2)), 10 * 1.3 ** np.arange(14)) + 5
    frame = pd.DataFrame({"time": WEEKS, "cases": np.random.default_rng(0).poisson(means)})
    outlook = bnode.outlook(bnode.fit(bnode.forecaster(), frame), 4, threshold=means[-1])
    assert list(outlook.rates.draws) == ["growth"]
    assert outlook.rates.draws["growth"][:, 1].median() == pytest.approx(np.log(1.3) / 7, abs=0.02)
    (row,) = outlook.table.to_dict("records")
    assert row["peak_time_q50"] > WEEKS[-1]
    assert row["passes_threshold"] > 0.7
    assert outlook.plot().get_ylabel() == "growth"


def test_a_damaged_fit_is_named():
    fit = bnode.fit(bnode.forecaster(), places())
    del fit.tree["projection"]["level"]
    fit.save("fit.nc")
    with pytest.raises(bnode.InputError, match="is damaged"):
        bnode.load("fit.nc")


def test_training_learns_what_is_particular_to_an_archive():
    """In this archive a fall to a fifth is always followed by a leap to three times the level."""
    rng = np.random.default_rng(0)
    dips = rng.random((len(WEEKS) + 1, 40)) < 0.06
    counts = rng.poisson(300 * np.where(dips[1:], 0.2, np.where(dips[:-1], 3, 1)))
    pd.DataFrame(counts, WEEKS.rename("time")).add_prefix("place").to_csv("archive.csv")
    assert command("train", "archive.csv", "--cores", 1, "--out", "prior.nc") == 0
    frame = pd.DataFrame({"time": WEEKS[:12], "cases": [*rng.poisson(300, 11), 60]})
    before, after = (
        bnode.fit(bnode.forecaster(prior=prior), frame).forecast(1).draws["cases"].median()
        for prior in (None, "prior.nc")
    )
    assert after > 1.2 * before
    assert command("train", "archive.csv", "--out", "one.csv") == 2
    assert command("train", "one.csv", "--out", "small.nc") == 2


def test_members_train_alike_on_any_executor():
    with ThreadPoolExecutor(1) as pool:
        bnode.train(places(), "threads.nc", steps=2, executor=pool)
    bnode.train(places(), "local.nc", steps=2, cores=1)
    np.testing.assert_array_equal(load_prior("threads.nc").weights, load_prior("local.nc").weights)
    assert SHIPPED.stat().st_size < 3_000_000
