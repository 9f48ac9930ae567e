"""Late reports, R_t and the briefing, on epidemics whose truth is known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from late_epidemic import DAYS, FINAL, RNG, additions, as_they_stood, bands, command, reported

import bnode_stan as bnode
from analyses.nowcasts import renewal


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reported().to_csv("reported.csv", index=False)
    as_they_stood().to_csv("vintages.csv", index=False)


def test_every_layout_of_late_reports_reads_alike():
    triangle = additions().pivot(index="date", columns="delay", values="cases").add_prefix("d").reset_index()
    cases = additions().loc[additions().index.repeat(additions()["cases"]), ["date", "report_date"]]
    layouts = [additions(), triangle, triangle.fillna(0), cases.rename(columns={"date": "onset"})]
    wanted = bnode.read_table("vintages.csv", as_of=True)
    for layout in layouts:
        layout.to_csv("table.csv", index=False, date_format="%d/%m/%Y")
        frame = bnode.read_table("table.csv", value="cases", as_of=True)
        assert len(wanted.merge(frame)) == len(wanted)
    additions().rename(columns={"report_date": "Stand"}).to_csv("table.csv", index=False)
    assert bnode.read_table("table.csv", as_of="Stand").equals(wanted)


def test_a_table_with_one_report_of_each_time_or_only_report_dates_has_no_vintages():
    for table in (
        reported().assign(as_of="2024-06-01"),
        reported().assign(report_date=""),
        reported().rename(columns={"date": "report_date"}),
    ):
        assert list(bnode.read_table(table, as_of=True)) == ["time", "cases"]


@pytest.mark.parametrize(
    "arguments", ["vintages.csv", "reported.csv --reporting-delay 1.7,1.5", "reported.csv --incomplete 5"]
)
def test_an_epidemic_that_grows_is_not_read_as_falling(arguments, capsys):
    assert command(f"forecast {arguments} --horizon 7 --generation-time 5,2.5 --out out") == 0
    assert "falling" not in capsys.readouterr().err
    low, _, high = bands(pd.read_csv("out/nowcast.csv"))
    assert low[-1] < FINAL[-1] < high[-1]
    assert (low >= reported()["cases"][-len(low) :]).all()
    low, _, high = bands(pd.read_csv("out/forecast.csv"))
    assert low[0] < 60 * np.exp(0.03 * 70) < high[0]
    rates = pd.read_csv("out/rt.csv")
    low, middle, high = bands(rates.query("variable == 'rt' and time == '2024-05-09'"))
    assert low < (1 + 0.03 * 1.25) ** 4 < high
    assert middle > 1
    assert rates["basis"].unique().tolist() == ["data", "partial", "forecast"]
    assert (
        bnode.load("out/fit.nc").nowcast()["value"].tolist()
        == pd.read_csv("out/nowcast.csv")["value"].tolist()
    )


def test_with_nothing_said_a_last_stretch_that_falls_is_named_and_allowed_for():
    forecast = bnode.fit(bnode.forecaster(), reported()).forecast(1)
    assert forecast.origin == DAYS[-1]
    assert "fall as incomplete reports do" in str(forecast.verdict)
    low, _, high = bands(forecast.quantiles())
    assert low < 0.7 * FINAL[-1] < FINAL[-1] < high
    assert bnode.fit(bnode.forecaster(incomplete=0), reported()).nowcast() is None
    assert bnode.fit(bnode.forecaster(), reported().assign(cases=FINAL)).nowcast() is None


def test_weekday_delays_and_downward_revisions_are_learned():
    rows = as_they_stood()
    held_back = rows["as_of"].dt.day_of_week == DAYS[-1].day_of_week
    closed = rows.assign(cases=rows["cases"].mask(held_back & (rows["as_of"] == rows["date"]), 0))
    too_high = rows.assign(
        cases=(
            np.repeat(FINAL, rows.groupby("date").size()) * np.where(rows["as_of"] == rows["date"], 1.25, 1)
        ).round()
    )
    for table in closed, too_high:
        median = bands(bnode.fit(bnode.forecaster(), table).nowcast())[1]
        assert median[-1] == pytest.approx(FINAL[-1], rel=0.12)


def test_a_backtest_sees_only_the_vintage_of_each_origin():
    rows, origin = as_they_stood(), DAYS[50]
    changed = rows.assign(cases=rows["cases"].mask(rows["as_of"] > origin, 3 * rows["cases"]))
    first, second = (
        bnode.backtest(bnode.forecaster(), x, 2, origins=[origin], cores=1) for x in (rows, changed)
    )
    assert first.forecasts.equals(second.forecasts)
    assert first.scores.tasks["wis"].mean() < second.scores.tasks["wis"].mean() / 3


def test_series_with_vintages_are_nowcast_together_and_apart():
    rows = as_they_stood()
    pd.concat([rows.assign(area="a"), rows.assign(area="b", cases=rows["cases"] // 4)]).to_csv(
        "two.csv", index=False
    )
    assert command("fit two.csv --by area --total all --out together") == 0
    assert command("fit two.csv --by area --apart --cores 1 --out apart") == 0
    assert set(pd.read_csv("together/nowcast.csv")["series"]) == {"all", "a", "b"}
    assert (
        bnode.load("apart/fit.nc").nowcast()["value"].tolist()
        == pd.read_csv("apart/nowcast.csv")["value"].tolist()
    )


def test_r_t_follows_a_step_through_a_delay():
    scores = renewal.scored("Steps", "7 days", 0)
    assert scores["Converged"]
    assert scores["Covered"] >= 0.9
    assert scores["Ours"] < scores["Cori"] / 2


def test_without_a_generation_time_there_is_only_growth_and_weekly_counts_serve():
    weeks = pd.DataFrame({"time": DAYS[6::7], "cases": FINAL.reshape(-1, 7).sum(axis=1)})
    rates = bnode.rt(bnode.fit(bnode.forecaster(), weeks), delay=(3, 1))
    assert list(rates.draws[""]) == ["growth_rate"]
    assert rates.draws[""]["growth_rate"][:, :, 20:60].median() == pytest.approx(0.03, abs=0.005)


def test_a_series_without_cases_has_no_r_t():
    fit = bnode.fit(
        bnode.forecaster(), pd.concat([reported().assign(series="a"), reported().assign(series="b", cases=0)])
    )
    rates = bnode.rt(fit, (5, 2))
    assert list(rates.draws) == ["a"]
    assert "It has no R_t" in str(bnode.briefing(fit, fit.forecast(1), rates=rates))
    with pytest.raises(bnode.InputError, match="10 cases"):
        bnode.rt(bnode.fit(bnode.forecaster(), reported().assign(cases=0)), (5, 2))


def test_the_briefing_leads_with_the_trend_and_compares_with_the_last_forecast(capsys):
    table = reported().assign(cases=FINAL)
    table[:63].to_csv("old.csv", index=False)
    table.to_csv("new.csv", index=False)
    assert command("forecast old.csv --horizon 14 --out out") == 0
    assert command("forecast new.csv --horizon 7 --threshold 5000 --previous out --out out") == 0
    for text in capsys.readouterr().err, Path("out/report.html").read_text():
        assert "rising" in text
        assert "The chance of a value above 5,000 by 2024-05-16 is under 1%." in text
        assert f"; {FINAL[-1]} is within it." in text
    steady = bnode.fit(bnode.forecaster(), table.assign(cases=RNG.poisson(5000, 70)))
    assert bnode.briefing(steady, steady.forecast(7)).table["trend"].tolist() == ["unclear"]


def test_deaths_follow_the_cases_that_lead_them():
    weeks, medians = pd.date_range("2021-01-02", periods=80, freq="7D"), []
    logs = 1.2 * np.sin(np.arange(82) / 4) * (np.arange(82) < 75)
    for turn in -0.5, 0.5:
        means = np.exp(np.append(logs[:-2], [turn, 2 * turn]))
        counts = np.random.default_rng(0).poisson([200 * means[:-2], 20_000 * means[2:]])
        pd.DataFrame({"date": weeks, "deaths": counts[0], "cases": counts[1]}).to_csv("two.csv", index=False)
        assert command("forecast two.csv --value deaths --value cases --horizon 3 --out out") == 0
        again = bnode.load("out/fit.nc").forecast(3).quantiles()
        assert again["value"].tolist() == pd.read_csv("out/forecast.csv")["value"].tolist()
        medians.append(again.query("variable == 'deaths' and quantile == 0.5")["value"].iloc[1])
    assert medians[1] > 1.3 * medians[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("reported.csv --generation-time 5", "MEAN,SD"),
        ("reported.csv --generation-time 0,1", "generation_time"),
        ("reported.csv --incomplete 2 --reporting-delay 2,1", "Leave out --incomplete"),
        ("reported.csv --as-of issued", "issued"),
        ("reported.csv --previous reported.csv", "not a forecast"),
        ("vintages.csv --incomplete 2", "vintages already"),
        ("vintages.csv --cumulative", "own count"),
    ],
)
def test_bad_options_are_named(arguments, cause, capsys):
    assert command(f"forecast {arguments} --horizon 1 --out out") == 2
    assert cause in capsys.readouterr().err
