"""The files of an output folder, and the verdict."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from bnode_stan.errors import InputError
from bnode_stan.files import write_bytes, write_csv
from bnode_stan.fitting.figures import FIGURE_STEMS
from bnode_stan.results.pages import REPORT, png

if TYPE_CHECKING:
    from bnode_stan.fitting.apart import Fits, Forecasts
    from bnode_stan.fitting.result import Fit, Forecast
    from bnode_stan.results.diagnostics import Diagnostics
    from bnode_stan.results.scores import Scores

CHECKPOINTS = ".checkpoints"
NOT_CONVERGED = 3
FIT_FILES = ("fit.nc", "summary.csv", REPORT, *(f"{stem}.png" for stem in FIGURE_STEMS))
FORECAST_FILES = ("forecast.csv", "forecast.png", REPORT)
_SPLITS = {"summary": (), "by_horizon": ("horizon",), "by_series": ("series",)}
SCORE_FILES = ("scores.csv", "scores.png", REPORT, *(f"{name}.csv" for name in _SPLITS))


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


def write_fit(fit: "Fit | Fits", out: Path, source: Path) -> None:
    from bnode_stan.fitting.result import Fit

    saved = out / "fit.nc"
    if not (saved.exists() and saved.samefile(source)):
        fit.save(saved)
    write_csv(fit.summary().reset_index(), out / "summary.csv")
    for name, figure in (fit.figures() if isinstance(fit, Fit) else {}).items():
        write_bytes(png(figure), out / f"{name}.png")


def write_report(
    result: "Fit | Fits | Scores", out: Path, forecast: "Forecast | Forecasts | None" = None
) -> None:
    """The page, and beside it the figure of its forecast or its scores."""
    import matplotlib

    from bnode_stan.workflow.reporting import page_and_picture

    matplotlib.use("agg")  # which needs no screen
    page, picture = page_and_picture(result, forecast)
    write_bytes(page.encode(), out / REPORT)
    if picture:
        write_bytes(picture, out / ("forecast.png" if forecast else "scores.png"))


def write_scores(scores: "Scores", out: Path) -> None:
    write_csv(scores.tasks, out / "scores.csv")
    for name, split in _SPLITS.items():
        write_csv(scores.summary(split), out / f"{name}.csv")
    write_report(scores, out)


def verdict(diagnostics: "Diagnostics", out: Path) -> int:
    print(f"{diagnostics}\nThe results are in {out}.", file=sys.stderr)
    return 0 if diagnostics.converged else NOT_CONVERGED
