import json
import shutil

import pandas as pd
import pyarrow as pa
import pytest
from hub.small_hub import LOCATIONS, metadata_schema, tasks
from pyarrow import feather, parquet

from bnode_stan.errors import InputError
from bnode_stan.hub.metadata import new_metadata
from bnode_stan.hub.validation import validate_hub

NAME = "2024-01-06-team-model.csv"
PLACE, METADATA = f"model-output/team-model/{NAME}", "model-metadata/team-model.yml"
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


def joint(rows, locations):
    """The locations' trajectories share their ids."""
    samples = rows[(rows["output_type"] == "sample") & rows["location"].isin(locations)]
    ids = samples.groupby(["location", "horizon"]).cumcount().astype(str)
    return rows.assign(output_type_id=ids.combine_first(rows["output_type_id"]))


def with_visits(rows, prefix):
    visits = rows.query("target == 'wk inc flu hosp'").assign(target="wk inc flu prop ed visits", value=0)
    ids = visits["output_type_id"]
    visits["output_type_id"] = ids.mask(visits["output_type"] == "sample", prefix + ids)
    return pd.concat([rows, visits], ignore_index=True)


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
        (changed(SAMPLE, value=0.5), "must be an integer"),
        (changed(f"{TASK} and output_type_id == '0.99'", value=5e6), "below the location's population"),
        (changed("output_type_id == 'stable'", value=0.999), "does not sum to 1"),
        (changed(SAMPLE, output_type_id="other"), "not shared across"),
        (without(SAMPLE), 'does not cover every "horizon"'),
        (without("output_type_id == 's1'"), "does not have 100 samples"),
        (lambda rows: joint(rows, ["01", "02"]), 'joint across "location" and others are not'),
        (lambda rows: with_visits(rows, ""), "also used for another model task"),
        (lambda rows: pd.concat([rows, rows[["value"]]], axis=1), 'Extra: "value"'),
        (without(MEDIAN), 'lacks output_type_id "0.5"'),
    ],
)
def test_each_fault_is_named(check, submission, spoil, problem):
    assert problem in " ".join(check(spoil(submission.rows)).problems)


@pytest.mark.parametrize(
    ("change", "note"),
    [
        (changed(f"{TASK} and output_type_id == '0.01'", value=0.5), "FluSight asks for integers"),
        (lambda rows: rows.replace("s1", "x" * 16), "over 15 characters"),
        (without(f"{TASK} and output_type == 'quantile'"), 'lacks output_type "quantile"'),
    ],
)
def test_a_rule_that_the_hub_does_not_enforce_is_a_note(check, submission, change, note):
    checked = check(change(submission.rows))
    assert checked.problems == ()
    assert note in " ".join(checked.notes)


def test_samples_may_be_joint_across_all_locations_and_given_for_two_targets(check, submission):
    assert check(joint(submission.rows, LOCATIONS["location"])).problems == ()
    assert check(with_visits(submission.rows, "v")).problems == ()


def test_order_optional_outputs_and_na_do_not_matter(check, submission):
    rows = submission.rows.query("output_type == 'quantile' and location != '02'").replace("", "NA")
    assert check(rows.iloc[::-1, ::-1]).valid


def test_a_fault_is_placed_by_its_line_in_the_file(check, submission):
    assert check(changed("index == 0", value=-1)(submission.rows)).problems[0].startswith("Row 2:")


def test_the_name_must_agree_with_the_round(check, submission):
    assert "name says 2024-01-13" in check(submission.rows, "2024-01-13-team-model.csv").problems[0]
    for name in "draft.csv", "2024-01-06-team-a+b.csv", "2024-01-06-team-a-b.csv":
        assert "ROUND-TEAM-MODEL" in check(submission.rows, name).problems[0]
    assert "extension" in check(submission.rows, "2024-01-06-team-model.txt").problems[0]


@pytest.mark.parametrize(
    ("suffix", "write"), [("gz.parquet", parquet.write_table), ("arrow", feather.write_feather)]
)
def test_typed_files_need_the_hubs_types(submission, folder, tmp_path, suffix, write):
    def problems(**types):
        text = pa.Table.from_pandas(submission.rows.replace("", None), preserve_index=False)
        types = {"horizon": "int32", "reference_date": "date32", "target_end_date": "date32"} | types
        table = pa.table(
            {name: text[name].cast(types.get(name, text[name].type)) for name in text.column_names}
        )
        write(table, file := tmp_path / f"2024-01-06-team-model.{suffix}")
        return validate_hub(file, tasks=folder / "tasks.json", locations=LOCATIONS).problems

    assert problems() == problems(horizon="int64") == ()
    assert problems(horizon="double") == ('The column "horizon" must have the type int32, not double.',)
    assert "must have the type date32" in problems(reference_date="string")[0]


@pytest.fixture
def clone(folder, submission, tmp_path):
    """A hub's repository that holds one submission and its metadata."""
    for name in "hub-config", "auxiliary-data", "model-output/team-model", "model-metadata":
        (tmp_path / name).mkdir(parents=True)
    shutil.copy(folder / "tasks.json", tmp_path / "hub-config")
    shutil.copy(folder / "locations.csv", tmp_path / "auxiliary-data")
    (tmp_path / "hub-config/admin.json").write_text('{"file_format": ["csv"]}')
    (tmp_path / "hub-config/model-metadata-schema.json").write_text(json.dumps(metadata_schema()))
    (tmp_path / METADATA).write_text(new_metadata("team-model"))
    submission.rows.to_csv(tmp_path / PLACE, index=False)
    return tmp_path


def refusal(clone, file=PLACE):
    return " ".join(validate_hub(clone / file, tasks=clone / "hub-config/tasks.json").problems)


def test_in_a_clone_the_file_needs_its_folder_its_format_its_metadata_and_no_rival(clone, submission):
    assert refusal(clone) == refusal(clone, METADATA) == ""
    shutil.copy(clone / PLACE, clone / "model-output")
    assert "must go in the hub's model-output/team-model/" in refusal(clone, f"model-output/{NAME}")
    submission.rows.to_parquet(rival := (clone / PLACE).with_suffix(".parquet"))
    assert "one file for a round" in refusal(clone)
    assert 'takes only "csv"' in refusal(clone, rival)
    rival.unlink()
    (clone / METADATA).rename(clone / "team-model.yml")
    assert "needs the model's metadata" in refusal(clone)
    assert "must go in the hub's model-metadata/" in refusal(clone, "team-model.yml")


def test_optional_checks_refuse_a_file_only_where_the_hub_turns_them_on(clone, submission):
    rows = submission.rows.copy()
    rows.loc[rows["horizon"] == "3", "target_end_date"] = "2024-02-03"
    rows.loc[rows["output_type_id"] == "0.99", "value"] = 5e7
    rows.to_csv(clone / PLACE, index=False)
    assert refusal(clone) == ""
    (clone / "hub-config/validations.yml").write_text(
        "default:\n  validate_model_data:\n    dates: {fn: opt_check_tbl_horizon_timediff}\n"
        "    size:\n      fn: opt_check_tbl_counts_lt_popn\n"
        "      args:\n        targets: !expr list(target = 'wk inc flu hosp')\n"
    )
    assert "not horizon weeks after" in refusal(clone)
    assert refusal(clone).count("population") == 1  # and not again for the peak


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('website_url: "about:blank"', "", "'website_url' is a required property"),
        ("about:blank", "example.org/model", "is not a 'uri'"),
        ("[]", "[{email: a@b}]", "model_contributors.0.email"),
        ('team_abbr: "team"', 'team_abbr: "other"', 'describes the model "other-model"'),
        ('team_abbr: "team"', "team_abbr: [", "is not YAML"),
        ("license:", "license: MIT\nlicense:", '"license" twice'),
    ],
)
def test_metadata_is_checked_alone_and_with_a_submission(clone, old, new, problem):
    (clone / METADATA).write_text(new_metadata("team-model").replace(old, new))
    assert problem in refusal(clone, METADATA)
    assert problem in refusal(clone)


def test_a_model_id_that_is_too_long_for_the_hub_writes_nothing(clone, forecast):
    done = forecast(tasks=clone / "hub-config/tasks.json")
    with pytest.raises(InputError, match="model_abbr is over 16 characters"):
        done.write(clone / "out", "team-" + "m" * 17)
    assert not (clone / "out").exists()
    assert refusal(clone, done.write(clone / "out", "team-" + "m" * 16)) == ""


def test_required_task_values_must_all_be_there(check, submission, tmp_path):
    hub = tasks()
    hub["rounds"][0]["model_tasks"][1]["task_ids"]["horizon"] = {"required": [0, 1], "optional": [2, 3]}
    (strict := tmp_path / "tasks.json").write_text(json.dumps(hub))
    assert check(submission.rows, tasks=strict).valid
    assert 'lacks horizon "1"' in check(without(TASK)(submission.rows), tasks=strict).problems[0]


def test_a_header_that_is_not_utf8_is_refused(folder, tmp_path):
    (tmp_path / NAME).write_bytes("région,value\n01,1\n".encode("latin-1"))
    with pytest.raises(InputError, match="UTF-8"):
        validate_hub(tmp_path / NAME, tasks=folder / "tasks.json", locations=LOCATIONS)


def test_a_file_that_is_not_tasks_is_refused(check, submission, folder):
    with pytest.raises(InputError, match="not a hubverse tasks"):
        check(submission.rows, tasks=folder / "locations.csv")
