"""`bnode read`."""

from pathlib import Path

from bnode_stan.cli.options import READING, Reading
from bnode_stan.files import csv_text


def read(data: Path, /, *, reading: Reading = READING) -> None:
    """Print a table as it is understood, as CSV.

    Parameters
    ----------
    data
        CSV, TSV, a workbook or Parquet, which may be compressed.
    """
    print(csv_text(reading.table(data, vintages=True)), end="")
