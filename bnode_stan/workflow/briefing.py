"""A forecast in plain words: whether it rises, what comes next, and how it differs from the last one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.checks import check
from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.data.periods import single_spans
from bnode_stan.data.spacing import Spacing, spacing
from bnode_stan.draws.netcdf import tree_name
from bnode_stan.draws.summary import by_series, quantiles
from bnode_stan.draws.verdict import Verdict
from bnode_stan.errors import InputError
from bnode_stan.results.fit import Fit
from bnode_stan.results.forecast import Forecast
from bnode_stan.results.forecaster_fit import ForecasterFit
from bnode_stan.results.many import AnyFit, Fits, Forecasts
from bnode_stan.wording import counted, listed, moment, quoted, rounded
from bnode_stan.workflow.rt import LEAST_CASES, Rates

_RANGE = (0.025, 0.5, 0.975)
_PERIODS = {"daily": "day", "weekly": "week", "monthly": "month", "quarterly": "quarter", "yearly": "year"}
_PROBABLE, _VERY_LIKELY, _LEAST_CHANGE = 0.7, 0.9, 0.05
_MOST_TOLD = 4  # series, beyond which they are only counted
_MOST_AHEAD = 4  # periods, or weeks of days, whose ranges are told


@dataclass(frozen=True)
class Briefing:
    """Each of the `points` is a headline and some more sentences. They give the gist of `table`,
    which has a row for each column and series.

    Its `chance_of_rise` and `change` compare the mean of the next two periods, or seven days, with that of as many
    before the `origin`. `low`, `next` and `high` are the 2.5, 50 and 97.5% quantiles of the next period.
    `doubling_time` is at the pace of that change, in days for dates, and negative for a halving time. With a previous
    forecast, `previous_next` is its median for the next period, and `latest_was` says whether the latest value that
    it forecast was "below", "within" or "above" its 95% range. `verdict` is the forecast's, unless the `rates` have
    not converged.
    """

    table: pd.DataFrame
    points: list[list[str]]
    verdict: Verdict
    rates: Rates | None = None
    threshold: float | None = None

    def __str__(self) -> str:
        return "\n".join("\n  ".join(point) for point in self.points)


def briefing(
    fit: AnyFit,
    forecast: Forecast | Forecasts,
    *,
    threshold: float | None = None,
    rates: Rates | None = None,
    previous: pd.DataFrame | None = None,
) -> Briefing:
    """What a forecast says, for someone who has to act on it.

    Parameters
    ----------
    fit, forecast
        A fit of any kind, and a forecast from it.
    threshold
        A level. The briefing gives the chance that some forecast value is above it.
    rates
        From `rt`, to add R_t and the doubling time.
    previous
        The `quantiles()` of an earlier forecast, to add how it did and what has changed since.

    Returns
    -------
    A table, and a few sentences. `report` puts them at the top of its page.
    """
    check("threshold", threshold, math.isfinite, "a number")
    step, told = spacing(fit.frame[TIME]), []
    rows: list[dict[str, Any]] = []
    for series, column, seen, drawn in _parts(fit, forecast):
        row, sentences = _trend(seen, drawn, step, pace=not rates)
        if threshold is not None:
            row["passes_threshold"] = chance = float((drawn > threshold).any(TIME).mean())
            last = moment(drawn.get_index(TIME)[-1])
            sentences.append(f"The chance of a value above {threshold:,.10g} by {last} is {percent(chance)}.")
        if rates and series in rates.draws and series not in {row.get(SERIES, "") for row in rows}:
            sentences.append(_rates(rates.draws[series]))
        elif rates and series not in rates.draws:
            sentences.append(f"It has no R_t, which needs {LEAST_CASES} recent cases.")
        if previous is not None:
            own = previous[(previous["variable"] == column) & (previous.get(SERIES, "") == series)]
            compared, more = _since(own, seen, drawn, step)
            row, sentences = row | compared, sentences + more
        name = quoted(column) + (f" in {quoted(series)}" if series else "")
        told.append([f"{name} {sentences[0]}", *sentences[1:]])
        rows.append(({SERIES: series} if series else {}) | {"variable": column} | row)
    table = pd.DataFrame(rows)
    if len(rows) > _MOST_TOLD:
        total = fit.model.total if isinstance(fit, ForecasterFit) else None
        totals = table.get(SERIES, pd.Series("", table.index)) == total
        told = [*(told[row] for row in np.flatnonzero(totals)), _tally(table[~totals], threshold)]
    verdict = forecast.verdict
    if rates and not rates.diagnostics.converged:
        verdict = replace(verdict, diagnostics=rates.diagnostics)
    return Briefing(table, told, verdict, rates, threshold)


def _tally(table: pd.DataFrame, threshold: float | None) -> list[str]:
    """Many series in a few sentences, which name the surest."""
    keys = [key for key in (SERIES, "variable") if key in table and table[key].nunique() > 1]
    names, chance = table[keys].agg(", ".join, axis=1), table["chance_of_rise"]
    rising, falling = (table["trend"] == trend for trend in ("rising", "falling"))
    told = [
        f"Of {len(table):,} series, probably rising: {rising.sum():,}; probably falling: {falling.sum():,}."
    ]

    def name(words: str, chances: pd.Series) -> None:
        if len(chances):
            told.append(
                f"{words}: {listed(names[chances.sort_values(ascending=False, kind='stable').index], 5)}."
            )

    name("Rising, from the surest", chance[rising])
    name("Falling, from the surest", 1 - chance[falling])
    if threshold is not None:
        likely = table["passes_threshold"][table["passes_threshold"] > 0.5]
        name(f"More likely than not to pass {threshold:,.10g}", likely)
        told += [f"None is more likely than not to pass {threshold:,.10g}."] * likely.empty
    if "latest_was" in table:
        below, within, above = ((table["latest_was"] == how).sum() for how in ("below", "within", "above"))
        told.append(
            f"The latest value was within the previous forecast's 95% range in {within:,} series, "
            f"above it in {above:,} and below it in {below:,}."
            if below + within + above
            else "The previous forecast has none of the times that have been seen since."
        )
    return told


def earlier_forecast(folder: Path) -> pd.DataFrame:
    """The table in a folder that `bnode forecast` wrote."""
    path = folder / "forecast.csv" if folder.is_dir() else folder
    try:
        table = pd.read_csv(path, dtype={SERIES: str, "variable": str}, keep_default_na=False)
        if not pd.api.types.is_numeric_dtype(table[TIME]):
            table[TIME] = pd.to_datetime(table[TIME], format="ISO8601")
        names = {
            key: table[key].str.replace(r"^'(?=[-+=@\t\r])", "", regex=True)
            for key in ("variable", *[SERIES] * (SERIES in table))
        }
        return table.astype({"quantile": float, "value": float}).assign(**names)
    except (KeyError, ValueError):
        raise InputError(
            f"{path} is not a forecast as bnode wrote it. Give --previous an earlier --out."
        ) from None


def _parts(fit: AnyFit, forecast: Forecast | Forecasts) -> Iterator[tuple[str, str, pd.Series, xr.DataArray]]:
    """For each series and column: their names, the values seen, and the draws."""
    if isinstance(forecast, Forecasts):
        assert isinstance(fit, Fits)
        for name, own in forecast.series.items():
            yield from ((name, *rest) for _, *rest in _parts(fit.series[name], own))  # type: ignore[misc]
        return
    assert not isinstance(fit, Fits)
    past = fit.seen_per_period()
    past = _at_last_total(fit, past, forecast.draws) if isinstance(fit, Fit) else past
    for column in forecast.columns:
        seen = by_series(past, column)
        for series, drawn in by_series(forecast.draws, column).items():
            values = seen[series].to_series().dropna()
            yield series, column, values if values.index.is_unique else values.groupby(level=0).mean(), drawn


def _at_last_total(fit: Fit, past: xr.Dataset, future: xr.Dataset) -> xr.Dataset:
    """A multinomial's counts as parts of the total that its forecast has, so that trends are those of shares."""
    system = fit.model.system.grouped
    for column, seen in system.observations.items():
        for cells in system.share_sets(column) if seen.is_shares else ():
            own = list(map(tree_name, cells))
            totals, last = (x[own].to_dataarray().sum("variable") for x in (past, future))
            past = past.assign(past[own] * last.max(["chain", "draw", TIME]) / totals.where(totals > 0))
    return past


def _trend(
    seen: pd.Series, drawn: xr.DataArray, step: Spacing, pace: bool
) -> tuple[dict[str, Any], list[str]]:
    """With `pace`, the sentences give the doubling time."""
    times, daily = drawn.get_index(TIME), step.name == "daily"
    count = min(7 if daily else 2, len(times))
    # A day is compared with the same day of the week before.
    earlier = seen.reindex(step.shift(times[:count], -7)) if daily else seen[-count:]
    earlier = seen[-count:] if earlier.isna().any() else earlier
    ahead = np.nan_to_num(drawn[:, :, :count].to_numpy(), nan=np.inf).mean(axis=-1)
    before = earlier.mean()
    if step.months and len(earlier) and (seen % 1 == 0).all():  # Counts follow the lengths of their months.
        before *= (
            single_spans(times[:count], step).lengths.mean()
            / single_spans(earlier.index, step).lengths.mean()
        )
    chance = float(np.mean(ahead > before) + np.mean(ahead == before) / 2) if len(earlier) else 0.5
    change = float(np.median(ahead) / before - 1) if before > 0 else np.nan
    surer = max(chance, 1 - chance)
    clear = surer >= _PROBABLE and not abs(change) < _LEAST_CHANGE
    trend = ("rising" if chance > 0.5 else "falling") if clear else "unclear"

    period = _PERIODS.get(step.name, "step")
    span = counted(count, period) if count > 1 else period
    first = (
        f"shows no clear rise or fall: the chance that the next {span} will be higher is {percent(chance)}."
    )
    if surer >= _PROBABLE and not clear:
        first = f"shows no clear rise or fall: the next {span} should be about level with the last."
    if clear:
        first = f"is {'very likely' if surer >= _VERY_LIKELY else 'probably'} {trend} ({percent(surer)})."
        if np.isfinite(change):
            last = "a week before" if daily and count < 7 else f"the last {span}"
            first += f" The next {span} should be about {abs(change):.0%} {'above' if change > 0 else 'below'} {last}."
    low, middle, high = quantiles(drawn[:, :, 0], _RANGE)
    row = {
        "origin": step.shift(times[:1], -1)[0],
        "latest": seen.iloc[-1] if len(seen) else np.nan,
        "trend": trend,
    }
    row |= {"chance_of_rise": chance, "change": change, "low": low, "next": middle, "high": high}
    apart = 7 if daily else count * step.length
    row["doubling_time"] = doubling = (
        apart * math.log(2) / math.log1p(change) if change > -1 and change else np.nan
    )
    sentences = [first]
    if pace and clear and np.isfinite(doubling):
        length = (
            f"{abs(doubling):.0f} days"
            if isinstance(times, pd.DatetimeIndex)
            else f"a time of {abs(doubling):.2g}"
        )
        sentences.append(f"At that pace it {'doubles' if doubling > 0 else 'halves'} in about {length}.")
    return row, sentences + _ahead(drawn, daily)


def _ahead(drawn: xr.DataArray, daily: bool) -> list[str]:
    """The next periods with their ranges. Of days, the first and then each whole week."""
    times, weeks = drawn.get_index(TIME), drawn.sizes[TIME] // 7 * daily
    sentences = [
        f"For {moment(time)}, expect {with_range(*quantiles(drawn[:, :, place], _RANGE))}."
        for place, time in enumerate(times[: 1 if weeks else _MOST_AHEAD])
    ]
    for end in range(7, 7 * min(weeks, _MOST_AHEAD) + 1, 7):
        mean = quantiles(drawn[:, :, end - 7 : end].mean(TIME, skipna=False), _RANGE)
        sentences.append(
            f"For the week to {moment(times[end - 1])}, expect a daily mean of {with_range(*mean)}."
        )
    return sentences


def _rates(draws: xr.Dataset) -> str:
    shown = np.flatnonzero(draws["basis"] == "data")
    day = int(shown[-1]) if len(shown) else 0
    own, when = draws.isel({TIME: day}), moment(draws.get_index(TIME)[day])
    low, growth, high = quantiles(own["growth_rate"], _RANGE)
    text = f"On {when}, the last day that the data show well, "
    if "rt" in own:
        text += "R_t was {1:.2f} (95%: {0:.2f} to {2:.2f}), and ".format(*quantiles(own["rt"], _RANGE))
    text += f"growth was {growth:.1%} a day (95%: {low:.1%} to {high:.1%})"
    if low < 0 < high:
        return text + "."
    return f"{text}, which {'doubles' if growth > 0 else 'halves'} in {math.log(2) / abs(growth):.0f} days."


def _since(
    previous: pd.DataFrame, seen: pd.Series, drawn: xr.DataArray, step: Spacing
) -> tuple[dict[str, Any], list[str]]:
    """How the earlier forecast did at the times that have been seen, and how the next time's median has moved."""
    earlier = previous.pivot_table("value", TIME, "quantile").reindex(columns=list(_RANGE)).dropna()
    times, row = drawn.get_index(TIME), {"previous_next": np.nan, "latest_was": ""}
    scored, shared = earlier.index.intersection(seen.index), earlier.index.intersection(times)
    if not len(scored) + len(shared):
        return row, ["The previous forecast has none of these times."]
    sentences = [
        f"The previous forecast was from the data up to {moment(step.shift(earlier.index[:1], -1)[0])}."
    ]
    if len(scored) > 1:
        held = seen[scored].between(earlier[_RANGE[0]][scored], earlier[_RANGE[-1]][scored]).sum()
        sentences[0] += f" Its 95% ranges held {held} of the {len(scored)} values since."
    if len(scored):
        time = scored[-1]
        (low, middle, high), value = earlier.loc[time], seen[time]
        row["latest_was"] = how = "below" if value < low else "above" if value > high else "within"
        sentences.append(
            f"For {moment(time)}, it gave {with_range(low, middle, high)}; {rounded(value)} is {how} it."
        )
    if len(shared):
        old, new = earlier[0.5][shared[0]], quantiles(drawn.sel({TIME: shared[0]}), [0.5])[0]
        row["previous_next"] = earlier[0.5].get(times[0], np.nan)
        sentences.append(f"Its median for {moment(shared[0])} was {rounded(old)}, and is now {rounded(new)}.")
    return row, sentences


def with_range(low: float, middle: float, high: float) -> str:
    return f"{rounded(middle)} (95%: {rounded(low)} to {rounded(high)})"


def percent(chance: float) -> str:
    return "over 99%" if chance > 0.99 else "under 1%" if chance < 0.01 else f"{chance:.0%}"
