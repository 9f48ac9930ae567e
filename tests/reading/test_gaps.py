"""What gaps and running totals mean, when that is asked, and that a settled frame stays settled."""

import numpy as np
import pandas as pd
import pytest

from bnode_stan.data.describe import describe
from bnode_stan.data.periods import cut, future_spans, spans
from bnode_stan.errors import InputError
from bnode_stan.files import csv_text
from bnode_stan.reading.read_table import read_table

DAYS = pd.date_range("2022-05-02", periods=84)  # from a Monday
DAILY = pd.Series(np.random.default_rng(3).poisson(60, len(DAYS)), DAYS, dtype=float)
SUNDAYS = DAYS.day_of_week == 6
SCHEDULES = {
    "daily, then weekly": (np.arange(84) < 56) | SUNDAYS,
    "daily, then one week": (np.arange(84) < 77) | SUNDAYS,
    "a fortnight daily, then weekly": (np.arange(84) < 14) | SUNDAYS,
    "weekly, then daily": (np.arange(84) > 41) | SUNDAYS,
    "weekdays": DAYS.day_of_week < 5,
    "three times a week": DAYS.day_of_week.isin([0, 2, 4]),
}
SPARSE = [2, 0, 0, 1, 0, 1, 0, 0, 0, 3, 0, 0, 1, 1, 0, 0, 0, 2, 0, 1, 0, 0, 0]


def table(values):
    return values.rename("cases").rename_axis("date").reset_index()


def weeks(values):
    return table(pd.Series(values, pd.date_range("2023-01-07", periods=len(values), freq="7D"), dtype=float))


def built_up(reporting, gaps="absent"):
    """Each report holds all since the last. The days between are absent, blank or 0."""
    counts = DAILY.cumsum()[reporting]
    counts = counts.diff().fillna(counts.iloc[0])
    return table(
        counts if gaps == "absent" else counts.reindex(DAYS, fill_value=0 if gaps == "zero" else np.nan)
    )


def rates(frame):
    return (frame["cases"] / spans(frame, "cases").lengths).dropna()


def assert_settled(frame, read):
    """Its CSV, a bare copy and its first rows all mean the same, with no option."""
    for again in (
        read(csv_text(frame), counts=True),
        read_table(pd.DataFrame(frame.to_dict("list")), counts=True),
    ):
        pd.testing.assert_frame_equal(again, frame, check_dtype=False)
    for rows in range(8, len(frame), 5):
        part = read_table(cut(frame, np.arange(len(frame)) < rows), counts=True)
        pd.testing.assert_series_equal(rates(part), rates(frame).loc[: rows - 1])


@pytest.mark.parametrize("gaps", ["absent", "blank", "zero"])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_counts_that_build_up_over_gaps_are_asked_about_and_then_spread_over_them(read, schedule, gaps):
    given = built_up(SCHEDULES[schedule], gaps)
    with pytest.raises(InputError, match="--gaps accumulate"):
        read_table(given)
    frame = read_table(given, gaps="accumulate")
    assert frame["cases"].sum() == given["cases"].sum()
    assert rates(frame).between(35, 90).all()
    assert future_spans(frame, 2).lengths.tolist() == [1, 1]
    assert_settled(frame, read)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_reports_that_are_simply_lost_need_no_option(schedule):
    assert (
        read_table(table(DAILY[SCHEDULES[schedule]]))["cases"].tolist() == DAILY[SCHEDULES[schedule]].tolist()
    )


@pytest.mark.parametrize(
    "values",
    [
        SPARSE,
        [30, 41, None, 66, 90, None, None, 170, 160, 131, None, 80, 61],
        [5, 10, 21, 39, None, 165, 318, None, None, 2500, 4100, 3900],
        [0] * 12 + [40],
        [200, 210, 190, 220, 0, 430, 205, 215, 0],
        [1, 2, None, 0, None, None, 1, None, 1, 2, None, 1],
    ],
    ids=["sparse", "missing weeks", "fast growth", "a first outbreak", "a late report", "blanks and zeros"],
)
def test_ordinary_series_need_no_option(values):
    np.testing.assert_array_equal(
        read_table(weeks(values), counts=True)["cases"], np.array(values, dtype=float)
    )


def test_levels_and_covariates_are_never_asked_about():
    given = built_up(SCHEDULES["weekdays"], "zero")
    assert read_table(given, counts=False)["cases"].tolist() == given["cases"].tolist()
    frame = read_table(given.assign(tests=given["cases"]), gaps="accumulate", covariates=["tests"])
    assert frame["tests"].tolist() == given["cases"].tolist()
    totals = weeks([0, 4, 9]).assign(rain=[5, 3, 8])
    assert read_table(totals, cumulative=True, covariates=["rain"])["rain"].tolist() == [5, 3, 8]


@pytest.mark.parametrize(("meaning", "saturday"), [("missing", np.nan), ("zero", 0)])
@pytest.mark.parametrize("gaps", ["absent", "zero"])
def test_the_other_meanings_leave_each_count_one_day(read, gaps, meaning, saturday):
    frame = read_table(built_up(SCHEDULES["weekdays"], gaps), gaps=meaning)
    np.testing.assert_equal(frame["cases"][5], saturday)
    assert set(spans(frame, "cases").lengths) == {1}
    assert_settled(frame, read)


def test_weekly_counts_on_daily_rows_are_weekly(read):
    frame = read_table(built_up(SUNDAYS, "blank"))
    assert (len(frame), future_spans(frame, 1).lengths[0]) == (12, 7)
    assert_settled(frame, read)
    with pytest.raises(InputError, match="--gaps"):
        read_table(built_up(SUNDAYS, "zero"))
    for gaps in ("blank", "zero"):
        frame = read_table(built_up(SUNDAYS, gaps)[:-3], gaps="accumulate")
        assert rates(frame).between(50, 70).all()
        assert future_spans(frame, 1).times[0] == DAYS[-7]
    single_days = read_table(built_up(SUNDAYS, "blank"), gaps="missing")
    assert rates(single_days).between(350, 490).all()
    assert_settled(single_days, read)


def test_reports_on_daily_rows_may_stray_from_their_weekday_but_must_keep_one_period():
    strayed = read_table(built_up(np.isin(np.arange(84), [6, 13, 21, 27, 34, 42, 48, 56, 62]), "blank"))
    assert future_spans(strayed, 1).lengths[0] == 7
    with pytest.raises(InputError, match="blank in most rows"):
        read_table(table(DAILY.where(DAYS.day_of_week.isin([0, 3]))))


def test_a_weekly_column_or_series_keeps_its_weeks_beside_a_daily_one():
    weekly = built_up(SUNDAYS, "blank")
    beside = read_table(weekly.assign(admissions=DAILY.to_numpy()))
    assert rates(beside).between(50, 70).all()
    assert set(spans(beside, "admissions").lengths) == {1}
    assert (
        rates(read_table(pd.concat([weekly.assign(series="a"), table(DAILY).assign(series="b")]))).max() < 90
    )


def test_totals_that_stand_still_between_reports_cover_the_days_between(read):
    frame = read_table(table(DAILY.cumsum().where(SCHEDULES["weekdays"]).ffill()), cumulative=True)
    assert rates(frame).between(35, 90).all()
    assert_settled(frame, read)


@pytest.mark.parametrize("absent", [False, True])
def test_small_counts_with_gaps_and_no_zero_are_asked_about(read, absent):
    sparse = weeks(SPARSE).replace(0.0, np.nan).assign(place="A", season="first")
    given = pd.concat(
        [sparse.dropna() if absent else sparse, weeks([9] * 23).assign(place="B", season="first")]
    )
    given = pd.concat([given, weeks([9] * 30)[23:].assign(place="B", season="second")])
    where = {"place": "A", "season": "first"}
    with pytest.raises(InputError, match=r"never a 0.*--gaps zero"):
        read_table(given, where=where)
    assert read_table(given, where=where, gaps="zero")["cases"].tolist() == SPARSE
    assert read_table(given, by="place", gaps="zero")["cases"].tolist()[::2] == SPARSE + [0] * 7
    assert_settled(read_table(given, where=where, gaps="missing"), read)


def test_a_report_moved_by_a_holiday_makes_no_gap():
    given = weeks([50, 60, 55, 52, 58, 61, 49, 50, 57, 60, 51, 53])
    given.loc[5, "date"] += pd.Timedelta(days=1)
    assert len(read_table(given, gaps="zero")) == len(given)


@pytest.mark.parametrize(
    "new", [[9, 20, 48, 95, 160, 210, 180, 120, 61, 30, 11, 4], [52, 47, 61, 38, 55, 44, 58, 40, 49, 63]]
)
def test_short_running_totals_may_be_read_but_not_taken_for_new_counts(read, new):
    given = weeks(np.cumsum(new))
    frame = read_table(given)
    assert "--no-cumulative" in describe(frame)
    for source in (given, frame):
        with pytest.raises(InputError, match="Pass --cumulative if it is one, or --no-cumulative"):
            read_table(source, counts=True)
    assert read_table(given, cumulative=True)["cases"].tolist()[1:] == new[1:]
    assert_settled(read_table(given, cumulative=False), read)


@pytest.mark.parametrize(
    "values",
    [[3, 6, 6, 11, 20, 24, 41, 55, 93, 120, 199, 270], np.round(8 * 1.4 ** np.arange(14)), range(20, 80, 4)],
)
def test_growth_is_no_running_total(values):
    assert "total" not in describe(read_table(weeks(values), counts=True))


@pytest.mark.parametrize(
    ("labels", "lengths", "following"),
    [
        ("2023-11 2023-12 2024-01", [30, 31, 31, 29, 31], "2024-02-01"),
        ("2023-11-30 2023-12-31 2024-01-31", [30, 31, 31, 29, 31], "2024-02-29"),
        ("2022-Q3 2022-Q4 2023-Q1", [92, 92, 90, 91, 92], "2023-04-01"),
        ("2021-01-01 2022-01-01 2023-01-01", [365, 365, 365, 366, 365], "2024-01-01"),
    ],
)
def test_months_quarters_and_years_have_their_own_lengths(read, labels, lengths, following):
    frame = read("date,cases\n" + "".join(f"{label},5\n" for label in labels.split()))
    ahead = future_spans(frame, 2)
    assert [*spans(frame, "cases").lengths, *ahead.lengths] == lengths
    assert ahead.times[0] == pd.Timestamp(following)


@pytest.mark.parametrize(
    ("periods", "lengths", "following"),
    [
        ("01-01,01-31 02-01,02-28 03-01,03-31 04-01,04-12", [31, 28, 31, 12, 31], "05-31"),
        ("01-01,02-01 02-01,03-01 03-01,04-01", [31, 28, 31, 30], "04-30"),
        ("01-01,03-31 04-01,06-30 07-01,09-30 10-01,10-20", [90, 91, 92, 20, 91], "03-31"),
        (
            "01-01,01-07 01-08,01-14 01-15,01-21 01-22,01-28 01-29,02-04 02-05,02-07",
            [7] * 5 + [3, 7],
            "02-18",
        ),
    ],
)
def test_starts_and_ends_bound_a_period_even_if_it_is_not_over(read, periods, lengths, following):
    rows = "".join(f"2023-{period.replace(',', ',2023-')},5\n" for period in periods.split())
    frame = read("from,until,cases\n" + rows)
    ahead = future_spans(frame, 1)
    assert [*spans(frame, "cases").lengths, *ahead.lengths] == lengths
    assert f"{ahead.times[0]:%m-%d}" == following
    pd.testing.assert_frame_equal(read(csv_text(frame)), frame)


def test_a_period_that_is_not_over_cannot_be_dated_by_its_start(read):
    text = "from,until,cases\n2023-01-01,2023-01-31,5\n2023-02-01,2023-02-28,5\n"
    assert spans(read(text, time="from"), "cases").lengths.tolist() == [31, 28]
    with pytest.raises(InputError, match=r"only 9 days.*--time until"):
        read(text + "2023-03-01,2023-03-09,1\n", time="from")


def test_a_negative_correction_hides_no_doubt():
    given = built_up(SUNDAYS, "zero")
    given.loc[10, "cases"] = -4
    for source in (given, read_table(given).replace(-4.0, 0.0)):
        with pytest.raises(InputError, match="--gaps"):
            read_table(source, counts=True)
