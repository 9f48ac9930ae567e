"""Five samplers on a 2-50-2 neural ODE, with the settings of García Valadez's thesis and with ours."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import bnode_stan as bnode
from analyses.studies import BLUE, ORANGE, SHORT, Study, band, draw_band, mixing, noisy, timed_forecast

STATES = ["x1", "x2"]
SAMPLERS = ["rwmh", "nuts", "sgld", "pt", "adaptive-pt"]
TEMPERATURES = [0.25, 4, 16]
FIXED_LADDER = {
    "powers": [0.1**rung for rung in range(8)],
    "variance": 0.1,
    "swaps": "neighbour",
    "draws": 2500,
}
ADAPTIVE_LADDER = {"kernel": "rwmh", "rungs": 10, "swap_target": 0.24, "temperature": 1e-4}
SHORTER_ADAPTIVE = ADAPTIVE_LADDER | {"warmup": 17_500, "draws": 1750, "thin": 10}
# Left alone, these could each spend millions of evaluations.
_CUT_SHORT = {"budget": 100_000}
_SHORT_LADDER = {"chains": 2, "rungs": 8, "warmup": 200, "draws": 200, "thin": 1}
_OURS = {
    "rwmh": _CUT_SHORT,
    "nuts": {},
    "sgld": _CUT_SHORT,
    "pt": _SHORT_LADDER,
    "adaptive-pt": _SHORT_LADDER,
}


def thesis_settings(
    variance: float, nuts_draws: int, sgld: tuple[float, float, float], adaptive: dict[str, Any]
) -> dict[str, dict[str, Any]]:
    """Each sampler's settings, from what differs between the thesis's cases. `sgld` is its (a, b, γ)."""
    steps = dict(zip(("step_size", "offset", "decay"), sgld, strict=True))
    return {
        "rwmh": {"variance": variance, "warmup": 0, "draws": 2000},
        "nuts": {"target_acceptance": 0.65, "warmup": 100, "draws": nuts_draws},
        "sgld": steps | {"precondition": False, "warmup": 0, "draws": 2000, "thin": 20},
        "pt": FIXED_LADDER | {"warmup": 0},
        "adaptive-pt": adaptive,
    }


@dataclass(frozen=True)
class Case:
    """`thesis` holds each sampler's settings there, and `ours` the keys that our model adds."""

    truth: pd.DataFrame = field(repr=False)
    seen: int
    noise: float
    initial: list[float]
    thesis: dict[str, dict[str, Any]] = field(repr=False)
    ours: dict[str, Any]

    @property
    def data(self) -> pd.DataFrame:
        return noisy(self.truth, self.noise, seed=1)

    def model(self, **keys: Any) -> bnode.Model:
        return bnode.neural_ode(
            STATES, activation="sigmoid", t0=0, initial=self.initial, noise=self.noise, **keys
        )


def run(case: Case, model: bnode.Model, options: dict[str, Any]) -> dict[str, Any]:
    held, truth = case.data[case.seen :], case.truth[STATES][case.seen :].to_numpy().T
    _, forecast, seconds = timed_forecast(model, case.data[: case.seen], len(held), **options)
    trends = np.array([forecast.draws[f"{state}_trend"] for state in STATES])
    r_hat, ess = mixing(np.moveaxis(trends, -1, 1).reshape(-1, *trends.shape[1:3]))
    bands = np.array([band(forecast.draws[state]) for state in STATES])
    values = held[STATES].to_numpy().T
    with np.errstate(all="ignore"):
        misses = np.maximum(bands[:, 0] - values, 0) + np.maximum(values - bands[:, 2], 0)
        figures = {
            "CPU s": seconds,
            "Converged": forecast.diagnostics.converged,
            "R-hat": r_hat,
            "ESS": ess,
            "ESS/s": ess / seconds,
            "RMSE": float(np.sqrt(np.mean((bands[:, 1] - truth) ** 2))),
            "95% coverage": float(np.mean(misses == 0)),
            "Interval score": float(np.mean(bands[:, 2] - bands[:, 0] + 40 * misses)),
        }
    return {"figures": figures, "bands": bands}


def compare(study: Study, case: Case) -> dict[str, pd.DataFrame]:
    """Draw the figures, and return the tables."""
    hidden = [2] if study.quick else [50]
    step = float(case.truth["time"].iloc[0])
    runs: dict[tuple[str, Any], tuple[bnode.Model, dict[str, Any]]] = {}
    for prior in ("flat", "normal"):
        model = case.model(hidden=hidden, prior=prior, scaled=False, process_noise=False, step=step)
        for name in reversed(SAMPLERS):
            usual = {"sampler": name, "chains": 1, "thin": 1, "start": "prior"}
            runs[f"Thesis, {prior} prior", name] = model, usual | case.thesis[name]
    runs["Thesis, normal prior", "adaptive-pt"][1].update(SHORTER_ADAPTIVE)
    ours = case.model(hidden=hidden, **case.ours)
    runs |= {("Ours", name): (ours, {"sampler": name} | _OURS[name]) for name in SAMPLERS}
    runs["Ours, exact ODE", "nuts"] = ours.with_noise(False), {}
    runs |= {("T", value): (ours, {"temperature": value}) for value in TEMPERATURES}
    if study.quick:
        runs = {
            key: (m, o | SHORT | ({"max_depth": 3} if o.get("sampler", "nuts") == "nuts" else {}))
            for key, (m, o) in runs.items()
        }
    done = dict(zip(runs, study.each(run, [(case, *each) for each in runs.values()]), strict=True))
    done["T", 1] = done["Ours", "nuts"]

    groups = [group for group in dict.fromkeys(group for group, _ in runs) if group != "T"]
    rows = [
        {"Settings": group, "Sampler": name} | done[group, name]["figures"]
        for group in groups
        for name in SAMPLERS
        if (group, name) in done
    ]
    heated = [{"T": value} | done["T", value]["figures"] for value in sorted([1, *TEMPERATURES])]
    shown = [(group, name) for group in groups[:3] for name in SAMPLERS]
    study.figure(
        "forecasts", _forecasts(case, {f"{group}: {name}": done[group, name] for group, name in shown})
    )
    shown_heated = {f"T = {row['T']:g}": done["T", row["T"]] for row in heated}
    study.figure(
        "temperature",
        _forecasts(case, shown_heated | {"Exact ODE, T = 1": done["Ours, exact ODE", "nuts"]}),
    )
    return {"Samplers": pd.DataFrame(rows), "Temperature": pd.DataFrame(heated)}


def _forecasts(case: Case, results: dict[str, dict[str, Any]]) -> Figure:
    across, down = len(SAMPLERS), len(results) // len(SAMPLERS)
    figure = Figure(figsize=(15, 2.9 * down), layout="constrained")
    axes = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False)
    times, values = case.truth["time"], case.truth[STATES].to_numpy()
    for ax, (title, result) in zip(axes.flat, results.items(), strict=True):
        for state, quantiles, colour in zip(STATES, result["bands"], (BLUE, ORANGE), strict=True):
            ax.plot(times[: case.seen], case.data[state][: case.seen], ".", color=colour, markersize=3)
            ax.plot(times, case.truth[state], color="black", linewidth=0.7)
            draw_band(ax, times[case.seen :], quantiles, colour, state)
        ax.set(title=title, ylim=(values.min() - 0.2 * np.ptp(values), values.max() + 0.2 * np.ptp(values)))
    axes[0, 0].legend(frameon=False)
    figure.supxlabel("Time. Dots are the data, black is the truth, and bands are 95% forecasts.")
    return figure
