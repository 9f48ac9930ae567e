"""Finding the table in a grid: its header, under any titles and above any row of units."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from bnode_stan.errors import InputError
from bnode_stan.reading.cells import Grid
from bnode_stan.reading.column_names import calendar_part, plain
from bnode_stan.reading.numbers import read_cell
from bnode_stan.reading.times.cell import read_stamp
from bnode_stan.reading.times.headers import time_headers

_TOP_ROWS = 200
_TOP_CELLS = 50_000
_UNIT = re.compile(r"[(\[].*[)\]]|#.*|%|-|n|count|number|percent|units?|[ymd]{2,4}([-/.][ymd]{2,4}){2}")

Kind = Literal["empty", "number", "time", "text"]


@dataclass(frozen=True)
class Table:
    """Named columns, indexed by row number. Total rows and footnotes are still among the rows."""

    body: pd.DataFrame
    titles: str = ""
    separator: str = ""
    notes: tuple[str, ...] = ()
    from_1904: bool = False


def cell_kind(text: str) -> Kind:
    kind = read_cell(text).kind
    if kind in ("number", "either"):
        return "number"
    if kind == "missing":
        return "text" if text.isalpha() and len(text) == 1 else "empty"
    return "time" if read_stamp(text) else "text"


def find_table(grid: Grid, wanted: Sequence[str]) -> Table:
    """The table in a grid. `wanted` are the columns that the user named, which mark the header's row."""
    cells = grid.cells
    if cells.empty:
        raise InputError("it holds no rows of data. Check that it was saved or downloaded whole.")
    if grid.named:
        return Table(cells.set_axis(_distinct(list(cells.columns)), axis=1), notes=grid.notes)
    top = cells.iloc[: max(10, min(_TOP_ROWS, _TOP_CELLS // cells.shape[1]))].to_numpy(dtype=object)
    rows = [[cell if isinstance(cell, str) else "" for cell in row] for row in top]
    header, start = _header_rows(rows, {plain(name) for name in wanted})
    body = cells.iloc[start:]
    if body.empty:
        raise InputError(
            "it holds a header but no rows of data. Check that it was saved or downloaded whole."
        )
    names = [""] * cells.shape[1]
    if header is not None:
        names = _names(rows, header)
        length = sum(isinstance(cell, str) for cell in top[header])
        names = _aligned(names, length, body)
    kept = [j for j, name in enumerate(names) if name or (body[j].fillna("") != "").any()]
    names = _distinct(names)
    body = body.iloc[:, kept] if len(kept) < len(names) else body
    if pd.isna(cells.iloc[start:, -1]).any():
        body = body.fillna("")
    titles = " ".join(cell for row in rows[: header or 0] for cell in row if cell)
    return Table(
        body.set_axis([names[j] for j in kept], axis=1), titles, grid.separator, grid.notes, grid.from_1904
    )


def _header_rows(rows: list[list[str]], wanted: set[str]) -> tuple[int | None, int]:
    """The row of names, if there is one, and the first row after the header."""
    kinds = [[cell_kind(cell) for cell in row] for row in rows]
    if (wide := _wide_header(rows, kinds)) is not None:
        return wide, wide + 1
    usual = [_usual_kind(column) for column in zip(*kinds, strict=True)]
    first = _first_data_row(kinds, usual)
    width = max(sum(map(bool, row)) for row in rows[first : first + 5] or rows)
    full = [i for i in range(first) if sum(map(bool, rows[i])) >= max(width / 2, min(width, 2))]
    # A row of totals may stand between the header and the data, and names may themselves be numbers.
    worded = [i for i in full if _names_time(rows[i]) or not _has_values(kinds[i], usual)]
    if not (candidates := worded or full or [i for i in range(first) if width == 2 and not rows[i][0]]):
        return None, first
    header = candidates[-1]
    asked = [i for i in candidates if wanted and wanted <= {plain(cell) for cell in rows[i]}]
    if asked:
        return asked[-1], header + 1
    above = header - 1
    if above in candidates and "time" not in kinds[above] and _is_units(rows[header], rows[above]):
        return above, header + 1
    return header, header + 1


def _wide_header(rows: list[list[str]], kinds: list[list[Kind]]) -> int | None:
    for i, row in enumerate(rows[:-1]):
        if places := time_headers(row):
            below = Counter(kind[j] for kind in kinds[i + 1 : i + 6] for j in places)
            next_is_header = _names_time(rows[i + 1]) and all(kinds[i + 1][j] != "number" for j in places)
            if below["number"] > below["time"] and not next_is_header:
                return i
        if _names_time(row) and kinds[i].count("text") > max(2, len(row) / 2):
            break
    return None


def _usual_kind(kinds: Sequence[Kind]) -> Kind:
    """What a column holds. Titles and footnotes are text, so a little of anything else outweighs it."""
    counts = Counter(kinds)
    typed: Kind = "time" if counts["time"] >= max(counts["number"], 1) else "number"
    return typed if counts[typed] and counts[typed] * 10 >= counts["text"] else "text"


def _has_values(kinds: list[Kind], usual: list[Kind]) -> bool:
    typed = [
        kind for kind, expected in zip(kinds, usual, strict=True) if expected != "text" and kind != "empty"
    ]
    return 2 * sum(kind != "text" for kind in typed) >= max(len(typed), 1)


def _first_data_row(kinds: list[list[Kind]], usual: list[Kind]) -> int:
    """The first row of data that is not an export's details, such as "Rows, 52", above the header."""
    counts = {j: sum(row[j] == "time" for row in kinds) for j, kind in enumerate(usual) if kind == "time"}
    key = max(counts, key=counts.__getitem__, default=None)
    valued = [_has_values(row, usual) for row in kinds]
    if key is not None and 3 * counts[key] >= sum(valued):
        is_data = [row[key] == "time" for row in kinds]
    else:
        lead = usual.index("number") if "number" in usual else 0
        is_data = [row[lead] == "number" and has for row, has in zip(kinds, valued, strict=True)]
    data = [i for i, flag in enumerate(is_data) if flag]
    if not data:
        return 1
    first = data[0]
    for i in range(first + 1, data[-1]):
        filled = len(kinds[i]) - kinds[i].count("empty")
        above = [j for j in data if j < i]
        if len(above) > 3:
            break
        # Details come as a label and a value, where data would fill the row.
        details = all(kinds[j][0] == "text" and len(kinds[j]) - kinds[j].count("empty") <= 2 for j in above)
        if filled >= 2 and not is_data[i] and not valued[i] and details:
            first = data[len(above)]
    return first


def _names_time(row: list[str]) -> bool:
    return any(calendar_part(cell) for cell in row[:100] if cell and not cell.endswith(":"))


def _is_units(row: list[str], above: list[str]) -> bool:
    names = [cell for cell in above if cell]
    if len(set(names)) < len(names) or any(cell and not name for cell, name in zip(row, above, strict=True)):
        return False
    filled = [cell for cell in row if cell]
    units = sum(bool(_UNIT.fullmatch(cell.lower())) for cell in filled)
    return _names_time(above) or (2 * units > len(filled) and not _names_time(row))


def _names(rows: list[list[str]], header: int) -> list[str]:
    """The header's names. A row of group names above it completes those that are blank or repeated."""
    names = [rows[header][0].removeprefix("#").strip(), *rows[header][1:]]
    groups = rows[header - 1] if header else []
    if sum(map(bool, groups)) < 2:
        return names
    repeats = Counter(names)
    group = ""
    for j, name in enumerate(names):
        group = groups[j] or group
        if not name:
            names[j] = groups[j]
        elif repeats[name] > 1:
            names[j] = f"{group} {name}".strip()
    return names


def _aligned(names: list[str], length: int, body: pd.DataFrame) -> list[str]:
    """Deal with rows that are longer than the header, whose cells may stand under the wrong names."""
    if length == len(names):
        return names
    beyond = body[length].fillna("")
    if (
        len(names) == length + 1
        and (beyond != "").all()
        and body[0].tolist() == [str(i + 1) for i in range(len(body))]
    ):
        return ["", *names[:-1]]  # R writes row names without a name for them.
    spilled = beyond.str.fullmatch(r"[-+]?\d[\d.]*") & (body[0].str.len() < 40)
    if spilled.any():
        raise InputError(
            f"row {spilled.idxmax()} has more cells than the header. "
            'Put quotes around cells that hold the separator, such as "1,234", or name every column.'
        )
    return names


def _distinct(names: list[str]) -> list[str]:
    repeats, seen = Counter(names), Counter[str]()
    distinct = []
    for j, name in enumerate(names, start=1):
        seen[name] += 1
        distinct.append(
            f"column {j}" if not name else f"{name} ({seen[name]})" if repeats[name] > 1 else name
        )
    return distinct
