"""`train_hub`: the shipped weights, trained further on one hub's data."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from bnode_stan.checks import check_whole
from bnode_stan.data.vintages import WEEK
from bnode_stan.errors import InputError
from bnode_stan.hub.clone import data_files
from bnode_stan.hub.fit import HubFit, stored_vintages
from bnode_stan.hub.history import read_history
from bnode_stan.hub.signals import known_on
from bnode_stan.hub.tuning import Group, as_counts, tuned
from bnode_stan.hub.weights import weights_for
from bnode_stan.pretrained.network import Prior
from bnode_stan.pretrained.panel import Panel
from bnode_stan.reading.hubverse import read_day, read_locations, read_reports
from bnode_stan.reading.known_columns import Source
from bnode_stan.samplers.runner import Progress
from bnode_stan.wording import counted

_FEWEST_WEEKS, _MOST_WINDOWS = 20, 1_000_000
_TRUST = 0.3  # the share of the weights' move that is kept, since all of it learns a few seasons by heart
# Settings of version 0.1.0's model, which callers may still give.
_RETIRED = ("hidden", "steps_per_week", "sampler", "chains", "warmup", "draws", "cores")


def train_hub(
    data: Source,
    *,
    locations: Source | None = None,
    history: Source | None = None,
    target: str | None = None,
    as_of: str | date | None = None,
    windows: int = 6000,
    seed: int = 0,
    progress: Callable[[Progress], None] | None = None,
    **retired: object,
) -> HubFit:
    """Train the weights further on a hub's own data. CDC's three hubs do not need this.

    Parameters
    ----------
    data, locations
        As for `forecast_hub`.
    history
        An older, related signal: ILINet by state, or any weekly `date, location, value`.
    target
        Which one to read, if the data have a column of targets.
    as_of
        Use only what was known on this day, and start from weights that predate it.
    windows, seed
        How many windows of the data to train on, and the seed that decides them. The cost is in proportion.
    progress
        A function that is called now and then with the `Progress` so far.

    Returns
    -------
    The `HubFit`, to save or to pass to `forecast_hub`.
    """
    check_whole("windows", windows, 10)
    check_whole("seed", seed, 0)
    if windows > _MOST_WINDOWS:
        raise InputError(f"Training takes at most {_MOST_WINDOWS:,} windows, not {windows:,}. Give fewer.")
    if unknown := set(retired) - set(_RETIRED):
        raise TypeError(f"train_hub() got an unexpected keyword argument {unknown.pop()!r}")
    notes = [
        f"--{name.replace('_', '-')} no longer has any effect."
        for name, x in retired.items()
        if x is not None
    ]
    data, locations = data_files(data, locations)
    places = read_locations(locations)
    reports = read_reports(data, places, target)
    day = None if as_of is None else read_day(as_of, "--as-of")
    values = reports.as_of(day)
    if (weeks := int(values.count().max())) < _FEWEST_WEEKS:
        raise InputError(
            f"There are too few weeks in the data: they hold {counted(weeks, 'week')}, and training needs "
            f"{_FEWEST_WEEKS}. Give a longer series, or forecast without --fit."
        )
    last, rng = values.index[-1], np.random.default_rng(seed)
    start, seen = weights_for(reports.target, last + WEEK)
    groups: list[Group] = [(1, [_panel(values, reports.counts)])]
    if history is not None:
        older = read_history(history).loc[:last]
        if older.count().max() < _FEWEST_WEEKS:
            raise InputError(
                f"There are too few weeks in the history: training needs {_FEWEST_WEEKS} before the data end."
            )
        groups.append((3, [as_counts(_panel(older, False), rng, excess=True), _panel(older, False)]))
    signal = known_on(last + WEEK, reports.issued_by(day), places, start).signal
    moved = tuned(start, groups, windows, rng, progress or (lambda _: None)).weights - start.weights
    return HubFit(
        # Rounded as in a file, so that the fit forecasts the same before and after it is saved.
        Prior.restored(*replace(start, weights=start.weights + _TRUST * moved).stored()),
        last,
        max(last, seen),
        history is not None,
        seed,
        reports.target,
        values[[values.sum().idxmax()]].dropna(),
        stored_vintages(signal.vintages, signal.laid.names) if signal.vintages else None,
        (*notes, *reports.notes),
    )


def _panel(values: pd.DataFrame, counts: bool) -> Panel:
    values = values.dropna(axis="columns", how="all").clip(lower=0)
    ends = (pd.DatetimeIndex(values.index) - pd.Timestamp("1969-12-31")).days.to_numpy(dtype=float)
    return Panel((values.round() if counts else values).to_numpy(), ends, WEEK.days, counts)
