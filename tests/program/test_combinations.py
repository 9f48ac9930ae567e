"""Random mixtures of every feature must build, and give the same numbers by fixed and adaptive steps."""

import numpy as np
import pandas as pd
import pytest
from models import bound, density, output

import bnode_stan as bnode
from bnode_stan.results.forward import run_forward


def random_case(rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    extra = pick("1", "(1 + u)", "(1.5 + sin(t))", "exp(net[1])", "q")
    rate = f"k * {pick('1', 'exp(net[0])', 'softplus(net[0])')} * {extra}"
    keys = {
        "covariates": ["u"],
        "parameters": {
            "k": "lognormal(-2, 0.2)",
            "q": "gamma(20, 20)",
            "a0": "lognormal(log(first(y) + 200), 0.1)",
        },
        "per_series": pick([], ["k"], ["q"]),
        "networks": {
            "net": {
                "inputs": pick(["a"], ["b", "u"], ["t", "q"]),
                "hidden": pick([], [2], [2, 1]),
                "outputs": 2,
            }
        },
        "derived": {"rate": rate},
        "initial": {"a": "a0", "b": pick(5, "5 * q", "5 + u + t**2 / 100")},
        "process_noise": pick(False, True, 0.05, "lognormal(-3, 0.2)", {"step": 2.5}),
    }
    flows = pick(True, False)
    if flows:
        keys["flows"] = {"a -> b": pick("rate * a", "rate * a * b / 300"), pick("b ->", "b -> a"): "0.1 * b"}
    else:
        keys["parameters"]["a0"] = "lognormal(log(first(y)), 0.1)"  # only flows need a pool to draw on
        keys["equations"] = {
            "a": pick("-rate * a", "net[0] - k * a"),
            "b": pick("rate * a - 0.1 * b", "net[1] * k * b"),
        }
    mean = pick("a", f"a * {extra}", *["incidence(a, b)"] * 2 * flows)
    families = f"poisson({mean})", f"robust_neg_binomial({mean}, 20 * q, 0.1)", f"normal({mean}, 3 * q)"
    keys["observe"] = {"y": pick(*families), "z": pick("lognormal(log(b), 0.5)", "student_t(4, b, 5)")}

    times = np.cumsum(pick([1] * 7, [1, 1, 2, 1, 1, 3, 1], [0.9, 1.3, 0.4, 1.7, 1.1, 0.6, 1.2]))
    frames = []
    for name in pick([None], ["one"], ["one", "two", "three"]):
        frame = pd.DataFrame(
            {"time": times, "y": rng.poisson(12, 7), "z": rng.gamma(30, 0.3, 7), "u": rng.random(7)}
        )
        frame = frame.astype(float).assign(y_below=np.nan, **({"series": name} if name else {}))
        frame.loc[3, ["y", "y_below"]] = pick((9, np.nan), (np.nan, np.nan), (np.nan, 10))
        frames.append(frame.drop(index=pick([], [0], [6])))
    return bnode.Model(**keys), pd.concat(frames)


@pytest.mark.parametrize("seed", range(40))
def test_a_random_model_is_the_same_by_both_kinds_of_solver(seed):
    model, frame = random_case(np.random.default_rng(seed))
    fixed, position = bound(model, frame, method="rk4", step=0.01)
    adaptive = fixed.stepped(method="rk45", tolerance=1e-10)
    (value, gradient), (other_value, other_gradient) = density(fixed, position), density(adaptive, position)
    assert np.isfinite(value)
    assert value == pytest.approx(other_value, rel=1e-4)
    np.testing.assert_allclose(gradient, other_gradient, atol=1e-3 * np.abs(gradient).max())

    # The forecast's own program goes on exactly where the fit's leaves off.
    drawn = output(fixed, position, horizon=2)
    values = {name: value[None] for name, value in drawn.items()}
    onward = run_forward(adaptive, values, adaptive.data.future(adaptive.system, 2), 1)
    np.testing.assert_allclose(onward["trend_y"][0], drawn["trend_y"], rtol=1e-3)
