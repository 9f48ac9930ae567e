"""Replaying a hub's rounds from its vintages, and scoring them beside its baseline and ensemble."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import pandas as pd

from bnode_stan.checks import check_whole
from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.data.vintages import WEEK
from bnode_stan.draws.verdict import Verdict
from bnode_stan.errors import InputError
from bnode_stan.fitting.executors import run_all
from bnode_stan.fitting.plan import Plan
from bnode_stan.hub.clone import hub_files, is_clone
from bnode_stan.hub.config import read_config
from bnode_stan.hub.outcomes import changes_in
from bnode_stan.hub.rows import Request
from bnode_stan.hub.signals import VALUE, tidy
from bnode_stan.hub.submission import Hub, forecast_round, whole_horizons
from bnode_stan.hub.weights import weights_for
from bnode_stan.reading.hubverse import read_day, respelled
from bnode_stan.reading.known_columns import opened
from bnode_stan.scoring.baseline import flat_baseline
from bnode_stan.scoring.inputs import TASK, OutputType
from bnode_stan.scoring.scores import Scores, score
from bnode_stan.wording import counted, quoted

OURS, FLAT, NATION = "bnode_stan", "flat baseline", "US"
_COLUMNS = [
    "reference_date",
    "target",
    "horizon",
    "target_end_date",
    "location",
    "output_type",
    "output_type_id",
]


@dataclass(frozen=True)
class HubBacktest:
    """Our `forecasts` and the `baseline`'s as a hub's rows, and the `scores`, with a variable for each output."""

    forecasts: pd.DataFrame
    baseline: pd.DataFrame
    scores: Scores


def backtest_hub(
    clone: str | Path,
    *,
    first: str | date | None = None,
    last: str | date | None = None,
    target: str | None = None,
    paths: int = 1000,
    seed: int = 0,
    executor: Executor | str | None = None,
    cores: int | None = None,
    progress: bool = True,
) -> HubBacktest:
    """Forecast a hub's past rounds, each from its own vintage and from weights that predate it, and score them.

    Parameters
    ----------
    clone
        The folder of a hub's clone. Its latest vintage is the truth.
    first, last
        The first and the last reference date. By default, the latest 52 weeks that can be scored.
    target, paths, seed
        As for `forecast_hub`.
    executor, cores, progress
        As for `backtest`.

    Returns
    -------
    The `HubBacktest`. Its scores leave out `US`, and keep only what all the models forecast.
    """
    check_whole("paths", paths, 1)
    if not is_clone(clone):
        raise InputError(f"{clone} is not a folder. Give a clone of a hub.")
    plan, files = Plan(seed=seed, cores=1), hub_files(clone)
    config = read_config(files.tasks)
    hub = Hub.read(files, config, config.tasks.rounds[-1], target)
    peers = _peers(Path(clone).expanduser() / config.admin.model_output_dir)
    days = _rounds(hub, first, last, peers)
    tasks = [(_issued_by(hub, day), day, target, paths, plan) for day in days]
    done = [
        result for _, result in sorted(run_all(_round, tasks, executor, cores, progress), key=lambda x: x[0])
    ]
    ours = pd.concat([rows for rows, _, _ in done], ignore_index=True).assign(model=OURS)
    theirs = [_published(folder, days, hub) for folder in peers]

    scored, baselines, notes = [], [], []
    if seen := [day for day in days if weights_for(next(iter(hub.targets)), day)[1] >= day]:
        notes.append(
            f"The weights saw the data of the first {counted(len(seen), 'round')}, so those score too well."
        )
    for name, kind, rows, truth in _outputs(hub, [ours, *theirs], [x for _, own, _ in done for x in own]):
        variable = name + ", trajectories" * (kind == "sample")
        if truth.empty:
            notes.append(f"{quoted(variable)} is not scored: its outcomes in these rounds are not known.")
            continue
        mine, baseline = (rows[rows["model"] == model] for model in (OURS, peers[0].name if peers else None))
        if baseline.empty and kind == "quantile" and name in hub.targets:
            baseline = _flat(mine, hub, name)
        try:
            one = score(
                rows[~rows["model"].isin(baseline["model"])],
                truth,
                baseline=baseline if len(baseline) else None,
                exclude=[NATION] if NATION in hub.places.index else [],
                output_type=kind,
            )
        except InputError as error:
            notes.append(f"{quoted(variable)} is not scored. {error}")
            continue
        shared = one.tasks.groupby(TASK)["model"].transform("nunique") == one.tasks["model"].nunique()
        scored.append(one.tasks[shared].assign(variable=variable))
        baselines.append(baseline)
        notes += [f"{variable} is relative to {model}." for model in baseline["model"].unique()]
    if not scored:
        raise InputError(" ".join(notes))
    verdicts = {name: verdict for _, _, own in done for name, verdict in own.items()}
    ours, baseline = (rows.assign(horizon=whole_horizons(rows)) for rows in (ours, pd.concat(baselines)))
    return HubBacktest(
        ours,
        baseline,
        Scores(pd.concat(scored, ignore_index=True), tuple(notes), verdicts),
    )


def _issued_by(hub: Hub, day: pd.Timestamp) -> Hub:
    return replace(hub, targets={name: reports.issued_by(day) for name, reports in hub.targets.items()})


def _round(
    hub: Hub, day: pd.Timestamp, target: str | None, paths: int, plan: Plan
) -> tuple[pd.DataFrame, tuple[Request, ...], dict[str, Verdict]]:
    done = forecast_round(hub, day, target, paths, plan)
    verdicts = {f"{name}, {day:%Y-%m-%d}": own.verdict for name, own in done.paths.items()}
    rows = done.rows.rename(columns={done.requests[0].round.round_id: "reference_date"})
    return rows.assign(target=rows.get("target", done.requests[0].target)), done.requests, verdicts


def _peers(outputs: Path) -> list[Path]:
    """The hub's own baseline, and then its ensemble. They are the two that one team has, if there is such a team."""
    baselines = sorted(outputs.glob("*-baseline"))
    pairs = [
        [folder, folder.with_name(folder.name.replace("-baseline", "-ensemble"))] for folder in baselines
    ]
    return next((pair for pair in pairs if pair[1].is_dir()), baselines[:1])


def _files(folder: Path, day: pd.Timestamp) -> list[Path]:
    return [file for file in folder.glob(f"{day:%Y-%m-%d}-*") if file.suffix in (".csv", ".parquet")]


def _rounds(
    hub: Hub, first: str | date | None, last: str | date | None, peers: list[Path]
) -> list[pd.Timestamp]:
    """Those that had the week before them, or that the hub's baseline forecast, and whose first week is now known."""
    reports = next(iter(hub.targets.values()))
    if len(reports.vintages) < 2:
        raise InputError("The hub's target data have no vintages, so a replay would see later revisions.")
    ids = pd.to_datetime(
        [x for round_ in hub.config.tasks.rounds for x in round_.ids], format="ISO8601", errors="coerce"
    )
    days = [
        day
        for day in ids[ids <= reports.as_of(None).index[-1]].unique().sort_values()
        if reports.known(day).last_valid_index() == day - WEEK
        or (peers and _files(peers[0], day) and reports.issued_by(day).vintages)
    ]
    earliest, latest = (
        None if x is None else read_day(x, name) for x, name in ((first, "--from"), (last, "--to"))
    )
    chosen = [day for day in days if (earliest or day) <= day <= (latest or day)]
    if not chosen:
        span = f"They run from {days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}." if days else "Update the clone."
        raise InputError(f"No round in that time has both its own vintage and later data. {span}")
    return [day for day in chosen if earliest or day > chosen[-1] - 52 * WEEK]


def _published(folder: Path, days: list[pd.Timestamp], hub: Hub) -> pd.DataFrame:
    tables = [pd.DataFrame(columns=_COLUMNS, dtype=str).assign(value=0.0)]
    for file in (file for day in days for file in _files(folder, day)):
        with opened(file) as columns:
            texts = {name: columns.text(name).replace("NA", "") for name in _COLUMNS}
            texts["location"] = respelled(texts["location"], set(hub.places.index))
            tables.append(pd.DataFrame(texts).assign(value=columns.numbers("value")))
    return pd.concat(tables, ignore_index=True).assign(model=folder.name)


def as_truth(values: pd.DataFrame) -> pd.DataFrame:
    """Weeks by locations, laid out as the target data that `score` reads."""
    return tidy(values).rename(columns={SERIES: "location"})


def _outputs(
    hub: Hub, tables: list[pd.DataFrame], requests: list[Request]
) -> Iterator[tuple[str, OutputType, pd.DataFrame, pd.DataFrame]]:
    """For each target and output type that we forecast: all the models' rows, and their truth."""
    rows = pd.concat(tables, ignore_index=True)
    parts = dict(iter(rows.groupby(["target", "output_type"])))
    for target, reports in hub.targets.items():
        if not (own := [request for request in requests if request.target == target]):
            continue
        final, named = reports.known(None), own[0]
        weekly = as_truth(final)
        peaks = {x.reference_date: final.reindex(x.season).max(skipna=False) for x in own}
        outputs: list[tuple[str, OutputType, pd.DataFrame]] = [
            (target, "quantile", weekly),
            (target, "sample", weekly),
            (named.rate_change, "pmf", changes_in(final, hub.places)),
            (named.peak_size, "quantile", as_truth(pd.DataFrame(peaks).T)),
            (named.peak_week, "pmf", weekly),
        ]
        for name, kind, truth in outputs:
            if (part := parts.get((name, kind))) is not None and (part["model"] == OURS).any():
                if name == named.peak_size:  # It is scored as if it were the value of its round's week.
                    part = part.assign(horizon="0", target_end_date=part["reference_date"])
                yield name, kind, part, truth


def _flat(rows: pd.DataFrame, hub: Hub, target: str) -> pd.DataFrame:
    """Our quantiles' rows, with the values of a random walk from each round's vintage."""
    tables = []
    for day, own in rows.groupby(pd.to_datetime(rows["reference_date"])):
        past = hub.targets[target].as_of(pd.Timestamp(str(day)))
        steps = (pd.to_datetime(own["target_end_date"]) - past.index[-1]) // WEEK
        asked = own.assign(
            variable=VALUE, horizon=steps.clip(lower=0), quantile=own["output_type_id"].astype(float)
        )
        walk = flat_baseline(asked.assign(**{SERIES: own["location"]}), tidy(past).sort_values(TIME), [])
        tables.append(own.assign(value=walk[VALUE]).dropna(subset=VALUE))
    return pd.concat(tables).assign(model=FLAT)
