"""Small tables of numbers over groups, such as a contact matrix or the population at each age."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.errors import InputError
from bnode_stan.reading.cells import as_text
from bnode_stan.reading.column_names import matching, plain
from bnode_stan.reading.formats.detect import file_grids
from bnode_stan.reading.numbers import NumberReader, read_cell
from bnode_stan.wording import cell_in_words, listed, quoted


class Axis(NamedTuple):
    group: str
    labels: Sequence[str]


def label_for(text: str, axis: Axis) -> str | None:
    """The group's label that someone's text stands for. A spreadsheet strips the zero from a code such as 01."""
    found = matching(text, axis.labels) or [
        label for label in axis.labels if label.isdecimal() and text in (str(int(label)), f"{int(label)}.0")
    ]
    return found[0] if len(found) == 1 else None


def is_total(text: str) -> bool:
    return plain(text) in ("total", "all", "overall", "sum", "all ages")


def labels_for(texts: Sequence[str], axis: Axis) -> list[str]:
    """The same for several texts, which must cover the group."""
    known = {text: label_for(text, axis) for text in dict.fromkeys(texts)}
    if unknown := [text for text, label in known.items() if label is None]:
        raise InputError(
            f"the group {axis.group} has no label {listed(unknown)}. Its labels are {listed(axis.labels, 20)}."
        )
    if absent := [label for label in axis.labels if label not in known.values()]:
        raise InputError(f"nothing is given for {listed(absent)} of the group {axis.group}.")
    return [str(known[text]) for text in texts]


def in_order(texts: Sequence[str], axis: Axis) -> list[int]:
    """Where each of the group's labels is among the texts. Those that R or pandas make up keep their order."""
    count = len(axis.labels)
    made_up = [[f"{mark}{i + first}" for i in range(count)] for mark in ("", "V", "X") for first in (0, 1)]
    if list(texts) in made_up and not all(label_for(text, axis) for text in texts):
        return list(range(count))
    found = labels_for(texts, axis)
    if len(found) > count:
        raise InputError(f"{quoted(max(found, key=found.count))} of the group {axis.group} is given twice.")
    return [found.index(label) for label in axis.labels]


def read_array(path: Path, name: str, axes: Sequence[Axis]) -> Floats:
    """The numbers of the constant `name`, with an axis for each group.

    The file is a list with a column of labels for each group, or else a matrix or a vector with or without labels.
    """
    grid = next(file_grids(path, sheet=None, encoding=None, separator=None), None)
    if grid is None or grid.cells.empty:
        raise InputError("the file is empty.")
    cells = grid.cells.apply(as_text)
    if grid.named:
        cells = pd.concat([pd.DataFrame([cells.columns], columns=cells.columns, dtype="str"), cells])
    cells = _without_extras(_without_margins(cells), axes)
    cells = cells.set_axis([str(number + 1) for number in range(cells.shape[1])], axis=1)
    body = _from_list(cells, name, axes)
    if body is None:
        body = _from_matrix(cells, axes)
    reader = NumberReader(body, grid.separator)
    values = [reader.read(body[column]).values for column in body]
    for column, numbers in zip(body, values, strict=True):
        if numbers.isna().any():
            raise InputError(
                f"{cell_in_words(body[column], body[column][numbers.isna()].iloc[0])} is no number."
            )
    return np.transpose(values).reshape([len(axis.labels) for axis in axes])


def _is_number(text: str) -> bool:
    cell = read_cell(text)
    return cell.kind in ("number", "either") and not cell.limit


def _without_margins(cells: pd.DataFrame) -> pd.DataFrame:
    """Without titles and notes, which are rows of a single word or sentence, and without empty columns."""
    texts = [[text for text in row if text] for row in cells.to_numpy()]
    kept = [len(row) > 1 or any(map(_is_number, row)) for row in texts]
    if not any(kept):
        raise InputError("the file holds no numbers.")
    cells = cells.iloc[kept.index(True) : len(kept) - kept[::-1].index(True)]
    return cells.loc[:, (cells != "").any()]


def _without_extras(cells: pd.DataFrame, axes: Sequence[Axis]) -> pd.DataFrame:
    """Without a row or a column of totals, and with just one of several header rows, such as names and units."""

    def is_label(text: str) -> bool:
        return any(label_for(text, axis) for axis in axes)

    rows = cells.to_numpy().tolist()
    headers = list(takewhile(lambda i: not any(map(_is_number, rows[i])), range(len(rows))))
    if len(headers) > 1 and not any(is_label(rows[i][0]) and not is_label(rows[i][-1]) for i in headers):
        best = max(headers, key=lambda i: sum(map(is_label, rows[i])))
        cells = cells.iloc[[best, *range(len(headers), len(rows))]]
    down, across = (
        [not is_total(x) or is_label(x) for x in side] for side in (cells.iloc[:, 0], cells.iloc[0])
    )
    # The corner heads the labels, or else the only column of values.
    return cells.loc[
        [True, *down[1:]], [True, *across[1:]] if cells.shape[1] > len(axes) + 1 else cells.columns
    ]


def _from_list(cells: pd.DataFrame, name: str, axes: Sequence[Axis]) -> pd.DataFrame | None:
    """The one column of numbers, if the table has a row for each cell, after any header, and labels them."""
    sizes = [len(axis.labels) for axis in axes]
    count = int(np.prod(sizes))
    square = len(axes) == 2 and len(cells) <= sizes[0] + 1
    if square or cells.shape[1] <= len(axes) or (len(axes) == 1 and _lies_flat(cells, axes[0])):
        return None
    headed = len(cells) > count and not all(
        label_for(x, a) for x, a in zip(cells.iloc[0], axes, strict=False)
    )
    headed |= not any(map(_is_number, cells.iloc[0]))
    header, body = (list(cells.iloc[0]), cells.iloc[1:]) if headed else ([], cells)
    if header and not header[0] and cells.shape[1] > len(axes) + 1:  # the row numbers of R and pandas
        header, body = header[1:], body.iloc[:, 1:]
    if len(axes) == 2 and len(body) < count and cells.shape[1] > 4:
        return None
    # A column that is named after a group has its labels. The other groups take the first columns, in order.
    unique = [axis.group for axis in axes if sum(other.group == axis.group for other in axes) == 1]
    named = {group: header.index(found[0]) for group in unique if (found := matching(group, header))}
    free = [place for place in range(body.shape[1]) if place not in named.values()]
    columns = [named[axis.group] if axis.group in named else free.pop(0) for axis in axes]
    chosen = [header.index(text) for text in matching(name, header)] if len(free) > 1 else free
    if len(chosen) != 1:
        raise InputError(
            f"the file has several columns of values. Keep one, or head one with {quoted(name)}."
        )
    if len(axes) == 1:
        return body.iloc[in_order(list(body.iloc[:, columns[0]]), axes[0]), chosen]
    labels = [labels_for(list(body.iloc[:, c]), axis) for c, axis in zip(columns, axes, strict=True)]
    given, wanted = pd.MultiIndex.from_arrays(labels), pd.MultiIndex.from_product([x.labels for x in axes])
    for wrong, fault in ((given[given.duplicated()], "twice"), (wanted.difference(given), "nowhere")):
        if len(wrong):
            raise InputError(f"the cell [{', '.join(map(str, wrong[0]))}] is given {fault}.")
    return body.iloc[given.get_indexer(wanted), chosen]


def _lies_flat(cells: pd.DataFrame, axis: Axis) -> bool:
    """Whether a vector is written as one row, under any labels."""
    return len(cells) == 1 or (len(cells) == 2 and all(label_for(x, axis) for x in cells.iloc[0, -2:]))


def _from_matrix(cells: pd.DataFrame, axes: Sequence[Axis]) -> pd.DataFrame:
    """The numbers, without any header row or column of labels, in the order of the groups."""
    if len(axes) > 2:
        raise InputError("the file needs a column of labels for each group, and then one of numbers.")
    lone = Axis("", [""])
    rows, columns = axes if len(axes) == 2 else (axes[0], lone) if cells.shape[1] == 1 else (lone, axes[0])
    top, left = len(cells) - len(rows.labels), cells.shape[1] - len(columns.labels)
    if top not in (0, 1) or left not in (0, 1):
        raise InputError(
            f"it must be {' by '.join(f'{len(x.labels)} ({x.group})' for x in axes)} numbers, with or without "
            f"labels, and the file has {len(cells)} rows and {cells.shape[1]} columns."
        )
    header, side, body = list(cells.iloc[0]), list(cells.iloc[top:, 0]), cells.iloc[top:, left:]
    header = (
        header[:-1] if left and not header[-1] else header[left:]
    )  # R's write.table leaves out the corner
    margins = [(header, columns, top), (side, rows, left)]
    if lone in (rows, columns) and any(
        x is lone and n and _is_number(texts[0]) for texts, x, n in margins[:1]
    ):
        raise InputError(
            f"it must be {len(rows.labels)} numbers, for {rows.group}, and the file has {len(cells)}."
        )
    across, down = (in_order(texts, axis) if n and axis is not lone else None for texts, axis, n in margins)
    if rows == columns:  # A square matrix that is labelled along one side has the same order along the other.
        numbered = not all(label_for(text, rows) for text in side)
        across, down = across or down, (across if numbered else None) or down or across
    return body.iloc[down or slice(None), across or slice(None)]
