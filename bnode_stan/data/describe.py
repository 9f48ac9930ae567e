"""One line that says what was read."""

import numpy as np
import pandas as pd

from bnode_stan.data.frame import SERIES, TIME, below, latest, value_columns
from bnode_stan.data.spacing import Spacing, spacing
from bnode_stan.wording import counted, listed, moment


def describe(frame: pd.DataFrame) -> str:
    """Rows, times, spacing, gaps, missing and censored cells, and whatever reading left out or changed."""
    if frame.empty:
        return "0 rows"
    frame = latest(frame)
    names = value_columns(frame)
    times = frame[TIME]
    step = spacing(times)
    series = f" in {frame[SERIES].nunique():,} series" if SERIES in frame else ""
    span = f"{moment(times.min())} to {moment(times.max())}, {step.name}"
    if times.nunique() == 1:
        span = f"at {moment(times.min())}"
    elif step.regular:
        gaps, absent = _gaps(frame, step)
        span += f", {counted(gaps, 'gap')} ({counted(absent, 'absent row')})" if gaps else ", no gaps"
    censored = sum(int(frame[below(name)].count()) for name in names if below(name) in frame)
    missing = int(frame[names].isna().to_numpy().sum()) - censored
    cells = [
        counted(count, f"{kind} cell")
        for kind, count in (("missing", missing), ("censored", censored))
        if count
    ]
    head = f"{counted(len(frame), 'row')} of {listed(names, 4)}{series}, {span}"
    return "; ".join([head, *cells, *frame.attrs.get("notes", ())])


def _gaps(frame: pd.DataFrame, step: Spacing) -> tuple[int, int]:
    times = frame[TIME]
    intervals = (times.groupby(frame[SERIES]).diff() if SERIES in frame else times.diff()).dropna()
    if times.dtype.kind == "M":
        intervals = intervals.dt.total_seconds() / 86_400
    absent = np.maximum(np.round(intervals.to_numpy(dtype=float) / step.length) - 1, 0)
    return int(np.count_nonzero(absent)), int(absent.sum())
