"""The nowcast that comes before a forecast, where the latest values are still being reported."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import SERIES, TIME, has_vintages
from bnode_stan.draws.diagnostics import Diagnostics
from bnode_stan.draws.verdict import Finding
from bnode_stan.errors import InputError
from bnode_stan.fitting.methods.base import Sampling
from bnode_stan.fitting.small_programs import sampled
from bnode_stan.nowcasts.ladder import Triangle, triangle
from bnode_stan.nowcasts.lateness import (
    ERROR_PARAMETERS,
    Lateness,
    errors_program,
    final_values,
    least_values,
)
from bnode_stan.nowcasts.suspicion import falling_stretch
from bnode_stan.pretrained.model import Forecaster
from bnode_stan.pretrained.network import Prior
from bnode_stan.pretrained.panel import Panel, steps_in_block
from bnode_stan.pretrained.projection import Projection, Reader
from bnode_stan.pretrained.tables import LEAST_VALUES, Laid
from bnode_stan.wording import moment, quoted

_ONE_REAL_FALL_IN = 3  # draws, where the values only look incomplete
_VERSIONS = 20  # of the completed table, from each of which the network forecasts


@dataclass(frozen=True)
class Nowcast:
    """`draws` of the latest periods' final values are (chain, draw, time, series)."""

    period: float
    draws: Floats
    lateness: Lateness
    doubt: Floats
    bias: Floats
    diagnostics: Diagnostics
    findings: list[Finding]

    def completed(self, panel: Panel, values: Floats | None = None) -> Panel:
        """The panel with these in place of its latest values, or else with their medians."""
        values = np.median(self.draws, axis=(0, 1)) if values is None else values
        return replace(panel, values=np.vstack([panel.values[: -len(values)], values]))

    @cached_property
    def versions(self) -> Floats:
        """(versions, time, series): a few draws that stand for all, as a Latin hypercube.

        Each series has evenly spread ones, from low to high, in the order of its values in some joint draws.
        """
        draws = self.draws.reshape(-1, *self.draws.shape[2:])
        latest = np.nansum(draws[:, -steps_in_block(self.period) :], axis=1)
        even = ((np.arange(_VERSIONS) + 0.5) / _VERSIONS * len(draws)).astype(int)
        chosen = latest.argsort(axis=0)[
            even[latest[even].argsort(axis=0).argsort(axis=0)], range(latest.shape[1])
        ]
        return np.take_along_axis(draws, chosen[:, None], axis=0)

    def projection(self, panel: Panel, prior: Prior) -> Projection:
        """A mixture over the versions, which take the draws of the weights in turn."""
        each = cycle(replace(prior, weights=weights[None, None]) for weights in prior.draws)
        return Projection.mixture(
            [Reader(self.completed(panel, values), next(each)).ahead() for values in self.versions]
        )

    def group(self, times: pd.Index) -> xr.Dataset:
        cells = {"share": self.lateness.share, "doubt": self.doubt}
        return xr.Dataset(
            {"final": (("chain", "draw", TIME, SERIES), self.draws)}
            | {"versions": (("weights", TIME, SERIES), self.versions)}
            | {name: ((TIME, SERIES), values) for name, values in cells.items()},
            {
                "chain": range(len(self.draws)),
                "draw": range(self.draws.shape[1]),
                TIME: times[-len(self.doubt) :],
            },
        )


def vintages_in(frame: pd.DataFrame, column: str, laid: Laid) -> Triangle | None:
    if not has_vintages(frame):
        return None
    return triangle(frame, column, laid.times[-1:], laid.step, laid.names, 2 * least_values(laid.panel))


def nowcast(model: Forecaster, laid: Laid, vintages: Triangle | None, sampling: Sampling) -> Nowcast | None:
    """None if nothing says that any value is incomplete."""
    panel, suspected = laid.panel, 0
    if vintages:
        late = replace(Lateness.by_age(*vintages.completeness(), panel), holiday=vintages.holidays[0])
    elif model.reporting_delay:
        late = Lateness.from_delay(*model.reporting_delay, laid.step.length, panel)
    else:
        suspected = falling_stretch(panel) if model.incomplete is None else 0
        late = Lateness.unknown(model.incomplete or suspected, panel)
    if not len(late.share):
        return None
    if len(panel.ends) - (late.share < 0.3).any(axis=1).sum() < min(LEAST_VALUES, len(panel.ends)):
        raise InputError(
            f"Fewer than {LEAST_VALUES} values are near complete, and a forecast needs that many."
        )

    def read(raw: Floats) -> tuple[Floats, dict[str, Floats]]:
        return raw, dict(zip(ERROR_PARAMETERS, np.moveaxis(raw, -1, 0), strict=True))

    _, raw, diagnostics = sampled(errors_program(vintages), len(ERROR_PARAMETERS), sampling, read)
    rng = np.random.default_rng([sampling.plan.seed, 7])
    draws, doubt, bias = final_values(panel, late, raw.reshape(-1, raw.shape[-1]), model.weights, rng)
    findings = []
    if suspected:
        draws[::_ONE_REAL_FALL_IN] = panel.values[-suspected:]
        time, value = moment(laid.times[-1]), float(panel.values[-1].sum())
        text = (
            f"The last {suspected} values of {quoted(model.value)} fall as incomplete reports do, to {value:.10g} on "
            f"{time}. The bands allow for that and for a real fall. Settle it with --incomplete or --reporting-delay."
        )
        findings.append(Finding("surprise", text, model.value, time=time, value=value))
    return Nowcast(
        panel.period,
        draws.reshape(*raw.shape[:2], *draws.shape[1:]),
        late,
        doubt,
        bias,
        diagnostics,
        findings,
    )
