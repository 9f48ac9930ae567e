"""The Stan programs against SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.integrate import solve_ivp

from bnode_stan.engines.stanli import InProcess
from bnode_stan.hub.program import Field, forecast_program, simulate, training_program
from bnode_stan.hub.windows import Windows, cut_windows, thin

RNG = np.random.default_rng(0)
WEIGHTS = {
    "encoder": 0.3 * RNG.normal(size=(14, 2)),
    "hidden_weights": RNG.normal(size=(8, 3)),
    "output_weights": RNG.normal(size=3),
    "noise_weights": 0.5 * RNG.normal(size=12),
    "logit_persistence": np.array(0.4),
    "drift": 0.25 * RNG.normal(size=12),
    "direct": 0.05 * RNG.normal(size=14),
}
WINDOW = Windows(
    recent=np.array([[-2.0, -1.9, -1.5, -1.4, -1.0]]),
    national=np.array([[-1.8, -1.6, -1.3, -1.2]]),
    roughness=np.array([0.2]),
    log_size=np.array([0.3]),
    is_history=np.array([0.0]),
    week=np.array([-1.5]),
    future=np.array([[-0.8, -0.5, -0.9, -1.6]]),
)


def drawn(weights, count=1, steps=1, **options):
    program = forecast_program(Field(3, steps), WINDOW, **options)
    return simulate(program, {name: array[None, None] for name, array in weights.items()}, count, seed=1)


def exact_trend():
    recent, national, noisy = WINDOW.recent[0], WINDOW.national[0], np.log(0.25 / 0.5)
    growths = np.r_[np.diff(recent), np.diff(national)]
    start = 0.5 * np.r_[growths, np.tanh(noisy) * growths] @ WEIGHTS["encoder"] + [recent[-1], 0]

    def field(week, state):
        angle = 2 * np.pi * week / 52.18
        seen = [(state[0] + 1.7) / 2.5, 1.5 * state[1], 1, 1.5 * np.sin(angle), 1.5 * np.cos(angle)]
        seen += [2.25 * growths[-1], 0.75 * (national[-1] - recent[-1]), noisy]
        away = np.sin((week - np.array([-1, 0.3, 1.6, 2.9])) * np.pi / 52.18) * 52.18 / np.pi
        inputs = np.r_[seen, 0, 2.25 * growths[-2], 2 * np.exp(-0.5 * (away / 0.8) ** 2)]
        units = 0.4 / np.sqrt(3) * np.tanh(0.4 * (seen @ WEIGHTS["hidden_weights"]))
        return [
            state[1] + 0.2 * inputs[2:] @ WEIGHTS["drift"],
            -0.3 * state[1] + inputs @ WEIGHTS["direct"] + units @ WEIGHTS["output_weights"],
        ]

    return solve_ivp(field, (-1.5, 2.5), start, t_eval=[-0.5, 0.5, 1.5, 2.5], rtol=1e-10, atol=1e-12).y[0]


def test_the_solver_reaches_the_ode_at_second_order():
    coarse, fine = (
        np.abs(drawn(WEIGHTS, steps=steps)["trend"][0, 0] - exact_trend()).max() for steps in (8, 16)
    )
    assert fine < 2e-3
    assert 3.3 < coarse / fine < 4.7


def test_forecasts_are_drawn_from_the_distribution_that_training_scores():
    """The likelihood of each week's level, normalised on a grid, is that week's forecast distribution."""
    parameters = {name: array for name, array in WEIGHTS.items() if name != "direct"} | {
        "linear": 5 * WEIGHTS["direct"]
    }
    first = InProcess(training_program(Field(3), WINDOW, np.ones(1)))
    position = first.unconstrain(parameters)
    paths = drawn(first.generate(position, 0), count=4000)
    for week in (0, 3):
        centre = paths["trend"][0, 0, week]

        def density(level, week=week):
            future = WINDOW.future.copy()
            future[0, week] = level
            program = training_program(Field(3), Windows(**WINDOW.arrays() | {"future": future}), np.ones(1))
            return InProcess(program).log_density_gradient(position)[0]

        # A t density with 5 degrees of freedom falls by 3 log(1 + z^2 / 5).
        scale = 1 / np.sqrt(5 * np.expm1((density(centre) - density(centre + 1)) / 3))
        assert density(centre - 1) == pytest.approx(density(centre + 1))
        assert stats.kstest(paths["level"][:, 0, week], stats.t(5, centre, scale).cdf).pvalue > 0.001


def test_paths_stay_between_zero_and_the_population_however_wild_the_weights():
    wild = WEIGHTS | {"direct": 40 * WEIGHTS["direct"], "noise_weights": WEIGHTS["noise_weights"] + 2}
    level = drawn(wild, count=200, stretches=8, highest=6.0)["level"]
    assert level.min() == pytest.approx(np.log(0.01))
    assert level.max() == 6


def test_a_window_holds_five_weeks_and_the_four_after_them():
    levels = pd.DataFrame(
        {"a": np.arange(12.0), "b": 100 + np.arange(12.0)}, pd.date_range("2023-11-04", periods=12, freq="7D")
    )
    windows = cut_windows(levels, None)
    row = 2 * 7 + 1
    assert windows.recent[row].tolist() == [103, 104, 105, 106, 107]
    assert windows.future[row].tolist() == [108, 109, 110, 111]
    assert windows.national[row].tolist() == [54, 55, 56, 57]
    assert windows.week[row] == -2 / 7
    assert windows.whole().sum() == 2 * 4


def test_thinning_favours_busy_weeks_alike_whether_few_or_all_are_kept():
    levels = pd.DataFrame(
        np.repeat([[-3.0], [0.0]], 500, axis=0), pd.date_range("2000-01-01", periods=1000, freq="7D")
    )
    windows = cut_windows(levels, None)
    windows = windows.take(np.flatnonzero(windows.whole()))
    for count in (200, 5000):
        kept, share = thin(windows, count, np.random.default_rng(0))
        assert len(kept) == min(count, len(windows))
        assert share[kept.recent[:, -1] == 0].sum() == pytest.approx(1 / (1 + np.exp(-1.2)), abs=0.01)
