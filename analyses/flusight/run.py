"""Train before each FluSight season, forecast every round from that round's vintage, and score."""

import json
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cyclopts
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from bnode_stan.data.vintages import WEEK, Reports
from bnode_stan.draws.summary import LEVELS
from bnode_stan.files import write_csv
from bnode_stan.hub.fit import HubFit, load_hub_fit
from bnode_stan.hub.rows import whole_quantiles
from bnode_stan.hub.training import train_hub
from bnode_stan.hub.trajectories import simulate_paths
from bnode_stan.plots.scores import plot_scores
from bnode_stan.reading.hubverse import read_locations, read_reports
from bnode_stan.scoring.scores import Scores, score

MODEL, ENSEMBLE, BASELINE = "Hub model", "FluSight-ensemble", "FluSight-baseline"
HORIZONS = np.arange(4)
QUANTILES = [f"q{level:g}" for level in LEVELS]


@dataclass(frozen=True)
class Variant:
    """Variants with the same `fit` share one training."""

    name: str
    fit: str
    training: dict[str, Any] = field(default_factory=dict)
    history: bool = True
    forecasting: dict[str, bool] = field(default_factory=dict)


FULL = Variant(MODEL, "full")
MODE = Variant("Posterior mode", "mode", {"sampler": "map"})
ABLATIONS = [
    Variant("No network", "linear", {"hidden": 0}),
    Variant("No backfill", "full", forecasting={"backfill": False}),
    Variant("No recalibration", "full", forecasting={"recalibrate": False}),
    Variant("No ILINet history", "no-history", {"windows": 800}, history=False),
    MODE,
]


@dataclass(frozen=True)
class Season:
    name: str
    rounds: list[pd.Timestamp]
    data: Path
    ilinet: pd.DataFrame  # up to the July before the season
    work: Path
    resume: bool
    cores: int | None
    paths: int

    def trained(self, variant: Variant, places: pd.DataFrame, vintage: pd.DataFrame) -> tuple[HubFit, dict]:
        """The fit, and how its training went."""
        file = self.work / f"{self.name}-{variant.fit}.nc"
        record = file.with_suffix(".json")
        if not (self.resume and record.exists()):
            started = time.process_time()
            regions = (
                self.ilinet if len(places) > 1 else self.ilinet[self.ilinet["region"].isin(places["name"])]
            )
            fit = train_hub(
                vintage,
                locations=places.reset_index(),
                history=regions if variant.history else None,
                cores=self.cores,
                **variant.training,
            )
            fit.save(file)
            record.write_text(json.dumps({"cpu_seconds": round(time.process_time() - started)}))
        fit = load_hub_fit(file)
        verdict = fit.diagnostics
        figures = {name: getattr(verdict, name) for name in ("converged", "r_hat", "ess", "chains", "draws")}
        how = {"season": self.name, "model": variant.name, **figures, "divergences": verdict.failures}
        return fit, how | json.loads(record.read_text())

    def forecasts(
        self, variant: Variant, fit: HubFit, reports: Reports, places: pd.DataFrame
    ) -> pd.DataFrame:
        tables = []
        for seed, day in enumerate(self.rounds):
            weeks = pd.DatetimeIndex([day + horizon * WEEK for horizon in HORIZONS])
            paths = simulate_paths(
                fit, reports, places, day, weeks[-1], count=self.paths, seed=seed, **variant.forecasting
            )
            tasks = pd.MultiIndex.from_product(
                [HORIZONS, paths.locations.index], names=["horizon", "location"]
            )
            quantiles = whole_quantiles(paths.at(weeks), LEVELS).reshape(len(LEVELS), -1).T
            tables.append(pd.DataFrame(quantiles, tasks, QUANTILES).reset_index().assign(reference_date=day))
        return pd.concat(tables).assign(model=variant.name)

    def scored(self, forecasts: pd.DataFrame, published: pd.DataFrame) -> Scores:
        """On the tasks that the baseline forecast."""
        baseline = published[published["model"] == BASELINE]
        keys = ["reference_date", "location", "horizon"]
        truth = self.data / "flusight" / "target-hospital-admissions.csv"
        return score(forecasts.merge(baseline[keys], on=keys), truth, baseline=baseline)


def main(
    data: Path,
    /,
    *,
    out: Path | None = None,
    quick: bool = False,
    resume: bool = False,
    cores: int | None = None,
) -> None:
    """Score the hub model on the 2023-24 and 2024-25 seasons.

    Parameters
    ----------
    data
        The folder that holds flusight/ and ilinet/.
    out
        Where the tables and figures go. By default beside this script, or in out/flusight with --quick.
    quick
        The posterior mode only, on every fourth round, with no ablations.
    resume
        Use the fits that an earlier run left in out/flusight.
    cores
        For the chains.
    """
    work = Path("out/flusight")
    out = out or (work if quick else Path(__file__).parent)
    hub = data / "flusight"
    places = read_locations(hub / "locations.csv")
    vintages = pd.read_parquet(hub / "vintages.parquet")
    reports = read_reports(vintages, places)
    ilinet = pd.read_csv(data / "ilinet" / "ilinet_states.csv.gz", parse_dates=["week_end"])
    published = pd.read_csv(
        hub / "quantiles_baseline_ensemble.csv.gz", dtype={"location": str}, parse_dates=["reference_date"]
    )

    results, trainings, shown = [], [], []
    for year, theirs in published.groupby((published["reference_date"] - pd.DateOffset(months=7)).dt.year):
        rounds = sorted(theirs["reference_date"].unique())
        first_vintage = vintages[vintages["as_of"] <= rounds[0]]
        rounds = rounds[:: 4 if quick else 1]
        theirs = theirs[theirs["reference_date"].isin(rounds)]
        older = ilinet[ilinet["week_end"] < f"{year}-08-01"]
        season = Season(
            f"{year}-{year - 1999}", rounds, data, older, work, resume, cores, 300 if quick else 1000
        )

        tables = [theirs[theirs["model"] == ENSEMBLE]]
        fits = {}
        for variant in [MODE] if quick else [FULL, *ABLATIONS]:
            if variant.fit not in fits:
                fits[variant.fit], how = season.trained(variant, places, first_vintage)
                trainings.append(how)
                print(how, flush=True)
            tables.append(season.forecasts(variant, fits[variant.fit], reports, places))
        if not quick:
            tables.append(_unpooled(season, places, vintages, first_vintage))
        tasks = season.scored(pd.concat(tables), theirs).tasks
        results.append(_table(tasks).assign(season=season.name))

        compared = [ENSEMBLE, MODE.name if quick else MODEL]
        states = tasks[tasks["model"].isin(compared) & (tasks["series"] != "US")]
        out.mkdir(parents=True, exist_ok=True)
        plot_scores(Scores(states)).savefig(out / f"scores-{season.name}.png", dpi=80)
        shown.append((season.name, tables[1], tasks))

    table = pd.concat(results).set_index(["season", "locations"]).reset_index().round(3)
    write_csv(table, out / "results.csv")
    write_csv(pd.DataFrame(trainings).round(3), out / "training.csv")
    _plot_national(shown).savefig(out / "national.png", dpi=80)
    print(table.to_string(index=False))


def _unpooled(
    season: Season, places: pd.DataFrame, vintages: pd.DataFrame, first: pd.DataFrame
) -> pd.DataFrame:
    """Every fifth location on its own: its own admissions, its own ILINet series and no national trend."""
    tables = []
    for code in places.index[1::5]:
        place = places.loc[[code]]
        variant = replace(MODE, name="No pooling (mode)", fit=f"alone-{code}")
        fit, _ = season.trained(variant, place, first[first["location"] == code])
        reports = read_reports(vintages[vintages["location"] == code], place)
        tables.append(season.forecasts(variant, fit, reports, place))
    return pd.concat(tables)


def _table(tasks: pd.DataFrame) -> pd.DataFrame:
    """Like with like: the unpooled fits are set against the pooled mode on their own locations."""
    national = tasks["series"] == "US"
    alone = tasks["model"].str.startswith("No pooling")
    parts = {
        "states": tasks[~national & ~alone],
        "US": tasks[national & tasks["model"].isin([MODEL, ENSEMBLE])],
        "every fifth": tasks[
            tasks["series"].isin(tasks["series"][alone]) & (alone | (tasks["model"] == MODE.name))
        ],
    }
    return pd.concat(
        Scores(part).summary().assign(locations=name) for name, part in parts.items() if len(part)
    )


def _plot_national(shown: list[tuple[str, pd.DataFrame, pd.DataFrame]]) -> plt.Figure:
    figure, axes = plt.subplots(1, len(shown), figsize=(13, 4), layout="constrained", squeeze=False)
    for ax, (name, forecasts, tasks) in zip(axes[0], shown, strict=True):
        truth = tasks[tasks["series"] == "US"].groupby("time")["observed"].first()
        ax.plot(truth, "k.-", label="Final count", zorder=3)
        national = forecasts[forecasts["location"] == "US"]
        for day in national["reference_date"].unique()[:: 1 + national["reference_date"].nunique() // 10]:
            rows = national[national["reference_date"] == day]
            weeks = day + rows["horizon"] * WEEK
            ax.plot(weeks, rows["q0.5"], color="#0072B2", label="Median, with 50% and 95% intervals")
            for low, high in ("q0.25", "q0.75"), ("q0.025", "q0.975"):
                ax.fill_between(weeks, rows[low], rows[high], color="#0072B2", alpha=0.2, linewidth=0)
        ax.set(title=name, ylabel="Weekly admissions, US", ylim=(0, 1.5 * truth.max()))
    figure.legend(handles=ax.lines[:2], frameon=False, loc="outside upper center", ncols=2)
    return figure


if __name__ == "__main__":
    cyclopts.run(main)
