"""What people ask of an epidemic: R_t, growth, the peak, and the chance of passing a level."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.checks import check, check_horizon
from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.data.periods import single_spans
from bnode_stan.data.spacing import spacing
from bnode_stan.draws.netcdf import tree_name
from bnode_stan.draws.summary import by_series
from bnode_stan.errors import InputError
from bnode_stan.model.expressions import paired_total
from bnode_stan.model.groups import split_key
from bnode_stan.model.presets import assumes_generation_time
from bnode_stan.model.structure import change
from bnode_stan.results.fit import Fit
from bnode_stan.results.forecaster_fit import ForecasterFit
from bnode_stan.wording import suggestion
from bnode_stan.workflow.derive import Axes, Curves, curves
from bnode_stan.workflow.evaluate import fitted_values
from bnode_stan.workflow.reproduction import reproduction_numbers

_MOST_PAIRS, _LEAST_DRAWS = 4_000_000, 100
_LEVELS = {"q5": 0.05, "q50": 0.5, "q95": 0.95}


@dataclass(frozen=True)
class Outlook:
    """`rates` holds the growth rate, and any R_t, over time. `table` has a row for each observed column and series.

    Its peak is that of the reported values, seen and forecast, in a single period. `peak_passed` is the chance that
    no forecast value is above the highest seen, `peak_at_horizon` the chance that the last is the highest, so that
    the peak may lie beyond it, and `passes_threshold` the chance that some forecast value is above the threshold.
    `growth` is the median rate at the last time seen, or for the forecaster over the next step. `doubling_time` is
    log(2) over it, in the same unit, and is negative for a halving time.
    """

    rates: Curves
    table: pd.DataFrame

    def plot(self, ax: Axes = None) -> Any:
        """Each rate over time, with a line where it means no change. Returns the axes."""
        axes = self.rates.plot(ax)
        steady = [
            float(name.startswith("R_t"))
            for name, x in self.rates.draws.items()
            for _ in range(math.prod(x.shape[2:]))
        ]
        for place, level in zip(np.ravel(axes), steady, strict=False):
            place.axhline(level, color="black", linewidth=0.8)
        return axes


def outlook(
    fit: Fit | ForecasterFit, horizon: int, *, threshold: float | None = None, infectious: str = "I"
) -> Outlook:
    """The growth rate, the peak and the chance of passing a level; and R_t, if the model has a generation time.

    The forecaster has none. Nor has the epidemic model of new cases, unless you set its `gamma`: for those, `rt`
    takes one. In any other model, R_t is the largest eigenvalue of the next-generation matrix, over every stage of
    the infection, and growth is the compartment's relative change in a unit of time, which is a day for dates. For
    the pretrained forecaster, growth is that of the reports from one period to the next, or from week to week for
    daily data, in the same unit. Its peak is sought from half a year back, so that it is the peak of the present
    wave.

    Parameters
    ----------
    fit
        Of the pretrained forecaster, the epidemic model, or any model with flows of infection.
    horizon
        How many steps to look ahead.
    threshold
        A level of the observed values.
    infectious
        In a model, a compartment that helps to drive the infection.

    Returns
    -------
    The rates over time, and a table of the peaks.
    """
    check_horizon(horizon)
    check("threshold", threshold, math.isfinite, "a number")
    if isinstance(fit, ForecasterFit):
        each = {one.model.value: _of_forecaster(one, horizon, threshold) for one in fit.signals()}
        first, *others = each.values()
        if others:
            named = {f"growth of {name}": one.rates.draws["growth"] for name, one in each.items()}
            return Outlook(
                replace(first.rates, draws=named),
                pd.concat([x.table for x in each.values()], ignore_index=True),
            )
        return first
    system = fit.model.system
    # The next-generation matrix has a cell for each pair of groups, at each time of each draw.
    most = max(_MOST_PAIRS // len(system.states) ** 2, _LEAST_DRAWS) if system.has_groups else None
    along = fitted_values(fit, horizon, most)
    known = system.grouped.compartments
    if infectious not in known and split_key(infectious)[0] not in known:
        raise InputError(f'The model has no compartment "{infectious}". {suggestion(infectious, known)}')
    cells = system.grouped.groups.cells_in(infectious)
    growth = paired_total([change(system, x) for x in cells]) / paired_total(
        [system.reported[x] for x in cells]
    )
    rates = curves(along, {"growth": growth})
    if not assumes_generation_time(fit.model):
        r_t = {name: along.labelled(x) for name, x in reproduction_numbers(along, cells).items()}
        rates = replace(rates, draws=r_t | rates.draws)
    assert along.future is not None
    peaks = _peaks(fit.seen_per_period(), along.future, system.observations, threshold)
    return Outlook(rates, _with_doubling(peaks, rates.draws["growth"].isel({TIME: -horizon - 1})))


def _of_forecaster(fit: ForecasterFit, horizon: int, threshold: float | None) -> Outlook:
    future, seen, name = fit.forecast(horizon).draws, fit.seen_per_period(), tree_name(fit.model.value)
    step = spacing(fit.frame[TIME])
    dated = future[TIME].dtype.kind == "M"
    block = 7 if step.name == "daily" else 1
    seen = seen.isel({TIME: slice(-max(round(182 / step.length) if dated else 26, 6), None)})

    drawn = (
        future[name].stack(path=("chain", "draw")).drop_vars(["path", "chain", "draw"]).rename(path="draw")
    )
    whole = xr.concat([seen[name].isel({TIME: slice(-2 * block, None)}), drawn], TIME).transpose(
        "draw", TIME, ...
    )
    if step.months and fit.model.kind == "counts":
        lengths = single_spans(whole.get_index(TIME), step).lengths / step.length
        whole = whole / xr.DataArray(lengths, dims=TIME)
    # Half of the smallest value that can be seen stands in for a zero.
    least = 1 / block if fit.model.kind == "counts" else seen[name].where(seen[name] > 0).min(TIME).fillna(1)
    logs: Any = np.log(np.maximum(whole.rolling({TIME: block}, min_periods=1).mean(), least / 2))
    growth = ((logs - logs.shift({TIME: block})) / (block * step.length)).isel(
        {TIME: slice(-horizon - 1, None)}
    )
    rates = Curves({"growth": growth}, seen[TIME].to_numpy()[-1])
    peaks = _peaks(seen, future, [fit.model.value], threshold)
    return Outlook(rates, _with_doubling(peaks, growth.isel({TIME: 1})))


def _with_doubling(table: pd.DataFrame, growth: xr.DataArray) -> pd.DataFrame:
    """`growth` has draws of one time, for each series if there are several."""
    median = growth.median("draw")
    found = table.assign(
        growth=(median.sel({SERIES: list(table[SERIES])}) if median.ndim else median).to_numpy()
    )
    return found.assign(doubling_time=math.log(2) / found["growth"])


def _peaks(
    seen: xr.Dataset, future: xr.Dataset, columns: Iterable[str], threshold: float | None
) -> pd.DataFrame:
    times, rows = seen.get_index(TIME).append(future.get_index(TIME)), []
    for column in columns:
        observed = by_series(seen, column)
        for series, drawn in by_series(future, column).items():
            ahead = np.nan_to_num(drawn.to_numpy().reshape(-1, future.sizes[TIME]), nan=np.inf)
            past = np.nan_to_num(observed[series].to_numpy(), nan=-np.inf)
            whole = np.hstack([np.tile(past, (len(ahead), 1)), ahead])
            when, size = whole.argmax(axis=1), whole.max(axis=1)
            row: dict[str, Any] = ({SERIES: series} if series else {}) | {"variable": column}
            for name, level in _LEVELS.items():
                row[f"peak_{TIME}_{name}"] = times[int(np.quantile(when, level, method="inverted_cdf"))]
            row |= {
                f"peak_size_{name}": np.quantile(size, p, method="inverted_cdf")
                for name, p in _LEVELS.items()
            }
            row |= {
                "peak_passed": np.mean(when < len(past)),
                "peak_at_horizon": np.mean(when == len(times) - 1),
            }
            if threshold is not None:
                row["passes_threshold"] = np.mean(ahead.max(axis=1) > threshold)
            rows.append(row)
    return pd.DataFrame(rows)
