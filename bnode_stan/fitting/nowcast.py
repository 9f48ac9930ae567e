"""The nowcast that comes before a forecast, where the latest values are still being reported."""

from dataclasses import dataclass, replace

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
from bnode_stan.nowcasts.ladder import triangle
from bnode_stan.nowcasts.lateness import ERROR_PARAMETERS, Lateness, errors_program, final_values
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

    panel: Panel
    draws: Floats
    lateness: Lateness
    doubt: Floats
    diagnostics: Diagnostics
    findings: list[Finding]

    def completed(self, values: Floats) -> Panel:
        """The panel with these in place of its latest values. A companion's are left out where they are as late."""
        panel, count = self.panel, len(values)
        if (companion := panel.companion) is not None:
            companion = np.vstack(
                [companion[:-count], np.where(self.lateness.share < 0.9, np.nan, companion[-count:])]
            )
        return replace(panel, values=np.vstack([panel.values[:-count], values]), companion=companion)

    def projection(self, prior: Prior) -> Projection:
        """A mixture over draws of the final values, evenly spread from low to high, and over those of the weights."""
        draws = self.draws.reshape(-1, *self.draws.shape[2:])
        ranked = np.argsort(np.nansum(draws[:, -steps_in_block(self.panel.period) :], axis=1), axis=0)
        parts = []
        for number in range(_VERSIONS):
            chosen = ranked[int((number + 0.5) / _VERSIONS * len(draws))]
            weights = replace(prior, weights=prior.draws[None, [number % len(prior.draws)]])
            parts.append(Reader(self.completed(draws[chosen, :, np.arange(len(chosen))].T), weights).ahead())
        return Projection.mixture(parts)

    def group(self, times: pd.Index) -> xr.Dataset:
        cells = {"share": self.lateness.share, "doubt": self.doubt}
        return xr.Dataset(
            {"final": (("chain", "draw", TIME, SERIES), self.draws)}
            | {name: ((TIME, SERIES), values) for name, values in cells.items()},
            {
                "chain": range(len(self.draws)),
                "draw": range(self.draws.shape[1]),
                TIME: times[-len(self.doubt) :],
            },
        )


def nowcast(model: Forecaster, frame: pd.DataFrame, laid: Laid, sampling: Sampling) -> Nowcast | None:
    """None if nothing says that any value is incomplete."""
    panel, vintages, suspected = laid.panel, None, 0
    if has_vintages(frame):
        vintages = triangle(frame, model.value, laid.times[-1:], laid.step, laid.names)
        late = Lateness.by_age(*vintages.completeness(), panel)
    elif model.reporting_delay:
        late = Lateness.from_delay(*model.reporting_delay, laid.step.length, panel)
    else:
        suspected = falling_stretch(panel) if model.incomplete is None else 0
        late = Lateness.unknown(model.incomplete or suspected, panel)
    if not len(late.share):
        return None
    if len(panel.ends) - (late.share < 0.3).any(axis=1).sum() < LEAST_VALUES:
        raise InputError(
            f"Fewer than {LEAST_VALUES} values are near complete, and a forecast needs that many."
        )

    def read(raw: Floats) -> tuple[Floats, dict[str, Floats]]:
        return raw, dict(zip(ERROR_PARAMETERS, np.moveaxis(raw, -1, 0), strict=True))

    _, raw, diagnostics = sampled(errors_program(vintages, panel), len(ERROR_PARAMETERS), sampling, read)
    rng = np.random.default_rng([sampling.plan.seed, 7])
    draws, doubt = final_values(panel, late, raw.reshape(-1, raw.shape[-1]), model.weights, rng)
    findings = []
    if suspected:
        draws[::_ONE_REAL_FALL_IN] = panel.values[-suspected:]
        time, value = moment(laid.times[-1]), float(panel.values[-1].sum())
        text = (
            f"The last {suspected} values of {quoted(model.value)} fall as incomplete reports do, to {value:.10g} on "
            f"{time}. The bands allow for that and for a real fall. Settle it with --incomplete or --reporting-delay."
        )
        findings.append(Finding("surprise", text, model.value, time=time, value=value))
    return Nowcast(panel, draws.reshape(*raw.shape[:2], *draws.shape[1:]), late, doubt, diagnostics, findings)
