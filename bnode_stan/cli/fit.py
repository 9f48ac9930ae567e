"""`bnode forecast` and `bnode fit`. Each imports its work only when it runs."""

import math
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bnode_stan.cli.choice import chosen
from bnode_stan.cli.options import (
    ASKING,
    MODELLING,
    READING,
    SPREADING,
    Asking,
    Modelling,
    Reading,
    Spreading,
    mean_and_sd,
)
from bnode_stan.cli.outputs import (
    CHECKPOINTS,
    FIT_FILES,
    FORECAST_FILES,
    SAVED_FIT,
    check_folder,
    holds_fit,
    told,
    write_fit,
)
from bnode_stan.cli.sampler_options import FITTING, Fitting
from bnode_stan.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from bnode_stan.results.fit import Fit
    from bnode_stan.results.forecaster_fit import ForecasterFit
    from bnode_stan.results.many import Fits

_NO_OPTIONS = READING, MODELLING, FITTING


def _fitted(
    data: Path,
    out: Path,
    reading: Reading,
    modelling: Modelling,
    fitting: Fitting,
    spreading: Spreading,
    horizon: int = 4,
) -> "Fit | ForecasterFit | Fits":
    from bnode_stan.fitting.apart import fit_apart
    from bnode_stan.fitting.fit import fit
    from bnode_stan.problem.bind import Tidy

    options: dict[str, Any] = fitting.given() | {"horizon": horizon, "checkpoints": out / CHECKPOINTS}
    model, frame, apart = chosen(data, reading, modelling, fitting, spreading, horizon)
    if apart:
        return fit_apart(model, frame, executor=spreading.scheduler, **options)
    if spreading.scheduler:
        raise InputError("--scheduler shares out separate fits, and this is one. Pass --by with --apart.")
    fitted: Fit | ForecasterFit = fit(model, Tidy(frame), **options)
    return fitted


def _future(covariates: Path | None, model: object) -> "pd.DataFrame | None":
    from bnode_stan.model.model import Model
    from bnode_stan.problem.bind import covariate_roles

    grouped = isinstance(model, Model) and model.groups and model.covariates
    roles = covariate_roles(model.system) if grouped and isinstance(model, Model) else {"counts": False}
    return Reading().table(covariates, **roles) if covariates else None


def forecast(
    data: Path,
    /,
    *,
    horizon: int,
    out: Path,
    covariates: Path | None = None,
    reading: Reading = READING,
    modelling: Modelling = MODELLING,
    fitting: Fitting = FITTING,
    spreading: Spreading = SPREADING,
    asking: Asking = ASKING,
) -> int:
    """Forecast a table: by the pretrained forecaster, unless the options choose another model.

    Parameters
    ----------
    data
        A table, or a saved fit.nc.
    horizon
        How many steps of the data's spacing to forecast.
    out
        The folder for report.html, forecast.csv, forecast.png, summary.csv and fit.nc, and any nowcast.csv and rt.csv.
    covariates
        A table of the covariates' future values. By default they follow the data, then stay as they are.
    """
    from bnode_stan.checks import check, check_horizon
    from bnode_stan.model.model import Model
    from bnode_stan.results.load import load
    from bnode_stan.workflow.briefing import briefing, earlier_forecast
    from bnode_stan.workflow.rt import check_rate_options, rt

    check_horizon(horizon)
    check("threshold", asking.threshold, math.isfinite, "a number")
    times = mean_and_sd("--generation-time", asking.generation_time), mean_and_sd("--delay", asking.delay)
    check_rate_options(*times)
    previous = earlier_forecast(asking.previous) if asking.previous else None
    check_folder(out, FORECAST_FILES, [data, modelling.model, modelling.prior, covariates])
    saved = data.suffix.lower() == ".nc"
    if not saved:
        future = _future(
            covariates, Model.from_toml(modelling.model) if covariates and modelling.model else None
        )
        fitted = _fitted(data, out, reading, modelling, fitting, spreading, horizon)
    elif spreading.total or (reading, modelling, replace(fitting, seed=None, cores=None)) != _NO_OPTIONS:
        raise InputError(f"{data.name} is already fitted, so options for reading and fitting cannot apply.")
    else:
        from bnode_stan.data.describe import describe

        fitted = load(data)
        print(f"Read {data.name}: a fit to {describe(fitted.frame)}.", file=sys.stderr)
        future = _future(covariates, getattr(fitted, "model", None))
    try:
        result = fitted.forecast(horizon, future, seed=fitting.seed)
        how: dict[str, Any] = {
            "executor": spreading.scheduler,
            "cores": fitting.cores,
            "seed": 1 if fitting.seed is None else fitting.seed,
        }
        rates = rt(fitted, *times, horizon=horizon, **how) if any(times) else None
    except InputError:
        # A new fit outlives a forecast that is refused, but does not replace an earlier run.
        if not (saved or (out / SAVED_FIT).exists()):
            write_fit(fitted, out, FORECAST_FILES)
        raise
    said = briefing(fitted, result, threshold=asking.threshold, rates=rates, previous=previous)
    write_fit(fitted, out, FORECAST_FILES, result, said, adding=holds_fit(out, data))
    if said.verdict.trusted:
        print(f"\n{said}\n", file=sys.stderr)
    return told(said.verdict, out)


def fit(
    data: Path,
    /,
    *,
    out: Path,
    reading: Reading = READING,
    modelling: Modelling = MODELLING,
    fitting: Fitting = FITTING,
    spreading: Spreading = SPREADING,
) -> int:
    """Fit a model, to forecast from later.

    Parameters
    ----------
    data
        A table.
    out
        The folder for report.html, fit.nc and summary.csv.
    """
    check_folder(out, FIT_FILES, [data, modelling.model, modelling.prior])
    fitted = _fitted(data, out, reading, modelling, fitting, spreading)
    write_fit(fitted, out, FIT_FILES)
    return told(fitted.verdict, out)
