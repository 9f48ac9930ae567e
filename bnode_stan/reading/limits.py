"""How large a table may be. Within these limits reading takes under 2 GB of memory."""

from bnode_stan.errors import InputError

MAX_BYTES = 200_000_000
MAX_ROWS = 2_000_000
MAX_COLUMNS = 50_000
MAX_CELLS = 30_000_000
MAX_LINE = 5_000_000

_REMEDY = "Save only the series and columns that you need in a smaller file."


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"it is over the limit of {MAX_BYTES / 1e6:g} MB, uncompressed. {_REMEDY}")


def check_size(*, rows: int = 0, columns: int = 0, cells: int = 0) -> None:
    for count, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (max(cells, rows * columns), MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(f"the table is over the limit of {limit:,} {unit}. {_REMEDY}")
