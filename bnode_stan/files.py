"""Writing files so that a failure loses nothing and a spreadsheet runs nothing."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        # A failed write has no name of its own, and the scratch file's would mean nothing to the user.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        scratch.unlink(missing_ok=True)


def csv_text(table: "pd.DataFrame") -> str:
    """The table as CSV, with an apostrophe before any text that a spreadsheet would take for a formula."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell

    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "datetime", "bool"]):
        safe[name] = table[name].map(inert)
    header = [str(inert(name)) for name in table.columns]
    return safe.to_csv(index=False, header=header, lineterminator="\n", float_format="%.15g")


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    write_bytes(csv_text(table).encode(), path)


def write_bytes(content: bytes | memoryview, path: Path) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)
