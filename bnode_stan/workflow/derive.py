"""Quantities derived from a fit by expression, over time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.data.frame import TIME
from bnode_stan.draws.summary import quantile_table
from bnode_stan.model.expressions import Expression
from bnode_stan.results.fit import Fit
from bnode_stan.workflow.evaluate import FittedValues, fitted_values, read_expressions

Axes = Any  # one of matplotlib's, a sequence of them, or None for a new figure


@dataclass(frozen=True)
class Curves:
    """Each of `draws` is (draw, time), with a last dimension for series if they are named."""

    draws: dict[str, xr.DataArray]
    last_seen: Any

    def quantiles(self, levels: Sequence[float] = (0.025, 0.25, 0.5, 0.75, 0.975)) -> pd.DataFrame:
        """time, [series,] variable, quantile, value."""
        group = xr.Dataset({str(i): x.expand_dims("chain") for i, x in enumerate(self.draws.values())})
        table = quantile_table(group, list(map(str, group)), levels)
        return table.assign(variable=np.array(list(self.draws))[table["variable"].astype(int)])

    def plot(self, ax: Axes = None) -> Any:
        from bnode_stan.plots.curves import plot_curves

        return plot_curves(self.draws, self.last_seen, ax)


def curves(along: FittedValues, trees: Mapping[str, Expression]) -> Curves:
    last = along.fit.tree["posterior"].to_dataset()[TIME].to_numpy()[-1]
    return Curves({name: along.labelled(along(tree)) for name, tree in trees.items()}, last)


def derive(fit: Fit, expressions: str | Mapping[str, str], horizon: int = 0) -> Curves:
    """Evaluate expressions on each draw of a fit, over time.

    Parameters
    ----------
    fit
        The result of `fit`. Of series fitted apart, pass one, such as `fits.series["north"]`.
    expressions
        One expression in the model's names, or several under labels. `flow(S, I)` is that flow's rate with its
        process noise, and `change(x)` is a state's derivative. One with groups gives a curve for each cell.
    horizon
        How many steps to go on past the fitted times.

    Returns
    -------
    `Curves`, with `draws`, `quantiles()` and `plot()`.
    """
    named = {expressions: expressions} if isinstance(expressions, str) else expressions
    along = fitted_values(fit, horizon)
    return curves(along, read_expressions(fit, named))
