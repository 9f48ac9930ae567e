"""The study's tables, from a row for each task and horizon."""

import numpy as np
import pandas as pd

from analyses.pretraining.tasks import Task
from bnode_stan.draws.summary import LEVELS
from bnode_stan.pretrained.panel import steps_in_block

OURS, WALK, CHRONOS = "Ours", "Random walk", "Chronos-2"
_SPACINGS = {"week": "Weekly", "day": "Daily", "month": "Monthly"}
_BANDS = {"50%": 0.25, "95%": 0.025}


def log_wis(quantiles: np.ndarray, truth: np.ndarray, unit: float) -> np.ndarray:
    """Twice the mean pinball loss over the levels, which lie along the last axis."""
    miss = np.log1p(truth / unit)[..., None] - np.log1p(quantiles / unit)
    return 2 * (miss * (np.array(LEVELS) - (miss < 0))).mean(axis=-1)


def covered(result: dict, truth: np.ndarray) -> dict[str, np.ndarray]:
    """Whether each band holds the truth. With ties shared, a count on a band's edge is in it only by its part."""
    found = {}
    low, high = result["below"], result["up_to"]
    for name, tail in _BANDS.items():
        ends = [result["quantiles"][..., LEVELS.index(level)] for level in (tail, 1 - tail)]
        found[name] = (ends[0] <= truth) & (truth <= ends[1])
        part = (np.minimum(high, 1 - tail) - np.maximum(low, tail)).clip(0) / np.maximum(high - low, 1e-12)
        found[f"{name}, ties shared"] = np.where(high > low, part, found[name])
    return {name: np.where(np.isnan(truth), np.nan, values) for name, values in found.items()}


def situations(task: Task) -> dict[str, bool]:
    block, past = steps_in_block(task.period), task.past[:, 0]
    whole = pd.Series(np.append(past, task.future[:, 0])).rolling(block, min_periods=1).mean()
    before, now = whole[: len(past)], whole[len(past) - 1]
    around = whole[max(len(past) - 12 * block, 0) :]
    large = task.kind != "counts" or block * now >= 10
    return {
        "Small counts": task.kind == "counts" and np.nanmean(past[-8 * block :]) < 10,
        "Short series": len(past) <= 26 * block,
        "Rises": large and now > 1.5 * before.iloc[max(len(past) - 1 - 2 * block, 0)],
        "New highs": large and now >= before[-26 * block :].max(),
        "Peaks": large
        and abs(around.idxmax() - len(past) + 1) <= 2 * block
        and around.max() > 3 * around.quantile(0.25),
    }


def task_rows(number: int, task: Task, ours: dict, others: dict[str, np.ndarray]) -> pd.DataFrame:
    truth = task.future[:, 0]
    scores = {name: log_wis(x, truth, task.unit) for name, x in ({OURS: ours["quantiles"]} | others).items()}
    about = {"task": number, "spacing": task.spacing, "source": task.source, "state": ours["state"]}
    horizons = {"horizon": np.arange(1, len(truth) + 1)}
    return pd.DataFrame(about | horizons | situations(task) | scores | covered(ours, truth)).dropna(
        subset=OURS
    )


def _ratio(rows: pd.DataFrame, name: str, to: str) -> float:
    """The geometric mean, over sources, of the ratio of mean scores."""
    means = rows.groupby(["spacing", "source"])[[name, to]].mean()
    return float(np.exp(np.log(means[name] / means[to]).mean()))


def _reaches(rows: pd.DataFrame) -> list[tuple[str, int, pd.DataFrame]]:
    return [
        (label, reach, rows[(rows["spacing"] == spacing) & (rows["horizon"] <= reach)])
        for spacing, label in _SPACINGS.items()
        for reach in ((4, 12, 28) if spacing == "day" else (4, 12))
        if (rows["spacing"] == spacing).any()
    ]


def skill(rows: pd.DataFrame, peers: list[str]) -> pd.DataFrame:
    return pd.DataFrame(
        {"Data": label, "Steps": f"1 to {reach}", "Tasks": own["task"].nunique()}
        | {peer: _ratio(own, OURS, peer) for peer in peers}
        for label, reach, own in _reaches(rows)
    )


def by_source(rows: pd.DataFrame, peers: list[str]) -> pd.DataFrame:
    groups = rows[rows["horizon"] <= 12].groupby(["spacing", "source"])
    return pd.DataFrame(
        {"Data": _SPACINGS[spacing], "Source": source, "Tasks": own["task"].nunique()}
        | {peer: round(own[OURS].mean() / own[peer].mean(), 2) for peer in peers}
        for (spacing, source), own in groups
    )


def coverage(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[rows["horizon"] <= 12]
    parts = {"All": rows} | {label: rows[rows["spacing"] == name] for name, label in _SPACINGS.items()}
    parts |= {name: rows[rows[name]] for name in rows.select_dtypes(bool)}
    bands = [name + ties for ties in (", ties shared", "") for name in _BANDS]
    return pd.DataFrame(
        {"Forecasts": name, "Tasks": own["task"].nunique()} | (100 * own[bands].mean()).round(1).to_dict()
        for name, own in parts.items()
    )


def update(rows: pd.DataFrame) -> pd.DataFrame:
    """With a standard error, from the differences of single tasks."""
    means = rows[rows["horizon"] <= 12].groupby(["Short series", "task"])[[OURS, "No update"]].mean()
    return pd.DataFrame(
        {
            "Series": "Short" if short else "Long",
            "Tasks": len(own),
            "Change in the score, %": round(100 * (own[OURS].mean() / own["No update"].mean() - 1), 2),
            "Standard error": round(100 * (own[OURS] - own["No update"]).sem() / own["No update"].mean(), 2),
        }
        for short, own in means.groupby("Short series")
    )


def verdicts(rows: pd.DataFrame) -> pd.DataFrame:
    states = rows.groupby("task")["state"].first().value_counts()
    return states.rename_axis("Verdict").rename("Tasks").reset_index()


def joint(tasks: list[Task], results: list[dict]) -> pd.DataFrame:
    parts = []
    for task, result in zip(tasks, results, strict=True):
        truth = np.column_stack([task.future.sum(axis=1), task.future])
        scores = {
            name: pd.DataFrame(log_wis(x, task.future, 1)).mean(axis=1).to_numpy()
            for name, x in {"together": result["quantiles"][:, 1:], "apart": result["apart"]}.items()
        }
        total = {name: values[:, 0] for name, values in covered(result, truth).items()}
        parts.append(pd.DataFrame({"horizon": np.arange(1, len(truth) + 1)} | scores | total))
    rows = pd.concat(parts).query("horizon in (1, 4, 12)").groupby("horizon")
    means = rows.mean()
    return pd.DataFrame(
        {
            "Steps ahead": means.index,
            "Files": rows["95%"].count(),
            "Together over apart": means["together"] / means["apart"],
            **{f"Totals in the {name} band": (100 * means[name]).round(1) for name in _BANDS},
        }
    )
