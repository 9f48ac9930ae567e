"""The commands that read, fit, forecast, simulate and export. Each imports its work only when it runs."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from bnode_stan.cli.fitting_options import FITTING, Fitting
from bnode_stan.cli.options import MODELLING, READING, SPREADING, Modelling, Reading, Spreading
from bnode_stan.cli.outputs import (
    CHECKPOINTS,
    EXPORT_FILES,
    FIT_FILES,
    FORECAST_FILES,
    SAVED_FIT,
    check_folder,
    holds_fit,
    told,
    write_export,
    write_fit,
)
from bnode_stan.errors import InputError
from bnode_stan.files import csv_text

if TYPE_CHECKING:
    from bnode_stan.fitting.apart import Fits
    from bnode_stan.fitting.result import Fit


def _fitted(
    data: Path,
    out: Path,
    reading: Reading,
    modelling: Modelling,
    spreading: Spreading,
    options: dict[str, Any],
) -> "Fit | Fits":
    from bnode_stan.fitting.apart import fit_apart
    from bnode_stan.fitting.run import fit

    model, frame = modelling.with_data(data, reading)
    options = options | {"checkpoints": out / CHECKPOINTS}
    if spreading.is_apart(modelling, frame):
        return fit_apart(model, frame, executor=spreading.scheduler, **options)
    if spreading.scheduler:
        raise InputError("--scheduler shares out separate fits, and this is one. Pass --by with --apart.")
    return fit(model, frame, **options)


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
) -> int:
    """Fit, then forecast.

    Parameters
    ----------
    data
        A table, or a saved fit.nc.
    horizon
        How many steps of the data's spacing to forecast.
    out
        The folder for report.html, forecast.csv, forecast.png, summary.csv and fit.nc.
    covariates
        A table of the covariates' future values. By default they follow the data, then stay as they are.
    """
    from bnode_stan.fitting.result import check_horizon, load

    check_horizon(horizon)
    check_folder(out, FORECAST_FILES, [data, modelling.model, covariates])
    future = Reading().table(covariates, counts=False) if covariates else None
    saved = data.suffix.lower() == ".nc"
    if not saved:
        fitted = _fitted(data, out, reading, modelling, spreading, fitting.given() | {"horizon": horizon})
    elif (reading, modelling, replace(fitting, seed=None, cores=None)) != (READING, MODELLING, FITTING):
        raise InputError(f"{data.name} is already fitted, so options for reading and fitting cannot apply.")
    else:
        from bnode_stan.data.table import describe

        fitted = load(data)
        print(f"Read {data.name}: a fit to {describe(fitted.frame)}.", file=sys.stderr)
    try:
        result = fitted.forecast(horizon, future, seed=fitting.seed)
    except InputError:
        # A new fit outlives a forecast that is refused, but does not replace an earlier run.
        if not (saved or (out / SAVED_FIT).exists()):
            write_fit(fitted, out, FORECAST_FILES)
        raise
    write_fit(fitted, out, FORECAST_FILES, result, adding=holds_fit(out, data))
    return told(result.verdict, out)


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
    check_folder(out, FIT_FILES, [data, modelling.model])
    fitted = _fitted(data, out, reading, modelling, spreading, fitting.given())
    write_fit(fitted, out, FIT_FILES)
    return told(fitted.verdict, out)


def read(data: Path, /, *, reading: Reading = READING) -> None:
    """Print a table as it is understood, as CSV.

    Parameters
    ----------
    data
        CSV, TSV, a workbook or Parquet, which may be compressed.
    """
    print(csv_text(reading.table(data)), end="")


def simulate(
    *,
    model: Path,
    times: Annotated[str, Parameter(allow_leading_hyphen=True)],
    set: list[str] | None = None,
    solver: Literal["auto", "rk4", "rk45", "bdf"] | None = None,
    covariates: Path | None = None,
    seed: int = 1,
) -> None:
    """Print one path of a model as CSV: its states, and the mean of each observed column.

    Parameters
    ----------
    model
        A model file.
    times
        Numbers or ISO dates joined by commas, such as 0,1,2.
    set
        NAME=NUMBER changes a constant, or holds a parameter fixed. The others are drawn from their priors.
    solver
        Replaces the model's own.
    covariates
        A table of the model's covariates.
    seed
        Decides the draws.
    """
    from bnode_stan.fitting.model import Model

    chosen = Modelling(solver=solver, set=set).adjusted(Model.from_toml(model))
    table = Reading().table(covariates, chosen.covariates, counts=False) if covariates else None
    print(csv_text(chosen.simulate([time.strip() for time in times.split(",")], table, seed)), end="")


def export(
    data: Path,
    /,
    *,
    out: Path,
    horizon: int = 0,
    seed: int = 1,
    reading: Reading = READING,
    modelling: Modelling = MODELLING,
) -> None:
    """Write model.stan, data.json and inits.json, for any Stan interface.

    Parameters
    ----------
    data
        A table.
    out
        The folder to write to.
    horizon
        How many steps the program's generated quantities forecast.
    seed
        Decides the starting values.
    """
    from bnode_stan.fitting.exporting import exported

    check_folder(out, EXPORT_FILES, [data, modelling.model])
    write_export(exported(*modelling.with_data(data, reading), horizon, seed), out)
    print(f"Wrote {', '.join(EXPORT_FILES)} to {out}.", file=sys.stderr)


def install_cmdstan() -> None:
    """Install CmdStan and its compiler from conda-forge, unless one is found, for --engine cmdstan."""
    from bnode_stan.engines import toolchain

    print(f"CmdStan is at {toolchain.install_cmdstan()}")
