"""A week's submission to a hub."""

import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from bnode_stan.checks import check_whole
from bnode_stan.draws.diagnostics import Diagnostics
from bnode_stan.errors import InputError
from bnode_stan.files import write_bytes, write_csv
from bnode_stan.hub.config import HubConfig, read_config
from bnode_stan.hub.fit import HubFit
from bnode_stan.hub.metadata import MODEL_ID, check_model_id, find_metadata, new_metadata
from bnode_stan.hub.row_checks import check_rows
from bnode_stan.hub.rows import Request, submission_rows, targets_of
from bnode_stan.hub.trajectories import Trajectories, simulate_paths
from bnode_stan.hub.validation import Validation
from bnode_stan.plots import pages
from bnode_stan.plots.hub import plot_review
from bnode_stan.plots.pages import REPORT
from bnode_stan.reading.hubverse import choose_target, read_day, read_locations, read_reports
from bnode_stan.reading.known_columns import Source
from bnode_stan.wording import quoted


@dataclass(frozen=True)
class Submission:
    """The rows for the hub, the paths behind them, and whatever the hub would refuse them for."""

    rows: pd.DataFrame
    paths: Trajectories
    request: Request
    used_history: bool
    diagnostics: Diagnostics  # of the fit
    problems: tuple[str, ...]
    notes: tuple[str, ...]
    hub: HubConfig

    def write(self, out: str | Path, model_id: str) -> Path:
        """Write the file, its review plot, a report and, unless it is there already, the model's metadata."""
        table, plot, report, metadata = submission_files(out, model_id, self.request.reference_date)
        check_model_id(model_id, self.hub)
        # As text, a horizon of -1 would be guarded like a formula.
        write_csv(self.rows.assign(horizon=pd.to_numeric(self.rows["horizon"]).astype("Int64")), table)
        title = f"{model_id}: {self.request.target}, {self.request.reference_date:%Y-%m-%d}"
        page, picture = _review(self, title)
        write_bytes(picture, plot)
        write_bytes(page.encode(), report)
        if not find_metadata(model_id, metadata.parent):
            write_bytes(new_metadata(model_id, used_history=self.used_history).encode(), metadata)
        return table


def submission_files(
    out: str | Path, model_id: str, reference_date: str | date
) -> tuple[Path, Path, Path, Path]:
    """Where the submission, its plot, the report and the metadata go."""
    if not re.fullmatch(MODEL_ID, model_id):
        raise InputError(
            f"The model id {quoted(model_id)} is not TEAM-MODEL. "
            "Use letters, digits and underscores on each side of one hyphen."
        )
    table = Path(out) / model_id / f"{read_day(reference_date, '--reference-date'):%Y-%m-%d}-{model_id}.csv"
    return (
        table,
        table.with_suffix(".png"),
        Path(out) / REPORT,
        Path(out) / "model-metadata" / f"{model_id}.yml",
    )


def forecast_hub(
    data: Source,
    *,
    fit: HubFit,
    locations: Source,
    tasks: str | Path,
    reference_date: str | date,
    target: str | None = None,
    paths: int = 4000,
    backfill: bool = True,
    seed: int = 0,
) -> Submission:
    """Forecast one round from nothing later than its reference date.

    Parameters
    ----------
    data, locations
        As for `train_hub`.
    fit
        The result of `train_hub` or `load_hub_fit`.
    tasks, reference_date
        The hub's tasks.json, and the date that names the round.
    target
        The weekly count to forecast. By default, the hub's weekly admissions.
    paths, seed
        How many trajectories the quantiles and probabilities come from, and the seed that decides them.
    backfill
        Correct recent counts for the revisions to be expected.

    Returns
    -------
    The `Submission`, with its `rows`, any `problems` that the hub would have with them, and `write()`.
    """
    check_whole("paths", paths, 1)
    check_whole("seed", seed, 0)
    day = read_day(reference_date, "--reference-date")
    hub = read_config(tasks)
    round_ = hub.tasks.round_for(f"{day:%Y-%m-%d}")
    request = Request(
        round_, day, choose_target({name for task in round_.model_tasks for name in targets_of(task)}, target)
    )
    places = read_locations(locations)
    reports = read_reports(data, places, request.target)
    fit.check_suits(request.target, reports.known(day))
    drawn = simulate_paths(
        fit, reports, places, day, request.last_week, count=paths, seed=seed, backfill=backfill
    )
    rows = submission_rows(request, drawn, np.random.default_rng(seed))
    notes = list(drawn.notes)
    if len(request.season) and request.peak_week not in set(rows["target"]):
        notes.append("Left out the peak week: the weeks in tasks.json are those of another season.")
    checked = Validation.of(
        len(rows), check_rows(rows.set_axis(rows.index + 2), round_, hub, places["population"])
    )
    return Submission(
        rows,
        drawn,
        request,
        fit.used_history,
        fit.diagnostics,
        checked.problems,
        (*notes, *checked.notes),
        hub,
    )


def _review(submission: Submission, title: str) -> tuple[str, bytes]:
    """A page to look over before the submission is sent, and the PNG of its figure."""
    paths, request, diagnostics = submission.paths, submission.request, submission.diagnostics
    weeks, names = paths.weeks[paths.weeks <= request.last_horizon_week], paths.locations["name"]
    picture = pages.png(plot_review(paths.reported, weeks, paths.at(weeks), names, title))
    if submission.problems:
        headline = "Do not submit this file: the hub would refuse it."
    elif not diagnostics.converged:
        headline = "Do not rely on this forecast: the fit has not converged."
    else:
        headline = "The file passes the hub's checks. Look over each location before you submit it."
    details = [*submission.problems, *submission.notes, *diagnostics.lines]
    ahead = weeks[weeks >= request.reference_date]
    medians = np.median(paths.at(ahead), axis=0).round().astype(int)
    table = pd.DataFrame({"location": names.to_numpy(), **dict(zip(ahead.astype(str), medians, strict=True))})
    parts = [
        pages.verdict(diagnostics.converged and not submission.problems, headline, details),
        pages.image(picture, "Each location's recent reports and forecast"),
        pages.element("h2", "Medians"),
        pages.table(table),
    ]
    return pages.page(title, parts), picture
