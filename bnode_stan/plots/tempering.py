"""How well the rungs of a tempered run communicated, from a fit's `tempering` group."""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bnode_stan.plots.style import BLUE, ORANGE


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
