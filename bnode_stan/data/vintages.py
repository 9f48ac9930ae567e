"""Weekly values as they stood on any day."""

from dataclasses import dataclass, replace

import pandas as pd

from bnode_stan.errors import InputError

WEEK = pd.Timedelta(days=7)


@dataclass(frozen=True)
class Reports:
    """Values by week and location for each vintage, oldest first. Data with no vintages have one, undated."""

    vintages: dict[pd.Timestamp, pd.DataFrame]
    notes: tuple[str, ...] = ()
    target: str | None = None  # if the data or the user named it
    counts: bool = True  # or else proportions

    def issued_by(self, day: pd.Timestamp | None) -> "Reports":
        """A vintage that is dated that day and has a value for its week came later: it is named after its last week."""
        kept = {
            issued: table
            for issued, table in self.vintages.items()
            if day is None or issued < day or (issued == day and table.loc[day:].isna().all(axis=None))
        }
        return replace(self, vintages=kept)

    def known(self, day: pd.Timestamp | None) -> pd.DataFrame:
        """The counts known on a day, of the weeks that ended before it. With no day, all of the latest."""
        issues = list(self.issued_by(day).vintages.values())
        counts = issues[-1] if issues else pd.DataFrame(index=pd.DatetimeIndex([]))
        return counts if day is None else counts[counts.index < day]

    def as_of(self, day: pd.Timestamp | None) -> pd.DataFrame:
        """The same from the first week with a count to the last, of which there must be one."""
        counts = self.known(day)
        if (last := counts.last_valid_index()) is None:
            when = "" if day is None else f" by {day:%Y-%m-%d}"
            raise InputError(f"No counts had been reported{when}. Check the date and the data.")
        return counts.loc[counts.first_valid_index() : last]
