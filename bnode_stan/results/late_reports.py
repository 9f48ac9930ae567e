"""The `nowcast` group of a model's fit, and what it says of each observed value.

For each column that is still being reported, the group has draws of the final values under the column's name, the
share that is in, and the doubt about that share's log. They are NaN in the periods that have settled.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.draws.netcdf import tree_name
from bnode_stan.problem.dataset import Dataset

NOWCAST = "nowcast"


def at_points(late: xr.DataArray, data: Dataset, column: str, settled: Floats | float) -> Floats:
    """(series, times): the mean of `late` over the periods that each of the column's values covers.

    Periods for which it has nothing count as `settled`.
    """
    table = (
        late.reindex({SERIES: data.series}).transpose(SERIES, TIME)
        if data.series
        else late.expand_dims(SERIES)
    )
    ends, length = data.clock.numbers(late.get_index(TIME)), data.clock.spacing.length
    ago, periods = np.round((data.points.numbers[:, None] - ends) / length), data.periods(column).round()
    values = table.to_numpy()[:, None]
    covered = (ago >= 0) & (ago < periods[..., None]) & ~np.isnan(values)
    rest = periods - covered.sum(axis=-1)
    return np.asarray((np.where(covered, values, 0).sum(axis=-1) + rest * settled) / periods)


def final_draws(tree: xr.DataTree, columns: Iterable[str]) -> dict[str, xr.DataArray]:
    """Of each column that has a nowcast."""
    group = tree[NOWCAST].to_dataset() if NOWCAST in tree.children else xr.Dataset()
    return {column: group[tree_name(column)] for column in columns if tree_name(column) in group}


def completed(data: Dataset, finals: dict[str, xr.DataArray]) -> Dataset:
    """The data with the medians of the final values in place of those that are incomplete. Blanks stay blank."""
    values = dict(data.values)
    for column, draws in finals.items():
        periods, medians = data.periods(column), draws.median(["chain", "draw"], skipna=False)
        each = at_points(medians, data, column, values[column] / periods)
        values[column] = each * periods
    return replace(data, values=values)


def completeness(tree: xr.DataTree, data: Dataset, column: str) -> dict[str, Floats]:
    """(series, times): the `share` of each value that is in, and the `doubt` about that share's log."""
    settled = {"share": 1.0, "doubt": 0.0}
    if not final_draws(tree, [column]):
        return {name: np.full(data.values[column].shape, x) for name, x in settled.items()}
    group = tree[NOWCAST].to_dataset()
    return {
        name: at_points(group[tree_name(f"{column}_{name}")], data, column, x) for name, x in settled.items()
    }


def own_nowcast(joined: xr.Dataset | None, series: str) -> dict[str, xr.Dataset]:
    """One series' group, if it has one, from those of fits that were saved side by side."""
    if joined is None or series not in joined.get_index(SERIES):
        return {}
    own = joined.sel({SERIES: series}, drop=True)
    own = own.drop_vars([name for name in own.data_vars if own[name].isnull().all()])
    drawn = [name for name in own.data_vars if "draw" in own[name].dims]
    return {NOWCAST: own.dropna(TIME, how="all").dropna("draw", how="all", subset=drawn)}
