"""The page and the plots to look over before a submission is sent."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bnode_stan.hub.rows import Request
from bnode_stan.hub.trajectories import Trajectories
from bnode_stan.plots import pages
from bnode_stan.plots.hub import plot_review

_WEEKS_DRAWN = 9


def review(
    model_id: str,
    forecasts: Sequence[tuple[Request, Trajectories]],
    problems: Sequence[str],
    notes: Sequence[str],
) -> tuple[str, Mapping[str, bytes]]:
    """The page, and a PNG for each target."""
    doubted = [paths.verdict for _, paths in forecasts if not paths.verdict.trusted]
    if problems:
        headline = "Do not submit this file: the hub would refuse it."
    elif doubted:
        headline = doubted[0].headline
    else:
        headline = "The file passes the hub's checks. Look over each location before you submit it."
    parts, pictures = [pages.verdict(not (problems or doubted), headline, [*problems, *notes])], {}
    day = forecasts[0][0].reference_date
    for request, paths in forecasts:
        weeks, names = (
            paths.weeks[paths.weeks <= request.last_horizon_week][-_WEEKS_DRAWN:],
            paths.locations["name"],
        )
        title = f"{model_id}: {request.target}, {day:%Y-%m-%d}"
        figure = plot_review(paths.reported, weeks, paths.at(weeks), names, title, counts=paths.counts)
        pictures[request.target] = pages.png(figure)
        ahead = weeks[weeks >= day]
        medians = np.median(paths.at(ahead), axis=0)
        columns = zip(
            ahead.astype(str), medians.round().astype(int) if paths.counts else medians, strict=True
        )
        parts += [
            pages.element("h2", request.target),
            pages.image(pictures[request.target], "Each location's recent reports and forecast"),
            pages.element("h3", "Medians"),
            pages.table(pd.DataFrame({"location": names.to_numpy(), **dict(columns)})),
        ]
    return pages.page(f"{model_id}: {day:%Y-%m-%d}", parts), pictures
