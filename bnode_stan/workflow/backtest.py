"""Rolling-origin backtests of any model, against a flat baseline."""

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bnode_stan.checks import check_horizon, check_whole
from bnode_stan.data.frame import (
    AS_OF,
    SERIES,
    TIME,
    has_vintages,
    latest,
    reported,
    since,
    split_series,
    value_columns,
)
from bnode_stan.data.periods import cut, follows_on, periods_covered, spans_several
from bnode_stan.data.spacing import spacing
from bnode_stan.draws.netcdf import FORMAT_VERSION
from bnode_stan.draws.summary import LEVELS, by_series, quantiles
from bnode_stan.draws.verdict import Verdict
from bnode_stan.errors import InputError
from bnode_stan.files import replacing
from bnode_stan.fitting.executors import run_all
from bnode_stan.fitting.fit import fit
from bnode_stan.fitting.late_reports import with_vintages
from bnode_stan.model.model import Model
from bnode_stan.pretrained.model import Forecaster
from bnode_stan.problem.bind import Tidy, roles_in
from bnode_stan.results.forecast import Forecast
from bnode_stan.results.forecaster_fit import check_reach
from bnode_stan.scoring.baseline import flat_baseline
from bnode_stan.scoring.inputs import SINCE
from bnode_stan.scoring.scores import Scores, score
from bnode_stan.wording import counted, moment

_LEAST_HISTORY = 5  # times, before the first origin that is chosen for the user
_JUDGED = ["converged", "verdict"]
_RECORD = "record"  # the column in which a round carries its whole verdict
_MOST_NAMED = 3


@dataclass(frozen=True)
class Backtest:
    """`forecasts` and `baseline` have origin, horizon, time, [series,] variable, quantile and value.

    `forecasts` also has whether each round `converged`, and the state of its `verdict`. All rounds are scored.
    Where counts may cover several periods, each forecast is of the sum over the periods after its `since`.
    """

    forecasts: pd.DataFrame
    baseline: pd.DataFrame
    scores: Scores

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """Each round's, under its origin and its series."""
        return self.scores.verdicts

    @property
    def unconverged(self) -> pd.DataFrame:
        keys = [key for key in ("origin", SERIES) if key in self.forecasts]
        return self.forecasts.loc[~self.forecasts["converged"], keys].drop_duplicates()


def backtest(
    model: Model | Forecaster,
    frame: pd.DataFrame,
    horizon: int = 4,
    *,
    origins: int | Sequence[Any] = 10,
    apart: bool = False,
    executor: Executor | str | None = None,
    cores: int | None = None,
    checkpoints: str | Path | None = None,
    progress: bool = True,
    **options: Any,
) -> Backtest:
    """Fit to the rows up to each origin, forecast, and score against the rows after it.

    Parameters
    ----------
    model
        A `Model`, or `forecaster(...)`.
    frame
        The whole table.
    horizon
        How many steps each round forecasts.
    origins
        The last time that each fit sees, or how many such times to spread evenly over the data.
    apart
        Fit each series by itself, not all together.
    executor
        Any executor, or a Dask scheduler's address. By default, local processes.
    cores
        How many local processes to use. By default, one for each core.
    checkpoints
        A folder that keeps each finished round, so that a stopped backtest resumes.
    progress
        Whether to show how many rounds are done.
    options
        Those of `fit`.

    Returns
    -------
    The forecasts, the baseline's, and their scores.
    """
    check_horizon(horizon)
    total = None
    if isinstance(model, Forecaster):
        check_reach(horizon)
        model, frame = (model.apart() if apart else model).settled(frame)
        signals = [one for one, _ in model.signals(frame)] if model.more else [model]
        counts = [one.value for one in signals if one.kind == "counts" or since(one.value) in frame]
        columns, total = list(model.columns), model.total
    else:
        columns, counts = list(model.system.observations), roles_in(model)["counts"]
        frame = with_vintages(model, frame)
    frame = frame.drop(columns=[since(name) for name in columns if name not in counts], errors="ignore")
    rounds = []
    for name, rows in (split_series(frame) if apart else {None: frame}).items():
        asked, times = (
            _stated_spans(latest(rows), counts, horizon),
            rows.dropna(subset=columns, how="all")[TIME],
        )
        # An origin must be the latest time of some vintage, and sees the first such vintage.
        issued = rows[AS_OF].groupby(times).min() if has_vintages(rows) else None
        if issued is not None:
            issued = issued[issued < issued[::-1].cummin()[::-1].shift(-1, fill_value=pd.Timestamp("2200"))]
        for origin in _origins(times if issued is None else issued.index.to_series(), origins, horizon):
            past = (rows[TIME] <= origin) & (issued is None or rows[AS_OF] <= issued[origin])
            later = asked[asked[TIME] > origin].groupby([SERIES, "variable"]).head(horizon)
            rounds.append((model, cut(rows, past), later, name, origin, horizon, options))
    if not rounds:
        raise InputError(
            f"No origin has data before it and after it. A backtest needs over {_LEAST_HISTORY} times."
        )
    frame = latest(frame)
    paths = [checkpoints and Path(checkpoints) / f"round-{_digest(*task)}.parquet" for task in rounds]
    done = {index: pd.read_parquet(path) for index, path in enumerate(paths) if path and path.exists()}
    waiting = [index for index in range(len(rounds)) if index not in done]
    for place, table in run_all(_round, [rounds[index] for index in waiting], executor, cores, progress):
        done[waiting[place]] = table
        if path := paths[waiting[place]]:
            with replacing(path) as scratch:
                table.to_parquet(scratch)
    verdicts = {
        moment(origin) + (f" in {name}" if name else ""): Verdict.from_record(
            json.loads(done[index].pop(_RECORD)[0])
        )
        for index, (_, _, _, name, origin, *_) in enumerate(rounds)
    }
    forecasts = pd.concat([done[index] for index in range(len(rounds))], ignore_index=True)
    baseline = pd.concat(
        [
            flat_baseline(done[index].drop(columns=_JUDGED), _with_total(latest(past), total), counts)
            for index, (_, past, *_) in enumerate(rounds)
        ],
        ignore_index=True,
    )
    forecasts, baseline = _snapped(forecasts, frame[TIME]), _snapped(baseline, frame[TIME])
    scored = score(
        forecasts.assign(model="forecast"),
        _with_total(frame, total),
        baseline=baseline.assign(model="baseline"),
    )
    return Backtest(forecasts, baseline, Scores(scored.tasks, (*scored.notes, *_notes(verdicts)), verdicts))


def _with_total(frame: pd.DataFrame, total: str | None) -> pd.DataFrame:
    """The table with the sum of its series at the times when each has a value for that one period."""
    if total is None:
        return frame
    single = pd.DataFrame(
        {name: frame[name].mask(spans_several(frame, name)) for name in value_columns(frame)}
    )
    sums = single.groupby(frame[TIME]).sum(min_count=frame[SERIES].nunique()).reset_index()
    return pd.concat([frame, sums.assign(**{SERIES: total})]).sort_values([TIME, SERIES], ignore_index=True)


def _notes(verdicts: dict[str, Verdict]) -> list[str]:
    """For each warning, how many rounds have it, and the first few with their reasons."""
    notes = []
    for warning in dict.fromkeys(verdict.warning for verdict in verdicts.values() if verdict.warning):
        alike = [(name, verdict) for name, verdict in verdicts.items() if verdict.warning == warning]
        notes.append(f"{warning}: {counted(len(alike), 'round')}, marked in the column verdict.")
        notes += [f"At the origin {name}: {verdict.details[0]}" for name, verdict in alike[:_MOST_NAMED]]
    return notes


def _origins(times: pd.Series, wanted: int | Sequence[Any], horizon: int) -> list[Any]:
    seen = pd.Index(times).unique().sort_values()
    if isinstance(wanted, int):
        check_whole("origins", wanted, 1)
        usable = seen[_LEAST_HISTORY - 1 : -horizon] if len(seen) >= _LEAST_HISTORY + horizon else seen[:0]
        places = np.unique(np.linspace(len(usable) - 1, 0, min(wanted, len(usable))).round().astype(int))
        return list(usable[places])
    try:
        given = (
            pd.to_datetime(list(wanted), format="ISO8601")
            if seen.dtype.kind == "M"
            else pd.Index(np.asarray(wanted, dtype=float))
        )
    except (ValueError, TypeError):
        raise InputError("The origins must be times like the data's: ISO dates, or numbers.") from None
    # An origin between two times sees what the earlier one does.
    places = np.unique(seen.searchsorted(given, side="right") - 1)
    return list(seen[places[(places >= 1) & (places < len(seen) - 1)]])


def _stated_spans(frame: pd.DataFrame, counts: list[str], horizon: int) -> pd.DataFrame:
    """`time, series, variable, since` of the counts whose spans the frame states. It holds no value."""
    step, keys = spacing(frame[TIME]), frame[[TIME]].assign(**{SERIES: frame.get(SERIES, "")})
    tables = [keys.assign(variable="", **{SINCE: frame[TIME]})[:0]]
    for name in (name for name in counts if since(name) in frame):
        seen = reported(frame, name)
        if (shortest := periods_covered(frame, name)[seen][1:].round().min(initial=np.inf)) > horizon:
            raise InputError(
                f'Each count of "{name}" covers {shortest:g} periods or more. Make --horizon at least that.'
            )
        tables.append(keys.assign(variable=name, **{SINCE: follows_on(frame, name, step)})[seen])
    return pd.concat(tables)


def _digest(model: Model | Forecaster, past: pd.DataFrame, later: pd.DataFrame, *rest: Any) -> str:
    if isinstance(model, Forecaster):
        rest += (hashlib.sha256(model.weights.draws.tobytes()).hexdigest(),)
    text = repr((version("bnode_stan"), FORMAT_VERSION, model.to_dict(), past.to_csv(), later.to_csv(), rest))
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _round(
    model: Model | Forecaster,
    past: pd.DataFrame,
    later: pd.DataFrame,
    series: str | None,
    origin: Any,
    horizon: int,
    options: dict[str, Any],
) -> pd.DataFrame:
    try:
        forecast = fit(model, Tidy(past), horizon=horizon, cores=1, progress=False, **options).forecast(
            horizon
        )
    except InputError as error:
        where = "" if series is None else f' of "{series}"'
        raise InputError(f"At the origin {origin}{where}: {error}") from None
    table = _over_spans(forecast, later, origin) if len(later) else forecast.quantiles()
    if series is not None:
        table.insert(1, SERIES, series)
    table.insert(0, "horizon", table[TIME].rank(method="dense").astype(int))
    table.insert(0, "origin", origin)
    verdict = forecast.verdict
    judged = table.assign(converged=forecast.diagnostics.converged, verdict=verdict.state)
    return judged.assign(**{_RECORD: json.dumps(verdict.record())})


def _over_spans(forecast: Forecast, later: pd.DataFrame, origin: Any) -> pd.DataFrame:
    """The quantiles, with those of a sum of steps wherever the count to be scored covers several."""
    table, times = forecast.quantiles(), forecast.draws.get_index(TIME)
    before = times.insert(0, origin)[:-1]
    table.insert(1, SINCE, before[times.get_indexer(pd.Index(table[TIME]))])
    drawn_by_series = {name: by_series(forecast.draws, name) for name in forecast.columns}
    for time, series, name, start in later[[TIME, SERIES, "variable", SINCE]].itertuples(index=False):
        if time in times and start in before and series in drawn_by_series[name]:
            drawn = drawn_by_series[name][series].isel({TIME: (times > start) & (times <= time)})
            own = (table[TIME] == time) & (table["variable"] == name) & (table.get(SERIES, "") == series)
            table.loc[own, "value"] = quantiles(drawn.sum(TIME, skipna=False), LEVELS)
            table.loc[own, SINCE] = start
    return table


def _snapped(table: pd.DataFrame, times: pd.Series) -> pd.DataFrame:
    """Forecast times moved onto the data's, where they differ only by rounding."""
    if times.dtype.kind == "M":
        return table
    seen = pd.Index(times).unique()
    places = seen.get_indexer(pd.Index(table[TIME]), method="nearest", tolerance=0.05 * spacing(times).length)
    return table.assign(**{TIME: np.where(places >= 0, seen[places], table[TIME])})
