"""What people ask of an epidemic: R_t, growth, the peak, and the chance of passing a level."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bnode_stan.checks import check, check_horizon
from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.draws.summary import by_series
from bnode_stan.errors import InputError
from bnode_stan.model.expressions import Name
from bnode_stan.model.structure import change
from bnode_stan.results.fit import Fit
from bnode_stan.wording import suggestion
from bnode_stan.workflow.derive import Axes, Curves, curves
from bnode_stan.workflow.evaluate import fitted_values
from bnode_stan.workflow.reproduction import reproduction_number

_LEVELS = {"q5": 0.05, "q50": 0.5, "q95": 0.95}


@dataclass(frozen=True)
class Outlook:
    """`rates` holds R_t and the growth rate over time. `table` has a row for each observed column and series.

    Its peak is that of the reported values, seen and forecast, in a single period. `peak_passed` is the chance that
    no forecast value is above the highest seen, `peak_at_horizon` the chance that the last is the highest, so that
    the peak may lie beyond it, and `passes_threshold` the chance that some forecast value is above the threshold.
    """

    rates: Curves
    table: pd.DataFrame

    def plot(self, ax: Axes = None) -> Any:
        axes = self.rates.plot(ax)
        each = math.prod(self.rates.draws["R_t"].shape[2:])
        for index, place in enumerate(axes[: 2 * each]):
            place.axhline(1 if index < each else 0, color="black", linewidth=0.8)
        return axes


def outlook(fit: Fit, horizon: int, *, threshold: float | None = None, infectious: str = "I") -> Outlook:
    """For the built-in model, or any with flows of infection that the compartment `infectious` helps to drive.

    R_t is the largest eigenvalue of the next-generation matrix, over every stage of that infection. Growth is the
    compartment's relative change in a unit of time, which is a day for dates.
    """
    check_horizon(horizon)
    check("threshold", threshold, math.isfinite, "a number")
    along, system = fitted_values(fit, horizon), fit.model.system
    if infectious not in system.compartments:
        raise InputError(
            f'The model has no compartment "{infectious}". {suggestion(infectious, system.compartments)}'
        )
    growth = curves(along, {"growth": change(system, infectious) / Name(infectious)})
    rates = replace(
        growth, draws={"R_t": along.labelled(reproduction_number(along, infectious))} | growth.draws
    )

    assert along.future is not None
    rows = []
    for column in system.observations:
        seen = by_series(fit.seen_per_period(), column)
        for series, drawn in by_series(along.future, column).items():
            ahead = np.nan_to_num(drawn.to_numpy().reshape(-1, horizon), nan=np.inf)
            past = np.nan_to_num(seen[series].to_numpy(), nan=-np.inf)
            whole = np.hstack([np.tile(past, (len(ahead), 1)), ahead])
            when, size = whole.argmax(axis=1), whole.max(axis=1)
            row: dict[str, Any] = ({SERIES: series} if series else {}) | {"variable": column}
            for name, level in _LEVELS.items():
                row[f"peak_{TIME}_{name}"] = along.times[int(np.quantile(when, level, method="inverted_cdf"))]
            row |= {
                f"peak_size_{name}": np.quantile(size, p, method="inverted_cdf")
                for name, p in _LEVELS.items()
            }
            row |= {
                "peak_passed": np.mean(when < len(past)),
                "peak_at_horizon": np.mean(when == len(along.times) - 1),
            }
            if threshold is not None:
                row["passes_threshold"] = np.mean(ahead.max(axis=1) > threshold)
            rows.append(row)
    return Outlook(rates, pd.DataFrame(rows))
