"""The log density, against SciPy's and across changes of variables."""

from dataclasses import replace

import numpy as np
import oracle
import pandas as pd
import pytest
from models import bound, decay, decay_data, density, output, presets, shares, shares_model, weekly_wave
from scipy import stats

import bnode_stan as bnode
from bnode_stan.engines.stanli import InProcess
from bnode_stan.program.fit import fit_program
from bnode_stan.program.library import stan_functions
from bnode_stan.program.variables import ParameterLayout


def prior_only(problem, position):
    return density(replace(problem, power=0.0), position)[0]


@pytest.mark.parametrize(
    ("written", "reference"),
    [
        ("normal(1, 2)", stats.norm(1, 2)),
        ("normal(0, 30, lower=0)", stats.halfnorm(0, 30)),
        ("normal(0, 1, lower=9, upper=10)", stats.truncnorm(9, 10)),
        ("lognormal(-0.9, 1 / 2)", stats.lognorm(0.5, scale=np.exp(-0.9))),
        ("student_t(4, 1, 2)", stats.t(4, 1, 2)),
        ("cauchy(0, 2, lower=0)", stats.halfcauchy(0, 2)),
        ("gamma(3, 2)", stats.gamma(3, scale=0.5)),
        ("exponential(4)", stats.expon(scale=0.25)),
        ("exponential(1, upper=2)", stats.truncexpon(2)),
        ("beta(2, 5)", stats.beta(2, 5)),
        ("uniform(-15, 15)", stats.uniform(-15, 30)),
        ("flat(lower=-1, upper=3)", stats.uniform(-1, 4)),
        ("loguniform(0.01, 5)", stats.loguniform(0.01, 5)),
        ("loguniform(0.01, 5, upper=2)", stats.loguniform(0.01, 2)),
        ("chi_square(3)", stats.chi2(3)),
        ("laplace(1, 2)", stats.laplace(1, 2)),
    ],
)
def test_each_prior_has_its_density_and_quantiles(written, reference):
    model = decay(parameters={"k": written})
    problem, position = bound(model, decay_data())
    value, ahead = InProcess(fit_program(problem)).constrain(np.array([position, position + 1e-6]))["p_k"]
    jacobian = np.log((ahead - value) / 1e-6)
    assert prior_only(problem, position) == pytest.approx(reference.logpdf(value) + jacobian, abs=1e-5)
    levels = np.array([0.1, 0.5, 0.8])
    np.testing.assert_allclose(
        model.system.parameters["k"].quantile(levels, {}), reference.ppf(levels), atol=1e-9
    )


def test_a_flat_prior_adds_nothing():
    assert prior_only(*bound(decay(parameters={"k": "flat"}), decay_data())) == 0


class Faulty:
    """robust_neg_binomial(mu, 5, 0.2), with as much of a frozen SciPy distribution as the test uses."""

    dist = stats.poisson

    def __init__(self, mu):
        self.mu = mu

    def cdf(self, y):
        tail = (1 + (np.asarray(y) + 1) / (self.mu + 0.5)) ** -2
        return 0.8 * stats.nbinom.cdf(y, 5, 5 / (5 + self.mu)) + 0.2 * (1 - tail)

    def logcdf(self, y):
        return np.log(self.cdf(y))

    def logpmf(self, y):
        return np.log(self.cdf(y) - self.cdf(np.subtract(y, 1)))

    def ppf(self, level):
        return (self.cdf(np.arange(100)[:, None]) < level).sum(axis=0)

    def mean(self):
        return self.mu


FAMILIES = {
    "normal(y, 0.7)": lambda y: stats.norm(y, 0.7),
    "lognormal(log(y), 0.3)": lambda y: stats.lognorm(0.3, scale=y),
    "student_t(4, y, 0.7)": lambda y: stats.t(4, y, 0.7),
    "poisson(y)": stats.poisson,
    "neg_binomial(y, 5)": lambda y: stats.nbinom(5, 5 / (5 + y)),
    "robust_neg_binomial(y, 5, 0.2)": Faulty,
    "binomial(20, y / 20)": lambda y: stats.binom(20, y / 20),
    "beta_binomial(20, y / 20, 6)": lambda y: stats.betabinom(20, 6 * y / 20, 6 * (1 - y / 20)),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_has_its_likelihood_mean_and_replicates(family):
    frame = pd.DataFrame({"time": [0, 1, 2, 3], "y": [9, 7, None, 2], "y_below": [None, None, 5, None]})
    problem, position = bound(decay(observe={"y": family}, temperature=2), frame, tolerance=1e-10)
    drawn = output(problem, np.tile(position, (4000, 1)))
    path = 10 * np.exp(-drawn["p_k"][0] * np.arange(4))
    below = FAMILIES[family](path[2]).logcdf(4 if problem.system.observations["y"].counts else 5)
    seen = FAMILIES[family](path[[0, 1, 3]])
    terms = [*(seen.logpmf if hasattr(seen.dist, "logpmf") else seen.logpdf)([9, 7, 2]), below]
    np.testing.assert_allclose(drawn["log_lik"][0], terms, atol=1e-7)
    assert density(problem, position)[0] - prior_only(problem, position) == pytest.approx(sum(terms) / 2)
    whole = FAMILIES[family](path)
    np.testing.assert_allclose(drawn["mean_y"][0], whole.mean(), rtol=1e-7)
    for level in (0.1, 0.5, 0.9):
        point = whole.ppf(level)
        np.testing.assert_allclose((drawn["replicate_y"] <= point).mean(axis=0), whole.cdf(point), atol=0.032)


@pytest.mark.parametrize(
    ("keys", "reference"),
    [
        ({"prior_scale": 2}, stats.norm(0, 2)),
        ({"prior": "laplace", "prior_scale": 0.5}, stats.laplace(0, 0.5)),
        ({"prior": "p_norm", "p": 1.5, "prior_scale": 2}, stats.gennorm(1.5, scale=2)),
        ({"prior": "flat"}, stats.uniform(-1e9, 2e9)),
    ],
)
def test_each_weight_prior_has_its_density(keys, reference):
    problem, position = bound(shares_model("none", process_noise=False, **keys), shares())
    expected = 0 if keys.get("prior") == "flat" else reference.logpdf(position).sum()
    assert prior_only(problem, position) == pytest.approx(expected)


@pytest.mark.parametrize("solver", ["rk4", "rk45"])
def test_segments_have_the_density_of_a_noisy_path(solver):
    frame = shares().drop(index=[3, 4])
    problem, position = bound(shares_model("none", process_noise=0.3, solver=solver), frame, step=0.05)
    problem = problem.plain()
    drawn, scales = output(problem, position), problem.scales
    net = oracle.network("field", [drawn["w_field_layer1"], drawn["w_field_layer2"]], scales)
    centre, spread, rate = (
        np.array([scales[f"{kind}({x})"] for x in "abc"]) for kind in ("centre", "spread", "rate")
    )
    knots = np.column_stack([[0.8, 0.15, 0.05], centre[:, None] + spread[:, None] * drawn["knots"]])
    ends = np.hstack([oracle.solve(lambda _, x: net(x), start, [0, 0.4]) for start in knots.T[:-1]])
    sd = 0.3 * np.sqrt(0.4) * rate[:, None] / scales["pace()"]
    expected = stats.norm(ends, sd).logpdf(knots[:, 1:]).sum() + 10 * np.log(spread).sum()
    expected += sum(stats.norm.logpdf(drawn[f"w_field_layer{n}"]).sum() for n in (1, 2))
    expected += stats.norm(knots[:, frame.index + 1], 0.02).logpdf(frame[list("abc")].T).sum()
    assert density(problem, position)[0] == pytest.approx(expected, abs=1e-3)


def assert_same_measure(problem, plain, position, to_plain):
    """The densities differ by the log determinant of the map between their parameters."""
    steps = 1e-5 * np.eye(len(position))
    jacobian = np.array([to_plain(position + step) - to_plain(position - step) for step in steps]) / 2e-5
    expected = density(plain, to_plain(position))[0] + np.linalg.slogdet(jacobian)[1]
    assert density(problem, position)[0] == pytest.approx(expected, abs=1e-4)


HYBRID = bnode.Model(
    t0=0,
    parameters={"k": "lognormal(-1, 0.3)"},
    networks={"term": {"inputs": ["a", "b", "t"], "hidden": [3], "outputs": 2, "prior_scale": 0.7}},
    initial={"a": 0.8, "b": 0.15},
    equations={"a": "-k * a + term[0] * b", "b": "k * a - term[1]"},
    observe={"a": "lognormal(log(a), 0.1)", "b": "normal(b, 0.02)"},
)


@pytest.mark.parametrize(
    ("model", "projected"),
    [
        (shares_model("positive", hidden=[3, 2], prior_scale=2), False),
        (HYBRID, False),
        (shares_model("none", hidden=[16], prior_scale=0.8), True),
    ],
)
def test_whitening_leaves_the_posterior_unchanged(model, projected):
    problem, position = bound(model, shares())
    assert problem.parameterisation.whitened
    assert (problem.parameterisation.basis is not None) == projected
    plain = problem.plain()
    engine, other = InProcess(fit_program(problem)), InProcess(fit_program(plain))
    names = fit_program(plain).parameter_names()

    def to_plain(point):
        drawn = engine.generate(point, 1)
        return other.unconstrain({name: drawn.get(name, []) for name in names})

    assert_same_measure(problem, plain, position, to_plain)


@pytest.mark.parametrize("solver", ["rk4", "rk45"])
@pytest.mark.parametrize("preset", ["incidence", "open", "simplex"])
def test_centring_leaves_the_posterior_unchanged(preset, solver):
    problem, position = bound(*presets()[preset], method=solver, tolerance=1e-12)
    assert problem.parameterisation.centred
    plain, of = problem.plain(), ParameterLayout(problem).symbols.of
    program = fit_program(problem, generate=True)
    # The noise that each flow took is local to the program, so it is copied out.
    flows = [flow.name for flow in problem.parameterisation.centred]
    declared = "".join(f"matrix[n_intervals, n_series] {of('kept', flow)};" for flow in flows)
    copied = "".join(f"{of('kept', flow)} = {of('noise', flow)};" for flow in flows)
    code = program.code.replace("generated quantities {", "generated quantities {" + declared)
    engine = InProcess(replace(program, code=code.replace("    states = ", copied + "states = ")))
    other, keep = InProcess(fit_program(plain)), np.exp(-1 / 4)

    def to_plain(point):
        drawn = engine.generate(point, 1)
        for flow in flows:
            size = problem.system.noise.sizes[flow]
            sd = getattr(size, "value", None) or drawn[ParameterLayout(problem).symbols.value(size.text)]
            noise = drawn[of("kept", flow)]
            drawn[of("z", flow)] = (
                np.vstack([noise[:1], (noise[1:] - keep * noise[:-1]) / np.sqrt(1 - keep**2)]) / sd
            )
        return other.unconstrain({name: drawn.get(name, []) for name in program.parameter_names()})

    assert_same_measure(problem, plain, position, to_plain)


def test_a_blank_cell_and_an_absent_row_are_the_same_and_neither_is_zero():
    blank = weekly_wave(4).assign(cases=[40, 55, None, 90])
    model = bnode.epidemic("cases")
    found = [bound(model, frame) for frame in (blank, blank.dropna(), blank.fillna(0))]
    position = found[0][1]
    assert [len(output(problem, position)["log_lik"]) for problem, _ in found] == [3, 3, 4]
    assert density(found[0][0], position)[0] == pytest.approx(density(found[1][0], position)[0], abs=1e-9)


@pytest.mark.parametrize("solver", ["rk4", "rk45", "bdf"])
def test_a_state_that_dies_out_keeps_a_finite_density(solver):
    model = bnode.Model(
        solver=solver,
        parameters={"beta": "normal(2, 0.01)"},
        initial={"S": 999, "I": 1, "R": 0},
        flows={"S -> I": "beta * S * I / 1000", "I -> R": "0.5 * I"},
        observe={"ill": "poisson(I)", "new": "poisson(incidence(S, I))"},
    )
    frame = pd.DataFrame({"time": np.arange(1, 201), "ill": [4, 18] + [0] * 198, "new": 0})
    problem, _ = bound(model, frame)
    value, gradient = density(problem, np.array([2.0]))
    assert np.isfinite(value)
    assert gradient[0] != 0
    drawn = output(problem, np.array([2.0]))
    assert min(drawn["mean_ill"].min(), drawn["states"].min()) >= 0


@pytest.mark.parametrize("solver", ["rk4", "rk45"])
def test_a_draw_that_overdraws_a_compartment_is_rejected(solver):
    model = decay(equations={}, flows={"y ->": "k"}, parameters={"k": "normal(0, 5)"}, solver=solver)
    problem, _ = bound(model, decay_data())
    assert np.isfinite(density(problem, np.array([3.0]))[0])
    assert density(problem, np.array([4.0]))[0] == -np.inf


def test_an_undefined_rate_is_not_taken_for_an_empty_compartment():
    keys = {"equations": {}, "flows": {"y ->": "sqrt(k) * y"}, "observe": {"y": "poisson(y)"}}
    problem, _ = bound(
        decay(parameters={"k": "normal(1, 1)"}, solver="rk4", **keys), decay_data().assign(y=0)
    )
    assert density(problem, np.array([-1.0]))[0] == -np.inf


def test_a_cumulative_difference_covers_its_whole_gap():
    totals = pd.DataFrame({"time": [0, 7, 14, 28, 35], "cases": [0, 70, 140, 280, 350]})
    model = bnode.Model(
        parameters={"rate": "normal(10, 1)"},
        initial={"C": 0},
        flows={"-> C": "rate"},
        observe={"cases": "poisson(incidence(C))"},
    )
    problem, _ = bound(model, bnode.read_table(totals, cumulative=True))
    np.testing.assert_allclose(output(problem, np.array([10.0]))["mean_cases"][-4:], [70, 70, 140, 70])


def test_the_library_gives_a_function_with_all_that_it_calls():
    text = stan_functions("dispersed_counts_rng")
    assert text.index("row_vector gaussians_rng(") < text.index("row_vector counts_rng(")
    assert "scaled_layer" not in text
