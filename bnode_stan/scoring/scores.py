"""Scoring forecasts against what was observed, and against a baseline."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.checks import check
from bnode_stan.draws.verdict import Verdict
from bnode_stan.errors import InputError
from bnode_stan.reading.known_columns import Source
from bnode_stan.reading.meaning.gaps import Gaps
from bnode_stan.scoring.inputs import IDS, TASK, OutputType, Sources, read_forecasts, repeats
from bnode_stan.scoring.pmfs import score_pmfs
from bnode_stan.scoring.quantiles import INTERVALS, PARTS, score_quantiles
from bnode_stan.scoring.samples import score_samples
from bnode_stan.scoring.truth import REPLICATE, named, paired, read_truth
from bnode_stan.wording import counted, listed

_LOSSES = ("wis", "log_wis", "rps", "log_score", "crps", "energy")


@dataclass(frozen=True)
class Scores:
    """`tasks` has a row for each forecast: its model and task, `observed`, `median`, `wis`, `log_wis`,
    `cov50`, `cov95`, the levels `pit_low` and `pit_high` on either side of the observation, the three parts
    of WIS, and the baseline's losses if there is one. Pmfs add `rps` and `log_score`, and samples add `crps`
    and `energy`. `verdicts` are those of the fits behind a backtest's scores.
    """

    tasks: pd.DataFrame
    notes: tuple[str, ...] = ()
    verdicts: dict[str, Verdict] = field(default_factory=dict)

    @property
    def trusted(self) -> bool:
        return all(verdict.trusted for verdict in self.verdicts.values())

    def summary(self, by: str | Sequence[str] = ()) -> pd.DataFrame:
        """Means by model, variable and any other columns. Relative WIS is a ratio of means on shared tasks."""
        more = [by] if isinstance(by, str) else list(by)
        if unknown := set(more) - set(TASK):
            raise InputError(
                f"Scores cannot be split by {listed(sorted(unknown))}. Choose from {listed(TASK)}."
            )
        keys = list(
            dict.fromkeys(["model", *(["variable"] if self.tasks["variable"].nunique() > 1 else []), *more])
        )
        groups = self.tasks.groupby(keys)
        losses = _losses(self.tasks)
        table = groups[[*losses, *INTERVALS]].mean(skipna=False)
        table.insert(0, "n", groups.size())
        if "baseline_wis" in self.tasks:
            shared = self.tasks.dropna(subset="baseline_wis").groupby(keys)
            for loss in (loss for loss in losses if f"baseline_{loss}" in self.tasks):
                table[f"rel_{loss}"] = shared[loss].sum(skipna=False) / shared[f"baseline_{loss}"].sum(
                    skipna=False
                )
        return table.join(groups[list(PARTS)].mean(skipna=False)).reset_index()

    def pit(self, model: str, edges: Floats) -> Floats:
        """The PIT's density between the edges, which is 1 for a calibrated forecast.

        Each observation is spread evenly between the levels on either side of it, so ties need no random draw.
        """
        own = self.tasks[self.tasks["model"] == model]
        low, high = (own[[side]].to_numpy() for side in ("pit_low", "pit_high"))
        below = np.clip((edges - low) / np.maximum(high - low, 1e-12), 0, 1).mean(axis=0)
        return np.asarray(np.diff(below) / np.diff(edges))


def score(
    forecasts: Sources,
    truth: Source,
    *,
    baseline: Sources | None = None,
    target: str | None = None,
    exclude: Collection[str] = (),
    gaps: Gaps | None = None,
    output_type: OutputType = "quantile",
) -> Scores:
    """Score forecasts against what was observed.

    Parameters
    ----------
    forecasts, baseline
        Hub submissions, `forecast.csv` files, folders of them, or data frames laid out like either.
        If the baseline's files hold several models, it is the one with "baseline" in its name.
    truth
        A hub's target data, or a table with the forecast variables as columns.
    target
        The target or variable to score. By default, a hub's weekly admissions, or every variable.
    exclude
        Series to leave out, such as "US", whose counts outweigh all the states'.
    gaps
        What the truth's blank cells and absent rows mean, as in `read_table`.
    output_type
        Which rows of a hub's files to score: "quantile", "pmf", or "sample" for trajectories.

    Returns
    -------
    `Scores`, with a row for each forecast in `tasks`, and their means in `summary()`.
    """
    check("output_type", output_type, lambda given: given in tuple(IDS), f"one of {listed(IDS)}")
    excluded = [exclude] if isinstance(exclude, str) else exclude

    def scored(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        if output_type == "pmf":
            return score_pmfs(rows, truth, excluded)
        rows, notes = paired(rows, read_truth(truth, rows, target, gaps), excluded)
        rule = score_samples if output_type == "sample" else score_quantiles
        return rule(rows, ["model", *_keys(rows)]), notes

    rows, unread = read_forecasts(forecasts, target, output_type)
    tasks, notes = scored(rows)
    notes = unread + notes
    if baseline is not None:
        rows = _one_model(read_forecasts(baseline, target, output_type)[0])
        if rows["variable"].nunique() == 1 == tasks["variable"].nunique() and "" in {
            *rows["variable"],
            *tasks["variable"],
        }:
            rows["variable"] = tasks["variable"].iloc[0]
        theirs = scored(rows)[0].set_index(_keys(tasks))
        tasks = tasks.join(theirs[_losses(theirs)].add_prefix("baseline_"), on=_keys(tasks))
        if "energy" in tasks:
            alike = tasks.join(theirs["trajectory"].rename("theirs"), on=_keys(tasks))["theirs"]
            tasks["baseline_energy"] = tasks["baseline_energy"].where(alike == tasks["trajectory"])
        if (alone := tasks["baseline_wis"].isna()).all():
            raise InputError(
                "The baseline shares no series, horizon and time with the forecasts. Check its files."
            )
        if alone.any():
            lacking = f"{counted(int(alone.sum()), 'forecast')} that the baseline lacks"
            notes.append(f"Relative WIS leaves out {lacking}, {named(tasks[alone])}.")
    return Scores(tasks, tuple(notes))


def _one_model(rows: pd.DataFrame) -> pd.DataFrame:
    """Files of different names may be one baseline's rounds, as long as no task comes twice."""
    if not repeats(rows.assign(model="")).any():
        return rows.assign(model="baseline")
    models = list(rows["model"].unique())
    if len(named := [name for name in models if "baseline" in name.lower()]) != 1:
        raise InputError(f"The baseline's files hold the models {listed(models)}. Give those of one.")
    return pd.DataFrame(rows[rows["model"] == named[0]])


def _keys(rows: pd.DataFrame) -> list[str]:
    return [key for key in (*TASK, REPLICATE) if key in rows]


def _losses(tasks: pd.DataFrame) -> list[str]:
    return [loss for loss in _LOSSES if loss in tasks]
