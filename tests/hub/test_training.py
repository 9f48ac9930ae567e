"""Training on a hub's own data, and saved hub fits."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hub.small_hub import ADMISSIONS, LOCATIONS, ROUND, WEEK, final_counts, vintages

from bnode_stan.errors import InputError
from bnode_stan.hub.fit import load_hub_fit
from bnode_stan.hub.training import train_hub
from bnode_stan.hub.weights import weights_for
from bnode_stan.pretrained.panel import Panel
from bnode_stan.pretrained.projection import Reader


def test_training_sees_nothing_after_its_day(fit):
    def trained(factor):
        rows, older = vintages(), final_counts()
        rows.loc[rows["as_of"] > "2023-11-01", "value"] *= factor
        older.loc[older["date"] >= "2023-11-01", "value"] *= factor
        return train_hub(rows, locations=LOCATIONS, history=older, as_of="2023-11-01", windows=100, cores=1)

    first, second = trained(1), trained(3)
    np.testing.assert_equal(first.prior.weights, second.prior.weights)
    xr.testing.assert_equal(first.revisions, second.revisions)
    assert first.seen_through < pd.Timestamp("2023-11-01")
    assert not np.array_equal(first.prior.weights, fit.prior.weights)


def test_data_with_no_vintages_take_the_revisions_of_training(forecast, fit):
    day = ROUND - 3 * WEEK
    this_week = vintages().query("as_of == @day").drop(columns="as_of")
    last = (
        forecast(this_week, fit=fit, reference_date=day).paths[ADMISSIONS].at(pd.DatetimeIndex([day - WEEK]))
    )
    final = final_counts().set_index("date")["value"][day - WEEK]
    np.testing.assert_allclose(np.median(last, axis=0)[0], final, rtol=0.05)


def test_a_saved_fit_forecasts_the_same(forecast, submission, fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded, rows = load_hub_fit(tmp_path / "fit.nc"), forecast(fit=fit).rows
    pd.testing.assert_frame_equal(forecast(fit=loaded).rows, rows)
    assert not rows.equals(submission.rows)
    xr.testing.assert_equal(loaded.revisions, fit.revisions)
    with h5py.File(tmp_path / "fit.nc", "r+") as file:
        del file["revisions/holidays"]
    with pytest.raises(InputError, match=r"fit\.nc is damaged: it lacks holidays"):
        load_hub_fit(tmp_path / "fit.nc")


@pytest.mark.parametrize(("name", "hidden", "converged"), [("linear", 0, True), ("network", 2, False)])
def test_a_fit_of_format_1_opens_whole_and_asks_for_training(forecast, name, hidden, converged):
    path = Path(__file__).with_name("saved") / f"{name}_format1.nc"
    loaded = load_hub_fit(path)
    assert (loaded.record["field"]["hidden"], loaded.diagnostics.converged) == (hidden, converged)
    with xr.open_datatree(path) as stored:
        assert loaded.tree.equals(stored)
        np.testing.assert_equal(
            loaded.posterior, {key: x.to_numpy() for key, x in stored["posterior"].items()}
        )
    with pytest.raises(InputError, match="train again with `bnode hub train`"):
        forecast(fit=loaded)


def test_the_blind_members_stay_blind_in_training_and_care_less_when_earlier_seasons_came(fit):
    def medians(weeks_early):
        weeks = np.arange(-160.0, 0)
        peaks = np.array([6, -46 - weeks_early, -98 - weeks_early, -150 - weeks_early])
        counts = 20 + 1000 * np.exp(-0.5 * ((weeks[:, None] - peaks) / 5) ** 2).sum(axis=1, keepdims=True)
        panel = Panel(np.random.default_rng(0).poisson(counts).astype(float), 19715 + 7 * (weeks + 1), 7.0)
        ahead = Reader(panel, fit.prior).ahead()
        return ahead.rows[:, 4, :12, 0] + ahead.level[:12, 0]

    moved = np.abs(medians(0) - medians(10)).mean(axis=1)
    assert moved[2:].max() < moved[:2].min()
    first_layer = fit.prior.weights[:, 0, : 128 * 334].reshape(4, 334, 128)
    assert list((first_layer == 0).all(axis=2).sum(axis=1) >= 57) == [False, False, True, True]


def test_a_round_takes_the_newest_weights_that_predate_it():
    days = map(pd.Timestamp, ["2023-01-07", "2024-07-27", "2024-08-03", "2026-01-03"])
    seen = [f"{weights_for(ADMISSIONS, day)[1]:%Y-%m}" for day in days]
    assert seen == ["2023-07", "2023-07", "2024-07", "2025-08"]
    assert weights_for("wk inc covid hosp", ROUND)[0] is not weights_for(ADMISSIONS, ROUND)[0]


def test_too_short_a_series_is_refused():
    with pytest.raises(InputError, match="training needs 20"):
        train_hub(final_counts()[: 4 * 19], locations=LOCATIONS)


def test_a_fit_of_another_target_or_disease_is_refused(forecast):
    counts = final_counts()
    for data, message in (
        (counts.assign(target="wk inc rsv hosp"), 'trained on "wk inc rsv hosp", not "wk inc flu hosp"'),
        (counts.assign(value=counts["value"] * 3), "trained on other counts"),
    ):
        with pytest.raises(InputError, match=message):
            forecast(fit=train_hub(data, locations=LOCATIONS, windows=100, cores=1))
