"""The files of an output folder, and the verdict.

A folder holds one run of one command. A hidden record names that command and the files that it wrote, which is how
they are told from another command's results and from the user's own files.
"""

import hashlib
import itertools
import json
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bnode_stan.errors import InputError
from bnode_stan.files import write_bytes, write_csv
from bnode_stan.plots.pages import REPORT, png
from bnode_stan.plots.sampler_figures import FIGURE_STEMS

if TYPE_CHECKING:
    from bnode_stan.draws.verdict import Verdict
    from bnode_stan.hub.backtest import HubBacktest
    from bnode_stan.results.fit import Fit
    from bnode_stan.results.forecast import Forecast
    from bnode_stan.results.forecaster_fit import ForecasterFit
    from bnode_stan.results.many import Fits, Forecasts
    from bnode_stan.scoring.scores import Scores
    from bnode_stan.workflow.backtest import Backtest
    from bnode_stan.workflow.briefing import Briefing


@dataclass(frozen=True)
class Results:
    """The names of the files that a command always writes, and of those that it may."""

    command: str
    always: tuple[str, ...]
    sometimes: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[str]:
        return iter(self.always + self.sometimes)


CHECKPOINTS = ".checkpoints"
NOT_TRUSTED = 3
SAVED_FIT = "fit.nc"
_RECORD = ".bnode-run.json"
_SPLITS = {"summary": (), "by_horizon": ("horizon",), "by_series": ("series",)}
FIT_FILES = Results(
    "fit", ("summary.csv", REPORT), (SAVED_FIT, "nowcast.csv", *(f"{stem}.png" for stem in FIGURE_STEMS))
)
FORECAST_FILES = Results(
    "forecast",
    (*FIT_FILES.always, "forecast.csv", "forecast.png"),
    (*FIT_FILES.sometimes, "overview.csv", "rt.csv", "rt.png"),
)
SCORE_FILES = Results("score", ("scores.csv", "scores.png", REPORT, *(f"{name}.csv" for name in _SPLITS)))
BACKTEST_FILES = Results("backtest", ("forecasts.csv", "baseline.csv", *SCORE_FILES))
EXPORT_FILES = Results("export", ("model.stan", "data.json", "inits.json"))
# Each comes before any whose files are among its own.
_COMMANDS = (BACKTEST_FILES, SCORE_FILES, FORECAST_FILES, FIT_FILES, EXPORT_FILES)


@dataclass(frozen=True)
class _Run:
    """The command whose results a folder holds, if any, and a digest of each of its files as it was written."""

    command: str | None
    files: dict[str, str]


def _run_in(out: Path) -> _Run:
    present = {name for results in _COMMANDS for name in results if (out / name).is_file()}
    try:
        record = json.loads((out / _RECORD).read_bytes())
        files = {name: record["files"][name] for name in present if name in record["files"]}
        return _Run(record["command"] if files else None, files)
    except (OSError, ValueError, KeyError, TypeError):
        pass
    # Without a record, as when the files were copied here, a run is known by having all of them, or by its table.
    for results in _COMMANDS:
        whole = present >= set(results.always) and (SAVED_FIT in present or SAVED_FIT not in results)
        if whole or (
            results == FORECAST_FILES and "forecast.csv" in present and _is_forecast(out / "forecast.csv")
        ):
            return _Run(results.command, {name: _digest(out / name) for name in present & set(results)})
    return _Run(None, {})


def _is_forecast(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline(100).strip().endswith(b",variable,quantile,value")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_input(path: Path, read: Iterable[Path | None]) -> bool:
    return path.exists() and any(source and source.exists() and path.samefile(source) for source in read)


def holds_fit(out: Path, source: Path) -> bool:
    """Whether the source is the folder's own saved fit. A forecast from that one adds to the folder's run."""
    return _is_input(out / SAVED_FIT, [source])


def check_folder(out: Path, names: Results | Iterable[str], read: Iterable[Path | None]) -> None:
    """Refuse, before any work, a folder that cannot take a command's results, or some single files."""
    nearest = next(path for path in (out.absolute(), *out.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a folder that can be written to. Choose another --out.")
    read, run = list(read), _run_in(out)
    adding = names == FORECAST_FILES and any(path and holds_fit(out, path) for path in read)
    written = [name for name in names if not (adding and name == SAVED_FIT)]
    for name in written:
        if _is_input(out / name, read):
            raise InputError(f"{out / name} is an input, and would be overwritten. Choose another --out.")
    if isinstance(names, Results):
        foreign = run.command not in (None, names.command, FIT_FILES.command if adding else None)
    else:
        foreign = bool(set(written) & set(run.files))
    if foreign:
        onward = f", or forecast from {out / SAVED_FIT}" * (
            names == FORECAST_FILES and SAVED_FIT in run.files
        )
        raise InputError(f"{out} holds the results of `bnode {run.command}`. Choose another --out{onward}.")
    for name in written if isinstance(names, Results) else ():
        if (out / name).exists() and name not in run.files:
            raise InputError(f"{out / name} is not from an earlier run. Move it, or choose another --out.")


@contextmanager
def _writing(out: Path, results: Results, *, adding: bool = False) -> Iterator[Path]:
    """Yield a scratch folder, whose files take the place of the earlier run's once they are all whole.

    With `adding`, they go with the folder's saved fit, which stays.
    """
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=out) as name:
        scratch = Path(name)
        try:
            yield scratch
        except OSError as error:
            if error.filename and Path(error.filename).parent == scratch:
                error.filename = str(out / Path(error.filename).name)
            raise
        earlier, new = _run_in(out), {path.name: _digest(path) for path in scratch.iterdir()}
        command = (adding and earlier.command) or results.command
        kept = {name: x for name, x in earlier.files.items() if adding and name == SAVED_FIT}
        # The record comes first, and the old files go before the new ones come, so that even a kill mixes nothing.
        _record(out, command, new | earlier.files)
        for name in sorted(set(earlier.files) - set(kept)):
            _retire(out / name, earlier.files[name], replaced=name in new)
        for name in sorted(new, key=lambda name: name != SAVED_FIT):
            (scratch / name).replace(out / name)
        _record(out, command, kept | new)


def _record(out: Path, command: str, files: dict[str, str]) -> None:
    write_bytes(json.dumps({"command": command, "files": files}).encode(), out / _RECORD)


def _retire(path: Path, digest: str, *, replaced: bool) -> None:
    """Clear an earlier result away. One that was edited is the user's, and a saved fit stays until it is replaced."""
    if _digest(path) != digest:
        aside = next(
            x for n in itertools.count(1) if not (x := path.with_name(f"earlier-{n}-{path.name}")).exists()
        )
        path.rename(aside)
        print(f"{path} was changed after the earlier run, so it is kept as {aside.name}.", file=sys.stderr)
    elif not replaced:
        path.unlink()
        print(f"Removed {path}, which belonged to the run that this one replaces.", file=sys.stderr)
    elif path.name != SAVED_FIT:
        path.unlink()


def write_fit(
    fit: "Fit | ForecasterFit | Fits",
    out: Path,
    results: Results,
    forecast: "Forecast | Forecasts | None" = None,
    said: "Briefing | None" = None,
    *,
    adding: bool = False,
) -> None:
    from bnode_stan.results.fit import Fit

    with _writing(out, results, adding=adding) as folder:
        if not adding:
            fit.save(folder / SAVED_FIT)
        write_csv(fit.summary().reset_index(), folder / "summary.csv")
        for name, figure in (fit.figures() if isinstance(fit, Fit) else {}).items():
            write_bytes(png(figure), folder / f"{name}.png")
        if forecast:
            write_csv(forecast.quantiles(), folder / "forecast.csv")
        if (nowcast := fit.nowcast()) is not None:
            write_csv(nowcast, folder / "nowcast.csv")
        if said:
            write_csv(said.table, folder / "overview.csv")
        if said and said.rates:
            write_csv(said.rates.quantiles(), folder / "rt.csv")
        _write_report(fit, folder, forecast, said)


def _write_report(
    result: "Fit | ForecasterFit | Fits | Scores",
    out: Path,
    forecast: "Forecast | Forecasts | None" = None,
    said: "Briefing | None" = None,
) -> None:
    """The page, and beside it its main figures."""
    import matplotlib

    from bnode_stan.workflow.report import page_and_pictures

    matplotlib.use("agg")  # which needs no screen
    page, pictures = page_and_pictures(result, forecast, said)
    write_bytes(page.encode(), out / REPORT)
    for name, picture in pictures.items():
        write_bytes(picture, out / f"{name}.png")


def write_scores(scores: "Scores", out: Path, backtest: "Backtest | HubBacktest | None" = None) -> None:
    with _writing(out, BACKTEST_FILES if backtest else SCORE_FILES) as folder:
        if backtest:
            write_csv(backtest.forecasts, folder / "forecasts.csv")
            write_csv(backtest.baseline, folder / "baseline.csv")
        write_csv(scores.tasks, folder / "scores.csv")
        for name, split in _SPLITS.items():
            write_csv(scores.summary(split), folder / f"{name}.csv")
        _write_report(scores, folder)


def write_export(texts: dict[str, str], out: Path) -> None:
    with _writing(out, EXPORT_FILES) as folder:
        for name, text in texts.items():
            write_bytes(text.encode(), folder / name)


def told(verdict: "Verdict", out: Path) -> int:
    """Print the verdict, and give the exit status."""
    print(f"{verdict}\nThe results are in {out}.", file=sys.stderr)
    return 0 if verdict.trusted else NOT_TRUSTED
