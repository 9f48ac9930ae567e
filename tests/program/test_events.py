"""Events, against SciPy's solver stopped and started at each."""

from itertools import pairwise

import numpy as np
import oracle
import pandas as pd
import pytest
from models import bound, decay, decay_data, density, output, shares_model
from scipy import stats

import bnode_stan as bnode
from bnode_stan.engines.stanli import InProcess
from bnode_stan.program.variants.minibatches import minibatches

SOLVERS = ["rk4", "rk45", "bdf"]


def jumping(field, start, t0, times, jumps):
    """The states at the times, a column each. `jumps` has a function of the states under each event's time."""
    found = {t0: np.array(jumps.get(t0, list)(start), dtype=float)}
    for a, b in pairwise(sorted({t0, *times, *(t for t in jumps if t0 < t < times[-1])})):
        found[b] = np.array(jumps.get(b, list)(oracle.solve(field, found[a], [a, b])[:, 0]))
    return np.array([found[t] for t in times]).T


def sir(**keys):
    given = {
        "t0": 0,
        "parameters": {"beta": "lognormal(-0.5, 0.2)", "cover": "beta(3, 7)"},
        "initial": {"S": 990, "I": 10, "R": 0},
        "flows": {"S -> I": "beta * S * I / 1000", "I -> R": "I / 5"},
        "events": [
            {"at": [4.5, 10, 13], "set": {"S": "(1 - cover) * S", "R": "R + cover * S"}},
            {"at": 7, "set": {"I": "I + 5 * t"}},
        ],
        "observe": {"cases": "poisson(incidence(S, I))"},
    }
    return bnode.Model(**(given | keys))


def sir_path(times, beta=0.6, cover=0.3, later=None):
    """S, I, R and the cases in each period."""

    def field(_, x):
        infected = beta * x[0] * x[1] / 1000
        return [-infected, infected - x[1] / 5, x[1] / 5, infected]

    jumps = dict.fromkeys([4.5, 10, 13], lambda x: x + cover * x[0] * np.array([-1, 0, 1, 0]))
    jumps |= {7: lambda x: np.add(x, [0, 35, 0, 0])} | (later or {})
    path = jumping(field, [990, 10, 0, 0], 0, times, jumps)
    return np.vstack([path[:3], np.diff([0, *path[3]])])


def cases():
    return pd.DataFrame({"time": range(1, 11), "cases": sir_path(range(1, 11))[3].round()})


@pytest.mark.parametrize("solver", SOLVERS)
def test_vaccination_and_imports_agree_with_scipy(solver):
    table = sir(solver=solver).fix({"beta": 0.6, "cover": 0.3}).simulate(range(1, 16))
    np.testing.assert_allclose(table.iloc[:, 1:].T, sir_path(range(1, 16)), rtol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_likelihood_and_its_gradient_agree_with_scipy(solver):
    frame = pd.concat([cases().assign(series=name) for name in "ab"])
    model = sir(solver=solver, per_series=["cover"], parameters={"beta": 0.6, "cover": "flat"})
    problem, _ = bound(model, frame, step=0.1, tolerance=1e-10)

    def expected(cover):
        return stats.poisson(sir_path(range(1, 11), cover=cover)[3]).logpmf(cases()["cases"]).sum()

    value, gradient = density(problem, np.array([0.2, 0.4]))
    assert value == pytest.approx(expected(0.2) + expected(0.4), abs=1e-4)
    slopes = [(expected(cover + 1e-4) - expected(cover - 1e-4)) / 2e-4 for cover in (0.2, 0.4)]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-4)
    assert density(problem, np.array([0.2, 1.1]))[0] == -np.inf


@pytest.mark.parametrize("solver", ["rk4", "rk45"])
def test_doses_at_the_start_by_date_and_from_a_covariate(solver, tmp_path):
    (tmp_path / "model.toml").write_text("""
        covariates = ["dose"]
        [initial]
        y = 1
        given = 0
        [equations]
        y = "-y / 2"
        [[events]]
        at = [2024-03-01, "2024-03-02 12:00", 2024-03-04]
        set = { y = "y + dose", given = "given + 1" }
        [[events]]
        at = 2024-03-04
        set = { y = "2 * y" }
    """)
    model = bnode.Model.from_toml(tmp_path / "model.toml").replace(solver=solver)
    days = pd.date_range("2024-03-01", periods=5)
    table = model.simulate(days, pd.DataFrame({"time": days[[0, 3]], "dose": [10, 20]}))
    jumps = {0: lambda x: np.add(x, 10), 1.5: lambda x: x + 10, 3: lambda x: 2 * (x + 20)}
    np.testing.assert_allclose(
        table["y"], jumping(lambda _, x: -x / 2, [1], 0, range(5), jumps)[0], rtol=1e-5
    )
    np.testing.assert_allclose(table["given"], [1, 1, 2, 3, 3])


def test_stages_share_a_loss_and_the_first_takes_a_gain():
    events = [{"at": 2, "set": {"E": "E / 4"}}, {"at": 3, "set": {"E": "E + 7"}}, {"at": 5, "set": {"E": 0}}]
    model = bnode.Model(t0=0, stages={"E": 3}, initial={"E": 10}, flows={"E ->": "E / 4"}, events=events)
    left = stats.gamma(3, scale=4 / 3).sf
    expected = [10 * left(1), 2.5 * left(2.5), 2.5 * left(4) + 7 * left(1), 0]
    np.testing.assert_allclose(model.simulate([1, 2.5, 4, 6])["E"], expected, atol=1e-6)


@pytest.mark.parametrize("solver", ["rk4", "rk45"])
def test_each_segment_of_a_noisy_path_takes_its_own_events_once(solver):
    events = [{"at": [0, 1, 2.5], "set": {"y": "y + 3"}}]
    model = decay(solver=solver, process_noise=0.3, events=events, observe={"y": "lognormal(log(y), 0.2)"})
    problem, position = bound(model, decay_data(), step=0.05, tolerance=1e-10)
    drawn, scales = output(problem, position), problem.scales
    k, y = drawn["p_k"], drawn["states"][0]
    ends = [13 * np.exp(-k) + 3, y[1] * np.exp(-k), (y[2] * np.exp(-k / 2) + 3) * np.exp(-k / 2)]
    expected = (
        stats.norm(np.log(ends), 0.3 * scales["rate(log(y))"] / scales["pace()"]).logpdf(np.log(y[1:])).sum()
    )
    expected += 3 * np.log(scales["spread(log(y))"]) + stats.norm(-0.7, 0.5).logpdf(np.log(k))
    expected += stats.lognorm(0.2, scale=[13, *y[1:]]).logpdf(decay_data()["y"]).sum()
    whole, gradient = density(problem, position)
    assert whole == pytest.approx(expected, abs=1e-5)
    batches = [InProcess(batch).log_density_gradient(position)[1] for batch in minibatches(problem, 2)]
    np.testing.assert_allclose(np.mean(batches, axis=0), gradient, rtol=1e-6)


def test_a_neural_ode_on_logs_takes_a_dose_in_its_own_units():
    model = shares_model("positive", process_noise=False)
    dosed = model.replace(events=[{"at": 1, "set": {"a": "a + b"}}]).simulate([0.5, 1]).iloc[-1]
    before = model.simulate([0.5, 1]).iloc[-1]
    assert (dosed["a"], dosed["b"]) == pytest.approx((before["a"] + before["b"], before["b"]), rel=1e-5)


def test_a_saved_fit_takes_each_event_once_in_forecasts_and_scenarios(tmp_path):
    bnode.fit(sir(), cases(), "map", starts=2, cores=1, progress=False).save(tmp_path / "fit.nc")
    fitted = bnode.load(tmp_path / "fit.nc")
    beta, cover = (fitted.tree["posterior"][name].item() for name in ("beta", "cover"))
    assert (beta, cover) == pytest.approx((0.6, 0.3), rel=0.05)
    alternatives = {
        "none": bnode.Scenario(set={"cover": 0}),
        "import": bnode.Scenario(events=[{"at": 11.5, "set": {"I": "I + 50"}}]),
    }
    futures = bnode.scenarios(fitted, 4, alternatives).draws
    changes = {"baseline": {}, "none": {13: list}, "import": {11.5: lambda x: np.add(x, [0, 50, 0, 0])}}
    for name, later in changes.items():
        found = [futures[name][x][0, 0] for x in ("S_state", "I_state", "R_state", "cases_mean")]
        np.testing.assert_allclose(found, sir_path(range(1, 15), beta, cover, later)[:, 10:], rtol=1e-4)
    with pytest.raises(bnode.InputError, match="after the last observation"):
        bnode.scenarios(fitted, 1, {"late": bnode.Scenario(events=[{"at": 10, "set": {"I": 0}}])})


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"at": 1, "set": {"beta": 1}}, '"beta" is none'),
        ({"at": 1, "set": {"S": "s"}}, 'event 1, set.S.*unknown name "s"'),
        ({"at": 1}, 'events.1 needs the key "set"'),
        ({"at": 1, "set": {"S": 1}, "solver": "rk4"}, 'unknown key "events.1.solver"'),
        ({"at": [], "set": {"S": 1}}, "at least one time"),
        ({"at": [1, 1], "set": {"S": 1}}, "given twice"),
        ({"at": [1, "2024-01-01"], "set": {"S": 1}}, "mixes numbers and dates"),
        ({"at": "01/02/2024", "set": {"S": 1}}, "is no time"),
        ({"at": "2024-01-02", "set": {"S": 1}}, "the times are numbers"),
        ({"at": -1, "set": {"S": 1}}, "Event 1 at -1 comes 1 before the initial states"),
        ({"at": 1.5, "set": {"S": "S - 2000"}}, "no event makes a compartment negative"),
    ],
)
def test_a_bad_event_is_refused(event, message):
    with pytest.raises(bnode.InputError, match=message):
        sir(events=[event]).simulate([1, 2])


def test_what_cannot_honour_events_refuses_them():
    with pytest.raises(bnode.InputError, match="cannot jump at the model's events"):
        bnode.fit(sir(), cases(), "sft1", progress=False)
    with pytest.raises(bnode.InputError, match="The window moves the first date"):
        bound(sir(window=5), cases().assign(time=pd.date_range("2024-03-01", periods=10)))
    with pytest.raises(bnode.InputError, match="zero_sum"):
        shares_model("zero_sum").replace(events=[{"at": 1, "set": {"a": 0}}])
