import numpy as np
import pandas as pd
import pytest

import bnode_stan as bnode
from bnode_stan.engines.stanli import InProcess
from bnode_stan.fitting.solver_choice import cheapest, step_error
from bnode_stan.fitting.starts import guessed_positions
from bnode_stan.problem.bind import bind
from bnode_stan.program.fit import fit_program

COUNTS = pd.DataFrame({"time": np.arange(1, 21), "cases": np.round(5 * 1.2 ** np.arange(20))})


def sir(rate="beta", **keys):
    return bnode.Model(
        t0=0,
        parameters={"beta": "lognormal(-0.7, 0.01)"},
        initial={"S": 1e5, "I": 10},
        flows={"S -> I": f"{rate} * S * I / 1e5", "I ->": "0.3 * I"},
        observe={"cases": "neg_binomial(incidence(S, I), 20)"},
        **keys,
    )


def chosen(model, frame):
    _, _, problem, sketch = bind(model, frame)
    positions = guessed_positions(problem, sketch, 4, np.random.default_rng(0))
    return cheapest(model, problem, positions), positions


def test_an_incidence_is_solved_in_one_call():
    assert fit_program(bind(sir(), COUNTS).problem).data["n_pieces"] == 1


def test_fixed_steps_replace_rk45_where_a_few_are_accurate():
    problem, positions = chosen(sir(), COUNTS)
    assert problem.stepping.method == "rk4"
    assert step_error(problem, positions[:1]) < 0.05
    assert chosen(sir(solver="rk45"), COUNTS)[0].stepping.method == "rk45"


def test_rk45_stays_where_fixed_steps_would_be_many():
    spring = bnode.Model(
        parameters={"k": "normal(20, 0.01)"},
        initial={"cases": 1, "v": 0},
        equations={"cases": "k * v", "v": "-k * cases"},
        observe={"cases": "normal(cases, 10)"},
    )
    assert chosen(spring, COUNTS)[0].stepping.method == "rk45"


@pytest.mark.parametrize("inputs", [["t"], ["t", "heat"], ["heat"], ["log(I)", "t"]])
def test_a_network_has_one_density_whether_or_not_it_is_applied_ahead_of_the_steps(inputs):
    network = {"control": {"inputs": inputs, "hidden": [3]}}
    model = sir("beta * exp(control)", networks=network, covariates=["heat"], process_noise=False, step=0.1)
    _, _, problem, sketch = bind(model, COUNTS.assign(heat=np.sin(COUNTS["time"])))
    position = guessed_positions(problem, sketch, 1, np.random.default_rng(0))[0]
    position[1:] = np.random.default_rng(1).normal(0, 0.3, len(position) - 1)
    fixed, adaptive = (
        InProcess(fit_program(x)).log_density_gradient(position)
        for x in (problem, problem.stepped(method="rk45", tolerance=1e-9))
    )
    np.testing.assert_allclose(fixed[0], adaptive[0], rtol=1e-5)
    np.testing.assert_allclose(fixed[1], adaptive[1], rtol=1e-4)


def test_only_a_sampler_that_stays_near_its_starts_leaves_bdf_where_the_priors_are_stiff():
    model = bnode.Model(
        t0=0,
        parameters={"k": "uniform(-1, 12)"},
        initial={"y": 1},
        equations={"y": "-(10**k) * (y - 0.1)"},
        observe={"y": "normal(y, 0.01)"},
    )
    frame = pd.DataFrame({"time": [1, 2, 3], "y": 0.1 + 0.9 * np.exp([-1, -2, -3])})
    best = bnode.fit(model, frame, "mle", starts=4)
    assert best.stepping.method == "bdf"
    assert best.tree["posterior"]["k"].item() == pytest.approx(0, abs=1e-3)
    assert (
        cheapest(model, bind(model, frame).problem.stepped(method="bdf"), np.array([[-2.5]])).stepping.method
        != "bdf"
    )
