"""The data, the fit and the forecast, a panel for each column and series."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.data.wording import moment
from bnode_stan.plots.style import BAND_LEVELS, BLUE, GREY, ORANGE, RED, GivenAxes, bands, panels, time_axis
from bnode_stan.results.names import tree_name
from bnode_stan.results.summary import quantiles
from bnode_stan.results.verdict import Verdict

_PAST_PER_STEP, _LEAST_PAST = 15, 100  # how much history is shown, so that the forecast stays legible


@dataclass(frozen=True)
class Panel:
    title: str
    column: str
    seen: xr.DataArray
    fitted: xr.DataArray
    future: xr.DataArray
    verdict: Verdict


def forecast_panels(
    tree: xr.DataTree, predictions: xr.Dataset, columns: Sequence[str], verdict: Verdict, title: str
) -> list[Panel]:
    past = {TIME: slice(-max(_LEAST_PAST, _PAST_PER_STEP * predictions.sizes[TIME]), None)}
    found = []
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
            future = predictions[name].sel(chosen)
            found.append(
                Panel(series or title, column, seen, fitted, future, verdict.on(column, series or ""))
            )
    return found


def plot_panels(shown: list[Panel], ax: GivenAxes = None) -> Any:
    with panels(len(shown), ax) as axes:
        for place, panel in zip(axes, shown, strict=False):
            _panel(place, panel.seen, panel.fitted, panel.future)
            _ring_discounted(place, panel)
            place.set_ylabel(panel.column, parse_math=False)
            place.set_title(panel.title, parse_math=False, x=0, ha="left")  # which leaves room for a warning
            place.set_title(panel.verdict.warning, loc="right", color=RED, fontsize="medium")
    return axes[0] if len(shown) == 1 else axes


def _ring_discounted(ax: Axes, panel: Panel) -> None:
    named = {finding.time for finding in panel.verdict.findings}
    chosen = panel.seen[[moment(time) in named for time in panel.seen.get_index(TIME)]]
    if chosen.size:
        ax.plot(
            chosen[TIME], chosen, "o", color=RED, markerfacecolor="none", markersize=9, label="Discounted"
        )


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
