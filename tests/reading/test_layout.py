import pytest

from bnode_stan.data.describe import describe
from bnode_stan.errors import InputError

HEADER = "date,cases\n"
ROWS = "2024-01-06,40\n2024-01-13,55\n2024-01-20,0\n"
READ = "time,cases 2024-01-06,40 2024-01-13,55 2024-01-20,0"


@pytest.mark.parametrize(
    "text",
    [
        "Influenza, weekly\n\n" + HEADER + ROWS,
        "Exported:,2024-02-01\nRows:,3\n\n" + HEADER + ROWS,
        "Period,2024-01-06,2024-01-20\n" + HEADER + ROWS,
        "# made on 2024-02-01\n# " + HEADER + ROWS,
        "sep=,\n" + HEADER + ROWS,
        HEADER + "(yyyy-mm-dd),(people)\n" + ROWS,
        HEADER + "#date,#affected\n" + ROWS,
        HEADER + "Total,95\n" + ROWS,
        HEADER + ROWS + "Total 2024,95\n,\n* Provisional, as of 1 February\nSource: Ministry\n",
        HEADER + ROWS + "1) Counts may be revised\n2024-02-01 is the date of the extract\n",
        HEADER + ROWS.replace("55\n", "55\n\n  \n" + HEADER),
        HEADER + ROWS + "2024-01-20,0\n",
        HEADER + "".join(reversed(ROWS.splitlines(keepends=True))),
        ",,\n" + "".join(f",{line},\n" for line in (HEADER + ROWS).splitlines()),
        ",date,cases\n0,2024-01-06,40\n1,2024-01-13,55\n2,2024-01-20,0\n",
        HEADER + "1,2024-01-06,40\n2,2024-01-13,55\n3,2024-01-20,0\n",
    ],
)
def test_what_surrounds_the_table_does_not_change_it(shown, text):
    assert shown(text) == READ


def test_a_table_read_in_several_batches_keeps_its_rows_and_their_numbers(shown, monkeypatch):
    monkeypatch.setattr("bnode_stan.reading.cells._CELLS_AT_ONCE", 3)
    assert shown("Title\n\n\n\n\n\n\n\n" + HEADER + ROWS + "Source: us\n") == READ
    with pytest.raises(InputError, match="row 7"):
        shown("Title\n\n" + HEADER + ROWS + "2024-01-27,about 5\n")


def test_details_above_numeric_times(shown):
    assert shown("Run,7\nSeed,12\nt,y\ns,mV\n0,1\n1,2\n2,3\n") == "time,y 0,1 1,2 2,3"


def test_a_total_that_adds_up_the_times_too(shown):
    assert shown("site,day,y\nA,1,5\nA,2,5\nA,3,5\nTotal,6,15\n") == "time,y 1,5 2,5 3,5"


def test_a_file_with_no_header_loses_no_row(shown):
    assert shown(ROWS) == READ.replace("cases", "column 2")


def test_group_names_tell_repeated_names_apart(shown):
    text = "Date,Men,,Women,\n,cases,deaths,cases,deaths\n2024-01-06,1,2,3,4\n2024-01-07,5,6,7,8\n"
    assert shown(text, value="women cases") == "time,women cases 2024-01-06,3 2024-01-07,7"


def test_names_may_be_numbers(shown):
    assert (
        shown("Age\ndate,0,1\n2024-01-06,4,5\n2024-01-07,6,7\n") == "time,0,1 2024-01-06,4,5 2024-01-07,6,7"
    )


def test_columns_come_back_under_the_names_asked_for(shown):
    assert shown(" DATE , New Cases \n" + ROWS, value="new_cases") == READ.replace("cases", "new_cases")


def test_rows_left_out_are_reported(read):
    frame = read(HEADER + ROWS + "NA,7\nI alt,102\n")
    assert 'left out 2 rows with no time ("NA", "I alt")' in describe(frame)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + ROWS + "2024-01-27,1,200\n", "row 5 has more cells than the header"),
        (HEADER + ROWS + "2024-01-2x,12\n", '"2024-01-2x" in column "date", row 5'),
        (HEADER + ROWS + "2024-02-30,12\n", "not in the calendar"),
        (HEADER + ROWS + "\ndate,deaths\n2024-02-03,1\n", "second table begins on row 6"),
        ("place,cases\nA,1\nB,2\n", "--time"),
    ],
)
def test_rows_that_would_be_misread_are_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_dates_as_columns(shown):
    text = "Deaths\ncountry,lat,3/12/20,3/13/20,Total\nA,1.5,1,<5,6\nB,2.5,3,4,7\nSource: us\n"
    assert shown(text, where={"Country": "b"}) == "time,value 2020-03-12,3 2020-03-13,4"
    assert shown(text, by="country") == (
        "time,series,value,value_below 2020-03-12,A,1, 2020-03-12,B,3, 2020-03-13,A,,5 2020-03-13,B,4,"
    )
    with pytest.raises(InputError, match="--where country=A"):
        shown(text)


def test_rows_of_a_wide_table_may_be_the_values(shown):
    text = "Year,2018,2019,2020\ncases,5,6,7\ndeaths,0,1,2\n"
    assert shown(text, value=["deaths", "cases"]) == "time,deaths,cases 2018,0,5 2019,1,6 2020,2,7"


def test_dates_as_columns_under_a_row_of_week_numbers(shown):
    text = "Week number,1,2,3\nWeek ended,08-Jan-21,15-Jan-21,22-Jan-21\n,,,\nDeaths,7,8,9\n"
    assert shown(text) == "time,value 2021-01-08,7 2021-01-15,8 2021-01-22,9"


def test_numbered_columns_are_times_only_where_nothing_else_is(shown):
    assert shown("site,Day 1,Day 2,Day 3\nA,5,6,7\n") == "time,value 1,5 2,6 3,7"
    assert shown("t,w1,w2,w3\n0,5,6,7\n1,1,2,3\n") == "time,w1,w2,w3 0,5,6,7 1,1,2,3"


@pytest.mark.parametrize("form", ["SE {:02}", "{}. KW", "Tydzień {}"])
def test_weeks_as_columns_need_no_year(shown, form):
    def text(weeks):
        return f"place,{','.join(map(form.format, weeks))},Total\nA,4,5,6,7,8,9,39\n"

    assert shown(text(range(3, 9))) == "time,value 3,4 4,5 5,6 6,7 7,8 8,9"
    if form != "Tydzień {}":
        with pytest.raises(InputError, match="--weeks consecutive"):
            shown(text([50, 51, 52, 1, 2, 3]))
        assert shown(text([50, 51, 52, 1, 2, 3]), weeks="consecutive").endswith("52,6 53,7 54,8 55,9")
