"""What a table's values mean: new counts or running totals, and how much time each covers.

The user's word settles it. Without that the values must leave no doubt. Whatever is settled is written into the
frame, so that a second reading, of the frame or of its CSV, finds the same meaning and asks nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from bnode_stan.data.frame import SERIES, SETTLED, TIME, key_columns, reported, since, value_columns
from bnode_stan.data.periods import spans_several, with_stated_spans
from bnode_stan.data.spacing import spacing
from bnode_stan.errors import InputError
from bnode_stan.reading.meaning.cumulative import differences, looks_cumulative
from bnode_stan.reading.meaning.gaps import (
    Gaps,
    accumulated,
    doubt_about_gaps,
    idle_rows,
    own_periods,
    with_absent_rows,
)
from bnode_stan.wording import counted, quoted


@dataclass(frozen=True)
class Meaning:
    """What is known of the values beforehand. See `read_table`."""

    cumulative: bool | None = None
    gaps: Gaps | None = None
    counts: bool | Sequence[str] | None = None
    covariates: Sequence[str] = ()

    def is_count(self, name: str) -> bool | None:
        """None where nobody has said."""
        if name in self.covariates:
            return False
        return self.counts if self.counts is None or isinstance(self.counts, bool) else name in self.counts


def interpreted(
    frame: pd.DataFrame, meaning: Meaning, calendar: pd.Series, settled: Sequence[str] | None
) -> tuple[pd.DataFrame, list[str]]:
    """The frame as new counts over known spans, and notes on what was changed.

    `calendar` holds the times of the whole table. `settled` is what an earlier reading found, if there was one.
    """
    observed = [name for name in value_columns(frame) if name not in meaning.covariates]
    counts = [name for name in observed if _may_be_count(frame, name, meaning)]
    changed = [name for name in observed if meaning.is_count(name)] or observed
    if frame.duplicated(key_columns(frame)).any():
        if meaning.cumulative or meaning.gaps:
            raise InputError("--cumulative and --gaps need one row for each time. Leave them out.")
        counts = []
    fresh = [name for name in counts if name not in (settled or ())]
    totals = [name for name in fresh if meaning.cumulative is None and _may_be_totals(frame, name)]
    notes = [_ask_about_totals(frame, name, meaning) for name in totals]

    if meaning.gaps:
        frame = with_absent_rows(frame, calendar if meaning.gaps == "zero" else None)
    if meaning.cumulative or meaning.gaps:
        for name in changed:
            frame, more = (_differenced if meaning.cumulative else _filled)(frame, name, meaning.gaps)
            notes += more
    else:
        frame, more = _as_it_stands(frame, [name for name in fresh if since(name) not in frame])
        notes += more

    for name in counts:
        told_gaps = (meaning.cumulative or meaning.gaps) and since(name) not in frame
        if (told_gaps and (doubt_about_gaps(frame, name) or own_periods(frame, name) is not None)) or (
            meaning.cumulative is not None and looks_cumulative(frame, name)
        ):
            frame = with_stated_spans(frame, name)
    # A column that was not examined may yet be given to a model as counts.
    known = [*counts, *(settled or ()), *(changed if meaning.gaps or meaning.cumulative is not None else ())]
    frame.attrs[SETTLED] = [
        name
        for name in value_columns(frame)
        if name not in totals and (name in known or meaning.counts is not None)
    ]
    return frame, notes


def _may_be_count(frame: pd.DataFrame, name: str, meaning: Meaning) -> bool:
    values, said = frame[name].dropna(), meaning.is_count(name)
    return bool(((values >= 0) & (values % 1 == 0)).all()) if said is None else said


def _may_be_totals(frame: pd.DataFrame, name: str) -> bool:
    stated = since(name) in frame and frame[since(name)][reported(frame, name)].notna().all()
    return not stated and looks_cumulative(frame, name)


def _ask_about_totals(frame: pd.DataFrame, name: str, meaning: Meaning) -> str:
    """Totals may be read as they stand, since a model can observe them. They may not pass for new counts."""
    if meaning.is_count(name):
        raise InputError(
            f"{quoted(name)} hardly ever falls, and rises like a running total. Pass --cumulative if it is one, "
            f"or --no-cumulative if these are new counts.{_or_another_column(frame)}"
        )
    return f"{quoted(name)} may be a running total (pass --cumulative or --no-cumulative)"


def _or_another_column(frame: pd.DataFrame) -> str:
    return " Or name the columns that you need with --value." if len(value_columns(frame)) > 1 else ""


def _as_it_stands(frame: pd.DataFrame, counts: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """Gaps are missing reports, unless they only lie between the periods of, say, weekly counts on daily rows."""
    for name in counts:
        if doubt := doubt_about_gaps(frame, name):
            raise InputError(doubt + _or_another_column(frame))
    starts = {name: found for name in counts if (found := own_periods(frame, name)) is not None}
    if not starts:
        return frame, []
    notes = [f"each value of {quoted(name)} covers the period since the one before" for name in starts]
    used = frame[frame.drop(columns=key_columns(frame)).notna().any(axis=1)].reset_index(drop=True)
    if all(own_periods(used, name) is None for name in starts):
        return used, [f"left out {counted(len(frame) - len(used), 'blank row')} between the reports"]
    step = spacing(frame[TIME])
    for name, found in starts.items():
        frame = with_stated_spans(frame.assign(**{since(name): found}), name, step)
    return frame, notes


def _filled(frame: pd.DataFrame, name: str, gaps: Gaps | None) -> tuple[pd.DataFrame, list[str]]:
    if gaps == "zero":
        blank = ~reported(frame, name)
        note = f"{counted(int(blank.sum()), 'gap')} in {quoted(name)} read as 0"
        return frame.assign(**{name: frame[name].mask(blank, 0.0)}), [note]
    idle = idle_rows(frame, name, lone=gaps == "accumulate")
    frame = frame.assign(**{name: frame[name].mask(idle)})
    notes = [f"{counted(int(idle.sum()), 'zero')} in {quoted(name)} read as no report"] if idle.any() else []
    if gaps == "accumulate":
        frame = accumulated(frame, name)
        several = counted(int(spans_several(frame, name).sum()), "value")
        notes.append(f"{several} of {quoted(name)} taken to cover the gap before")
    return frame, notes


def _differenced(frame: pd.DataFrame, name: str, gaps: Gaps | None) -> tuple[pd.DataFrame, list[str]]:
    """A total that stands still between reports says no more than a blank, so the next count covers both."""
    if gaps == "zero":
        carried = (frame.groupby(SERIES)[name] if SERIES in frame else frame[name]).ffill()
        return differences(frame.assign(**{name: frame[name].mask(~reported(frame, name), carried)}), name)
    counts, notes = differences(frame, name)
    idle = idle_rows(counts, name, lone=gaps == "accumulate")
    if not idle.any():
        return counts, notes
    counts, notes = differences(frame.assign(**{name: frame[name].mask(idle)}), name)
    return counts, [*notes, f"{counted(int(idle.sum()), 'unchanged total')} read as no report"]
