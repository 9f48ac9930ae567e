"""A mechanistic model, a hybrid and a pure neural ODE on three real outbreaks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

import bnode_stan as bnode
from analyses.problems import weekly_counts
from analyses.studies import BLUE, GREEN, ORANGE, SHORT, Study, draw_band, timed_forecast

MODELS = {"mechanistic": GREEN, "hybrid": BLUE, "neural": ORANGE}
HORIZON = 4
BAND = [0.025, 0.5, 0.975]


@dataclass(frozen=True)
class Outbreak:
    """`lengths` are how many rows each fit sees. `reachable` is a prior for how many people could ever be counted."""

    name: str
    file: str
    column: str
    lengths: tuple[int, ...]
    days_ill: float
    population: float
    reachable: str | None = None

    @property
    def prevalence(self) -> bool:
        return self.column == "in_bed"

    def read(self, folder: Path) -> pd.DataFrame:
        counts = bnode.read_table(folder / "classic" / self.file, value=self.column).set_index("time")[
            self.column
        ]
        return counts.rename("cases").reset_index() if self.prevalence else weekly_counts(counts)


OUTBREAKS = [
    Outbreak("Boarding school", "influenza_boarding_school_1978.csv", "in_bed", (6, 8, 10), 2.5, 763),
    Outbreak(
        "Ebola",
        "ebola_sierra_leone_2014_daily.csv",
        "confirmed",
        (16, 26, 36),
        12,
        7.1e6,
        "lognormal(log(3e4), 1.5)",
    ),
    Outbreak(
        "COVID-19",
        "mexico_covid19_jhu.csv",
        "new_cases",
        (14, 22, 30),
        7,
        1.278e8,
        "lognormal(log(3e6), 1.5)",
    ),
]


def model_for(outbreak: Outbreak, kind: str) -> bnode.Model:
    if kind == "neural":
        return bnode.neural_ode(["log_cases"], hidden_states=1)
    sir = bnode.Model(
        parameters={
            "R0": "lognormal(log(2), 0.5)",
            "gamma": f"lognormal(-log({outbreak.days_ill}), 0.3)",
            "I0": "lognormal(log(first(cases)), 1.5)",
            "phi": "lognormal(log(20), 1)",
            "N": outbreak.reachable or outbreak.population,
        },
        derived={"transmission": "R0 * gamma", "removal": "gamma"},
        initial={"S": "N", "I": "I0"},
        flows={"S -> I": "transmission * S * I / N", "I ->": "removal * I"},
        observe={"cases": f"neg_binomial({'I' if outbreak.prevalence else 'incidence(S, I)'}, phi)"},
    )
    if kind == "mechanistic":
        return sir
    removal = "gamma * exp(rates[1])" if outbreak.prevalence else "gamma"
    inputs = ["log(I + 1)", *["S / N"] * outbreak.prevalence]
    return sir.fix({"N": outbreak.population}).replace(
        networks={"rates": {"inputs": inputs, "hidden": [4], "outputs": 1 + outbreak.prevalence}},
        scales={"gains(rates)": 0.3},
        derived={"transmission": "R0 * gamma * exp(rates[0])", "removal": removal},
    )


def run(folder: Path, outbreak: Outbreak, kind: str, length: int, options: dict[str, Any]) -> dict[str, Any]:
    data = outbreak.read(folder)
    seen = data[:length].assign(log_cases=np.log1p(data["cases"][:length]))
    fit, forecast, seconds = timed_forecast(model_for(outbreak, kind), seen, HORIZON, **options)
    table = forecast.quantiles().assign(variable="cases")
    if kind == "neural":
        table["value"] = np.expm1(table["value"].clip(0, 50))
        rates = {"Growth a day": "change(log_cases)"}
    else:
        rates = {
            "Transmission a day": "flow(S, I) * N / (S * I)",
            "Removal a day": 'flow(I, "") / I',
            "Growth a day": "change(I) / I",
        }
    scores = bnode.score(table, data).tasks[["wis", "log_wis", "cov95"]].mean()
    figures = {"WIS": scores["wis"], "Log WIS": scores["log_wis"], "95% coverage": scores["cov95"]}
    return {
        "row": {
            "Outbreak": outbreak.name,
            "Model": kind,
            **figures,
            "Converged": forecast.diagnostics.converged,
            "CPU s": seconds,
        },
        "curves": pd.concat([table[table["quantile"].isin(BAND)], bnode.derive(fit, rates).quantiles(BAND)]),
    }


def draw(ax: Any, result: dict[str, Any], variable: str, label: str | None) -> None:
    rows = result["curves"][result["curves"]["variable"] == variable].pivot(
        index="time", columns="quantile", values="value"
    )
    if len(rows):
        draw_band(ax, rows.index, rows.to_numpy().T, MODELS[result["row"]["Model"]], label)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))


def figures(study: Study, done: dict[tuple[Outbreak, str, int], dict[str, Any]]) -> None:
    forecasts, rates = (Figure(figsize=(14, 9), layout="constrained") for _ in range(2))
    for outbreak, upper, lower in zip(
        OUTBREAKS, forecasts.subplots(3, 3, sharey="row"), rates.subplots(3, 3), strict=True
    ):
        lengths = sorted({length for each, _, length in done if each == outbreak})
        data = outbreak.read(study.data)[: lengths[-1] + HORIZON]
        for ax, kind in zip(upper, MODELS, strict=True):
            ax.plot(data["time"], data["cases"], "k.")
            for length in lengths:
                draw(ax, done[outbreak, kind, length], "cases", None)
            ax.set(title=f"{outbreak.name}: {kind}", ylim=(0, 2 * data["cases"].max()))
        upper[0].set_ylabel("In bed" if outbreak.prevalence else "Cases a week")
        for ax, variable in zip(lower, ("Transmission a day", "Removal a day", "Growth a day"), strict=True):
            for kind in MODELS:
                draw(ax, done[outbreak, kind, lengths[-1]], variable, kind)
            ax.set(title=outbreak.name, ylabel=variable)
        lower[-1].legend(frameon=False)
    study.figure("forecasts", forecasts)
    study.figure("rates", rates)


if __name__ == "__main__":
    study = Study.from_arguments(__file__, __doc__, needs_data=True)
    options = SHORT | {"max_depth": 3} if study.quick else {"budget": 1_000_000}
    keys = [
        (each, kind, n)
        for each in OUTBREAKS
        for kind in MODELS
        for n in each.lengths[: 1 if study.quick else None]
    ]
    done = dict(zip(keys, study.each(run, [(study.data, *key, options) for key in keys]), strict=True))
    rows = pd.DataFrame([result["row"] for result in done.values()]).groupby(
        ["Outbreak", "Model"], sort=False
    )
    counts = rows["Converged"].agg(lambda each: f"{each.sum()} of {len(each)}")
    study.results({"Results": rows.mean().assign(Converged=counts).reset_index()})
    figures(study, done)
