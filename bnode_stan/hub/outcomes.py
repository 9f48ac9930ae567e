"""The rate changes that came true, worked out from weekly admissions."""

import numpy as np
import pandas as pd

from bnode_stan.data.vintages import WEEK
from bnode_stan.hub import flusight
from bnode_stan.reading.hubverse import read_locations, read_reports
from bnode_stan.reading.known_columns import Source

_THRESHOLDS_SINCE = pd.Timestamp("2024-08-01")


def rate_changes(truth: Source, locations: Source) -> pd.DataFrame:
    """FluSight's rate changes in the last vintage, laid out as a hub's oracle output.

    Rounds before the 2024-25 season had other thresholds, and are left out.
    """
    places = read_locations(locations).dropna(subset="population")
    return changes_in(read_reports(truth, places).known(None), places)


def changes_in(counts: pd.DataFrame, places: pd.DataFrame) -> pd.DataFrame:
    """The same, from counts by week and location."""
    tables = []
    for horizon in flusight.THRESHOLDS:
        change = counts.diff(horizon + 1).rename_axis(index="target_end_date", columns="location")
        rows = change.melt(ignore_index=False).dropna().reset_index()
        rows = rows[rows["target_end_date"] - horizon * WEEK >= _THRESHOLDS_SINCE]
        population = rows["location"].map(places["population"]).to_numpy()
        place = flusight.rate_change(rows.pop("value").to_numpy(), population, horizon)
        tables.append(rows.assign(horizon=horizon, output_type_id=np.take(flusight.RATE_CHANGES, place)))
    return pd.concat(tables, ignore_index=True).assign(oracle_value=1)
