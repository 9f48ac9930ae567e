import io
import itertools

import numpy as np
import pandas as pd
import pytest

from bnode_stan.cli import main
from bnode_stan.errors import InputError
from bnode_stan.scoring.scores import score

ROUND, WEEK = pd.Timestamp("2025-01-11"), pd.Timedelta(days=7)
CHANGES = {"stable": 0.2, "increase": 0.4, "decrease": 0.1, "large_increase": 0.3, "large_decrease": 0}


def counts(values, first=ROUND - WEEK):
    return pd.DataFrame(
        {"date": pd.date_range(first, periods=len(values), freq=WEEK), "location": "01", "value": values}
    )


def rows(kind, target, horizon, values):
    end = None if horizon is None else ROUND + horizon * WEEK
    task = {
        "reference_date": ROUND,
        "target": target,
        "horizon": horizon,
        "target_end_date": end,
        "location": "01",
    }
    return pd.DataFrame(
        task | {"output_type": kind, "output_type_id": list(values), "value": list(values.values())}
    )


def samples(paths):
    return pd.concat(
        rows("sample", "wk inc flu hosp", horizon, {f"s{i}": value for i, value in enumerate(column)})
        for horizon, column in enumerate(np.transpose(paths))
    )


def changes(chances=CHANGES):
    return pd.concat(rows("pmf", "wk flu hosp rate change", horizon, chances) for horizon in (0, 1))


def test_crps_and_energy_are_those_of_their_definitions():
    paths, observed = np.random.default_rng(0).poisson(20, (30, 3)), np.array([17, 25, 20])

    def distance_score(draws, truth):
        between = [np.linalg.norm(a - b) for a, b in itertools.product(draws, draws)]
        return np.mean([np.linalg.norm(draw - truth) for draw in draws]) - np.mean(between) / 2

    shuffled = samples(paths).sample(frac=1, random_state=0)
    tasks = score(shuffled, counts([0, *observed]), output_type="sample").tasks
    np.testing.assert_allclose(tasks["crps"], [distance_score(paths[:, i], observed[i]) for i in range(3)])
    np.testing.assert_allclose(tasks["energy"], distance_score(paths, observed))
    np.testing.assert_allclose(tasks["median"], np.median(paths, axis=0))


def test_only_the_energy_score_sees_how_horizons_go_together():
    together, opposed, truth = samples([[0, 0], [10, 10]]), samples([[0, 10], [10, 0]]), counts([0, 10, 10])
    summary = score(together, truth, baseline=opposed, output_type="sample").summary().iloc[0]
    assert summary["rel_crps"] == 1
    assert summary["rel_energy"] == pytest.approx((200**0.5 / 4) / (10 - 200**0.5 / 4))
    shorter = score(together, truth, baseline=samples([[0], [10]]), output_type="sample")
    assert shorter.summary()["rel_energy"].isna().all()
    unlinked = together.assign(output_type_id=list("abcd"))
    assert score(unlinked, truth, output_type="sample").tasks["energy"].isna().all()


def test_rate_changes_are_scored_from_counts_and_populations(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    changes().to_csv("model.csv", index=False)
    changes(dict.fromkeys(CHANGES, 0.2)).to_csv("flat.csv", index=False)
    counts([100, 122, 50]).to_csv("truth.csv", index=False)
    pd.DataFrame({"location": ["01"], "population": 7_136_171}).to_csv("places.csv", index=False)
    command = "score model.csv --truth truth.csv --baseline flat.csv --output-type pmf --out out"
    assert main(command.split()) == 2
    assert "--locations" in capsys.readouterr().err
    assert main(f"{command} --locations places.csv".split()) == 0
    tasks = pd.read_csv("out/scores.csv")
    assert tasks["outcome"].tolist() == ["increase", "decrease"]
    np.testing.assert_allclose(tasks["rps"], [0.1**2 + 0.3**2 + 0.3**2, 0.9**2 + 0.7**2 + 0.3**2])
    np.testing.assert_allclose(tasks["log_score"], -np.log([0.4, 0.1]))
    assert pd.read_csv(io.StringIO(capsys.readouterr().out))["rel_rps"].item() == pytest.approx(
        1.58 / 1.2, abs=1e-5
    )


def test_a_hubs_oracle_output_says_what_came_true_and_a_log_score_is_capped():
    oracle = changes({"large_decrease": 1, "stable": 0}).rename(columns={"value": "oracle_value"})
    scores = score(changes(), oracle[oracle["horizon"] == 1], output_type="pmf")
    assert scores.tasks[["horizon", "log_score", "cov95"]].to_numpy().tolist() == [[1, 10, 0]]
    assert scores.notes == ('Left out 1 forecast with no outcome, for "01" at 2025-01-11.',)


def test_a_peak_week_is_scored_once_its_season_is_over():
    peak = rows(
        "pmf", "peak week inc flu hosp", None, {"2025-01-18": 0.5, "2025-01-04": 0.2, "2025-01-11": 0.3}
    )
    both, options = pd.concat([peak, changes()]), {"output_type": "pmf", "target": "peak week inc flu hosp"}
    task = score(both, counts([5, 9, 7, 99]), **options).tasks.iloc[0]
    assert (task["outcome"], task["rps"]) == ("2025-01-11", pytest.approx(0.2**2 + 0.5**2))
    with pytest.raises(InputError, match="whole season"):
        score(both, counts([5, 9]), **options)


@pytest.mark.parametrize("wrong", [{"stable": 0.5}, {"stable": 0.4, "decrease": -0.1}])
def test_what_is_no_pmf_is_refused(wrong):
    with pytest.raises(InputError, match="impossible probabilities in 2 forecasts"):
        score(changes(CHANGES | wrong), counts([1, 2, 3]), output_type="pmf")


def test_files_without_the_output_type_are_named():
    paths, truth = samples([[0, 0], [10, 10]]), counts([0, 10, 10])
    assert "Left out 1 file" in score([changes(), paths], truth, output_type="sample").notes[0]
    with pytest.raises(InputError, match='Choose from "sample" with --output-type'):
        score(paths, truth)
