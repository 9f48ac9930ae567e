"""Models side by side: by forecasts of data that they have not seen, or by their evidence."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import softmax

from bnode_stan.arrays import Floats
from bnode_stan.checks import check
from bnode_stan.errors import InputError
from bnode_stan.fitting.fit import fit
from bnode_stan.model.model import Model
from bnode_stan.pretrained.model import Forecaster
from bnode_stan.problem.bind import columns_of, tidy
from bnode_stan.workflow.backtest import backtest


def compare(
    models: Mapping[str, Model | Forecaster],
    frame: pd.DataFrame,
    by: Literal["forecasts", "evidence"] = "forecasts",
    *,
    horizon: int = 4,
    origins: int | Sequence[Any] = 10,
    **options: Any,
) -> pd.DataFrame:
    """Rank models of the same data.

    Parameters
    ----------
    models
        Two or more, by name. `forecaster(...)` may be among them if they are compared by forecasts.
    frame
        The table.
    by
        With "forecasts", each is backtested from the same origins and ranked by WIS. With "evidence", each is fitted
        by parallel tempering, and `probability` takes them as equally likely beforehand.
    horizon, origins
        Those of `backtest`.
    options
        Those of `backtest`, or of `fit` for the evidence.

    Returns
    -------
    A row for each model, the best first. `behind` is its distance from the best, with a standard error.
    """
    check("by", by, ("forecasts", "evidence").__contains__, '"forecasts" or "evidence"')
    wanted = 'two or more Models by name, as in {"simple": one, "hybrid": other}'
    check(
        "models",
        models,
        lambda given: len(given) > 1 and all(isinstance(given[n], Model | Forecaster) for n in given),
        wanted,
    )
    if len(set(map(_forecast_by, models.values()))) > 1:
        raise InputError(
            "The models observe different columns, so they cannot be compared. Give them the same."
        )
    if by == "evidence":
        written = {name: model for name, model in models.items() if isinstance(model, Model)}
        if len(written) < len(models):
            raise InputError("The pretrained forecaster has no evidence. Compare by forecasts.")
        return _by_evidence(written, frame, options)
    return _by_forecasts(models, frame, horizon, origins, options)


def _forecast_by(model: Model | Forecaster) -> tuple[frozenset[str], str | None]:
    """The columns that the model forecasts, and the name of their total if it adds one."""
    if isinstance(model, Forecaster):
        return frozenset(model.columns), model.total
    columns_of(model)
    return frozenset(model.system.observations), None


def _by_forecasts(
    models: Mapping[str, Model | Forecaster],
    frame: pd.DataFrame,
    horizon: int,
    origins: int | Sequence[Any],
    options: dict[str, Any],
) -> pd.DataFrame:
    rows, rounds = {}, {}
    for name, model in models.items():
        result = backtest(model, frame, horizon, origins=origins, **options)
        tasks = result.scores.tasks
        # The nth time at each horizon belongs to the nth origin.
        rounds[name] = tasks.groupby(tasks.groupby("horizon")["time"].rank(method="dense"))["wis"].mean()
        means = tasks[["wis", "log_wis", "cov50", "cov95"]].mean(skipna=False)
        rows[name] = {**means.to_dict(), "unconverged": len(result.unconverged)}
        rows[name]["misfit"] = sum(verdict.state == "misfit" for verdict in result.verdicts.values())
    table = pd.DataFrame.from_dict(rows, orient="index").sort_values("wis").rename_axis("model")
    gaps = pd.DataFrame(rounds).sub(rounds[table.index[0]], axis=0)
    lags = int(tasks.groupby("time")["horizon"].nunique().max()) - 1
    errors = gaps.apply(lambda gap: _error_of_mean(gap.dropna().to_numpy(), lags))
    return table.assign(behind=table["wis"] - table["wis"].iloc[0], behind_error=errors)


def _error_of_mean(gaps: Floats, lags: int) -> float:
    """Rounds up to `lags` apart are scored on some of the same times, so they err together (Diebold and Mariano)."""
    count, offsets = len(gaps), gaps - gaps.mean()
    if count < 2:
        return np.nan
    shared = sum(float(offsets[lag:] @ offsets[:-lag]) for lag in range(1, min(lags, count // 2) + 1))
    return float(np.sqrt((offsets @ offsets + 2 * max(shared, 0)) / (count * (count - 1))))


def _by_evidence(models: Mapping[str, Model], frame: pd.DataFrame, options: dict[str, Any]) -> pd.DataFrame:
    if len({len(tidy(model, frame)) for model in models.values()}) > 1:
        raise InputError(
            "The models' windows hold different rows, so their evidence differs in kind. Set window=0."
        )
    kinds = {
        frozenset((c, seen.counts) for c, seen in m.system.observations.items()) for m in models.values()
    }
    if len(kinds) > 1:
        raise InputError(
            "One model gives probabilities of counts and another densities. Compare them by forecasts."
        )
    for name, model in models.items():
        if model.temperature != 1 or not model.system.proper:
            raise InputError(
                f'"{name}" has a flat prior or a temperature, and so no evidence. Compare by forecasts.'
            )
    rows = {}
    for name, model in models.items():
        fitted = fit(model, frame, "pt", **options)
        found = fitted.tree["tempering"].to_dataset()
        rows[name] = {key: float(found.get(key, np.nan)) for key in ("log_evidence", "log_evidence_error")}
        rows[name]["converged"] = fitted.diagnostics.converged
        rows[name]["misfit"] = fitted.verdict.state == "misfit"
    table = pd.DataFrame.from_dict(rows, orient="index").sort_values("log_evidence", ascending=False)
    evidence, errors = table["log_evidence"].to_numpy(), table["log_evidence_error"].to_numpy()
    gap_errors = np.append(0, np.hypot(errors[1:], errors[0]))
    return table.assign(
        behind=evidence[0] - evidence, behind_error=gap_errors, probability=softmax(evidence)
    ).rename_axis("model")
