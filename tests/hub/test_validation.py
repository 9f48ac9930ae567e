import json

import pandas as pd
import pytest
from hub.small_hub import LOCATIONS, tasks

from bnode_stan.errors import InputError
from bnode_stan.hub.validation import validate_hub

NAME = "2024-01-06-team-model.csv"
TASK = "target == 'wk inc flu hosp' and location == '01' and horizon == '1'"
MEDIAN = f"{TASK} and output_type_id == '0.5'"
SAMPLE = f"{TASK} and output_type == 'sample'"


@pytest.fixture
def check(folder, tmp_path):
    def run(rows, name=NAME, tasks=folder / "tasks.json"):
        rows.to_csv(tmp_path / name, index=False)
        return validate_hub(tmp_path / name, tasks=tasks, locations=LOCATIONS)

    return run


def changed(where, **cells):
    def spoil(rows):
        rows = rows.astype(object)
        rows.loc[rows.query(where).index[0], list(cells)] = list(cells.values())
        return rows

    return spoil


def without(where, most=None):
    return lambda rows: rows.drop(rows.query(where).index[:most])


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda rows: rows.assign(model="m"), 'Extra: "model"'),
        (lambda rows: rows.drop(columns="reference_date"), 'Missing: "reference_date"'),
        (lambda rows: pd.concat([rows, rows[:1]]), "repeats an earlier one"),
        (lambda rows: rows.assign(reference_date="2024-01-07"), "no round '2024-01-07'"),
        (changed(MEDIAN, reference_date="2024-01-13"), "one round only"),
        (changed(MEDIAN, location="1"), 'does not allow location "1"'),
        (changed(MEDIAN, horizon="4"), 'does not allow horizon "4"'),
        (changed(MEDIAN, output_type_id="0.15000000000000002"), "does not allow output_type_id"),
        (changed(MEDIAN, target_end_date="2024-01-20"), "not horizon weeks after"),
        (changed("target == 'peak inc flu hosp'", horizon="0"), 'does not allow horizon "0"'),
        (changed(MEDIAN, value=0), "quantile decreases"),
        (changed(MEDIAN, value="NA"), "not a number"),
        (changed(f"{TASK} and output_type_id == '0.01'", value=-1), "below the minimum"),
        (changed(f"{TASK} and output_type_id == '0.01'", value=0.5), "must be an integer"),
        (changed(f"{TASK} and output_type_id == '0.99'", value=5e6), "below the location's population"),
        (changed("output_type_id == 'stable'", value=0.999), "does not sum to 1"),
        (changed(SAMPLE, output_type_id="x" * 16), "over 15 characters"),
        (changed(SAMPLE, output_type_id="other"), "not shared across"),
        (without(SAMPLE, 1), "does not have 100 samples"),
        (without(MEDIAN), 'lacks output_type_id "0.5"'),
        (without(f"{TASK} and output_type == 'quantile'"), 'lacks output_type "quantile"'),
    ],
)
def test_each_fault_is_named(check, submission, spoil, problem):
    assert problem in " ".join(check(spoil(submission.rows)).problems)


def test_order_optional_outputs_and_na_do_not_matter(check, submission):
    rows = submission.rows.query("output_type == 'quantile' and location != '02'").replace("", "NA")
    assert check(rows.iloc[::-1, ::-1]).valid


def test_a_fault_is_placed_by_its_line_in_the_file(check, submission):
    assert check(changed("index == 0", value=-1)(submission.rows)).problems[0].startswith("Row 2:")


def test_the_name_must_agree_with_the_round(check, submission):
    assert "name says 2024-01-13" in check(submission.rows, "2024-01-13-team-model.csv").problems[0]
    assert "ROUND-TEAM-MODEL" in check(submission.rows, "draft.csv").notes[0]


def test_parquet_with_typed_columns_is_read(submission, folder, tmp_path):
    rows = submission.rows.assign(
        horizon=pd.to_numeric(submission.rows["horizon"]).astype("Int32"),
        reference_date=pd.to_datetime(submission.rows["reference_date"]).dt.date,
    )
    rows.to_parquet(file := tmp_path / "2024-01-06-team-model.parquet")
    assert validate_hub(file, tasks=folder / "tasks.json", locations=LOCATIONS).problems == ()


def test_required_task_values_must_all_be_there(check, submission, tmp_path):
    hub = tasks()
    hub["rounds"][0]["model_tasks"][1]["task_ids"]["horizon"] = {"required": [0, 1], "optional": [2, 3]}
    (strict := tmp_path / "tasks.json").write_text(json.dumps(hub))
    assert check(submission.rows, tasks=strict).valid
    assert 'lacks horizon "1"' in check(without(TASK)(submission.rows), tasks=strict).problems[0]


def test_a_file_that_is_not_tasks_is_refused(check, submission, folder):
    with pytest.raises(InputError, match="not a hubverse tasks"):
        check(submission.rows, tasks=folder / "locations.csv")
