import numpy as np
import pandas as pd
import pytest

from bnode_stan.data.spacing import spacing


@pytest.mark.parametrize(
    ("dates", "name", "following"),
    [
        ("2024-01-06", "daily", "2024-01-07"),
        ("2024-01-06 2024-01-06 2024-01-13 2024-01-27", "weekly", "2024-02-03"),
        ("2024-01-01 2024-01-15 2024-01-29", "every 14 days", "2024-02-12"),
        ("2023-12-01 2024-01-01 2024-02-01", "monthly", "2024-03-01"),
        ("2023-12-31 2024-01-31 2024-02-29", "monthly", "2024-03-31"),
        ("2023-03-31 2023-06-30 2023-09-30", "quarterly", "2023-12-31"),
        ("2020-01-01 2021-01-01 2024-01-01", "yearly", "2025-01-01"),
        ("2024-01-01T00:00 2024-01-01T01:00 2024-01-01T03:00", "hourly", "2024-01-01T04:00"),
    ],
)
def test_dates_step_along_the_calendar(dates, name, following):
    times = pd.to_datetime(dates.split())
    step = spacing(times.to_series())
    assert step.name == name
    assert step.shift(times, 1)[-1] == pd.Timestamp(following)
    assert step.shift(step.shift(times, 5), -5).equals(times)


def test_one_report_moved_by_a_holiday_leaves_the_series_weekly():
    times = pd.date_range("2023-10-02", periods=20, freq="7D").to_series()
    times.iloc[12] += pd.Timedelta(days=1)
    assert spacing(times).name == "weekly"


def test_float_noise_does_not_reach_the_step_or_the_next_time():
    step = spacing(pd.Series(np.cumsum(np.full(30, 0.1))))
    assert (step.name, step.length) == ("every 0.1", 0.1)
    assert step.shift(pd.Index([0.2, 2.9]), 1).tolist() == [0.3, 3.0]


def test_uneven_times_take_their_median_gap():
    step = spacing(pd.Series([0, 0.3, 1.1, 1.6]))
    assert (step.length, step.regular) == (0.5, False)
