"""Scores of probabilities for ordered categories: the ranked probability score and the log score."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.draws.summary import LEVELS
from bnode_stan.errors import InputError
from bnode_stan.reading.hubverse import respelled
from bnode_stan.reading.known_columns import Columns, Source, opened
from bnode_stan.scoring.inputs import TASK
from bnode_stan.scoring.quantiles import score_quantiles
from bnode_stan.scoring.truth import named, read_truth, without
from bnode_stan.wording import counted, listed

_KEYS = ["model", *TASK]
_TRENDS = ("large_decrease", "decrease", "stable", "increase", "large_increase")
_WORST_LOG_SCORE = 10  # or else one outcome that was given no chance would make a model's mean infinite


def score_pmfs(rows: pd.DataFrame, truth: Source, exclude: Collection[str]) -> tuple[pd.DataFrame, list[str]]:
    """From rows of `category, value`, a row of scores for each forecast, and notes that name any left out.

    WIS and coverage are those of the category's rank, so for a peak week WIS is in weeks.
    """
    outcomes = _outcomes(rows, truth)
    rows, notes = without(rows.assign(**{SERIES: respelled(rows[SERIES], set(outcomes[SERIES]))}), exclude)
    given = list(rows["category"].unique())
    order = _in_order(given)
    if order is None:
        notes.append(f"Took the categories to rise in the order of the file: {listed(given)}.")
    order = order or given
    chances = rows.pivot(index=_KEYS, columns="category", values="value").reindex(columns=order).fillna(0)
    tasks = chances.index.to_frame(index=False)
    tasks = tasks.merge(outcomes, how="left", on=[key for key in _KEYS if key in outcomes])
    known = tasks["outcome"].isin(order).to_numpy()
    if not known.any():
        raise InputError(
            f"The truth has no outcome for any forecast, {named(tasks)}. A peak week needs the counts of its whole "
            "season, and a rate change from before the 2024-25 season needs the hub's oracle output."
        )
    if not known.all():
        notes.append(
            f"Left out {counted(int((~known).sum()), 'forecast')} with no outcome, {named(tasks[~known])}."
        )

    tasks, pmf = tasks[known].reset_index(drop=True), chances.to_numpy()[known]
    pmf = pmf / pmf.sum(axis=1, keepdims=True)
    rank, cdf = pd.Index(order).get_indexer(pd.Index(tasks["outcome"])), pmf.cumsum(axis=1)
    chance, up_to = (table[np.arange(len(tasks)), rank] for table in (pmf, cdf))
    quantiles = pd.concat(
        tasks.assign(observed=rank, quantile=level, value=(cdf < level - 1e-9).sum(axis=1))
        for level in LEVELS
    )
    own = tasks.assign(
        rps=((cdf - (np.arange(len(order)) >= rank[:, None])) ** 2).sum(axis=1),
        log_score=np.abs(np.log(np.maximum(chance, np.exp(-_WORST_LOG_SCORE)))),
        pit_low=up_to - chance,
        pit_high=up_to,
    )
    table = score_quantiles(quantiles.reset_index(drop=True), _KEYS)
    return table.drop(columns=["log_wis", "pit_low", "pit_high"]).merge(own, on=_KEYS), notes


def _in_order(categories: list[str]) -> list[str] | None:
    """The categories from lowest to highest, if they are trends, numbers or dates."""
    if set(categories) <= set(_TRENDS):
        return list(_TRENDS)
    names = pd.Series(categories, categories)
    for places in pd.to_numeric(names, errors="coerce"), _dates(names):
        if places.notna().all():
            return list(places.sort_values().index)
    return None


def _dates(names: "pd.Series[str]") -> "pd.Series[pd.Timestamp]":
    return pd.to_datetime(names, format="%Y-%m-%d", errors="coerce")


def _outcomes(rows: pd.DataFrame, truth: Source) -> pd.DataFrame:
    """The category that came true, as `outcome`, with the columns that say of which forecasts."""
    with opened(truth) as columns:
        if columns.find("oracle_value"):
            return _oracles_outcomes(columns, set(rows["category"]))
    if _dates(rows["category"]).notna().all():
        return _peak_weeks(rows, read_truth(truth, rows, None, None))
    raise InputError(
        "The truth does not say which category came true. Give the hub's oracle output as the truth, "
        "or, for FluSight's rate changes, its admissions and --locations."
    )


def _oracles_outcomes(columns: Columns, categories: set[str]) -> pd.DataFrame:
    """A hub's oracle output has the value 1 for the category that came true. Its last vintage is the truth."""
    ids = columns.text("output_type_id")
    wanted = ids.isin(_TRENDS if categories <= set(_TRENDS) else categories)
    columns.keep(wanted & (columns.numbers("oracle_value") == 1))
    table = pd.DataFrame({SERIES: columns.text("location"), "outcome": columns.text("output_type_id")})
    if columns.find("target_end_date") and not columns.text("target_end_date").isin(["", "NA"]).all():
        table[TIME] = columns.dates("target_end_date")
    if columns.find("horizon") and columns.numbers("horizon").notna().all():
        table["horizon"] = columns.numbers("horizon").astype(int)
    keys = [name for name in table if name != "outcome"]
    if columns.find("as_of"):
        table = table.loc[columns.dates("as_of").sort_values().index].drop_duplicates(keys, keep="last")
    table = table.drop_duplicates()
    if table.duplicated(keys).any():
        raise InputError("it gives two outcomes for one forecast. Keep the rows of one target and season.")
    return table


def _peak_weeks(rows: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """Of the weeks that a round's forecasts list, the first with the highest count, once all have a count."""
    weeks = rows[[SERIES, TIME, "category"]].drop_duplicates()
    weeks = weeks.assign(
        **{SERIES: respelled(weeks[SERIES], set(truth[SERIES]))}, week=_dates(weeks["category"])
    )
    counts = truth.rename(columns={TIME: "week", rows["variable"].iloc[0]: "count"})
    weeks = weeks.merge(counts[[SERIES, "week", "count"]], how="left")
    whole = weeks["count"].notna().groupby([weeks[SERIES], weeks[TIME]]).transform("all")
    peaks = (
        weeks[whole].sort_values(["count", "week"], ascending=[False, True]).drop_duplicates([SERIES, TIME])
    )
    return peaks[[SERIES, TIME]].assign(outcome=peaks["category"])
