import numpy as np
import oracle
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import decay

import bnode_stan as bnode

SOLVERS = ["auto", "rk4", "rk45", "bdf"]


def equations(initial, **keys):
    return bnode.Model(initial=initial, **keys)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_time_may_equal_the_start(solver):
    table = decay(solver=solver).fix({"k": 0.5}).simulate([0, 1, 2])
    assert list(table) == ["time", "y", "y_mean"]
    np.testing.assert_allclose(table["y"], 10 * np.exp([0, -0.5, -1]), rtol=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_no_step_jumps_a_pulse(solver):
    model = equations({"y": 0}, t0=0, covariates=["u"], equations={"y": "u"}, solver=solver)
    pulse = pd.DataFrame({"time": [0, 20, 20.1], "u": [0, 50, 0]})
    assert model.simulate([40], pulse)["y"][0] == pytest.approx(5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_week_holds_a_whole_week_of_a_flow(solver):
    model = equations({"C": 0}, flows={"-> C": 10}, observe={"new": "poisson(incidence(C))"}, solver=solver)
    table = model.simulate(["2024-01-06", "2024-01-13", "2024-01-27"])
    np.testing.assert_allclose(table["new_mean"], 70)
    np.testing.assert_allclose(table["C"], [70, 140, 280])


@pytest.mark.parametrize("solver", SOLVERS)
def test_arrays_keep_their_order(solver):
    table = equations({"a": 0, "b": 100}, t0=0, equations={"a": 1, "b": 10}, solver=solver).simulate(
        [1, 2, 3]
    )
    np.testing.assert_allclose(table[["a", "b"]], [[1, 110], [2, 120], [3, 130]])


@pytest.mark.parametrize("times", [[10], np.linspace(0, 10, 101)])
def test_a_stiff_system_is_solved_by_default(times):
    table = equations({"y": 0}, t0=0, equations={"y": "-1e5 * (y - cos(t))"}).simulate(times)
    assert table["y"].iloc[-1] == pytest.approx(np.cos(10), abs=1e-4)


def test_division_is_never_by_integers():
    assert equations({"y": 1}, equations={"y": "1 / 2 * y"}).simulate([0, 2])["y"][1] == pytest.approx(np.e)


def test_tiny_units_keep_their_digits():
    table = equations({"y": 1e-12}, equations={"y": "-y"}).simulate([0, 5])
    assert table["y"][1] == pytest.approx(1e-12 * np.exp(-5), rel=1e-5, abs=0)


@pytest.mark.parametrize("solver", ["rk4", "rk45"])
def test_keywords_and_other_alphabets_are_fine_names(solver):
    names = ["offset", "lower", "lambda", "β", "γ", "in", "x_lpdf", "lpdf", "rng", "µ", "n_steps", "True"]
    model = bnode.Model(
        solver=solver,
        constants=dict.fromkeys(names, 1 / len(names)),
        initial={"target": 1, "sd": 2},
        equations={"target": f"-({' + '.join(names)}) * target", "sd": 0},
        observe={'cases "/*;} 100k': "normal(target, 1)", "lp": "normal(sd, 1)"},
    )
    table = model.simulate([0, 1])
    assert table['cases "/*;} 100k_mean'][1] == pytest.approx(np.exp(-1), rel=1e-5)
    assert "/*" not in model.stan_code()


def test_unset_parameters_are_drawn_from_their_priors():
    model = decay(initial={"y": "k"})
    drawn = [model.simulate([0], seed=seed)["y"][0] for seed in range(60)]
    assert np.log(drawn).mean() == pytest.approx(-0.7, abs=4 * 0.5 / np.sqrt(60))
    assert np.log(drawn).std() == pytest.approx(0.5, abs=4 * 0.5 / np.sqrt(120))
    assert model.simulate([0], seed=3)["y"][0] == drawn[3]


@pytest.mark.parametrize(
    ("model", "times", "message"),
    [
        (equations({"y": 1}, equations={"y": "y**2"}), [0, 2], "blew up"),
        (equations({"y": 1}, flows={"y ->": 1}), [0, 2], '"y" goes negative'),
        (decay(), [2, 1], "increase"),
        (decay(), ["soon"], "numbers, or ISO dates"),
        (decay(t0=5), [1, 2], "t0 is 5"),
        (decay(covariates=["u"]), [0, 1], "--covariates"),
        (decay(parameters={"k": "flat"}), [0, 1], "--set k="),
    ],
)
def test_what_cannot_be_simulated_is_refused(model, times, message):
    with pytest.raises(bnode.InputError, match=message):
        model.simulate(times)


# Bounded terms, so that every field has a solution.
LEAVES = st.sampled_from(["x", "y", "t", "k", "2", "0.5", "-1", "0", "1"])
TERMS = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        st.builds("{} {} {}".format, inner, st.sampled_from("+-*"), inner),
        st.builds("({}) / (2 + sin({}))".format, inner, inner),
        st.builds("{}({})".format, st.sampled_from(["sin", "cos", "tanh", "atan", "-", "abs"]), inner),
        st.builds("-tanh({})**{}".format, inner, st.sampled_from("123")),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
    ),
    max_leaves=7,
)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(TERMS, TERMS, st.sampled_from(["rk4", "rk45"]))
def test_random_models_agree_with_scipy(first, second, solver):
    texts = {"x": f"tanh({first}) - x", "y": f"sin({second}) - y"}
    observe = {"z": f"normal({first}, 1)"}
    model = bnode.Model(
        constants={"k": 0.7}, initial={"x": 1, "y": -0.5}, equations=texts, observe=observe, solver=solver
    )
    known = {name: getattr(np, name) for name in ("sin", "cos", "tanh", "atan")} | {"k": 0.7}

    def python(text, t, state):
        return eval(text, known | {"t": t, "x": state[0], "y": state[1]})

    end = oracle.solve(
        lambda t, state: [python(text, t, state) for text in texts.values()], [1, -0.5], [0, 1.5]
    )[:, 0]
    row = model.simulate([0, 1.5]).iloc[-1]
    np.testing.assert_allclose(row[["x", "y", "z_mean"]], [*end, python(first, 1.5, end)], atol=2e-4)
