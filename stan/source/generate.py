"""Write the programs in stan/ from these templates, the package's Stan library and its presets, with example data."""

import json
import math
import textwrap
from pathlib import Path
from string import Template
from typing import Any, get_args

import numpy as np
import pandas as pd

import bnode_stan as bnode
from bnode_stan.model import presets
from bnode_stan.model.expressions import evaluate
from bnode_stan.model.process_noise import NOISE_STEP, STATE_NOISE
from bnode_stan.model.schema import Activation, Constraint, Layers
from bnode_stan.model.system import PACE
from bnode_stan.problem.bind import bind
from bnode_stan.problem.parameterisation import LEAST_PINNING_COUNT
from bnode_stan.problem.problem import Problem
from bnode_stan.program.library import functions_called_by
from bnode_stan.program.solvers.rk4 import STAGE_FLOOR, STEP_FLOOR

SOURCE = Path(__file__).parent
STAMP = "// Written by `make stan` in bnode_stan (BSD-3-Clause). It needs nothing but Stan 2.36 or later.\n"


def examples() -> dict[str, tuple[bnode.Model, pd.DataFrame, int]]:
    """Each program's preset, its data, and how far it forecasts."""

    def simulated(times: Any, sd: float, **keys: Any) -> pd.DataFrame:
        truth = bnode.Model(t0=0, **keys).simulate(times).set_index("time")
        return (truth + np.random.default_rng(1).normal(0, sd, truth.shape)).round(3).reset_index()

    share = simulated(
        range(1, 9), 0.05, initial={"share": 0.1}, equations={"share": "0.6 * share * (1 - share)"}
    )
    equations = {"prey": "(1.5 - predators) * prey", "predators": "(prey - 3) * predators"}
    cycle = simulated(np.arange(1, 26) / 5, 0.08, initial={"prey": 2, "predators": 1}, equations=equations)
    exact = {"hidden": [3], "constraint": "logit", "process_noise": False, "solver": "rk45"}
    school = bnode.read_table(SOURCE.parents[1] / "examples" / "school.csv")
    return {
        "neural_ode": (
            bnode.neural_ode(["share"], t0=0, initial=[0.1], noise=0.05, **exact),
            share,
            4,
        ),
        "neural_ode_segments": (
            bnode.neural_ode(
                list(equations), t0=0, hidden=[6], constraint="positive", scales={"noise_factor()": 1}
            ),
            cycle,
            10,
        ),
        "epidemic": (bnode.epidemic("in_bed", population=763, prevalence=True), school, 5),
    }


def problem_of(model: bnode.Model, frame: pd.DataFrame) -> Problem:
    return bind(model, frame).problem


def prior_arguments(problem: Problem, name: str) -> list[float]:
    return [float(evaluate(tree, problem.known)) for tree in problem.system.parameters[name].arguments]


def lognormal(problem: Problem, name: str) -> list[float]:
    """The median, and the sd of the log."""
    log_median, sd = prior_arguments(problem, name)
    return [math.exp(log_median), sd]


def shared_data(model: bnode.Model, layers: Layers, horizon: int) -> dict[str, Any]:
    return {
        "n_layers": len(layers.hidden),
        "hidden": layers.hidden,
        "activation": get_args(Activation).index(layers.activation) + 1,
        "prior_scale": layers.prior_scale,
        "measure_scales": 0,
        "temperature": model.temperature,
        "prior_only": 0,
        "horizon": horizon,
    }


def neural_data(model: bnode.Model, frame: pd.DataFrame, horizon: int) -> dict[str, Any]:
    problem, section = problem_of(model, frame), model.neural_ode
    system, scales, states = problem.system, problem.scales, section.states
    y = np.array([problem.data.values[state][0] for state in states]).T
    solved = [*system.states, *states[len(system.states) :]]
    values = shared_data(model, section, horizon) | {
        "n_states": len(states),
        "n_times": len(y),
        "t0": problem.data.start,
        "times": problem.data.points.numbers,
        "y": np.nan_to_num(y),
        "seen": np.isfinite(y).astype(int),
        "constraint": get_args(Constraint).index(section.constraint),
        "initial": section.initial or y[0],
        "estimate_initial": int(section.initial is None),
        "noise": [section.noise or lognormal(problem, f"{state}_noise")[0] for state in states],
        "noise_doubt": 0 if section.noise else lognormal(problem, f"{states[0]}_noise")[1],
        "given_centre": [scales[f"centre({name})"] for name in solved],
        "given_spread": [scales[f"spread({name})"] for name in solved],
        "given_rate": [scales.get(f"rate({name})", 1) for name in solved],
        "forecast_step": problem.data.clock.spacing.length,
    }
    if system.noise:
        return values | {"process_noise": float(evaluate(STATE_NOISE, {PACE.text: 1})), "n_substeps": 1}
    return values | {"ring": int(len(system.flows) == len(states))}


def epidemic_data(model: bnode.Model, frame: pd.DataFrame, horizon: int) -> dict[str, Any]:
    problem = problem_of(model, frame)
    (y,), period = next(iter(problem.data.values.values())), problem.data.clock.spacing.length
    sizes = [name for name in problem.system.parameters if name.startswith("process_noise")]
    return shared_data(model, model.networks["rates"], horizon) | {
        "n_times": len(y),
        "y": np.nan_to_num(y).astype(int),
        "seen": np.isfinite(y).astype(int),
        "period": period,
        "prevalence": int(not problem.system.counted_flows),
        "population": model.constants.get("N", 0),
        "weekdays": int(any("weekday" in name for name in problem.system.parameters)),
        "noise_periods": round(problem.scales[NOISE_STEP.text] / period),
        "n_substeps": 2,
        "R0_prior": lognormal(problem, "balance" if problem.system.counted_flows else "R0"),
        **{f"{name}_prior": lognormal(problem, name) for name in ("gamma", "phi")},
        "infection_noise_prior": lognormal(problem, sizes[0]),
        "removal_noise_prior": lognormal(problem, sizes[-1]),
        "gain": problem.scales["gains(rates)"][0],
        "given_centre": np.resize(problem.scales["centres(rates)"], 2),
        "given_spread": np.resize(problem.scales["spreads(rates)"], 2),
    }


def inits(name: str, data: dict[str, Any]) -> dict[str, Any]:
    """Values that start the path near the data. Stan draws the hidden weights itself."""
    if name == "epidemic":
        return {
            "lognormal_raw": np.zeros(5),
            "I0_raw": 0,
            "faulty": 0.02,
            "infection_raw": np.zeros(data["n_times"] - 1),
        }
    zeros = {"noise_raw": np.zeros(data["n_states"])}
    if name == "neural_ode":
        return zeros | {"last_raw": np.zeros((data["n_states"], data["hidden"][-1] + 1))}
    return zeros | {"path_raw": np.zeros((data["n_times"], data["n_states"]))}


def preset_numbers() -> dict[str, str]:
    """What the templates take from the presets."""
    days = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=14), "cases": 1})
    both = [problem_of(bnode.epidemic(population=1e12, prevalence=given), days) for given in (False, True)]

    def listed(values: Any) -> str:
        return ", ".join(f"{value:.3g}" for value in values)

    usual = {
        f"{name}_usual": "; ".join(
            dict.fromkeys(listed(lognormal(p, name)) for p in both if name in p.system.parameters)
        )
        for name in ("balance", "R0", "gamma", "phi", "process_noise_S_I", "process_noise_I_R")
    }
    incidence = both[0]
    return usual | {
        **{name: repr(incidence.system.constants[name]) for name in ("seeding", "damping")},
        "gain_usual": "; ".join(listed(p.scales["gains(rates)"][:1]) for p in both),
        "memory": listed([evaluate(incidence.system.noise.timescale / NOISE_STEP, incidence.known)]),
        "I0_sd": listed(prior_arguments(incidence, "I0")[1:]),
        "faulty_prior": listed(prior_arguments(incidence, "faulty")),
        "weekday_prior": listed(prior_arguments(incidence, "cases_weekday_sin1")),
        "first_offset": str(presets.FIRST_OFFSET),
        "peak_offset": str(presets.PEAK_OFFSET),
        "immune_days": str(presets.IMMUNE_DAYS),
        "stages": str(presets.STAGES),
        "staged_population": str(presets.STAGED_POPULATION),
        "least_pinning_count": str(LEAST_PINNING_COUNT),
        "stage_floor": STAGE_FLOOR,
        "step_floor": STEP_FLOOR,
        "state_noise": listed([evaluate(STATE_NOISE, {PACE.text: 1})]),
    }


def program(name: str) -> str:
    parts = {path.stem: path.read_text(encoding="utf-8").rstrip() for path in SOURCE.glob("*.in")}
    text, parts = parts[f"{name}.stan"], parts | preset_numbers() | {"library": "$library"}
    while (filled := Template(text).substitute(parts)) != text:
        text = filled
    return STAMP + Template(text).substitute(library=textwrap.indent(functions_called_by(text), "  ")) + "\n"


def json_text(values: dict[str, Any]) -> str:
    """A line for each name, with too few digits for another machine's rounding to show."""

    def rounded(value: Any) -> Any:
        return list(map(rounded, value)) if isinstance(value, list) else type(value)(f"{value:.6g}")

    lines = [f'  "{name}": {json.dumps(rounded(np.asarray(x).tolist()))}' for name, x in values.items()]
    return "{\n" + ",\n".join(lines) + "\n}\n"


def files() -> dict[str, str]:
    written = {}
    for name, example in examples().items():
        data = (epidemic_data if name == "epidemic" else neural_data)(*example)
        written[f"{name}.stan"] = program(name)
        written[f"{name}.data.json"] = json_text(data)
        written[f"{name}.inits.json"] = json_text(inits(name, data))
    return written


if __name__ == "__main__":
    for file, content in files().items():
        (SOURCE.parent / file).write_text(content, encoding="utf-8")
