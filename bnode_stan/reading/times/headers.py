"""Headers that are themselves times."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from bnode_stan.reading.column_names import calendar_part
from bnode_stan.reading.times.cell import read_stamp

_NUMBERED = re.compile(
    r"(?P<before>[^\W\d]+(?:[ _.]+[^\W\d]+)?)?[ _.#-]*(?P<number>\d{1,4})[ _.]*(?P<after>[^\W\d]+)?"
)
_TIME_LETTERS = {"w", "d", "t", "sem"}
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
    return _numbered_headers(names)


def numbered(name: str) -> tuple[str, int] | None:
    """The word and the number of a header such as "SE 01", "Day 3" or "12. KW"."""
    parts = _NUMBERED.fullmatch(name)
    word = parts and " ".join(filter(None, (parts["before"], parts["after"])))
    return (word.lower(), int(parts["number"])) if parts and word else None


def _numbered_headers(names: Sequence[str]) -> list[int]:
    """Headers that count with one word. Any word will do if the count goes on for long, and in order."""
    found = {j: parts for j, name in enumerate(names) if (parts := numbered(header_text(name)))}
    if not found:
        return []
    word = Counter(word for word, _ in found.values()).most_common(1)[0][0]
    places = [j for j in found if found[j][0] == word]
    in_order = sum(found[b][1] - found[a][1] == 1 for a, b in pairwise(places))
    telling = word in _TIME_LETTERS or calendar_part(word) or in_order >= max(5, 0.9 * len(places) - 1)
    return places if telling and len(places) >= max(3, len(names) / 2) else []
