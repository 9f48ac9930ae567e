"""Many series, each with a fit of its own."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.data.table import read_table
from bnode_stan.errors import InputError
from bnode_stan.fitting import trees
from bnode_stan.fitting.binding import bind, roles_in, settled, tidy
from bnode_stan.fitting.executors import run_all
from bnode_stan.fitting.model import Model
from bnode_stan.fitting.result import Fit, Forecast, restored
from bnode_stan.fitting.run import fit
from bnode_stan.results import pages
from bnode_stan.results.diagnostics import Diagnostics, worst_of
from bnode_stan.results.levels import LEVELS
from bnode_stan.results.likelihoods import with_blanks, without_blanks
from bnode_stan.results.storage import save_tree
from bnode_stan.results.verdict import Verdict

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FROM_THE_POSTERIOR = (
    "posterior",
    "posterior_predictive",
    "log_likelihood",
    "log_prior",
    "sample_stats",
    "last",
)
_OVER_THE_DATA = (
    "posterior",
    "posterior_predictive",
    "log_likelihood",
    "observed_data",
    "prior",
    "prior_predictive",
)
_JOINED = (*dict.fromkeys(_OVER_THE_DATA + _FROM_THE_POSTERIOR), "predictions")


def split_series(frame: pd.DataFrame) -> dict[str, pd.DataFrame]:
    if SERIES not in frame:
        raise InputError(
            "The data hold one series, so there is nothing to fit apart. Name a column with --by."
        )
    return {str(name): rows.drop(columns=SERIES) for name, rows in frame.groupby(SERIES, sort=False)}


def fit_apart(
    model: Model,
    frame: pd.DataFrame,
    *,
    executor: Executor | str | None = None,
    cores: int | None = None,
    progress: bool = True,
    **options: Any,
) -> "Fits":
    """Fit each series by itself, on local processes, an executor, or a Dask scheduler's address.

    The options are those of `fit`.
    """
    frames = split_series(read_table(frame, **roles_in(model)))
    for name, rows in frames.items():
        try:
            recent = tidy(model, rows)
            bind(settled(model, recent), recent)
        except InputError as error:
            raise InputError(f'In the series "{name}": {error}') from None
    folder = options.pop("checkpoints", None)
    tasks = [
        (model, rows, options | {"checkpoints": folder and Path(folder) / str(index)})
        for index, rows in enumerate(frames.values())
    ]
    done = dict(run_all(_fit_one, tasks, executor, cores, progress))
    fewest = min(one.diagnostics.draws for one in done.values())
    return Fits({name: _thinned(done[index], fewest) for index, name in enumerate(frames)})


def _fit_one(model: Model, frame: pd.DataFrame, options: dict[str, Any]) -> Fit:
    return fit(model, frame, cores=1, progress=False, **options)


def _thinned(one: Fit, draws: int) -> Fit:
    """All series need the same number of draws to share their arrays."""
    groups = {
        name: one.tree[name].to_dataset() for name in (*_JOINED, "constant_data") if name in one.tree.children
    }
    groups |= {name: _fewer(group, draws) for name, group in groups.items() if name in _FROM_THE_POSTERIOR}
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = one.tree.attrs
    return replace(one, tree=tree)


def _fewer(group: xr.Dataset, draws: int) -> xr.Dataset:
    kept = np.linspace(0, group.sizes["draw"] - 1, draws).round().astype(int)
    return group.isel(draw=kept).assign_coords(draw=np.arange(draws))


def _padded(tree: xr.DataTree, group: str) -> xr.Dataset:
    """The group with its blanks in place, so that series line up."""
    return with_blanks(tree) if group == "log_likelihood" else tree[group].to_dataset()


def _lined_up(parts: list[xr.Dataset]) -> list[xr.Dataset]:
    """The groups over the same times, in which a time comes as often as any series has replicates at it."""
    if TIME not in parts[0].dims or all(part.get_index(TIME).is_unique for part in parts):
        return parts
    times = [part.get_index(TIME).to_series() for part in parts]
    keys = [pd.MultiIndex.from_arrays([own, own.groupby(level=0).cumcount()]) for own in times]
    every = keys[0].append(keys[1:]).unique().sort_values()
    return [
        part.assign_coords({TIME: every.get_indexer(own)})
        .reindex({TIME: range(len(every))})
        .assign_coords({TIME: every.get_level_values(0).to_numpy()})
        for part, own in zip(parts, keys, strict=True)
    ]


def _unpadded(groups: dict[str, xr.Dataset]) -> xr.DataTree:
    return xr.DataTree.from_dict(groups | {"log_likelihood": without_blanks(groups["log_likelihood"])})


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The tables under one another, sorted by time, with their series named."""
    for name, table in tables.items():
        table.insert(1, SERIES, name)
    return pd.concat(tables.values()).sort_values(TIME, kind="stable", ignore_index=True)


class _Judged:
    series: Mapping[str, Fit | Forecast]

    @property
    def verdict(self) -> Verdict:
        return Verdict.of_series({name: one.verdict for name, one in self.series.items()})

    @property
    def diagnostics(self) -> Diagnostics:
        return worst_of({name: one.diagnostics for name, one in self.series.items()})


@dataclass(frozen=True)
class Forecasts(_Judged):
    """A `Forecast` for each series."""

    series: dict[str, Forecast]

    def quantiles(self, levels: Sequence[float] = LEVELS) -> pd.DataFrame:
        return _stacked({name: one.quantiles(levels) for name, one in self.series.items()})

    def plot(self, ax: "Sequence[Axes] | None" = None) -> Any:
        from bnode_stan.plots.forecast import plot_panels

        return plot_panels([panel for name, one in self.series.items() for panel in one.panels(name)], ax)


@dataclass(frozen=True, eq=False)
class Fits(_Judged):
    """A `Fit` for each series. It is used, saved and loaded like one."""

    series: dict[str, Fit]

    def _repr_html_(self) -> str:
        return pages.judgement(self.verdict) + pages.table(self.summary().reset_index())

    @property
    def frame(self) -> pd.DataFrame:
        return _stacked({name: one.frame.copy() for name, one in self.series.items()})

    @property
    def tree(self) -> xr.DataTree:
        """Every variable has a last dimension for the series, and is NaN where a series has no such value."""
        fits, names = list(self.series.values()), xr.DataArray(list(self.series), dims=SERIES)
        groups = {"constant_data": trees.frame_dataset(self.frame)}
        for name in (name for name in _JOINED if all(name in one.tree.children for one in fits)):
            parts = _lined_up([_padded(one.tree, name) for one in fits])
            if name == "predictions":  # which may come from all of a series' draws
                parts = [_fewer(part, min(x.sizes["draw"] for x in parts)) for part in parts]
            groups[name] = xr.concat(parts, names, data_vars="all", join="outer").transpose(..., SERIES)
        tree = _unpadded(groups)
        tree.attrs = fits[0].tree.attrs | {
            "converged": int(self.diagnostics.converged),
            "verdict": self.verdict.state,
        }
        return tree

    def summary(self) -> pd.DataFrame:
        return pd.concat({name: one.summary() for name, one in self.series.items()}, names=[SERIES])

    def forecast(
        self, horizon: int, covariates: pd.DataFrame | None = None, seed: int | None = None
    ) -> Forecasts:
        """Each series goes on from its own last observation."""
        own = split_series(covariates) if covariates is not None and SERIES in covariates else None
        return Forecasts(
            {
                name: one.forecast(horizon, covariates if own is None else own.get(name), seed)
                for name, one in self.series.items()
            }
        )

    def save(self, path: str | Path) -> None:
        record = {"apart": {name: one.record() for name, one in self.series.items()}}
        save_tree(self.tree, "fit", record, Path(path))


def restored_apart(tree: xr.DataTree, records: dict[str, Any]) -> Fits:
    frames = split_series(trees.dataset_frame(tree["constant_data"].to_dataset()))
    fits, joined = {}, {group: _padded(tree, group) for group in tree.children if group != "constant_data"}
    for name, record in records.items():
        groups = {"constant_data": trees.frame_dataset(frames[name])}
        for group, whole in joined.items():
            own = whole.sel({SERIES: name}, drop=True)
            groups[group] = own.drop_vars([key for key in own.data_vars if own[key].isnull().all()])
        for clock, sharing in (("posterior", _OVER_THE_DATA), ("predictions", ("predictions",))):
            if clock in groups:
                timed = [x.notnull() for x in groups[clock].data_vars.values() if TIME in x.dims]
                held = np.any([x.any([dim for dim in x.dims if dim != TIME]) for x in timed], axis=0)
                groups |= {group: groups[group].isel({TIME: held}) for group in sharing if group in groups}
        own_tree = _unpadded(groups)
        fits[name] = one = restored(own_tree, record)
        own_tree.attrs = tree.attrs | {
            "converged": int(one.diagnostics.converged),
            "verdict": one.verdict.state,
        }
    return Fits(fits)
