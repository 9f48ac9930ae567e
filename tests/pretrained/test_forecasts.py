"""What the shipped forecaster makes of series whose future is known."""

import numpy as np
import pandas as pd
import pytest

import bnode_stan as bnode
from bnode_stan.draws.surprises import Foreseen


def table(values, freq="W-SAT", name="cases", start="2019-01-01"):
    return pd.DataFrame({"time": pd.date_range(start, periods=len(values), freq=freq), name: values})


def poisson(means, seed=0):
    return np.random.default_rng(seed).poisson(means)


def fitted(frame, **keys):
    return bnode.fit(bnode.forecaster(frame.columns[-1], **keys), frame, progress=False)


def bands(frame, horizon, **keys):
    """The 2.5, 50 and 97.5% quantiles, each over time."""
    rows = fitted(frame, **keys).forecast(horizon).quantiles([0.025, 0.5, 0.975])
    return rows["value"].to_numpy().reshape(-1, 3).T


def test_steady_counts_get_whole_numbers_around_their_level():
    fit = fitted(table(poisson([100] * 80)))
    forecast = fit.forecast(52)
    draws = forecast.draws["cases"]
    assert fit.verdict.trusted
    assert draws.dims == ("chain", "draw", "time")
    assert (draws % 1 == 0).all()
    assert draws["time"][0] == fit.frame["time"].iloc[-1] + pd.Timedelta(days=7)
    low, median, high = draws[:, :, 0].quantile([0.025, 0.5, 0.975])
    assert 60 < low < 88 < median < 112 < high < 150


def test_a_path_that_runs_high_stays_high():
    wave = 300 * np.exp(-(((np.arange(22) - 26) / 8) ** 2))
    logs = np.log1p(fitted(table(poisson(wave))).forecast(6).draws["cases"].to_numpy().reshape(-1, 6))
    assert np.corrcoef(logs[:, 4], logs[:, 5])[0, 1] > 0.7


@pytest.mark.parametrize("start", ["2017-01-01", "2017-07-01"])
def test_a_season_that_repeats_is_foreseen_in_either_hemisphere(start):
    means = 5 + 300 * np.exp(-(((np.arange(250) % 52.18 - 30) / 5) ** 2))
    low, median, high = bands(table(poisson(means[:224]), start=start), 26)
    assert abs(median.argmax() - means[224:].argmax()) <= 3
    assert median.max() > 10 * means[223]
    assert np.mean((low <= means[224:]) & (means[224:] <= high)) > 0.9


TOO_DEEP = pytest.mark.xfail(reason="the shipped weights put so deep a dip 19% too low", strict=True)


@pytest.mark.parametrize(
    "days", [slice(6), pytest.param(slice(6, 7), marks=TOO_DEEP)], ids=["six", "deepest"]
)
def test_weekdays_keep_their_pattern(days):
    pattern = np.array([1.4, 1.2, 1.1, 1, 1, 0.5, 0.3])
    median = bands(table(poisson(400 * np.tile(pattern, 10)), "D"), 7)[1]
    np.testing.assert_allclose((median / median.mean())[days], (pattern / pattern.mean())[days], rtol=0.15)


@pytest.mark.parametrize("freq", ["MS", "ME"])
def test_a_month_is_forecast_at_its_own_length(freq):
    frame = table(np.zeros(48), freq)
    frame["cases"] = poisson(1000 * frame["time"].dt.days_in_month)
    median = bands(frame, 3)[1]
    assert median[1] / median[[0, 2]].mean() == pytest.approx(28 / 31, abs=0.03)


def test_percentages_stay_below_100_and_rates_have_no_units():
    rising = 100 / (1 + np.exp(-(np.arange(20) - 9) / 3 + np.random.default_rng(0).normal(0, 0.2, 20)))
    assert 95 < bands(table(rising, name="Percent positive"), 12)[2].max() < 100
    assert bands(table(rising / 100, name="share"), 12)[2].max() < 1
    plain = bands(table(rising, name="signal"), 4, kind="rates")
    assert plain[2].max() > 100
    for unit in 1e-14, 1e14:
        np.testing.assert_allclose(bands(table(rising * unit, name="signal"), 4) / unit, plain, rtol=0.01)


@pytest.mark.parametrize("last", [400, 0])
def test_a_last_value_that_jumps_is_named_and_may_be_a_fault_or_real(last):
    frame = table([*poisson([50] * 30), last])
    low, _, high = bands(frame, 1)[:, 0]
    assert low <= min(last, 50)
    assert high >= max(last, 50)
    verdict = fitted(frame).verdict
    assert (verdict.state, verdict.trusted, verdict.findings[0].value) == ("surprise", True, last)


def test_a_catch_up_is_not_taken_for_a_rise():
    assert 150 < bands(table([*poisson([200] * 30), 0, 410]), 2)[1, 1] < 290


def test_growth_goes_on_and_zeros_may_turn_into_an_outbreak():
    doubling = poisson(4 * 1.7 ** np.arange(10))
    low, median, high = bands(table(doubling), 3)
    assert median[0] > 1.2 * doubling[-1]
    assert high[2] > 4 * 1.7**12
    low, _, high = bands(table([0] * 30 + [40]), 2)
    assert low[1] < 10 < 60 < high[1]
    assert bands(table([0] * 30), 4)[1].max() == 0


def test_values_that_it_keeps_missing_are_not_trusted():
    times, replicates = pd.RangeIndex(24), np.random.default_rng(0).normal(size=(400, 24))
    (gross,) = Foreseen("y", times, np.tile([0, 5, -5], 8), replicates).findings()
    assert gross.kind == "misfit"
    assert not Foreseen("y", times, np.tile([5, 0, 0, 0], 6), replicates).findings()


def test_a_count_that_covers_several_days_is_shared_between_them():
    frame = table(poisson([100] * 70), "D")
    weekly = frame[35:].resample("7D", on="time", label="right", closed="left").sum().reset_index()
    weekly["time"] -= pd.Timedelta(days=1)
    read = bnode.read_table(pd.concat([frame[:35], weekly]), gaps="accumulate")
    median = bnode.fit(bnode.forecaster(), read, progress=False).forecast(7).quantiles([0.5])["value"]
    assert median.between(85, 115).all()


def test_gaps_censored_cells_numbered_times_and_other_spacings_are_read():
    cells = poisson([6] * 40).astype(object)
    cells[cells < 5], cells[[10, 11, 30]] = "<5", ""
    assert 3 <= bands(table(cells), 1)[1, 0] <= 8
    counts = poisson([100] * 12)
    for frame in [pd.DataFrame({"time": np.arange(12) / 2, "cases": counts})] + [
        table(counts, freq) for freq in ("2W", "QS", "YS", "h")
    ]:
        assert 85 < bands(frame, 2)[1, 0] < 115


def test_the_update_narrows_the_bands_of_a_series_that_is_smoother_than_any_counts():
    smooth = fitted(table(np.round(1000 + 2 * np.sin(np.arange(150))))).summary()
    assert smooth.loc["spread", "q95"] < 1
    short = fitted(table(poisson([1000] * 5))).summary()
    assert short.loc["spread", "q5"] < 1 < short.loc["spread", "q95"]


@pytest.mark.parametrize(
    ("values", "keys", "cause"),
    [
        ([3, 5], {}, "needs 3"),
        ([3, -5, 4, 6], {}, "-5 .* at 2019-01-12 is negative"),
        ([3, 5.5, 4, 6], {"kind": "counts"}, "not a whole number"),
        ([30, 150, 40, 60], {"kind": "percent"}, "above 100"),
        (np.cumsum(poisson([50] * 40)), {}, "--cumulative"),
        (np.cumsum(poisson([50] * 40)) / 7, {}, "--cumulative"),
        ([3, 5, 4, 6], {"total": "all"}, "--by"),
        ([3, 5, 4, 6], {"kind": "ratio"}, "kind"),
        ([3, 5, 4, 6], {"prior": "absent.nc"}, "no file"),
    ],
)
def test_bad_input_is_named(values, keys, cause):
    with pytest.raises(bnode.InputError, match=cause):
        fitted(table(values), **keys)


def test_what_only_a_model_can_do_is_refused():
    frame = table(poisson([20] * 10))
    for options in {"sampler": "pt"}, {"temperature": 2}, {"horizon": 53}:
        with pytest.raises(bnode.InputError, match="epidemic model"):
            bnode.fit(bnode.forecaster(), frame, **options)
    with pytest.raises(bnode.InputError, match="--epidemic"):
        bnode.derive(fitted(frame), "I")
