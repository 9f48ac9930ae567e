"""Figures that check a model: simulated data, priors against posteriors, and calibration."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import TIME
from bnode_stan.draws.summary import by_series, quantiles
from bnode_stan.plots.style import BAND_LEVELS, BLUE, GREY, ORANGE, GivenAxes, bands, panels, time_axis

_BINS = 10


def plot_predictive(
    seen: xr.Dataset, draws: xr.Dataset, columns: Sequence[str], source: str, ax: GivenAxes = None
) -> Any:
    """For each column, the data on the draws' bands, and beside it each datum's level among the draws."""
    shown = [(column, *each) for column in columns for each in by_series(seen, column).items()]
    with panels(2 * len(shown), ax, across=2) as axes:
        for left, right, (column, series, data) in zip(axes[::2], axes[1::2], shown, strict=False):
            drawn, times = by_series(draws, column)[series], data[TIME].to_numpy()
            found = quantiles(drawn, BAND_LEVELS)
            left.plot(times, data, "o", color="black", markersize=3, label="Data", zorder=5)
            bands(left, times, found, BLUE, source.capitalize())
            if found[-1].max() > 30 * float(np.abs(data).max()) > 0:
                left.set_yscale("symlog", linthresh=float(np.abs(data[np.abs(data) > 0]).min()))
            left.set_ylabel(column, parse_math=False)
            left.set_title(series, parse_math=False)
            level = (0.5 + 0.5 * np.sign(data.to_numpy() - drawn.to_numpy())).mean(axis=(0, 1))
            right.axhspan(0.025, 0.975, color=BLUE, alpha=0.14, linewidth=0)
            right.plot(times, level, "o", color="black", markersize=3)
            right.set(ylim=(-0.03, 1.03), ylabel="Share of draws below the data")
            for place in (left, right):
                time_axis(place, times)
    return axes


def plot_updating(prior: Mapping[str, Floats], posterior: Mapping[str, Floats], ax: GivenAxes = None) -> Any:
    with panels(len(posterior), ax, across=3) as axes:
        for place, (name, after) in zip(axes, posterior.items(), strict=False):
            both = {"Prior": (prior.get(name), GREY), "Posterior": (after, ORANGE)}
            ends = np.array([np.quantile(x, [0.005, 0.995]) for x, _ in both.values() if x is not None])
            logged = ends.min() > 0 and ends.max() > 30 * ends.min()
            for label, (values, colour) in both.items():
                if values is not None:
                    scaled = np.log(values.clip(1e-300)) if logged else values
                    heights, edges = np.histogram(scaled, 40, tuple(np.quantile(scaled, [0.002, 0.998])))
                    edges = np.exp(edges) if logged else edges
                    place.stairs(
                        heights / heights.max(), edges, fill=True, color=colour, alpha=0.55, label=label
                    )
            place.set(xscale="log" if logged else "linear", yticks=[])
            place.set_xlabel(name, parse_math=False)
            place.spines[["top", "right", "left"]].set_visible(False)
    return axes


def plot_calibration(replicates: pd.DataFrame, ax: GivenAxes = None) -> Any:
    """For each quantity, its ranks within a band for uniform ones, and its estimates against the truth."""
    from scipy.stats import binom

    groups = list(replicates.groupby("name", sort=False))
    with panels(2 * len(groups), ax, across=4) as axes:
        for left, right, (name, rows) in zip(axes[::2], axes[1::2], groups, strict=False):
            low, high = binom.interval(0.99, len(rows), 1 / _BINS)
            left.axhspan(low, high, color=GREY, alpha=0.25, linewidth=0, label="99% if uniform")
            left.hist(rows["rank"], _BINS, range=(0, 1), color=BLUE, rwidth=0.9)
            left.set_xlabel(f"Rank of {name}", parse_math=False)
            right.vlines(rows["truth"], rows["q5"], rows["q95"], color=BLUE, alpha=0.4, linewidth=1)
            right.plot(rows["truth"], rows["q50"], ".", color=BLUE, markersize=3)
            right.axline((rows["truth"].iloc[0],) * 2, slope=1, color="black", linewidth=0.8)
            right.set_xlabel(f"True {name}", parse_math=False)
            right.set_ylabel("Median, 90%")
    return axes
