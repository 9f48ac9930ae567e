"""The benchmarks' problems. Each seed has its own data, except for the two real data sets."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import bnode_stan as bnode
from analyses.problems import LOTKA_VOLTERRA, SEIR, SEIR_NOISE, seir_network
from analyses.studies import noisy

EXAMPLES = Path(__file__).parents[2] / "examples"
BRUSSELATOR = bnode.Model(
    t0=0, initial={"u": 1, "v": 1}, equations={"u": "1 + u * u * v - 3.5 * u", "v": "2.5 * u - u * u * v"}
)

# No default was tuned on this one.
VAN_DER_POL = bnode.Model(t0=0, initial={"x": 0.5, "v": 0}, equations={"x": "v", "v": "(1 - x * x) * v - x"})


@dataclass(frozen=True)
class Case:
    model: bnode.Model
    data: pd.DataFrame
    horizon: int
    held_out: bool = True

    @property
    def seen(self) -> pd.DataFrame:
        return self.data[: -self.horizon] if self.held_out else self.data


def case(name: str, seed: int) -> Case:
    if name in ("lotka_volterra", "exact"):
        keys = {"hidden": [50], "constraint": "positive", "initial": [1, 1], "noise": 0.1, "t0": 0}
        model = bnode.neural_ode(["x1", "x2"], process_noise=name != "exact", **keys)
        return Case(model, noisy(LOTKA_VOLTERRA.simulate(np.arange(1, 141) / 10), 0.1, seed), 70)
    if name == "seir":
        return Case(seir_network("logit"), noisy(SEIR.simulate(np.arange(2, 201, 2)), SEIR_NOISE, seed), 50)
    if name == "brusselator":
        model = bnode.neural_ode(["u", "v"], hidden=[32], initial=[1, 1], noise=0.08, t0=0)
        return Case(model, noisy(BRUSSELATOR.simulate(np.arange(1, 121) / 5), 0.08, seed), 40)
    if name == "van_der_pol":
        model = bnode.neural_ode(["x", "v"], hidden=[24], initial=[0.5, 0], noise=0.15, t0=0)
        return Case(model, noisy(VAN_DER_POL.simulate(np.arange(1, 91) / 4), 0.15, seed), 30)
    if name == "epidemic":
        week = np.arange(44)
        mean = 30 + 900 * np.exp(-(((week - 12) / 5) ** 2)) + 2500 * np.exp(-(((week - 35) / 6) ** 2))
        cases = np.random.default_rng(seed).negative_binomial(50, 50 / (50 + mean))
        return Case(
            bnode.epidemic("cases"),
            pd.DataFrame({"time": pd.date_range("2024-01-06", periods=44, freq="7D"), "cases": cases}),
            4,
        )
    table = {"lynx_hare": "lynx_hare.csv", "sir": "school.csv"}[name]
    return Case(
        bnode.Model.from_toml(EXAMPLES / f"{name}.toml"),
        bnode.read_table(EXAMPLES / table),
        4,
        held_out=False,
    )
