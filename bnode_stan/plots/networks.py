"""Figures of what a network learned."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.draws.summary import split_by_series
from bnode_stan.plots.curves import over_time
from bnode_stan.plots.style import BAND_LEVELS, BLUE, GREY, ORANGE, GivenAxes, bands, panels


def plot_learned(
    along: Mapping[str, xr.DataArray],
    slices: Mapping[str, xr.DataArray],
    covered: Mapping[str, tuple[float, float]],
    ax: GivenAxes = None,
) -> Any:
    """A row for each output: against time in the first series, then against each input."""
    shown = [(output, label) for output in along for label in (None, *slices)]
    with panels(len(shown), ax, across=min(1 + len(slices), 5)) as axes:
        for place, (output, label) in zip(axes, shown, strict=False):
            if label is None:
                series, drawn = next(iter(split_by_series(along[output]).items()))
                over_time(place, output, drawn)
                place.set_title(series, parse_math=False)
                continue
            # The cells of a shared network come one after another, and all have the same slices.
            drawn = slices[label].isel(output=list(along).index(output) % slices[label].sizes["output"])
            bands(place, drawn["value"], np.quantile(drawn, BAND_LEVELS, axis=0), BLUE, "Median")
            for beyond in zip(drawn["value"].to_numpy()[[0, -1]], covered[label], strict=True):
                place.axvspan(*beyond, facecolor="none", edgecolor=GREY, hatch="//", alpha=0.4, linewidth=0)
            place.set_xlabel(f"{label} (hatched: no data)", parse_math=False)
            place.spines[["top", "right"]].set_visible(False)
    return axes


def plot_portrait(
    plane: Sequence[str], grid: Sequence[Floats], field: Floats, path: Floats, ax: GivenAxes = None
) -> Any:
    """From a field (2, draws, y, x) and a path (2, times, series)."""
    scaled = field / np.array([np.ptp(values) for values in grid])[:, None, None, None]
    directions = scaled / (np.linalg.norm(scaled, axis=0) + 1e-300)
    doubt = np.degrees(np.sqrt(2 * np.maximum(1 - np.linalg.norm(directions.mean(axis=1), axis=0), 0)))
    with panels(1, ax) as (place,):
        shading = place.pcolormesh(*grid, doubt, cmap="Greys", vmin=0, vmax=60, shading="gouraud")
        place.figure.colorbar(shading, ax=place, label="Spread of the direction over draws, in degrees")
        place.streamplot(*grid, *np.median(field, axis=1), color=BLUE, linewidth=0.8)
        place.plot(*path, ".-", color=ORANGE)[0].set_label("Fitted path")
        place.set_xlabel(plane[0], parse_math=False)
        place.set_ylabel(plane[1], parse_math=False)
    return place
