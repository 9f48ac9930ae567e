"""Every location's forecast on one page, to be looked over before it is submitted."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, DateFormatter
from matplotlib.figure import Figure

from bnode_stan.arrays import Floats
from bnode_stan.plots.style import BLUE

_WEEKS_SHOWN = 14


def plot_review(
    reported: pd.DataFrame,
    weeks: pd.DatetimeIndex,
    paths: Floats,
    names: "pd.Series[str]",
    title: str,
    *,
    counts: bool,
) -> Figure:
    """`reported` is weeks by locations, and `paths` is (paths, weeks, locations)."""
    across = math.ceil(math.sqrt(len(names)))
    down = math.ceil(len(names) / across)
    width, height = max(8.0, 2.6 * across), 1.9 * down + 1.4
    figure = Figure(figsize=(width, height))
    # Margins in inches: a layout engine takes many seconds over so many panels.
    figure.subplots_adjust(
        0.9 / width, 0.5 / height, 1 - 0.3 / width, 1 - 1 / height, wspace=0.3, hspace=0.45
    )
    for place, (code, name) in enumerate(names.items()):
        ax = figure.add_subplot(down, across, place + 1)
        plot_location(reported.iloc[-_WEEKS_SHOWN:, place], weeks, paths[:, :, place], ax)
        ax.locator_params(axis="y", nbins=4, integer=counts)
        ax.set_title(name if name == code else f"{name} ({code})", fontsize=9, parse_math=False)
    figure.text(0.9 / width, 1 - 0.3 / height, title, fontsize=13, parse_math=False)
    figure.supylabel("Weekly count" if counts else "Proportion", x=0.1 / width, fontsize=10)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(
        handles,
        labels,
        loc="upper left",
        bbox_to_anchor=(0.8 / width, 1 - 0.35 / height),
        ncols=4,
        frameon=False,
    )
    return figure


def plot_location(reported: "pd.Series[float]", weeks: pd.DatetimeIndex, paths: Floats, ax: Axes) -> Axes:
    """`paths` is (paths, weeks). Left of the dotted line, the bands are the revisions to be expected."""
    bounds = np.quantile(paths, [0.025, 0.25, 0.5, 0.75, 0.975], axis=0)
    ax.plot(reported.index, reported.to_numpy(), "k.", markersize=4, label="Reported", zorder=3)
    ax.plot(weeks, bounds[2], color=BLUE, linewidth=1.2, label="Median")
    ax.fill_between(weeks, bounds[1], bounds[3], color=BLUE, alpha=0.35, linewidth=0, label="50%")
    ax.fill_between(weeks, bounds[0], bounds[4], color=BLUE, alpha=0.15, linewidth=0, label="95%")
    ax.axvline(reported.index[-1], color="grey", linestyle=":", linewidth=0.8)
    # The far tail would flatten the reports, which are what a reviewer most needs to see.
    ax.set_ylim(0, 1.05 * np.nanmax([*reported, min(bounds[4].max(), 2 * bounds[3].max())]) or 1)
    ax.xaxis.set_major_locator(AutoDateLocator(minticks=2, maxticks=6))  # type: ignore[no-untyped-call]
    ax.xaxis.set_major_formatter(DateFormatter("%d %b"))  # type: ignore[no-untyped-call]
    ax.tick_params(labelsize=7)
    return ax
