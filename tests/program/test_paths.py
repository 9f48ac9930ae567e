"""Paths from Stan against an independent solve, for every preset and solver."""

import numpy as np
import oracle
import pandas as pd
import pytest
from models import CONSTRAINTS, bound, output, school, shares, shares_model, weekly_wave

import bnode_stan as bnode
from bnode_stan.problem.bind import bind
from bnode_stan.program.forecast import forecast_program
from bnode_stan.program.variables import ParameterLayout
from bnode_stan.results.forward import run_forward
from bnode_stan.results.simulate import prior_draws

SOLVERS = ["rk4", "rk45", "bdf"]


def weights_of(drawn, name):
    return [drawn[key] for key in sorted(drawn) if key.startswith(f"w_{name}_layer")]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_an_exact_neural_ode_follows_scipy(constraint, solver):
    model = shares_model(constraint, process_noise=False, solver=solver)
    problem, position = bound(model, shares(), step=0.05, tolerance=1e-9)
    drawn = output(problem, position)
    net = oracle.network("field", weights_of(drawn, "field"), problem.scales)
    times = [0, *shares()["time"]]
    expected = oracle.neural_path(constraint, net, [0.8, 0.15, 0.05], times, problem.scales["pace()"])
    assert np.ptp(expected, axis=1).min() > 1e-3
    np.testing.assert_allclose(drawn["states"], expected, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("scaled", [True, False])
@pytest.mark.parametrize("activation", oracle.ACTIVATIONS)
@pytest.mark.parametrize("hidden", [[], [1], [4, 2, 3]])
def test_any_depth_and_activation_follows_scipy(hidden, activation, scaled):
    model = shares_model("none", hidden=hidden, activation=activation, scaled=scaled, process_noise=False)
    problem, position = bound(model, shares(), step=0.02)
    drawn = output(problem, position)
    net = oracle.network("field", weights_of(drawn, "field"), problem.scales, activation, scaled)
    expected = oracle.neural_path("none", net, [0.8, 0.15, 0.05], [0, *shares()["time"]], 1)
    np.testing.assert_allclose(drawn["states"], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_the_trend_of_a_noisy_neural_ode_follows_scipy(constraint, solver):
    problem, position = bound(shares_model(constraint, solver=solver), shares(), step=0.05, tolerance=1e-9)
    drawn = output(problem, position, horizon=1)
    net = oracle.network("field", weights_of(drawn, "field"), problem.scales)
    noise = drawn["last_noise"][:, 0] * np.exp(-1 / 4) if constraint == "simplex" else 0
    last = drawn["states"][:, -1]
    expected = oracle.neural_path(constraint, net, last, [4, 4.4], problem.scales["pace()"], noise)
    np.testing.assert_allclose([drawn[f"trend_{name}"] for name in "abc"], expected, rtol=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("population", "prevalence"), [(763, True), (None, True), (1e5, False), (None, False)]
)
def test_the_epidemic_model_follows_scipy(population, prevalence, solver):
    frame = school().rename(columns={"in_bed": "cases"}) if prevalence else weekly_wave(8)
    model = bnode.epidemic("cases", population=population, prevalence=prevalence, solver=solver)
    problem, position = bound(model, frame, plain=True, step=0.05, tolerance=1e-10)
    drawn = output(problem, position)
    net = oracle.network("rates", weights_of(drawn, "rates"), problem.scales)
    of = ParameterLayout(problem).symbols.of
    noises, keep = [], np.exp(-1 / 4)
    for flow, size in problem.system.noise.sizes.items():
        z, sd = drawn[of("z", flow)][:, 0], drawn[ParameterLayout(problem).symbols.value(size.text)]
        noises.append([sd * z[0]])
        for innovation in z[1:]:
            noises[-1].append(keep * noises[-1][-1] + sd * np.sqrt(1 - keep**2) * innovation)
    size = population or 1e30
    most = (frame["cases"].max() + 5) * (1 if prevalence else 0.6)

    ratio, later = drawn["p_R0" if prevalence else "p_balance"], [0, 0] * (population == 763)

    def field(_, x, noise):
        susceptible, *stages, removed, _ = x
        ill = sum(stages)
        rates = np.append(
            net([np.log(ill + 1), *[susceptible / size] * bool(population and prevalence)]) + noise, 0
        )
        rates[0] -= 0.2 * np.log1p(ill / most)
        infection = ratio * drawn["p_gamma"] * np.exp(rates[0]) * (ill + 0.05) * susceptible / size
        onward = drawn["p_gamma"] * np.exp(rates[1]) * len(stages) * np.array(stages)
        return [*-np.diff([removed / 365, infection, *onward, removed / 365]), infection]

    state, expected = [size - drawn["p_I0"], drawn["p_I0"], *later, 0, 0], [drawn["p_I0"]] * prevalence
    for noise in np.transpose(noises):
        state = oracle.solve(
            lambda t, x, noise=noise: field(t, x, noise), [*state[:-1], 0], [0, 1 if prevalence else 7]
        )[:, 0]
        expected.append(sum(state[1:-2]) if prevalence else state[-1])
    np.testing.assert_allclose(drawn["mean_cases"], expected, rtol=1e-5)


def test_rk4_has_order_four():
    model = shares_model("positive", process_noise=False)
    exact = output(*bound(model, shares(), method="rk45", tolerance=1e-12))["states"]
    errors = [
        np.abs(output(*bound(model, shares(), step=step))["states"] - exact).max() for step in (0.2, 0.1)
    ]
    assert 3.7 < np.log2(errors[0] / errors[1]) < 4.3


WILD = bnode.Model(
    parameters={"beta": "lognormal(1, 2)", "gamma": "lognormal(0, 2)"},
    networks={"contact": {"inputs": ["S / 763", "log(I / 763)"]}},
    initial={"S": 762, "I": 1, "R": 0},
    flows={"S -> I": "beta * exp(contact) * S * I / 763", "I -> R": "gamma * I"},
    observe={"in_bed": "poisson(I)"},
)


@pytest.mark.parametrize(
    ("model", "frame", "total", "solver"),
    [
        *[
            (shares_model("simplex", prior_scale=2, initial=[0.9, 0.1, 0]), shares(), 1, x)
            for x in SOLVERS[:2]
        ],
        (shares_model("simplex", initial=None), shares(), 1, "rk4"),
        *[(bnode.epidemic("in_bed", population=763, prevalence=True), school(), 763, x) for x in SOLVERS],
        (WILD, school(), 763, "rk4"),
    ],
)
def test_prior_draws_of_closed_flows_stay_positive_and_keep_their_total(model, frame, total, solver):
    from bnode_stan.engines.stanli import InProcess

    problem = bind(model, frame).problem.stepped(method=solver)
    values = prior_draws(problem, 300, np.random.default_rng(0))
    # At the fit's own coarse step, which the forecast would refine.
    program = forecast_program(problem, problem.data.points, from_start=True)
    positions = np.hstack([values[name].reshape(300, -1, order="F") for name in program.parameter_names()])
    coarse = InProcess(program).generate(positions, 1)["future_states"]
    refined = run_forward(problem, values, problem.data.points, 1, from_start=True)["future_states"]
    for states in (coarse, refined):
        assert states.min() >= 0
        np.testing.assert_allclose(states[:, :3].sum(axis=1), total, rtol=1e-10)  # any stages follow


def test_series_advance_together_as_they_would_alone():
    frames = {"north": weekly_wave(6), "south": weekly_wave(6).assign(cases=[5, 9, None, 30, 41, 50])}
    keys = {
        "parameters": {"beta": "lognormal(-1, 0.2)", "I0": "lognormal(2, 1)"},
        "per_series": ["beta"],
        "initial": {"S": "1e4 - I0", "I": "I0"},
        "flows": {"S -> I": "beta * S * I / 1e4", "I ->": "0.3 * I"},
        "observe": {"cases": "poisson(incidence(S, I))"},
    }
    both = pd.concat(frame.assign(series=name) for name, frame in frames.items())
    for solver in ("rk4", "rk45"):
        model = bnode.Model(**keys, solver=solver)
        problem, position = bound(model, both)
        together = output(problem, position)
        for index, frame in enumerate(frames.values()):
            alone = output(bound(model, frame)[0], position[index::2])
            np.testing.assert_allclose(
                together["mean_cases"].reshape(2, -1)[index, -1], alone["mean_cases"][-1], 1e-5
            )
