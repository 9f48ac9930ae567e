"""Random models with groups, stages and events, against SciPy."""

import numpy as np
import pandas as pd
import pytest
from random_groups import TIMES, RandomModel
from scipy import stats

from bnode_stan.engines.cmdstan import Compiled
from bnode_stan.engines.stanli import InProcess
from bnode_stan.problem.bind import bind, covariate_roles
from bnode_stan.program.fit import fit_program
from bnode_stan.program.variables import ParameterLayout
from bnode_stan.reading.read_table import read_table

SOLVERS = ["rk4", "rk45", "bdf"]


@pytest.mark.parametrize("seed", range(9))
def test_paths_agree_with_scipy(seed):
    random = RandomModel(seed)
    model = random.model(solver=SOLVERS[seed // 3 % 3]).fix(random.by_cell("p1") | random.by_cell("p2"))
    table = model.simulate(TIMES, random.covariates()).set_index("time")
    for time, solved in random.solved().items():
        for name, values in solved.items():
            for cell, value in random.by_cell(name, values).items():
                assert table.loc[time, cell + "_mean" * (name == "cases")] == pytest.approx(value, rel=1e-4)


def check_density(seed, solver, engine):
    """Two series, each with its own p1 and p2, from a long table with some rows left out."""
    random, rng = RandomModel(seed), np.random.default_rng(seed)
    model, names = random.model(solver=solver, per_series=["p1", "p2"]), ("p1", "p2")
    truths = [{x: random.values[x] * factor for x in names} for factor in (1, 0.8)]

    def means(shift):
        solved = [
            random.solved(**{x: own[x] + shift * towards[x] for x in names})
            for own, towards in zip(truths, direction, strict=True)
        ]
        tables = [random.table("cases", {t: x["cases"] for t, x in one.items()}) for one in solved]
        return pd.concat(tables, keys=["a", "b"], names=["series"]).reset_index(0).reset_index(drop=True)

    def position(values):
        cells = [random.by_cell("p1", own["p1"]) | random.by_cell("p2", own["p2"]) for own in values]
        named = {cell: np.array([own[cell] for own in cells]) for cell in cells[0]}
        return InProcess(program).unconstrain(
            ParameterLayout(problem).stan_values(named) | {"tempering_power": []}
        )

    direction = [{x: rng.normal(size=own[x].shape) for x in names} for own in truths]
    table = means(0)
    kept = (rng.random(len(table)) < 0.8) | table["time"].isin([1, 2, 6])
    counts = table["cases"] + rng.normal(0, 2, len(table))
    wide = read_table(random.covariates(), **covariate_roles(model.system))
    frame = table.assign(cases=counts.where(kept)).merge(wide, "left")
    frame = pd.concat([*(wide[:1].assign(series=name) for name in "ab"), frame])
    problem = bind(model, frame).problem.stepped(step=0.1, tolerance=1e-10)
    program = fit_program(problem)

    def expected(table):
        return stats.norm(table["cases"], 2).logpdf(counts)[kept].sum()

    value, gradient = engine(program).log_density_gradient(position(truths))
    assert value == pytest.approx(expected(table), abs=1e-4)
    slope = (expected(means(1e-4)) - expected(means(-1e-4))) / 2e-4
    assert gradient @ position(direction) == pytest.approx(slope, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("seed", range(10, 16))
def test_the_density_and_its_gradient_agree_with_scipy(seed):
    """The adaptive solvers take the models with one group, as their gradient is slow."""
    check_density(seed, {12: "rk45", 15: "bdf"}.get(seed, "rk4"), InProcess)


@pytest.mark.parametrize(("seed", "solver"), [(17, "rk4"), pytest.param(18, "rk45", marks=pytest.mark.long)])
def test_they_agree_on_cmdstan_too(seed, solver, monkeypatch):
    monkeypatch.setenv("O", "0")
    check_density(seed, solver, Compiled)
