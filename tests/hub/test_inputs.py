import pandas as pd
import pytest
from hub.small_hub import LOCATIONS, ROUND, WEEK, final_counts, vintages

from bnode_stan.errors import InputError
from bnode_stan.hub.history import read_history
from bnode_stan.reading.hubverse import read_locations, read_reports

PLACES = read_locations(LOCATIONS)


def test_vintages_of_changes_alone_read_like_whole_ones():
    whole = vintages()
    changes = whole.drop_duplicates(["date", "location", "value"])
    assert len(changes) < len(whole) / 10
    pd.testing.assert_frame_equal(*(read_reports(rows, PLACES).as_of(ROUND) for rows in (whole, changes)))


def test_a_file_saved_by_a_spreadsheet_keeps_its_locations(tmp_path):
    rows = final_counts()
    rows.assign(location=rows["location"].str.lstrip("0")).to_csv(
        tmp_path / "t.csv", sep=";", index=False, encoding="utf-8-sig"
    )
    counts = read_reports(tmp_path / "t.csv", PLACES).as_of(None)
    assert counts["01"].tolist() == rows["value"][rows["location"] == "01"].tolist()


def test_a_hubverse_time_series_gives_the_admissions_among_its_targets():
    rows = final_counts().rename(columns={"date": "target_end_date", "value": "observation"})
    both = pd.concat(
        [rows.assign(target="wk inc rsv hosp"), rows.assign(target="wk inc rsv prop", observation=0.1)]
    )
    assert read_reports(both, PLACES).as_of(None).sum().sum() == rows["observation"].sum()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows.drop(columns="value"), 'needs a column "value"'),
        (lambda rows: pd.concat([rows, rows[:1].assign(value=1e4)]), "two values for 2021-08-07"),
        (lambda rows: rows.assign(date=rows["date"] + pd.to_timedelta(rows.index % 2, "D")), "each week"),
        (lambda rows: rows.assign(location="x" + rows["location"]), "not those of --locations"),
    ],
)
def test_bad_target_data_is_refused_with_its_cause(spoil, message):
    with pytest.raises(InputError, match=message):
        read_reports(spoil(final_counts()), PLACES)


def test_a_vintage_that_is_named_after_its_last_week_is_not_known_on_that_day():
    named_early = vintages().assign(as_of=lambda rows: rows["as_of"] - WEEK)
    pd.testing.assert_frame_equal(
        *(read_reports(rows, PLACES).as_of(ROUND) for rows in (vintages(), named_early))
    )


def test_cdc_export_is_read_without_unreported_weeks_or_the_pandemic(tmp_path):
    (tmp_path / "ILINet.csv").write_text(
        "PERCENTAGE OF VISITS FOR INFLUENZA-LIKE-ILLNESS REPORTED BY SENTINEL PROVIDERS\n"
        "REGION TYPE,REGION,YEAR,WEEK,% WEIGHTED ILI,%UNWEIGHTED ILI,ILITOTAL,TOTAL PATIENTS\n"
        "States,Ohio,2020,7,X,5.5,55,1000\nStates,Ohio,2020,8,X,0,0,0\nStates,Ohio,2020,9,X,4.25,85,2000\n"
        "States,Ohio,2020,10,X,6,60,1000\nStates,Florida,2020,7,X,X,X,X\n"
    )
    signal = read_history(tmp_path / "ILINet.csv")
    assert signal["Ohio"].dropna().to_dict() == {
        pd.Timestamp("2020-02-15"): 5.5,
        pd.Timestamp("2020-02-29"): 4.25,
    }
