"""A hub's table of locations."""

import pandas as pd

from bnode_stan.data.score_columns import Source, opened
from bnode_stan.data.wording import listed
from bnode_stan.errors import InputError


def read_locations(source: Source) -> pd.DataFrame:
    """`name` and `population` by location code. A population that is not a positive number is NaN."""
    with opened(source) as columns:
        codes, population = columns.text("location"), columns.numbers("population")
        if codes.duplicated().any():
            raise InputError(f"it lists {listed(codes[codes.duplicated()])} twice. Keep one row for each.")
        names = columns.text("location_name", "name", "location")
        table = pd.DataFrame({"name": names, "population": population.where(population > 0)})
        return table.set_axis(pd.Index(codes, name="location"))
