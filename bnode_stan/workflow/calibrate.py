"""Parameter recovery and simulation-based calibration: fit data whose truth is known."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.checks import check_whole
from bnode_stan.data.frame import SERIES, TIME, below, key_columns
from bnode_stan.draws.netcdf import tree_name
from bnode_stan.draws.summary import scalars
from bnode_stan.errors import InputError
from bnode_stan.fitting.executors import run_all
from bnode_stan.fitting.fit import fit
from bnode_stan.model.model import Model
from bnode_stan.problem.bind import bind
from bnode_stan.problem.problem import Problem
from bnode_stan.program.variables import ParameterLayout
from bnode_stan.results import datasets
from bnode_stan.results.simulate import from_prior
from bnode_stan.wording import suggestion
from bnode_stan.workflow.derive import Axes

_TIMES = 2  # at which each state is ranked: the middle and the end
_TRIES = 5  # prior draws for each replicate, since some give data that no fit would take


@dataclass(frozen=True)
class Calibration:
    """`replicates` has a row for each simulated data set and quantity, with the `truth`, its `rank` among the draws
    as a share, the posterior's `q5`, `q50` and `q95`, whether the fit `converged`, and its `verdict`.

    `skipped` counts prior draws whose data were refused. Leaving data out for what they are biases no rank.
    """

    replicates: pd.DataFrame
    skipped: int

    @property
    def table(self) -> pd.DataFrame:
        """For each quantity: coverage of the 50% and 90% intervals, the Kolmogorov-Smirnov p-value of uniform
        ranks, and the root mean square error of the median. Unconverged fits count like the others.
        """
        from scipy.stats import kstest

        def figures(rows: pd.DataFrame) -> "pd.Series[float]":
            away = (rows["rank"] - 0.5).abs()
            return pd.Series(
                {
                    "cov50": (away < 0.25).mean(),
                    "cov90": (away < 0.45).mean(),
                    "p_uniform": kstest(rows["rank"], "uniform").pvalue,
                    "rmse": np.sqrt(np.mean((rows["q50"] - rows["truth"]) ** 2)),
                    "converged": rows["converged"].mean(),
                }
            )

        return pd.DataFrame(
            {name: figures(rows) for name, rows in self.replicates.groupby("name", sort=False)}
        ).T.rename_axis("name")

    def plot(self, ax: Axes = None) -> Any:
        from bnode_stan.plots.checks import plot_calibration

        return plot_calibration(self.replicates, ax)


def calibrate(
    model: Model,
    frame: pd.DataFrame,
    replicates: int = 100,
    *,
    truth: Mapping[str, float] | None = None,
    executor: Executor | str | None = None,
    cores: int | None = None,
    seed: int = 1,
    progress: bool = True,
    **options: Any,
) -> Calibration:
    """Draw truths from the priors, simulate data from each, fit those, and rank the truth among the draws.

    Parameters
    ----------
    model, frame
        The model, and a table that gives the times, the gaps, the covariates and the scales of every replicate.
    replicates
        How many data sets to simulate and fit.
    truth
        Values at which to hold some parameters. That shows how well they are recovered; ranks need not be uniform.
    executor, cores
        Any executor, a Dask client, or the address of a Dask scheduler. By default, `cores` local processes.
    seed, progress, options
        As for `fit`.

    Returns
    -------
    A `Calibration`, whose `table` has the coverage of each quantity.
    """
    check_whole("replicates", replicates, 1)
    check_whole("seed", seed, 0)
    truth = model.system.grouped.groups.by_cell(truth or {})
    for name in truth:
        if name not in model.system.parameters:
            raise InputError(f'"{name}" is not a parameter. {suggestion(name, model.system.parameters)}')
    model, frame, problem, _ = bind(model, frame)
    model, rng = _held(model, problem), np.random.default_rng([seed, 4])
    output = from_prior(model, problem, _TRIES * replicates, rng, truth)
    drawn = datasets.predictions(problem, output, problem.data.points.times, 1)
    truths = drawn[[tree_name(f"{name}_state") for name in problem.system.reported]]
    truths = truths.rename({name: str(name).removesuffix("_state") for name in truths})
    for name, values in ParameterLayout(problem).named(output).items():
        truths[tree_name(name)] = ("chain", "draw", *problem.dimensions_of(name)), values[None]
    known = _ranked(model, truths)
    tasks: list[tuple[Any, ...]] = []
    for index in range(_TRIES * replicates):
        simulated = _simulated(
            model, frame, problem, {c: drawn[tree_name(c)][0, index].to_numpy() for c in problem.data.values}
        )
        if simulated is not None:
            own = {
                name: float(values[0, index])
                for name, values in known.items()
                if np.ptp(values) != 0 or truth
            }
            tasks.append(
                (model, simulated, own, {"horizon": 1} | options | {"seed": int(rng.integers(2**31))})
            )
        if len(tasks) == replicates:
            break
    else:
        raise InputError(
            "Most draws from the priors give data that cannot be fitted. See prior_check, and tighten them."
        )
    done = dict(run_all(_replicate, tasks, executor, cores, progress))
    table = pd.concat(
        [done[number].assign(replicate=number + 1) for number in range(replicates)], ignore_index=True
    )
    return Calibration(table, index + 1 - replicates)


def _held(model: Model, problem: Problem) -> Model:
    """With nothing left that a fit would choose from its data."""
    model = model.replace(scales=problem.scales, window=0)
    section = model.neural_ode
    if section and section.constraint == "simplex" and not section.flows:
        chain = [f"{source} -> {target}" for source, target in pairwise(section.states)]
        return model.replace(neural_ode=model.to_dict()["neural_ode"] | {"flows": chain})
    return model


def _ranked(model: Model, group: Any) -> dict[str, Floats]:
    later = group.isel({TIME: slice(group.sizes[TIME] // 2, None)})
    return scalars(later, [*model.system.parameters, *model.system.reported], _TIMES)


def _simulated(
    model: Model, frame: pd.DataFrame, problem: Problem, values: dict[str, Floats]
) -> pd.DataFrame | None:
    """The frame with simulated values wherever it had one, or None if a fit would refuse it."""
    data = problem.data
    replicate = frame.groupby(key_columns(frame)).cumcount().to_numpy()
    row = np.minimum(data.points.times.searchsorted(frame[TIME]) + replicate, len(data.points.times) - 1)
    series = pd.Index(data.series).get_indexer(pd.Index(frame[SERIES].astype(str))) if data.series else 0
    simulated = frame.drop(columns=[below(column) for column in values], errors="ignore")
    for column, drawn in values.items():
        if not np.isfinite(drawn).all():
            return None
        reported = frame.reindex(columns=[column, below(column)]).notna().any(axis=1)
        simulated[column] = np.where(reported, drawn.reshape(len(drawn), -1)[row, series], np.nan)
    try:
        bind(model, simulated)
    except InputError:
        return None
    return simulated


def _replicate(
    model: Model, frame: pd.DataFrame, truth: dict[str, float], options: dict[str, Any]
) -> pd.DataFrame:
    fitted = fit(model.replace(reporting_delay=None, incomplete=0), frame, cores=1, progress=False, **options)
    draws = _ranked(model, fitted.tree["posterior"].to_dataset())
    rng, rows = np.random.default_rng(options["seed"]), []
    for name, value in truth.items():
        under, tied = np.sum(draws[name] < value), np.sum(draws[name] == value)
        rank = (under + rng.random() * (tied + 1)) / (draws[name].size + 1)
        rows.append((name, value, rank, *np.quantile(draws[name], [0.05, 0.5, 0.95])))
    table = pd.DataFrame(rows, columns=["name", "truth", "rank", "q5", "q50", "q95"])
    return table.assign(converged=fitted.diagnostics.converged, verdict=fitted.verdict.state)
