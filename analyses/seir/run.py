"""Learn an SEIR epidemic under three constraints, from 100, 150 and 200 days."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from analyses.problems import SEIR, SEIR_NOISE, SEIR_START, seir_network
from analyses.studies import BLUE, GREEN, ORANGE, RED, SHORT, Study, band, draw_band, noisy, timed_forecast

STATES = list(SEIR_START)
COLOURS = [BLUE, ORANGE, RED, GREEN]
CONSTRAINTS = ["logit", "zero_sum", "simplex"]
DAYS = [100, 150, 200]
TIMES = np.arange(2, 301, 2)


def run(constraint: str, days: int, unobserved: list[str], options: dict[str, Any]) -> dict[str, Any]:
    truth, seen = SEIR.simulate(TIMES), days // 2
    data = noisy(truth, SEIR_NOISE, seed=1)
    model = seir_network(constraint, unobserved=unobserved)
    fit, forecast, seconds = timed_forecast(model, data[:seen], len(TIMES) - seen, **options)
    paths = np.array(
        [np.concatenate([fit.tree["posterior"][x], forecast.draws[f"{x}_state"]], axis=-1) for x in STATES]
    )
    bands, late = np.array([band(path) for path in paths]), DAYS[-1] < TIMES
    low, median, high = np.moveaxis(bands[..., late], 1, 0)
    wanted = truth[STATES].to_numpy().T[:, late]
    figures = {
        "Constraint": constraint + f", without {' and '.join(unobserved)}" * bool(unobserved),
        "Days": days,
        "CPU s": seconds,
        "Converged": forecast.diagnostics.converged,
        "R-hat": forecast.diagnostics.r_hat,
        "ESS": forecast.diagnostics.ess,
        "Band width": np.mean(high - low),
        "RMSE": np.sqrt(np.mean((median - wanted) ** 2)),
        "95% coverage": np.mean((low <= wanted) & (wanted <= high)),
        "Largest drift": np.abs(paths.sum(axis=0) - 1).max(),
        "Draws below 0": np.mean((paths < 0).any(axis=(0, -1))),
    }
    return {"figures": figures, "bands": bands, "drift": band(paths.sum(axis=0) - 1)}


def panels(results: list[dict[str, Any]], what: str) -> Figure:
    across = min(len(results), 3)
    figure = Figure(figsize=(max(4.5 * across, 8), 1 + 3 * len(results) // across), layout="constrained")
    axes = figure.subplots(len(results) // across, across, sharex=True, sharey=True, squeeze=False)
    truth = SEIR.simulate(TIMES)
    for ax, result in zip(axes.flat, results, strict=True):
        if what == "drift":
            draw_band(ax, TIMES, result["drift"], COLOURS[0], "S + E + I + R - 1")
        else:
            for state, quantiles, colour in zip(STATES, result["bands"], COLOURS, strict=True):
                draw_band(ax, TIMES, quantiles, colour, state)
                ax.plot(TIMES, truth[state], "--", color="black", linewidth=0.7)
            ax.set_ylim(-0.3, 1.3)
        ax.axvline(result["figures"]["Days"], color="grey", linestyle=":")
        ax.set_title(f"{result['figures']['Constraint']}, {result['figures']['Days']} days")
    axes[0, 0].legend(frameon=False, ncols=4)
    figure.supxlabel("Day. Medians and 95% bands; the data end at the dotted line.")
    return figure


if __name__ == "__main__":
    study = Study.from_arguments(__file__, __doc__)
    options, days = (SHORT | {"max_depth": 3}, [20]) if study.quick else ({}, DAYS)
    tasks = [(constraint, length, [], options) for constraint in CONSTRAINTS for length in days]
    *whole, partial = study.each(run, [*tasks, ("simplex", days[0], ["E", "R"], options)])
    study.results({"Results": pd.DataFrame([result["figures"] for result in (*whole, partial)])})
    study.figure("bands", panels(whole, "bands"))
    study.figure("drift", panels(whole, "drift"))
    study.figure("unobserved", panels([partial], "bands"))
