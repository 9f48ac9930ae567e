"""The data, the fit and the forecast, a panel for each column and series."""

import math
from collections.abc import Sequence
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


def plot_forecast(
    fitted: xr.DataTree,
    predictions: xr.Dataset,
    columns: Sequence[str],
    converged: bool,
    ax: Axes | Sequence[Axes] | None = None,
) -> Any:
    names = predictions[SERIES].to_numpy().tolist() if SERIES in predictions.dims else [None]
    panels = [(column, series) for series in names for column in columns]
    shown = panels[:MOST_PANELS]
    axes = _new_axes(len(shown)) if ax is None else np.ravel(np.array(ax, dtype=object))
    if len(axes) < len(shown):
        raise InputError(f"This forecast has {len(shown)} panels. Pass as many axes, or none.")
    past = {TIME: slice(-max(_LEAST_PAST, _PAST_PER_STEP * predictions.sizes[TIME]), None)}
    for panel, (column, series) in zip(axes, shown, strict=False):
        chosen = {} if series is None else {SERIES: series}
        seen, replicated = (
            fitted[group].to_dataset()[tree_name(column)].sel(chosen).isel(past)
            for group in ("observed_data", "posterior_predictive")
        )
        if replicated.sizes["draw"] == 1:
            replicated = fitted["posterior"].to_dataset()[tree_name(f"{column}_mean")].sel(chosen).isel(past)
        _panel(panel, seen, replicated, predictions[tree_name(column)].sel(chosen))
        panel.set_ylabel(column, parse_math=False)
        panel.set_title(series or "", parse_math=False)
    axes[0].legend(frameon=False, fontsize="small", ncols=2, loc="best")
    remarks = ["NOT CONVERGED: do not rely on these bands"] * (not converged)
    remarks += [f"The first {len(shown)} of {len(panels)} panels"] * (len(shown) < len(panels))
    if remarks:
        axes[0].set_title(". ".join(remarks), loc="left", color="#D55E00", fontsize="medium")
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
