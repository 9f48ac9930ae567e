"""Checks of observed values against replicates of them. They take plain arrays, from any forecaster."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import bdtrc, ndtr, ndtri

from bnode_stan.arrays import Floats, Mask
from bnode_stan.data.frame import TIME
from bnode_stan.draws.diagnostics import Diagnostics
from bnode_stan.draws.netcdf import tree_name
from bnode_stan.draws.summary import by_series
from bnode_stan.draws.verdict import Finding, Kind, Verdict
from bnode_stan.wording import moment, quoted, rounded

LEAST_DRAWS = 200
_LEAST_TIMES = 5
_SURPRISING = 0.005  # in either tail
_FAULTY = 1 / 3  # the chance from which a report counts as discounted
_LOST_REPORTS = 3  # discounted at the end, in a row, which mean that the fit has lost the series


def _persistence(residuals: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(
            np.vecdot(residuals[..., 1:], residuals[..., :-1]) / np.vecdot(residuals, residuals)
        )


# Each takes the values and their standardised residuals, and has words for data that are above and below the draws.
_STATISTICS: dict[str, tuple[Callable[[Floats, Floats], Floats], str, str]] = {
    "peak": (lambda y, _: y.max(axis=-1), "peak higher", "peak lower"),
    "mean": (lambda y, _: y.mean(axis=-1), "are higher", "are lower"),
    "roughness": (lambda _, z: np.abs(np.diff(z)).mean(axis=-1), "are rougher", "are smoother"),
    "persistence": (lambda _, z: _persistence(z), "stay on one side for longer", "zigzag more"),
}


@dataclass(frozen=True)
class Replicated:
    """One column of one series, beside the values that a model would give in its place.

    Attributes
    ----------
    observed
        At each of the `times`, and NaN where it is missing.
    replicates
        (draws, times), with all noise.
    means
        (draws, times). A fit bends towards its data, so each draw's residuals are taken from its own mean.
    faulty
        At each time, the chance that the report is faulty, if the model allows for such reports.
    """

    variable: str
    times: pd.Index
    observed: Floats
    replicates: Floats
    series: str = ""
    means: Floats | None = None
    faulty: Floats | None = None

    @cached_property
    def _seen(self) -> "Replicated":
        """Without the blanks, or the draws that blew up."""
        known = np.isfinite(self.observed)
        sound = np.ix_(np.isfinite(self.replicates[:, known]).all(axis=1), known)
        return replace(
            self,
            times=self.times[known],
            observed=self.observed[known],
            replicates=self.replicates[sound],
            means=None if self.means is None else self.means[sound],
            faulty=None if self.faulty is None else self.faulty[known],
        )

    @property
    def enough(self) -> bool:
        return len(self._seen.replicates) >= LEAST_DRAWS

    @cached_property
    def _bands(self) -> dict[float, Floats]:
        levels = (0, _SURPRISING, 0.025, 0.25, 0.5, 0.75, 0.975, 1 - _SURPRISING, 1)
        found = np.quantile(self._seen.replicates, levels, axis=0, method="inverted_cdf")
        return dict(zip(levels, found, strict=True))

    def _outside(self, level: float) -> Mask:
        y = self._seen.observed
        return np.asarray((y < self._bands[level]) | (y > self._bands[1 - level]))

    @cached_property
    def figures(self) -> dict[str, float]:
        """The coverage of the bands, each statistic's share of draws above the data, and the share that blew up."""
        y, drawn, means = self._seen.observed, self._seen.replicates, self._seen.means
        figures = dict.fromkeys(["cov50", "cov95", *(f"p_{name}" for name in _STATISTICS)], np.nan)
        if self.enough and len(y) >= _LEAST_TIMES:
            figures |= {"cov50": 1 - self._outside(0.25).mean(), "cov95": 1 - self._outside(0.025).mean()}
            centre = self._bands[0.5] if means is None else means
            spread = np.subtract(*np.quantile(drawn - centre, [0.84, 0.16], axis=0))
            for name, (statistic, *_) in _STATISTICS.items():
                with np.errstate(all="ignore"):
                    own, others = (
                        statistic(x, (x - centre) / np.where(spread > 0, spread, 1)) for x in (y, drawn)
                    )
                figures[f"p_{name}"] = 0.5 + 0.5 * (np.mean(others > own) - np.mean(others < own))
        return figures | {"failed": 1 - len(drawn) / len(self.replicates)}

    def _finding(self, kind: Kind, text: str) -> Finding:
        return Finding(kind, text, self.variable, self.series)

    def patterns(self, source: str) -> list[Finding]:
        """The statistics in which the data differ from nearly all draws from the `source`."""
        found = []
        for name, (_, above, below) in _STATISTICS.items():
            if min(share := self.figures[f"p_{name}"], 1 - share) < _SURPRISING:
                how = above if share < 0.5 else below
                text = f"The data of {quoted(self.variable)} {how} than nearly all draws from the {source}."
                found.append(self._finding("pattern", text))
        return found

    def findings(self, among: int = 1) -> list[Finding]:
        """All that the checks of a fit find. `among` is how many columns and series are checked together."""
        if not (self.enough and self._seen.observed.size):
            return []
        reports = self._discounted()
        latest = [report for report in reports if report.kind == "latest"]
        if misfit := self._misfit(among, len(latest)):
            reports = [self._finding("misfit", misfit), *latest[:1]]
        return [*reports, *self.patterns("posterior")]

    def _discounted(self) -> list[Finding]:
        """The reports that the fit does not follow, the latest first."""
        seen, bands = self._seen, self._bands
        y, median = seen.observed, bands[0.5]
        chances = np.zeros(len(y)) if seen.faulty is None else seen.faulty
        # Among many reports, some pass every replicate by chance. These pass them by half as much again.
        far = (y > 1.5 * bands[1] - 0.5 * median) | (y < 1.5 * bands[0] - 0.5 * median)
        trailing = np.logical_and.accumulate(((chances > _FAULTY) | self._outside(_SURPRISING))[::-1])[::-1]
        found = []
        for index in np.flatnonzero(trailing | far | (chances > _FAULTY))[::-1]:
            faulty = f" It is discounted, with a {min(chances[index], 0.99):.0%} chance of being faulty."
            kind: Kind = "latest" if trailing[index] else "outlier"
            found.append(self._far(kind, index, "fit's", faulty if chances[index] > _FAULTY else ""))
        return found

    def _far(self, kind: Kind, index: int, whose: str, more: str = "") -> Finding:
        """On one report, which lies far from the median of its replicates."""
        seen, median = self._seen, self._bands[0.5][index]
        time, value = moment(seen.times[index]), float(seen.observed[index])
        text = (
            f"The {'latest ' * int(index == len(seen.times) - 1)}report of {quoted(self.variable)}, {value:.10g} "
            f"{'on' if seen.times.dtype.kind == 'M' else 'at time'} {time}, is far "
            f"{'above' if value > median else 'below'} the {whose} {rounded(median)}.{more}"
        )
        return replace(self._finding(kind, text), time=time, value=value)

    def _misfit(self, among: int, lost: int) -> str:
        """What is grossly wrong, if anything. That must be both too rare to be chance, and large."""
        y, name = self._seen.observed, quoted(self.variable)
        # The fit is hardly better than a flat line through the data.
        poor = np.abs(y - self._bands[0.5]).sum() > 0.5 * np.abs(y - np.median(y)).sum()
        outside = int(self._outside(0.025).sum())
        if outside >= len(y) * (0.25 if poor else 0.5) and among * bdtrc(outside - 1, len(y), 0.05) < 0.001:
            return f"{outside:,} of the {len(y):,} values of {name} lie outside the fit's 95% band."
        levels = 0.5 + 0.5 * np.sign(y - self._seen.replicates).mean(axis=0)
        scores = ndtri(levels.clip(0.001, 0.999))
        size = np.square(scores).mean()
        # Von Neumann's measure is 0 for independent scores and nears 1 for a smooth run of them, even a short one.
        smoothness = 1 - np.square(np.diff(scores)).sum() / max(2 * size * len(y), 1e-9)
        chance = ndtr(-np.arctanh(np.clip(smoothness, 0, 0.999)) * np.sqrt(max(len(y) - 3, 0)))
        if poor and size > 0.4 and smoothness > 0.7 and among * chance < _SURPRISING:
            return (
                f"The fit misses the course of {name}: the data stay above it or below it for long stretches."
            )
        if lost >= _LOST_REPORTS:
            return f"The fit follows none of the last {lost:,} reports of {name}."
        return ""


def verdict_on(
    replicated: Sequence[Replicated], diagnostics: Diagnostics | None = None, others: Iterable[Finding] = ()
) -> Verdict:
    """From every column and series, the sampler's diagnostics if there was one, and any other findings."""
    findings = [finding for one in replicated for finding in one.findings(len(replicated))]
    return Verdict((*findings, *others), diagnostics, all(one.enough for one in replicated))


def replicated_in(
    columns: Iterable[str], seen: xr.Dataset, draws: xr.Dataset, posterior: xr.Dataset | None = None
) -> list[Replicated]:
    """From the groups of a tree. The `posterior` gives the means, and the chances of faulty reports."""

    def flat(group: xr.Dataset | None, name: str) -> dict[str, Floats]:
        parts = by_series(group, name) if group and tree_name(name) in group else {}
        return {series: x.to_numpy().reshape(-1, x.sizes[TIME]) for series, x in parts.items()}

    found = []
    for column in columns:
        observed, means, faulty = (
            flat(seen, column),
            *(flat(posterior, column + x) for x in ("_mean", "_faulty")),
        )
        for series, drawn in flat(draws, column).items():
            own = np.broadcast_to(means[series], drawn.shape) if means else None
            chances = faulty[series].mean(axis=0) if faulty else None
            times = seen.get_index(TIME)
            found.append(Replicated(column, times, observed[series][0], drawn, series, own, chances))
    return found


def prior_conflicts(prior: Mapping[str, Floats], posterior: Mapping[str, Floats]) -> list[Finding]:
    """The parameters whose posterior median lies in a far tail of the values from their prior."""
    found = []
    for name, values in prior.items():
        level = np.mean(values < np.median(posterior[name]))
        if min(level, 1 - level) < _SURPRISING:
            side = "above" if level > 0.5 else "below"
            text = f"The data put {quoted(name)} far {side} its prior, which may be holding it back."
            found.append(Finding("prior", text, name))
    return found
