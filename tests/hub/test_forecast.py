import json

import numpy as np
import pandas as pd
import pytest
from hub.small_hub import ADMISSIONS, LOCATIONS, ROUND, WEEK, final_counts, tasks, vintages
from scipy.special import ndtri

from bnode_stan.errors import InputError
from bnode_stan.hub.flusight import RATE_CHANGES, rate_change
from bnode_stan.hub.rows import probabilities
from bnode_stan.hub.validation import validate_hub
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
    logs = np.log1p(submission.paths[ADMISSIONS].reported)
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


def test_backfill_lifts_short_first_reports_to_the_final_count_and_further_after_christmas(
    forecast, submission
):
    def completed(done, day):
        last = pd.DatetimeIndex([day - WEEK])
        final = final_counts().set_index("date").loc[last, "value"].to_numpy()
        return np.median(done.paths[ADMISSIONS].at(last), axis=0)[0] / final

    ordinary = ROUND - 3 * WEEK
    np.testing.assert_allclose(completed(forecast(reference_date=ordinary), ordinary), 1, rtol=0.04)
    np.testing.assert_allclose(completed(forecast(backfill=False), ROUND), 0.8, atol=0.002)
    assert (completed(submission, ROUND) > 1.02).all()


def test_data_a_week_late_move_no_date_and_widen_the_forecast(forecast, submission):
    late = forecast(vintages().query("as_of < @ROUND"))
    assert late.problems == ()
    assert "The data end 1 week early, on 2023-12-23." in late.notes
    assert late.rows["target_end_date"].equals(submission.rows["target_end_date"])
    spread = [
        np.log1p(done.paths[ADMISSIONS].at(pd.DatetimeIndex([ROUND]))).std(axis=0).mean()
        for done in (late, submission)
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
    assert seen.max() < national["peak inc flu hosp", "0.975"].item() < 1.1 * seen.max()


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


def test_the_nation_is_the_sum_of_its_states_in_every_path(submission):
    values = submission.paths[ADMISSIONS].values
    np.testing.assert_allclose(values[..., 0], values[..., 1:].sum(axis=-1), atol=2, rtol=0.002)


def test_a_state_that_missed_its_last_report_still_counts_towards_the_nation(forecast):
    rows = final_counts().query("date < @ROUND").set_index(["date", "location"])["value"]
    rows[ROUND - WEEK, "US"] -= rows[ROUND - WEEK, "02"]
    values = forecast(rows.drop((ROUND - WEEK, "02")).reset_index()).paths[ADMISSIONS].values[:, -20:-16]
    np.testing.assert_allclose(values[..., 0], values[..., 1:].sum(axis=-1), atol=2, rtol=0.01)


def test_a_path_goes_on_from_its_own_version_of_the_latest_week(forecast):
    rows = vintages()
    first = rows["date"] == rows["as_of"] - WEEK
    rows.loc[first, "value"] = (rows["value"] * np.random.default_rng(0).uniform(0.6, 1.2, len(rows))).round()
    values = forecast(rows).paths[ADMISSIONS].at(pd.DatetimeIndex([ROUND - WEEK, ROUND]))
    assert np.corrcoef(values[..., -1].T)[0, 1] > 0.3


def test_a_hub_with_two_weeks_of_data_is_forecast_and_a_leap_from_its_trend_is_doubted(forecast, tmp_path):
    codes = [f"{number:02}" for number in range(1, 13)]
    hub = tasks()
    for task in hub["rounds"][0]["model_tasks"]:
        task["task_ids"]["location"]["optional"] = codes
    (tmp_path / "tasks.json").write_text(json.dumps(hub))
    weeks = [ROUND - 2 * WEEK] * 12 + [ROUND - WEEK] * 12
    data = pd.DataFrame({"date": weeks, "location": codes * 2, "value": [200] * 12 + [1500] + [210] * 11})
    done = forecast(
        data, locations=pd.DataFrame({"location": codes, "population": 5e6}), tasks=tmp_path / "tasks.json"
    )
    assert 'Took an implausible recent count as missing in "01".' in done.notes
    assert medians(done).between(150, 350).all()


def test_values_of_the_wrong_kind_for_their_target_are_refused(forecast):
    with pytest.raises(InputError, match="are not counts"):
        forecast(final_counts().assign(value=lambda rows: rows["value"] / 1e5))
    with pytest.raises(InputError, match="are not proportions"):
        forecast(target="wk inc flu prop ed visits")
