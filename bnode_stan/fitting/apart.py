"""Fitting each of many series by itself."""

from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import pandas as pd

from bnode_stan.data.frame import latest, split_series
from bnode_stan.errors import InputError
from bnode_stan.fitting.executors import run_all
from bnode_stan.fitting.fit import fit
from bnode_stan.fitting.late_reports import bind_latest, with_vintages
from bnode_stan.model.model import Model
from bnode_stan.pretrained.model import Forecaster
from bnode_stan.pretrained.tables import laid_out
from bnode_stan.problem.bind import Tidy
from bnode_stan.results.many import Fits, thinned


def fit_apart(
    model: Model | Forecaster,
    frame: pd.DataFrame,
    *,
    executor: Executor | str | None = None,
    cores: int | None = None,
    progress: bool = True,
    **options: Any,
) -> "Fits":
    """Fit each series of a table by itself.

    Parameters
    ----------
    model, frame
        The model, and a table with a `series` column.
    executor, cores
        Any executor, a Dask client, or the address of a Dask scheduler. By default, `cores` local processes.
    progress, options
        As for `fit`.

    Returns
    -------
    The `Fits`, thinned to a common number of draws.
    """
    if isinstance(model, Forecaster):
        model, frame = model.apart().settled(frame)
    else:
        frame = with_vintages(model, frame)
    frames = split_series(frame)
    for name, rows in frames.items():  # so that a bad series is refused before any is fitted
        try:
            if isinstance(model, Forecaster):
                for one, own in model.signals(rows) if model.more else [(model, rows)]:
                    laid_out(one, one.recent(latest(own)))
            else:
                bind_latest(model, rows)
        except InputError as error:
            raise InputError(f'In the series "{name}": {error}') from None
    folder = options.pop("checkpoints", None)
    tasks = [
        (model, rows, options | {"checkpoints": folder and Path(folder) / str(index)})
        for index, rows in enumerate(frames.values())
    ]
    done = dict(run_all(_fit_one, tasks, executor, cores, progress))
    if isinstance(model, Forecaster):
        return Fits({name: done[index] for index, name in enumerate(frames)})
    fewest = min(one.diagnostics.draws for one in done.values())
    return Fits({name: thinned(done[index], fewest) for index, name in enumerate(frames)})


def _fit_one(model: Model | Forecaster, frame: pd.DataFrame, options: dict[str, Any]) -> Any:
    return fit(model, Tidy(frame), cores=1, progress=False, **options)
