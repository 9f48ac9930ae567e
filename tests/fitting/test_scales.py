"""The answer does not depend on the units, and no engine's error reaches the user raw."""

import numpy as np
import pandas as pd
import pytest
from models import assert_same_posterior, decay

import bnode_stan as bnode

TIMES = np.arange(10.0)
NOISE = np.random.default_rng(0).normal(size=10)


def line(size, pace):
    """A line through data in some units, with the exact posterior means and sds of its start and its slope."""
    units = np.array([size, size * pace])
    model = bnode.Model(
        parameters={"a": f"normal(0, {10 * units[0]})", "b": f"normal(0, {10 * units[1]})"},
        initial={"x": "a"},
        equations={"x": "b"},
        observe={"y": f"normal(x, {size})"},
    )
    y, design = 3 + 0.5 * TIMES + NOISE, np.vander(TIMES, 2, increasing=True)
    covariance = np.linalg.inv(design.T @ design + np.eye(2) / 100)
    frame = pd.DataFrame({"time": TIMES / pace, "y": size * y})
    return model, frame, units * (covariance @ design.T @ y), units * np.sqrt(np.diag(covariance))


@pytest.mark.parametrize("sampler", ["nuts", "rwmh", "sgld", "pt", "sft1", "map", "mle"])
@pytest.mark.parametrize(("size", "pace"), [(1e9, 1e-18), (1e-9, 1e9)])
def test_every_sampler_fits_parameters_from_1e_minus_9_to_1e9(sampler, size, pace):
    model, frame, means, sds = line(size, pace)
    effort = {} if sampler in ("map", "mle") else {"chains": 2, "warmup": 200, "draws": 300}
    posterior = bnode.fit(model.replace(solver="rk4"), frame, sampler, cores=1, **effort).tree["posterior"]
    for name, mean, sd in zip("ab", means, sds, strict=True):
        if effort:
            assert_same_posterior((posterior[name] - mean) / sd, 0, 1)
        else:
            assert abs(posterior[name].item() - mean) < (0.001 if sampler == "map" else 0.05) * sd


@pytest.mark.parametrize("sd", [1e-4, 1e-9])
def test_a_lone_parameter_with_a_very_tight_prior(sd):
    model = decay(parameters={"k": f"normal(0.4, {sd})"}, observe={"y": "normal(y, 100)"})
    frame = pd.DataFrame({"time": TIMES, "y": 10 * np.exp(-0.2 * TIMES)})
    assert_same_posterior((bnode.fit(model, frame).tree["posterior"]["k"] - 0.4) / sd, 0, 1)
    assert bnode.fit(model, frame, "mle", tolerance=1e-8).tree["posterior"]["k"] == pytest.approx(
        0.2, abs=0.005
    )


def test_a_state_far_smaller_than_its_data_is_solved_in_fits_forecasts_and_simulations():
    model = decay(
        parameters={"k": "lognormal(-0.7, 0.1)", "y0": "lognormal(log(1e-9), 0.1)"},
        initial={"y": 0},
        equations={"y": "k * (y0 - y)"},
        observe={"z": "normal(1e10 * y, 0.1)"},
    )
    fit = bnode.fit(model, pd.DataFrame({"time": TIMES, "z": 10 - 10 * np.exp(-0.5 * TIMES)}), draws=20)
    for path in (fit.tree["posterior"]["y"], fit.forecast(3).draws["y_state"]):
        exact = fit.tree["posterior"]["y0"] * (1 - np.exp(-fit.tree["posterior"]["k"] * path["time"]))
        np.testing.assert_allclose(path, exact, rtol=0, atol=1e-12)
    simulated = model.fix({"k": 0.5, "y0": 1e-9}).simulate(TIMES)["y"]
    np.testing.assert_allclose(simulated, 1e-9 * (1 - np.exp(-0.5 * TIMES)), rtol=1e-5)


@pytest.mark.parametrize("family", ["lognormal(log(y), 0.1)", "normal(log(y), 0.1)"])
def test_data_over_many_orders_of_magnitude_keep_their_digits(family):
    logs = np.log(10) - 3 * TIMES
    frame = pd.DataFrame({"time": TIMES, "y": np.exp(logs) if family.startswith("log") else logs})
    fit = bnode.fit(decay(parameters={"k": "lognormal(0, 1)"}, observe={"y": family}), frame, "map")
    assert fit.tree["posterior"]["k"].item() == pytest.approx(3, abs=1e-3)
    np.testing.assert_allclose(np.log(fit.tree["posterior"]["y"][0, 0]), logs, atol=0.02)


def test_a_sampler_that_gives_up_says_what_to_do():
    model = decay(
        parameters={"k": "lognormal(0, 1)", "u": "flat", "v": "flat"}, observe={"y": "normal(y + u - v, 1)"}
    )
    with pytest.raises(bnode.InputError, match="tighten any flat or very wide prior"):
        bnode.fit(model, pd.DataFrame({"time": TIMES, "y": 10 * np.exp(-0.3 * TIMES) + NOISE}), budget=20_000)
