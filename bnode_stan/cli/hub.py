"""`bnode hub train`, `forecast` and `validate`."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

import cyclopts

from bnode_stan.cli.outputs import NOT_TRUSTED, check_folder
from bnode_stan.errors import InputError

app = cyclopts.App(name="hub", help="Forecast for FluSight and other hubverse hubs.")


@app.command(sort_key=1)
def train(
    data: Path,
    /,
    *,
    locations: Path,
    out: Path,
    history: Path | None = None,
    target: str | None = None,
    as_of: str | None = None,
    hidden: int = 6,
    steps_per_week: int = 1,
    windows: int = 2400,
    sampler: Literal["nuts", "map"] = "nuts",
    chains: int = 4,
    warmup: int = 150,
    draws: int | None = None,
    cores: int | None = None,
    seed: int = 0,
) -> int:
    """Fit the model that all locations share, once before a season.

    Parameters
    ----------
    data
        Weekly date, location and value, with as_of if they come in vintages. CSV or Parquet.
    locations
        The hub's locations.csv.
    out
        The file to write, such as fit.nc.
    history
        An older, related signal: ILINet by state, or any weekly date, location and value.
    target
        Which one to read, if the data have a column of targets.
    as_of
        Use only what was known on this day.
    hidden
        Units of the network. 0 leaves a linear ODE.
    steps_per_week
        Of the solver.
    windows
        How many windows stand for all the data. The cost is in proportion.
    sampler
        map takes seconds, and is for trying things out.
    chains
        Of NUTS.
    warmup
        Iterations of each chain.
    draws
        Of each chain. By default the chains go on until they converge, up to 1,500.
    cores
        By default, one for each chain, if the machine has them.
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
            hidden=hidden,
            steps_per_week=steps_per_week,
            windows=windows,
            sampler=sampler,
            chains=chains,
            warmup=warmup,
            draws=draws,
            cores=cores,
            seed=seed,
            progress=progress,
        )
    fit.save(out)
    _tell([*fit.notes, str(fit.diagnostics)])
    print(f"Wrote {out}, trained on the weeks to {fit.trained_through:%Y-%m-%d}.")
    return 0 if fit.diagnostics.converged else NOT_TRUSTED


@app.command(sort_key=2)
def forecast(
    data: Path,
    /,
    *,
    fit: Path,
    locations: Path,
    tasks: Path,
    reference_date: str,
    model_id: str,
    out: Path,
    target: str | None = None,
    paths: int = 4000,
    backfill: Annotated[bool, cyclopts.Parameter(negative="--no-backfill")] = True,
    seed: int = 0,
) -> int:
    """Write one round's submission, a review plot and the model's metadata.

    Parameters
    ----------
    data
        As for train. Nothing later than the reference date is used.
    fit
        The file that train wrote.
    locations
        The hub's locations.csv.
    tasks
        The hub's tasks.json.
    reference_date
        The round, such as 2025-11-22.
    model_id
        TEAM-MODEL.
    out
        The folder in which to make TEAM-MODEL/.
    target
        The weekly count to forecast. By default, the hub's weekly admissions.
    paths
        How many trajectories the quantiles and probabilities come from.
    backfill
        Correct recent counts for the revisions to be expected.
    seed
        Decides the trajectories.
    """
    from bnode_stan.hub.config import read_config
    from bnode_stan.hub.fit import load_hub_fit
    from bnode_stan.hub.metadata import check_metadata, check_model_id, find_metadata
    from bnode_stan.hub.submission import forecast_hub, submission_files

    for written in submission_files(out, model_id, reference_date):
        check_folder(written.parent, [written.name], [data, fit, locations, tasks])
    hub = read_config(tasks)
    check_model_id(model_id, hub)
    trained = load_hub_fit(fit)
    submission = forecast_hub(
        data,
        fit=trained,
        locations=locations,
        tasks=tasks,
        reference_date=reference_date,
        target=target,
        paths=paths,
        backfill=backfill,
        seed=seed,
    )
    file = submission.write(out, model_id)
    _tell(submission.notes)
    if metadata := find_metadata(model_id, out / "model-metadata"):
        _tell(finding.text for finding in check_metadata(metadata, hub))
    print(f"Wrote {file}: {len(submission.rows):,} rows for {len(submission.paths.locations)} locations.")
    _refuse(file, submission.problems)
    if trained.diagnostics.converged:
        return 0
    _tell([f"The fit in {fit} is {trained.diagnostics}"])
    return NOT_TRUSTED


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
