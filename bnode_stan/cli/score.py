"""`bnode score`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from bnode_stan.cli.outputs import SCORE_FILES, check_folder, write_scores


def score(
    *files: Path,
    truth: Path,
    baseline: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    target: str | None = None,
    exclude: list[str] | None = None,
    output_type: Literal["quantile", "pmf", "sample"] = "quantile",
    locations: Path | None = None,
    gaps: Literal["missing", "zero", "accumulate"] | None = None,
    by: list[Literal["horizon", "series", "time"]] | None = None,
    out: Path | None = None,
) -> None:
    """Score forecasts: WIS and its parts, relative WIS and coverage, as CSV.

    Parameters
    ----------
    files
        Hub submissions, forecast.csv files, or folders of them.
    truth
        A hub's target data, or the table that was forecast.
    baseline
        The forecasts that relative WIS compares with.
    target
        The target or variable to score. By default, a hub's weekly admissions, or every variable.
    exclude
        A series to leave out, such as US. May be repeated.
    output_type
        Which rows of a hub's files to score. Samples are scored as trajectories.
    locations
        The hub's locations.csv, with which FluSight's rate changes are worked out from the truth's counts.
    gaps
        What the truth's blank cells and absent rows mean.
    by
        Split the printed table. May be repeated.
    out
        A folder for every forecast's scores, the tables by horizon and by series, and the plots.
    """
    from bnode_stan.files import csv_text
    from bnode_stan.hub.outcomes import rate_changes
    from bnode_stan.scoring import scores
    from bnode_stan.scoring.inputs import expanded

    if out:
        read = expanded([*files, *(baseline or []), truth, *([locations] if locations else [])])
        check_folder(out, SCORE_FILES, [path for path in read if isinstance(path, Path)])
    changes = locations and output_type == "pmf" and (target is None or target.endswith("rate change"))
    result = scores.score(
        files,
        rate_changes(truth, locations) if locations and changes else truth,
        baseline=baseline,
        target=target,
        exclude=exclude or (),
        gaps=gaps,
        output_type=output_type,
    )
    series = set(result.tasks["series"])
    hint = ["US is in these means and outweighs the states. Pass --exclude US to score as FluSight does."]
    for note in [*result.notes, *(hint if series > {"US"} and output_type != "pmf" else [])]:
        print(note, file=sys.stderr)
    print(csv_text(result.summary(by or ()).round(5)), end="")
    if out:
        write_scores(result, out)
