"""Replay seasons of CDC's three hubs with `backtest_hub`, beside their ensembles, a flat baseline and Chronos-2."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from matplotlib.dates import DateFormatter
from matplotlib.figure import Figure

import bnode_stan as bnode
from analyses.hubs.seasons import SEASONS, Season, write_clone
from analyses.studies import BLUE, Study
from bnode_stan.data.vintages import WEEK, Reports
from bnode_stan.draws.summary import LEVELS
from bnode_stan.hub.backtest import FLAT, NATION, OURS, as_truth
from bnode_stan.reading.hubverse import read_locations, read_reports

CHRONOS = "Chronos-2"


def replayed(data: Path, season: Season) -> tuple[bnode.HubBacktest, dict[str, Reports]]:
    with TemporaryDirectory() as folder:
        clone = write_clone(data, season, Path(folder))
        done = bnode.backtest_hub(clone, first=season.first, cores=1, progress=False)
        places = read_locations(clone / "auxiliary-data/locations.csv")
        weekly = [name for name in done.forecasts["target"].unique() if name.startswith("wk inc")]
        reports = {
            name: read_reports(clone / "target-data/time-series.parquet", places, name) for name in weekly
        }
    return replace(done, forecasts=done.forecasts.query("output_type == 'quantile'")), reports


def chronos_scores(baseline: pd.DataFrame, reports: Reports, file: Path) -> pd.DataFrame:
    """On the flat baseline's tasks, from the same vintages, in logs. A proportion is given to it per 10,000."""
    unit = 1 if reports.counts else 1e4
    tasks = baseline[["reference_date", "location"]].drop_duplicates()
    known = {day: reports.as_of(pd.Timestamp(day)) for day in tasks["reference_date"].unique()}
    pasts = [known[day][place] for day, place in tasks.to_numpy()]
    if not file.exists():
        np.savez(histories := file.with_suffix(".npz"), *(np.log1p(unit * past.to_numpy()) for past in pasts))
        python, peer = (
            os.environ.get("CHRONOS_PYTHON", sys.executable),
            "analyses/pretraining/chronos_peer.py",
        )
        subprocess.run([python, peer, histories, "8", file], check=True)
    rows = baseline.merge(tasks.assign(task=range(len(tasks)), last=[past.index[-1] for past in pasts]))
    steps = (pd.to_datetime(rows["target_end_date"]) - rows["last"]) // WEEK - 1
    levels = np.searchsorted(LEVELS, rows["output_type_id"].astype(float) - 1e-9)
    values = np.expm1(np.sort(np.load(file))[rows["task"], steps, levels]) / unit
    # From the first few weeks of a series it can leap to millions, which any user would cap.
    values = np.minimum(values, np.array([10 * (past.max() + 10 / unit) for past in pasts])[rows["task"]])
    truth = as_truth(reports.known(None))
    ours = rows.drop(columns=["task", "last"]).assign(model=CHRONOS, value=values.astype(float))
    return bnode.score(ours, truth, baseline=baseline, exclude=[NATION]).tasks


def season_table(
    study: Study, season: Season, done: bnode.HubBacktest, reports: dict[str, Reports]
) -> pd.DataFrame:
    tasks = [done.scores.tasks]
    for target, baseline in (
        done.baseline.query(f"model == {FLAT!r}").groupby("target") if not study.quick else ()
    ):
        file = study.out / ".checkpoints" / f"{season.name} {target}.npy"
        tasks.append(chronos_scores(baseline, reports[target], file).assign(variable=target))
    table = bnode.Scores(pd.concat(tasks, ignore_index=True)).summary("variable")
    table = table.reindex(columns=[*dict.fromkeys([*table, "rps", "log_score", "energy"])])
    return table.assign(
        Season=season.name, Target=table["variable"], cov50=100 * table["cov50"], cov95=100 * table["cov95"]
    )


def weekly_table(table: pd.DataFrame) -> pd.DataFrame:
    ours = table.query(f"model == {OURS!r} and rel_wis.notna()")
    peers = table.query(f"model != {OURS!r}")[["Season", "Target", "model", "rel_wis", "cov95"]]
    both = ours.merge(peers, "left", ["Season", "Target"], suffixes=("", " of the peer"))
    names = {"n": "Forecasts", "rel_wis": "Relative WIS", "rel_log_wis": "On logs", "cov50": "50% coverage"}
    names |= {"cov95": "95% coverage", "model of the peer": "Peer", "rel_wis of the peer": "Its relative WIS"}
    both["Ours over the peer's"] = both["rel_wis"] / both["rel_wis of the peer"]
    both["On logs"] = both.pop("rel_log_wis").where(both["Target"].str.endswith("hosp"))
    return both.rename(columns=names)[["Season", "Target", *names.values(), "Ours over the peer's"]]


def other_table(table: pd.DataFrame) -> pd.DataFrame:
    ours = table.query(f"model == {OURS!r} and rel_wis.isna() and not Target.str.contains('visits')")
    names = {"n": "Forecasts", "wis": "WIS", "cov95": "95% coverage", "rps": "RPS", "log_score": "Log score"}
    return ours.rename(columns=names | {"energy": "Energy"})[["Season", "Target", *names.values(), "Energy"]]


def national_row(season: Season, done: bnode.HubBacktest, reports: dict[str, Reports]) -> dict:
    target = next(iter(reports))
    ours, baseline = (
        rows[(rows["location"] == NATION) & (rows["target"] == target)]
        for rows in (done.forecasts, done.baseline)
    )
    truth = as_truth(reports[target].known(None))
    row = bnode.score(ours, truth, baseline=baseline).summary().iloc[0]
    coverage = {f"{level}% coverage": 100 * row[f"cov{level}"] for level in (50, 95)}
    return {"Season": season.name, "Target": target, "Relative WIS": row["rel_wis"]} | coverage


def national_figure(results: list[tuple[Season, bnode.HubBacktest, dict[str, Reports]]]) -> Figure:
    figure = Figure(figsize=(13, 7), layout="constrained")
    for ax, (season, done, reports) in zip(figure.subplots(2, 2).flat, results, strict=False):
        target = next(iter(reports))
        rows = done.forecasts.query("location == @NATION and target == @target")
        truth = reports[target].known(None)[NATION][season.first : pd.Timestamp(season.last) + 3 * WEEK]
        ax.plot(truth, "k.-", label="Final count", zorder=3)
        for day in rows["reference_date"].unique()[::4]:
            bands = rows.query("reference_date == @day", local_dict={"day": day}).pivot_table(
                "value", "target_end_date", "output_type_id"
            )
            weeks = pd.to_datetime(bands.index)
            ax.plot(weeks, bands["0.5"], color=BLUE, label="Median, with 50% and 95% intervals")
            for low, high in ("0.25", "0.75"), ("0.025", "0.975"):
                ax.fill_between(weeks, bands[low], bands[high], color=BLUE, alpha=0.2, linewidth=0)
        ax.set(title=season.name, ylabel="Weekly admissions, US", ylim=(0, 1.5 * truth.max()))
        ax.xaxis.set_major_formatter(DateFormatter("%b"))
    figure.legend(handles=figure.axes[0].lines[:2], frameon=False, loc="outside upper center", ncols=2)
    return figure


if __name__ == "__main__":
    study = Study.from_arguments(__file__, __doc__, needs_data=True)
    seasons = [Season("RSV", "rsv", "2024-01-06", "2024-01-06")] if study.quick else SEASONS
    replays = study.each(replayed, [(study.data, season) for season in seasons])
    results = [(season, *replay) for season, replay in zip(seasons, replays, strict=True)]
    table = pd.concat(season_table(study, *result) for result in results)
    verdicts = pd.Series(
        [x.state for _, done, _ in results for x in done.scores.verdicts.values()], name="Verdict"
    )
    study.figure("national", national_figure(results))
    study.results(
        {
            "The weekly targets": weekly_table(table),
            "The other outputs": other_table(table),
            "US alone": pd.DataFrame(national_row(*result) for result in results),
            "Verdicts": verdicts.value_counts().rename("Fits").reset_index(),
        }
    )
