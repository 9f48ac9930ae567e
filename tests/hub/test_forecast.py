import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hub.small_hub import LOCATIONS, ROUND, WEEK, final_counts, tasks, vintages
from scipy.special import ndtri

from bnode_stan.errors import InputError
from bnode_stan.hub.calibration import recent_spread
from bnode_stan.hub.fit import load_hub_fit
from bnode_stan.hub.flusight import RATE_CHANGES, rate_change
from bnode_stan.hub.rows import probabilities
from bnode_stan.hub.training import train_hub
from bnode_stan.hub.validation import validate_hub
from bnode_stan.hub.windows import cut_windows, levels_of, scale_of
from bnode_stan.scoring.scores import score


def medians(submission, horizon="0"):
    rows = submission.rows.query(
        "target == 'wk inc flu hosp' and output_type_id == '0.5' and horizon == @horizon"
    )
    return rows.set_index("location")["value"]


def test_every_output_is_given_for_every_location(submission):
    assert submission.problems == ()
    assert submission.rows.groupby(["target", "output_type"]).size().to_dict() == {
        ("wk inc flu hosp", "quantile"): 4 * 4 * 23,
        ("wk inc flu hosp", "sample"): 4 * 4 * 100,
        ("wk flu hosp rate change", "pmf"): 4 * 4 * 5,
        ("peak inc flu hosp", "quantile"): 4 * 23,
        ("peak week inc flu hosp", "pmf"): 4 * 27,
    }
    ends = submission.rows.groupby("horizon")["target_end_date"].first()
    assert (ends["0"], ends["3"]) == ("2024-01-06", "2024-01-27")


def random_walk(submission):
    """The submission's quantiles, from a walk in log(1 + x) that starts at the last report and steps as they did."""
    rows = submission.rows.query("target == 'wk inc flu hosp' and output_type == 'quantile'")
    logs = np.log1p(submission.paths.reported)
    last, step = (rows["location"].map(x) for x in (logs.iloc[-1], logs.diff().std()))
    spread = step * np.sqrt(rows["horizon"].astype(int) + 1)
    return rows.assign(
        value=np.expm1(last + spread * ndtri(rows["output_type_id"].astype(float))).clip(lower=0)
    )


def test_it_beats_a_random_walk_on_a_season_that_it_has_not_seen(forecast):
    rounds = [forecast(reference_date=ROUND + weeks * WEEK, paths=200) for weeks in (-6, -3, 0, 4)]
    walks = pd.concat(map(random_walk, rounds))
    scores = score(pd.concat(done.rows for done in rounds), final_counts(), baseline=walks)
    assert scores.summary()["rel_wis"].item() < 0.7


def test_later_data_change_nothing(forecast, submission):
    rows = vintages()
    rows.loc[rows["as_of"] > ROUND, "value"] *= 3
    pd.testing.assert_frame_equal(forecast(rows).rows, submission.rows)
    final = final_counts()
    spoiled = final.assign(value=final["value"].mask(final["date"] >= ROUND, 1))
    pd.testing.assert_frame_equal(forecast(spoiled).rows, forecast(final).rows)


def test_training_sees_nothing_after_its_day():
    def trained(factor):
        rows, older = vintages(), final_counts()
        rows.loc[rows["as_of"] > "2023-11-01", "value"] *= factor
        older.loc[older["date"] >= "2023-11-01", "value"] *= factor
        return train_hub(
            rows, locations=LOCATIONS, history=older, as_of="2023-11-01", windows=60, hidden=0, sampler="map"
        )

    first, second = trained(1), trained(3)
    np.testing.assert_equal(first.posterior, second.posterior)
    pd.testing.assert_frame_equal(first.backfill.mean, second.backfill.mean)


def test_backfill_lifts_short_first_reports_to_the_final_count(forecast, submission):
    last = pd.DatetimeIndex([ROUND - WEEK])
    final = final_counts().set_index("date").loc[last, "value"].to_numpy()
    np.testing.assert_allclose(np.median(submission.paths.at(last), axis=0)[0], final, rtol=0.04)
    np.testing.assert_allclose(forecast(backfill=False).paths.at(last)[0, 0], 0.8 * final, atol=0.5)


def test_a_season_noisier_than_training_widens_the_noise(fit):
    counts = final_counts().pivot(index="date", columns="location", values="value")[:ROUND]
    scale = scale_of(fit.busy_rates, LOCATIONS.set_index("location")["population"])[counts.columns]
    levels = levels_of(counts / scale)
    shaken = levels.add(
        np.where(levels.index > "2023-10", np.random.default_rng(0).normal(0, 0.5, len(levels)), 0), axis=0
    )
    usual, noisy = (recent_spread(fit, cut_windows(each, scale), 4, seed=0) for each in (levels, shaken))
    assert usual < 1.3 < noisy <= 2


def test_data_with_no_vintages_take_the_backfill_of_training(forecast):
    this_week = vintages().query("as_of == @ROUND").drop(columns="as_of")
    assert (medians(forecast(this_week)) > medians(forecast(this_week, backfill=False))).all()


def test_data_a_week_late_move_no_date_and_widen_the_forecast(forecast, submission):
    late = forecast(vintages().query("as_of < @ROUND"))
    assert late.problems == ()
    assert "The data end 1 week early, on 2023-12-23." in late.notes
    assert late.rows["target_end_date"].equals(submission.rows["target_end_date"])
    spread = [
        np.log1p(done.paths.at(pd.DatetimeIndex([ROUND]))).std(axis=0).mean() for done in (late, submission)
    ]
    assert spread[0] > spread[1]


@pytest.mark.parametrize("value", [np.nan, 0, -5, 4e6])
def test_a_bad_last_report_is_bridged_and_named(forecast, submission, value):
    rows = vintages()
    rows.loc[(rows["location"] == "01") & (rows["date"] == ROUND - WEEK), "value"] = value
    done = forecast(rows)
    assert 'Filled in missing recent weeks of "01".' in done.notes
    np.testing.assert_allclose(medians(done), medians(submission), rtol=0.25)


def test_a_silent_location_is_named_and_the_rest_go_on(forecast):
    done = forecast(vintages().query("location != '02' or date < '2023-11-01'"))
    assert list(medians(done).index) == ["US", "01", "06"]
    assert done.problems == ()
    assert any(note.startswith('No forecast for "02"') for note in done.notes)


def test_a_peak_that_has_passed_is_found(forecast):
    done = forecast(final_counts(), reference_date="2024-04-06", backfill=False)
    national = (
        done.rows[done.rows["location"] == "US"].set_index(["target", "output_type_id"])["value"].sort_index()
    )
    seen = final_counts().query("location == 'US' and date > '2023-11'").set_index("date")["value"]
    assert national["peak week inc flu hosp"].idxmax() == f"{seen.idxmax():%Y-%m-%d}"
    assert national["peak inc flu hosp", "0.5"].item() == seen.max()


def test_another_season_has_no_peak_week_and_a_fit_that_saw_it_is_flagged(forecast):
    done = forecast(final_counts(), reference_date="2023-01-14")
    assert done.problems == ()
    assert {"peak inc flu hosp", "peak week inc flu hosp"} & set(done.rows["target"]) == {"peak inc flu hosp"}
    assert any("no true forecast" in note for note in done.notes)


def test_another_hub_gets_its_own_target_levels_and_horizons(forecast, tmp_path):
    hub = tasks()
    task = hub["rounds"][0]["model_tasks"][1]
    task["task_ids"]["horizon"] = {"required": [-1, 0], "optional": [6]}
    task["output_type"]["quantile"]["output_type_id"]["required"] = [0.1, 0.5, 0.9]
    task["output_type"]["sample"]["output_type_id_params"] |= {"type": "integer", "compound_taskid_set": None}
    hub["rounds"][0]["model_tasks"] = [task]
    (tmp_path / "tasks.json").write_text(json.dumps(hub).replace(" flu ", " rsv "))
    done = forecast(tasks=tmp_path / "tasks.json")
    assert set(zip(done.rows["target"], done.rows["horizon"], strict=True)) == {
        ("wk inc rsv hosp", h) for h in ("-1", "0", "6")
    }
    assert not done.rows.query("output_type == 'sample'")["output_type_id"].duplicated().any()
    assert (
        validate_hub(done.write(tmp_path, "a-b"), tasks=tmp_path / "tasks.json", locations=LOCATIONS).problems
        == ()
    )


def test_a_saved_fit_forecasts_the_same(forecast, submission, fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = load_hub_fit(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(forecast(fit=loaded).rows, submission.rows)
    pd.testing.assert_frame_equal(loaded.backfill.sd, fit.backfill.sd, check_names=False)
    assert loaded.diagnostics == fit.diagnostics
    with h5py.File(tmp_path / "fit.nc", "r+") as file:
        del file["posterior/drift"]
    with pytest.raises(InputError, match=r"fit\.nc is damaged: it lacks posterior/drift"):
        load_hub_fit(tmp_path / "fit.nc")


@pytest.mark.parametrize(("name", "hidden", "converged"), [("linear", 0, True), ("network", 2, False)])
def test_a_fit_of_format_1_opens_whole_and_forecasts(forecast, name, hidden, converged):
    path = Path(__file__).with_name("saved") / f"{name}_format1.nc"
    loaded = load_hub_fit(path)
    assert (loaded.field.hidden, loaded.diagnostics.converged) == (hidden, converged)
    with xr.open_datatree(path) as stored:
        np.testing.assert_equal(
            loaded.posterior, {key: x.to_numpy() for key, x in stored["posterior"].items()}
        )
    assert forecast(fit=loaded).problems == ()


@pytest.mark.parametrize(
    ("day", "message"),
    [
        ("2024-01-07", "nearest: 2024-01-06, 2024-01-13"),
        ("2024-04-06", "too long before"),
        ("6/1/24", "Write a date"),
        ("2023-01-07", "No counts"),
    ],
)
def test_a_wrong_reference_date_is_refused(forecast, day, message):
    with pytest.raises(InputError, match=message):
        forecast(reference_date=day)


def test_too_short_a_series_is_refused():
    with pytest.raises(InputError, match="needs 20 in a row"):
        train_hub(final_counts()[: 4 * 19], locations=LOCATIONS)


@pytest.mark.parametrize(
    ("count", "population", "category"),
    [
        (121, 7_136_171, "stable"),
        (122, 7_136_171, "increase"),
        (221, 7_136_171, "increase"),
        (222, 7_136_171, "large_increase"),
        (78, 7_136_171, "decrease"),
        (109, 500_000, "stable"),
        (90, 500_000, "large_decrease"),
    ],
)
def test_rate_changes_from_100_follow_the_hub(count, population, category):
    assert RATE_CHANGES[rate_change(np.array(count - 100.0), np.array(population), 0)] == category


def test_three_draws_give_five_probabilities_that_sum_to_one_as_read_back():
    written = [float(f"{share:.15g}") for share in probabilities(np.array([[0], [2], [3]]), 5)[:, 0]]
    assert sum(written) == 1
    np.testing.assert_allclose(written, np.array([3, 1, 3, 3, 1]) / 11, atol=1e-3)


def test_proportions_are_refused(forecast):
    shares = final_counts().assign(value=lambda rows: rows["value"] / 1e5)
    with pytest.raises(InputError, match=r"are not counts.*not proportions"):
        train_hub(shares, locations=LOCATIONS)
    with pytest.raises(InputError, match="are not counts"):
        forecast(shares)
    with pytest.raises(InputError, match="is a proportion"):
        forecast(target="wk inc flu prop ed visits")


def test_a_fit_of_another_target_or_disease_is_refused(forecast, tmp_path):
    counts = final_counts()
    other = counts.assign(value=counts["value"] * 3)
    for data, message in (
        (counts.assign(target="wk inc rsv hosp"), 'trained on "wk inc rsv hosp", not "wk inc flu hosp"'),
        (other, "trained on other counts"),
    ):
        train_hub(data, locations=LOCATIONS, windows=20, hidden=0, sampler="map").save(tmp_path / "fit.nc")
        with pytest.raises(InputError, match=message):
            forecast(fit=load_hub_fit(tmp_path / "fit.nc"))
