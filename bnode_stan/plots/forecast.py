"""The data, the fit and the forecast, a panel for each column and series."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.errors import InputError
from bnode_stan.plots.style import BAND_LEVELS, BLUE, GREY, ORANGE, bands, time_axis
from bnode_stan.results.names import tree_name
from bnode_stan.results.summary import quantiles

MOST_PANELS = 60
_PAST_PER_STEP, _LEAST_PAST = 15, 100  # how much history is shown, so that the forecast stays legible


@dataclass(frozen=True)
class Panel:
    title: str
    column: str
    seen: xr.DataArray
    fitted: xr.DataArray
    future: xr.DataArray
    converged: bool


def forecast_panels(
    tree: xr.DataTree, predictions: xr.Dataset, columns: Sequence[str], converged: bool, title: str
) -> list[Panel]:
    past = {TIME: slice(-max(_LEAST_PAST, _PAST_PER_STEP * predictions.sizes[TIME]), None)}
    panels = []
    for series in predictions[SERIES].to_numpy().tolist() if SERIES in predictions.dims else [None]:
        chosen = {} if series is None else {SERIES: series}
        for column in columns:
            name = tree_name(column)
            fitted = tree["posterior_predictive"].to_dataset()[name]
            if fitted.sizes["draw"] == 1:  # one replicate has no bands
                fitted = tree["posterior"].to_dataset()[f"{name}_mean"]
            seen, fitted = (
                x.sel(chosen).isel(past) for x in (tree["observed_data"].to_dataset()[name], fitted)
            )
            panels.append(
                Panel(series or title, column, seen, fitted, predictions[name].sel(chosen), converged)
            )
    return panels


def plot_panels(panels: list[Panel], ax: Axes | Sequence[Axes] | None = None) -> Any:
    shown = panels[:MOST_PANELS]
    axes = _new_axes(len(shown)) if ax is None else np.ravel(np.array(ax, dtype=object))
    if len(axes) < len(shown):
        raise InputError(f"This forecast has {len(shown)} panels. Pass as many axes, or none.")
    for place, panel in zip(axes, shown, strict=False):
        _panel(place, panel.seen, panel.fitted, panel.future)
        place.set_ylabel(panel.column, parse_math=False)
        place.set_title(panel.title, parse_math=False)
        if not panel.converged:
            place.set_title("NOT CONVERGED", loc="right", color="#D55E00", fontsize="medium")
    axes[0].legend(frameon=False, fontsize="small", ncols=2, loc="best")
    if len(shown) < len(panels):
        axes[0].figure.suptitle(f"The first {len(shown)} of {len(panels)} panels")
    return axes[0] if len(shown) == 1 else axes


def _new_axes(count: int) -> Any:
    from matplotlib import pyplot

    across = 1 if count < 4 else math.ceil(math.sqrt(count / 1.5))
    down = math.ceil(count / across)
    size = (9, 1.5 + 3 * down) if across == 1 else (4.5 * across, 2.8 * down)
    figure = pyplot.figure(figsize=size, layout="constrained")
    return np.array([figure.add_subplot(down, across, place + 1) for place in range(count)])


def _panel(ax: Axes, seen: xr.DataArray, replicated: xr.DataArray, future: xr.DataArray) -> None:
    times = seen[TIME].to_numpy()
    ax.plot(times, seen, "o", color="black", markersize=3.5 if len(times) < 60 else 2, label="Data", zorder=5)
    fit, ahead = quantiles(replicated, BAND_LEVELS), quantiles(future, BAND_LEVELS)
    bands(ax, times, fit, BLUE, "Fit", labelled=False)
    # The forecast's bands start from the fit's last ones, so that a single step is visible too.
    bands(ax, np.append(times[-1], future[TIME]), np.hstack([fit[:, -1:], ahead]), ORANGE, "Forecast")
    ax.axvline(times[-1], color=GREY, linestyle=":", linewidth=1)
    # A far tail would flatten everything else.
    body = np.concatenate([seen.to_numpy(), fit[-2], ahead[-2]])
    top = np.abs(body[np.isfinite(body)]).max(initial=0)
    low, high = ax.get_ylim()
    if 0 < 2.5 * top < max(high, -low):
        ax.set_ylim(max(low, -2.5 * top) if ahead.min() < 0 else -0.05 * top, min(high, 2.5 * top))
    time_axis(ax, times)
