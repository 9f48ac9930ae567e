"""The seasons that are scored, each laid out as a clone of its hub."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bnode_stan.data.vintages import WEEK

_TARGET = "target-data/time-series.parquet"
_COLUMNS = {"date": "target_end_date", "value": "observation"}


@dataclass(frozen=True)
class Season:
    """With `final_visits`, the data are the final visits alone, cut at each round: they have no vintages."""

    name: str
    disease: str
    first: str
    last: str
    final_visits: bool = False

    @property
    def rounds(self) -> pd.DatetimeIndex:
        return pd.date_range(self.first, self.last, freq=WEEK * (2 if self.final_visits else 1))


SEASONS = [
    Season("FluSight 2023-24", "flu", "2023-10-14", "2024-05-04"),
    Season("FluSight 2024-25", "flu", "2024-11-23", "2025-05-31"),
    Season("COVID-19 2024-25", "covid", "2024-11-23", "2025-07-26"),
    Season("RSV 2024-25", "rsv", "2024-11-30", "2025-05-03"),
    *(
        Season(f"{name} 2024-25, final values", disease, "2024-11-02", "2025-05-03", final_visits=True)
        for name, disease in (("FluSight", "flu"), ("COVID-19", "covid"), ("RSV", "rsv"))
    ),
]


def _vintages(data: Path, season: Season) -> pd.DataFrame:
    if season.disease != "flu":
        rows = pd.read_parquet(data / "hubs" / season.disease / _TARGET)
    elif season.final_visits:
        rows = _final(data, "ed-visits-prop").assign(target="wk inc flu prop ed visits")
    else:
        earlier = pd.read_parquet(data / "flusight/vintages.parquet").rename(columns=_COLUMNS)
        rows = pd.concat([earlier, _final(data, "hospital-admissions")]).assign(target="wk inc flu hosp")
    rows = rows.assign(**{name: pd.to_datetime(rows[name]) for name in ("as_of", "target_end_date")})
    if not season.final_visits:
        return rows
    rows = rows[rows["target"].str.contains("visits")].sort_values("as_of")
    rows = rows.drop_duplicates(["location", "target_end_date"], keep="last")
    return rows.assign(as_of=(rows["target_end_date"] + WEEK).clip(lower=season.rounds[0]))


def _final(data: Path, name: str) -> pd.DataFrame:
    rows = pd.read_csv(
        data / "flusight" / f"target-{name}.csv", dtype={"location": str}, parse_dates=["date"]
    )
    return (
        rows[["date", "location", "value"]].rename(columns=_COLUMNS).assign(as_of=pd.Timestamp("2025-09-01"))
    )


def _tasks(path: Path, season: Season, rounds: pd.DatetimeIndex) -> str:
    """The hub's latest tasks, moved to the season's dates."""
    tasks = json.loads(path.read_text(encoding="utf-8"))
    for task in tasks["rounds"][0]["model_tasks"]:
        ids = task["task_ids"]
        ids["reference_date"]["optional"] = list(rounds.astype(str))
        if ids["target_end_date"]["optional"]:
            ids["target_end_date"]["optional"] = list(
                pd.date_range(rounds[0] - WEEK, periods=60, freq=WEEK).astype(str)
            )
        elif "pmf" in task["output_type"]:
            choices = task["output_type"]["pmf"]["output_type_id"]
            weeks = pd.DatetimeIndex(choices["required"])
            choices["required"] = list((weeks - 52 * WEEK * (weeks[0].year - rounds[0].year)).astype(str))
    return json.dumps(tasks)


def write_clone(data: Path, season: Season, clone: Path) -> Path:
    flu = season.disease == "flu"
    source = data / "flusight" if flu else data / "hubs" / season.disease
    for folder in ("hub-config", "auxiliary-data", "target-data"):
        (clone / folder).mkdir(parents=True)
    places = "auxiliary-data/locations.csv"
    shutil.copyfile(source / ("locations.csv" if flu else places), clone / places)
    _vintages(data, season).to_parquet(clone / _TARGET)
    rounds, published = season.rounds, source / "quantiles_baseline_ensemble.csv.gz"
    if published.exists() and not season.final_visits:
        rounds = rounds.intersection(_write_published(published, f"wk inc {season.disease} hosp", clone))
    tasks = _tasks(source / ("tasks.json" if flu else "hub-config/tasks.json"), season, rounds)
    (clone / "hub-config/tasks.json").write_text(tasks, encoding="utf-8")
    return clone


def _write_published(path: Path, target: str, clone: Path) -> pd.DatetimeIndex:
    """Write the baseline's and the ensemble's submissions, and return their rounds."""
    wide = pd.read_csv(path, dtype={"location": str}, parse_dates=["reference_date"])
    rows = wide.melt(["model", "reference_date", "location", "horizon"], var_name="output_type_id")
    rows = rows.assign(
        target=target,
        target_end_date=rows["reference_date"] + rows["horizon"] * WEEK,
        output_type="quantile",
        output_type_id=rows["output_type_id"].str[1:],
    )
    for (model, day), own in rows.groupby(["model", "reference_date"]):
        (folder := clone / "model-output" / model).mkdir(parents=True, exist_ok=True)
        own.drop(columns="model").to_parquet(folder / f"{day:%Y-%m-%d}-{model}.parquet", index=False)
    return pd.DatetimeIndex(rows["reference_date"].unique())
