"""The files of an output folder, and the verdict."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from bnode_stan.errors import InputError
from bnode_stan.files import replacing, write_csv

if TYPE_CHECKING:
    from bnode_stan.fitting.result import Fit, Forecast
    from bnode_stan.results.diagnostics import Diagnostics

NOT_CONVERGED = 3
FORECAST_FILES = ("forecast.csv", "forecast.png")


def refuse_overwriting(written: Iterable[Path], read: Iterable[Path | None]) -> None:
    inputs = [path for path in read if path and path.exists()]
    for path in written:
        if path.exists() and any(path.samefile(source) for source in inputs):
            raise InputError(f"{path} is an input, and would be overwritten. Choose another --out.")


def check_folder(out: Path, names: Iterable[str], read: Iterable[Path | None]) -> None:
    """Refuse, before any work, a folder that cannot take the named files."""
    nearest = next(path for path in (out.absolute(), *out.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a folder that can be written to. Choose another --out.")
    refuse_overwriting([out / name for name in names], read)


def write_fit(fit: "Fit", out: Path, source: Path) -> None:
    saved = out / "fit.nc"
    if not (saved.exists() and saved.samefile(source)):
        fit.save(saved)
    write_csv(fit.summary().reset_index(), out / "summary.csv")


def write_forecast(forecast: "Forecast", out: Path) -> int:
    import matplotlib
    import numpy as np

    matplotlib.use("agg")
    from matplotlib import pyplot

    write_csv(forecast.quantiles(), out / "forecast.csv")
    figure = np.ravel(forecast.plot())[0].figure
    with replacing(out / "forecast.png") as scratch:
        figure.savefig(scratch, dpi=120)
    pyplot.close(figure)
    return verdict(forecast.diagnostics, out)


def verdict(diagnostics: "Diagnostics", out: Path) -> int:
    print(f"{diagnostics}\nThe results are in {out}.", file=sys.stderr)
    return 0 if diagnostics.converged else NOT_CONVERGED
