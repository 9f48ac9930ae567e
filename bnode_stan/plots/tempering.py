"""Figures of a tempered run: how well its rungs communicated, and the posterior on each."""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.plots.style import BLUE, GREY, ORANGE, time_axis

_MOST_RUNGS, _MOST_COLUMNS, _MOST_PARAMETERS = 8, 2, 5


def plot_tempering(ladder: xr.Dataset) -> Figure:
    """Swap rates, the barrier and round trips side by side."""
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    for column, panel in enumerate([plot_swap_rates, plot_barrier, plot_round_trips], start=1):
        panel(ladder, ax=figure.add_subplot(1, 3, column))
    if "log_evidence" in ladder:
        evidence, error = float(ladder["log_evidence"]), float(ladder["log_evidence_error"])
        figure.suptitle(f"Log evidence {evidence:.2f} ± {error:.2g}")
    return figure


def plot_swap_rates(ladder: xr.Dataset, ax: Axes | None = None) -> Axes:
    """A rate near 0 is a gap that states cannot cross."""
    ax = ax or plt.subplots()[1]
    rungs = ladder["rung"].to_numpy()
    ax.plot(rungs[:-1] + 0.5, ladder["swap_rate"][:-1], "o-", color=BLUE, label="Swaps between rungs")
    ax.plot(rungs, ladder["acceptance_rate"], "s--", color=ORANGE, label="Moves within a rung")
    ax.set(xlabel="Rung (1 is the target)", ylabel="Acceptance rate", ylim=(-0.02, 1.02))
    ax.set_title(f"{len(rungs)} rungs")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return ax


def plot_barrier(ladder: xr.Dataset, ax: Axes | None = None) -> Axes:
    """The barrier climbed from the hottest rung. It is steep where the distribution changes fast."""
    ax = ax or plt.subplots()[1]
    name, label = ("power", "Power β") if "power" in ladder else ("penalty", "Penalty λ")
    levels = ladder[name].to_numpy()
    climbed = np.append(np.cumsum(1 - ladder["swap_rate"].to_numpy()[-2::-1])[::-1], 0)
    if np.isinf(levels[0]):
        ax.axhline(climbed[0], color=BLUE, linestyle=":", label="The exact posterior")
        ax.legend(frameon=False, loc="lower right")
    ax.plot(levels, climbed, "o-", color=BLUE, clip_on=False)
    if levels[-1] > 0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(levels[-2])))
        ax.set_xlim(0, 1)
    ax.set(xlabel=label, ylabel="Summed rate of rejected swaps", title=f"Barrier {climbed[0]:.1f}")
    return ax


def plot_round_trips(ladder: xr.Dataset, ax: Axes | None = None) -> Axes:
    """A line for each chain, which rises steadily in a sound run."""
    ax = ax or plt.subplots()[1]
    trips = ladder["round_trips"].to_numpy().cumsum(axis=1)
    ax.plot(np.arange(1, trips.shape[1] + 1), trips.T, color=BLUE, alpha=0.7, drawstyle="steps-post")
    ax.set(xlabel="Draw", ylabel="Round trips of each chain", title=f"{trips[:, -1].sum():.0f} round trips")
    ax.set_ylim(top=max(1, 1.05 * trips.max()))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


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
