"""Line lists, which have a row for each case, counted by time."""

import re
from collections.abc import Sequence

import pandas as pd

from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.data.spacing import spacing
from bnode_stan.errors import InputError
from bnode_stan.reading.cells import as_text
from bnode_stan.reading.column_names import words
from bnode_stan.reading.limits import check_size

COUNT = "count"

_PERSON = re.compile(r"(case|patient|person|subject) ?(id|no|nr)|age( (in )?(years|yrs))?|alter|edad|idade")
_ATTRIBUTE = re.compile(
    r"(.* )?(id|no|nr|code|zip|fips|postcode)|(case|patient|record|row) number|(age|sex|gender)( .*)?"
    r"|lat(itude)?|lon(g|gitude)?|weight|height|household|generation|infector"
)
_COUNTS = re.compile(
    r"\b(cases|deaths|admissions|counts?|value|total|n|number of|anzahl|antal|aantal|casos)\b"
)
_FLAGS = {"", "0", "1", "true", "false", "yes", "no"}


def is_line_list(body: pd.DataFrame, times: pd.Series, numeric: Sequence[str]) -> bool:
    """Whether rows are people or times repeat unevenly, unlike strata, and no column could be a count."""
    said = {name: " ".join(words(name)) for name in body.columns}
    people = [name for name in body.columns if _PERSON.fullmatch(said[name])]
    if any(said[name].endswith("id") and body[name].is_unique for name in people):
        return True
    if any(_COUNTS.search(name) for name in said.values()):
        return False
    sizes = times.value_counts()
    even = sizes.max() == 1 or (len(sizes) > 2 and sizes.nunique() == 1 and not body.duplicated().any())
    if even and not set(people) & set(numeric):
        return False
    return all(
        name in people
        or _ATTRIBUTE.fullmatch(said[name])
        or (said[name] == "case" and body[name].is_unique)
        or (people and _is_flag(body[name]) and said[name] != "case")
        for name in numeric
    )


def count_rows(keys: pd.DataFrame, name: str, periodic: bool) -> pd.DataFrame:
    """Rows at each time from the first to the last. A list has every case, so a time with no row has 0."""
    index = _every_time(keys[TIME], periodic).rename(TIME)
    if SERIES in keys:
        check_size(rows=len(index) * keys[SERIES].nunique())
        index = pd.MultiIndex.from_product([index, keys[SERIES].unique().tolist()], names=[TIME, SERIES])
    counts = keys.groupby(list(keys.columns)).size()
    return counts.reindex(index, fill_value=0).astype(float).rename(name).reset_index()


def _is_flag(column: pd.Series) -> bool:
    return set(as_text(column).str.lower().unique()) <= _FLAGS


def _every_time(times: pd.Series, periodic: bool) -> pd.Index:
    first, last = times.min(), times.max()
    if times.dtype.kind == "f":
        if (times % 1 != 0).any():
            raise InputError("rows are counted at whole times, and some are not. Round them, or give dates.")
        check_size(rows=int(last - first) + 1)
        return pd.RangeIndex(int(first), int(last) + 1).astype(float)
    # A few cases may fall on one day of the week or month by chance.
    step = spacing(times)
    periodic = periodic or times.nunique() >= 6
    if periodic and step.months and step.regular:
        starts = pd.DatetimeIndex([first])
        periods = round((last - first).days / step.length)
        return pd.DatetimeIndex([step.shift(starts, i)[0] for i in range(periods + 1)]).union(
            list(set(times))
        )
    return pd.date_range(first, last, freq="7D" if periodic and times.dt.day_of_week.nunique() == 1 else "D")
