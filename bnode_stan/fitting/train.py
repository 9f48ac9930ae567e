"""Training the pretrained forecaster's ensemble: afresh, or onwards on a user's own archive."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.checks import check, check_whole
from bnode_stan.data.frame import value_columns
from bnode_stan.data.spacing import spacing
from bnode_stan.errors import InputError
from bnode_stan.fitting.executors import run_all
from bnode_stan.pretrained.model import Forecaster, Kind, are_counts
from bnode_stan.pretrained.network import Prior, load_prior
from bnode_stan.pretrained.panel import steps_in_block
from bnode_stan.pretrained.tables import laid_out
from bnode_stan.pretrained.training.archive import SPACINGS, Source
from bnode_stan.pretrained.training.member import Recipe, train_member
from bnode_stan.reading.read_table import read_table
from bnode_stan.samplers.adam import Adam
from bnode_stan.wording import quoted

_LEAST_BLOCKS = 200  # weeks or months of values, over all series
_BLOCKS_TO_A_STEP, _STEPS = 20, (300, 4000)
_WINDOWS_TO_A_STEP = 40


def train(
    tables: Sequence[pd.DataFrame | str | Path] | pd.DataFrame | str | Path,
    out: str | Path,
    *,
    kind: Kind | None = None,
    prior: str | Path | None = None,
    steps: int | None = None,
    seed: int = 1,
    executor: Executor | str | None = None,
    cores: int | None = None,
    progress: bool = True,
) -> None:
    """Continue the pretrained forecaster's training on an archive, and write the weights for `forecaster(prior=...)`.

    Parameters
    ----------
    tables
        Frames or files of daily, weekly or monthly values. Every column of values is used, and every series.
    out
        The file to write.
    kind
        That of `forecaster`, for every column.
    prior
        The weights to start from, and to stay near. By default, those that ship with the package.
    steps
        Of the optimiser, for each member of the ensemble. By default the archive's size decides.
    seed
        Gives the same weights on any executor.
    executor
        Any executor, or a Dask scheduler's address. By default, local processes.
    cores
        How many local processes to use. By default, one for each core.
    progress
        Whether to show how many members are trained.
    """
    check_whole("steps", steps, 1)
    check_whole("seed", seed, 0)
    tables = [tables] if isinstance(tables, pd.DataFrame | str | Path) else tables
    check("tables", tables, lambda given: len(given) > 0, "one or more frames or files")
    start = load_prior(prior)
    sources = [source for table in tables for source in _sources(table, kind)]
    blocks = sum(np.isfinite(x.panel.values).sum() / steps_in_block(x.panel.period) for x in sources)
    if blocks < _LEAST_BLOCKS:
        raise InputError(
            f"The archive holds {blocks:.0f} weeks or months of values, and training needs {_LEAST_BLOCKS}. "
            "Add series or years. Without training, each forecast still learns from its own series' past."
        )
    steps = steps or int(np.clip(blocks / _BLOCKS_TO_A_STEP, *_STEPS))
    recipe = Recipe(
        start.shape,
        start.bend,
        windows=min(_WINDOWS_TO_A_STEP * steps, Recipe.windows),
        simulations=60,
        spacings=tuple(dict.fromkeys(source.panel.period for source in sources)),
        adam=Adam(steps, rate=1e-3, decay=20),
        langevin_steps=min(steps, 100),
    )
    starts = list(start.weights.mean(axis=1))
    trained_ensemble(sources, recipe, starts, seed, executor, cores, progress).save(out)


def trained_ensemble(
    sources: Sequence[Source],
    recipe: Recipe,
    starts: Sequence[Floats | None],
    seed: int,
    executor: Executor | str | None = None,
    cores: int | None = None,
    progress: bool = True,
) -> Prior:
    """A member for each of the `starts`. None begins from random weights."""
    tasks = [(sources, recipe, [seed, member], start) for member, start in enumerate(starts)]
    done = dict(run_all(train_member, tasks, executor, cores, progress))
    return Prior(np.array([done[member] for member in range(len(tasks))]), recipe.shape, recipe.bend)


def _sources(table: pd.DataFrame | str | Path, kind: Kind | None) -> Iterator[Source]:
    frame = read_table(table, counts=are_counts(kind))
    for column in value_columns(frame):
        model, own = Forecaster(column, kind).settled(frame)
        panel = laid_out(model, own, whole_past=True).panel
        if panel.period not in SPACINGS or not panel.dated:
            raise InputError(
                f"Training takes daily, weekly or monthly dates, and {quoted(column)} is {spacing(own['time']).name}."
            )
        # Training reads values as the network does: over periods of one length, and as odds below a ceiling.
        values = np.where(np.isnan(panel.values), np.nan, panel.unbounded)
        yield Source(replace(panel, values=values.round() if panel.counts else values, ceiling=0.0))
