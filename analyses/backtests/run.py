"""Backtest the built-in epidemic model on real weekly and daily counts."""

import argparse
from pathlib import Path

import pandas as pd

import bnode_stan as bnode

STATES = {"06": "California", "13": "Georgia", "27": "Minnesota", "49": "Utah"}


def weekly(daily: pd.Series) -> pd.Series:
    return daily.resample("W-SAT").sum().iloc[1:-1].clip(lower=0)


def from_first_case(counts: pd.Series) -> pd.DataFrame:
    return counts[counts.cumsum() > 0].rename("cases").rename_axis("time").reset_index()


def data_sets(folder: Path) -> dict[str, tuple[pd.DataFrame, int]]:
    """Each table, and how many origins it gets."""
    mexico = bnode.read_table(folder / "classic" / "mexico_covid19_jhu.csv").set_index("time")
    ebola = bnode.read_table(folder / "classic" / "ebola_sierra_leone_2014_daily.csv").set_index("time")
    flu = bnode.read_table(
        folder / "flusight" / "target-hospital-admissions.csv", value="value", by="location"
    )
    flu = flu[flu["series"].isin(list(STATES))].rename(columns={"value": "cases"})
    return {
        "Mexico, weekly cases": (from_first_case(weekly(mexico["new_cases"])), 16),
        "Mexico, weekly deaths": (from_first_case(weekly(mexico["new_deaths"])), 16),
        "Ebola, weekly cases": (from_first_case(weekly(ebola["confirmed"])), 16),
        "Influenza, weekly admissions in four states": (flu.assign(cases=flu["cases"].round()), 8),
        "Mexico, daily cases in 2020-21": (
            from_first_case(mexico["new_cases"][:"2021-06-01"].clip(lower=0)),
            4,
        ),
        "Ebola, daily cases": (from_first_case(ebola["confirmed"]), 4),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds classic/ and flusight/")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent)
    parser.add_argument("--cores", type=int)
    parser.add_argument("--quick", action="store_true", help="one origin and short chains")
    given = parser.parse_args()
    short = {"chains": 1, "warmup": 20, "draws": 20, "max_depth": 4} if given.quick else {}
    rows = []
    for name, (frame, origins) in data_sets(given.data).items():
        result = bnode.backtest(
            bnode.epidemic("cases"),
            frame,
            14 if "daily" in name else 4,
            origins=1 if given.quick else origins,
            apart="series" in frame,
            cores=given.cores,
            checkpoints=given.out / ".checkpoints",
            **short,
        )
        rounds = len(result.forecasts.filter(["origin", "series"]).drop_duplicates())
        scores = result.scores.summary().iloc[0][["rel_log_wis", "rel_wis", "cov50", "cov95"]].astype(float)
        rows.append(
            {"data": name, "rounds": rounds, "unconverged": len(result.unconverged), **scores.round(3)}
        )
        print(rows[-1], flush=True)
    pd.DataFrame(rows).to_csv(given.out / "results.csv", index=False)


if __name__ == "__main__":
    main()
