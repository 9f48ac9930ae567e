"""How well the rungs of a tempered run communicated."""

from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

if TYPE_CHECKING:
    from bnode_stan.samplers.tempering_report import TemperingReport

_BLUE, _ORANGE = "#0072B2", "#E69F00"


def plot_tempering(report: "TemperingReport") -> Figure:
    """Swap rates, the barrier and round trips side by side."""
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    for column, panel in enumerate([plot_swap_rates, plot_barrier, plot_round_trips], start=1):
        panel(report, ax=figure.add_subplot(1, 3, column))
    if report.log_evidence is not None:
        figure.suptitle(f"Log evidence {report.log_evidence:.2f} ± {report.log_evidence_error:.2g}")
    return figure


def plot_swap_rates(report: "TemperingReport", ax: Axes | None = None) -> Axes:
    """A rate near 0 is a gap that states cannot cross."""
    ax = ax or plt.subplots()[1]
    rungs = np.arange(1, len(report.powers) + 1)
    ax.plot(rungs[:-1] + 0.5, report.swap_rates, "o-", color=_BLUE, label="Swaps between rungs")
    ax.plot(rungs, report.acceptance_rates, "s--", color=_ORANGE, label="Moves within a rung")
    ax.set(xlabel="Rung (1 is the target)", ylabel="Acceptance rate", ylim=(-0.02, 1.02))
    ax.set_title(f"{len(rungs)} rungs")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return ax


def plot_barrier(report: "TemperingReport", ax: Axes | None = None) -> Axes:
    """The barrier climbed from the hottest rung. It is steep where the distribution changes fast."""
    ax = ax or plt.subplots()[1]
    climbed = np.append(np.cumsum(1 - report.swap_rates[::-1])[::-1], 0)
    ax.plot(report.powers, climbed, "o-", color=_BLUE, clip_on=False)
    if report.powers[-1] > 0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(report.powers[-2])))
        ax.set_xlim(0, 1)
    ax.set(xlabel="Power β", ylabel="Summed rate of rejected swaps", title=f"Barrier {report.barrier:.1f}")
    return ax


def plot_round_trips(report: "TemperingReport", ax: Axes | None = None) -> Axes:
    """A line for each chain, which rises steadily in a sound run."""
    ax = ax or plt.subplots()[1]
    trips = report.round_trips.cumsum(axis=1)
    ax.plot(np.arange(1, trips.shape[1] + 1), trips.T, color=_BLUE, alpha=0.7, drawstyle="steps-post")
    ax.set(xlabel="Draw", ylabel="Round trips of each chain", title=f"{trips[:, -1].sum():.0f} round trips")
    ax.set_ylim(top=max(1, 1.05 * trips.max()))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    return ax
