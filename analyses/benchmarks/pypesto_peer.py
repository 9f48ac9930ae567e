"""pyPESTO's multi-start on Boehm's model: pypesto_peer.py DATA.csv STARTS. It prints its CPU seconds and each end."""

import json
import logging
import sys
import time

import antimony
import numpy as np
import pandas as pd
import pypesto
import roadrunner
from pypesto.optimize import FidesOptimizer, minimize

RATES = ["decay", "export_mixed", "export_alike", "import_mixed", "import_alike", "pairing"]
MODEL = """
signal := pairing * 1.25e-7 * exp(-decay * time)
A' = 0.45 / 1.4 * (2 * export_alike * nAA + export_mixed * nAB) - signal * A * (2 * A + B)
B' = 0.45 / 1.4 * (2 * export_alike * nBB + export_mixed * nAB) - signal * B * (2 * B + A)
AA' = signal * A * A - import_alike * AA
AB' = signal * A * B - import_mixed * AB
BB' = signal * B * B - import_alike * BB
nAA' = 1.4 / 0.45 * import_alike * AA - export_alike * nAA
nAB' = 1.4 / 0.45 * import_mixed * AB - export_mixed * nAB
nBB' = 1.4 / 0.45 * import_alike * BB - export_alike * nBB
A = 207.6 * 0.693; B = 207.6 * 0.307; AA = 0; AB = 0; BB = 0; nAA = 0; nAB = 0; nBB = 0
"""
STEP = 1e-4  # of the finite differences

began, table = time.process_time(), pd.read_csv(sys.argv[1])
seen = table[["pSTAT5A_rel", "pSTAT5B_rel", "rSTAT5A_rel"]].to_numpy().T
antimony.loadAntimonyString(MODEL + "; ".join(f"{name} = 1" for name in RATES))
solver = roadrunner.RoadRunner(antimony.getSBMLString(antimony.getMainModuleName()))
solver.integrator.relative_tolerance, solver.integrator.absolute_tolerance = 1e-8, 1e-10
solver.timeCourseSelections = ["A", "B", "AA", "AB", "BB"]
times = table["time"].tolist()


def residuals(logs):
    solver.reset()
    for name, log in zip(RATES, logs, strict=True):
        solver[name] = 10**log
    a, b, aa, ab, bb = np.array(solver.simulate(times=times)).T
    on_a, on_b = ab + 2 * 0.107 * aa, ab + 2 * 0.893 * bb
    all_a, all_b = on_a + 0.107 * a, on_b + 0.893 * b
    return 100 * np.array([on_a / all_a, on_b / all_b, all_a / (all_a + all_b)]) - seen


def objective(x):
    """The negative log likelihood, its gradient and Fisher's information."""
    sd = 10 ** x[6:, None]
    try:
        z = residuals(x[:6]) / sd
        slopes = np.array([(residuals(x[:6] + STEP * unit) / sd - z).ravel() / STEP for unit in np.eye(6)])
    except RuntimeError:
        return np.inf, np.full(9, np.nan), np.full((9, 9), np.nan)
    information = np.diag(np.full(9, 2 * len(times) * np.log(10) ** 2))
    information[:6, :6] = slopes @ slopes.T
    gradient = np.append(slopes @ z.ravel(), np.log(10) * (1 - z**2).sum(axis=1))
    return np.sum(z**2 / 2 + np.log(sd * np.sqrt(2 * np.pi))), gradient, information


np.random.seed(1)  # pyPESTO draws its starts from NumPy's own generator
problem = pypesto.Problem(pypesto.Objective(objective, grad=True, hess=True), np.full(9, -5), np.full(9, 5))
optimiser = FidesOptimizer(hessian_update=None, options={"maxiter": 200}, verbose=logging.ERROR)
result = minimize(problem, optimiser, n_starts=int(sys.argv[2]), progress_bar=False)
print(json.dumps([time.process_time() - began, [-value for value in result.optimize_result.fval]]))
