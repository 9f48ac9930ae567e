"""Backtest the built-in epidemic model on real weekly and daily counts."""

from pathlib import Path

import pandas as pd

import bnode_stan as bnode
from analyses.problems import from_first_case, weekly_counts
from analyses.studies import SHORT, Study

STATES = {"06": "California", "13": "Georgia", "27": "Minnesota", "49": "Utah"}


def data_sets(folder: Path) -> dict[str, tuple[pd.DataFrame, int]]:
    """Each table, and how many origins it gets."""
    mexico = bnode.read_table(folder / "classic" / "mexico_covid19_jhu.csv").set_index("time")
    ebola = bnode.read_table(folder / "classic" / "ebola_sierra_leone_2014_daily.csv").set_index("time")
    flu = bnode.read_table(
        folder / "flusight" / "target-hospital-admissions.csv", value="value", by="location"
    )
    flu = flu[flu["series"].isin(list(STATES))].rename(columns={"value": "cases"})
    return {
        "Mexico, weekly cases": (weekly_counts(mexico["new_cases"]), 16),
        "Mexico, weekly deaths": (weekly_counts(mexico["new_deaths"]), 16),
        "Ebola, weekly cases": (weekly_counts(ebola["confirmed"]), 16),
        "Influenza, weekly admissions in four states": (flu.assign(cases=flu["cases"].round()), 8),
        "Mexico, daily cases in 2020-21": (
            from_first_case(mexico["new_cases"][:"2021-06-01"].clip(lower=0)),
            4,
        ),
        "Ebola, daily cases": (from_first_case(ebola["confirmed"]), 4),
    }


if __name__ == "__main__":
    study, rows = Study.from_arguments(__file__, __doc__, needs_data=True), []
    names = {
        "rel_log_wis": "Relative WIS, log scale",
        "rel_wis": "Count scale",
        "cov50": "50% coverage",
        "cov95": "95% coverage",
    }
    for name, (frame, origins) in data_sets(study.data).items():
        result = bnode.backtest(
            bnode.epidemic("cases"),
            frame,
            14 if "daily" in name else 4,
            origins=1 if study.quick else origins,
            apart="series" in frame,
            cores=study.cores,
            checkpoints=study.out / ".checkpoints",
            **(SHORT | {"max_depth": 3} if study.quick else {}),
        )
        rounds = len(result.forecasts.filter(["origin", "series"]).drop_duplicates())
        scores = result.scores.summary().iloc[0][list(names)].astype(float).round(2).rename(names)
        rows.append({"Data": name, "Rounds": rounds, "Unconverged": len(result.unconverged), **scores})
    study.results({"Results": pd.DataFrame(rows)})
