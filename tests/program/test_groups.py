"""What the random models leave out: priors over groups, shares, networks and noise."""

import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import stats

import bnode_stan as bnode
from analyses.groups import cases
from bnode_stan.engines.stanli import InProcess
from bnode_stan.errors import InputError
from bnode_stan.problem.bind import bind
from bnode_stan.program.fit import fit_program
from bnode_stan.program.variables import ParameterLayout
from bnode_stan.results import datasets
from bnode_stan.results.simulate import prior_draws

LABELS, TIMES, RATES = ["a", "b", "c"], np.arange(1.0, 5), np.array([0.1, 0.2, 0.4])
PATH = 50 * np.exp(-np.outer(TIMES, RATES))
COUNTS = np.array([[9, 7, 4], [0, 0, 0], [30, 11, 0], [8, 5, 2]])
FRAME = pd.DataFrame(COUNTS, columns=[f"y[{x}]" for x in LABELS]).assign(time=TIMES)


def decay(family="poisson(x)", **keys):
    given = {
        "t0": 0,
        "solver": "rk4",
        "step": 0.05,
        "groups": {"kind": LABELS},
        "parameters": {"rate[kind]": "flat"},
        "initial": {"x[kind]": 50},
        "flows": {"x ->": "rate * x"},
        "observe": {"y[kind]": family},
    }
    return bnode.Model(**given | keys)


def generated(problem, values, draws=1):
    engine = InProcess(fit_program(problem, generate=True, horizon=1))
    position = engine.unconstrain(values | {"tempering_power": []})
    return engine.log_density(position), engine.generate(np.tile(position, (1, draws, 1)), 1)


def test_the_density_is_that_of_the_written_out_model():
    frame, found = cases.simulated(cases.grouped(3), 1), []
    for model in (cases.grouped(3), cases.written_out(3)):
        engine = InProcess(fit_program(bind(model.replace(solver="rk4", step=1), frame).problem))
        found.append(np.append(*engine.log_density_gradient(np.array([-0.7, 1, -1, 1, 3]))))
    np.testing.assert_allclose(*found, rtol=1e-7)


def test_the_program_does_not_grow_with_the_groups():
    small, large = (cases.grouped(count).stan_code() for count in (4, 40))
    assert len(large) < 1.05 * len(small)


@pytest.mark.parametrize("phi", [None, 7.0])
def test_shares_have_the_multinomials_density_and_draws(phi):
    family = f"dirichlet_multinomial(x, {phi})" if phi else "multinomial(x)"
    problem, shares = bind(decay(family), FRAME).problem, PATH / PATH.sum(axis=1, keepdims=True)
    laws = [
        stats.dirichlet_multinomial(phi * p, n) if phi else stats.multinomial(n, p)
        for p, n in zip(shares, COUNTS.sum(axis=1), strict=True)
    ]
    terms = [law.logpmf(y) for law, y in zip(laws, COUNTS, strict=True)]
    value, output = generated(problem, {"p_rate": RATES}, 4000)
    groups = datasets.fitted_groups(problem, output, {})
    assert value == pytest.approx(sum(terms), abs=1e-6)
    np.testing.assert_allclose(groups["log_likelihood"].to_dataarray()[:, 0, 0], [terms], atol=1e-6)
    drawn = groups["posterior_predictive"].to_dataarray().to_numpy()[:, 0]
    assert (drawn.sum(axis=0) == COUNTS.sum(axis=1)).all()
    np.testing.assert_allclose(drawn[..., 2].mean(axis=1), laws[2].mean(), rtol=0.05)
    np.testing.assert_allclose(drawn[..., 2].var(axis=1), np.diag(laws[2].cov()), rtol=0.1)
    assert (output["forecast_y"].sum(axis=-1) == COUNTS[-1].sum()).all()


def test_a_total_with_a_missing_part_is_refused():
    with pytest.raises(InputError, match=r'"y\[b\]" has no exact count at time 3'):
        bind(decay("multinomial(x)"), FRAME.replace({11: np.nan}))


def test_blank_and_censored_cells_keep_their_places():
    frame = FRAME.replace({11: np.nan, 5: np.nan}).assign(**{"y[b]_below": [np.nan, np.nan, np.nan, 6]})
    problem = bind(decay(), frame).problem
    terms = stats.poisson(PATH).logpmf(COUNTS)
    terms[2:, 1] = np.nan, stats.poisson(PATH[3, 1]).logcdf(5)
    value, output = generated(problem, {"p_rate": RATES})
    assert value == pytest.approx(np.nansum(terms), abs=1e-5)
    found = datasets.fitted_groups(problem, output, {})["log_likelihood"]
    np.testing.assert_allclose(found["y[b]"][0, 0], terms[[0, 1, 3], 1], atol=1e-5)


def test_a_hierarchical_prior_is_scored_and_drawn_from():
    priors = {"mu": "normal(-2, 0.6)", "rate[kind]": "lognormal(mu, 0.8)"}
    problem = bind(decay(parameters=priors), FRAME).problem
    expected = stats.norm(-2, 0.6).logpdf(-1) + stats.norm(-1, 0.8).logpdf(np.log(RATES)).sum()
    value, _ = generated(problem, {"p_mu": -1, "p_rate": RATES})
    assert value == pytest.approx(expected + stats.poisson(PATH).logpmf(COUNTS).sum(), abs=1e-5)
    logs = np.log(prior_draws(problem, 20_000, np.random.default_rng(0))["p_rate"])
    np.testing.assert_allclose(np.cov(logs.T), 0.36 + 0.64 * np.eye(3), atol=0.04)


def test_a_matrix_may_be_a_parameter():
    matrix = np.array([[1, 2, 0.5], [0.2, 1, 3], [1, 0.1, 2]]) / 10
    model = decay(parameters={"M[kind, kind]": "exponential(1)"}, flows={}, equations={"x": "-(M @ x)"})
    problem = bind(model, FRAME).problem
    _, output = generated(problem, {"p_M": matrix})
    assert ParameterLayout(problem).named(output)["M[a, b]"] == pytest.approx(matrix[0, 1])
    expected = oracle.solve(lambda _, x: -matrix @ x, [50.0] * 3, [0, *TIMES])
    np.testing.assert_allclose(output["states"][0, 0], expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("solver", ["rk4", "rk45"])
@pytest.mark.parametrize("shared", [True, False])
def test_a_network_is_shared_over_a_group_or_reads_all_of_it(shared, solver):
    section = {"inputs": ["x", "t"], "hidden": [3]}
    networks = {"f[kind]": section} if shared else {"f": section | {"outputs": "kind"}}
    keys = {"flows": {"x ->": "rate * exp(f) * x"}, "derived": {"learned": "f"}, "process_noise": False}
    problem, rng = (
        bind(decay(networks=networks, solver=solver, **keys), FRAME).problem,
        np.random.default_rng(0),
    )
    weights = [rng.normal(size=shape) for shape in problem.system.networks[0].shapes]
    network = oracle.network("f", weights, problem.scales)

    def outputs(t, x):
        return np.ravel([network([own, t]) for own in x]) if shared else network([*x, t])

    path = oracle.solve(lambda t, x: -RATES * np.exp(outputs(t, x)) * x, [50.0] * 3, [0, *TIMES])
    _, output = generated(problem, {"p_rate": RATES, "w_f_layer1": weights[0], "w_f_layer2": weights[1]})
    expected = np.vstack([path, np.transpose(list(map(outputs, TIMES, path.T)))])
    np.testing.assert_allclose(output["states"][0, 0], expected, rtol=1e-4, atol=1e-5)


def test_centring_the_noise_on_the_total_leaves_the_density_as_it_was():
    model = cases.grouped(2).replace(process_noise={"size": {"S -> E": 0.2}, "step": 7}, step=1)
    *_, centred, sketch = bind(model, cases.simulated(cases.grouped(2), 1))
    assert centred.parameterisation.centred
    engine, keep = InProcess(fit_program(centred, generate=True)), np.exp(-1 / 4)
    values = ParameterLayout(centred).guesses(sketch, 1, np.random.default_rng(0), 0.1)
    position = engine.unconstrain(values[0])

    def standardised(position):
        noise = engine.generate(position, 1)["noises"][0]
        kicks = np.append(noise[0], (noise[1:] - keep * noise[:-1]) / np.sqrt(1 - keep**2))
        return np.append(position[:5], kicks / 0.2)

    steps = 1e-6 * np.eye(len(position))
    jacobian = np.array([standardised(position + h) - standardised(position - h) for h in steps]) / 2e-6
    plain = InProcess(fit_program(centred.plain())).log_density(standardised(position))
    assert engine.log_density(position) == pytest.approx(plain + np.linalg.slogdet(jacobian)[1], abs=1e-4)
