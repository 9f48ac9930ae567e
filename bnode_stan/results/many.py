"""Fits and forecasts of many series, each of which was fitted by itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.data.frame import SERIES, TIME, split_series
from bnode_stan.draws.diagnostics import Diagnostics, worst_of
from bnode_stan.draws.likelihoods import with_blanks, without_blanks
from bnode_stan.draws.netcdf import save_tree
from bnode_stan.draws.summary import LEVELS
from bnode_stan.draws.verdict import Verdict
from bnode_stan.plots import pages
from bnode_stan.results import datasets
from bnode_stan.results.fit import Fit
from bnode_stan.results.forecast import Forecast
from bnode_stan.results.forecaster_fit import ForecasterFit
from bnode_stan.results.late_reports import NOWCAST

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
OVER_THE_DATA = (
    "posterior",
    "posterior_predictive",
    "log_likelihood",
    "observed_data",
    "prior",
    "prior_predictive",
)
_JOINED = (*dict.fromkeys(OVER_THE_DATA + _FROM_THE_POSTERIOR), "predictions")


def thinned(one: Fit, draws: int) -> Fit:
    """All series need the same number of draws to share their arrays."""
    groups = {
        name: one.tree[name].to_dataset()
        for name in (*_JOINED, NOWCAST, "constant_data")
        if name in one.tree.children
    }
    groups |= {name: _fewer(group, draws) for name, group in groups.items() if name in _FROM_THE_POSTERIOR}
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = one.tree.attrs
    return replace(one, tree=tree)


def _fewer(group: xr.Dataset, draws: int) -> xr.Dataset:
    kept = np.linspace(0, group.sizes["draw"] - 1, draws).round().astype(int)
    return group.isel(draw=kept).assign_coords(draw=np.arange(draws))


def padded(tree: xr.DataTree, group: str) -> xr.Dataset:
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


def unpadded(groups: dict[str, xr.Dataset]) -> xr.DataTree:
    return xr.DataTree.from_dict(groups | {"log_likelihood": without_blanks(groups["log_likelihood"])})


def _side_by_side(groups: dict[str, dict[str, xr.Dataset]]) -> dict[str, xr.Dataset]:
    """Each group, from the series that have it."""
    return {
        name: xr.concat(
            parts.values(), xr.DataArray(list(parts), dims=SERIES), data_vars="all", join="outer"
        ).transpose(..., SERIES)
        for name, parts in groups.items()
    }


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The tables under one another, sorted by time, with their series named."""
    for name, table in tables.items():
        table.insert(1, SERIES, name)
    return pd.concat(tables.values()).sort_values(TIME, kind="stable", ignore_index=True)


class _Judged:
    series: Mapping[str, Fit | ForecasterFit | Forecast]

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
    """A fit for each series. It is used, saved and loaded like one."""

    series: Mapping[str, Fit | ForecasterFit]

    def _repr_html_(self) -> str:
        return pages.judgement(self.verdict) + pages.table(self.summary().reset_index())

    @property
    def frame(self) -> pd.DataFrame:
        return _stacked({name: one.frame.copy() for name, one in self.series.items()})

    @property
    def tree(self) -> xr.DataTree:
        """Every variable has a last dimension for the series, and is NaN where a series has no such value."""
        first, table = next(iter(self.series.values())), {"constant_data": datasets.frame_dataset(self.frame)}
        if isinstance(first, ForecasterFit):
            parts = {
                name: {
                    series: one.tree[name].to_dataset()
                    for series, one in self.series.items()
                    if name in one.tree
                }
                for name in sorted(
                    {name for one in self.series.values() for name in one.tree.children} - set(table)
                )
            }
            tree = xr.DataTree.from_dict(table | _side_by_side(parts))
        else:
            tree = unpadded(table | _side_by_side(self._groups_of_models()))
        tree.attrs = first.tree.attrs | {
            "converged": int(self.diagnostics.converged),
            "verdict": self.verdict.state,
        }
        return tree

    def _groups_of_models(self) -> dict[str, dict[str, xr.Dataset]]:
        fits, groups = self.series.values(), {}
        for name in (name for name in _JOINED if all(name in one.tree.children for one in fits)):
            parts = _lined_up([padded(one.tree, name) for one in fits])
            if name == "predictions":  # which may come from all of a series' draws
                parts = [_fewer(part, min(x.sizes["draw"] for x in parts)) for part in parts]
            groups[name] = dict(zip(self.series, parts, strict=True))
        late = {name: x.tree[NOWCAST].to_dataset() for name, x in self.series.items() if NOWCAST in x.tree}
        return groups | ({NOWCAST: late} if late else {})

    def summary(self) -> pd.DataFrame:
        return pd.concat({name: one.summary() for name, one in self.series.items()}, names=[SERIES])

    def nowcast(self, levels: Sequence[float] = LEVELS) -> pd.DataFrame | None:
        """The quantiles of each series' nowcast, or None if no series has one."""
        tables = {name: one.nowcast(levels) for name, one in self.series.items()}
        found = {name: table for name, table in tables.items() if table is not None}
        return _stacked(found) if found else None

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


AnyFit = Fit | ForecasterFit | Fits
