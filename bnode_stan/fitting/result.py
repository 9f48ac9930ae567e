"""A fit, and a forecast from it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.data.table import describe, read_table
from bnode_stan.errors import InputError
from bnode_stan.fitting import trees
from bnode_stan.fitting.binding import roles_in
from bnode_stan.fitting.forward import run_forward
from bnode_stan.fitting.judging import judged
from bnode_stan.fitting.model import Model
from bnode_stan.model.expressions import Name
from bnode_stan.program import dataset
from bnode_stan.program.problem import Problem, Stepping
from bnode_stan.program.scales import Scales
from bnode_stan.results import pages, summary
from bnode_stan.results.diagnostics import Diagnostics, judge
from bnode_stan.results.levels import LEVELS
from bnode_stan.results.likelihoods import with_blanks, without_blanks
from bnode_stan.results.names import tree_name
from bnode_stan.results.storage import load_tree, restoring, save_tree
from bnode_stan.results.verdict import Finding, Verdict
from bnode_stan.samplers.settings import check, check_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bnode_stan.plots.forecast import Panel

MAX_HORIZON = 10_000
WATCHED_TIMES = 10
_DRAWS_FROM_A_POINT = 2000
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
        return _sampled(self.verdict)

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


def _sampled(verdict: Verdict) -> Diagnostics:
    assert verdict.diagnostics is not None
    return verdict.diagnostics


def check_horizon(horizon: int) -> None:
    wanted = f"a whole number of steps from 1 to {MAX_HORIZON:,}"
    check(
        "horizon",
        horizon,
        lambda steps: isinstance(steps, Integral) and 1 <= int(steps) <= MAX_HORIZON,
        wanted,
    )


def predict(problem: Problem, fitted: xr.Dataset, last: Any, horizon: int, seed: int) -> xr.Dataset:
    values = trees.forward_values(problem, fitted, last)
    if len(values["last_state"]) == 1:  # an optimum, around which the noise alone makes the bands
        values = {name: np.repeat(x, _DRAWS_FROM_A_POINT, axis=0) for name, x in values.items()}
    points = problem.data.future(problem.system, horizon)
    stream = int(np.random.default_rng([seed, 3]).integers(2**31))
    output = run_forward(problem, values, points, stream)
    return trees.predictions(problem, output | _capped(problem, output), points.times, fitted.sizes["chain"])


def _capped(problem: Problem, output: dict[str, Floats]) -> dict[str, Floats]:
    """Counts of a compartment, held to its closed population, as the data must be."""
    system, found = problem.system, {}
    for group in system.closed_groups:
        rows = [list(system.reported).index(state) for state in group]
        everyone = np.floor(output["future_states"][:, rows].sum(axis=1) * (1 + 1e-9))
        for column, seen in system.observations.items():
            if seen.counts and seen.centre in list(map(Name, group)):
                name = problem.parts.symbols.of("forecast", column)
                found[name] = np.minimum(output[name], everyone)
    return found


def watched_trends(predictions: xr.Dataset, columns: Sequence[str]) -> dict[str, Any]:
    return summary.scalars(predictions, [f"{column}_trend" for column in columns], WATCHED_TIMES)


def _with_forecast(fitted: Diagnostics, draws: xr.Dataset, columns: Sequence[str]) -> Diagnostics:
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
    _judged: xr.Dataset | None = (
        None  # the forecast that convergence was judged on, which need not be drawn again
    )
    _dates_are_ends: bool = False  # as in a fit of format 1, even for months that are dated by their start

    def __repr__(self) -> str:
        return f"<Fit by {self.sampler}> {self.verdict}"

    @property
    def diagnostics(self) -> Diagnostics:
        """The part of the verdict that says whether the chains converged."""
        return _sampled(self.verdict)

    def _repr_html_(self) -> str:
        title = pages.element("p", f"Fit by {self.sampler} to {describe(self.frame)}.")
        return title + pages.judgement(self.verdict) + pages.table(self.summary().reset_index())

    @cached_property
    def problem(self) -> Problem:
        data = dataset.dataset(
            self.model.system, self.frame, self.model.t0, dates_are_ends=self._dates_are_ends
        )
        return Problem(self.model.system, data, self.scales, self.stepping, 1 / self.model.temperature)

    def seen_per_period(self) -> xr.Dataset:
        """The observed values on the scale of forecasts: a count that covers several periods is divided up."""
        return self.tree["observed_data"].to_dataset() / trees.periods(self.problem)

    def summary(self) -> pd.DataFrame:
        """A row for each named parameter, then for each state and derived quantity at the last time."""
        system, posterior = self.model.system, self.tree["posterior"].to_dataset()
        last = posterior.isel(time=[-1])
        return summary.summary(summary.scalars(last, [*system.parameters, *system.reported]))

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
        verdict = replace(self.verdict, diagnostics=_with_forecast(self.diagnostics, draws, columns))
        self.tree["predictions"] = xr.DataTree(draws)
        return Forecast(draws, columns, verdict, self.tree, trees.periods(self.problem))

    def under(self, covariates: pd.DataFrame) -> Problem:
        """The problem with the table's covariates in force from its first row on."""
        problem, data = self.problem, self.problem.data
        if not problem.system.covariates:
            raise InputError("The model has no covariates, so a table of them would change nothing.")
        later = read_table(covariates, value=problem.system.covariates, counts=False)
        given = dataset.covariates(problem.system, later, data.clock, data.series)
        return replace(
            problem,
            data=replace(
                data, covariates={name: old.then(given[name]) for name, old in data.covariates.items()}
            ),
        )

    def figures(self) -> "dict[str, Figure]":
        """What the sampler has to show of itself, by name: nothing, unless it tempers."""
        from bnode_stan.fitting.figures import sampler_figures

        return sampler_figures(self)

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


def restored(tree: xr.DataTree, record: dict[str, Any]) -> Fit:
    frame = trees.dataset_frame(tree["constant_data"].to_dataset())
    model, stepping = Model(**record["model"]), Stepping(**record["stepping"])
    trees.check_complete(model.system, tree)
    current = "verdict" in record
    verdict = Verdict.from_record(record["verdict"]) if current else _migrated(model, frame, tree, record)
    fit = Fit(model, frame, record["scales"], stepping, record["sampler"], record["seed"], verdict, tree)
    return replace(fit, _dates_are_ends=record.get("dates_are_ends", not current))


def _misread(model: Model, frame: pd.DataFrame) -> bool:
    """Whether a table that was fitted in format 1 would now be asked about, or read over other periods."""
    try:
        return len(read_table(pd.DataFrame(dict(frame.items())), **roles_in(model))) != len(frame)
    except InputError:
        return True


def _migrated(model: Model, frame: pd.DataFrame, tree: xr.DataTree, record: dict[str, Any]) -> Verdict:
    """Bring a tree of format 1 up to date, and give the verdict that it lacks, with convergence as it was judged."""
    diagnostics = Diagnostics.from_record(record["diagnostics"])
    if record["sampler"] == "nuts":
        diagnostics = replace(diagnostics, divergences=diagnostics.failures)
    tree["log_likelihood"] = xr.DataTree(without_blanks(with_blanks(tree)))
    verdict = judged(model.system, model.system.constants | record["scales"], tree, diagnostics)
    if _misread(model, frame):
        doubt = (
            "The fit took each value for one period's new count, which its table leaves in doubt. Fit again."
        )
        misfit = Finding("misfit", doubt, next(iter(model.system.observations)))
        verdict = replace(verdict, findings=(misfit, *verdict.findings))
    tree.attrs = tree.attrs | {"verdict": verdict.state}
    return verdict


def load(path: str | Path) -> Any:
    """Open a saved `Fit`, or `Fits`. Its model is parsed and checked like any other, so it can run nothing."""
    from bnode_stan.fitting.apart import restored_apart

    tree, record = load_tree(Path(path), "fit")
    with restoring(Path(path)):
        return restored_apart(tree, record["apart"]) if "apart" in record else restored(tree, record)
