import pandas as pd
import pytest

from bnode_stan.errors import InputError


@pytest.fixture
def times(read):
    """The times of a table whose header and rows are given without their column of values."""

    def read_times(header: str, *rows: str, **options) -> str:
        text = f"{header};cases\n" + "".join(f"{row};{10 + i}\n" for i, row in enumerate(rows))
        return " ".join(read(text, **options)["time"].astype(str))

    return read_times


@pytest.mark.parametrize(
    "form",
    [
        "2020/3/{}",
        "{}/03/2020",
        "3/{}/20",
        "{}.03.2020 00:00:00",
        "{}-Mar-20",
        "{}MAR2020",
        "Thursday, March {}th, 2020",
        "{}. März 2020",
        "{} de marzo de 2020",
        "2020年3月{}日",
        "202003{}",
        "2020-03-{}T23:30:00-05:00",
        "03/{}/2020 12:00:00 AM",
        "2020-03-{} [note 1]",
        "2020-03-01 to 2020-03-{}",
    ],
)
def test_dates_as_people_write_them(times, form):
    assert times("when", form.format(12), form.format(13)) == "2020-03-12 2020-03-13"


@pytest.mark.parametrize(
    ("header", "rows", "read_as"),
    [
        ("date", "1583971200000 1584057600000", "2020-03-12 2020-03-13"),
        ("date", "2020-W11-1 2020W117", "2020-03-09 2020-03-15"),
        ("date", "43902 43903", "2020-03-12 2020-03-13"),
        ("date", "01.02.2020 02.02.2020", "2020-02-01 2020-02-02"),
        ("date", "28/02/2020 01/03/2020", "2020-02-28 2020-03-01"),
        ("date", "2020-03-12T18:00 2020-03-13T17:00", "2020-03-12 2020-03-13"),
        ("date;time", "2020-03-12;06:00 2020-03-12;18:00", "2020-03-12 06:00:00 2020-03-12 18:00:00"),
        ("Year;Month;Day", "2020;3;12 2020;3;13", "2020-03-12 2020-03-13"),
        ("year;month", "2019;Dec 2020;Jan ;Feb", "2019-12-01 2020-01-01 2020-02-01"),
        ("period", "2019-12 2020-01", "2019-12-01 2020-01-01"),
        ("period", "Dec-19 Jan-20", "2019-12-01 2020-01-01"),
        ("period", "2019Q4 2020-Q1", "2019-10-01 2020-01-01"),
        ("week_start;week_end", "2020-03-01;2020-03-07 2020-03-08;2020-03-14", "2020-03-07 2020-03-14"),
        ("extracted;day", "2020-04-01;1 2020-04-01;2", "1.0 2.0"),
        ("T;time (h)", "37;0,5 38;1", "0.5 1.0"),
        ("T;day", "37;1 38;2", "1.0 2.0"),
        ("year", "1900 1901", "1900.0 1901.0"),
        ("t", "0.0E+00 5.0E-01", "0.0 0.5"),
    ],
)
def test_the_time_is_found_without_options(times, header, rows, read_as):
    assert times(header, *rows.split()) == read_as


def test_a_doubtful_order_of_day_and_month_is_asked_for(times):
    with pytest.raises(InputError, match=r"4 January or 1 April.*--date-format"):
        times("date", "04/01/2020", "11/01/2020")
    assert times("date", "04/01/2020", "11/01/2020", date_format="%d/%m/%Y") == "2020-01-04 2020-01-11"


def test_even_spacing_settles_the_order_of_day_and_month(times):
    firsts = [f"01/{month:02}/{year}" for year, month in [(2019, 11), (2019, 12), (2020, 1)]]
    assert times("date", *firsts) == "2019-11-01 2019-12-01 2020-01-01"


@pytest.mark.parametrize(
    ("header", "rows", "read_as"),
    [
        ("MMWR year;MMWR week", "2020;53 2021;1", "2021-01-02 2021-01-09"),
        ("MMWRweek;MMWRyear", "53.0;2020.0 1.0;2021.0", "2021-01-02 2021-01-09"),
        ("epiweek", "202053 202101", "2021-01-02 2021-01-09"),
        ("week", "2020-W53 2021-W01", "2021-01-03 2021-01-10"),
        ("MMWR week", "2020-W53 2021-W01", "2021-01-02 2021-01-09"),
        ("periode", "U53-2020 U01-2021", "2021-01-03 2021-01-10"),
        ("Jahr;KW", "2020;53 2021;1", "2021-01-03 2021-01-10"),
        ("season;ISO_YEAR;ISO_WEEK", "2020-21;2020;53 2020-21;2021;1", "2021-01-03 2021-01-10"),
        (
            "Saison;KW",
            "2020/21;52 2020/21;53 2020/21;1 2021/22;40",
            "2020-12-27 2021-01-03 2021-01-10 2021-10-10",
        ),
        ("YEAR;WEEK", "2014;53 2015;1", "2015-01-03 2015-01-10"),
        ("year_week", "2015-53 2016-01", "2016-01-03 2016-01-10"),
        ("YEAR;WEEK", "2015;52 2016;1", "2016-01-02 2016-01-09"),
    ],
)
def test_weeks_are_dated_by_their_last_day(times, header, rows, read_as):
    assert times(header, *rows.split()) == read_as


def test_a_doubtful_week_system_is_asked_for(times):
    with pytest.raises(InputError, match="--weeks mmwr or --weeks iso"):
        times("year;week", "2020;53", "2021;1")
    assert times("year;week", "2020;53", "2021;1", weeks="iso") == "2021-01-03 2021-01-10"
    assert times("a;b", "2020;53", "2021;1", weeks="mmwr", time="a,b") == "2021-01-02 2021-01-09"


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("date", "13/01/2020 01/14/2020", "in one order"),
        ("date", "20-03-15 20-03-16", '"%y-%m-%d"'),
        ("date", "Mar-15 Mar-16", "no year"),
        ("date", "15-Mar 16-Mar", "--date-format"),
        ("week", "51 52 1 2", "need their year.*--weeks consecutive"),
        ("date", "2021-W52-1 2021-W53-1", "not in the calendar"),
        ("anno;periodo", "2020;1 2020;2 2020;3", "--time anno,periodo"),
        ("MMWR year;MMWR week", "2021;52 2021;53", "2021 has no MMWR week 53"),
        ("onset;reported", "2020-03-01;2020-03-04 2020-03-02;2020-03-09", '"onset", "reported".*--time'),
    ],
)
def test_doubtful_times_are_refused(times, header, rows, message):
    with pytest.raises(InputError, match=message):
        times(header, *rows.split())


@pytest.mark.parametrize(
    ("header", "rows", "read_as"),
    [
        ("év;hét", "2015;52 2015;53 2016;1 2016;2", "2015-12-27 2016-01-03 2016-01-10 2016-01-17"),
        (
            "μήνας;έτος",
            "11;2019 12;2019 1;2020 2;2020 3;2020",
            "2019-11-01 2019-12-01 2020-01-01 2020-02-01 2020-03-01",
        ),
        (
            "年;月;日",
            "2020;1;30 2020;1;31 2020;2;1 2020;2;2 2020;2;3",
            "2020-01-30 2020-01-31 2020-02-01 2020-02-02 2020-02-03",
        ),
    ],
)
def test_years_and_their_parts_are_known_by_their_values(times, header, rows, read_as):
    assert times(header, *rows.split()) == read_as


def test_four_regions_are_not_taken_for_quarters(times):
    rows = [f"{year};{region}" for year in (2019, 2020) for region in range(1, 5)]
    with pytest.raises(InputError, match=r"--by zone\. If .* --time year,zone"):
        times("year;zone", *rows)
    assert times("year;zone", *rows, time="year,zone").endswith("2020-07-01 2020-10-01")


def test_an_agencys_own_weeks_follow_one_another(times):
    rows = [f"{year};{week}" for year in (2017, 2018) for week in range(1, 54)]
    for weeks in (None, "mmwr", "iso"):
        with pytest.raises(InputError, match="--weeks consecutive"):
            times("year;week", *rows, weeks=weeks)
    dates = pd.to_datetime(times("year;week", *rows[:9], *rows[10:], weeks="consecutive").split())
    assert dates.diff().days[1:].tolist() == [7] * 8 + [14] + [7] * 95
    assert dates[-2] == pd.Timestamp("2018-12-29")  # the end of MMWR week 52
    assert times("week", "51", "52", "1", "2", weeks="consecutive") == "51.0 52.0 53.0 54.0"
    assert times("week", "2", "1", "53", "52", weeks="consecutive") == "52.0 53.0 54.0 55.0"
