"""One self-contained page about a fit and its forecast, or about scores."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bnode_stan.checks import check
from bnode_stan.data.describe import describe
from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.draws.summary import split_by_series
from bnode_stan.files import write_bytes
from bnode_stan.plots import pages
from bnode_stan.pretrained.projection import RECENT_ORIGINS
from bnode_stan.results.fit import Fit
from bnode_stan.results.forecast import Forecast
from bnode_stan.results.forecaster_fit import ForecasterFit, one_step_forecasts
from bnode_stan.results.many import AnyFit, Fits, Forecasts
from bnode_stan.scoring.scores import Scores
from bnode_stan.wording import moment, rounded
from bnode_stan.workflow.briefing import Briefing, briefing, percent
from bnode_stan.workflow.predictive_checks import posterior_check
from bnode_stan.workflow.prior_vs_posterior import prior_vs_posterior

_SHOWN_LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)
_MOST_TIMES = 4  # in the table of several series
_MOST_CHECKED = 60
_MOST_PLOTTED = 12  # columns and series, or parameters, beyond which only the table is shown


def report(
    result: AnyFit | Scores,
    path: str | Path,
    forecast: Forecast | Forecasts | None = None,
    said: Briefing | None = None,
) -> None:
    """Write one self-contained page, in plain words.

    Parameters
    ----------
    result
        A fit of any kind, or scores.
    path
        The HTML file to write.
    forecast
        A forecast from the fit, to show with it.
    said
        The forecast's `briefing`, if it should have a threshold, R_t or an earlier forecast in it.
    """
    check("result", result, lambda given: isinstance(given, AnyFit | Scores), "a Fit, Fits or Scores")
    write_bytes(page_and_pictures(result, forecast, said)[0].encode(), Path(path))


def page_and_pictures(
    result: AnyFit | Scores, forecast: Forecast | Forecasts | None, said: Briefing | None
) -> tuple[str, dict[str, bytes]]:
    """The report, and by name the PNGs of its scores, or of its forecast and R_t."""
    if isinstance(result, Scores):
        from bnode_stan.plots.scores import plot_scores

        picture = pages.png(plot_scores(result))
        return _scores_page(result, picture), {"scores": picture}
    if not forecast:
        return pages.page("Fit", [pages.judgement(result.verdict), *_about(result)]), {}
    said = said or briefing(result, forecast)
    axes = np.ravel(forecast.plot())
    for place in axes if said.threshold is not None else ():
        _mark_threshold(place, said.threshold)
    drawn = {"forecast": axes} | ({"rt": np.ravel(said.rates.plot())} if said.rates else {})
    pictures = {name: _png(each) for name, each in drawn.items()}
    words = {"forecast": "The data and the forecast, with 50, 80 and 95% bands", "rt": "The rate over time"}
    shown = {name: pages.panels(pictures[name], list(drawn[name]), words[name]) for name in drawn}
    return _forecast_page(result, forecast, said, shown), pictures


def _mark_threshold(place: Any, level: float | None) -> None:
    """Unless it lies outside the panel."""
    low, high = place.get_ylim()
    if low < level < high:
        place.axhline(level, color="black", linestyle="--", linewidth=0.8)
        place.annotate(
            "Threshold", (0.5, level), xycoords=place.get_yaxis_transform(), va="bottom", size="small"
        )


def _png(axes: Any) -> bytes:
    from matplotlib import pyplot

    figure = np.ravel(axes)[0].figure
    try:
        return pages.png(figure)
    finally:
        pyplot.close(figure)


def _forecast_page(
    result: AnyFit, forecast: Forecast | Forecasts, said: Briefing, pictures: dict[str, str]
) -> str:
    """The answer comes first, unless it is not to be trusted."""
    verdict = said.verdict
    origin = pages.element("p", f"From the data up to {moment(said.table['origin'].max())}.")
    if verdict.trusted:
        answer = [
            origin,
            *(pages.element("p", first, "answer") + pages.bullets(rest) for first, *rest in said.points),
        ]
        lead = [
            *answer,
            pages.judgement(replace(verdict, diagnostics=None) if verdict.state != "point" else verdict),
        ]
    else:
        lead = [pages.judgement(verdict), origin]
    parts = [*lead, *(_overview(said.table) if len(said.table) > 2 else [])]
    parts += [
        pages.element("h2", "What comes next"),
        pictures["forecast"],
        *_ranges(forecast.quantiles(_SHOWN_LEVELS)),
    ]
    if "rt" in pictures:
        parts += [pages.element("h2", "How fast it spreads"), pictures["rt"]]
    sampled = pages.bullets(verdict.diagnostics.lines if verdict.diagnostics else [])
    return pages.page("Forecast", [*parts, pages.folded("Diagnostics", [sampled, *_about(result)])])


def _ranges(rows: pd.DataFrame) -> list[str]:
    """A row for each time; or, of several series and columns, a row for each of those and some of the times."""
    keys = [key for key in (SERIES, "variable") if key in rows and rows[key].nunique() > 1]
    wide = rows.pivot(index=[*keys, TIME], columns="quantile", values="value").map(rounded)
    low, lower, median, upper, high = (wide[level] for level in _SHOWN_LEVELS)
    if not keys:
        shown = {"median": median, "50% range": lower + " to " + upper, "95% range": low + " to " + high}
        return [pages.table(pd.DataFrame(shown).reset_index())]
    cells = (median + " (" + low + " to " + high + ")").unstack(TIME)
    chosen = cells.iloc[:, np.unique(np.linspace(0, cells.shape[1] - 1, _MOST_TIMES).round().astype(int))]
    return [
        pages.element("p", "Each median, with its 95% range. forecast.csv has every time and quantile."),
        pages.table(chosen.rename(columns=moment).rename_axis(columns=None).reset_index(), pages.MOST_SERIES),
    ]


def _overview(table: pd.DataFrame) -> list[str]:
    keys = [key for key in (SERIES, "variable", "origin") if key in table and table[key].nunique() > 1]
    ranges = table["low"].map(rounded) + " to " + table["high"].map(rounded)
    shown = table[[*keys, "trend"]].assign(
        chance_of_rise=table["chance_of_rise"].map(percent),
        change=table["change"].map("{:+.0%}".format, na_action="ignore"),
        latest=table["latest"],
        next=table["next"],
    )
    shown["95% range"] = ranges
    note = (
        "Change compares the next periods with as many before, and next is the median for the first of them."
    )
    if "passes_threshold" in table:
        shown["passes_threshold"] = table["passes_threshold"].map(percent)
    if "latest_was" in table:
        shown[["previous_next", "latest_was"]] = table[["previous_next", "latest_was"]]
        note += " Last come the previous forecast's median, and where the latest value fell in its 95% range."
    shown = shown.rename(columns=lambda name: name.replace("_", " "))
    orders = {
        name.replace("_", " "): shown.loc[table[name].sort_values(ascending=False, kind="stable").index]
        for name in ("chance_of_rise", "change", "passes_threshold", "next")
        if name in table
    }
    by_name = shown.sort_values(keys, kind="stable")
    return [
        pages.element("h2", "Overview"),
        pages.element("p", note),
        pages.sortable(orders | {"name": by_name}),
    ]


def _about(result: AnyFit) -> list[str]:
    fits: Mapping[str, Any] = result.series if isinstance(result, Fits) else {"": result}
    first, fitted = next(iter(fits.values())), f"Fitted to {describe(result.frame)}."
    if isinstance(first, ForecasterFit):
        return [pages.element("p", f"{fitted} {first.model.description()}"), *_about_forecaster(fits)]
    return [pages.element("p", fitted), *_about_model(result, fits)]


def _about_forecaster(fits: Mapping[str, ForecasterFit]) -> list[str]:
    rows = []
    for name, one in islice(((name, x) for name, fit in fits.items() for x in fit.signals()), _MOST_CHECKED):
        spreads = split_by_series(one.tree["posterior"].to_dataset()["spread"])
        for own in one_step_forecasts(one.model, one.tree, _MOST_CHECKED):
            shares = {f"within the {level}% band": own.figures[f"cov{level}"] for level in (50, 95)}
            widening = {"widening": float(spreads[own.series].median())}
            rows.append({SERIES: name or own.series, "variable": own.variable} | shares | widening)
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
