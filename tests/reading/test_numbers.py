import numpy as np
import pytest

from bnode_stan.data.describe import describe
from bnode_stan.errors import InputError


def column(cells: list[str], separator: str = ",") -> str:
    return f"t{separator}y\n" + "".join(f'{t}{separator}"{cell}"\n' for t, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["1,234", "15"], ",", [1234, 15]),
        (["1.234", "2.345", "10"], ",", [1.234, 2.345, 10]),
        (["1.230", "850"], ",", [1230, 850]),
        (["1,234", "0,5"], ",", [1.234, 0.5]),
        (["1.234", "15", "980"], ";", [1234, 15, 980]),
        (["1.234", "1.234.567"], ";", [1234, 1234567]),
        (["1.234", "0.125"], ";", [1.234, 0.125]),
        (["1.234,5", "1\u00a0234,5", "1'234.5", "12,34,567"], ";", [1234.5, 1234.5, 1234.5, 1234567]),
        (["12.5%", "−3", "1E3", "１２", "7*", "8²", "9 [p]"], ",", [12.5, -3, 1000, 12, 7, 8, 9]),
        (["True", "false"], ",", [1, 0]),
    ],
)
def test_numbers_as_people_write_them(read, cells, separator, values):
    assert read(column(cells, separator))["y"].tolist() == values


def test_other_columns_and_filtered_rows_settle_the_decimal_mark(read):
    assert read("t;n;rate\n0;1.234;0,5\n1;2.345;1,5\n")["n"].tolist() == [1234, 2345]
    assert read("t;area;n\n0;A;1.234\n0;B;1.234.567\n", where={"area": "A"})["n"].tolist() == [1234]


@pytest.mark.parametrize(("cells", "separator"), [(["1.234", "2.345"], ";"), (["1.234", "980"], ",")])
def test_a_doubtful_mark_is_asked_for(read, cells, separator):
    text = column(cells, separator)
    with pytest.raises(InputError, match=r'"1\.234" in column "y", row 2, .* --decimal'):
        read(text)
    assert (read(text, decimal=".")["y"][0], read(text, decimal=",")["y"][0]) == (1.234, 1234)


def test_an_assumed_decimal_point_is_reported(read):
    assert "--decimal" in describe(read(column(["1.234", "2.345"])))
    assert "--decimal" not in describe(read(column(["1.234", "2.5"])))


def test_no_mark_for_missing_is_zero(read):
    frame = read(column(["0", "", "NA", "X", "*", "-", "..", "#N/A", "[c]", "withheld"]))
    np.testing.assert_array_equal(frame["y"], [0] + [np.nan] * 9)
    assert '9 missing cells; "withheld" in "y" read as missing' in describe(frame)


def test_censored_cells_keep_their_limit(read):
    frame = read(column(["<5", "< 20", "≤4", "1-4", "7"]))
    np.testing.assert_array_equal(frame["y"], [np.nan] * 4 + [7])
    np.testing.assert_array_equal(frame["y_below"], [5, 20, 5, 5, np.nan])
    assert describe(frame).endswith("no gaps; 4 censored cells")


@pytest.mark.parametrize("cell", ["about 12", ">100", "inf", "1e999", "1,2,3"])
def test_a_garbled_number_is_refused_unless_its_column_is_unused(read, cell):
    text = f'date,y,z\n2024-01-01,1,1\n2024-01-02,"{cell}",2\n2024-01-03,3,3\n'
    with pytest.raises(InputError, match='column "y", row 3'):
        read(text)
    assert read(text, value="z")["z"].tolist() == [1, 2, 3]


def test_codes_and_parts_of_the_date_are_not_values(read):
    text = "date,year,week,state,region_id,cases\n2024-01-06,2024,1,01,7,40\n2024-01-13,2024,2,01,7,55\n"
    assert list(read(text)) == ["time", "cases"]
