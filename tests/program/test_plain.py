"""The plain export has the tuned program's posterior, and can be read and given new data."""

import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from models import bound, decay, decay_data, lynx_hare, presets, school, shares, shares_model, weekly_wave
from random_groups import RandomModel
from scipy import stats

import bnode_stan as bnode
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import InProcess
from bnode_stan.problem.bind import covariate_roles
from bnode_stan.program.fit import fit_program
from bnode_stan.program.plain.names import Names
from bnode_stan.program.plain.program import plain_program, plain_values
from bnode_stan.program.variables import ParameterLayout
from bnode_stan.reading.read_table import read_table

EXAMPLES = Path(__file__).parents[2] / "examples"
SIR = bnode.Model.from_toml(EXAMPLES / "sir.toml")
COUNTED = {"in_bed": "neg_binomial(2 * incidence(S, I), phi)"}


def two(frame, column):
    return pd.concat(
        [frame.assign(series="a"), frame.assign(series='b "\n', **{column: frame[column] + 2})[1:]]
    )


def holes(frame, column):
    cells = frame[column].astype(str).tolist()
    return frame.assign(**{column: [cells[0], "<9", "", *cells[3:]]})


def daily():
    frame = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=26)})
    return frame.assign(cases=np.random.default_rng(0).poisson(np.geomspace(3, 60, 26)))


CASES = presets() | {
    "sir": (SIR, school()),
    "two columns": lynx_hare(),
    "new cases": (SIR.replace(observe=COUNTED), school()),
    "incidence with a gap": (
        SIR.replace(observe=COUNTED),
        two(holes(school(), "in_bed").assign(x=0), "x").drop(columns="x"),
    ),
    "delays and windows": (
        SIR.replace(
            observe={
                "in_bed": "poisson(2 * delayed(incidence(S, I), 1 / gamma, 1.5, 4) + average(incidence(I), 7))",
                "level": "normal(average(I) + delayed(R, 2, 1), 30)",
            },
            process_noise=0.1,
        ),
        school(5).assign(level=40),
    ),
    "stiff and tempered": (SIR.replace(solver="bdf", temperature=3), holes(school(), "in_bed")),
    "network": (bnode.Model.from_toml(EXAMPLES / "school.toml"), school()),
    "weekdays": (bnode.epidemic(), daily()),
    "pooled epidemic": (bnode.epidemic(population=1e5), two(weekly_wave(6), "cases")),
    "pooled segments": (
        shares_model("none", hidden=[2, 2], activation="softplus", prior="laplace"),
        two(shares(6), "a"),
    ),
    "raw weights": (
        shares_model("none", process_noise=False, scaled=False, activation="relu", prior="p_norm", p=1.5),
        shares(4),
    ),
    "censored": (decay(), holes(decay_data(), "y")),
    "replicates": (decay(), pd.concat([decay_data(), decay_data().assign(y=[9, 6, 4, 2])])),
    "bounds by series": (
        decay(
            parameters={
                "k": "loguniform(0.1, 2)",
                "y0": "laplace(first(y), 1, lower=first(y) / 2)",
                "sd": "flat(lower=0)",
            },
            initial={"y": "y0"},
            observe={"y": "student_t(4, y, sd)"},
        ),
        two(decay_data(), "y"),
    ),
    "stages, events and covariates": (
        SIR.replace(
            covariates=["open", "tests"],
            stages={"I": 2},
            derived={"force": "beta * open * I / N", "tested": "2 * tests"},
            flows={"S -> I": "force * S", "I -> R": "gamma * I", "S -> R": "0.5"},
            events=[
                {"at": [-1, 2.5, 10], "set": {"S": "0.9 * S", "R": "R + 0.1 * S"}},
                {"at": 4, "set": {"I": "I + tests + t"}},
            ],
            observe=COUNTED
            | {"positive": "binomial(tested, I / N)", "again": "beta_binomial(tests, I / N + 0.01, phi + 1)"},
            process_noise=0.1,
        ),
        two(
            school().assign(
                open=[1] * 4 + [0.6] * 5, tests=np.arange(20, 29), positive=3, again=[1, None, 2] * 3
            ),
            "tests",
        ),
    ),
    "events on segments": (
        decay(process_noise=True, events=[{"at": [1, 1.5, 4], "set": {"y": "y + 1"}}]),
        decay_data(),
    ),
    "months": (
        bnode.Model(
            covariates=["u"],
            parameters={"k": "lognormal(0, 0.2)"},
            initial={"y": "u"},
            flows={"-> y": "k * u"},
            observe={"n": "poisson(u * incidence(y))"},
        ),
        pd.DataFrame(
            {
                "time": pd.date_range("2024-01-01", periods=5, freq="MS"),
                "n": [30, 99, 260, 110, 41],
                "u": [1, 2, 3, 2, 1],
            }
        ),
    ),
    "a pulse": (decay(equations={"y": "100 * exp(-((t - 1.4) / 0.003)**2) - k * y"}), decay_data()),
}


def with_groups(seed):
    random = RandomModel(seed)
    model = random.model().replace(stages={"I": 2} if seed < 2 else {})
    model = model.replace(parameters=dict.fromkeys(model.parameters, "lognormal(0, 0.2)"))
    model = bnode.Model(
        **tomllib.loads(model.to_toml().replace("t / 50", "0.1"))
    )  # which is quicker to solve
    frame = random.table("cases", dict.fromkeys([1.0, 2.0, 3.0, 4.0], 3 * random.values["p1"]))
    wide = read_table(random.covariates(), **covariate_roles(model.system))
    return model, pd.concat([wide[:1], frame.merge(wide, "left")[: -1 if random.shapes["cases"] else None]])


AGES = bnode.Model(
    groups={"age": ["child", "adult", "old"], "strain": 2},
    constants={"N[age]": [200, 500, 100], "C[age, age]": [[3, 1, 0], [1, 2, 1], [0.5, 1, 1]]},
    parameters={
        "beta": "lognormal(-1, 0.2)",
        "rho[age]": "lognormal(log(beta), 0.2)",
        "I0[strain, age]": "loguniform(1, N / 10 + first(cases))",
        "phi[age]": "gamma(20, 1)",
    },
    networks={
        "own[age]": {"inputs": ["S / N", "t"], "hidden": [2]},
        "all": {"inputs": ["S"], "hidden": [2], "outputs": "strain"},
    },
    derived={"force": "beta * exp(own + all) * (C @ (I / N))"},
    initial={"S[age]": "N - total(I0, strain)", "I[age, strain]": "I0"},
    flows={"S -> I": "force * S", "I ->": "I / 3"},
    observe={
        "cases[age]": "neg_binomial(rho * total(incidence(S, I), strain), phi)",
        "typed[age, strain]": "multinomial(I)",
        "sampled[strain]": "dirichlet_multinomial(total(I, age), 30 * beta)",
        "positive[age]": "binomial(N / 10, 1 - S / N)",
    },
)
CELLS = {
    cell: np.random.default_rng(n).integers(1, 9, 4).astype(float)
    for n, cell in enumerate(AGES.system.observations)
}
CASES |= {f"random groups {seed}": with_groups(seed) for seed in range(3)}
CASES["ages and strains"] = AGES, two(pd.DataFrame({"time": [1, 2, 3, 4]} | CELLS), "cases[old]")


def engines(model, frame, horizon=2):
    problem, position = bound(
        model, frame, plain=True, method="bdf" if model.solver == "bdf" else "rk45", tolerance=1e-9
    )
    tuned = InProcess(fit_program(problem, generate=True, horizon=horizon))
    return problem, position, tuned, InProcess(plain_program(problem, horizon))


@pytest.mark.parametrize("case", CASES)
def test_the_plain_program_has_the_tuned_ones_density_and_paths(case):
    problem, position, tuned, plain = engines(*CASES[case])
    system = problem.system.grouped
    names, of = Names(system), ParameterLayout(problem).symbols.of
    gaps, densities = [], []
    for point in position + 0.1 * np.random.default_rng(1).normal(size=(3, len(position))):
        same = plain.unconstrain(plain_values(problem, tuned.constrain(point)))
        densities.append(tuned.log_density(point))
        gaps.append(densities[-1] - plain.log_density_gradient(same)[0])
    assert np.ptp(densities) > 1e-2
    assert np.ptp(gaps) < 1e-6 * max(np.ptp(densities), 10)
    ours, theirs = plain.generate(same, 1), tuned.generate(point, 1)
    assert ours["log_lik"].sum() == pytest.approx(theirs["log_lik"].sum(), rel=1e-6)
    for column in system.observations:
        means = ours[names.column(column, "mean")]
        means = means.reshape(problem.data.n_series, len(problem.data.points.numbers) + 2, -1)
        np.testing.assert_allclose(means[:, :-2].ravel(), theirs[of("mean", column)], rtol=1e-5, atol=1e-7)
        assert np.isfinite(ours[names.column(column, "rep")]).all()
        if not system.noise:
            np.testing.assert_allclose(means[:, -2:].ravel(), theirs[of("trend", column)], rtol=1e-5)


@pytest.mark.parametrize("case", ["open", "none"])
def test_the_plain_forecast_draws_the_same_process_noise(case):
    problem, position, tuned, plain = engines(*CASES[case])
    column = next(iter(problem.system.observations))
    same = plain.unconstrain(plain_values(problem, tuned.constrain(position)))
    ours = plain.generate(np.tile(same, (1000, 1)), 1)[f"{column}_mean"][:, -1]
    theirs = tuned.generate(np.tile(position, (1000, 1)), 2)[f"expected_{column}"][:, -1]
    assert stats.ks_2samp(ours, theirs).pvalue > 0.001


def test_a_model_may_use_any_name_that_stan_or_the_program_does():
    cases = (
        "sir",
        "stages, events and covariates",
        "pooled segments",
        "months",
        "a pulse",
        "delays and windows",
        "stiff and tempered",
    )
    code = "".join(engines(*CASES[case])[3].program.code for case in cases)
    words = set(re.findall(r"[A-Za-z]\w*", re.sub(r"//.*", "", code))) | {"β", "Λ", "größe", "x_rng", "a__"}
    model, frame = CASES["stages, events and covariates"]
    words = sorted(
        words
        - {"t", "time", "series", "S", "I", "R", "N", *model.parameters, *model.covariates, *model.derived}
    )
    parts = [" + ".join(words[i : i + 20]) for i in range(0, len(words), 20)]
    leak = " + ".join(f"({part})" for part in parts)
    model = model.replace(
        constants=model.constants | dict.fromkeys(words, 1e-3), flows=model.flows | {"S -> R": leak}
    )
    problem, position, tuned, plain = engines(model, frame)
    same = plain.unconstrain(plain_values(problem, tuned.constrain(position)))
    assert plain.generate(same, 1)["log_lik"].sum() == pytest.approx(
        tuned.generate(position, 1)["log_lik"].sum()
    )
    assert "real Lambda;" in plain.program.code


def test_the_plain_sir_is_short_and_runs_on_new_data(tmp_path):
    bnode.export(SIR, school(6), tmp_path, horizon=3, plain=True)
    code = (tmp_path / "model.stan").read_text()
    assert len(code.splitlines()) <= 100
    assert "real S_to_I = beta * S * I / N;" in code
    data, inits = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ("data", "inits"))
    new = {
        "t0": 0,
        "n_times": 9,
        "times": range(9),
        "in_bed": school()["in_bed"],
        "n_future": 1,
        "future_times": [9],
        "N": 763,
    }
    assert set(data) == set(new)
    plain, tuned = (
        InProcess(StanProgram(code, {name: np.array(x) for name, x in new.items()})),
        engines(SIR, school())[2],
    )
    theirs = tuned.generate(
        tuned.unconstrain({f"p_{name}": x for name, x in inits.items()} | {"tempering_power": []}), 1
    )
    np.testing.assert_allclose(
        plain.generate(plain.unconstrain(inits), 1)["log_lik"], theirs["log_lik"], rtol=1e-4
    )


def test_the_tuned_export_names_the_cells_of_its_states():
    model, frame = CASES["ages and strains"]
    engine = InProcess(StanProgram(model.stan_code(frame), model.stan_data(frame, 1)))
    drawn = engine.generate(bound(model, frame)[1], 1)
    np.testing.assert_array_equal(drawn["path_I"], drawn["states"][3:9])
    np.testing.assert_array_equal(drawn["ahead_force"], drawn["future_states"][9:])
