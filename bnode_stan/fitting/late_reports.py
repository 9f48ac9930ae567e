"""Fitting a model to counts that are still being reported.

Each count is fitted as it stands, to the share of the model's signal that the nowcast says is in. That step of
reporting belongs to the sampled problem alone: the model, its forecasts and its scenarios are of final values.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.arrays import Floats, Mask
from bnode_stan.data.frame import SERIES, SETTLED, TIME, has_vintages, latest, value_columns
from bnode_stan.draws.netcdf import tree_name
from bnode_stan.draws.verdict import Finding
from bnode_stan.errors import InputError
from bnode_stan.fitting.methods.nuts import NutsSampling
from bnode_stan.fitting.nowcast import Nowcast, nowcast, vintages_in
from bnode_stan.fitting.plan import Plan
from bnode_stan.model.expressions import ONE, ZERO, Name, call
from bnode_stan.model.model import Model
from bnode_stan.model.priors import standard_prior
from bnode_stan.model.system import System, observed
from bnode_stan.nowcasts.lateness import TELLING, WIDEST
from bnode_stan.nowcasts.suspicion import falling_stretch
from bnode_stan.pretrained.model import Forecaster
from bnode_stan.pretrained.panel import DAY, Panel
from bnode_stan.pretrained.tables import LEAST_VALUES, Laid, laid_out
from bnode_stan.problem.bind import Bound, Tidy, bind, bind_dataset, roles_in
from bnode_stan.problem.dataset import Covariate, Dataset
from bnode_stan.problem.parameterisation import FlowNoise
from bnode_stan.problem.problem import Problem
from bnode_stan.reading.read_table import read_table
from bnode_stan.results.late_reports import NOWCAST, at_points, completed
from bnode_stan.samplers.settings import Nuts
from bnode_stan.wording import moment, quoted


def late_columns(model: Model) -> list[str]:
    """The columns that can take a nowcast: counts whose family has a mean."""
    return [
        name for name, seen in model.system.observations.items() if seen.counts and "mean" in seen.written
    ]


def with_vintages(model: Model, frame: pd.DataFrame) -> pd.DataFrame:
    """The tidy frame of the model's columns, with any vintages if it can use them."""
    roles, known = roles_in(model), getattr(frame, "attrs", {}).get(SETTLED, ())
    columns, wanted = roles["value"], bool(late_columns(model))
    if wanted and set(columns) <= set(known) and has_vintages(frame) and value_columns(frame) == columns:
        return frame
    return read_table(frame, **roles, as_of=wanted)


@dataclass(frozen=True)
class LateReports:
    """`bound` has the user's model and the latest values, and a problem that allows for what they lack.

    `groups` are for the fit's tree, and are empty if nothing is late. `problems` say that a nowcast has not converged.
    """

    bound: Bound
    groups: dict[str, xr.Dataset] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    problems: tuple[str, ...] = ()


def bind_latest(model: Model, frame: pd.DataFrame) -> Bound:
    """To the last vintage of a tidy frame, refusing what cannot be said of its late reports."""
    if model.reporting_delay or model.incomplete:
        if not late_columns(model):
            raise InputError(
                "A nowcast needs a column that is observed as poisson, neg_binomial or robust_neg_binomial. "
                "Leave out --reporting-delay and --incomplete."
            )
        _nowcaster(model, late_columns(model)[0]).refuse_beside_vintages(frame)
    return bind(model, Tidy(latest(frame)))


def late_reports(model: Model, given: pd.DataFrame | Tidy, plan: Plan) -> LateReports:
    """Bind the model to the table, and nowcast each column of counts of which something is late."""
    frame = given.frame if isinstance(given, Tidy) else with_vintages(model, given)
    bound = bind_latest(model, frame)
    data, told = bound.problem.data, bool(has_vintages(frame) or model.reporting_delay or model.incomplete)
    sampling = NutsSampling(Nuts(), Plan(seed=plan.seed, cores=plan.cores), lambda _: None)
    parts, findings, problems = {}, [], []
    for column in late_columns(model):
        if not (told or (model.incomplete is None and _may_be_falling(bound.problem, column))):
            continue
        nowcaster = _nowcaster(model, column)
        laid = laid_out(nowcaster, latest(frame), last=data.last)
        if not told:
            nowcaster = replace(nowcaster, incomplete=falling_stretch(laid.panel))
        if recent := nowcast(nowcaster, laid, vintages_in(frame, column, laid), sampling):
            parts[column] = _labelled(recent, laid, data.series)
            findings += [] if told else [_suspected(column, laid, len(recent.doubt))]
            problems += [f"The nowcast of {quoted(column)} has not converged."] * (
                not recent.diagnostics.converged
            )
    if has_vintages(frame):
        text = "{} takes no nowcast, which is for counts. Its latest values are fitted as if they were final."
        others = [name for name in model.system.observations if name not in late_columns(model)]
        findings += [Finding("pattern", text.format(quoted(name)), name) for name in others]
    if not parts:
        return LateReports(bound, findings=tuple(findings))
    return LateReports(
        _allowing_for(bound, parts), {NOWCAST: _group(parts)}, tuple(findings), tuple(problems)
    )


def _nowcaster(model: Model, column: str) -> Forecaster:
    return Forecaster(column, "counts", reporting_delay=model.reporting_delay, incomplete=model.incomplete)


def _may_be_falling(problem: Problem, column: str) -> bool:
    """A first look at new daily counts, which spares most fits the work of laying them out."""
    data = problem.data
    daily = data.clock.spacing.name == "daily" and problem.system.counts_incidence(column)
    each_day = (data.values[column] / data.periods(column)).T
    return daily and falling_stretch(Panel(each_day, data.points.numbers, DAY)) > 0


def _suspected(column: str, laid: Laid, count: int) -> Finding:
    time, value = moment(laid.times[-1]), float(laid.panel.values[-1].sum())
    text = (
        f"The last {count} values of {quoted(column)} fall as incomplete reports do, to {value:.10g} on {time}. "
        "The fit takes them to be incomplete. If the fall is real, pass --incomplete 0."
    )
    return Finding("latest", text, column, time=time, value=value)


def _labelled(recent: Nowcast, laid: Laid, series: list[str]) -> xr.Dataset:
    part = recent.group(laid.times).drop_dims("weights").assign(bias=((TIME, SERIES), recent.bias))
    if not series:
        return part.squeeze(SERIES)
    return part.assign_coords({SERIES: laid.names.to_numpy(dtype=str)}).reindex({SERIES: np.array(series)})


def _group(parts: dict[str, xr.Dataset]) -> xr.Dataset:
    draws = min(part.sizes["draw"] for part in parts.values())
    variables = [
        part.isel(draw=slice(draws))[name].rename(tree_name(column + ending))
        for column, part in parts.items()
        for name, ending in (("final", ""), ("share", "_share"), ("doubt", "_doubt"))
    ]
    return xr.merge(variables, join="outer")


def _allowing_for(bound: Bound, parts: dict[str, xr.Dataset]) -> Bound:
    """Scales and starts come from the completed values. A value of which too little is in is left out."""
    data, system = bound.problem.data, bound.problem.system.grouped
    problem, sketch = bind_dataset(bound.model, completed(data, {c: x["final"] for c, x in parts.items()}))
    values, limits, covariates = dict(data.values), dict(data.limits), dict(data.covariates)
    for column in [name for name in system.observations if set(system.cells_of(name)) & set(parts)]:
        for cell in system.cells_of(column):
            unseen, share, doubt = _at_points(parts.get(cell), data, cell)
            values[cell], limits[cell] = (np.where(unseen, np.nan, x[cell]) for x in (values, limits))
            if unseen.any() and np.isfinite(np.fmax(values[cell], limits[cell])).sum() < LEAST_VALUES:
                raise InputError(
                    f"Fewer than {LEAST_VALUES} of the fitted values of {quoted(cell)} are near complete. "
                    "Widen --window."
                )
            covariates[f"share({cell})"] = _over_points(problem.system, data, np.where(unseen, 1, share), 1)
            covariates[f"doubt({cell})"] = _over_points(problem.system, data, np.where(unseen, 0, doubt), 0)
            problem = _unpinned(problem, cell, unseen)
        system = _reported_late(system, column)
    data = replace(data, values=values, limits=limits, covariates=covariates)
    return bound._replace(problem=replace(problem, system=system.written_out, data=data), sketch=sketch)


def _at_points(part: xr.Dataset | None, data: Dataset, column: str) -> tuple[Mask, Floats, Floats]:
    """(series, times): where too little is in, the share that is, and the doubt about its log."""
    if part is None:
        none = np.zeros(data.values[column].shape)
        return none > 0, none + 1, none
    return (
        at_points((part["share"] <= TELLING).astype(float), data, column, 0) > 0,
        at_points(part["share"] * np.exp(-part["bias"]), data, column, 1),
        at_points(part["doubt"].clip(max=WIDEST), data, column, 0),
    )


def _over_points(system: System, data: Dataset, values: Floats, later: float) -> Covariate:
    """From (series, times), with the value for the periods that are forecast."""
    times = data.clock.covariate_times(data.points.times.append(data.future(system, 1).times))
    return Covariate([(times, np.append(row, later)) for row in values])


def _reported_late(system: System, column: str) -> System:
    """The share's log errs by one amount in all periods, series and groups, and by another in each count."""
    share, doubt, error = (Name(f"{part}({column})") for part in ("share", "doubt", "share_error"))
    seen = system.observations[column].reported_with("late", share * call("exp", doubt * error))
    if phi := seen.written.get("phi"):
        seen = replace(seen, written=seen.written | {"phi": phi / (ONE + phi * doubt * doubt)})
    groups = system.groups.copy()
    for part in "share", "doubt":
        cells = [f"{part}({cell})" for cell in system.cells_of(column)]
        groups.add(f"{part}({column})", groups.shape(observed(column)), cells)
    return replace(
        system,
        groups=groups,
        parameters=system.parameters | {error.text: standard_prior("normal", ZERO, ONE)},
        covariates=(*system.covariates, share.text, doubt.text),
        observations=system.observations | {column: seen},
    )


def _unpinned(problem: Problem, column: str, unseen: Mask) -> Problem:
    """Counts that are left out fix no flow, and chains mix slowly if it is sampled as if they did."""
    form = problem.parameterisation
    if not isinstance(form, FlowNoise) or form.column != column or form.amounts is None:
        return problem
    free = np.array([np.interp(problem.knots, problem.data.points.numbers, row) for row in unseen]).T > 0.5
    return replace(problem, parameterisation=replace(form, amounts=np.where(free, 0.0, form.amounts)))
