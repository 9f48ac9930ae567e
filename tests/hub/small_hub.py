"""A made-up hub: four places, winter epidemics, first reports that are 80% complete, and its tasks.json."""

import json

import numpy as np
import pandas as pd

from bnode_stan.draws.summary import LEVELS

WEEK = pd.Timedelta(days=7)
ROUND = pd.Timestamp("2024-01-06")
ADMISSIONS, VISITS = "wk inc flu hosp", "wk inc flu prop ed visits"
LOCATIONS = pd.DataFrame(
    {
        "location": ["US", "01", "02", "06"],
        "location_name": ["US", "North", "$x^{ =South", "West"],
        "population": [40e6, 5e6, 7e6, 28e6],
    }
)


def final_counts():
    weeks = pd.date_range("2021-08-07", "2024-05-25", freq=WEEK)
    peaks = pd.DatetimeIndex(["2022-01-22", "2022-12-24", "2024-01-27"])
    rate = 0.3 + sum(8 * np.exp(-0.5 * ((weeks - peak).days.to_numpy() / 35) ** 2) for peak in peaks)
    states = np.random.default_rng(0).poisson(np.outer(rate, LOCATIONS["population"][1:] / 1e5))
    counts = pd.DataFrame(np.column_stack([states.sum(axis=1), states]), weeks, LOCATIONS["location"])
    return counts.rename_axis("date").stack().rename("value").astype(float).reset_index()


def vintages():
    final = final_counts()
    issues = []
    for day in pd.date_range("2023-10-07", "2024-02-03", freq=WEEK):
        known = final[final["date"] < day]
        first_report = np.where(known["date"] == day - WEEK, 0.8, 1)
        issues.append(known.assign(value=(known["value"] * first_report).round(), as_of=day))
    return pd.concat(issues, ignore_index=True)


def _days(first, last):
    return list(pd.date_range(first, last, freq=WEEK).strftime("%Y-%m-%d"))


def _task(target, units, outputs, ahead=True):
    def optional(values):
        return {"required": None, "optional": values}

    return {
        "task_ids": {
            "reference_date": optional(_days("2023-01-07", "2024-05-04")),
            "target": optional([target]),
            "horizon": optional([-1, 0, 1, 2, 3] if ahead else None),
            "location": optional(list(LOCATIONS["location"])),
            "target_end_date": optional(_days("2022-12-31", "2024-05-25") if ahead else None),
        },
        "output_type": outputs,
        "target_metadata": [
            {"target_id": target, "target_units": units, "time_unit": "week" if ahead else None}
        ],
    }


def _listed(ids, required=False, **value):
    value = {"type": "double", "minimum": 0, **value}
    return {"output_type_id": {"required": list(ids)}, "is_required": required, "value": value}


def metadata_schema():
    name = {"type": "string", "maxLength": 16}
    person = {"properties": {"email": {"format": "email"}}}
    return {
        "properties": {
            "team_abbr": name,
            "model_abbr": name,
            "model_contributors": {"type": "array", "items": person},
            "methods": {"type": "string", "maxLength": 200},
            "website_url": {"type": "string", "format": "uri"},
        },
        "required": ["team_abbr", "model_abbr", "model_contributors", "methods", "website_url"],
    }


def tasks():
    samples = {
        "output_type_id_params": {
            "type": "character",
            "max_length": 15,
            "min_samples_per_task": 100,
            "max_samples_per_task": 100,
            "compound_taskid_set": ["reference_date", "location", "target"],
        },
        "is_required": False,
        "value": {"type": "integer", "minimum": 0},
    }
    changes = ["large_decrease", "decrease", "stable", "increase", "large_increase"]
    season = _days("2023-11-18", "2024-05-18")
    model_tasks = [
        _task("wk flu hosp rate change", "rate", {"pmf": _listed(changes, maximum=1)}),
        _task("wk inc flu hosp", "count", {"quantile": _listed(LEVELS, True), "sample": samples}),
        _task("peak inc flu hosp", "count", {"quantile": _listed(LEVELS)}, ahead=False),
        _task("peak week inc flu hosp", "count", {"pmf": _listed(season, maximum=1)}, ahead=False),
        _task(
            "wk inc flu prop ed visits",
            "proportion",
            {"quantile": _listed(LEVELS, True, maximum=1), "sample": samples | {"value": {"maximum": 1}}},
        ),
    ]
    return {
        "rounds": [{"round_id_from_variable": True, "round_id": "reference_date", "model_tasks": model_tasks}]
    }


def time_series():
    """Both targets, as a clone holds them. Visits follow admissions, and one state has none."""
    admissions = vintages().rename(columns={"date": "target_end_date", "value": "observation"})
    people = admissions["location"].map(LOCATIONS.set_index("location")["population"])
    visits = admissions.assign(observation=(500 * admissions["observation"] / people).round(4))
    return pd.concat(
        [admissions.assign(target=ADMISSIONS), visits[visits["location"] != "01"].assign(target=VISITS)]
    )


def write_clone(folder):
    for name in ("hub-config", "auxiliary-data", "target-data"):
        (folder / name).mkdir(parents=True)
    (folder / "hub-config/tasks.json").write_text(json.dumps(tasks()))
    (folder / "hub-config/model-metadata-schema.json").write_text(json.dumps(metadata_schema()))
    LOCATIONS.to_csv(folder / "auxiliary-data/locations.csv", index=False)
    time_series().to_parquet(folder / "target-data/time-series.parquet")
    return folder
