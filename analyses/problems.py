"""The true systems that several analyses simulate, and how they prepare real counts."""

from typing import Any

import pandas as pd

import bnode_stan as bnode

LOTKA_VOLTERRA = bnode.Model(
    t0=0, initial={"x1": 1, "x2": 1}, equations={"x1": "1.5 * x1 - x1 * x2", "x2": "x1 * x2 - 3 * x2"}
)
SEIR_START = {"S": 0.9, "E": 0.02, "I": 0.07, "R": 0.01}
SEIR = bnode.Model(
    t0=0, initial=SEIR_START, flows={"S -> E": "0.25 * S * I", "E -> I": "E / 50", "I -> R": "I / 45"}
)
SEIR_NOISE = 1e-5**0.5


def seir_network(constraint: str, **keys: Any) -> bnode.Model:
    """The 4-12-5-4 network of García Valadez's thesis."""
    given = {
        "hidden": [12, 5],
        "activation": "sigmoid",
        "initial": list(SEIR_START.values()),
        "noise": SEIR_NOISE,
    }
    return bnode.neural_ode(list(SEIR_START), constraint=constraint, t0=0, **(given | keys))


def from_first_case(counts: pd.Series) -> pd.DataFrame:
    return counts[counts.cumsum() > 0].rename("cases").rename_axis("time").reset_index()


def weekly_counts(daily: pd.Series) -> pd.DataFrame:
    """Whole weeks that end on Saturday, from the first case on."""
    return from_first_case(daily.resample("W-SAT").sum().iloc[1:-1].clip(lower=0))
