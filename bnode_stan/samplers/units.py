"""How far each coordinate must move to matter, for parameters that may have any size."""

from collections.abc import Callable, Sequence

import numpy as np

from bnode_stan.arrays import Floats, Integers

Objective = Callable[[Floats], tuple[float, Floats]]
Groups = Sequence[Integers] | None

_USUAL = 1e-4, 1e3  # the units that optimisers and warm-up cope with unaided
_MOST_ALONE = 100  # coordinates that are probed one by one, if no groups are given
_MOST_PROBES = 8


def natural_units(objective: Objective, position: Floats, groups: Groups = None) -> Floats | None:
    """One over the root of each coordinate's curvature, or None if all are of a usual size.

    The coordinates of a group hardly depend on one another, as with one parameter in many series, and are probed
    at once. Those in no group, such as weights, share one unit.
    """
    size = len(position)
    if groups is None:
        groups = list(np.arange(size if size <= _MOST_ALONE else 0)[:, None])
    value, gradient = objective(position)
    if not (groups and np.isfinite(value)):
        return None
    units = np.full(size, np.nan)
    for group in groups:
        units[group] = _probed(objective, position, gradient, group)
    if not ((units < _USUAL[0]) | (units > _USUAL[1])).any():
        return None
    if len(rest := np.setdiff1d(np.arange(size), np.concatenate(groups))):
        units[rest] = np.median(np.nan_to_num(_probed(objective, position, gradient, rest), nan=1))
    return np.where(np.isnan(units), 1.0, units)


def _probed(objective: Objective, position: Floats, gradient: Floats, group: Integers) -> Floats:
    """A unit counts once the probe that found it was a little shorter. It is NaN if none ever is."""
    steps, units = np.full(len(group), 1e-3), np.full(len(group), np.nan)
    for _ in range(_MOST_PROBES):
        moved = position.copy()
        moved[group] += steps
        value, other = objective(moved)
        with np.errstate(divide="ignore", over="ignore"):
            found = np.sqrt(steps / np.abs(other - gradient)[group]) if np.isfinite(value) else 0 * steps
        settled = (steps <= found) & (found <= np.maximum(30 * steps, 1))
        units = np.where(settled, found, units)
        idle = np.isfinite(value) & (gradient[group] == 0) & (other[group] == 0)
        if (np.isfinite(units) | idle).all():
            break
        steps = np.where(settled | idle, steps, np.clip(found / 10, 1e-4 * steps, 1e4 * steps))
    return units
