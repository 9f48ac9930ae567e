"""`bnode hub forecast`, `backtest`, `validate` and `train`."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import cyclopts
from cyclopts import Parameter

from bnode_stan.cli.outputs import BACKTEST_FILES, NOT_TRUSTED, check_folder, write_scores
from bnode_stan.errors import InputError

app = cyclopts.App(
    name="hub", help="Forecast for CDC's FluSight, COVID-19 and RSV hubs, and others like them."
)
_Retired = Annotated[str | None, Parameter(show=False)]


@app.command(sort_key=1)
def forecast(
    hub: Path,
    /,
    *,
    reference_date: str,
    model_id: str,
    out: Path,
    target: str | None = None,
    fit: Path | None = None,
    locations: Path | None = None,
    tasks: Path | None = None,
    paths: int = 4000,
    backfill: Annotated[bool, Parameter(negative="--no-backfill")] = True,
    seed: int = 0,
) -> int:
    """Write one round's submission and the model's metadata, and plots to look over.

    Parameters
    ----------
    hub
        A clone of the hub, into which the submission is written. Or else a file of target data, with --locations
        and --tasks. Nothing later than the reference date is used.
    reference_date
        The round, such as 2025-11-22.
    model_id
        TEAM-MODEL.
    out
        The folder for the plots and the report. Without a clone, the submission goes here too.
    target
        The one weekly target to forecast. By default, all that the round asks for and the data hold.
    fit
        A file that `hub train` wrote. By default, the weights that ship with the package.
    locations
        The hub's locations.csv. By default, the clone's.
    tasks
        The hub's tasks.json. By default, the clone's.
    paths
        How many trajectories the quantiles and probabilities come from.
    backfill
        Correct recent values for the revisions to be expected.
    seed
        Decides the trajectories.
    """
    from bnode_stan.hub.clone import hub_files
    from bnode_stan.hub.config import read_config
    from bnode_stan.hub.fit import load_hub_fit
    from bnode_stan.hub.submission import Destination, forecast_hub
    from bnode_stan.hub.validation import validate_hub

    files = hub_files(hub, locations, tasks)
    to = Destination.of(out, model_id, reference_date, read_config(files.tasks), files.clone)
    for written in vars(to).values():
        check_folder(written.parent, [written.name], [hub, fit, locations, tasks])
    submission = forecast_hub(
        hub,
        reference_date=reference_date,
        fit=load_hub_fit(fit) if fit else None,
        locations=locations,
        tasks=tasks,
        target=target,
        paths=paths,
        backfill=backfill,
        seed=seed,
    )
    file = submission.write(out, model_id)
    checked = validate_hub(file, tasks=files.tasks, locations=files.locations)
    _tell(dict.fromkeys([*submission.notes, *checked.notes]))
    print(
        f"Wrote {file}: {len(submission.rows):,} rows for {submission.rows['location'].nunique()} locations."
    )
    print(f"Look over {to.report} before you submit it.")
    # Without a clone the file is a draft, whose metadata may be mended later.
    _refuse(file, checked.problems if files.clone else submission.problems)
    _tell(checked.problems)
    return 0 if submission.trusted else NOT_TRUSTED


@app.command(sort_key=2)
def backtest(
    hub: Path,
    /,
    *,
    out: Path | None = None,
    first: Annotated[str | None, Parameter(name="--from")] = None,
    last: Annotated[str | None, Parameter(name="--to")] = None,
    target: str | None = None,
    paths: int = 1000,
    seed: int = 0,
    cores: int | None = None,
    scheduler: str | None = None,
) -> int:
    """Replay past rounds from the hub's vintages, and print their scores beside its ensemble's, as CSV.

    Parameters
    ----------
    hub
        A clone of the hub. Nothing is written in it.
    out
        A folder for the forecasts, every forecast's scores, the tables by horizon and by location, and a report.
    first
        The first reference date. By default, a year before the last.
    last
        The last reference date. By default, the latest that can be scored.
    target
        The one weekly target to forecast. By default, all.
    paths
        How many trajectories each forecast comes from.
    seed
        Decides the trajectories.
    cores
        How many rounds to forecast at once. By default, one for each core.
    scheduler
        A Dask scheduler's address.
    """
    from bnode_stan.files import csv_text
    from bnode_stan.hub.backtest import backtest_hub

    if out:
        check_folder(out, BACKTEST_FILES, [])
    done = backtest_hub(
        hub, first=first, last=last, target=target, paths=paths, seed=seed, executor=scheduler, cores=cores
    )
    _tell(done.scores.notes)
    _tell(f"{name}: {verdict}" for name, verdict in done.scores.verdicts.items() if not verdict.trusted)
    print(csv_text(done.scores.summary("variable").round(7)), end="")
    if out:
        write_scores(done.scores, out, done)
    return 0 if done.scores.trusted else NOT_TRUSTED


@app.command(sort_key=4)
def train(
    data: Path,
    /,
    *,
    out: Path,
    locations: Path | None = None,
    history: Path | None = None,
    target: str | None = None,
    as_of: str | None = None,
    windows: int = 6000,
    seed: int = 0,
    hidden: _Retired = None,
    steps_per_week: _Retired = None,
    sampler: _Retired = None,
    chains: _Retired = None,
    warmup: _Retired = None,
    draws: _Retired = None,
    cores: _Retired = None,
) -> None:
    """Train the weights further on a hub's own data. CDC's three hubs do not need this.

    Parameters
    ----------
    data
        A clone of the hub. Or else weekly date, location and value, with as_of if they come in vintages.
    out
        The file to write, such as fit.nc.
    locations
        The hub's locations.csv. By default, the clone's.
    history
        An older, related signal: ILINet by state, or any weekly date, location and value.
    target
        Which one to read, if the data have a column of targets.
    as_of
        Use only what was known on this day.
    windows
        How many windows of the data to train on. The cost is in proportion.
    seed
        Decides the windows and the draws.
    """
    from bnode_stan.fitting.progress import progress_bar
    from bnode_stan.hub.training import train_hub

    check_folder(out.parent, [out.name], [data, locations, history])
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out a file's name, such as {out / 'fit.nc'}.")
    with progress_bar(shown=True) as progress:
        fit = train_hub(
            data,
            locations=locations,
            history=history,
            target=target,
            as_of=as_of,
            windows=windows,
            cores=cores,
            seed=seed,
            progress=progress,
            hidden=hidden,
            steps_per_week=steps_per_week,
            sampler=sampler,
            chains=chains,
            warmup=warmup,
            draws=draws,
        )
    fit.save(out)
    _tell(fit.notes)
    print(f"Wrote {out}, trained on the weeks to {fit.trained_through:%Y-%m-%d}.")


@app.command(sort_key=3)
def validate(file: Path, /, *, tasks: Path, locations: Path | None = None) -> None:
    """Check a submission to any hubverse hub. The exit status is 2 if the hub would refuse it.

    Parameters
    ----------
    file
        CSV, Parquet or Arrow, or a model's metadata in YAML.
    tasks
        The hub's tasks.json. The rest of its configuration is read from the same folder.
    locations
        The hub's locations.csv. By default, the one in its auxiliary-data folder.
    """
    from bnode_stan.hub.validation import validate_hub

    checked = validate_hub(file, tasks=tasks, locations=locations)
    _tell(checked.notes)
    _refuse(file, checked.problems)
    print(f"{file} is valid{f': {checked.rows:,} rows' if checked.rows else ''}.")


def _tell(notes: Iterable[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)


def _refuse(file: Path, problems: tuple[str, ...]) -> None:
    if problems:
        raise InputError("\n  ".join([f"The hub would refuse {file}. Mend these first:", *problems]))
