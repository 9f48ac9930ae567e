import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bnode_stan.cli import main
from bnode_stan.draws.summary import LEVELS
from bnode_stan.errors import InputError
from bnode_stan.files import write_csv
from bnode_stan.scoring.scores import score

HUB_TRUTH = pd.DataFrame(
    {
        "date": ["2024-01-06", "2024-01-13"] * 2,
        "location": ["01", "01", "US", "US"],
        "value": [15, 8, 150, 80],
    }
)


def own(values=(8, 10, 14), levels=(0.25, 0.5, 0.75), **columns):
    return pd.DataFrame({"time": 1, "variable": "cases", "quantile": levels, "value": values} | columns)


def submission(values=(8, 10, 14), locations=("01", "US")):
    rows = [
        ("2024-01-06", "wk inc flu hosp", horizon, end, location, "quantile", level, value)
        for horizon, end in ((-1, "2023-12-30"), (0, "2024-01-06"), (1, "2024-01-13"), (2, "2024-01-20"))
        for location in locations
        for level, value in zip((0.25, 0.5, 0.75), values, strict=True)
    ]
    rows.append(("2024-01-06", "wk flu hosp rate change", 0, "2024-01-06", "01", "pmf", "stable", 1))
    rows.append(("2024-01-06", "peak inc flu hosp", None, None, "01", "quantile", 0.5, 99))
    rows.append(("2024-01-06", "wk inc flu prop ed visits", 0, "2024-01-06", "01", "quantile", 0.5, 0.1))
    names = "reference_date target horizon target_end_date location output_type output_type_id value"
    return pd.DataFrame(rows, columns=names.split()).astype({"output_type_id": str})


def truth(cases):
    return pd.DataFrame({"time": 1 + np.arange(len(cases)), "cases": cases})


def test_a_worked_example():
    task = score(own(), truth([15, 0])).tasks.iloc[0]
    assert task["wis"] == pytest.approx(10 / 3)
    assert task["log_wis"] == pytest.approx(
        2 * np.mean([0.25, 0.5, 0.75] * np.log(16 / np.array([9, 11, 15])))
    )
    assert (task["cov50"], task["pit_low"], task["pit_high"]) == (0, 0.75, 1)
    assert np.isnan(task["cov95"])


def test_wis_is_the_weighted_sum_of_interval_scores():
    values, observed = stats.gamma(3, scale=10).ppf(LEVELS), 61
    alpha, low, high = 2 * np.array(LEVELS[:11]), values[:11], values[:11:-1]
    intervals = high - low + 2 / alpha * (np.maximum(low - observed, 0) + np.maximum(observed - high, 0))
    expected = (abs(observed - values[11]) / 2 + alpha / 2 @ intervals) / 11.5
    assert score(own(values, LEVELS), truth([observed, 0])).tasks["wis"].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("observed", "parts"), [(15, [1, 0, 7 / 3]), (9, [1, 1 / 3, 0]), (5, [1, 11 / 3, 0])]
)
def test_wis_is_split_into_its_three_parts(observed, parts):
    summary = score(own(), truth([observed, 0])).summary().iloc[0]
    assert summary[["dispersion", "overprediction", "underprediction"]].tolist() == pytest.approx(parts)
    assert summary["wis"] == pytest.approx(sum(parts))


def test_levels_that_form_no_central_intervals_have_no_parts():
    assert score(own(levels=(0.1, 0.5, 0.75)), truth([9, 0])).summary()["dispersion"].isna().all()


def test_a_calibrated_forecast_of_small_counts_has_a_flat_pit_and_a_low_one_does_not():
    counts = np.random.default_rng(0).poisson(20, 2000)

    def pit(mean):
        rows = own(
            np.tile(stats.poisson(mean).ppf(LEVELS), 2000),
            LEVELS * 2000,
            time=np.repeat(np.arange(1, 2001), 23),
        )
        return score(rows, truth(counts)).pit("forecast", np.linspace(0, 1, 5))

    np.testing.assert_allclose(pit(20), 1, atol=0.15)
    assert pit(16)[-1] > 2


def test_a_hub_file_is_scored_on_its_observed_weekly_quantiles():
    scores = score(submission(), HUB_TRUTH, exclude=["US"])
    assert scores.tasks[["series", "horizon", "cov50"]].to_numpy().tolist() == [["01", 0, 0], ["01", 1, 1]]
    assert scores.notes == ('Left out 1 forecast with no observation, for "01" at 2024-01-20.',)


def test_relative_wis_is_a_ratio_of_means_on_shared_tasks():
    scores = score(submission(), HUB_TRUTH, baseline=submission((10, 10, 10), ["01"]))
    assert scores.summary()[["n", "rel_wis"]].iloc[0].tolist() == pytest.approx(
        [4, (10 / 3 + 5 / 3) / (5 + 2)]
    )
    assert scores.summary("horizon")["rel_wis"].tolist() == pytest.approx([2 / 3, 5 / 6])


def test_wide_quantiles_of_several_models_and_the_latest_vintage():
    wide = pd.DataFrame(
        {"model": ["a", "the-baseline"], "reference_date": "2023-12-30", "location": "01", "horizon": 1}
    )
    wide = wide.assign(**{"q0.25": [8, 10], "q0.5": 10, "q0.75": [14, 10]})
    vintages = pd.concat(
        [HUB_TRUTH.assign(as_of="2024-03-02"), HUB_TRUTH.assign(as_of="2024-02-03", value=0)]
    )
    assert score(wide, vintages, baseline=wide).summary()["rel_wis"].tolist() == pytest.approx([2 / 3, 1])


def test_series_and_variables_are_matched_and_kept_apart():
    rows = pd.concat([own(series=series, variable=name) for series in "ab" for name in ("cases", "deaths")])
    observed = pd.DataFrame({"time": 1, "series": ["b", "a"], "cases": [10, 15], "deaths": [-1, 10]})
    scores = score(rows, observed)
    assert scores.tasks["observed"].tolist() == [15, 10, 10, -1]
    assert scores.summary().set_index("variable")["log_wis"].isna().to_dict() == {
        "cases": False,
        "deaths": True,
    }


@pytest.mark.parametrize(
    ("forecasts", "observed", "message"),
    [
        (own(values=(8, None, 14)), truth([1, 2]), "row 2 needs a value"),
        (own(levels=(25, 50, 75)), truth([1, 2]), "between 0 and 1"),
        (own(levels=(0.5, 0.5, 0.75)), truth([1, 2]), "two forecasts of quantile 0.5"),
        (own(values=(8, 15, 14)), truth([1, 2]), 'crossed quantiles in 1 forecast.*"cases" at 1'),
        (own(time=9), truth([1, 2]), "no value for any"),
        (own(time="2024-01-06"), truth([1, 2]), "do not both have dates"),
        (own(time="2024-01-06"), HUB_TRUTH, "several series"),
        (truth([1, 2]), truth([1, 2]), 'needs a column "quantile"'),
    ],
)
def test_bad_input_is_refused_with_its_cause(forecasts, observed, message):
    with pytest.raises(InputError, match=message):
        score(forecasts, observed)


def test_the_command_names_models_by_their_files_and_keeps_their_names_as_text(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    submission().to_csv("2024-01-06-=$x^{-model.csv", index=False)
    submission((10, 10, 10)).to_csv("flat.csv", index=False)
    HUB_TRUTH.to_csv("truth.csv", index=False)
    command = "score 2024-01-06-=$x^{-model.csv flat.csv --truth truth.csv --baseline flat.csv --out scores"
    assert main(command.split()) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out)).set_index("model")
    assert printed["n"].to_dict() == {"'=$x^{-model": 4, "flat": 4}
    assert printed.loc["flat", "rel_wis"] == 1
    assert len(pd.read_csv("scores/by_series.csv")) == 4
    assert (tmp_path / "scores/scores.png").read_bytes().startswith(b"\x89PNG")

    HUB_TRUTH.to_csv("scores/summary.csv", index=False)
    assert main(command.replace("truth.csv", "scores/summary.csv").split()) == 2
    assert "would be overwritten" in capsys.readouterr().err


def test_runs_of_one_name_are_one_model_unless_they_forecast_the_same_tasks(tmp_path):
    for run, time in ("a", 1), ("b", 2), ("c", 2):
        (tmp_path / run).mkdir()
        own(time=time).to_csv(tmp_path / run / "forecast.csv", index=False)
    assert score([tmp_path / "a", tmp_path / "b"], truth([15, 8])).summary()["n"].tolist() == [2]
    assert score(tmp_path, truth([15, 8])).summary()["n"].tolist() == [1, 1, 1]


def test_names_match_as_we_and_spreadsheets_write_them(tmp_path):
    names = ["-5 to 0", "=x", "06", "Liège"]
    rows = pd.concat([own(series=name) for name in ["-5 to 0", "=x", "6", "LIEGE", "Atlantis"]])
    write_csv(rows, tmp_path / "forecast.csv")
    scores = score(tmp_path, pd.DataFrame({"time": 1, "series": names, "cases": 9}), exclude=["US"])
    assert sorted(scores.tasks["series"]) == sorted(names)
    assert scores.notes == (
        'No forecast has the series "US" to exclude.',
        'Left out 1 forecast of series that the truth lacks, for "Atlantis" at 1.',
    )
    stripped = score(submission(locations=["1", "US"]), HUB_TRUTH, baseline=submission(), exclude=["US"])
    assert stripped.summary()[["n", "rel_wis"]].to_numpy().tolist() == [[2, 1]]


def test_weeks_that_end_on_other_days_are_shown():
    sundays = pd.DataFrame({"date": ["2024-03-03", "2024-03-10"], "cases": [4, 5]})
    with pytest.raises(InputError, match=r"2024-03-09.*2024-03-10.*on Saturdays and the truth on Sundays"):
        score(own(time="2024-03-09"), sundays)


def test_a_count_of_several_periods_scores_no_forecast_of_one():
    days = pd.concat([own(time=time) for time in range(1, 15)])
    observed = truth([10, 11, 9, 10, 12, 9, 10] + [None] * 6 + [70])
    with pytest.raises(InputError, match="--gaps"):
        score(days, observed)
    scores = score(days, observed, gaps="accumulate")
    assert scores.tasks["time"].tolist() == list(range(1, 8))
    assert "1 forecast whose observation covers another span of time, at 14" in scores.notes[-1]
    weekly = pd.DataFrame({"time": [0, 7, 14], "cases": [65, 71, 70]})
    with pytest.raises(InputError, match="count over different periods"):
        score(days, weekly)
    assert len(score(days, weekly.assign(cases=[9, 11, 10])).tasks) == 2
