"""Tables of values over groups, such as cases by age, as frames with a column for each cell, such as cases[child].

A table may have a column of labels for each group, or a column of values for each cell.
"""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from bnode_stan.data.frame import AS_OF, SERIES, TIME, below, cell_name, has_vintages, key_columns, since
from bnode_stan.errors import InputError
from bnode_stan.reading.arrays import Axis, is_total, label_for
from bnode_stan.reading.cells import as_text
from bnode_stan.reading.column_names import find_column, matching, split_names
from bnode_stan.reading.tables.find_header import Table
from bnode_stan.reading.tables.long import Request, Tidied
from bnode_stan.reading.tables.series import series_labels
from bnode_stan.wording import listed, moment, quoted

ColumnGroups = Mapping[str, Mapping[str, Sequence[str]]]  # for each name, the labels of each of its groups
_Tidy = Callable[[Table, Request], Tidied]
_TOTAL, _BLANK = "(total)", "(blank)"


def _cells(name: str, groups: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    return {cell_name(name, labels): labels for labels in itertools.product(*groups.values())}


def cell_columns(groups: ColumnGroups) -> list[str]:
    return [cell for name, own in groups.items() for cell in _cells(name, own)]


def implied_groups(wanted: Sequence[str], body: pd.DataFrame) -> ColumnGroups:
    """The groups of names such as cases[child], where the table has a column that holds their labels."""
    cells: dict[str, list[str]] = {}
    for cell in wanted:
        if found := re.fullmatch(r"([^\[]*[^\[\s])\[(.+)\]", cell):
            cells.setdefault(found[1], []).append(found[2])
    implied = {}
    for name, own in cells.items():
        parts = zip(*(inside.split(", ") for inside in own), strict=False)
        # The comma may belong to a label, as in "Washington, DC".
        axes = [own] if _holding(body, Axis("", own)) else [list(dict.fromkeys(labels)) for labels in parts]
        groups = {_holding(body, Axis("", x)) or f"group {n}": x for n, x in enumerate(axes, 1)}
        if len(own) > 1 and set(_cells(name, groups)) <= set(wanted):
            implied[name] = groups
    return implied


def _holding(body: pd.DataFrame, axis: Axis) -> str | None:
    """The one column that holds the group's labels, and besides those at most blanks and totals."""
    texts = {name: as_text(body[name]).unique() for name in body.columns[:100]}
    found = [
        name
        for name, own in texts.items()
        if len(own) <= 2 * len(axis.labels) + 2
        and {_label(x, axis) for x in own} - {_TOTAL, _BLANK} == set(axis.labels)
    ]
    return found[0] if len(found) == 1 else None


def _label(text: str, axis: Axis) -> str:
    return label_for(text, axis) or (_TOTAL if is_total(text) else text or _BLANK)


def tidy_groups(table: Table, request: Request, groups: ColumnGroups, tidy: _Tidy) -> Tidied:
    """`tidy` reads a table that has no groups."""
    body, wanted = table.body, split_names(request.value, cell_columns(groups))
    asked = {name: own for name, own in groups.items() if set(_cells(name, own)) <= set(wanted)}
    long = {}
    for name, own in asked.items():
        if columns := _cell_columns(list(body.columns), name, own, alone=len(asked) == 1):
            body = body.rename(columns=columns)
        else:
            long[name] = own
    if not long:
        return tidy(replace(table, body=body), request)
    names = {cell: name for name, own in long.items() for cell in _cells(name, own)}
    values = list(dict.fromkeys(names.get(name, name) for name in wanted))
    read, places = _as_series(replace(table, body=body), replace(request, value=values), long, tidy)
    keys = [*key_columns(read.frame), *[AS_OF] * has_vintages(read.frame)]
    # The nth replicate of one cell lies beside the nth of the others.
    replicate = pd.concat([read.frame[keys], places], axis=1).groupby([*keys, *places.columns]).cumcount()
    rows = read.frame.set_index(keys).set_index(pd.Index(replicate), append=True)
    places, notes = places.set_axis(rows.index), list(read.notes)
    found: dict[str, pd.Series] = {}
    for name in values:
        own = long.get(name, {})
        given = rows.reindex(columns=[name, below(name)]).notna().any(axis=1)
        notes += _checked_labels(name, places[given], own)
        for cell, labels in _cells(name, own).items():
            chosen = given & (places[list(own)] == list(labels)).all(axis=1)
            parts = {old: new for old, new in zip(_parts(name), _parts(cell), strict=True) if old in rows}
            one = _one_for_each_time(name, rows[chosen][list(parts)], places[chosen].drop(columns=list(own)))
            found |= {new: one[old] for old, new in parts.items() if old == name or one[old].notna().any()}
    frame = pd.DataFrame(found, index=rows.index.unique()).droplevel(-1).reset_index()
    if has_vintages(frame):  # A cell that a vintage does not mention stands as it did.
        frame = frame.sort_values(keys, ignore_index=True)
        frame = frame[keys[:-1]].join([frame.groupby(keys[:-1])[list(found)].ffill(), frame[AS_OF]])
    return Tidied(frame, notes, read.calendar)


def _parts(name: str) -> tuple[str, str, str]:
    return name, below(name), since(name)


def _as_series(
    table: Table, request: Request, long: ColumnGroups, tidy: _Tidy
) -> tuple[Tidied, pd.DataFrame]:
    """The table with a row for each time, series and combination of labels; and the labels of each row."""
    body = table.body.copy()
    axes = {group: Axis(group, labels) for own in long.values() for group, labels in own.items()}
    columns = {group: _label_column(body, axis, long) for group, axis in axes.items()}
    by = [find_column(name, body.columns, "--by") for name in split_names(request.by, body.columns)]
    by = by or [name for name in matching(SERIES, body.columns)[:1] if name not in columns.values()]
    if clash := set(by) & set(columns.values()):
        raise InputError(
            f"{quoted(min(clash))} holds a group of the model, not series. Leave it out of --by."
        )
    for group, column in columns.items():
        texts = as_text(body[column])
        body[column] = texts.map({text: _label(text, axes[group]) for text in texts.unique()}).astype("str")
    places = pd.DataFrame({group: body[column] for group, column in columns.items()})
    places[SERIES] = series_labels(body, by) if by else ""
    places = places.set_axis(pd.Index(series_labels(body, [*by, *columns.values()]))).drop_duplicates()
    read = tidy(replace(table, body=body), replace(request, by=[*by, *columns.values()]))
    places = places.loc[read.frame[SERIES]].set_axis(read.frame.index)
    frame = read.frame.assign(**{SERIES: places.pop(SERIES)})
    return replace(read, frame=frame if by else frame.drop(columns=SERIES)), places


def _cell_columns(
    columns: list[str], name: str, groups: Mapping[str, Sequence[str]], alone: bool
) -> dict[str, str]:
    """From the table's column for each cell to its name, if they are headed like cases[child], cases_child or child."""
    cells = _cells(name, groups)
    for form in ("{0}[{1}]", "{0} {2}", *["{2}"] * alone):
        found = {
            x: matching(form.format(name, ", ".join(at), " ".join(at)), columns) for x, at in cells.items()
        }
        absent = [cell for cell, own in found.items() if len(own) != 1]
        if not absent:
            return {own[0]: cell for cell, own in found.items()}
        if len(absent) <= len(cells) / 2 and not matching(name, columns):
            raise InputError(
                f"there is no column for {listed(absent)}. The columns are {listed(columns, 20)}."
            )
    return {}


def _label_column(body: pd.DataFrame, axis: Axis, long: ColumnGroups) -> str:
    if column := next(iter(matching(axis.group, body.columns)), None) or _holding(body, axis):
        return column
    name = next(name for name, own in long.items() if axis.group in own)
    raise InputError(
        f"{quoted(name)} is given by {axis.group}, so the table needs a column {quoted(axis.group)} with the labels "
        f"{listed(axis.labels)}, or a column for each cell, such as {quoted(next(iter(_cells(name, long[name]))))}. "
        f"The columns are {listed(body.columns, 20)}."
    )


def _checked_labels(name: str, places: pd.DataFrame, groups: Mapping[str, Sequence[str]]) -> list[str]:
    """Refuse values under a label that the model lacks, and labels with no values. Totals only get a note."""
    notes = []
    for group, labels in groups.items():
        present = list(places[group].unique())
        if unknown := [x for x in present if x not in (*labels, _TOTAL)]:
            raise InputError(
                f"{quoted(name)} has values for {listed(unknown)}, but the labels of {group} are "
                f"{listed(labels, 20)}. Relabel or remove those rows, or change [groups]."
            )
        if absent := [x for x in labels if x not in present]:
            raise InputError(f"{quoted(name)} has no values for {listed(absent)} of the group {group}.")
        notes += [f"left out the totals of {quoted(name)} over {group}"] * (_TOTAL in present)
    return notes


def _one_for_each_time(name: str, rows: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """Where the table has `others`, groups that the name lacks, its value stands in their totals or is repeated."""
    lacking = list(others.columns)
    levels, totalled = list(range(rows.index.nlevels)), others.isin([_TOTAL, _BLANK]).sum(axis=1)
    rows = rows[totalled == totalled.groupby(level=levels).transform("max")]
    differing = rows.groupby(level=levels).nunique().max(axis=1) > 1
    if differing.any():
        when = moment(differing[differing].index.get_level_values(TIME)[0])
        raise InputError(
            f"{quoted(name)} differs by {' and '.join(lacking)} at {when}, but the model has one value. Declare it "
            f'with [{", ".join(lacking)}] in the model, or give the one value in rows labelled "total".'
        )
    return rows[~rows.index.duplicated()]
