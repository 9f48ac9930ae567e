"""Line lists, which have a row for each case, counted by time."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bnode_stan.data.cells import as_text
from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.data.limits import check_size
from bnode_stan.data.names import words
from bnode_stan.data.spacing import spacing
from bnode_stan.errors import InputError

COUNT = "count"

_PERSON = re.compile(r"(case|patient|person|subject) ?(id|no|nr)|age( (in )?(years|yrs))?|alter|edad|idade")
_ATTRIBUTE = re.compile(
    r"(.* )?(id|no|nr|code|zip|fips|postcode)|(case|patient|record|row) number|(age|sex|gender)( .*)?"
    r"|lat(itude)?|lon(g|gitude)?|weight|height|household|generation|infector"
)
_FLAGS = ("", "0", "1", "true", "false", "yes", "no")


def is_line_list(body: pd.DataFrame, keys: pd.DataFrame, numeric: Sequence[str]) -> bool:
    """Whether times repeat, unevenly as strata would not, and no column of numbers could be a count."""
    if not keys.duplicated().any():
        return False
    said = {name: " ".join(words(name)) for name in body.columns}
    people = [name for name in body.columns if _PERSON.fullmatch(said[name])]
    if any(said[name].endswith("id") and body[name].is_unique for name in people):
        return True
    sizes = keys.value_counts()
    if len(sizes) > 2 and sizes.nunique() == 1 and not body.duplicated().any():
        return False
    return all(
        name in people
        or _ATTRIBUTE.fullmatch(said[name])
        or (said[name] == "case" and body[name].is_unique)
        or (
            people
            and set(as_text(body[name]).str.lower().unique()) <= set(_FLAGS)
            and body[name].nunique() > 1
            and not re.search("case|count|value", said[name])
        )
        for name in numeric
    )


def count_rows(keys: pd.DataFrame, name: str, periodic: bool) -> pd.DataFrame:
    """Rows at each time from the first to the last. A list has every case, so a time with no row has 0."""
    times = keys[TIME]
    if times.dtype.kind == "M":
        times = times.dt.normalize()
    elif (times % 1 != 0).any():
        raise InputError("rows are counted by whole times, and some are not. Round the times, or give dates.")
    first, last = times.min(), times.max()
    if times.dtype.kind == "f":
        check_size(rows=int(last - first) + 1)
        grid = pd.Index(np.arange(first, last + 1))
    else:
        step = spacing(times)
        # A few cases may fall a week apart by chance.
        coarse = step.regular and (periodic or times.nunique() >= 6)
        if coarse and step.months:
            grid = pd.date_range(
                first,
                last,
                freq=f"{step.months}ME" if step.anchor == "end" else pd.DateOffset(months=step.months),
            )
        else:
            weekly = (coarse or periodic) and times.dt.dayofweek.nunique() == 1
            grid = pd.date_range(first, last, freq="7D" if weekly else "D")
        grid = grid.union(pd.DatetimeIndex(times.unique()))
    index = grid.rename(TIME)
    if SERIES in keys:
        check_size(rows=len(grid) * keys[SERIES].nunique())
        index = pd.MultiIndex.from_product([grid, keys[SERIES].unique()], names=[TIME, SERIES])
    counts = keys.assign(**{TIME: times}).groupby(list(keys.columns)).size()
    return counts.reindex(index, fill_value=0).astype(float).rename(name).reset_index()
