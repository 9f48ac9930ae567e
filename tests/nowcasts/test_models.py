"""Late reports in models with compartments, on an epidemic that grows by 3% a day."""

import numpy as np
import pandas as pd
import pytest
from late_epidemic import DAYS, FINAL, additions, as_they_stood, bands, command, reported

import bnode_stan as bnode

GROWTH = bnode.Model(
    parameters={"r": "normal(0, 0.05)", "I0": "lognormal(log(300), 1)"},
    initial={"I": "I0"},
    flows={"-> I": "0.2 * I", "I ->": "(0.2 - r) * I"},
    observe={"cases": "neg_binomial(incidence(I), 2000)"},
    solver="rk4",
)
NEXT = 60 * np.exp(0.03 * len(DAYS))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reported().to_csv("reported.csv", index=False)
    as_they_stood().to_csv("vintages.csv", index=False)
    (tmp_path / "growth.toml").write_text(GROWTH.to_toml())


def fitted(model, table, *sampler):
    return bnode.fit(model, table, *sampler, cores=1, progress=False)


def rate(fit):
    return fit.summary().loc["r"]


def test_the_epidemic_model_reads_vintages_as_rising_and_its_saved_fit_does_too(capsys):
    options = "--epidemic --window 21 --horizon 7 --generation-time 5,2.5 --cores 1 --out out"
    assert command(f"forecast vintages.csv {options}") == 0
    assert "rising" in capsys.readouterr().err
    nowcast, forecast = pd.read_csv("out/nowcast.csv"), pd.read_csv("out/forecast.csv")
    assert bands(nowcast)[0, -1] < FINAL[-1] < bands(nowcast)[2, -1]
    assert bands(forecast)[0, 0] < NEXT < bands(forecast)[2, 0]
    assert bands(pd.read_csv("out/rt.csv").query("variable == 'rt' and time == '2024-05-09'"))[1] > 1

    again = bnode.load("out/fit.nc")
    assert again.nowcast()["value"].tolist() == nowcast["value"].tolist()
    assert again.forecast(7).quantiles()["value"].tolist() == forecast["value"].tolist()
    assert again.seen_per_period()["cases"][-5:].to_numpy().tolist() == pytest.approx(FINAL[-5:], rel=0.2)
    assert bnode.outlook(again, 7).table["growth"].item() > 0


@pytest.mark.parametrize("keys", [{"reporting_delay": (1.7, 1.5)}, {"incomplete": 5}, {}])
def test_growth_is_recovered_and_the_forecast_follows_the_last_report(keys):
    fit = fitted(GROWTH.replace(**keys), reported())
    forecast = fit.forecast(1)
    assert fit.verdict.trusted
    assert rate(fit)["q50"] == pytest.approx(0.03, abs=0.002)
    assert forecast.origin == DAYS[-1]
    assert forecast.quantiles()["time"].unique() == DAYS[-1] + pd.Timedelta(days=1)
    assert ("fall as incomplete reports do" in str(fit.verdict)) == (not keys)
    assert "Nowcast" in [text.get_text() for text in forecast.plot().get_legend().get_texts()]


def test_counts_that_are_complete_or_said_to_be_are_fitted_as_they_stand():
    assert fitted(GROWTH, reported().assign(cases=FINAL), "map").nowcast() is None
    fit = fitted(GROWTH.replace(incomplete=0), reported(), "map")
    assert fit.nowcast() is None
    assert rate(fit)["q50"] < 0.027


def test_doubt_about_the_delay_widens_the_posterior():
    late = fitted(GROWTH.replace(reporting_delay=(1.7, 1.5)), reported()[-6:])
    # These fewer counts would tell as much as the late ones, if the shares were sure.
    shares = late.reports("cases")["share"].to_numpy()
    sure = GROWTH.replace(covariates=["share"], observe={"cases": "neg_binomial(share * incidence(I), 2000)"})
    assert rate(late)["sd"] > 1.3 * rate(fitted(sure, reported()[-6:].assign(share=shares)))["sd"]


def test_a_backtest_of_a_model_sees_only_the_vintage_of_each_origin():
    rows, origin = as_they_stood(), DAYS[50]
    changed = rows.assign(cases=rows["cases"].mask(rows["as_of"] > origin, 3 * rows["cases"]))
    first, second = (
        bnode.backtest(GROWTH, x, 2, origins=[origin], sampler="map", cores=1) for x in (rows, changed)
    )
    assert first.forecasts.equals(second.forecasts)
    assert bands(first.forecasts)[1, 0] == pytest.approx(60 * np.exp(0.03 * 51), rel=0.05)
    assert first.scores.tasks["wis"].mean() < second.scores.tasks["wis"].mean() / 3


@pytest.mark.parametrize("how", ["--apart", "--pooled"])
def test_each_series_of_a_model_has_its_own_nowcast(how):
    rows = as_they_stood()
    prompt = rows[rows["date"] == rows["as_of"]].assign(area="prompt", cases=FINAL // 2)
    pd.concat([rows.assign(area="slow"), prompt]).to_csv("two.csv", index=False)
    assert (
        command(f"forecast two.csv --model growth.toml --by area {how} --horizon 1 --cores 1 --out out") == 0
    )
    medians = pd.read_csv("out/forecast.csv").query("quantile == 0.5").set_index("series")["value"]
    assert medians.to_dict() == pytest.approx({"slow": NEXT, "prompt": NEXT / 2}, rel=0.05)
    nowcast = pd.read_csv("out/nowcast.csv")
    assert "slow" in set(nowcast["series"])
    assert bnode.load("out/fit.nc").nowcast()["value"].tolist() == nowcast["value"].tolist()


def test_each_column_of_counts_is_nowcast_and_covariates_stay_as_they_are():
    rows = additions().drop(columns="delay")
    rows = rows.assign(deaths=np.where(rows["date"] == rows["report_date"], 0, rows["cases"]), tested=1.0)
    observe = {"cases": "poisson(tested * incidence(I))", "deaths": "poisson(0.75 * incidence(I))"}
    fit = fitted(GROWTH.replace(covariates=["tested"], observe=observe), rows, "map")
    assert set(fit.nowcast()["variable"]) == {"cases", "deaths"}
    assert rate(fit)["q50"] == pytest.approx(0.03, abs=0.002)
    later = pd.DataFrame({"time": [DAYS[-1] + pd.Timedelta(days=1)], "tested": 2.0})
    assert bands(fit.forecast(1, later).quantiles().query("variable == 'cases'"))[1] == pytest.approx(
        2 * NEXT, rel=0.05
    )


def test_each_group_has_its_own_delay():
    model = GROWTH.replace(
        groups={"age": ["young", "old"]},
        initial={"I[age]": "I0"},
        observe={"cases[age]": "neg_binomial(incidence(I), 2000)"},
    )
    rows = as_they_stood()
    prompt = rows[rows["date"] == rows["as_of"]].assign(age="young", cases=FINAL)
    fit = fitted(model, pd.concat([rows.assign(age="old"), prompt]), "map")
    assert set(fit.nowcast()["variable"]) == {"cases[old]"}
    assert rate(fit)["q50"] == pytest.approx(0.03, abs=0.002)
    assert fit.tree["posterior"]["cases[old]_mean"][0, 0, -1] == pytest.approx(0.25 * FINAL[-1], rel=0.15)
    assert bands(fit.forecast(1).quantiles())[1] == pytest.approx(NEXT, rel=0.05)
    assert bnode.rt(fit, (5, 2.5), cores=1).draws[""]["rt"].sel(time=DAYS[-1]).median() > 1


def test_a_nowcast_that_a_model_cannot_take_is_refused():
    measured = GROWTH.replace(observe={"cases": "normal(I, 10)"}, incomplete=2)
    for model, table, cause in [
        (measured, reported(), "needs a column"),
        (GROWTH.replace(incomplete=2), as_they_stood(), "vintages already"),
        (GROWTH.replace(incomplete=20, window=10), reported(), "Widen --window"),
        (GROWTH.replace(incomplete=-1), reported(), "whole number"),
        (GROWTH.replace(incomplete=2, reporting_delay=(2, 1)), reported(), "Leave out --incomplete"),
    ]:
        with pytest.raises(bnode.InputError, match=cause):
            fitted(model, table)
    with pytest.raises(bnode.InputError, match="exported program has no nowcast"):
        GROWTH.replace(incomplete=2).stan_data(reported())
