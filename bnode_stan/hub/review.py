"""A page to look over before a submission is sent."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bnode_stan.plots import pages
from bnode_stan.plots.hub import plot_review

if TYPE_CHECKING:
    from bnode_stan.hub.submission import Submission


def review(submission: "Submission", title: str) -> tuple[str, bytes]:
    """The page, and the PNG of its figure."""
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
