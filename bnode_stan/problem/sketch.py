"""A rough, smoothed picture of the data, from which scales and starts are taken."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.model.expressions import Name, call, evaluate
from bnode_stan.model.system import System
from bnode_stan.problem.dataset import Dataset


@dataclass(frozen=True)
class Sketch:
    """A rough picture of each state, from its column where it has one: arrays of (series, times)."""

    system: System
    data: Dataset

    @cached_property
    def columns(self) -> dict[str, Floats]:
        """Each column smoothed, with its gaps filled."""
        found = {}
        for column, values in self.data.values.items():
            filled = np.where(np.isnan(values), self.data.limits[column] / 2, values)
            if np.isfinite(filled).any():
                counts = self.system.observations[column].counts
                table = np.log(filled + 0.5) if counts else filled
                rows = [
                    _smoothed(self.data.points.numbers, row, float(np.nanmean(table)), counts)
                    for row in table
                ]
                found[column] = np.exp(rows) if counts else np.array(rows)
        return found

    def positive(self, column: str) -> Floats:
        values = self.data.values[column]
        floor = values[values > 0].min(initial=1.0 if not (values > 0).any() else np.inf)
        return np.asarray(np.maximum(self.columns[column], floor / 2))

    @cached_property
    def observed(self) -> dict[str, Floats]:
        """The states that a column shows directly, both as the user has them and as the solver does."""
        system, found = self.system, {}
        solved = {state: (link, name) for name, (link, state) in system.links.items()}
        for column in self.columns:
            centre = system.observations[column].centre
            for state in [state for state, tree in system.reported.items() if tree == centre]:
                found[state] = self.columns[column]
                if state in solved or state in system.compartments or system.observations[column].counts:
                    found[state] = self.positive(column)
                if state in solved:
                    link, name = solved[state]
                    inside = np.minimum(found[state], 0.999) if link == "logit" else found[state]
                    found[name] = evaluate(call(link, Name(state)), {state: inside})
        return found


def _smoothed(times: Floats, values: Floats, fallback: float, counts: bool) -> Floats:
    from scipy.interpolate import make_smoothing_spline
    from scipy.ndimage import gaussian_filter1d, median_filter

    seen = np.isfinite(values)
    if not seen.any():
        return np.full(len(times), fallback)
    x, y = times[seen], values[seen]
    if counts:  # one missed or doubled report must not move the picture
        y = gaussian_filter1d(median_filter(y, 3, mode="nearest"), 0.7, mode="nearest")
    elif len(np.unique(x)) >= 8 and np.ptp(y) > 0:
        unit = (x - x[0]) / np.median(np.diff(np.unique(x)))
        # Times that nearly coincide make the spline's system singular.
        even = np.append(True, np.diff(unit) > 1e-2)
        if even.sum() >= 8:
            y = make_smoothing_spline(unit[even], y[even] / np.ptp(y))(unit) * np.ptp(y)
    return np.interp(times, x, y)
