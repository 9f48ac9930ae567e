"""The figures that show how a sampler did."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

FIGURE_STEMS = ("tempering", "rungs")


def sampler_figures(tree: "xr.DataTree") -> dict[str, "Figure"]:
    """From each file's stem to its figure. Only tempered runs have any."""
    groups = tree.children
    if "tempering" not in groups:
        return {}
    from bnode_stan.plots.tempering import plot_rungs, plot_tempering

    figures = {"tempering": plot_tempering(groups["tempering"].to_dataset())}
    return figures | ({"rungs": plot_rungs(tree)} if {"rungs", "smooths"} & set(groups) else {})
