"""One self-contained page about a fit and its forecast, or about scores."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bnode_stan.checks import check
from bnode_stan.data.describe import describe
from bnode_stan.data.frame import SERIES
from bnode_stan.draws.summary import split_by_series
from bnode_stan.files import write_bytes
from bnode_stan.plots import pages
from bnode_stan.pretrained.projection import RECENT_ORIGINS
from bnode_stan.results.fit import Fit
from bnode_stan.results.forecast import Forecast
from bnode_stan.results.forecaster_fit import ForecasterFit, one_step_forecasts
from bnode_stan.results.many import Fits, Forecasts
from bnode_stan.scoring.scores import Scores
from bnode_stan.workflow.predictive_checks import posterior_check
from bnode_stan.workflow.prior_vs_posterior import prior_vs_posterior

AnyFit = Fit | ForecasterFit | Fits

_MOST_CHECKED = 60
_MOST_PLOTTED = 12  # columns and series, or parameters, beyond which only the table is shown


def report(result: AnyFit | Scores, path: str | Path, forecast: Forecast | Forecasts | None = None) -> None:
    """Write one self-contained page, with a verdict in plain words.

    Parameters
    ----------
    result
        A fit of any kind, or scores.
    path
        The HTML file to write.
    forecast
        A forecast from the fit, to show with it.
    """
    check("result", result, lambda given: isinstance(given, AnyFit | Scores), "a Fit, Fits or Scores")
    write_bytes(page_and_picture(result, forecast)[0].encode(), Path(path))


def page_and_picture(result: AnyFit | Scores, forecast: Forecast | Forecasts | None) -> tuple[str, bytes]:
    """The report, and the PNG of its scores or its forecast, which is empty if there is neither."""
    if isinstance(result, Scores):
        from bnode_stan.plots.scores import plot_scores

        picture = pages.png(plot_scores(result))
        return _scores_page(result, picture), picture
    picture = _png(forecast.plot()) if forecast else b""
    return _fit_page(result, forecast, picture), picture


def _png(axes: Any) -> bytes:
    from matplotlib import pyplot

    figure = np.ravel(axes)[0].figure
    try:
        return pages.png(figure)
    finally:
        pyplot.close(figure)


def _fit_page(result: AnyFit, forecast: Forecast | Forecasts | None, picture: bytes) -> str:
    fits: Mapping[str, Any] = result.series if isinstance(result, Fits) else {"": result}
    first = next(iter(fits.values()))
    pretrained = isinstance(first, ForecasterFit)
    parts = [
        pages.element(
            "p",
            f"Fitted to {describe(result.frame)}. {first.model.description() if pretrained else ''}".strip(),
        ),
        pages.judgement((forecast or result).verdict),
    ]
    if forecast:
        names = {0.025: "2.5%", 0.25: "25%", 0.5: "median", 0.75: "75%", 0.975: "97.5%"}
        rows = forecast.quantiles(list(names))
        wide = rows.pivot(index=list(rows.columns[:-2]), columns="quantile", values="value")
        parts += [
            pages.element("h2", "Forecast"),
            pages.image(picture, "The data and the forecast, with 50, 80 and 95% bands"),
            pages.table(wide.rename(columns=names).rename_axis(columns=None).reset_index()),
        ]
    parts += _about_forecaster(fits) if pretrained else _about_model(result, fits)
    return pages.page("Forecast" if forecast else "Fit", parts)


def _about_forecaster(fits: Mapping[str, ForecasterFit]) -> list[str]:
    rows = []
    for name, one in islice(fits.items(), _MOST_CHECKED):
        spreads = split_by_series(one.tree["posterior"].to_dataset()["spread"])
        for own in one_step_forecasts(one.model, one.tree, _MOST_CHECKED):
            shares = {f"within the {level}% band": own.figures[f"cov{level}"] for level in (50, 95)}
            widening = {"widening": float(spreads[own.series].median())}
            rows.append({SERIES: name or own.series or own.variable} | shares | widening)
    return [
        pages.element("h2", "How did it do lately?"),
        pages.element(
            "p",
            f"Each of the last {RECENT_ORIGINS} values was forecast from the step before it. The table gives the share "
            "of them within the bands, and the factor by which the series' own past has widened its bands. "
            f"It shows {_MOST_CHECKED} series at most. A backtest scores longer horizons.",
        ),
        pages.table(pd.DataFrame(rows)),
    ]


def _about_model(result: AnyFit, fits: Mapping[str, Fit]) -> list[str]:
    checks = {name: posterior_check(one) for name, one in fits.items()}
    first = next(iter(fits.values()))
    replicated, updated = next(iter(checks.values())), prior_vs_posterior(first)
    drawn = len(fits) == 1 and result.diagnostics.draws > 1
    compared = pd.concat(
        {name: one.table for name, one in checks.items()}, names=[SERIES if len(fits) > 1 else None]
    )
    parts = [
        pages.element("h2", "Does the model reproduce the data?"),
        pages.element(
            "p",
            "cov50 and cov95 are the shares of the data within the fit's bands. Each p is the share of simulated "
            "data sets whose statistic is above the real one's; near 0 or 1, the model seldom gives such data.",
        ),
        pages.table(compared.reset_index(level=0) if len(fits) > 1 else compared),
    ]
    if drawn and len(compared) <= _MOST_PLOTTED:
        parts.append(pages.image(_png(replicated.plot()), "The data among data simulated from the fit"))
    parts += [
        pages.element("h2", "Parameters, and states at the last time"),
        pages.table(result.summary().reset_index()),
    ]
    if drawn and 0 < len(updated.posterior) <= _MOST_PLOTTED:
        parts.append(pages.image(_png(updated.plot()), "Each parameter's prior and posterior"))
    return [*parts, pages.element("h2", "Model"), first.model._repr_html_()]


def _scores_page(scores: Scores, picture: bytes) -> str:
    summary, details = scores.summary(), []
    for row in summary.to_dict("records"):
        name = " ".join(str(row[key]) for key in ("model", "variable") if key in row)
        against = f", and its WIS is {row['rel_wis']:.2f} times the baseline's" if "rel_wis" in row else ""
        details.append(
            f"{name}: 95% intervals held {row['cov95']:.0%} of {row['n']:,} observations{against}."
        )
    if not scores.trusted:
        sound, headline = False, "Some fits behind these scores did not converge, or did not fit their data."
    elif "rel_wis" not in summary:
        sound, headline = True, "There is no baseline to compare these forecasts with."
    else:
        better = summary["rel_wis"] < 1
        sound = bool(better.all())
        headline = f"{'All' if sound else 'Some' if better.any() else 'None'} of these forecasters beat the baseline."
        if len(better) == 1:
            headline = f"The forecasts {'beat' if sound else 'did not beat'} the baseline."
    parts = [
        pages.verdict(sound, headline, [*details, *scores.notes]),
        pages.image(picture, "WIS by horizon, coverage and the PIT"),
        pages.table(summary),
        pages.element("h2", "By horizon"),
        pages.table(scores.summary("horizon")),
    ]
    return pages.page("Scores", parts)
