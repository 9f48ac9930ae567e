"""Bands over time: of derived quantities, and of forecasts under scenarios."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bnode_stan.data.frame import TIME
from bnode_stan.draws.summary import by_series, quantiles, split_by_series
from bnode_stan.plots.style import (
    BAND_LEVELS,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PALETTE,
    GivenAxes,
    bands,
    panels,
    time_axis,
)


def over_time(ax: Axes, name: str, drawn: xr.DataArray) -> None:
    bands(ax, drawn[TIME], quantiles(drawn.expand_dims("chain"), BAND_LEVELS), BLUE, "Median")
    ax.set_ylabel(name, parse_math=False)
    time_axis(ax, drawn[TIME])


def plot_curves(draws: Mapping[str, xr.DataArray], last_seen: Any, ax: GivenAxes = None) -> Any:
    shown = [(name, *each) for name, drawn in draws.items() for each in split_by_series(drawn).items()]
    with panels(len(shown), ax) as axes:
        for place, (name, series, drawn) in zip(axes, shown, strict=False):
            over_time(place, name, drawn)
            place.set_title(series, parse_math=False)
            if drawn[TIME][-1] > last_seen:
                place.axvline(last_seen, color=GREY, linestyle=":", linewidth=1)
    return axes[0] if len(shown) == 1 else axes


def plot_scenarios(
    seen: xr.Dataset, draws: Mapping[str, xr.Dataset], columns: Sequence[str], ax: GivenAxes = None
) -> Any:
    shown = [(column, *each) for column in columns for each in by_series(seen, column).items()]
    with panels(len(shown), ax) as axes:
        for place, (column, series, data) in zip(axes, shown, strict=False):
            place.plot(data[TIME], data, "o", color="black", markersize=3, label="Data")
            for (name, group), colour in zip(draws.items(), cycle(PALETTE)):
                drawn = by_series(group, column)[series]
                low, median, high = quantiles(drawn, (0.1, 0.5, 0.9))
                place.plot(drawn[TIME], median, ".-", color=colour, label=f"{name}, 80%".replace("$", r"\$"))
                place.fill_between(drawn[TIME], low, high, color=colour, alpha=0.2, linewidth=0)
            place.set_ylabel(column, parse_math=False)
            place.set_title(series, parse_math=False)
            time_axis(place, data[TIME])
    return axes[0] if len(shown) == 1 else axes


def plot_rates(draws: Mapping[str, xr.Dataset], ax: GivenAxes = None) -> Any:
    """R_t, or else the growth rate, coloured by what each day's estimate rests on."""
    parts = {
        "data": (BLUE, "From the data"),
        "partial": (GREEN, "Mostly not yet seen"),
        "forecast": (ORANGE, "Forecast"),
    }
    with panels(len(draws), ax) as axes:
        for place, (series, own) in zip(axes, draws.items(), strict=False):
            name, label, steady = (
                ("rt", "R_t", 1) if "rt" in own else ("growth_rate", "Growth rate in a day", 0)
            )
            found = quantiles(own[name], BAND_LEVELS)
            for basis, (colour, words) in parts.items():
                if len(days := np.flatnonzero(own["basis"] == basis)):
                    shown = slice(max(days[0] - 1, 0), days[-1] + 1)
                    bands(place, own[TIME][shown], found[:, shown], colour, words, labelled=basis == "data")
            place.axhline(steady, color="black", linewidth=0.8)
            place.set_ylabel(label)
            place.set_title(series, parse_math=False)
            time_axis(place, own[TIME])
    return axes[0] if len(draws) == 1 else axes
