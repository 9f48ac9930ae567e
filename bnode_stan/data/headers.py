"""Headers that are themselves times."""

import re
from collections.abc import Sequence
from itertools import pairwise

from bnode_stan.data.stamps import read_stamp

_NUMBERED = re.compile(r"(?:day|week|wk|w|d|t)[ _]?\d{1,4}", re.IGNORECASE)
_YEAR = re.compile(r"(?:1[6-9]|20)\d\d")
_COMPACT_DATE = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d")


def header_text(name: str) -> str:
    """A header as it was written, before a repeated one was numbered as in "2020-03-01 (2)"."""
    return re.sub(r" \(\d+\)$", "", name)


def time_headers(names: Sequence[str]) -> list[int]:
    """Which headers are times, if the table has them as columns: dates, weeks, years, or "Day 1" onwards."""
    stamped = [j for j, name in enumerate(names) if read_stamp(header_text(name))]
    if len({names[j] for j in stamped}) >= 2:
        return stamped
    compact = [j for j, name in enumerate(names) if _COMPACT_DATE.fullmatch(name)]
    if len(compact) >= max(3, len(names) / 2):
        return compact
    years = [j for j, name in enumerate(names) if _YEAR.fullmatch(name)]
    steps = {int(names[b]) - int(names[a]) for a, b in pairwise(years)}
    if len(years) >= 3 and steps in ({1}, {-1}) and not any(names[j].isdecimal() for j in range(years[0])):
        return years
    numbered = [j for j, name in enumerate(names) if _NUMBERED.fullmatch(name)]
    return numbered if len(numbered) >= max(3, len(names) / 2) else []
