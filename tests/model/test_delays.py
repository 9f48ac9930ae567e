"""delayed() and average(), against convolutions of the undelayed path."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import bnode_stan as bnode
from bnode_stan.problem.bind import bind, roles_in

FINE = np.arange(4001) / 100


def sir(observed, **keys):
    given = {
        "t0": 0,
        "constants": {"beta": 0.6, "wait": 6, "spread": 3},
        "initial": {"S": 9990, "I": 10},
        "flows": {"S -> I": "beta * S * I / 10000", "I ->": "0.25 * I"},
        "observe": {name: f"normal({text}, 10)" for name, text in observed.items()},
    }
    return bnode.Model(**(given | keys))


@pytest.fixture(scope="module")
def path():
    return sir({"y": "I"}).simulate(FINE).set_index("time")


@pytest.mark.parametrize("arguments", ["6, 3", "wait, spread", "6, 6", "6, 7", "wait, 2, 12"])
def test_a_delay_has_its_mean_and_sd_and_loses_nobody(arguments):
    """One cohort falls ill after a stay with a mean and an sd of 0.5, and then the delay adds its own."""
    model = sir({"y": f"delayed(incidence(I), {arguments})"}, flows={"S -> I": "2 * S"})
    times = np.arange(1, 601) / 5
    shares = model.simulate(times)["y_mean"].to_numpy() / 9990
    mean = shares @ (times - 0.1)
    assert (shares.sum(), mean) == pytest.approx((1, 6.5), abs=2e-3)
    sd = float(arguments.replace("spread", "3").split(",")[1])
    assert np.sqrt(shares @ (times - 0.1 - mean) ** 2) == pytest.approx(np.hypot(sd, 0.5), abs=5e-3)


@pytest.mark.parametrize(("stages", "error"), [(4, 1e-4), (10, 0.01)])
def test_delays_are_near_a_convolution_with_the_gamma_distribution(path, stages, error):
    delay = f"wait, spread, {stages}"
    model = sir({"new": f"delayed(0.1 * incidence(S, I), {delay})", "ill": f"delayed(I, {delay})"})
    found, weights = (
        model.simulate(range(1, 41)),
        np.diff(stats.gamma(4, scale=1.5).cdf(np.append(0, FINE + 0.005))),
    )
    for name, (start, series) in {"new": (0, 0.1 * (9990 - path["S"])), "ill": (10, path["I"] - 10)}.items():
        expected = start + np.convolve(series, weights)[:4001:100]
        expected = np.diff(expected) if name == "new" else expected[1:]
        assert np.abs(found[f"{name}_mean"] - expected).max() < error * expected.max()


def test_averages_are_those_of_the_path(path):
    model = sir({"period": "average(I)", "week": "average(I, 7)", "new": "average(incidence(S, I), 7)"})
    found = model.simulate(range(2, 41, 2))
    area = pd.Series(integrate.cumulative_simpson(path["I"], x=FINE, initial=0), FINE)
    late = found[found["time"] > 7].set_index("time")
    np.testing.assert_allclose(found["period_mean"], np.diff(area[::200]) / 2, rtol=1e-6)
    for name, whole in {"week": area, "new": -2 * path["S"]}.items():
        expected = (whole[late.index].to_numpy() - whole[late.index - 7].to_numpy()) / 7
        np.testing.assert_allclose(late[f"{name}_mean"], expected, rtol=2e-3)


def test_each_group_has_its_own_delay_and_stages_keep_their_sum():
    keys = {"stages": {"I": 2}, "flows": {"S -> I": "0.6 * S * I / 10000", "I ->": "0.25 * I"}}
    both = sir(
        {"y[age]": "delayed(incidence(I), wait, 3, 8) + average(I, wait)", "all": "average(total(I))"},
        groups={"age": 2},
        constants={"wait[age]": [4, 8]},
        initial={"S[age]": 9990, "I[age]": 10},
        **keys,
    ).simulate(range(1, 20))
    for label, wait in ((1, 4), (2, 8)):
        observed = {"y": "delayed(incidence(I), wait, 3, 8) + average(I, wait)", "all": "2 * average(I)"}
        one = sir(observed, constants={"wait": wait}, **keys).simulate(range(1, 20))
        np.testing.assert_allclose(
            both[[f"y[{label}]_mean", "all_mean"]], one[["y_mean", "all_mean"]], rtol=1e-6
        )


def test_a_fit_finds_the_delay_and_its_forecast_remembers_those_on_their_way(tmp_path):
    observed = {"new": "incidence(S, I)", "late": "delayed(incidence(S, I), wait, spread, 6)"}
    priors = {"beta": "lognormal(-0.5, 0.2)", "wait": "lognormal(1.5, 0.4)", "spread": "lognormal(1, 0.3)"}
    truth = sir(observed).simulate(range(2, 37, 2)).rename(columns={"new_mean": "new", "late_mean": "late"})
    bnode.fit(sir(observed, constants={}, parameters=priors), truth[:14], sampler="map").save(
        tmp_path / "fit.nc"
    )
    fit = bnode.load(tmp_path / "fit.nc")
    assert [fit.tree["posterior"][x].item() for x in ("wait", "spread")] == pytest.approx([6, 3], rel=0.01)
    np.testing.assert_allclose(fit.forecast(4).draws["late_trend"][0, 0], truth["late"][14:], rtol=0.01)
    stopped = bnode.scenarios(fit, 4, {"stop": bnode.Scenario(multiply={"S -> I": 0})}).draws["stop"]
    assert stopped["new_trend"].max() == 0
    assert 0 < stopped["late_trend"][0, 0, -1] < 0.7 * truth["late"].iloc[-1]


def test_a_delay_takes_the_process_noise_of_its_flow():
    model = sir({"new": "incidence(S, I)", "late": "delayed(incidence(S, I), 2, 1)"}, process_noise=0.5)
    found = model.simulate(range(1, 150))
    assert found["late_mean"].sum() == pytest.approx(found["new_mean"].sum(), rel=1e-4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("delayed(I, 3)", r"write delayed\(x, mean, sd\)"),
        ("delayed(I, 3, 0)", "above 0"),
        ("delayed(I, wait, 1, 8)", r"delayed\(x, mean, sd, 36\)"),
        ("delayed(I, wait, 0.5)", "Widen it"),
        ("delayed(I, 6, 3, 2.5)", "whole number"),
        ("delayed(I, S, 3)", '"S" does'),
        ("delayed(log(incidence(I)), 6, 3)", "outside the brackets"),
        ("delayed(incidence(I) + 1, 6, 3)", "outside the brackets"),
        ("average(incidence(I))", "Give average"),
        ("average(I, 0)", "above 0"),
    ],
)
def test_a_wrong_filter_is_refused_with_its_cause(text, cause):
    with pytest.raises(bnode.InputError, match=cause):
        sir({"y": text})


def test_an_equation_may_be_read_through_a_filter_unless_its_states_are_noisy():
    keys = {"parameters": {"k": "lognormal(0, 1)"}, "flows": {}, "equations": {"S": "-k * S", "I": "k * S"}}
    frame = sir({"y": "delayed(I, 2, 1.5)"}, **keys).fix({"k": 0.5}).simulate(range(8))
    fit = bnode.fit(sir({"y_mean": "delayed(I, 2, 1.5)"}, **keys), frame, sampler="map")
    assert fit.tree["posterior"]["k"].item() == pytest.approx(0.5, rel=1e-3)
    with pytest.raises(bnode.InputError, match=r"does not take delayed\(\)"):
        bnode.fit(fit.model, frame, sampler="sft1")
    with pytest.raises(bnode.InputError, match="process_noise = false"):
        sir({"y": "average(I)"}, process_noise=True, **keys)
    with pytest.raises(bnode.InputError, match=r"belongs under \[observe\]"):
        sir({"y": "I"}, derived={"z": "delayed(I, 2, 1)"})


def test_a_mean_over_the_period_is_read_as_a_level_and_not_as_counts():
    model = sir({"y": "average(I)"}, constants={}, parameters={"beta": "lognormal(-0.5, 0.2)"})
    frame = pd.DataFrame({"time": range(1, 21), "y": np.cumsum(np.arange(20) % 3 * 7 + 1)})
    assert roles_in(model)["counts"] == []
    assert bind(model, frame).problem.stepping.method == "rk4"
