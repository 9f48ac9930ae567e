import numpy as np
import pandas as pd
import pytest
from samplers.known_posteriors import assert_expectation, assert_normal
from scipy.integrate import odeint
from scipy.interpolate import BSpline

from bnode_stan import InputError, Model, fit, load, neural_ode
from bnode_stan.engines.stanli import InProcess
from bnode_stan.fitting.methods.spline_setup import Smoother
from bnode_stan.problem.bind import bind
from bnode_stan.program.fit import fit_program
from bnode_stan.program.variants.splines import Splines
from bnode_stan.samplers.stan_targets import StanTarget
from bnode_stan.samplers.tempering.penalty_family import PenaltyFamily
from bnode_stan.samplers.tempering.profile import Smooth
from bnode_stan.samplers.threads import Workers

TIMES = np.arange(12.0)
LINE = pd.DataFrame({"time": TIMES, "y": 1 + 0.5 * TIMES + np.random.default_rng(0).normal(size=12)})


def drift(noise=1, **more):
    """x' = slope, so that the posterior and every profile are Gaussian given the noise."""
    parameters = {"slope": "normal(0, 1)", "x0": "normal(0, 2)"} | more
    keys = {"initial": {"x": "x0"}, "equations": {"x": "slope"}, "observe": {"y": f"normal(x, {noise})"}}
    return Model(parameters=parameters, solver="rk4", **keys)


def fitted(model, frame, sampler, **options):
    return fit(model, frame, sampler, cores=1, progress=False, **options)


def slope_on_a_rung(smooths, penalty):
    """The mean and sd of the slope's profile with a free start, by linear algebra."""
    knots = smooths["knot"].to_numpy()
    basis, breaks = BSpline(knots, np.eye(len(knots) - 4), 3), np.unique(knots)
    sites = (breaks[:-1, None] + np.diff(breaks)[:, None] * (0.5 + np.array([-0.5, 0.5]) / 3**0.5)).ravel()
    root = np.sqrt(penalty * np.repeat(np.diff(breaks), 2))[:, None] / smooths["spread"].item()
    prior = np.eye(1, len(knots) - 3)
    design = np.vstack([np.c_[0 * TIMES, basis(TIMES)], root * np.c_[-1 + 0 * sites, basis(sites, 1)], prior])
    covariance = np.linalg.inv(design.T @ design)
    return (covariance @ design[: len(TIMES)].T @ LINE["y"].to_numpy())[0], covariance[0, 0] ** 0.5


@pytest.mark.parametrize("kernel", ["rwmh", "hmc"])
def test_each_rung_of_sft2_samples_its_profile(kernel):
    options = {"penalties": [0.05, 30], "knot_spacing": 2, "chains": 32, "warmup": 50}
    result = fitted(drift(), LINE, "sft2", kernel=kernel, draws=300 if kernel == "rwmh" else 80, **options)
    means, sds = np.transpose([slope_on_a_rung(result.tree["smooths"], penalty) for penalty in (30, 0.05)])
    assert_normal(result.tree["rungs"]["slope"].to_numpy(), means, sds)


def test_the_top_rung_of_sft1_is_exact_with_unknown_noise():
    model, design = drift("sd", sd="lognormal(0, 0.5)"), np.c_[TIMES, np.ones(12)]
    result = fitted(model, LINE, "sft1", rungs=3, chains=16, warmup=150, draws=150)
    sds, y, prior = np.geomspace(0.2, 5, 400), LINE["y"].to_numpy(), np.diag([1.0, 4])
    scatters = design @ prior @ design.T + sds[:, None, None] ** 2 * np.eye(12)
    solved = np.linalg.solve(scatters, y)
    weights = np.exp(-0.5 * (solved @ y + np.linalg.slogdet(scatters)[1] + (np.log(sds) / 0.5) ** 2))
    expected = weights @ np.c_[solved @ design @ prior, sds, sds**2] / weights.sum()
    slope, x0, sd = (result.tree["posterior"][name].to_numpy() for name in ("slope", "x0", "sd"))
    assert_expectation(np.stack([slope, x0, sd, sd**2], axis=-1), expected, at_most=0.03)
    assert result.tree["tempering"]["swap_rate"][0] > 0.2


def fitzhugh_nagumo(sampler, **options):
    """A fit of sharp oscillations with c = 3, from a prior that is far from that."""
    times = np.linspace(0, 20, 201)
    path = odeint(
        lambda x, _: [3 * (x[0] - x[0] ** 3 / 3 + x[1]), -(x[0] - 0.2 + 0.2 * x[1]) / 3], [-1, 1], times
    )
    frame = pd.DataFrame(path + np.random.default_rng(0).normal(0, 0.3, path.shape), columns=["V", "R"])
    model = Model(
        parameters={"c": "normal(14, 2)"},
        initial={"V": -1, "R": 1},
        equations={"V": "c * (V - V**3 / 3 + R)", "R": "-(V - 0.2 + 0.2 * R) / c"},
        observe={"V": "normal(V, 0.3)", "R": "normal(R, 0.3)"},
    )
    return fitted(model, frame.assign(time=times), sampler, start="prior", chains=1, **options).tree


def test_sft1_escapes_a_far_prior_and_refines_coarse_knots():
    tree = fitzhugh_nagumo("sft1", warmup=20, draws=20)
    assert abs(tree["posterior"]["c"] - 3).max() < 0.1
    assert np.diff(tree["smooths"]["knot"]).max() < 0.11


def test_sft2_escapes_a_far_prior_and_chooses_knots_that_give_the_answer_of_far_finer_ones():
    chosen, fine, coarse = (
        fitzhugh_nagumo("sft2", warmup=50, draws=200, rungs=2, knot_spacing=spacing)["posterior"]["c"]
        for spacing in (None, 0.05, 0.4)
    )
    assert abs(chosen.mean() - 3) < 0.1
    assert abs(chosen.mean() - fine.mean()) < fine.std() < abs(coarse.mean() - fine.mean())


def test_sft2_forecasts_from_its_spline_and_keeps_its_figures(tmp_path):
    fitted(drift(), LINE, "sft2", chains=1, warmup=20, draws=20).save(tmp_path / "fit.nc")
    result = load(tmp_path / "fit.nc")
    posterior, trend = result.tree["posterior"], result.forecast(2).draws["y_trend"]
    np.testing.assert_allclose(trend[..., 1], posterior["x"][..., -1] + 2 * posterior["slope"])
    np.testing.assert_allclose(posterior["x0"], posterior["x"][..., 0])
    assert "SFT2 is approximate" in str(result.diagnostics)
    assert [ax.get_title() for ax in result.figures()["rungs"].axes[:3]] == ["y", "slope", ""]


@pytest.fixture(scope="module")
def outbreak():
    """Two series of counted flows, with a covariate, a network, unobserved states and a gap."""
    model = Model(
        covariates=["open"],
        process_noise=False,
        step=0.25,
        parameters={"I0": "lognormal(1.5, 1)", "phi": "lognormal(3, 1)"},
        networks={"contact": {"inputs": ["S / 1000"], "hidden": [2]}},
        initial={"S": "1000 - I0", "I": "I0", "R": 0},
        flows={"S -> I": "(0.3 + 0.3 * open) * exp(contact) * S * I / 1000", "I -> R": "0.3 * I"},
        observe={"y": "neg_binomial(incidence(S, I), phi)"},
    )
    one = pd.DataFrame(
        {"time": 2.0 * np.arange(1, 7), "open": [1, 1, 1, 0, 0, 0], "y": [8, 15, 25, np.nan, 20, 17]}
    )
    problem = bind(model, pd.concat([one.assign(series="a"), one.assign(series="b")])).problem
    smoother = Smoother(Splines(problem, 0.5, np.array([0.1, 1, 50]), frozenset("SI"), fixed_start=True))
    position = np.random.default_rng(0).normal(0, 0.1, len(smoother.profile.noise))
    position[:3] += [1.5, 2, 3]
    flat = np.array([np.log(950), np.log(10), 20])[:, None, None] * np.ones((2, 1))
    return smoother, smoother.profile.anchor(
        Smooth(position, smoother.splines.through(np.zeros(1), flat)), 1.0
    )


def test_a_stiff_penalty_gives_the_solvers_path_and_likelihood(outbreak):
    smoother, smooth = outbreak
    for penalty in (1e2, 1e4, 1e6):
        smooth = smoother.profile.anchor(smooth, penalty)
    solved = InProcess(fit_program(smoother.splines.problem, generate=True)).generate(smooth.position, 1)
    smoothed = smoother.generate(smooth.position, smooth.coefficients, 1)
    for name in ("states", "mean_y", "log_lik"):
        np.testing.assert_allclose(smoothed[name], solved[name], rtol=2e-3, atol=1e-6)


def test_the_hessian_has_nothing_outside_its_band(outbreak):
    smoother, smooth = outbreak
    profile, size, count = smoother.profile, len(smooth.position), len(smooth.coefficients)
    here = profile.at(smooth.position, smooth.coefficients, 1.0)[1]
    changes = [
        profile.at(smooth.position, smooth.coefficients + 1e-3 * e, 1.0)[1] - here for e in np.eye(count)
    ]
    rows, columns = np.nonzero(np.array(changes)[:, size:-1])
    assert 0.7 * profile.band < abs(rows - columns).max() <= profile.band


def test_a_rungs_gradient_is_its_densitys_and_neither_remembers_earlier_solves(outbreak):
    smoother, smooth = outbreak
    exact, position = StanTarget(fit_program(smoother.splines.problem)), smooth.position + 0.05

    def evaluated(*positions):
        path = PenaltyFamily(smoother.profile, smooth, exact, Workers(1))
        return path.evaluate(
            np.ones(1), np.array([positions]), np.ones((1, len(positions)), dtype=bool), True
        )

    alone = evaluated(position)
    np.testing.assert_array_equal(evaluated(position - 1, position).table[:, 1:], alone.table)
    steps = 0.02 * np.eye(len(position))
    above, below = (evaluated(*(position + sign * steps)).log_density[0] for sign in (1, -1))
    np.testing.assert_allclose(alone.gradients[0, 0], (above - below) / 0.04, rtol=0.03, atol=0.05)


@pytest.mark.parametrize(
    ("model", "frame", "options", "message"),
    [
        (neural_ode(["y"]), LINE, {}, "Process noise already relaxes.*nuts or pt"),
        (drift(), LINE[:3], {}, "cannot be fitted to 3 times"),
        (drift(), LINE, {"knot_spacing": 1e-6}, "too fine"),
        (drift(), LINE, {"penalties": [1, -1]}, "penalties is .* greater than 0"),
        (drift(), LINE, {"penalties": [1, 2], "rungs": 4}, "one or the other"),
        (drift(), LINE, {"lowest_penalty": 1e9}, "Lower it"),
        (drift(), LINE, {"powers": [1, 0]}, "sft1 cannot take powers"),
    ],
)
def test_what_cannot_be_smoothed_is_refused_with_a_remedy(model, frame, options, message):
    with pytest.raises(InputError, match=message):
        fitted(model, frame, "sft1", **options)
