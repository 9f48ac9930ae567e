"""The models that the samplers' benchmarks share, and their tables."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import odeint

import bnode_stan

HERE = Path(__file__).parent
LYNX_PARAMETERS = ["a", "b", "c", "d", "u0", "v0", "su", "sv"]


def lynx_hare(data: Path, **keys):
    """posteriordb's hudson_lynx_hare-lotka_volterra."""
    rate, coupling = "normal(1, 0.5, lower=0)", "normal(0.05, 0.05, lower=0)"
    priors = [rate, coupling, rate, coupling, *["lognormal(log(10), 1)"] * 2, *["lognormal(-1, 1)"] * 2]
    model = bnode_stan.Model(
        parameters=dict(zip(LYNX_PARAMETERS, priors, strict=True)),
        initial={"u": "u0", "v": "v0"},
        equations={"u": "(a - b * v) * u", "v": "(d * u - c) * v"},
        observe={"hare": "lognormal(log(u), su)", "lynx": "lognormal(log(v), sv)"},
        **keys,
    )
    return model, bnode_stan.read_table(data / "classic" / "hudson_bay_lynx_hare.csv")


def _simulated(field, start, times, noise, columns):
    path = odeint(lambda x, _: field(*x), start, times, rtol=1e-9, atol=1e-9)
    seen = path + noise * np.random.default_rng(0).normal(size=path.T.shape).T
    return pd.DataFrame(seen, columns=columns).assign(time=times)


def _nerve():
    def field(v, r):
        return 3 * (v - v**3 / 3 + r), -(v - 0.2 + 0.2 * r) / 3

    return _simulated(field, [-1, 1], np.linspace(0, 20, 401), np.array([0.5, 0.4]), ["V", "R"])


def two_modes(prior="uniform(-15, 15)", **keys):
    model = bnode_stan.Model(
        parameters={"c": prior},
        initial={"V": -1, "R": 1},
        equations={"V": "abs(c) * (V - V**3 / 3 + R)", "R": "-(V - 0.2 + 0.2 * R) / abs(c)"},
        observe={"V": "normal(V, 0.5)", "R": "normal(R, 0.4)"},
        **keys,
    )
    return model, _nerve()


def voltage_only():
    priors = {"a": "normal(0, 0.4)", "b": "normal(0, 0.4)", "c": "chi_square(2)", "sd": "lognormal(0, 1)"}
    model = bnode_stan.Model(
        parameters=priors | {"V0": "normal(0, 2)", "R0": "normal(0, 2)"},
        initial={"V": "V0", "R": "R0"},
        equations={"V": "c * (V - V**3 / 3 + R)", "R": "-(V - a + b * R) / c"},
        observe={"V": "normal(V, sd)"},
    )
    return model, _nerve()


def predator_prey_network(**keys):
    """A 2-50-2 network, and 70 noisy points of a Lotka-Volterra cycle."""
    frame = _simulated(
        lambda x, y: (1.5 * x - x * y, x * y - 3 * y), [1, 1], np.arange(71) / 10, 0.1, ["x1", "x2"]
    )
    given = {"hidden": [50], "constraint": "positive", "initial": [1, 1], "noise": 0.1, "t0": 0}
    return bnode_stan.neural_ode(["x1", "x2"], **given, **keys), frame[1:]


def timed_fit(case, sampler, **settings):
    """A fit on one core, and its CPU and wall seconds."""
    cpu, wall = time.process_time(), time.perf_counter()
    fit = bnode_stan.fit(*case, sampler, cores=1, progress=False, **settings)
    return fit, {"cpu_s": time.process_time() - cpu, "wall_s": time.perf_counter() - wall}


def record(name, key, row):
    """Put a row in tempering_<name>.csv, in place of any that has the same values under `key`."""
    file, table = HERE / f"tempering_{name}.csv", pd.DataFrame([row])
    if file.exists():
        table = pd.concat([pd.read_csv(file), table]).drop_duplicates(key, keep="last")
    table.to_csv(file, index=False, float_format="%.5g")
    print(*(f"{k}={x:.4g}" if isinstance(x, float) else f"{k}={x}" for k, x in row.items()), flush=True)
