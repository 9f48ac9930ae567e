"""How good forecasts were, and how well calibrated."""

from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

if TYPE_CHECKING:
    from bnode_stan.scoring.scores import Scores

_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
_MOST_SERIES = 60


def plot_scores(scores: "Scores") -> Figure:
    """Return a figure of `scores`, from `score` or a backtest: WIS and coverage by horizon, the PIT, and WIS by series.

    Of many models, the best seven are shown.
    """
    several = scores.tasks["series"].nunique() > 1
    figure = Figure(figsize=(13, 7.5 if several else 4.3), layout="constrained")
    grid = figure.add_gridspec(1 + several, 3)
    for column, panel in enumerate([plot_wis_by_horizon, plot_coverage, plot_pit]):
        panel(scores, ax=figure.add_subplot(grid[0, column]))
    if several:
        plot_wis_by_series(scores, ax=figure.add_subplot(grid[1, :]))
    models = _colours(scores)
    legend = figure.legend(
        figure.axes[0].lines[: len(models)],
        [""] * len(models),
        loc="outside upper center",
        ncols=4,
        frameon=False,
    )
    for text, model in zip(legend.get_texts(), models, strict=True):
        text.set(text=model, parse_math=False)
    return figure


def plot_wis_by_horizon(scores: "Scores", ax: Axes | None = None) -> Axes:
    ax = ax or plt.subplots()[1]
    _by_horizon(scores, _loss(scores), "o-", ax)
    return _as_loss(scores, ax)


def plot_coverage(scores: "Scores", ax: Axes | None = None) -> Axes:
    ax = ax or plt.subplots()[1]
    for column, nominal, style in ("cov95", 0.95, "o-"), ("cov50", 0.5, "s--"):
        _by_horizon(scores, column, style, ax)
        ax.axhline(nominal, color="grey", linestyle=":")
    ax.set(ylim=(0, 1.02), ylabel="Coverage: 95% solid, 50% dashed")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def plot_pit(scores: "Scores", ax: Axes | None = None) -> Axes:
    """Flat is calibrated, a U too narrow, a hump too wide, and a rise to the right too low."""
    ax = ax or plt.subplots()[1]
    edges = np.linspace(0, 1, 11)
    for model, colour in _colours(scores).items():
        ax.stairs(scores.pit(model, edges), edges, baseline=None, color=colour, linewidth=1.5)
    ax.axhline(1, color="grey", linestyle=":")
    ax.set(
        xlabel="Level of the observation in its forecast (PIT)", ylabel="Density", xlim=(0, 1), ylim=(0, None)
    )
    return ax


def plot_wis_by_series(scores: "Scores", ax: Axes | None = None) -> Axes:
    """Sorted by the best model's score. Of very many series, some from all through that order."""
    ax = ax or plt.subplots()[1]
    colours = _colours(scores)
    table = scores.summary("series").pivot_table(_loss(scores), "series", "model", dropna=False)
    table = table.sort_values(next(iter(colours))).iloc[:: 1 + len(table) // _MOST_SERIES]
    for model, colour in colours.items():
        ax.plot(table[model].to_numpy(), "o", color=colour, markersize=4)
    ax.set_xticks(range(len(table)), [name[:20] for name in table.index], rotation=90, parse_math=False)
    ax.set_xlabel("Series")
    return _as_loss(scores, ax)


def _loss(scores: "Scores") -> str:
    return "rel_wis" if "baseline_wis" in scores.tasks else "wis"


def _colours(scores: "Scores") -> dict[str, str]:
    ranked = scores.summary().groupby("model")[_loss(scores)].mean().sort_values()
    return dict(zip(ranked.index, _COLOURS, strict=False))


def _by_horizon(scores: "Scores", column: str, style: str, ax: Axes) -> None:
    table = scores.summary("horizon").pivot_table(column, "horizon", "model", dropna=False)
    for model, colour in _colours(scores).items():
        ax.plot(table.index, table[model], style, color=colour, markersize=4)
    ax.set_xlabel("Horizon")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _as_loss(scores: "Scores", ax: Axes) -> Axes:
    if relative := _loss(scores) == "rel_wis":
        ax.axhline(1, color="grey", linestyle=":")
    ax.set(ylabel="WIS relative to the baseline's" if relative else "Mean WIS", ylim=(0, None))
    return ax
