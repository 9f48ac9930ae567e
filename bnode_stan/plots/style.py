"""What the figures share: colours that are safe for colour-blind readers, bands, and axes of dates."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from numpy.typing import ArrayLike

from bnode_stan.arrays import Floats

BLUE, ORANGE, GREEN, GREY = "#0072B2", "#E69F00", "#009E73", "#777777"
BAND_LEVELS = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)


def bands(ax: Axes, x: ArrayLike, quantiles: Floats, colour: str, name: str, labelled: bool = True) -> None:
    """A median and its 50, 80 and 95% bands, from a row for each of BAND_LEVELS."""
    finite = np.where(np.isfinite(quantiles), quantiles, np.nan)
    ax.plot(x, finite[3], color=colour, linewidth=1.5, label=name)
    for row, (share, alpha) in zip((2, 1, 0), (("50%", 0.45), ("80%", 0.28), ("95%", 0.14)), strict=True):
        low, high = finite[row], finite[-1 - row]
        ax.fill_between(
            x, low, high, color=colour, alpha=alpha, linewidth=0, label=share if labelled else None
        )


def time_axis(ax: Axes, times: ArrayLike) -> None:
    dated = np.asarray(times).dtype.kind == "M"
    if dated:
        locator = AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    ax.set_xlabel("Date" if dated else "Time")
    ax.spines[["top", "right"]].set_visible(False)
