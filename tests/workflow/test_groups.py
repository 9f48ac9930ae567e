"""The examples with groups, fitted, and all that is done with their fits."""

import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import bnode_stan as bnode
from bnode_stan.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
AGES = ["child", "adult", "old"]
CELLS = [f"cases[{age}]" for age in AGES]
matplotlib.use("agg")


def fitted(name, **options):
    model = bnode.Model.from_toml(EXAMPLES / f"{name}.toml")
    return bnode.fit(model, pd.read_csv(EXAMPLES / f"{name}.csv"), progress=False, **options)


def covers(fit, truth):
    summary = fit.summary().loc[list(truth)]
    return (abs(summary["mean"] - pd.Series(truth)) < 3 * summary["sd"]).all()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A forecast by the command from all but the last weeks, after which the matrix's file is gone."""
    folder = tmp_path_factory.mktemp("ages")
    for name in ("ages.toml", "ages_contacts.csv"):
        shutil.copy(EXAMPLES / name, folder)
    pd.read_csv(EXAMPLES / "ages.csv")[:-9].to_csv(folder / "past.csv", index=False)
    given = [folder / "past.csv", "--model", folder / "ages.toml", "--horizon", 3, "--out", folder / "out"]
    assert main(["forecast", *map(str, given), "--covariates", str(EXAMPLES / "ages.csv")]) == 0
    (folder / "ages_contacts.csv").unlink()
    return folder / "out"


@pytest.fixture(scope="module")
def ages(folder):
    return bnode.load(folder / "fit.nc")


def test_the_age_groups_example_finds_its_truth_and_keeps_its_labels(ages, folder):
    reported = {"reported[child]": 0.1, "reported[adult]": 0.2, "reported[old]": 0.5}
    assert covers(ages, {"beta": 0.042, "seed": 10, "efficacy": 0.8} | reported)
    written = pd.read_csv(folder / "forecast.csv")
    assert list(written["variable"].unique()) == CELLS
    np.testing.assert_allclose(ages.forecast(3).quantiles()["value"], written["value"])
    joined = ages.by_group("I")
    assert joined.dims == ("chain", "draw", "time", "age")
    assert (joined.sel(age="old") == ages.tree["posterior"]["I[old]"]).all()
    assert ages.by_group("cases_mean", "predictions").sizes["age"] == 3


def test_forecasts_are_scored_against_a_long_table(folder):
    tasks = bnode.score(folder / "forecast.csv", EXAMPLES / "ages.csv").tasks
    assert tasks.groupby("variable").size().to_dict() == dict.fromkeys(CELLS, 3)


def test_r_t_is_the_radius_of_the_next_generation_matrix(ages):
    contacts, people = np.array(ages.model.constants["C[age, age]"]), np.array(ages.model.constants["N[age]"])
    susceptible, beta = ages.by_group("S").to_numpy(), ages.tree["posterior"]["beta"].to_numpy()
    radius = np.abs(np.linalg.eigvals(susceptible[..., None] * contacts / people)).max(axis=-1)
    expected = (4 * beta[..., None] * radius).reshape(-1, susceptible.shape[2])
    np.testing.assert_allclose(bnode.outlook(ages, 1).rates.draws["R_t"][:, :-1], expected, rtol=1e-5)


def test_expressions_are_derived_cell_by_cell(ages):
    drawn = bnode.derive(ages, {"x": "change(R) / I", "all": "total(S + E + I + R + V)"}).draws
    assert list(drawn) == [*(f"x[{age}]" for age in AGES), "all"]
    np.testing.assert_allclose(drawn["x[old]"], 0.25)
    np.testing.assert_allclose(drawn["all"], 1e6)


def test_a_scenario_may_name_one_label(ages):
    changes = {
        "half": bnode.Scenario(multiply={"reported[old]": 0.5}),
        "stop": bnode.Scenario(multiply={"S -> E": 0}),
        "shield": bnode.Scenario(events=[{"at": "2024-04-29", "set": {"S[child]": 0}}]),
    }
    drawn = bnode.scenarios(ages, 2, changes).draws
    ratios = {
        name: [float((own[f"{x}_mean"] / drawn["baseline"][f"{x}_mean"])[..., -1].mean()) for x in CELLS]
        for name, own in drawn.items()
    }
    assert ratios["half"] == pytest.approx([1, 1, 0.5], rel=1e-3)
    assert ratios["stop"] == [0, 0, 0]
    assert ratios["shield"][0] == 0 < ratios["shield"][1] < 1


def test_start_values_and_an_earlier_fit_may_have_groups(ages):
    for start in (ages, {"reported": [0.1, 0.2, 0.5], "beta": 0.04}):
        best = fitted("ages", sampler="map", start=start).summary()["mean"]
        assert best["reported[child]"] == pytest.approx(0.1, abs=0.015)


def test_the_two_strains_example_finds_its_truth_and_an_r_t_for_each():
    fit = fitted("strains")
    assert fit.verdict.trusted
    assert covers(fit, {"R0[resident]": 1.7, "R0[variant]": 2.6, "protection": 0.6, "reported": 0.15})
    drawn = bnode.outlook(fit, 1).rates.draws
    expected = bnode.derive(fit, {"x": 'R0["variant"] * (S + (1 - protection) * R["resident"]) / N'}, 1)
    np.testing.assert_allclose(drawn["R_t[variant]"], expected.draws["x"], rtol=1e-5)
    # Fewer were sequenced in the last weeks, which is no fall in the variant's share.
    said = str(bnode.briefing(fit, fit.forecast(2)))
    assert '"cases" is very likely falling' in said
    assert "falling" not in said.split('"sequences[variant]"')[1]


def test_the_shared_network_learns_that_transmission_falls():
    fit = fitted("flu_wave")
    assert fit.verdict.trusted
    learned = bnode.learned(fit)
    curve = learned.slices["admitted"].isel(output=0)
    assert (curve.sel(value=50, method="nearest") < curve.sel(value=5, method="nearest")).mean() > 0.95
    assert len(learned.plot()) == 8
    pyplot.close("all")
