import json
import os

import numpy as np
import pandas as pd
import pytest
import stanli
from samplers.known_posteriors import LOG_EVIDENCE, assert_normal
from scipy.stats import norm

from bnode_stan import InputError, Model, fit, load, neural_ode, sample_stan
from bnode_stan.cli import main
from bnode_stan.problem.bind import bind
from bnode_stan.program.fit import fit_program
from bnode_stan.program.variants.minibatches import minibatches
from bnode_stan.samplers import runner
from bnode_stan.samplers.checkpoints import prune
from bnode_stan.samplers.stan_targets import StanTarget

DATUM = pd.DataFrame({"time": [0.0, 1.0], "y": [np.nan, 2.0]})
DECAY = """
solver = "rk4"
[parameters]
k = "lognormal(-1, 1)"
[initial]
x = 10
[equations]
x = "-k * x"
[observe]
y = "normal(x, 0.3)"
"""
TIMES = np.arange(10) / 2
DECAYING = pd.DataFrame({"time": TIMES, "y": 10 * np.exp(-0.5 * TIMES) + 0.3 * np.cos(9 * TIMES)})


def level(prior="normal(0, 1)", seen="normal(x, 1)", **keys):
    """A state that stays at its start, the one parameter."""
    given = {"parameters": {"m": prior}, "initial": {"x": "m"}, "equations": {"x": "0 * x"}}
    return Model(**given | {"observe": {"y": seen}, "solver": "rk4"} | keys)


def fitted(model, frame, sampler, **options):
    return fit(model, frame, sampler, cores=1, progress=False, **options)


@pytest.fixture
def command(tmp_path):
    (tmp_path / "decay.toml").write_text(DECAY)
    DECAYING.to_csv(tmp_path / "decay.csv", index=False)

    def bnode(out, options):
        files = [tmp_path / "decay.csv", "--model", tmp_path / "decay.toml", "--out", tmp_path / out]
        return main(["fit", *map(str, files), "--cores", "1", *options.split()])

    return bnode


def test_hot_states_stay_on_their_rungs_and_the_ladder_is_saved(tmp_path):
    settings = {"powers": [1, 0.25, 0], "keep_rungs": True, "chains": 32, "warmup": 100, "draws": 150}
    fitted(level(), DATUM, "pt", **settings).save(tmp_path / "fit.nc")
    result = load(tmp_path / "fit.nc")
    ladder, rungs = result.tree["tempering"], result.tree["rungs"]["m"].to_numpy()
    assert_normal(rungs, [1, 0.4, 0], np.sqrt([0.5, 0.8, 1]))
    np.testing.assert_array_equal(result.tree["posterior"]["m"], rungs[..., 0])
    assert float(ladder["log_evidence"]) == pytest.approx(LOG_EVIDENCE, abs=0.05)
    assert "round trips" in str(result.diagnostics)
    assert f"Log evidence {float(ladder['log_evidence']):.2f}" in str(result.diagnostics)
    assert list(result.figures()) == ["tempering", "rungs"]


@pytest.mark.parametrize("sampler", ["pt", "adaptive-pt"])
def test_by_default_tempering_weighs_unequal_modes(sampler):
    result = fitted(level("normal(0.25, 1)", "normal(abs(x), 0.02)"), DATUM, sampler)
    sides = norm.pdf([2, -2], 0.25)
    assert float((result.tree["posterior"]["m"] > 0).mean()) == pytest.approx(
        sides[0] / sides.sum(), abs=0.05
    )
    assert result.diagnostics.converged
    assert result.diagnostics.ess >= 1500


def test_sgld_keeps_sds_of_one_and_ten_and_says_that_it_is_approximate():
    model = level(seen="normal(x, 1e4)", parameters={"m": "normal(0, 1)", "wide": "normal(0, 10)"})
    result = fitted(model, DATUM, "sgld", chains=32, warmup=100, draws=150)
    draws = np.stack([result.tree["posterior"][name] for name in ("m", "wide")], axis=-1)
    assert_normal(draws, 0, np.array([1, 10]), variance_bias=0.1)
    assert "approximate" in str(result.diagnostics)


@pytest.mark.parametrize("sampler", ["rwmh", "sgld", "pt"])
def test_a_solve_that_blows_up_is_a_counted_rejection(sampler):
    model = level(seen="normal(1 / x, 0.5)", initial={"x": 1}, equations={"x": "m * x**2"}, solver="rk45")
    frame = pd.DataFrame({"time": [0.0, 2.0], "y": [np.nan, 0.0]})
    step = {"step_size": 0.05, "precondition": False} if sampler == "sgld" else {}
    result = fitted(model, frame, sampler, chains=2, warmup=30, draws=30, **step)
    assert (result.tree["posterior"]["m"] < 0.5).all()
    assert result.diagnostics.failures > 0
    assert f"{result.diagnostics.failures:,} proposals were rejected" in str(result.diagnostics)


@pytest.mark.parametrize("sampler", ["rwmh", "sgld", "pt", "adaptive-pt", "sft1", "sft2", "map", "mle"])
def test_states_come_back_in_order(sampler):
    model = level(
        "lognormal(0, 1)",
        t0=0,
        initial={"a": 0, "b": 100},
        equations={"a": 1, "b": 10},
        observe={"a": "normal(a, m)", "b": "normal(b, m)"},
    )
    times, scatter = np.arange(1.0, 5), np.array([1, -1, -1, 1]) / 100
    frame = pd.DataFrame({"time": times, "a": times + scatter, "b": 100 + 10 * times + scatter})
    posterior = fitted(model, frame, sampler, chains=2, warmup=10, draws=10).tree["posterior"]
    allowed = scatter.max() if sampler == "sft2" else 1e-9  # its splines may lean towards the data
    assert abs(posterior["a"] - times).max() < allowed
    assert abs(posterior["b"] - 100 - 10 * times).max() < allowed


def test_a_budget_stops_a_fit_that_has_not_converged():
    verdict = fitted(level(), DATUM, "rwmh", variance=1e-6, warmup=0, budget=3000).diagnostics
    assert not verdict.converged
    assert "stopped at its budget" in verdict.problems[-1]


def test_memory_stops_a_fit_that_has_not_converged(monkeypatch):
    monkeypatch.setattr("bnode_stan.fitting.until_converged._MOST_VALUES", 100_000)
    verdict = fitted(level(), DATUM, "rwmh", variance=1e-6, warmup=0, thin=1).diagnostics
    assert verdict.chains * verdict.draws < 10_000
    assert "the most that are kept" in verdict.problems[-1]


def test_mle_leaves_process_noise_out_and_says_so():
    keys = {"initial": {"x": 10}, "equations": {"x": "-m * x"}, "prior": "lognormal(3, 0.5)"}
    noisy, exact = (fitted(level(**keys, process_noise=noise), DECAYING, "mle") for noise in (True, False))
    assert noisy.tree["posterior"]["m"].item() == pytest.approx(exact.tree["posterior"]["m"].item())
    assert exact.tree["posterior"]["m"].item() == pytest.approx(0.5, abs=0.03)
    assert "mle fitted the exact equations" in str(noisy.diagnostics)


@pytest.mark.parametrize(
    ("model", "size", "count"),
    [
        (neural_ode(["y"], hidden=[3]), 5, 6),
        (level(initial={"x": "m"}, equations={"x": "-x"}, solver="rk45"), 2, 2),
    ],
    ids=["segments", "series"],
)
def test_minibatches_average_to_the_whole_density(model, size, count):
    frame = pd.concat([DECAYING.assign(series=name, y=DECAYING["y"] + i) for i, name in enumerate("abc")])
    problem = bind(model, frame).problem
    target = StanTarget(fit_program(problem), minibatches(problem, size))
    position = np.random.default_rng(0).normal(0, 0.3, target.size)
    values, gradients = zip(*(batch.log_density_gradient(position) for batch in target.batches), strict=True)
    assert len(set(values)) == count
    assert np.mean(values) == pytest.approx(target.log_density(position))
    assert np.mean(gradients, axis=0) == pytest.approx(target.log_density_gradient(position)[1])


def test_sgld_on_minibatches_of_series_finds_their_common_level():
    values = np.linspace(0, 3, 4)
    frame = pd.concat([DATUM.assign(series=str(y), y=[np.nan, y]) for y in values])
    model = level(initial={"x": 0}, seen="normal(x + m, 1)")
    result = fitted(model, frame, "sgld", batch_size=2, chains=32, warmup=60, draws=150)
    assert_normal(result.tree["posterior"]["m"].to_numpy(), values.sum() / 5, 5**-0.5, variance_bias=0.1)
    assert "one of 2 minibatches" in str(result.diagnostics)


def test_an_earlier_fit_starts_one_on_newer_data_in_its_own_mode(tmp_path):
    seen = "normal(abs(x), 0.1)"
    fitted(level("normal(-2, 0.1)", seen), DATUM, "map").save(tmp_path / "fit.nc")
    newer = pd.DataFrame({"time": [0.0, 1, 2], "y": [np.nan, 2, 2.2]})
    result = fitted(level("normal(1, 3)", seen), newer, "rwmh", start=tmp_path / "fit.nc")
    assert float(result.tree["posterior"]["m"].mean()) == pytest.approx(-2.1, abs=0.02)
    with pytest.raises(InputError, match="shares no parameter"):
        fitted(level(parameters={"k": "normal(0, 1)"}, initial={"x": "k"}), newer, "rwmh", start=result)


@pytest.mark.parametrize("sampler", ["nuts", "pt", "sft1"])
def test_the_same_command_resumes_after_ctrl_c_and_more_draws_extend(sampler, command, tmp_path, monkeypatch):
    options = f"--sampler {sampler} --chains 2 --warmup 40 --draws"
    command("unbroken", f"{options} 60")
    advance, steps = runner.Run._advance, []

    def interrupted(self, count):
        steps.append(count)
        if len(steps) == 30:
            raise KeyboardInterrupt
        advance(self, count)

    monkeypatch.setattr(runner, "_BLOCK_SECONDS", 0)
    monkeypatch.setattr(runner.Run, "_advance", interrupted)
    assert command("broken", f"{options} 40") == 130
    assert [command("broken", f"{options} {draws}") for draws in (40, 60)] == [3, 3]
    assert len(steps) == 40 + 60 + 1
    first, second = (load(tmp_path / out / "fit.nc").tree["posterior"]["k"] for out in ("unbroken", "broken"))
    np.testing.assert_array_equal(first, second)


def test_old_checkpoints_do_not_pile_up(tmp_path):
    names = [
        "checkpoint-own.npz",
        ".checkpoint-a.cut.npz",
        "notes.npz",
        *(f"checkpoint-{x}.npz" for x in "bcd"),
    ]
    for age, name in enumerate(names):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (age, age))
    prune(tmp_path, [tmp_path / names[0]])
    assert {path.name for path in tmp_path.iterdir()} == {names[0], names[2], *names[-2:]}
    for seed in range(5):
        fitted(level(), DATUM, "rwmh", warmup=1, draws=1, seed=seed, checkpoints=tmp_path / "runs")
    assert len(list((tmp_path / "runs").iterdir())) == 3


def test_the_command_line_passes_each_samplers_settings(command, tmp_path, capsys):
    short = "--chains 1 --warmup 0 --draws 20 --thin 1"
    command("pt", f"--sampler pt --powers 1,0.1,0.01 --variance 0.1 --swaps random {short}")
    tree = load(tmp_path / "pt" / "fit.nc").tree
    assert tree["tempering"]["power"].to_numpy().tolist() == [1, 0.1, 0.01]
    assert tree["sample_stats"]["step_size"].to_numpy() == pytest.approx(0.1**0.5)
    schedule = "--step-size 1e-4 --offset 0.25 --decay 0.65 --no-precondition"
    command("sgld", f"--sampler sgld {schedule} --start {tmp_path / 'pt' / 'fit.nc'} {short}")
    steps = load(tmp_path / "sgld" / "fit.nc").tree["sample_stats"]["step_size"]
    assert float(steps.max()) == pytest.approx(1e-4 * 0.25**-0.65)
    assert command("bad", "--sampler pt --powers 1,hot") == 2
    assert "--powers takes numbers" in capsys.readouterr().err
    assert command("bad", "--sampler rwmh --rungs 3") == 2
    assert "rwmh cannot take rungs" in capsys.readouterr().err


OWN = """
data { real y; }
parameters { real x; matrix[1, 2] m; }
model { x ~ normal(0.25, 1); y ~ normal(abs(x), 0.1); to_vector(m) ~ normal([1, 10]', 0.1); }
generated quantities { real twice = 2 * x; }
"""


def test_a_users_own_stan_file_is_tempered_whole(tmp_path):
    (tmp_path / "own.stan").write_text(OWN)
    (tmp_path / "own.json").write_text(json.dumps({"y": 2}))
    result = sample_stan(tmp_path / "own.stan", tmp_path / "own.json", cores=1)
    posterior, sides = result.tree["posterior"], norm.pdf([2, -2], 0.25, np.hypot(1, 0.1))
    assert result.diagnostics.converged
    assert float((posterior["x"] > 0).mean()) == pytest.approx(sides[0] / sides.sum(), abs=0.05)
    np.testing.assert_allclose(posterior["twice"], 2 * posterior["x"])
    assert result.summary().loc["m[0, 1]", "mean"] == pytest.approx(10, abs=0.02)
    best = sample_stan(tmp_path / "own.stan", {"y": 2}, "map", cores=1)
    assert best.tree["posterior"]["x"].item() == pytest.approx(200.25 / 101, abs=1e-3)


def test_a_bridgestan_model_is_sampled():
    model = stanli.bridgestan_model(
        stan_code="parameters { real<lower=0> x; } model { x ~ lognormal(1, 2); }"
    )
    result = sample_stan(model, sampler="rwmh", chains=32, warmup=100, draws=150, cores=1)
    assert_normal(np.log(result.tree["posterior"]["x"].to_numpy()), 1, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("missing.stan",), "Check the path"),
        ((3,), "a .stan file"),
        (("a.stan", None, "sft1"), "one of rwmh, sgld, pt"),
    ],
)
def test_a_program_that_cannot_be_sampled_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        sample_stan(*arguments)
