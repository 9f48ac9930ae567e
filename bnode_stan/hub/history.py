"""An older, related signal, from which the model learns the shape of many more seasons."""

import pandas as pd

from bnode_stan.data.frame import key_columns
from bnode_stan.errors import InputError
from bnode_stan.reading.known_columns import Source, opened
from bnode_stan.reading.read_table import read_table

_ILINET_COLUMNS = ("unweighted_ili", "%UNWEIGHTED ILI")
_PANDEMIC = slice("2020-03-01", "2022-06-01")  # when influenza-like illness was mostly COVID-19


def read_history(source: Source) -> pd.DataFrame:
    """The signal by week and region, from ILINet's columns or from `date, location, value`."""
    with opened(source) as columns:
        ili = columns.find(*_ILINET_COLUMNS)
        if patients := columns.find("total_patients"):
            columns.keep(columns.numbers(patients) > 0)
        time = columns.find("week_end", "date", "time") or ["year", "week"]
        value, by = ili or "value", columns.find("region", "location", "series")
    rows = read_table(columns.body, time=time, value=value, by=by, weeks="mmwr", counts=False)
    weekly = rows["time"].dtype.kind == "M" and rows["time"].dt.day_of_week.nunique() == 1
    if not weekly or rows.duplicated(key_columns(rows)).any():
        raise InputError("The history is not dated week by week. Give --history one row for each week.")
    rows["series"] = rows.get("series", "")
    signal = rows.pivot(index="time", columns="series", values=value).asfreq("7D")
    if ili:
        signal.loc[_PANDEMIC] = float("nan")
    return signal
