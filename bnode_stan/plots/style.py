"""What the figures share: colours that are safe for colour-blind readers, bands, and axes of dates."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from numpy.typing import ArrayLike

from bnode_stan.arrays import Floats
from bnode_stan.errors import InputError

GivenAxes = Axes | Sequence[Axes] | None

BLUE, ORANGE, GREEN, GREY, RED = "#0072B2", "#E69F00", "#009E73", "#777777", "#D55E00"
PALETTE = (GREY, BLUE, ORANGE, GREEN, "#CC79A7", RED, "#56B4E9")
MOST_PANELS = 60
BAND_LEVELS = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)


@contextmanager
def panels(count: int, ax: GivenAxes, across: int | None = None) -> Iterator[Any]:
    """The given axes or new ones, for up to MOST_PANELS. Once they are drawn, the first gets the legend."""
    shown = min(count, MOST_PANELS)
    axes = _new_axes(shown, across) if ax is None else np.ravel(np.array(ax, dtype=object))
    if len(axes) < shown:
        raise InputError(f"This plot has {shown} panels. Pass as many axes, or none.")
    yield axes[:shown]
    axes[0].legend(frameon=False, fontsize="small", ncols=2, loc="best")
    if shown < count:
        axes[0].figure.suptitle(f"The first {shown} of {count} panels")


def _new_axes(count: int, across: int | None) -> Any:
    from matplotlib import pyplot

    width = 4.5 if across is None or across < 3 else 3.3
    across = min(across, count) if across else 1 if count < 4 else math.ceil(math.sqrt(count / 1.5))
    down = math.ceil(count / across)
    size = (9, 1.5 + 3 * down) if across == 1 else (width * across, 0.62 * width * down + 0.3)
    figure = pyplot.figure(figsize=size, layout="constrained")
    return np.array([figure.add_subplot(down, across, place + 1) for place in range(count)])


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
