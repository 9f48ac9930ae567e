"""One command on a clone of a hub, and a replay of its rounds."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from hub.small_hub import ADMISSIONS, ROUND, VISITS, WEEK, final_counts, tasks, time_series

import bnode_stan as bnode
from bnode_stan.cli import main
from bnode_stan.errors import InputError
from bnode_stan.hub import outcomes

DATA = "target-data/time-series.parquet"


def forecast_command(clone, out, *more):
    options = ["--reference-date", "2024-01-06", "--model-id", "a-b", "--paths", "200", "--out", str(out)]
    return main(["hub", "forecast", str(clone), *options, *more])


def contents(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_one_command_puts_every_target_where_the_hub_wants_it(clone, tmp_path):
    before = contents(clone)
    assert forecast_command(clone, tmp_path / "out") == 0
    file = "model-output/a-b/2024-01-06-a-b.csv"
    assert contents(clone) - before == {file, "model-metadata/a-b.yml"}
    assert contents(tmp_path / "out") == {
        "report.html",
        "2024-01-06-a-b.png",
        "2024-01-06-a-b-wk-inc-flu-prop-ed-visits.png",
    }
    assert bnode.validate_hub(clone / file, tasks=clone / "hub-config/tasks.json").valid
    rows = pd.read_csv(clone / file, dtype={"location": str, "output_type_id": str})
    assert rows["target"].nunique() == 5
    visits = rows.query("target == @VISITS and output_type_id == '0.5' and horizon == 0")
    truth = 500 * final_counts().query("date == @ROUND and location == 'US'")["value"].item() / 40e6
    assert list(visits["location"]) == ["US", "02", "06"]
    np.testing.assert_allclose(visits["value"], truth, rtol=0.3)


def test_two_targets_of_one_model_task_share_no_sample_ids(clone):
    hub = tasks()
    _, admissions, _, _, visits = hub["rounds"][0]["model_tasks"]
    admissions["task_ids"]["target"]["optional"].append(VISITS)
    admissions["target_metadata"] += visits["target_metadata"]
    admissions["output_type"]["sample"]["value"]["type"] = "double"
    hub["rounds"][0]["model_tasks"] = [admissions]
    (clone / "hub-config/tasks.json").write_text(json.dumps(hub))
    done = bnode.forecast_hub(clone, reference_date=ROUND, paths=100)
    samples = done.rows.query("output_type == 'sample'")
    assert (done.problems, samples["output_type_id"].nunique()) == ((), 100 * (4 + 3))


def test_each_target_reads_the_other(clone):
    def median(factor):
        rows = time_series()
        rows.loc[(rows["target"] == VISITS) & (rows["target_end_date"] == ROUND - WEEK), "observation"] *= (
            factor
        )
        rows.to_parquet(clone / DATA)
        done = bnode.forecast_hub(clone, reference_date=ROUND, target=ADMISSIONS, paths=200, backfill=False)
        assert VISITS not in set(done.rows["target"])
        return np.median(done.paths[ADMISSIONS].at(pd.DatetimeIndex([ROUND]))[:, 0, 0])

    assert median(1.5) > 1.03 * median(0.7)


def test_a_target_whose_data_have_stopped_is_named_and_the_other_goes_on(clone):
    time_series().query("target == @ADMISSIONS or as_of < '2023-11-01'").to_parquet(clone / DATA)
    done = bnode.forecast_hub(clone, reference_date=ROUND, paths=100)
    assert (list(done.paths), done.problems) == ([ADMISSIONS], ())
    assert any(VISITS in note and "too long before" in note for note in done.notes)


def test_what_is_not_a_clone_and_plots_among_the_submissions_are_refused(clone, tmp_path, capsys):
    before = contents(clone)
    for hub, out, message in (
        (clone / "target-data", tmp_path, "has no hub-config/tasks.json"),
        (clone / DATA, tmp_path, "is not a folder"),
        (clone, clone / "model-output/a-b", "would take the plots"),
    ):
        assert forecast_command(hub, out) == 2
        assert message in capsys.readouterr().err
    assert contents(clone) == before


def test_a_backtest_scores_every_output_beside_the_hubs_own_models(clone, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(outcomes, "_THRESHOLDS_SINCE", ROUND - WEEK)
    later = final_counts().rename(columns={"date": "target_end_date", "value": "observation"})
    pd.concat([time_series(), later.assign(target=ADMISSIONS, as_of=pd.Timestamp("2024-06-01"))]).to_parquet(
        clone / DATA
    )
    own = bnode.forecast_hub(clone, reference_date=ROUND, paths=100).rows
    own = own.query("target == @ADMISSIONS and output_type == 'quantile'")
    for name, factor in ("hub-baseline", 3), ("hub-ensemble", 1), ("other-ensemble", 2):
        (folder := clone / "model-output" / name).mkdir(parents=True)
        own.assign(value=factor * own["value"]).to_csv(folder / f"2024-01-06-{name}.csv", index=False)

    options = f"--from 2023-12-30 --to 2024-01-06 --paths 100 --cores 1 --out {tmp_path / 'out'}"
    assert main(["hub", "backtest", str(clone), *options.split()]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out)).set_index(["variable", "model"])
    ours, ensemble = (table.loc[ADMISSIONS, model] for model in ("bnode_stan", "hub-ensemble"))
    # The ensemble is our own forecast of one of the two rounds, so only that one counts, and they tie.
    assert (ours["n"], ours["wis"]) == (3 * 4, ensemble["wis"])
    assert ours["rel_wis"] < 0.3
    assert table.loc[(VISITS, "bnode_stan"), "rel_wis"] < 1
    for variable, loss in (
        ("wk flu hosp rate change", "rps"),
        ("peak week inc flu hosp", "log_score"),
        ("peak inc flu hosp", "wis"),
        (f"{ADMISSIONS}, trajectories", "energy"),
    ):
        assert table.loc[(variable, "bnode_stan"), loss] > 0
    assert len(table) == 8
    assert {"forecasts.csv", "scores.png", "report.html"} <= contents(tmp_path / "out")


def test_a_backtest_needs_vintages_of_its_rounds(clone):
    with pytest.raises(InputError, match="They run from 2023-10-07 to 2024-01-27"):
        bnode.backtest_hub(clone, last="2023-06-01")
    time_series().query("as_of == @ROUND").drop(columns="as_of").to_parquet(clone / DATA)
    with pytest.raises(InputError, match="no vintages"):
        bnode.backtest_hub(clone)
