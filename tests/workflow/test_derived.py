"""Derived quantities, learned terms, formulas, outlooks and scenarios."""

from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from models import decay, decay_data, shares, shares_model, weekly_wave

import bnode_stan as bnode

SHORT = {"chains": 1, "warmup": 20, "draws": 20, "max_depth": 4}


def flat(variable):
    return variable.to_numpy().reshape(-1, *variable.shape[2:])


def test_an_expression_equals_the_same_one_derived_in_stan():
    model = bnode.Model(
        covariates=["u"],
        parameters={"k": "lognormal(0, 0.2)"},
        per_series=["k"],
        networks={"net": {"inputs": ["y", "u", "t"], "hidden": [3, 2]}},
        derived={"pull": "k * net * y + u * t"},
        initial={"y": 10},
        equations={"y": "net - k * y"},
        observe={"y": "lognormal(log(y), 0.2)"},
    )
    frame = pd.concat([decay_data().assign(series=name, u=[0, 0, u, u]) for name, u in (("a", 1), ("b", 2))])
    fit = bnode.fit(model, frame, **SHORT)
    found = bnode.derive(fit, {"again": "k * net * y + u * t"}, horizon=2)
    expected = np.concatenate(
        [flat(fit.tree["posterior"]["pull"]), flat(fit.forecast(2).draws["pull_state"])], axis=1
    )
    assert found.draws["again"].to_numpy() == pytest.approx(expected)
    assert list(found.quantiles([0.5]).columns) == ["time", "series", "variable", "quantile", "value"]
    assert len(found.plot()) == 2


@pytest.mark.parametrize("constraint", ["positive", "logit", "zero_sum", "simplex"])
def test_change_is_the_slope_of_the_path(constraint):
    frame = shares(points=2000).iloc[:12]
    # So short a span would be given a pace too fast for differences to follow.
    slow = shares_model(constraint, process_noise=False).replace(scales={"pace()": 1, "gains(field)": 0.3})
    fit = bnode.fit(slow, frame, **SHORT)
    for state in "ac":
        path = flat(fit.tree["posterior"][state])
        slope = bnode.derive(fit, f"change({state})").draws[f"change({state})"].to_numpy()
        assert np.abs(slope).max() > 0.03
        assert slope[:, 1:-1] == pytest.approx(np.gradient(path, frame["time"], axis=1)[:, 1:-1], abs=1e-3)


def test_a_flow_with_its_noise_adds_up_to_its_incidence(rising):
    drawn = bnode.derive(rising, {"flow": "flow(S, I)", "noisy": "flow(S, I) / I"}, horizon=2).draws
    means = np.hstack(
        [flat(rising.tree["posterior"]["cases_mean"]), flat(rising.forecast(2).draws["cases_mean"])]
    )
    ill = bnode.derive(rising, "I", horizon=2).draws["I"].to_numpy()
    # Within a week the hazard is nearly constant, so I grows exponentially.
    average = np.diff(ill) / np.diff(np.log(ill))
    assert np.median(np.abs(7 * drawn["noisy"].to_numpy()[:, 1:] * average / means[:, 1:] - 1)) < 0.03


def test_a_slice_is_the_network_with_other_inputs_at_their_medians(cycle):
    found, posterior = bnode.learned(cycle), cycle.tree["posterior"]
    net = oracle.network(
        "field", [posterior[f"field.layer{n}"].to_numpy()[0, 0] for n in (1, 2)], cycle.scales
    )
    usual = np.median(np.log(posterior["y"].median(["chain", "draw"])))
    drawn = found.slices["log(x)"]
    assert (
        pytest.approx(np.array([net(np.array([x, usual])) for x in drawn["value"]]), abs=1e-4)
        == drawn[0].to_numpy().T
    )
    low, high = found.covered["log(x)"]
    assert drawn["value"][0] < low < high < drawn["value"][-1]
    assert np.exp([low, high]) == pytest.approx([1, 6.9], abs=0.2)
    assert len(found.plot()) == 6
    assert bnode.phase_portrait(cycle, "y").get_ylabel() == "x"


def test_a_formula_recovers_lotka_volterra(cycle):
    found = bnode.formula(cycle)
    kept = found.table.dropna().set_index(["quantity", "term"])["q50"].to_dict()
    truth = {
        ("change(x)", "x"): 1.5,
        ("change(x)", "x * y"): -1,
        ("change(y)", "y"): -3,
        ("change(y)", "x * y"): 1,
    }
    assert kept == pytest.approx(truth, rel=0.1)
    assert str(found).startswith("change(x) = 1.")
    assert (
        bnode.formula(cycle, "change(x)", terms=["1", "x"]).table["misfit"].min()
        > 3 * found.table["misfit"].max()
    )


def test_the_outlook_of_an_sir_model_is_the_textbooks():
    model = bnode.Model(
        parameters={"beta": "lognormal(-0.5, 0.3)"},
        initial={"S": 990, "I": 10},
        flows={"S -> I": "beta * S * I / 1000", "I ->": "0.25 * I"},
        observe={"ill": "normal(I, 2)"},
    )
    truth = model.fix({"beta": 0.75}).simulate(np.arange(25))
    fit = bnode.fit(model, truth[:7].rename(columns={"ill_mean": "ill"}))
    found = bnode.outlook(fit, 18, threshold=truth["I"].max() + 30)
    for name, expected in (("R_t", 3 * truth["S"] / 1000), ("growth", 0.75 * truth["S"] / 1000 - 0.25)):
        assert found.rates.draws[name].median("draw").to_numpy() == pytest.approx(
            expected.to_numpy(), abs=0.01
        )
    row = found.table.iloc[0]
    assert row["peak_time_q50"] == truth["I"].idxmax()
    assert row["peak_size_q5"] < truth["I"].max() < row["peak_size_q95"]
    assert (row["passes_threshold"], row["peak_passed"], row["peak_at_horizon"]) == (0, 0, 0)
    early = bnode.outlook(fit, 2, threshold=truth["I"][7]).table.iloc[0]
    assert (early["passes_threshold"], early["peak_at_horizon"]) == (1, 1)


EVERYONE = "(S + E + I + J + R)"
STAGES = {"E -> I": "0.5 * E", "I -> J": "0.4 * I", "I -> R": "0.1 * I", "J -> R": "0.2 * J"}


@pytest.mark.parametrize(
    ("flows", "expected"),
    [
        ({"S -> E": "b * S * (I + 0.5 * J) / 1000"}, 2 + 0.5 * 4),
        ({"S -> E": f"b * S * (0.25 * E + I + J) / {EVERYONE}", "R -> S": "0.1 * R"}, 0.5 + 2 + 4),
        ({"S -> E": "b * S * I / 1000", "-> H": "0.05 * I"}, 2),
        ({"S -> E": "b * S * I / 1000", "S -> J": "b * S * I / 2000", "E ->": "0.5 * E"}, 1),
        ({"S -> E": "b * S * H / 1000", "-> H": "3 * I", "H ->": "2 * H"}, 2 * 3 / 2),
        ({"S -> E": "b * S * H / 1000", "V -> H": "0.08 * I * V / (V + H)", "H -> V": "0.02 * H"}, None),
    ],
    ids=[
        "two stages",
        "a changing population",
        "a counter",
        "a dead end and deaths",
        "a reservoir",
        "a vector",
    ],
)
def test_r_t_is_that_of_the_next_generation_matrix(flows, expected):
    starts = {"S": 990, "E": 0, "I": 10, "J": 0, "R": 0, "H": 0, "V": 500}
    model = bnode.Model(
        parameters={"b": "normal(0.7, 1e-6)"},
        initial={state: x for state, x in starts.items() if state in " ".join(STAGES | flows)},
        flows=STAGES | flows,
        observe={"y": "normal(I, 1000)"},
    )
    fit = bnode.fit(model, pd.DataFrame({"time": [0, 3, 6], "y": 10.0}), chains=1, warmup=10, draws=5)
    path = fit.tree["posterior"].to_dataset().mean(["chain", "draw"])
    per_infection = 0.7 * path["S"] / 1000
    wanted = expected * per_infection if expected else np.sqrt(per_infection / 0.02 * 0.16 * path["V"] / 500)
    np.testing.assert_allclose(bnode.outlook(fit, 1).rates.draws["R_t"][0, :3], wanted, rtol=1e-4)


def test_new_cases_alone_give_growth_and_a_doubling_time_but_no_reproduction_number(rising):
    found = bnode.outlook(rising, 4)
    assert list(found.rates.draws) == ["growth"]
    assert "R0" not in rising.summary().index
    growth = found.rates.draws["growth"]
    assert growth.isel(time=5).quantile(0.05) > 0
    assert found.table["doubling_time"].item() == pytest.approx(np.log(2) / growth.isel(time=7).median())
    saved = bnode.load(Path(__file__).parents[1] / "results" / "saved" / "epidemic_format2.nc")
    assert list(bnode.outlook(saved, 1).rates.draws) == ["growth"]


def test_the_built_in_model_has_r_t_once_its_stay_is_given():
    fit = bnode.fit(bnode.epidemic(population=1e5).fix({"gamma": 0.2}), weekly_wave(8), **SHORT)
    found = bnode.outlook(fit, 4)
    ratio = bnode.derive(fit, "flow(S, I) / flow(I, R)", 4).draws.popitem()[1]
    np.testing.assert_allclose(found.rates.draws["R_t"], ratio)
    assert len(found.plot()) == 2


def test_scenarios_change_what_they_name_and_nothing_else():
    model = decay(covariates=["u"], constants={"c": 0}, equations={"y": "c + u - k * y"})
    fit = bnode.fit(model, decay_data().assign(u=0))
    alternatives = {
        "still": bnode.Scenario(set={"k": 0}),
        "faster": bnode.Scenario(multiply={"k": 2}),
        "fed": bnode.Scenario(covariates=pd.DataFrame({"time": [3], "u": [1]}), set={"k": 0, "c": 2}),
    }
    found = bnode.scenarios(fit, 2, alternatives)
    last, k = (fit.tree["posterior"][name].to_numpy() for name in ("y", "k"))
    expected = {
        "baseline": np.exp(-2 * k),
        "still": 1,
        "faster": np.exp(-4 * k),
        "fed": 1 + 6 / last[..., -1],
    }
    for name, factor in expected.items():
        assert found.draws[name]["y_trend"].to_numpy()[..., -1] == pytest.approx(
            factor * last[..., -1], rel=1e-5
        )
    assert (np.sign(found.table["difference_q50"]) == [0, 1, -1, 1]).all()
    assert len(found.quantiles()) == 4 * 2 * 23
    assert len(found.plot().lines) == 5
    assert (fit.tree["posterior"]["k"].to_numpy() == k).all()


def test_a_flow_can_be_cut(rising):
    table = bnode.scenarios(rising, 4, {"closed": bnode.Scenario(multiply={"S->I": 0.5})}).table.set_index(
        "scenario"
    )
    assert table.loc["closed", "difference_q95"] < 0
    assert table.loc["closed", "total_q50"] < 0.5 * table.loc["baseline", "total_q50"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: bnode.derive(fit, "gama * I"), 'Did you mean "gamma"'),
        (lambda fit: bnode.derive(fit, "flow(I, S)"), r'flow\("S", "I"\)'),
        (lambda fit: bnode.derive(bnode.Fits({"a": fit}), "I"), "one Fit"),
        (lambda fit: bnode.learned(fit, "rate"), 'Did you mean "rates"'),
        (lambda fit: bnode.phase_portrait(fit, "S", "S"), "two of the model's states"),
        (lambda fit: bnode.outlook(fit, 2, infectious="E"), "no compartment"),
        (lambda fit: bnode.scenarios(fit, 2, {"a": bnode.Scenario(set={"I0": 5})}), "acts on the future"),
        (lambda fit: bnode.scenarios(fit, 2, {"a": bnode.Scenario(multiply={"gamma": -1})}), "negative"),
        (lambda fit: bnode.scenarios(fit, 2, {"a": {"gamma": 1}}), "a Scenario"),
    ],
)
def test_bad_requests_name_their_cause(rising, call, message):
    with pytest.raises(bnode.InputError, match=message):
        call(rising)
