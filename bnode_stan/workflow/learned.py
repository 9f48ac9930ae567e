"""A look inside a fit: what a network learned, and the field that the states move in."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.errors import InputError
from bnode_stan.model.expressions import Name
from bnode_stan.model.structure import change
from bnode_stan.results.fit import Fit
from bnode_stan.wording import suggestion
from bnode_stan.workflow.derive import Axes, Curves, curves
from bnode_stan.workflow.evaluate import fitted_values, user_states

_DRAWS = 400
_POINTS = 41
_BEYOND = 0.3  # of the range that the fitted path covers, on each side


@dataclass(frozen=True)
class Learned:
    """A network's outputs along the fitted path, and against each input with the others at their medians.

    Each of `slices` is (draw, output, value). `covered` is the range of that input along the median path.
    """

    over_time: Curves
    slices: dict[str, xr.DataArray]
    covered: dict[str, tuple[float, float]]

    def plot(self, ax: Axes = None) -> Any:
        from bnode_stan.plots.networks import plot_learned

        return plot_learned(self.over_time.draws, self.slices, self.covered, ax)


def _widened(values: Floats, count: int) -> Floats:
    margin = _BEYOND * (np.ptp(values) or 1)
    return np.linspace(values.min() - margin, values.max() + margin, count)


def learned(fit: Fit, network: str | None = None) -> Learned:
    """Show what a network learned, along the fitted path and against each of its inputs.

    Parameters
    ----------
    fit
        The result of `fit`. Of series fitted apart, pass one, such as `fits.series["north"]`.
    network
        Its name, which is needed only if the model has several.

    Returns
    -------
    A `Learned`, with the draws and a `plot()`.
    """
    along = fitted_values(fit, most=_DRAWS)
    system = fit.model.system
    networks = {each.name: each for each in system.grouped.networks}
    if not networks:
        raise InputError("The model has no network to look into.")
    name = next(iter(networks)) if network is None and len(networks) == 1 else network
    if name not in networks:
        raise InputError(f"Name one of the model's networks. {suggestion(name or '', networks)}")
    # A network that is shared over groups has a copy for each cell, and one shape for all of them.
    copies = [each for each in system.networks if each.owner == name]
    chosen = replace(copies[0], name=str(name))
    labels = chosen.input_labels or [*system.states, *system.covariates]
    usual = np.hstack([[np.nanmedian(along(x), axis=0).ravel() for x in copy.inputs] for copy in copies])
    slices, covered = {}, {}
    for row, label in enumerate(labels):
        inputs = np.tile(np.median(usual, axis=1)[:, None], (along.shape[0], 1, _POINTS))
        inputs[:, row] = _widened(usual[row], _POINTS)
        coordinates: dict[str, Any] = {"output": chosen.output_names, "value": inputs[0, row]}
        slices[label] = xr.DataArray(along.apply(chosen, inputs), coordinates, ("draw", "output", "value"))
        covered[label] = float(usual[row].min()), float(usual[row].max())
    return Learned(curves(along, {x: Name(x) for copy in copies for x in copy.output_names}), slices, covered)


def phase_portrait(fit: Fit, x: str | None = None, y: str | None = None, ax: Axes = None) -> Any:
    """Plot the median field in the plane of two states, shaded by the draws' disagreement about its direction.

    Parameters
    ----------
    fit
        The result of `fit`. Of series fitted apart, pass one, such as `fits.series["north"]`.
    x, y
        The two states, by default the first two. The others are held at their medians.
    ax
        The axes to draw on, by default new ones. They are returned.
    """
    from bnode_stan.plots.networks import plot_portrait

    along, system, states = fitted_values(fit, most=_DRAWS // 4), fit.model.system, user_states(fit)
    others = [state for state in states if state not in (x, y)]
    plane = [name or (others.pop(0) if others else "") for name in (x, y)]
    if plane[0] == plane[1] or not set(plane) <= set(states):
        raise InputError(f"A phase portrait needs two of the model's states: {', '.join(states)}.")
    path = np.array([np.nanmedian(along(system.reported[state]), axis=0) for state in plane])
    bounded = {state: link for link, state in system.links.values()} | dict.fromkeys(
        system.compartments, "log"
    )
    axes = []
    for state, values in zip(plane, path, strict=True):
        low, high = _widened(values, 2)
        low = max(low, values.min() / 2) if state in bounded else low
        high = min(high, (1 + values.max()) / 2) if bounded.get(state) == "logit" else high
        axes.append(np.linspace(low, high, _POINTS))
    grid = along.at({state: values.ravel() for state, values in zip(plane, np.meshgrid(*axes), strict=True)})
    field = np.array([grid(change(system, state)).reshape(-1, _POINTS, _POINTS) for state in plane])
    return plot_portrait(plane, axes, field, path, ax)
