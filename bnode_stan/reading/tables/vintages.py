"""Tables that say when each value was reported: vintages, reporting triangles, and line lists with a report date."""

import re
from dataclasses import replace

import pandas as pd

from bnode_stan.data.frame import AS_OF, SERIES, TIME, key_columns, value_columns
from bnode_stan.data.spacing import spacing
from bnode_stan.errors import InputError
from bnode_stan.reading.cells import as_text
from bnode_stan.reading.column_names import find_column, matching, split_names, words
from bnode_stan.reading.numbers import NumberReader
from bnode_stan.reading.tables.linelist import is_line_list
from bnode_stan.reading.tables.long import Request, Tidied, tidy_long
from bnode_stan.reading.tables.value_columns import numeric_columns
from bnode_stan.reading.times.choose_columns import time_candidates
from bnode_stan.reading.times.combine_columns import read_times
from bnode_stan.wording import quoted

_NAMES = ("as of", "report date")
_DELAY = re.compile(
    r"(?i)(?P<word>value|delay|lag|d)?[ _]?(?P<beyond>>)?(?P<number>-?\d{1,3}) ?(?P<unit>[dw])?"
)
_DAYS = {"d": 1, "w": 7}
_MOST_REPORT_DATES = 150
_UNKNOWN = "1000-01-01"  # the report date of a case that has none, which counts as known from the start


def tidy_vintages(
    body: pd.DataFrame, request: Request, numbers: NumberReader, as_of: str | bool
) -> Tidied | None:
    """Each value as it stood on each day `AS_OF`, or None if the table does not say when its values came."""
    if as_of is True and (delays := _delay_columns(body, request)):
        return _from_triangle(body, delays, request, numbers)
    column = (
        _report_column(body, request) if as_of is True else find_column(str(as_of), body.columns, "--as-of")
    )
    if column is None:
        return None
    days = read_times(body, [column], request.calendar, numbers)[0]
    if days.dtype.kind != "M":
        raise InputError(
            f"{quoted(column)} must hold the dates of the reports. Name another column with --as-of."
        )
    if request.count_rows or (
        not request.value and is_line_list(body, days, numeric_columns(body, [column]))
    ):
        # Every report date of a line list gets a row for every time, so the older ones count as one.
        days = days.clip(lower=days.drop_duplicates().nlargest(_MOST_REPORT_DATES).min())
    # Each vintage is read as a series of its own.
    labelled = body.assign(**{column: days.dt.strftime("%Y-%m-%d").fillna(_UNKNOWN).astype("str")})
    if not request.value:  # A column of the delays themselves is no value.
        labelled = labelled.drop(columns=matching("delay", body.columns))
    by = split_names(request.by, body.columns) or matching(SERIES, body.columns)[:1]
    tidied = tidy_long(labelled, replace(request, by=",".join([column, *by]), settled=None), numbers)
    labels = tidied.frame.pop(SERIES)
    frame = tidied.frame.assign(**{SERIES: labels.str[13:].replace("", "(blank)")} if by else {})
    frame = frame[[*key_columns(frame), *frame.columns.drop(key_columns(frame))]]
    issued = pd.to_datetime(labels.str[:10].mask(labels.str.startswith(_UNKNOWN)))
    cases = any("line list" in note for note in tidied.notes)
    if not (cases or frame.duplicated(key_columns(frame)).any()):
        return replace(tidied, frame=frame)  # Each time was reported once.
    _check_dates(frame)
    if issued.isna().any() and not cases:
        raise InputError(f"some rows have no date in {quoted(column)}. Fill those in.")
    frame[AS_OF] = issued.fillna(frame[TIME]).dt.as_unit(frame[TIME].dt.unit)
    if cases:  # of which none can be reported before it happens
        frame[AS_OF] = frame[[TIME, AS_OF]].max(axis=1).where(frame[TIME] <= issued.max(), frame[TIME])
        frame = frame.groupby([*key_columns(frame), AS_OF], as_index=False).sum()
    frame = frame.sort_values([*key_columns(frame), AS_OF], ignore_index=True)
    if cases or _holds_additions(frame):
        return replace(
            tidied,
            frame=_added_up(frame, request),
            notes=[*tidied.notes, "each report adds to the earlier ones"],
        )
    return replace(tidied, frame=frame)


def _report_column(body: pd.DataFrame, request: Request) -> str | None:
    """A column of dates with such a name that is not already in use, nor the table's only one."""
    asked = [*split_names(request.time, body.columns), *split_names(request.by, body.columns), *request.where]
    used = {name for wanted in asked for name in matching(wanted, body.columns)}
    named = [name for name in body.columns if " ".join(words(name)) in _NAMES and name not in used]
    named = [name for name in named if time_candidates(body[[name]], request.calendar)]
    if named and (request.time or time_candidates(body.drop(columns=named), request.calendar)):
        return str(named[0])
    return None


def _check_dates(frame: pd.DataFrame) -> None:
    if frame[TIME].dtype.kind != "M":
        raise InputError("a table of reports over time needs dates, and its times are numbers. Give dates.")


def _holds_additions(frame: pd.DataFrame) -> bool:
    """A value as it stood seldom falls far, but each day's new reports often are far fewer than the last day's."""
    values = frame[value_columns(frame)[0]]
    before = values.groupby([frame[key] for key in key_columns(frame)]).shift()
    changes, falls = int(((values - before).abs() > 0).sum()), int((values < 0.7 * before).sum())
    if changes >= 10 and 0.2 * changes < falls < 0.3 * changes:
        raise InputError(
            f"{quoted(values.name)} often falls from one report to the next, so it may hold either new reports or "
            "values as they stood. Give the values as they stood, or keep one vintage with --where."
        )
    return falls >= max(0.3 * changes, 3)


def _added_up(frame: pd.DataFrame, request: Request) -> pd.DataFrame:
    names = [name for name in value_columns(frame) if name not in request.meaning.covariates]
    return frame.assign(**{name: frame.groupby(key_columns(frame))[name].cumsum() for name in names})


def _delay_columns(body: pd.DataFrame, request: Request) -> dict[str, re.Match[str]]:
    """Columns such as `value_0w`, `value_1w` or `d0`, `d1`, unless the user asked for one of them."""
    found = {
        name: match
        for name in body.columns
        if (match := _DELAY.fullmatch(name))
        and (match["unit"] or (match["word"] or "value").lower() != "value")
    }
    numbers = sorted(int(match["number"]) + bool(match["beyond"]) for match in found.values())
    asked = any(matching(name, body.columns) for name in split_names(request.value, body.columns))
    in_a_row = len(numbers) > 2 and numbers[0] <= 0 and numbers == list(range(numbers[0], numbers[-1] + 1))
    return found if in_a_row and not asked else {}


def _from_triangle(
    body: pd.DataFrame, delays: dict[str, re.Match[str]], request: Request, numbers: NumberReader
) -> Tidied:
    name, *others = split_names(request.value, []) or ["value"]
    if others:
        raise InputError(
            f"a reporting triangle holds one column of values, so it has no {quoted(others[0])}. "
            "Give a row for each time and report date, with that date in a column as_of."
        )
    tidied = tidy_long(
        body.assign(**{x: as_text(body[x]) for x in delays}), replace(request, value=list(delays)), numbers
    )
    wide, parts = tidied.frame, []
    _check_dates(wide)
    step, first = spacing(wide[TIME]), min(int(match["number"]) for match in delays.values())
    for column, match in delays.items():
        later = int(match["number"]) + bool(match["beyond"]) - first
        if unit := _DAYS.get((match["unit"] or "").lower()):
            issued = wide[TIME] + pd.Timedelta(days=unit * later)
        else:
            issued = pd.Series(step.shift(pd.Index(wide[TIME]), later), wide.index)
        parts.append(wide[key_columns(wide)].assign(**{name: wide[column], AS_OF: issued}))
    frame = pd.concat(parts).dropna(subset=name).sort_values([*key_columns(wide), AS_OF], ignore_index=True)
    # Some triangles write 0 in the cells that cannot have been reported yet.
    to_come = frame[AS_OF] > frame[TIME].max()
    frame = frame if frame[name][to_come].any() else frame[~to_come].reset_index(drop=True)
    added = _holds_additions(frame)
    note = f"a reporting triangle of {'new reports' if added else 'totals so far'}"
    return replace(tidied, frame=_added_up(frame, request) if added else frame, notes=[*tidied.notes, note])
