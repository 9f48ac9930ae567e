"""Terms written in t are solved rightly, however narrow, or refused."""

import json

import numpy as np
import pandas as pd
import pytest

import bnode_stan as bnode
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import InProcess
from bnode_stan.model.expressions import FUNCTIONS, Name, call, evaluate
from bnode_stan.model.intervals import enclosure

SOLVERS = ["rk4", "rk45", "bdf"]
QUICK = {"chains": 2, "warmup": 60, "draws": 40, "cores": 1}


def gaussian(at, width):
    return f"exp(-((t - {at}) / {width})**2 / 2) / ({width} * sqrt(2 * pi))"


def dosed(rate, **keys):
    given = {"parameters": {"k": "lognormal(log(0.05), 0.1)"}, "observe": {"y": "normal(A, 0.01)"}, "t0": 0}
    return bnode.Model(initial={"A": 0}, equations={"A": f"{rate} - k * A"}, **(given | keys))


def after_doses(times, *doses):
    times = np.asarray(times, dtype=float)
    return sum(np.exp(-0.05 * (times - dose)) * (times > dose) for dose in doses)


@pytest.mark.parametrize("solver", SOLVERS)
def test_pulses_of_every_shape_deliver_their_dose(solver):
    pulses = {
        11.37: gaussian(11.37, 1e-4),
        23.0005: "1000 * (inv_logit((t - 23) / 1e-6) - inv_logit((t - 23.001) / 1e-6))",
        37.1: "100 * max(0, 1 - abs(t - 37.1) / 0.01)",
        44: "exp(-(t * t - 88 * t + 1936) / 0.0002) / (0.01 * sqrt(2 * pi))",
    }
    model = dosed(" + ".join(pulses.values()), solver=solver).fix({"k": 0.05})
    times = [0, 20, 40, 70]
    np.testing.assert_allclose(model.simulate(times)["A"], after_doses(times, *pulses), rtol=1e-3)


def test_a_pulse_that_repeats_and_one_that_a_covariate_times():
    weekly = dosed("exp(-1e6 * sin(pi * (t - 2.5) / 7)**2) * 1000 * sqrt(pi) / 7").fix({"k": 0.05})
    np.testing.assert_allclose(
        weekly.simulate([70])["A"], after_doses([70], *np.arange(2.5, 70, 7)), rtol=1e-3
    )
    timed = dosed(gaussian("when", 0.02), covariates=["when"]).fix({"k": 0.05})
    found = timed.simulate([70], pd.DataFrame({"time": [0, 30], "when": [12.3, 51.7]}))["A"]
    np.testing.assert_allclose(found, after_doses([70], 12.3, 51.7), rtol=1e-3)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_fit_its_forecast_and_its_export_all_see_the_pulses(solver, tmp_path):
    model = dosed(f"{gaussian(13.3, 0.003)} + {gaussian(57.7, 0.003)}", solver=solver)
    times = np.arange(10, 51, 10)
    frame = pd.DataFrame({"time": times, "y": after_doses(times, 13.3)})
    expected = after_doses([60, 70], 13.3, 57.7)
    trend = bnode.fit(model, frame, "map").forecast(2).draws["y_trend"][0, 0]
    np.testing.assert_allclose(trend, expected, rtol=0.01)

    bnode.export(model, frame, tmp_path, horizon=2)
    data, inits = (json.loads((tmp_path / name).read_text()) for name in ("data.json", "inits.json"))
    engine = InProcess(StanProgram((tmp_path / "model.stan").read_text(), data))
    np.testing.assert_allclose(engine.generate(engine.unconstrain(inits), 1)["trend_y"], expected, rtol=0.01)


def test_steps_follow_a_pulse_whose_time_is_unknown_even_where_the_prior_did_not_expect_it():
    parameters = {"k": "lognormal(log(0.05), 0.001)", "when": "student_t(1, 31, 0.02)"}
    model = dosed(gaussian("when", 0.01), parameters=parameters, observe={"y": "normal(A, 0.001)"})
    times = np.array([10, 40, 50, 60])
    fit = bnode.fit(model, pd.DataFrame({"time": times, "y": after_doses(times, 33)}), **QUICK)
    posterior = fit.tree["posterior"]
    assert float(posterior["when"].median()) == pytest.approx(33, abs=0.1)
    np.testing.assert_allclose(
        posterior["A"][..., -1], np.exp(-posterior["k"] * (60 - posterior["when"])), rtol=1e-3
    )


@pytest.mark.parametrize("rate", [gaussian(13.3, 1e-9), gaussian(13.3, 1e-30), "sin(1e6 * t)"])
def test_what_no_step_can_follow_is_refused(rate):
    with pytest.raises(bnode.InputError, match="changes too fast near t = "):
        dosed(rate).simulate([0, 50])


def test_the_splines_of_smooth_tempering_follow_a_pulse():
    times = np.arange(2, 41, 2)
    frame = pd.DataFrame({"time": times, "y": after_doses(times, 13.3)})
    model = dosed(gaussian(13.3, 0.01), parameters={"k": "lognormal(-2, 1)"})
    fit = bnode.fit(model, frame, "sft2", chains=1, warmup=50, draws=20, cores=1)
    assert float(fit.tree["posterior"]["k"].median()) == pytest.approx(0.05, rel=0.05)


def test_slow_terms_and_those_with_a_pole_inside_add_no_steps():
    frame = pd.DataFrame({"time": np.arange(7.0, 400, 7), "y": 1.0})
    rates = ["1", "cos(2 * pi * t / 365)", "1 / (1 + (200 / t)**2)"]
    assert len({dosed(rate, solver="rk4").stan_data(frame)["n_steps"] for rate in rates}) == 1


@pytest.mark.parametrize("function", [*FUNCTIONS, "+", "-", "*", "/"])
def test_an_enclosure_holds_every_value_within_it(function):
    t, rng = Name("t"), np.random.default_rng(0)
    unary = function in FUNCTIONS and FUNCTIONS[function].arity == 1
    pairs = [(t, 2), (t, -1), (t, -2), (t, 0.5), (2, t), (t, t - 1)]
    low = rng.uniform(-8, 8, 300)
    high = low + rng.exponential(2, 300)
    for operands in [(t,)] if unary else pairs:
        tree = call(function, *operands)
        least, most = enclosure(tree, low, high)
        values = evaluate(tree, {"t": np.linspace(low, high, 200)})
        if operands == (t, t - 1) and function == "pow":  # a negative base has no power but at whole numbers
            values = np.where(low > 0, values, np.nan)
        assert not ((values < least - 1e-9) | (values > most + 1e-9)).any()
