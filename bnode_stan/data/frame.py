"""The tidy frame that models are fitted to.

It has a `time` column (dates or numbers, ascending), a `series` column of text if it holds several
series, and one float column for each value. A missing value is NaN. Two optional companions of a
value column say more about its rows, and are NaN or NaT elsewhere.
"""

TIME = "time"
SERIES = "series"


def below(column: str) -> str:
    """The companion that holds the limit of a censored value: 5 for `<5`. The value itself is NaN."""
    return f"{column}_below"


def since(column: str) -> str:
    """The companion that holds when a count's period began, where that is not one step before its time."""
    return f"{column}_since"
