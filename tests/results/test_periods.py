"""Fits, forecasts and backtests over the spans that values cover, and with replicates."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from models import decay

import bnode_stan as bnode
from bnode_stan.cli import main
from bnode_stan.problem.bind import bind

SAVED = Path(__file__).with_name("saved")
QUICK = {"chains": 2, "warmup": 60, "draws": 100, "progress": False}
STEADY = bnode.Model(
    parameters={"k": "lognormal(6, 1)"},
    initial={"A": 0},
    flows={"-> A": "k"},
    observe={"cases": "poisson(incidence(A))"},
)
DAYS = pd.date_range("2023-01-02", periods=42)
WEEKLY_LATER = pd.DataFrame({"date": [*DAYS[:21], *DAYS[27::7]], "cases": [500] * 21 + [3500] * 3})


def medians(table):
    return table[table["quantile"] == 0.5].set_index("time")["value"]


def months(periods, frequency="MS"):
    """500 cases a day."""
    starts = pd.date_range("2022-01-01", periods=periods + 1, freq=frequency)
    return pd.DataFrame({"date": starts[:-1], "cases": 500 * starts.diff().days[1:]})


@pytest.mark.parametrize(("frequency", "days"), [("MS", [31, 28, 31]), ("QS", [90, 91, 92])])
def test_periods_dated_by_their_start_are_forecast_at_their_own_lengths(frequency, days):
    fit = bnode.fit(STEADY, months(12, frequency), **QUICK)
    ahead = medians(fit.forecast(3).quantiles())
    np.testing.assert_allclose(ahead, 500 * np.array(days), rtol=0.005)
    assert ahead.index.tolist() == months(15, frequency)["date"].tolist()[12:]


def test_a_months_covariates_act_in_that_month():
    frame = months(4).assign(doubled=[0, 1, 0, 1])
    model = STEADY.replace(
        covariates=["doubled"],
        flows={"-> A": "k * (1 + doubled)"},
        observe={"cases": "poisson(incidence(A) + 1000 * doubled)"},
    )
    simulated = model.fix({"k": 1}).simulate(frame["date"], frame)
    np.testing.assert_allclose(simulated["cases_mean"], [31, 1056, 31, 1060])


def test_a_monthly_fit_of_format_1_forecasts_each_month_at_its_own_length(tmp_path):
    """It was fitted to 2022 at 500 a day, with A at 0 a month before the first date."""
    loaded = bnode.load(SAVED / "monthly_format1.nc")
    loaded.save(tmp_path / "fit.nc")
    for fit in (loaded, bnode.load(tmp_path / "fit.nc")):
        forecast = fit.forecast(3)
        np.testing.assert_allclose(medians(forecast.quantiles()), [15500, 14000, 15500], rtol=0.01)
        gained = forecast.draws["A_state"].isel(time=0) - fit.tree["posterior"]["A"].isel(time=-1)
        np.testing.assert_allclose(gained, 31 * fit.tree["posterior"]["k"], rtol=1e-6)
        assert fit.problem.data.points.numbers[-1] == 334  # the time at which the last states were stored


def test_a_fit_of_format_1_that_took_weekly_totals_for_daily_counts_is_not_trusted():
    fit = bnode.load(SAVED / "weekly_on_daily_format1.nc")
    assert "Fit again" in str(fit.forecast(1).verdict)
    assert fit.verdict.state == "misfit"
    assert "Fit again" not in str(bnode.load(SAVED / "monthly_format1.nc").verdict)


def test_a_simulation_counts_each_month_itself_but_measures_on_the_day():
    times = ["2023-01-01", "2023-02-01", "2023-03-01"]
    np.testing.assert_allclose(STEADY.fix({"k": 1}).simulate(times)["cases_mean"], [31, 28, 31])
    level = STEADY.replace(observe={"cases": "normal(A, 1)"})
    np.testing.assert_allclose(level.fix({"k": 1}).simulate(times)["cases_mean"], [0, 31, 59])


def test_weekly_totals_are_fitted_as_sums_and_forecast_by_the_day():
    with pytest.raises(bnode.InputError, match="--gaps"):
        bnode.fit(STEADY, WEEKLY_LATER)
    fit = bnode.fit(STEADY.replace(window="14"), bnode.read_table(WEEKLY_LATER, gaps="accumulate"), **QUICK)
    ahead = medians(fit.forecast(2).quantiles())
    np.testing.assert_allclose(ahead, 500, rtol=0.02)
    assert ahead.index[0] == DAYS[-1] + pd.Timedelta(days=1)
    ax = fit.forecast(2).plot()
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines[:2]], 500, rtol=0.02)
    assert "divided" in ax.get_ylabel()
    assert bnode.scenarios(fit, 2, {}).seen["cases"].max() == 500


def test_the_peak_of_an_outlook_compares_single_periods():
    fit = bnode.fit(bnode.epidemic(), bnode.read_table(WEEKLY_LATER, gaps="accumulate"), "map")
    assert 500 <= bnode.outlook(fit, 2).table["peak_size_q50"].item() < 700


def test_weekly_totals_set_no_weekday_effects_and_no_scale_seven_times_too_large():
    model = bnode.epidemic()
    bound = bind(model, bnode.read_table(WEEKLY_LATER, gaps="accumulate"))
    assert not bound.model.weekdays
    scales = bound.problem.scales
    assert (scales["peak(cases)"], scales["sum(cases)"]) == (500, WEEKLY_LATER["cases"].sum())


def test_a_backtest_scores_a_weekly_total_against_the_sum_of_its_days():
    frame = bnode.read_table(WEEKLY_LATER, gaps="accumulate")
    result = bnode.backtest(STEADY, frame, 7, origins=[DAYS[17], DAYS[27]], **QUICK)
    tasks = result.scores.tasks.sort_values("time")
    assert tasks["observed"].tolist() == [500, 500, 500, 3500]
    np.testing.assert_allclose(tasks["median"], tasks["observed"], rtol=0.02)
    np.testing.assert_allclose(tasks["baseline_wis"], 0, atol=1e-6)
    with pytest.raises(bnode.InputError, match="Make --horizon at least"):
        bnode.backtest(STEADY, frame[21:], 4)


def test_the_baseline_knows_the_length_of_a_month():
    baseline = bnode.backtest(STEADY, months(15), 3, origins=["2022-12-01"], **QUICK).baseline
    np.testing.assert_allclose(medians(baseline), [15500, 14000, 15500])


def test_every_replicate_is_fitted_saved_and_plotted(tmp_path):
    times = np.repeat(np.arange(9.0), 4)[:-1]
    frame = pd.DataFrame({"t": times, "y": 10 + np.random.default_rng(0).normal(0, 0.3, len(times))})
    model = decay(parameters={"m": "normal(0, 100)"}, initial={"y": "m"}, equations={"y": "0"})
    bnode.fit(model, frame, **QUICK | {"draws": 500}).save(tmp_path / "fit.nc")
    fit = bnode.load(tmp_path / "fit.nc")
    assert fit.summary().loc["m", "mean"] == pytest.approx(frame["y"].mean(), abs=0.01)
    assert fit.summary().loc["m", "sd"] == pytest.approx(0.3 / np.sqrt(len(frame)), rel=0.15)
    forecast = fit.forecast(2)
    assert medians(forecast.quantiles()).index.tolist() == [9, 10]
    assert forecast.plot().lines[0].get_ydata().tolist() == frame["y"].tolist()
    for built_in in (bnode.epidemic("y"), bnode.epidemic("y", prevalence=True)):
        with pytest.raises(bnode.InputError, match=r"time of 4 rows|several values at time 0"):
            bnode.fit(built_in, frame.round())


def test_uneven_replicates_are_saved_apart_calibrated_and_smoothed(tmp_path):
    rng = np.random.default_rng(0)
    times = {"a": np.repeat(np.arange(9.0), 3), "b": np.array([0.0, 1, 1, 2, 5, 5, 5, 5])}
    frames = {
        x: pd.DataFrame({"time": t, "y": rng.normal(10 * np.exp(-t / 2), 0.3)}) for x, t in times.items()
    }
    fits = bnode.fit_apart(
        decay(), pd.concat(x.assign(series=name) for name, x in frames.items()), cores=1, **QUICK
    )
    fits.save(tmp_path / "fit.nc")
    for name, one in bnode.load(tmp_path / "fit.nc").series.items():
        assert one.tree["observed_data"]["y"].to_numpy().tolist() == frames[name]["y"].tolist()
        assert one.tree["log_likelihood"]["y"].equals(fits.series[name].tree["log_likelihood"]["y"])
    ranks = bnode.calibrate(decay(), frames["a"], 2, truth={"k": 0.5}, cores=1, **QUICK).replicates
    np.testing.assert_allclose(ranks.loc[ranks["name"] == "k", "q50"], 0.5, atol=0.05)
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        smoothed = bnode.fit(decay(), frames["a"], "sft1", chains=1, warmup=20, draws=10)
    assert smoothed.summary()["mean"]["k"] == pytest.approx(0.5, abs=0.05)


def test_the_commands_ask_only_about_new_counts(tmp_path, capsys):
    totals = np.cumsum([9, 20, 48, 95, 160, 210, 180, 120, 61, 30, 11, 4])
    pd.DataFrame({"day": range(12), "cases": totals}).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "totals.toml").write_text(STEADY.replace(observe={"cases": "poisson(A + 1)"}).to_toml())
    command = ["export", str(tmp_path / "data.csv"), "--out"]
    assert main([*command, str(tmp_path / "refused")]) == 2
    assert "--no-cumulative" in capsys.readouterr().err
    for number, options in enumerate([["--no-cumulative"], ["--model", str(tmp_path / "totals.toml")]]):
        assert main([*command, str(tmp_path / str(number)), *options]) == 0
