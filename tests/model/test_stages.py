import numpy as np
import oracle
import pandas as pd
import pytest
from models import bound, output
from scipy import stats

import bnode_stan as bnode

TIMES = np.arange(1.0, 25, 2)


def seir(**keys):
    given = {
        "t0": -1,
        "parameters": {"beta": "lognormal(-0.2, 0.2)"},
        "stages": {"E": 3, "I": 2},
        "initial": {"S": 990, "E": 0, "I": 10, "R": 0},
        "flows": {"S -> E": "beta * S * I / (S + E + I + R)", "E -> I": "E / 4", "I -> R": "I / 5"},
        "observe": {"cases": "poisson(incidence(E, I))"},
    }
    return bnode.Model(**(given | keys))


def field(beta, onset=1.0):
    """Of S, three stages of E, two of I, R, and the running total of onsets."""

    def rates(_, x):
        moved = np.array([beta * x[0] * x[4:6].sum() / 1000, *(onset * 3 / 4 * x[1:4]), *(2 / 5 * x[4:6])])
        return [*-np.diff([0, *moved, 0]), moved[3]]

    return rates


def reference(beta):
    return oracle.solve(field(beta), [990, 0, 0, 0, 10, 0, 0, 0], [-1, *TIMES])


def cases():
    return pd.DataFrame({"time": TIMES, "cases": np.diff([0, *reference(0.8)[7]]).round()})


@pytest.mark.parametrize("solver", ["rk4", "rk45", "bdf"])
def test_a_staged_epidemic_agrees_with_scipy(solver):
    table, x = seir(solver=solver).fix({"beta": 0.8}).simulate(TIMES), reference(0.8)
    assert list(table) == ["time", "S", "E", "I", "R", "cases_mean"]
    expected = [x[0], x[1:4].sum(axis=0), x[4:6].sum(axis=0), x[6], np.diff([0, *x[7]])]
    np.testing.assert_allclose(table.iloc[:, 1:].T, expected, rtol=1e-4)


def test_the_stay_is_erlang_and_the_ways_out_keep_their_shares():
    flows = {"I -> R": "0.15 * I", "I -> D": "I / 20"}
    table = bnode.Model(t0=0, stages={"I": 4}, initial={"I": 1, "R": 0, "D": 0}, flows=flows).simulate(TIMES)
    gone = stats.gamma(4, scale=5 / 4).cdf(TIMES)
    np.testing.assert_allclose(table[["I", "R", "D"]].T, [1 - gone, 0.75 * gone, 0.25 * gone], atol=1e-7)


def test_the_default_solver_shortens_its_step_for_brief_stages():
    model = seir(stages={"E": 12, "I": 2})
    fitted = bnode.fit(model, cases(), "map", starts=1, start={"beta": 0.8}, cores=1, progress=False)
    assert (fitted.stepping.method, fitted.stepping.step < 1) == ("rk4", True)
    posterior = fitted.tree["posterior"]
    exact = model.fix({"beta": posterior["beta"].item()}).simulate(TIMES)
    np.testing.assert_allclose(posterior["I"][0, 0], exact["I"], rtol=5e-3)


def test_one_stage_changes_nothing():
    assert seir(stages={"E": 1}).stan_code() == seir(stages={}).stan_code()


def test_a_flows_noise_acts_on_all_its_stages():
    noise = {"size": {"E -> I": 0.5}, "step": 100}
    drawn = output(*bound(seir(process_noise=noise), cases(), step=0.05))
    onset = np.exp(drawn["noises"][0, 0])
    assert abs(onset - 1) > 0.005
    x = oracle.solve(field(drawn["p_beta"], onset), [990, 0, 0, 0, 10, 0, 0, 0], [-1, *TIMES])
    np.testing.assert_allclose(drawn["mean_cases"], np.diff([0, *x[7]]), rtol=1e-5)


def test_a_saved_fit_forecasts_and_gives_scenarios_and_the_reproduction_number(tmp_path):
    bnode.fit(seir(solver="rk45"), cases(), "map", starts=2, cores=1, progress=False).save(
        tmp_path / "fit.nc"
    )
    fitted = bnode.load(tmp_path / "fit.nc")
    beta = fitted.tree["posterior"]["beta"].item()
    assert beta == pytest.approx(0.8, rel=0.02)
    x = reference(beta)
    futures = bnode.scenarios(fitted, 2, {"slow": bnode.Scenario(multiply={"E -> I": 0.5})}).draws
    for name, onset in (("baseline", 1), ("slow", 0.5)):
        ahead = oracle.solve(field(beta, onset), x[:, -1], [23, 25, 27])
        np.testing.assert_allclose(futures[name]["E_state"][0, 0], ahead[1:4].sum(axis=0), rtol=1e-4)
    rates = bnode.outlook(fitted, 1).rates.draws
    np.testing.assert_allclose(rates["R_t"][0, :-1], 5 * beta * x[0] / 1000, rtol=1e-4)
    growth = (3 / 4 * x[3] - 2 / 5 * x[5]) / x[4:6].sum(axis=0)
    np.testing.assert_allclose(rates["growth"][0, :-1], growth, atol=1e-4)
    onsets = bnode.derive(fitted, "flow(E, I)").draws["flow(E, I)"]
    np.testing.assert_allclose(onsets[0], 3 / 4 * x[3], rtol=1e-4)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"stages": {"e": 2}}, 'no compartment. Did you mean "E"'),
        ({"stages": {"R": 2}}, 'nothing flows out of "R"'),
        ({"stages": {"E": 0}}, "stages.E is 0"),
        ({"stages": {"E": 2.5}}, "stages.E is 2.5"),
        ({"stages": {"E": 10**9}}, "stages.E is 1000000000"),
        ({"flows": {"S -> E": 1, "E -> I": "min(E, 3)", "I -> R": "I"}}, '"E -> I" must have E as a factor'),
    ],
)
def test_bad_stages_are_refused(keys, message):
    with pytest.raises(bnode.InputError, match=message):
        seir(**keys)
