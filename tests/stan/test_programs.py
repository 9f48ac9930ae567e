"""The programs in stan/ are current, and are the package's models."""

import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from models import CONSTRAINTS, school, shares, shares_model, weekly_wave
from scipy import stats

import bnode_stan as bnode
from bnode_stan.engines.cmdstan import require_cmdstan
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import InProcess
from bnode_stan.program.fit import fit_program
from bnode_stan.program.variables import ParameterLayout
from stan.source import generate

STAN = Path(__file__).parents[2] / "stan"
NAMES = ["neural_ode", "neural_ode_segments", "epidemic"]


def engine(name, data):
    return InProcess(StanProgram((STAN / f"{name}.stan").read_text(encoding="utf-8"), data))


def example(name, **changes):
    return json.loads((STAN / f"{name}.data.json").read_text()) | changes


def test_the_files_are_what_make_stan_writes():
    for name, text in generate.files().items():
        assert (STAN / name).read_text(encoding="utf-8") == text, f"stan/{name} is stale: run make stan"


@pytest.mark.parametrize("name", NAMES)
def test_pedantic_mode_has_nothing_real_to_say(name, tmp_path):
    command = [
        require_cmdstan() / "bin" / "stanc",
        "--warn-pedantic",
        STAN / f"{name}.stan",
        "--o",
        tmp_path / "x.hpp",
    ]
    said = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    # These get their priors through a change of variables, which stanc cannot follow.
    excused = re.findall(r"The parameter (?:last_residual|path_raw|infection_raw) has no priors", said)
    assert said.count("Warning") == len(excused)


def weights(drawn, network):
    values, taken = {}, 0
    for layer, shape in enumerate(network.shapes[:-1], 1):
        size = shape[0] * shape[1]
        values[f"w_{network.name}_layer{layer}"] = drawn["hidden_raw"][taken : taken + size].reshape(
            shape, order="F"
        )
        taken += size
    values[f"w_{network.name}_layer{len(network.shapes)}"] = drawn["last_raw"]
    return {name: network.layers.prior_scale * x for name, x in values.items()} | {"tempering_power": []}


@pytest.mark.parametrize(
    ("name", "constraint"),
    [
        *(("neural_ode", each) for each in CONSTRAINTS),
        *(("neural_ode_segments", each) for each in CONSTRAINTS[:-1]),
    ],
)
def test_a_neural_ode_has_the_packages_density(name, constraint):
    frame, exact = shares(), name == "neural_ode"
    frame.loc[3, "b"] = np.nan
    activation = dict(zip(CONSTRAINTS, ["tanh", "sigmoid", "relu", "softplus", "tanh"], strict=True))[
        constraint
    ]
    keys = {"process_noise": False, "solver": "rk45"} if exact else {}
    model = shares_model(
        constraint, hidden=[4, 2], activation=activation, prior_scale=0.7, temperature=2, **keys
    )
    problem = generate.problem_of(model, frame).plain()
    data = generate.neural_data(model, frame, 2)
    theirs, ours = engine(name, data), InProcess(fit_program(problem, generate=True, horizon=2))
    their_prior, our_prior = (
        engine(name, data | {"prior_only": 1}),
        InProcess(fit_program(replace(problem, power=0))),
    )
    gaps = []
    for position in 0.3 * np.random.default_rng(0).normal(size=(3, theirs.size)):
        position[:6] = 0  # the known initial states and noise
        drawn = theirs.generate(position, 1)
        values = weights(drawn, problem.system.networks[0])
        if not exact:
            n = len(drawn["path"])
            centre, spread = (np.array(data[key])[:n, None] for key in ("given_centre", "given_spread"))
            values["knots"] = (drawn["path"] - centre) / spread
        same = ours.unconstrain(values)
        output = ours.generate(same, 1)
        assert drawn["log_lik"] == pytest.approx(output["log_lik"], rel=1e-2, abs=1e-2)
        assert drawn["y_trend"][:, 2] == pytest.approx(output["trend_c"], abs=2e-3)
        if exact:  # two adaptive solves differ by their tolerance, so the priors are compared alone
            gaps.append(their_prior.log_density(position) - our_prior.log_density(same))
        else:
            gaps.append(theirs.log_density(position) - drawn["log_jacobian"] - ours.log_density(same))
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize("name", NAMES[:2])
def test_a_simplex_keeps_both_constraints_with_measured_scales_and_an_unseen_state(name):
    data = generate.neural_data(shares_model("simplex", process_noise=False), shares(), 3)
    data |= {"measure_scales": 1, "estimate_initial": 1, "seen": [[1, 0, 1]] * 10}
    program = engine(
        name, data | ({"ring": 1} if name == "neural_ode" else {"process_noise": 0.025, "n_substeps": 2})
    )
    drawn = program.generate(np.random.default_rng(0).normal(size=(20, program.size)), 1)
    for values in (drawn["y_mean"], drawn["y_trend"]):
        assert values.min() > -1e-6
        assert values.sum(axis=-1) == pytest.approx(1)


def daily():
    cases = np.random.default_rng(0).poisson(np.geomspace(1, 300, 40))
    return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=40), "cases": cases})


@pytest.mark.parametrize(
    ("model", "frame"),
    [
        (bnode.epidemic("cases"), weekly_wave()),
        (bnode.epidemic("cases", population=1e5), daily()),
        (bnode.epidemic("in_bed", population=763, prevalence=True), school()),
        (bnode.epidemic("in_bed", prevalence=True), school()),
    ],
)
def test_the_epidemic_has_the_packages_likelihood_and_trend(model, frame):
    data = generate.epidemic_data(model, frame, 4) | {"n_substeps": 8}
    problem = generate.problem_of(model, frame).plain().stepped(step=data["period"] / 8)
    theirs, ours = engine("epidemic", data), InProcess(fit_program(problem, generate=True, horizon=4))
    position = 0.2 * np.random.default_rng(0).normal(size=theirs.size)
    position[5] += np.log(np.log(data["population"] / 10)) if data["population"] else 0  # I0, below its bound
    drawn, system, of = theirs.generate(position, 1), problem.system, ParameterLayout(problem).symbols.of
    values = weights(drawn, system.networks[0]) | {
        f"p_{x}": drawn[x] for x in ("gamma", "I0", "phi", "faulty")
    }
    values["p_R0" if data["prevalence"] else "p_balance"] = drawn["R0"]
    waves = [name for name in system.parameters if "weekday" in name]
    values |= {f"p_{name}": drawn["weekday_waves"][i] for i, name in enumerate(waves)}
    ends = np.searchsorted(problem.data.points.numbers[data["prevalence"] :], problem.knots)
    paths = {"infection_noise": drawn["path"][4, ends], "removal_noise": drawn["removal_path"]}
    for flow, (size, noise) in zip(system.noisy_flows, paths.items(), strict=False):
        keep = np.exp(-1 / 4)
        innovations = np.append(noise[0], (noise[1:] - keep * noise[:-1]) / np.sqrt(1 - keep**2))
        values[of("z", flow.name)] = innovations[:, None] / drawn[size]
        values[ParameterLayout(problem).symbols.value(system.noise.sizes[flow.name].text)] = drawn[size]
    output = ours.generate(ours.unconstrain(values), 1)
    assert drawn["log_lik"] == pytest.approx(output["log_lik"], abs=1e-4)
    assert drawn["y_trend"] == pytest.approx(output[of("trend", next(iter(system.observations)))], rel=1e-3)


def test_the_epidemics_pinned_noise_has_the_right_jacobian():
    data = generate.epidemic_data(bnode.epidemic("cases"), weekly_wave(6), 0) | {"temperature": 1e300}
    pinned = engine("epidemic", data)
    position = 0.2 * np.random.default_rng(0).normal(size=pinned.size)
    steps = 1e-6 * np.eye(pinned.size)[-6:]

    def surplus(point):
        """Of the density over that of the noise and its Jacobian."""
        drawn = pinned.generate(point, 1)
        noise, size, keep = drawn["path"][4], drawn["infection_noise"], np.exp(-1 / 4)
        slopes = (pinned.generate(point + steps, 1)["path"][:, 4] - noise) / 1e-6
        covariance = size**2 * keep ** np.abs(np.subtract.outer(range(6), range(6)))
        return (
            pinned.log_density(point)
            - stats.multivariate_normal(cov=covariance).logpdf(noise)
            - np.linalg.slogdet(slopes)[1]
        )

    assert surplus(position) == pytest.approx(surplus(position + 3e5 * steps.sum(axis=0)), abs=1e-3)


@pytest.mark.parametrize("name", NAMES)
def test_the_prior_alone_ignores_the_likelihood(name):
    whole, prior = (engine(name, example(name, prior_only=switch, temperature=1e12)) for switch in (0, 1))
    position = np.full(whole.size, 0.1)
    cold = engine(name, example(name, prior_only=1, temperature=1))
    assert cold.log_density(position) == prior.log_density(position)
    assert engine(name, example(name)).log_density(position) != pytest.approx(whole.log_density(position))


def test_the_epidemic_forecasts_no_more_ill_than_there_are_people():
    data = example("epidemic", y=[5, 8, 9], seen=[1, 1, 1], n_times=3, population=10, gamma_prior=[0.01, 0.1])
    program = engine("epidemic", data | {"R0_prior": [200, 0.1]})
    forecast = program.generate(np.zeros((200, program.size)), 1)["y_forecast"]
    assert forecast.min() < forecast.max() == 10
