"""Training the hub model: which windows it sees, how much each weighs, and the posterior that follows."""

from collections.abc import Callable
from datetime import date
from typing import Literal

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.checks import check_whole
from bnode_stan.data.revisions import Backfill, learn_backfill
from bnode_stan.data.vintages import WEEK
from bnode_stan.errors import InputError
from bnode_stan.hub.fit import HubFit
from bnode_stan.hub.history import epidemic_part, read_history
from bnode_stan.hub.posterior import Effort, find_posterior
from bnode_stan.hub.program import Field
from bnode_stan.hub.windows import STRETCH_WEEKS, Windows, busy_rates, cut_windows, levels_of, scale_of, thin
from bnode_stan.reading.hubverse import read_day, read_locations, read_reports
from bnode_stan.reading.known_columns import Source
from bnode_stan.samplers.runner import Progress

# Windows overlap and locations move together, so a week of all of them counts as only this many
# independent observations. Counting every term in full would learn a few seasons by heart.
_WORTH_OF_A_WEEK = 3.0
_WORTH_OF_A_HISTORY_WEEK = 1.5
_FEWEST_WEEKS = 12


def train_hub(
    data: Source,
    *,
    locations: Source,
    history: Source | None = None,
    target: str | None = None,
    as_of: str | date | None = None,
    hidden: int = Field.hidden,
    steps_per_week: int = Field.steps_per_week,
    windows: int = 2400,
    sampler: Literal["nuts", "map"] = "nuts",
    chains: int = Effort.chains,
    warmup: int = Effort.warmup,
    draws: int | None = None,
    cores: int | None = None,
    seed: int = 0,
    progress: Callable[[Progress], None] | None = None,
) -> HubFit:
    """Fit the weights that all locations and seasons share.

    Parameters
    ----------
    data
        Weekly `date, location, value`, with `as_of` if they come in vintages.
    locations
        `location, population`, and perhaps `location_name`.
    history
        An older, related signal: ILINet by state, or any weekly `date, location, value`.
    target
        Which one to read, if the data have a column of targets.
    as_of
        Use only what was known on this day.
    hidden, steps_per_week
        The network's units, where 0 leaves a linear ODE, and the solver's steps.
    windows
        How many windows stand for all the data. The cost is in proportion.
    sampler
        "map" takes seconds, but the mode switches most of the network off and has no uncertainty in it.
    chains, warmup, draws, cores, seed
        As for `fit`. By default the chains go on until they converge, up to 1,500 draws each.
    progress
        A function that is called now and then with the `Progress` so far.

    Returns
    -------
    The `HubFit`, to save or to pass to `forecast_hub`.
    """
    check_whole("windows", windows, 10)
    field, effort = Field(hidden, steps_per_week), Effort(sampler, chains, warmup, draws, cores, seed)
    places = read_locations(locations)
    reports = read_reports(data, places, target)
    day = None if as_of is None else read_day(as_of, "--as-of")
    counts = reports.as_of(day)
    last = counts.index[-1]

    rates = busy_rates(counts, places["population"])
    scale = scale_of(rates, places["population"])
    sources = [_with_worth(levels_of(counts / scale), scale, _WORTH_OF_A_WEEK, "data")]
    if history is not None:
        older = epidemic_part(read_history(history).loc[:last])
        sources.append(_with_worth(levels_of(older), None, _WORTH_OF_A_HISTORY_WEEK, "history"))
    chosen, power = _chosen(sources, windows, np.random.default_rng(seed))
    posterior, statistics, diagnostics = find_posterior(field, chosen, power, effort, progress)
    backfill = learn_backfill(reports.issued_by(day), last + WEEK) or Backfill.none()
    return HubFit(
        field,
        posterior,
        statistics,
        diagnostics,
        rates,
        backfill,
        last,
        history is not None,
        seed,
        reports.notes,
        reports.target,
        counts[[counts.sum().idxmax()]].dropna(),
    )


def _with_worth(
    levels: pd.DataFrame, scale: "pd.Series[float] | None", worth_of_a_week: float, name: str
) -> tuple[Windows, float]:
    """A source's whole windows, and how many independent observations they count as."""
    windows = cut_windows(levels, scale)
    whole = windows.whole()
    each_week = whole.reshape(levels.shape).sum(axis=1)
    if np.count_nonzero(each_week) < _FEWEST_WEEKS:
        raise InputError(
            f"There are too few weeks in the {name}: training needs {_FEWEST_WEEKS + 8} in a row, "
            "up to the last week of the data. Give a longer series."
        )
    return windows.take(np.flatnonzero(whole)), float(np.minimum(each_week, worth_of_a_week).sum())


def _chosen(
    sources: list[tuple[Windows, float]], count: int, rng: np.random.Generator
) -> tuple[Windows, Floats]:
    """Windows from each source in proportion to its worth, and the power of each one's likelihood terms."""
    total = sum(worth for _, worth in sources)
    parts, powers = [], []
    for windows, worth in sources:
        part, share = thin(windows, max(1, round(count * worth / total)), rng)
        parts.append(part)
        powers.append(share * worth / STRETCH_WEEKS)
    return Windows.joined(parts), np.concatenate(powers)
