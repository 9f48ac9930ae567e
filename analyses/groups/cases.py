"""An SEIR model with vaccination and any number of age groups: with groups, written out, and its data."""

import numpy as np
import pandas as pd

import bnode_stan as bnode

TRUTH = {"beta": 0.5, "seed": 3.0, "rho": 0.3, "ve": 0.8, "phi": 20.0}
PRIORS = {
    "beta": "lognormal(-0.7, 0.5)",
    "seed": "lognormal(1, 1)",
    "rho": "beta(2, 4)",
    "ve": "beta(5, 2)",
    "phi": "lognormal(3, 1)",
}
ERLANG = {"E": 6, "I": 4}
PEOPLE = 62_500  # in each group
TIMES = np.arange(7.0, 141, 7)


def contacts(count: int) -> np.ndarray:
    """Most are between near ages. The largest eigenvalue is 1."""
    matrix = 1 + 6 * np.exp(-np.abs(np.subtract.outer(range(count), range(count))))
    return matrix / np.linalg.eigvalsh(matrix)[-1]


def grouped(count: int, stages: dict[str, int] | None = None) -> bnode.Model:
    return bnode.Model(
        t0=0,
        covariates=["vax"],
        groups={"age": count},
        constants={"N": PEOPLE, "C[age, age]": contacts(count)},
        parameters=PRIORS,
        stages=stages or {},
        initial={"S[age]": "N - seed", "E[age]": 0, "I[age]": "seed", "R[age]": 0, "V[age]": 0},
        flows={
            "S -> E": "beta / N * S * (C @ I)",
            "E -> I": "E / 3",
            "I -> R": "I / 4",
            "S -> V": "ve * vax * S",
        },
        observe={"cases[age]": "neg_binomial(rho * incidence(S, E), phi)"},
    )


def written_out(count: int) -> bnode.Model:
    """The same model with no groups, which reads the same table."""
    initial, flows, observe = {}, {}, {}
    for i, row in enumerate(contacts(count).tolist(), 1):
        met = " + ".join(f"{rate} * I{j}" for j, rate in enumerate(row, 1))
        initial |= {f"S{i}": "N - seed", f"E{i}": 0, f"I{i}": "seed", f"R{i}": 0, f"V{i}": 0}
        flows |= {f"S{i} -> E{i}": f"beta / N * S{i} * ({met})", f"E{i} -> I{i}": f"E{i} / 3"}
        flows |= {f"I{i} -> R{i}": f"I{i} / 4", f"S{i} -> V{i}": f"ve * vax * S{i}"}
        observe[f"cases[{i}]"] = f"neg_binomial(rho * incidence(S{i}, E{i}), phi)"
    keys = {"initial": initial, "flows": flows, "observe": observe}
    return bnode.Model(t0=0, covariates=["vax"], constants={"N": PEOPLE}, parameters=PRIORS, **keys)


def simulated(model: bnode.Model, seed: int) -> pd.DataFrame:
    """Twenty weeks of cases, with 1% of the susceptible vaccinated each day from day 56."""
    frame = pd.DataFrame({"time": TIMES, "vax": 0.01 * (TIMES >= 56)})
    columns, phi = list(model.system.observations), TRUTH["phi"]
    means = model.fix(TRUTH).simulate(TIMES, frame)[[f"{column}_mean" for column in columns]]
    counts = np.random.default_rng(seed).negative_binomial(phi, phi / (phi + means))
    return frame.join(pd.DataFrame(counts, columns=columns))
