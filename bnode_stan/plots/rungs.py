"""The posterior on each rung of a tempered run, beside its smooth of the data if it has one."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.plots.style import BLUE, GREY, ORANGE, time_axis

_MOST_RUNGS, _MOST_COLUMNS, _MOST_PARAMETERS = 8, 2, 5


def plot_rungs(tree: xr.DataTree) -> Figure:
    """A row for each of up to eight rungs, the target's first. Of several series, the first is shown."""
    ladder = tree["tempering"].to_dataset()
    draws = tree["rungs"].to_dataset() if "rungs" in tree.children else xr.Dataset()
    columns = list(tree["observed_data"].data_vars)[:_MOST_COLUMNS] if "smooths" in tree.children else []
    parameters = list(draws.data_vars)[:_MOST_PARAMETERS]
    rungs = np.unique(np.linspace(1, ladder.sizes["rung"], _MOST_RUNGS).round().astype(int))
    widths = [3.6] * len(columns) + [2.4] * len(parameters)
    figure = Figure(figsize=(1 + sum(widths), 0.8 + 1.15 * len(rungs)), layout="constrained")
    grid = figure.subplots(len(rungs), len(widths), sharex="col", squeeze=False, width_ratios=widths)
    name, symbol = ("power", "β") if "power" in ladder else ("penalty", "λ")
    for rung, row in zip(rungs, grid, strict=True):
        for column, ax in zip(columns, row, strict=False):
            _smooth(ax, tree, str(column), rung)
        for parameter, ax in zip(parameters, row[len(columns) :], strict=True):
            _histogram(ax, draws[parameter], rung)
        level = float(ladder[name].sel(rung=rung))
        row[0].set_ylabel("Exact" if np.isinf(level) else f"{symbol} = {level:.3g}")
    for title, ax in zip([*columns, *parameters], grid[0], strict=True):
        ax.set_title(str(title), parse_math=False)
    for ax in grid[:-1].flat:
        ax.set_xlabel("")
    return figure


def _smooth(ax: Axes, tree: xr.DataTree, column: str, rung: int) -> None:
    seen, mean = tree["observed_data"].to_dataset()[column], f"{column}_mean"
    smooths = tree["smooths"].to_dataset()
    if rung in smooths["rung"]:
        path = smooths[mean].sel(rung=rung)
    else:
        path = tree["posterior"].to_dataset()[mean].isel(chain=0, draw=-1)
    seen, path = (x.isel({SERIES: 0}, missing_dims="ignore") for x in (seen, path))
    ax.plot(seen[TIME], seen, ".", color=GREY, markersize=3 if seen.size < 100 else 1.5)
    ax.plot(path[TIME], path, color=ORANGE, linewidth=1.5)
    time_axis(ax, seen[TIME].to_numpy())


def _histogram(ax: Axes, draws: xr.DataArray, rung: int) -> None:
    """On one range for all rungs, and as tall as its panel."""
    first = draws.isel(dict.fromkeys(draws.dims[3:], 0))
    low, high = np.quantile(first, [0.003, 0.997])
    ax.hist(first.sel(rung=rung).to_numpy().ravel(), bins=100, range=(low, high), color=BLUE)
    ax.set_yticks([])
    ax.spines[["top", "right", "left"]].set_visible(False)
