import json

import numpy as np
import pandas as pd
import pytest
from models import assert_same_posterior, decay, decay_data, shares, shares_model, weekly_wave

import bnode_stan as bnode

SHORT = {"chains": 2, "warmup": 60, "draws": 20}


def level(**keys):
    """A state that stays at its unknown start."""
    given = {
        "parameters": {"mu": "normal(0, 1)"},
        "initial": {"x": "mu"},
        "equations": {"x": 0},
        "observe": {"y": "normal(x, 1)"},
    }
    return bnode.Model(**(given | keys))


@pytest.mark.parametrize(("temperature", "mean", "variance"), [(1, 1, 0.5), (4, 0.4, 0.8), (0.25, 1.6, 0.2)])
def test_temperature_falls_on_the_likelihood_alone(temperature, mean, variance):
    fit = bnode.fit(level(), pd.DataFrame({"time": [0], "y": [2]}), temperature=temperature)
    assert fit.diagnostics.converged
    assert_same_posterior(fit.tree["posterior"]["mu"], mean, np.sqrt(variance))


def test_process_noise_on_a_state_gives_the_kalman_filter_and_goes_on_in_the_forecast():
    frame = pd.DataFrame({"time": [0, 1, 2, 4], "y": [0.5, 1.0, 2.5, 2.0]})
    model = level(process_noise=0.5, scales={"rate(x)": 1, "pace()": 1})
    fit = bnode.fit(model, frame, draws=1000)
    mean, variance, before = 0, 1, 0
    for time, y in frame.to_numpy():
        variance += 0.25 * (time - before)
        mean, variance, before = (
            mean + variance / (variance + 1) * (y - mean),
            variance / (variance + 1),
            time,
        )
    assert_same_posterior(fit.tree["posterior"]["x"][..., -1], mean, np.sqrt(variance))
    ahead = fit.forecast(4).draws.isel(time=-1)
    assert_same_posterior(ahead["y_trend"], mean, np.sqrt(variance))
    assert_same_posterior(ahead["y"], mean, np.sqrt(variance + 4 * 0.25 + 1))


def test_a_seed_gives_the_same_draws_on_any_number_of_cores():
    fits = [
        bnode.fit(shares_model("logit"), shares(), **SHORT, cores=cores, seed=seed)
        for cores, seed in [(1, 5), (2, 5), (2, 6)]
    ]
    first, same, other = (fit.forecast(2).draws for fit in fits)
    assert first.identical(same)
    assert fits[0].tree["posterior"].identical(fits[1].tree["posterior"])
    assert not first.equals(other)


def test_every_dimension_of_length_one_survives():
    model = bnode.neural_ode(["a"], hidden=[1])
    fit = bnode.fit(model, shares().assign(series="01"), chains=1, warmup=20, draws=10)
    assert fit.tree["posterior"]["field.layer2"].shape == (1, 10, 1, 2)
    assert fit.forecast(1).draws["a"].shape == (1, 10, 1, 1)
    assert set(fit.forecast(1).quantiles()["series"]) == {"01"}


def test_series_share_parameters_and_keep_their_own_starts():
    time = np.arange(6)
    frame = pd.concat(
        pd.DataFrame({"time": time, "series": name, "y": start * np.exp(-0.5 * time)}).drop(index=gap)
        for name, start, gap in [("low", 4, 1), ("high", 20, 5)]
    )
    model = decay(parameters={"k": "lognormal(-1, 1)", "y0": "normal(10, 20)"}, initial={"y": "y0"})
    fit = bnode.fit(model, frame)
    means = fit.summary()["mean"]
    assert means["k"] == pytest.approx(0.5, abs=0.01)
    assert [means["y0[low]"], means["y0[high]"]] == pytest.approx([4, 20], abs=0.1)
    trend = fit.forecast(1).draws["y_trend"].mean(["chain", "draw"]).sel(time=6)
    assert float(trend.sel(series="high")) == pytest.approx(20 * np.exp(-3), rel=0.03)


def test_future_covariates_come_from_later_rows_or_a_table():
    model = level(covariates=["u"], equations={"x": "u"}, observe={"y": "normal(x, 0.01)"})
    frame = pd.DataFrame({"time": range(5), "y": [0, 1, 2, None, None], "u": [1, 1, 1, 10, None]})
    fit = bnode.fit(model, frame)

    def trend(**keys):
        return fit.forecast(3, **keys).draws["y_trend"].mean(["chain", "draw"])

    np.testing.assert_allclose(trend(), [3, 13, 23], atol=0.01)
    np.testing.assert_allclose(
        trend(covariates=pd.DataFrame({"time": [4], "u": [0]})), [3, 13, 13], atol=0.01
    )


def test_a_coarse_step_is_refined_unless_it_was_asked_for(tmp_path):
    time = np.arange(8.0)
    frame = pd.DataFrame({"time": time, "y": np.cos(1.5 * time)})
    keys = {
        "parameters": {"k": "normal(1.5, 0.05)"},
        "initial": {"y": 1, "v": 0},
        "equations": {"y": "k * v", "v": "-k * y"},
        "observe": {"y": "normal(y, 0.01)"},
        "solver": "rk4",
    }
    refined = bnode.fit(bnode.Model(**keys), frame)
    assert refined.diagnostics.converged
    assert refined.stepping.step < 0.5
    assert_same_posterior(
        refined.tree["posterior"]["k"], 1.5, 0.01 / np.linalg.norm(time * np.sin(1.5 * time)), 1e-4
    )
    bnode.export(bnode.Model(**keys), frame, tmp_path)
    assert json.loads((tmp_path / "data.json").read_text())["n_steps"] >= 0.8 * 7 / refined.stepping.step
    coarse = bnode.fit(bnode.Model(**keys, step=1), frame)
    assert not coarse.diagnostics.converged
    assert "too coarse" in str(coarse.diagnostics)


def test_a_stiff_system_takes_the_stiff_solver():
    model = decay(
        initial={"y": 0}, equations={"y": "-1e5 * (y - k * cos(t))"}, observe={"y": "normal(y, 0.1)"}, t0=0
    )
    fit = bnode.fit(model, pd.DataFrame({"time": [1, 2], "y": 0.5 * np.cos([1, 2])}), **SHORT)
    assert fit.stepping.method == "bdf"
    posterior = fit.tree["posterior"]
    np.testing.assert_allclose(posterior["y"][..., -1], posterior["k"] * np.cos(2), rtol=1e-4)


def test_two_modes_do_not_pass_for_one():
    model = level(
        parameters={"mu": "uniform(-15, 15)"}, initial={"x": "abs(mu)"}, observe={"y": "normal(x, 0.05)"}
    )
    fit = bnode.fit(model, pd.DataFrame({"time": [0, 1], "y": [3, 3]}), budget=20_000)
    assert not fit.diagnostics.converged
    assert "--sampler pt" in str(fit.diagnostics)


def test_a_forecast_that_blows_up_is_reported_and_the_fit_has_no_nan():
    model = decay(initial={"y": 1}, equations={"y": "k * y**2"}, parameters={"k": "uniform(0, 2)"})
    fit = bnode.fit(model, pd.DataFrame({"time": [0, 1, 2], "y": 1 / (1 - 0.2 * np.arange(3))}), horizon=1)
    assert np.isfinite(fit.tree["posterior"]["y"]).all()
    assert "blow up" in str(fit.forecast(10).diagnostics)
    assert not fit.forecast(10).diagnostics.converged


@pytest.mark.parametrize("family", ["poisson(x)", "neg_binomial(x, 1e4)"])
def test_counts_past_the_generators_limit_are_drawn_whole(family):
    model = level(
        parameters={"mu": "normal(3e8, 1e3)"}, equations={"x": "log(10) * x"}, observe={"y": family}
    )
    draws = bnode.fit(model, pd.DataFrame({"time": [0], "y": [3e8]})).forecast(2).draws.isel(time=-1)
    sd = np.sqrt(3e10 + ("neg" in family) * 3e10**2 / 1e4)
    assert_same_posterior((draws["y"] - draws["y_trend"]) / sd, 0, 1)
    assert (draws["y"] == draws["y"].round()).all()


@pytest.mark.parametrize(
    "counts",
    [
        [0] * 14,
        [3, 5, 9],
        [2, 1, 3, 2, 1, 2, 900, 2, 1, 3, 2, 2, 1],
        [1e8, 1.1e8, 1.15e8, 1.1e8, 1.05e8, 1e8],
    ],
    ids=["zeros", "three", "spike", "huge"],
)
def test_hard_series_converge_to_a_sensible_forecast(counts):
    forecast = bnode.fit(bnode.epidemic(), weekly_wave(len(counts)).assign(cases=counts)).forecast(4)
    assert forecast.diagnostics.converged
    assert np.isfinite(forecast.draws["cases"]).all()
    low, high = forecast.draws["cases"].isel(time=0).quantile([0.025, 0.975])
    assert low <= counts[-1] <= high < 5 * (counts[-1] + 1)


def test_unobserved_and_added_states_are_fitted():
    model = shares_model("logit", unobserved=["b"], hidden_states=1, initial=None, noise=None)
    fit = bnode.fit(model, shares().drop(columns="b"), **SHORT, max_depth=6)
    posterior = fit.tree["posterior"].to_dataset()
    assert {"b", "hidden1", "b_initial", "a_noise"} <= set(posterior)
    assert list(fit.tree["observed_data"].data_vars) == ["a", "c"]
    assert np.abs(posterior["a"].mean(["chain", "draw"]) - shares()["a"].to_numpy()).max() < 0.08


def test_mirror_images_of_a_hidden_state_are_not_judged():
    frame = pd.DataFrame({"time": np.arange(6), "x": [1.4, 2.2, 3.3, 4.3, 5.4, 5.7]})
    fit = bnode.fit(bnode.neural_ode(["x"], hidden_states=1, noise=0.2), frame, budget=200_000)
    assert fit.diagnostics.converged


def test_a_simplex_gets_a_way_back_only_if_the_data_need_one():
    model = shares_model("simplex", initial=None)
    backward = shares().assign(time=lambda frame: 4.4 - frame["time"])
    assert "d_c_a" in model.stan_code(backward)
    assert "d_c_a" not in model.stan_code(shares())


@pytest.mark.parametrize(
    ("model", "frame", "keys", "message"),
    [
        (decay(), decay_data(), {"chains": 0}, "chains is 0"),
        (decay(), decay_data(), {"draws": 2.5}, "draws is 2.5"),
        (decay(), decay_data(), {"target_acceptance": 1.5}, "target_acceptance"),
        (decay(), decay_data(), {"engine": "cmdstan", "sampler": "rwmh"}, "only NUTS"),
        (decay(), decay_data().rename(columns={"y": "z"}), {}, '"y"'),
        (decay(), decay_data().assign(y=np.nan), {}, '"y"'),
        (decay(t0=1), decay_data(), {}, "t0 is 1"),
        (decay(t0=-1e9, solver="rk4"), decay_data(), {}, "limit is 100,000"),
        (decay(observe={"y": "poisson(y)"}), decay_data(), {}, "10.2 at time 0 is not a whole number"),
        (decay(observe={"y": "lognormal(y, 1)"}), decay_data().assign(y=0), {}, "not above 0"),
        (decay(observe={"y": "binomial(5, y / 10)"}), decay_data().round(), {}, "above the binomial's n"),
        (decay(observe={"y": "normal(log(-y), 1)"}), decay_data(), {}, "every start"),
        (decay().fix({"k": 1}), decay_data(), {}, "nothing to fit"),
        (bnode.epidemic(), weekly_wave(3).assign(cases=[4, -1, 2]), {}, "-1 at 2024-01-13 is negative"),
        (bnode.epidemic(), weekly_wave(2).assign(cases=3e9), {}, "limit of 2,000,000,000"),
        (bnode.epidemic(population=1000), weekly_wave(), {}, "population of 1000 .* add up to"),
        (bnode.epidemic(population=300, prevalence=True), weekly_wave(), {}, "population of 300 .* reach"),
    ],
)
def test_bad_input_is_refused_before_sampling(model, frame, keys, message):
    with pytest.raises(bnode.InputError, match=message):
        bnode.fit(model, frame, **keys)


def test_a_window_keeps_the_latest_rows_and_the_covariates_in_force():
    model = level(window="3 * dt", covariates=["u"], equations={"x": "u"})
    frame = pd.DataFrame({"time": range(0, 12, 2), "y": 1.0, "u": [7, *[None] * 5]})
    fit = bnode.fit(model, frame, "map")
    assert "left out the first 3 rows" in str(fit.diagnostics)
    assert fit.frame[["time", "u"]].to_numpy().tolist() == [[6, 7], [8, 7], [10, 7]]
    assert len(bnode.fit(model.replace(window=0), frame, "map").frame) == 6


def test_daily_counts_get_weekday_effects_and_weekly_ones_do_not():
    dates = pd.date_range("2024-01-01", periods=28)
    factors = np.array([1.6, 1.2, 1, 1, 1, 0.5, 0.3])
    frame = pd.DataFrame(
        {"time": dates, "cases": np.random.default_rng(0).poisson(500 * factors[dates.day_of_week])}
    )
    trend = (
        bnode.fit(bnode.epidemic(), frame, "map").forecast(7).draws["cases_trend"].median(["chain", "draw"])
    )
    np.testing.assert_allclose(trend / trend.mean(), factors / factors.mean(), rtol=0.2)
    assert "weekday" not in bnode.epidemic().stan_code(weekly_wave())


def test_an_open_epidemic_starts_from_its_susceptibles_and_not_from_its_counts():
    model = bnode.Model(
        parameters={"beta": "lognormal(-1.5, 0.5)", "I0": "lognormal(3, 1)"},
        initial={"S": 7e6, "I": "I0"},
        flows={"S -> I": "beta * S * I / 7e6", "I ->": "0.2 * I"},
        process_noise=True,
        observe={"cases": "poisson(incidence(S, I))"},
    )
    fit = bnode.fit(model, weekly_wave(), chains=1, warmup=0, draws=1, max_depth=1)
    cases, started = weekly_wave()["cases"].to_numpy(), fit.tree["posterior"]["cases_mean"][0, 0].to_numpy()
    np.testing.assert_array_less(np.abs(started - cases), 4 * np.sqrt(cases))


def test_no_more_are_forecast_to_be_ill_than_there_are_people():
    model = bnode.Model(
        parameters={"k": "lognormal(0, 0.1)"},
        initial={"S": 40, "I": 10},
        flows={"S -> I": "k * S"},
        observe={"ill": "poisson(I)"},
    )
    draws = bnode.fit(model, pd.DataFrame({"time": [0, 1, 2], "ill": [10, 36, 45]})).forecast(3).draws["ill"]
    assert draws.min() < draws.max() == 50


def test_precise_data_do_not_start_the_chains_at_no_noise_at_all():
    time = np.arange(20) / 10
    frame = pd.DataFrame({"time": time, "y": np.sin(time) + np.random.default_rng(0).normal(0, 0.002, 20)})
    fit = bnode.fit(bnode.neural_ode(["y"]), frame, warmup=0, draws=1, max_depth=1)
    median = 0.1 * fit.scales["spread(y)"]
    assert (fit.tree["posterior"]["y_noise"] > median * np.exp(-3)).all()
