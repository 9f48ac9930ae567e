"""Each forecaster's quantiles for a task, as (horizons, levels) in the data's own units."""

import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

import bnode_stan as bnode
from analyses.pretraining.tasks import Task
from bnode_stan.draws.summary import LEVELS, quantiles
from bnode_stan.pretrained.panel import DAY


@cache
def _forecaster(prior: Path, kind: str, total: str | None = None) -> bnode.Forecaster:
    return bnode.forecaster("value", kind=kind, total=total, prior=prior)


def _table(task: Task) -> pd.DataFrame:
    """With every value settled as it stands, so that a 0 is a 0 for every forecaster."""
    return bnode.read_table(task.frame(), counts=False)


def _summed_up(drawn: xr.DataArray, future: np.ndarray) -> dict[str, np.ndarray]:
    """The quantiles, and the shares of the draws that are below each true value, and not above it."""
    values = drawn.to_numpy().reshape(-1, *future.shape)
    shares = {"below": (values < future).mean(axis=0), "up_to": (values <= future).mean(axis=0)}
    return {"quantiles": np.moveaxis(quantiles(drawn, LEVELS), 0, -1), **shares}


def ours(task: Task, prior: Path) -> dict:
    """As a user gets it, and also with the update's parameters held at their prior's median."""
    fit = bnode.fit(_forecaster(prior, task.kind), _table(task), cores=1, progress=False)
    found = _summed_up(fit.forecast(len(task.future)).draws["value"], task.future[:, 0])
    posterior = fit.tree["posterior"].to_dataset()
    fit.tree["posterior"] = xr.DataTree((0 * posterior).assign(spread=0 * posterior["spread"] + 1))
    unchanged = quantiles(fit.forecast(len(task.future)).draws["value"], LEVELS).T
    return found | {"state": fit.verdict.state, "no update": unchanged}


def together(task: Task, prior: Path) -> dict:
    """Several series with their total, and each of them apart."""
    frame, horizon = _table(task), len(task.future)
    fit = bnode.fit(_forecaster(prior, task.kind, "total"), frame, cores=1, progress=False)
    drawn = fit.forecast(horizon).draws["value"]
    apart = bnode.fit_apart(_forecaster(prior, task.kind), frame, cores=1, progress=False).forecast(horizon)
    alone = [quantiles(one.draws["value"], LEVELS).T for one in apart.series.values()]
    future = np.column_stack([task.future.sum(axis=1), task.future])  # The total comes first.
    return _summed_up(drawn, future) | {"apart": np.stack(alone, axis=1), "state": fit.verdict.state}


def epidemic(task: Task) -> np.ndarray:
    fit = bnode.fit(bnode.epidemic("value"), _table(task), horizon=4, cores=1, progress=False)
    return quantiles(fit.forecast(len(task.future)).draws["value"], LEVELS).T


def _logs(task: Task) -> np.ndarray:
    return np.log1p(task.past[:, 0] / task.unit)


def _values(task: Task, logs: np.ndarray) -> np.ndarray:
    values = task.unit * np.expm1(logs.clip(0, 30))
    return values.round() if task.kind == "counts" else values


def _root_mean_square(values: np.ndarray) -> float:
    return float(np.sqrt(np.nanmean(np.square(values)))) if np.isfinite(values).any() else 1.0


def random_walk(task: Task) -> np.ndarray:
    """On logs, with steps the size of the last 52."""
    logs, ahead = _logs(task), np.arange(1, len(task.future) + 1)
    spread = _root_mean_square(np.diff(logs[-53:])) * np.sqrt(ahead)
    return _values(task, logs[-1] + np.outer(spread, ndtri(LEVELS)))


def seasonal(task: Task) -> np.ndarray:
    """The last value, moved by the mean change over the same steps in the last four seasons, with errors like its own
    earlier ones. A season is a year, or a week for daily data. With no earlier season it does not move.
    """
    season, logs = 7 if task.period == DAY else round(365.25 / task.period), pd.Series(_logs(task))
    rows = []
    for ahead in range(1, len(task.future) + 1):
        change, first = logs.shift(-ahead) - logs, -(-ahead // season)
        earlier = pd.concat([change.shift(season * back) for back in range(first, first + 4)], axis=1)
        expected = earlier.mean(axis=1).fillna(0)
        spread = _root_mean_square((change - expected).to_numpy()[-104 - ahead :])
        rows.append(logs.iloc[-1] + expected.iloc[-1] + spread * ndtri(LEVELS))
    return _values(task, np.array(rows))


def chronos(tasks: list[Task], folder: Path, python: str) -> list[np.ndarray]:
    """`python` is an interpreter that has Chronos-2's package."""
    histories, results = folder / "histories.npz", folder / f"chronos-{len(tasks)}.npy"
    if not results.exists():
        np.savez(histories, *map(_logs, tasks))
        horizon = str(max(len(task.future) for task in tasks))
        subprocess.run(
            [python, Path(__file__).with_name("chronos_peer.py"), histories, horizon, results], check=True
        )
    return [
        _values(task, logs[: len(task.future)]) for task, logs in zip(tasks, np.load(results), strict=True)
    ]
