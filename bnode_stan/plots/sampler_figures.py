"""The figures that show how a sampler did."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bnode_stan.fitting.stan_program import StanFit
    from bnode_stan.results.fit import Fit

FIGURE_STEMS = ("tempering", "rungs")


def sampler_figures(fit: "Fit | StanFit") -> dict[str, "Figure"]:
    """From each file's stem to its figure. Only tempered runs have any."""
    groups = fit.tree.children
    if "tempering" not in groups:
        return {}
    from bnode_stan.plots.tempering import plot_rungs, plot_tempering

    figures = {"tempering": plot_tempering(groups["tempering"].to_dataset())}
    return figures | ({"rungs": plot_rungs(fit.tree)} if {"rungs", "smooths"} & set(groups) else {})
