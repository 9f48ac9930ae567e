import math

import numpy as np
import pytest
import stanli
from samplers.known_posteriors import blow_up, one_datum, split_program
from scipy.stats import lognorm, norm

from bnode_stan.engines.protocol import StanProgram
from bnode_stan.errors import InputError
from bnode_stan.samplers.stan_targets import BridgeStanTarget, SplitStanTarget, StanTarget
from bnode_stan.samplers.threads import Workers

POSITIVE = "parameters { real<lower=0> x; } model { target += lognormal_lpdf(x | 0, 1); }"


@pytest.mark.parametrize("reports", [False, True])
@pytest.mark.parametrize("power", [0.0, 0.3, 1.0])
def test_every_route_gives_the_same_parts_at_a_temperature(reports, power):
    likelihood = "log_likelihood += normal_lpdf(2 | x, 1);"
    program = split_program("real<lower=0> x", "lognormal_lpdf(x | 0, 1)", likelihood, "", 4.0, reports)
    target, u = SplitStanTarget(program), np.array([0.4])
    x = math.exp(0.4)
    base, tempered = lognorm.logpdf(x, 1) + 0.4, norm.logpdf(2, x) / 4

    assert target.parts(u) == pytest.approx((base, tempered))
    assert target.log_density(u) == pytest.approx(base + tempered)
    *parts, gradient = target.parts_gradient(u, power)
    assert parts == pytest.approx([base, tempered])
    assert gradient == pytest.approx([-0.4 + power * (2 - x) * x / 4])


@pytest.mark.parametrize("reports", [False, True])
def test_a_failed_solve_has_no_likelihood_and_keeps_its_prior(reports):
    target, a = blow_up(reports), np.array([1.0])
    assert target.log_density(a) == -math.inf
    assert target.parts(a) == pytest.approx((norm.logpdf(1), -math.inf))
    assert target.parts_gradient(a, 0.5)[1] == -math.inf
    assert target.parts_gradient(a, 0.0)[0] == pytest.approx(norm.logpdf(1))


@pytest.mark.parametrize(
    "code",
    [
        POSITIVE,
        "// model { }\n/* model { */" + POSITIVE,
        'transformed data { if (0) print("model {"); }' + POSITIVE,
        'parameters { real<lower=0> x; } transformed parameters { reject("no"); } model { }',
        "parameters { real u; } transformed parameters { real x = lower_bound_jacobian(u, 0); }",
    ],
)
def test_the_jacobian_of_any_program_is_found(code):
    value, gradient = StanTarget(StanProgram(code, {})).log_jacobian_gradient(np.array([0.7]))
    assert (value, gradient[0]) == pytest.approx((0.7, 1))


def test_threads_may_share_a_target():
    target, positions = blow_up(), list(np.linspace(-1, 1, 400)[:, None])
    assert Workers(3).share(target.parts, positions) == [target.parts(position) for position in positions]


def test_a_bridgestan_model_is_a_target_without_parts():
    target = BridgeStanTarget(stanli.bridgestan_model(stan_code=POSITIVE))
    u = np.array([0.4])
    assert target.parts(u) == pytest.approx((0, norm.logpdf(0.4)))
    assert target.parts_gradient(u, 0.5)[2] == pytest.approx([-0.2])
    assert target.log_density(np.array([np.nan])) == -math.inf
    with pytest.raises(InputError, match="Pass its Stan file"):
        target.log_jacobian_gradient(u)


def test_identity_follows_the_data():
    assert one_datum().identity == one_datum().identity != one_datum(temperature=2).identity


def test_a_program_without_the_power_is_refused_parts():
    with pytest.raises(InputError, match="free_power"):
        SplitStanTarget(StanProgram(POSITIVE, {}))


def test_a_program_that_stan_refuses_is_bad_input():
    with pytest.raises(InputError, match="undeclared"):
        StanTarget(StanProgram("model { target += undeclared; }", {}))
