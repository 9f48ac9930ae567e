"""A forecast from a fit, and whether it has converged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.draws import summary
from bnode_stan.draws.diagnostics import Diagnostics, judge
from bnode_stan.draws.netcdf import tree_name
from bnode_stan.draws.summary import LEVELS
from bnode_stan.draws.verdict import Verdict

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bnode_stan.plots.forecast import Panel

WATCHED_TIMES = 10
_TAIL_ESS_AGAIN = (
    200  # for draws that have passed once, since the estimate is rough and they stopped just past 400
)


@dataclass(frozen=True, repr=False)
class Forecast:
    """`draws` is the fit's `predictions` group. `verdict` judges the fit together with these trends."""

    draws: xr.Dataset
    columns: tuple[str, ...]
    verdict: Verdict
    fitted: xr.DataTree
    periods: xr.Dataset  # that each observed value covers

    @property
    def diagnostics(self) -> Diagnostics:
        return diagnostics_of(self.verdict)

    @property
    def origin(self) -> Any:
        """The last time of the data that the forecast was made from."""
        return self.fitted["observed_data"].to_dataset().get_index("time")[-1]

    def __repr__(self) -> str:
        return f"<Forecast of {', '.join(self.columns)}, {self.draws.sizes['time']} steps> {self.verdict}"

    def quantiles(self, levels: Sequence[float] = LEVELS) -> pd.DataFrame:
        """time, [series,] variable, quantile, value; by default at the hubs' 23 levels."""
        return summary.quantile_table(self.draws, self.columns, levels)

    def plot(self, ax: "Axes | Sequence[Axes] | None" = None) -> Any:
        """The data, the fit and 50/80/95% bands. Returns the axes: one, or an array for several panels."""
        from bnode_stan.plots.forecast import plot_panels

        return plot_panels(self.panels(), ax)

    def panels(self, title: str = "") -> "list[Panel]":
        from bnode_stan.plots.forecast import forecast_panels

        return forecast_panels(self.fitted, self.periods, self.draws, self.columns, self.verdict, title)


def diagnostics_of(verdict: Verdict) -> Diagnostics:
    assert verdict.diagnostics is not None
    return verdict.diagnostics


def watched_trends(predictions: xr.Dataset, columns: Sequence[str]) -> dict[str, Any]:
    return summary.scalars(predictions, [f"{column}_trend" for column in columns], WATCHED_TIMES)


def judged_with_forecast(fitted: Diagnostics, draws: xr.Dataset, columns: Sequence[str]) -> Diagnostics:
    """The fit's diagnostics, unless the forecast's trends have not converged or its draws blow up."""
    found = fitted
    if fitted.converged and fitted.draws > 1:
        trends = judge(watched_trends(draws, columns), least_tail_ess=_TAIL_ESS_AGAIN)
        if trends.r_hat_of and not trends.converged:
            kept = ("evaluations", "failures", "notes", "divergences", "moved_chains")
            found = replace(trends, **{name: getattr(fitted, name) for name in kept})
    lost = max(float((~np.isfinite(draws[tree_name(c)].to_numpy()[:, :, -1])).mean()) for c in columns)
    note = f"{lost:.1%} of the forecast's draws blow up, and widen its bands. Shorten the horizon."
    if lost >= LEVELS[0]:
        return replace(found, problems=(*found.problems, note))
    return replace(found, notes=(*found.notes, note)) if lost else found
