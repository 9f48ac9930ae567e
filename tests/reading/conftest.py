from collections.abc import Callable
from pathlib import Path

import pandas as pd
import pytest

from bnode_stan.reading.read_table import read_table


@pytest.fixture
def read(tmp_path: Path) -> Callable[..., pd.DataFrame]:
    """Read text or bytes as a file."""

    def read_file(content: str | bytes, name: str = "cases.csv", **options) -> pd.DataFrame:
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read_file


@pytest.fixture
def shown(read) -> Callable[..., str]:
    """Read text as a file, and give the frame as CSV with a space between its rows."""

    def show(content: str | bytes, **options) -> str:
        return " ".join(read(content, **options).to_csv(index=False, float_format="%.10g").splitlines())

    return show
