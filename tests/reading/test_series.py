import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bnode_stan.cli import main
from bnode_stan.data.describe import describe
from bnode_stan.errors import InputError
from bnode_stan.reading.read_table import read_table

STRATA = "date,location,age,cases\n" + "".join(
    f"2024-01-{day},{location},{age},{day + i}\n"
    for day in (13, 20)
    for i, (location, age) in enumerate([("01", "0-4"), ("01", "5+"), ("02", "0-4"), ("02", "5+")])
)
CASES = "id,onset,age,sex\n1,2024-01-01,34,F\n2,2024-01-01,8,M\n3,2024-01-04,61,F\n4,,5,M\n"


def differenced(totals: list[float]) -> pd.DataFrame:
    return read_table(pd.DataFrame({"t": range(len(totals)), "y": totals}), cumulative=True)


def test_repeated_dates_name_the_columns_that_tell_them_apart(read):
    with pytest.raises(InputError, match=r"--where location=01 --where age=0-4, .* --by location,age"):
        read(STRATA)
    with pytest.raises(InputError, match=r"rows \(2, 3\), and no column tells"):
        read("date,cases\n2024-01-01,1\n2024-01-01,2\n")


def test_series_keep_the_zeros_of_their_codes(shown):
    assert shown(STRATA, where={"age": "5+"}, by="location") == (
        "time,series,cases 2024-01-13,01,14 2024-01-13,02,16 2024-01-20,01,21 2024-01-20,02,23"
    )
    assert "2024-01-13,02 / 5+,16" in shown(STRATA, by="location,age")


def test_a_wrong_name_lists_the_right_ones(read):
    with pytest.raises(InputError, match='--where one of "0-4", "5\\+"'):
        read(STRATA, where={"age": "adult"})
    with pytest.raises(InputError, match=r'no column "case"\. The columns are "cases"'):
        read(STRATA, value="case")


def test_an_absent_date_stays_absent(read):
    frame = read("date,cases\n2024-01-06,40\n2024-01-13,55\n2024-01-27,90\n")
    assert describe(frame) == '3 rows of "cases", 2024-01-06 to 2024-01-27, weekly, 1 gap (1 absent row)'


def test_a_line_list_is_counted_with_its_empty_days(read, shown):
    assert shown(CASES) == "time,count 2024-01-01,2 2024-01-02,0 2024-01-03,0 2024-01-04,1"
    assert read(CASES, by="sex", value="cases")["cases"].tolist() == [1, 1, 0, 0, 0, 0, 1, 0]
    assert "left out 1 row with no time" in describe(read(CASES))
    assert read("Onset date\n5 Jan 2024\n5 Jan 2024\n6 Jan 2024\n")["count"].tolist() == [2, 1]


def test_small_counts_by_age_are_no_line_list(read):
    with pytest.raises(InputError, match="--by age"):
        read("date,age,deaths\n2024-01-01,1,1\n2024-01-01,2,0\n2024-01-02,1,1\n")


def test_a_line_list_by_week_has_no_empty_days(shown):
    text = "week,sex\n2024-W01,F\n2024-W01,F\n2024-W03,M\n"
    assert shown(text) == "time,count 2024-01-07,2 2024-01-14,0 2024-01-21,1"


def test_rows_with_a_possible_count_are_counted_only_on_request(read):
    text = "date,delay\n2024-01-01,3\n2024-01-01,5\n2024-01-02,4\n"
    with pytest.raises(InputError, match="--count-rows"):
        read(text)
    assert read(text, count_rows=True)["count"].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("totals", "counts", "since"),
    [
        ([0, 2, 5], [0, 2, 3], {}),
        ([10, 12, 15], [None, 2, 3], {}),
        ([0, 2, None, 9], [0, 2, None, 7], {3: 1}),
        ([0, 100, 10, 110], [0, 100, None, 10], {3: 1}),
        ([0, 100, 1000, 110, 120], [0, 100, None, 10, 10], {3: 1}),
        ([0, 90, 100, 60, 65], [0, 90, 10, None, 5], {}),
    ],
)
def test_running_totals_become_counts(totals, counts, since):
    frame = differenced(totals)
    np.testing.assert_array_equal(frame["y"], np.array(counts, dtype=float))
    assert frame.get("y_since", pd.Series()).dropna().to_dict() == since


def test_revisions_and_an_unknown_first_count_are_reported():
    line = describe(differenced([50, 90, 100, 60, 65]))
    assert "first total" in line
    assert '1 downward revision of "y" left as missing (the largest by 40 at 3)' in line


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 20), min_size=2, max_size=4))
def test_no_count_is_negative_and_no_fall_unreported(totals):
    frame = differenced(totals)
    assert not (frame["y"] < 0).any()
    assert ("downward revision" in describe(frame)) == (totals != sorted(totals))


def test_counts_that_are_not_cumulative_are_refused():
    with pytest.raises(InputError, match="no running total"):
        differenced([5, 3, 6, 2, 7, 1, 8, 4, 9])


def test_each_series_is_differenced_alone_and_across_its_gaps(shown):
    text = "date,area,y\n2024-01-01,A,0\n2024-01-01,B,0\n2024-01-02,A,4\n2024-01-03,A,5\n2024-01-03,B,70\n"
    assert shown(text, by="area", cumulative=True).endswith("2024-01-03,A,1, 2024-01-03,B,70,2024-01-01")


def test_reading_a_tidy_frame_or_its_csv_changes_nothing(read):
    totals = "date,area,y\n2024-01-01,01,0\n2024-01-02,01,4\n2024-01-04,01,9\nTotal,,9\n"
    for frame in (read(totals, by="area", cumulative=True), read("t,y\n0,<5\n0.5,7\n")):
        again = read_table(frame.assign(unused="text"), value=["y"])
        pd.testing.assert_frame_equal(again, frame)
        assert describe(again) == describe(frame)
        pd.testing.assert_frame_equal(read(frame.to_csv(index=False)), frame)


@pytest.mark.parametrize("header", ["t,y", "t,replicate,y"])
def test_measurements_may_be_repeated(read, header):
    rows = [(0, 1, 2.5), (0, 2, 2.5), (1, 1, 1.5), (1, 2, 1.0), (2, 1, 0.5)]
    frame = read(pd.DataFrame(rows, columns=["t", "replicate", "y"])[header.split(",")].to_csv(index=False))
    assert frame.to_numpy().tolist() == [[t, y] for t, _, y in rows]
    pd.testing.assert_frame_equal(read(frame.to_csv(index=False)), frame)
    assert len(read_table(frame[:2])) == 2
    with pytest.raises(InputError, match="is the time of 2 rows"):
        read_table(frame, counts=True)


def test_rows_that_a_label_tells_apart_are_no_replicates(read):
    with pytest.raises(InputError, match="--by mouse"):
        read("t,mouse,y\n0,a,2.5\n0,b,2.0\n1,a,1.5\n1,b,1.0\n", counts=False)


def test_the_command_prints_a_table_that_means_the_same(read, tmp_path, capsys):
    frame = read("t,area,y\n0,-A,<5\n1,-A,7\n3,-A,20\n", by="area", gaps="accumulate")
    assert main(["read", str(tmp_path / "cases.csv"), "--by", "area", "--gaps", "accumulate"]) == 0
    pd.testing.assert_frame_equal(read(capsys.readouterr().out), frame)
    assert (frame["y_below"][0], frame["y_since"][3]) == (5, 1)
