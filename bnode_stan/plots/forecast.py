"""The data, the fit and the forecast, a panel for each column and series."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.draws.netcdf import tree_name
from bnode_stan.draws.summary import quantiles
from bnode_stan.draws.verdict import Verdict
from bnode_stan.plots.style import (
    BAND_LEVELS,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RED,
    GivenAxes,
    bands,
    panels,
    time_axis,
)
from bnode_stan.wording import moment

_PAST_PER_STEP, _LEAST_PAST = 8, 100  # how much history is shown, so that the forecast stays legible


@dataclass(frozen=True)
class Panel:
    """`discounted` is the part of `seen` that the verdict names. The pretrained forecaster has nothing `fitted`."""

    title: str
    label: str
    seen: xr.DataArray
    fitted: xr.DataArray | None
    future: xr.DataArray
    discounted: xr.DataArray
    warning: str
    nowcast: xr.DataArray | None = None


def forecast_panels(
    tree: xr.DataTree,
    periods: xr.Dataset,
    predictions: xr.Dataset,
    columns: Sequence[str],
    verdict: Verdict,
    title: str,
) -> list[Panel]:
    """A count that covers several `periods` is divided by them, so that it lies on the forecast's scale."""
    past = {TIME: slice(-max(_LEAST_PAST, _PAST_PER_STEP * predictions.sizes[TIME]), None)}
    found = []
    for series in predictions[SERIES].to_numpy().tolist() if SERIES in predictions.dims else [None]:
        chosen = {} if series is None else {SERIES: series}
        for column in columns:
            name, own = tree_name(column), verdict.on(column, series or "")
            seen, covered = (x[name].sel(chosen).isel(past) for x in (tree["observed_data"].dataset, periods))
            fitted = _fitted(tree, name)
            fitted = None if fitted is None else fitted.sel(chosen).isel(past) / covered
            named = {(finding.time, finding.value) for finding in own.findings}
            ringed = [
                cell in named for cell in zip(map(moment, seen.get_index(TIME)), seen.to_numpy(), strict=True)
            ]
            label = f"{column}\n(longer counts divided by their periods)" if (covered > 1).any() else column
            seen, future = seen / covered, predictions[name].sel(chosen)
            late = tree["nowcast"].to_dataset().get(name) if "nowcast" in tree.children else None
            late = None if late is None else late.sel(chosen).isel(past)
            found.append(Panel(series or title, label, seen, fitted, future, seen[ringed], own.warning, late))
    return found


def _fitted(tree: xr.DataTree, name: str) -> xr.DataArray | None:
    if "posterior_predictive" not in tree.children:
        return None
    replicates = tree["posterior_predictive"].to_dataset()[name]
    # One replicate has no bands.
    return replicates if replicates.sizes["draw"] > 1 else tree["posterior"].to_dataset()[f"{name}_mean"]


def plot_panels(shown: list[Panel], ax: GivenAxes = None) -> Any:
    with panels(len(shown), ax) as axes:
        for place, panel in zip(axes, shown, strict=False):
            _panel(place, panel)
            if (ringed := panel.discounted).size:
                label = "Unexpected" if panel.fitted is None else "Discounted"
                place.plot(ringed[TIME], ringed, "o", color=RED, fillstyle="none", markersize=9, label=label)
            place.set_ylabel(panel.label, parse_math=False)
            place.set_title(panel.title, parse_math=False, x=0, ha="left")  # which leaves room for a warning
            place.set_title(panel.warning, loc="right", color=RED, fontsize="medium")
    return axes[0] if len(shown) == 1 else axes


def _panel(ax: Axes, panel: Panel) -> None:
    seen, replicated, future = panel.seen, panel.fitted, panel.future
    times = seen[TIME].to_numpy()
    ax.plot(times, seen, "o", color="black", markersize=3.5 if len(times) < 60 else 2, label="Data", zorder=5)
    ahead = quantiles(future, BAND_LEVELS)
    if replicated is None:
        ax.plot(times, seen, color=GREY, linewidth=0.8)
        fit = np.tile(seen, (len(BAND_LEVELS), 1))
    else:
        fit = quantiles(replicated, BAND_LEVELS)
        bands(ax, times, fit, BLUE, "Fit", labelled=False)
    if panel.nowcast is not None:
        fit = quantiles(panel.nowcast, BAND_LEVELS)
        bands(ax, panel.nowcast[TIME], fit, BLUE if replicated is None else GREEN, "Nowcast", labelled=False)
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
