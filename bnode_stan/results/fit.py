"""A fit: its draws, and all that is needed to forecast from them."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from bnode_stan.checks import check_horizon, check_whole
from bnode_stan.data.describe import describe
from bnode_stan.draws import summary
from bnode_stan.draws.diagnostics import Diagnostics
from bnode_stan.draws.netcdf import save_tree, tree_name
from bnode_stan.draws.verdict import Verdict
from bnode_stan.errors import InputError
from bnode_stan.model.model import Model
from bnode_stan.plots import pages
from bnode_stan.plots.sampler_figures import sampler_figures
from bnode_stan.problem import dataset
from bnode_stan.problem.bind import covariate_roles
from bnode_stan.problem.parameterisation import plain
from bnode_stan.problem.problem import Problem, Stepping
from bnode_stan.problem.scales import Scales
from bnode_stan.reading.read_table import read_table
from bnode_stan.results import datasets, late_reports
from bnode_stan.results.forecast import Forecast, diagnostics_of, judged_with_forecast
from bnode_stan.results.forward import predict
from bnode_stan.wording import suggestion

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The draws, and all that is needed to forecast from them. `tree` follows ArviZ's conventions."""

    model: Model
    frame: pd.DataFrame
    scales: Scales
    stepping: Stepping
    sampler: str
    seed: int
    verdict: Verdict
    tree: xr.DataTree
    _judged: xr.Dataset | None = None  # the forecast that convergence was judged on, kept for reuse
    _dates_are_ends: bool = False  # as in a fit of format 1, even for months that are dated by their start

    def __repr__(self) -> str:
        return f"<Fit by {self.sampler}> {self.verdict}"

    @property
    def diagnostics(self) -> Diagnostics:
        """The part of the verdict that says whether the chains converged."""
        return diagnostics_of(self.verdict)

    def _repr_html_(self) -> str:
        title = pages.element("p", f"Fit by {self.sampler} to {describe(self.frame)}.")
        return title + pages.judgement(self.verdict) + pages.table(self.summary().reset_index())

    @cached_property
    def problem(self) -> Problem:
        data = dataset.dataset(
            self.model.system, self.frame, self.model.t0, dates_are_ends=self._dates_are_ends
        )
        system = self.model.system
        return Problem(system, data, self.scales, self.stepping, plain(system), 1 / self.model.temperature)

    def seen_per_period(self) -> xr.Dataset:
        """The observed values on the scale of forecasts, as any nowcast completes them.

        A count that covers several periods is divided up.
        """
        finals = late_reports.final_draws(self.tree, self.model.system.observations)
        whole = replace(self.problem, data=late_reports.completed(self.problem.data, finals))
        return datasets.observed(whole) / datasets.periods(self.problem)

    def reports(self, column: str) -> xr.Dataset:
        """The column's `value` per period, the `share` of it that is in, and the `doubt` about that share's log."""
        value = (datasets.observed(self.problem) / datasets.periods(self.problem))[tree_name(column)]
        late = late_reports.completeness(self.tree, self.problem.data, column)
        return xr.Dataset({"value": value} | {x: (value.dims, late[x].T.reshape(value.shape)) for x in late})

    def nowcast(self, levels: Sequence[float] = summary.LEVELS) -> pd.DataFrame | None:
        """The quantiles at the `levels` of the final values, laid out as a forecast's are. None if nothing is late."""
        if not (columns := list(late_reports.final_draws(self.tree, self.model.system.observations))):
            return None
        table = summary.quantile_table(self.tree[late_reports.NOWCAST].to_dataset(), columns, levels)
        return table[table["value"].abs() < math.inf].reset_index(drop=True)

    def summary(self) -> pd.DataFrame:
        """A row for each named parameter, then for each state and derived quantity at the last time."""
        system, posterior = self.model.system, self.tree["posterior"].to_dataset()
        last = posterior.isel(time=[-1])
        return summary.summary(summary.scalars(last, [*system.parameters, *system.reported]))

    def by_group(self, name: str, source: str = "posterior") -> xr.DataArray:
        """The draws of a name in one array, with a labelled dimension for each of its groups.

        The tree has a variable for each cell, such as "S[child]". `source` may be any of its groups: "cases" is in
        "predictions" once there is a forecast, and "cases_mean" in "posterior".
        """
        if source not in self.tree.children:
            raise InputError(f'The fit has no "{source}". {suggestion(source, self.tree.children)}')
        return datasets.by_group(self.model.system.grouped, self.tree[source].to_dataset(), name)

    def forecast(
        self, horizon: int, covariates: pd.DataFrame | None = None, seed: int | None = None
    ) -> Forecast:
        """Forecast `horizon` steps past the last observation, and keep the draws in `tree["predictions"]`.

        Covariates keep their last values, unless later rows of the data, or of `covariates`, change them.
        """
        check_horizon(horizon)
        check_whole("seed", seed, 0)
        seed = self.seed if seed is None else seed
        problem = self.problem if covariates is None else self.under(covariates)
        columns, posterior = tuple(problem.system.observations), self.tree["posterior"].to_dataset()
        if self._judged and (self._judged.sizes["time"], self.seed) == (horizon, seed) and covariates is None:
            draws = self._judged.copy(deep=True)
        else:
            draws = predict(problem, posterior, self.tree["last"].to_dataset(), horizon, seed)
        verdict = replace(self.verdict, diagnostics=judged_with_forecast(self.diagnostics, draws, columns))
        self.tree["predictions"] = xr.DataTree(draws)
        shown = self.tree
        if late_reports.NOWCAST in shown.children:  # The reports that the fit left out are shown too.
            shown = shown.copy()
            shown["observed_data"] = xr.DataTree(datasets.observed(self.problem))
        return Forecast(draws, columns, verdict, shown, datasets.periods(self.problem))

    def under(self, covariates: pd.DataFrame) -> Problem:
        """The problem with the table's covariates in force from its first row on."""
        problem, data = self.problem, self.problem.data
        if not problem.system.covariates:
            raise InputError("The model has no covariates, so a table of them would change nothing.")
        later = read_table(covariates, **covariate_roles(problem.system))
        given = dataset.covariates(problem.system, later, data.clock, data.series)
        return replace(
            problem,
            data=replace(
                data, covariates={name: old.then(given[name]) for name, old in data.covariates.items()}
            ),
        )

    def figures(self) -> "dict[str, Figure]":
        """What the sampler has to show of itself, by name: nothing, unless it tempers."""
        return sampler_figures(self.tree)

    def record(self) -> dict[str, Any]:
        """All that the tree does not hold, as plain values."""
        return {
            "model": self.model.to_dict(),
            "scales": self.scales,
            "stepping": asdict(self.stepping),
            "sampler": self.sampler,
            "seed": int(self.seed),
            "verdict": self.verdict.record(),
            "dates_are_ends": self._dates_are_ends,
        }

    def save(self, path: str | Path) -> None:
        """Write one netCDF file. An earlier file stays whole until the new one is."""
        save_tree(self.tree, "fit", self.record(), Path(path))
