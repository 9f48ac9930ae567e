"""Run the benchmarks, on an idle machine, and write their tables into docs/performance.md."""

import argparse
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analyses.benchmarks import published, races, weekly, wide
from analyses.studies import write_results

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "performance.md"
SEEDS = (1, 2, 3)
WITH_DATA = {"swiss": published.swiss, "boehm": published.boehm, "weekly": weekly.measure}
HEADINGS = {"swiss": "The Swiss SEIR", "boehm": "Boehm's maximum likelihood", "schmid": "Schmid's waves"}
PARTS = [*races.PEERS, "textbook", "gradients", "schmid", *WITH_DATA, "commands", "fits"]
NAMES = {
    "lotka_volterra": "Lotka-Volterra",
    "seir": "SEIR",
    "van_der_pol": "Van der Pol",
    "sir": "SIR",
    "lynx_hare": "Lynx-hare",
}


def measure(part: str, quick: bool, data: Path | None) -> list[dict[str, Any]]:
    if part == "gradients":
        from analyses.benchmarks import gradients

        return [row for seed in SEEDS for row in gradients.measure(seed)]
    if part in WITH_DATA:
        if data is None:
            raise SystemExit(f"The part {part} needs --data.")
        return list(WITH_DATA[part](data))
    if part == "schmid":
        return published.schmid()
    if part in races.PEERS:
        return [row for seed in SEEDS for row in races.race(part, seed, races.PEERS[part])]
    if part == "textbook":
        return [row for name in races.FIELDS for seed in SEEDS for row in races.race(name, seed, part)]
    return wide.commands(quick, data) if part == "commands" else wide.fits(quick)


def each(values: Any, marks: Any = ()) -> str:
    shown = ["none" if np.isnan(x) else f"{x:,.0f}" if x >= 100 else f"{x:.3g}" for x in values]
    return ", ".join(mark + text for mark, text in zip_longest(marks, shown, fillvalue=""))


def by_time(name: str, ours: pd.DataFrame, first: pd.DataFrame, peer: pd.DataFrame) -> dict[str, str]:
    stopped = np.where(peer["converged"], "", "> ")
    passed = first["seconds"][first["converged"].astype(bool)].combine_first(ours["seconds"])
    return {
        "Problem": NAMES.get(name, name.capitalize()),
        "Ours, s": each(ours["seconds"], np.where(ours["converged"], "", "unconverged at ")),
        "Peer, s": each(peer["seconds"], stopped),
        "Ratio": each((peer["seconds"] / ours["seconds"]).round(1), stopped),
        "Ratio on one test": each((peer["seconds"] / passed).round(1), stopped),
        "Peer's ESS": each(peer["ess"].round()),
        "Gap": each(peer["gap"].round(2)),
    }


def by_rate(name: str, ours: pd.DataFrame, peer: pd.DataFrame) -> dict[str, str]:
    rates = [fit["ess"] / fit["seconds"] for fit in (ours, peer)]
    return {
        "Problem": name,
        "Our ESS/s": each(rates[0]),
        "Peer's ESS/s": each(rates[1]),
        "Ratio": each((rates[0] / rates[1]).round()),
        "Peer's R-hat": each(peer["r_hat"].round(1)),
        "Our RMSE": each(ours["rmse"]),
        "Peer's RMSE": each(peer["rmse"]),
    }


def race_tables(found: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    def fit(problem: str, who: str, part: str | None = None) -> pd.DataFrame:
        rows = found[part or problem].query("problem == @problem and fit == @who").set_index("seed")
        return rows.reindex(columns=["seconds", "converged", "r_hat", "ess", "gap", "rmse"])

    def timed(problems: list[str]) -> pd.DataFrame:
        return pd.DataFrame(
            [by_time(x, fit(x, "ours"), fit(x, "first_check"), fit(x, races.PEERS[x])) for x in problems]
        )

    fields, exact = races.FIELDS, fit("exact", "ours")
    against = {
        "The textbook model": fit("lotka_volterra", "textbook", "textbook"),
        "The same density in JAX": fit("exact", "neural"),
    }
    own = {
        "Our seconds": each(exact["seconds"]),
        "Our R-hat": each(exact["r_hat"]),
        "Our ESS": each(exact["ess"]),
    }
    return {
        "Default models, against NumPyro on the same density": timed([*fields, "van_der_pol", "epidemic"]),
        "Default models, against the textbook model": pd.DataFrame(
            [
                by_rate(
                    NAMES.get(x, x.capitalize()), *(fit(x, who, "textbook") for who in ("ours", "textbook"))
                )
                for x in fields
            ]
        ),
        "The exact Lotka-Volterra network": pd.DataFrame([own]),
        "The exact network, against its peers": pd.DataFrame(
            [by_rate(x, exact, peer) for x, peer in against.items()]
        ).rename(columns={"Problem": "Peer"}),
        "Mechanistic models, against CmdStan": timed(["lynx_hare", "sir"]).drop(columns="Ratio on one test"),
    }


def tables(found: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    written = race_tables(found) if {*races.PEERS, "textbook"} <= set(found) else {}
    if "gradients" in found:
        costs = found["gradients"].pivot_table("microseconds", "seed", "gradient", sort=False)
        rows = [
            (name, each(costs[name].round()), each((costs[name] / costs.iloc[:, 0]).round(1)))
            for name in costs
        ]
        written["One gradient"] = pd.DataFrame(rows, columns=["Gradient", "Microseconds", "Over ours"])
    written |= {heading: found[part] for part, heading in HEADINGS.items() if part in found}
    if "weekly" in found:
        written["The epidemic model on weekly series"] = weekly.summary(found["weekly"])
    return written | {
        name.capitalize(): found[name].round(2) for name in ("commands", "fits") if name in found
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=PARTS, help="the others keep their recorded results")
    parser.add_argument(
        "--data", type=Path, help="the folder of analyses/hubs, with corpus/ and published/ too"
    )
    parser.add_argument("--quick", action="store_true", help="a few commands and no peer, written under out/")
    parser.add_argument("--out", type=Path)
    given = parser.parse_args()
    out = given.out or (Path("out/benchmarks") if given.quick else HERE / "results")
    out.mkdir(parents=True, exist_ok=True)
    usual = [part for part in PARTS[-2 if given.quick else 0 :] if given.data or part not in WITH_DATA]
    for part in usual if given.only is None else given.only:
        table = pd.DataFrame(measure(part, given.quick, given.data))
        table.to_csv(out / f"{part}.csv", index=False, float_format="%.4g")
        print(table.to_string(index=False), flush=True)
    recorded = {part: pd.read_csv(out / f"{part}.csv") for part in PARTS if (out / f"{part}.csv").exists()}
    write_results(PAGE, PAGE if out == HERE / "results" else out / "README.md", tables(recorded))
