"""R_t on simulations, nowcasts on German revisions, and deaths forecast with the help of cases."""

from pathlib import Path

import pandas as pd

from analyses.hubs.train import EARLY
from analyses.nowcasts import renewal, revisions, signals
from analyses.studies import Study

HELD_OUT = Path("analyses/pretraining/.checkpoints/held_out.nc")


def rates(study: Study) -> pd.DataFrame:
    seeds = range(100, 101 if study.quick else 106)
    tasks = [
        (course, delay, seed) for course in renewal.COURSES for delay in renewal.DELAYS for seed in seeds
    ]
    rows = pd.DataFrame(study.each(renewal.scored, tasks)).groupby(["R_t", "Delay"])
    return (
        rows.mean().assign(Converged=rows["Converged"].sum().astype(str) + f" of {len(seeds)}").reset_index()
    )


def late_reports(study: Study) -> dict[str, pd.DataFrame]:
    tasks = [
        (study.data, source, day, EARLY)
        for source in revisions.SOURCES
        for day in revisions.dates(source, 40)
    ]
    rows = pd.DataFrame(row for rows in study.each(revisions.scored, tasks) for row in rows)
    sums = rows.pivot_table(index="source", columns="what", aggfunc="sum").rename_axis("Data")
    wis, logs, covered = (sums[name] / sums["n"] for name in ("wis", "log wis", "covered"))
    nowcasts = {
        "WIS over the ladder's": wis["nowcast"] / wis["ladder"],
        "The same on logs": logs["nowcast"] / logs["ladder"],
        "95% coverage": covered["nowcast"],
        "The ladder's": covered["ladder"],
    }
    forecasts = {
        "Over ignoring the delay": logs["forecast"] / logs["ignoring"],
        "Over dropping the last values": logs["forecast"] / logs["dropping"],
        "95% coverage": covered["forecast"],
    }
    tables = {"Nowcasts": nowcasts, "Forecasts from vintages, by WIS on logs": forecasts}
    return {name: pd.DataFrame(columns).reset_index() for name, columns in tables.items()}


def deaths(study: Study) -> pd.DataFrame:
    results = study.each(signals.scored, [(*task, HELD_OUT) for task in signals.tables(study.data, 150)])
    means = pd.concat(map(pd.DataFrame, results)).groupby("Weeks ahead").mean()
    means.loc["1 to 4"] = means.mean()
    return (means["with cases"] / means["alone"]).rename("WIS on logs, with cases over without").reset_index()


if __name__ == "__main__":
    study = Study.from_arguments(__file__, __doc__, needs_data=True)
    tables = {"R_t: coverage and mean absolute errors": rates(study)}
    if not study.quick:
        tables |= late_reports(study) | {"Deaths": deaths(study)}
    study.results(tables)
