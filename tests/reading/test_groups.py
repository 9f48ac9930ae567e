"""Tables of values over groups."""

import re

import numpy as np
import pandas as pd
import pytest

from bnode_stan import read_table
from bnode_stan.errors import InputError

CELLS = ["cases[0-4]", "cases[5+]"]
ROLES = {"value": [*CELLS, "vax"], "covariates": ["vax"], "groups": {"cases": {"age": ["0-4", "5+"]}}}
WIDE = pd.DataFrame({"time": [1.0, 2, 3], CELLS[0]: [4.0, 9, 2], CELLS[1]: [7.0, 1, 5], "vax": [0, 0.5, 0.5]})
LONG = WIDE.set_axis(["time", "0-4", "5+", "vax"], axis=1).melt(
    ["time", "vax"], var_name="age", value_name="cases"
)
TOTALS = pd.DataFrame({"time": [1.0, 2, 3], "vax": WIDE["vax"], "age": "Total", "cases": [11, 10, 7]})


@pytest.mark.parametrize(
    "table",
    [
        WIDE,
        WIDE.set_axis(["time", "cases_0-4", "cases_5+", "vax"], axis=1),
        WIDE.set_axis(["time", "0-4", "5+", "vax"], axis=1),
        LONG,
        LONG[::-1].rename(columns={"age": "age_group"}),
        LONG.assign(vax=LONG["vax"].where(LONG["age"] == "5+")),
        pd.concat([LONG.assign(vax=np.nan), TOTALS]),
    ],
    ids=["cells", "joined", "labels", "long", "other header", "said once", "totals"],
)
def test_every_layout_gives_a_column_for_each_cell(table, tmp_path):
    table.to_csv(tmp_path / "cases.csv", index=False)
    pd.testing.assert_frame_equal(read_table(tmp_path / "cases.csv", **ROLES), WIDE)


def test_groups_lie_within_series():
    table = pd.concat([LONG.assign(place="north"), LONG.assign(place="south", cases=2 * LONG["cases"])])
    found = read_table(table, by="place", **ROLES).set_index("series")
    assert found.loc["south", CELLS].to_numpy().tolist() == (2 * WIDE[CELLS]).to_numpy().tolist()


def test_cells_are_found_without_being_told_their_group():
    pd.testing.assert_frame_equal(read_table(LONG, value=CELLS), WIDE[["time", *CELLS]])
    found = read_table(LONG.replace({"0-4": "[0, 5)"}), value=["cases[[0, 5)]", CELLS[1]])
    assert list(found["cases[[0, 5)]"]) == list(WIDE[CELLS[0]])


@pytest.mark.parametrize(
    ("table", "said"),
    [
        (LONG.replace({"5+": "5-99"}), '"cases" has values for "5-99"'),
        (LONG[LONG["age"] == "0-4"], 'no values for "5+" of the group age'),
        (LONG.drop(columns="age"), 'needs a column "age"'),
        (WIDE.drop(columns=CELLS[1]), 'no column for "cases[5+]"'),
        (LONG.assign(vax=range(6)), '"vax" differs by age at 1'),
    ],
)
def test_a_table_that_does_not_suit_the_groups_is_refused(table, said):
    with pytest.raises(InputError, match=re.escape(said)):
        read_table(table, **ROLES)
