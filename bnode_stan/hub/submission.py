"""A week's submission to a hub."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from bnode_stan.checks import check_whole
from bnode_stan.data.vintages import Reports
from bnode_stan.errors import InputError
from bnode_stan.files import write_bytes, write_csv
from bnode_stan.fitting.plan import Plan
from bnode_stan.hub.clone import HubFiles, hub_files
from bnode_stan.hub.config import HubConfig, read_config
from bnode_stan.hub.fit import EarlierHubFit, HubFit
from bnode_stan.hub.metadata import MODEL_ID, check_model_id, find_metadata, new_metadata
from bnode_stan.hub.review import review
from bnode_stan.hub.row_checks import check_rows
from bnode_stan.hub.rows import Request, submission_rows, weekly_targets
from bnode_stan.hub.tasks import Round
from bnode_stan.hub.trajectories import Trajectories, simulate_paths
from bnode_stan.hub.validation import Validation
from bnode_stan.plots.pages import REPORT
from bnode_stan.reading.hubverse import read_day, read_locations, read_targets
from bnode_stan.reading.known_columns import Source
from bnode_stan.wording import listed, quoted


@dataclass(frozen=True)
class Hub:
    """A hub's files, once they are read. The first of its `targets` is the chief one."""

    config: HubConfig
    places: pd.DataFrame
    targets: Mapping[str, Reports]
    clone: Path | None

    @classmethod
    def read(cls, files: HubFiles, config: HubConfig, round_: Round, target: str | None) -> "Hub":
        """With those weekly targets of a round that the data hold."""
        places = read_locations(files.locations)
        return cls(
            config, places, read_targets(files.data, places, weekly_targets(round_), target), files.clone
        )


@dataclass(frozen=True)
class Destination:
    """Where a submission, its metadata, its report and the plot of its first target go."""

    table: Path
    metadata: Path
    report: Path
    plot: Path

    @classmethod
    def of(
        cls, out: str | Path, model_id: str, day: str | date, hub: HubConfig, clone: Path | None
    ) -> "Destination":
        if not re.fullmatch(MODEL_ID, model_id):
            raise InputError(
                f"The model id {quoted(model_id)} is not TEAM-MODEL. "
                "Use letters, digits and underscores on each side of one hyphen."
            )
        check_model_id(model_id, hub)
        out, stem = Path(out), f"{read_day(day, '--reference-date'):%Y-%m-%d}-{model_id}"
        outputs = clone / hub.admin.model_output_dir if clone else out
        if clone and any(
            out.resolve().is_relative_to(x.resolve()) for x in (outputs, clone / "model-metadata")
        ):
            raise InputError(f"The hub would take the plots in {out} for a submission. Choose another --out.")
        return cls(
            outputs / model_id / f"{stem}.csv",
            (clone or out) / "model-metadata" / f"{model_id}.yml",
            out / REPORT,
            (out if clone else out / model_id) / f"{stem}.png",
        )


@dataclass(frozen=True)
class Submission:
    """The `rows` for the hub, the `paths` of each weekly target, and any `problems` that it would refuse them for."""

    rows: pd.DataFrame
    paths: Mapping[str, Trajectories]
    requests: tuple[Request, ...]
    used_history: bool
    problems: tuple[str, ...]
    notes: tuple[str, ...]
    hub: Hub

    @property
    def trusted(self) -> bool:
        """False if a target's fit has not converged, or grossly misfits. The notes then say why."""
        return all(paths.verdict.trusted for paths in self.paths.values())

    def write(self, out: str | Path, model_id: str) -> Path:
        """Write the file, its plots, a report and, unless it is there already, the model's metadata.

        For a clone, the file and the metadata go where the hub wants them, and only the rest goes to `out`.
        """
        to = Destination.of(out, model_id, self.requests[0].reference_date, self.hub.config, self.hub.clone)
        forecasts = [(request, self.paths[request.target]) for request in self.requests]
        page, pictures = review(model_id, forecasts, self.problems, self.notes)
        write_csv(self.rows.assign(horizon=whole_horizons(self.rows)), to.table)
        for place, (target, picture) in enumerate(pictures.items()):
            ending = re.sub(r"\W+", "-", f" {target}") if place else ""
            write_bytes(picture, to.plot.with_stem(to.plot.stem + ending))
        write_bytes(page.encode(), to.report)
        if not find_metadata(model_id, to.metadata.parent):
            write_bytes(new_metadata(model_id, used_history=self.used_history).encode(), to.metadata)
        return to.table


def whole_horizons(rows: pd.DataFrame) -> pd.Series:
    """As text, a horizon of -1 would be guarded in a CSV file like a formula."""
    return pd.to_numeric(rows["horizon"]).astype("Int64")


def forecast_hub(
    data: Source,
    *,
    reference_date: str | date,
    fit: HubFit | EarlierHubFit | None = None,
    locations: Source | None = None,
    tasks: str | Path | None = None,
    target: str | None = None,
    paths: int = 4000,
    backfill: bool = True,
    seed: int = 0,
) -> Submission:
    """Forecast one round from nothing later than its reference date.

    Parameters
    ----------
    data
        The folder of a hub's clone. Or else weekly `date, location, value`, with `as_of` if they come in vintages.
    reference_date
        The date that names the round.
    fit
        The result of `train_hub` or `load_hub_fit`. By default, the weights that ship with the package.
    locations, tasks
        The hub's locations.csv and tasks.json. By default, those of the clone.
    target
        The one weekly target to forecast. By default, all that the round asks for and the data hold.
    paths, seed
        How many trajectories the quantiles and probabilities come from, and the seed that decides them.
    backfill
        Correct recent values for the revisions to be expected.

    Returns
    -------
    The `Submission`, with its `rows`, any `problems` that the hub would have with them, and `write()`.
    """
    check_whole("paths", paths, 1)
    if isinstance(fit, EarlierHubFit):
        raise InputError(
            "The fit is of version 0.1.0's hub model, which the pretrained forecaster has replaced. "
            "Leave out --fit, or train again with `bnode hub train`."
        )
    plan, day = Plan(seed=seed), read_day(reference_date, "--reference-date")
    files = hub_files(data, locations, tasks)
    config = read_config(files.tasks)
    hub = Hub.read(files, config, config.tasks.round_for(f"{day:%Y-%m-%d}"), target)
    if fit:
        trained = fit.target if fit.target and fit.target in hub.targets else next(iter(hub.targets))
        fit.check_suits(trained, hub.targets[trained].known(day))
    return forecast_round(hub, day, target, paths, plan, fit, backfill)


def forecast_round(
    hub: Hub,
    day: pd.Timestamp,
    target: str | None,
    count: int,
    plan: Plan,
    fit: HubFit | None = None,
    backfill: bool = True,
) -> Submission:
    round_ = hub.config.tasks.round_for(f"{day:%Y-%m-%d}")
    asked = [name for name in weekly_targets(round_, day) if target in (None, name)]
    requests = [Request(round_, day, name) for name in hub.targets if name in asked]
    if not requests:
        raise InputError(
            f"The round asks for {listed(asked) or 'other targets'}, and the data hold none of them."
        )
    until = {request.target: request.last_week for request in requests}
    drawn, notes = simulate_paths(
        hub.targets, until, hub.places, day, count=count, plan=plan, fit=fit, backfill=backfill
    )
    requests = [request for request in requests if request.target in drawn]
    rows = submission_rows(requests, drawn, np.random.default_rng(plan.seed))
    notes += [
        f"Left out {quoted(name)}: the data do not hold it." for name in asked if name not in hub.targets
    ]
    for request in requests:
        paths = drawn[request.target]
        own = [*paths.notes, *([] if paths.verdict.trusted else str(paths.verdict).splitlines())]
        if len(request.season) and request.peak_week not in set(rows["target"]):
            own.append("Left out the peak week: the weeks in tasks.json are those of another season.")
        notes += [f"{request.target}: {note}" if len(requests) > 1 else note for note in own]
    checked = Validation.of(
        len(rows), check_rows(rows.set_axis(rows.index + 2), round_, hub.config, hub.places["population"])
    )
    history = bool(fit and fit.used_history)
    return Submission(rows, drawn, tuple(requests), history, checked.problems, (*notes, *checked.notes), hub)
