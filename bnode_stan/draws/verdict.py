"""The one verdict on a result, which the terminal, the exit status, plots, reports and saved files all show."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self, get_args

from bnode_stan.draws.diagnostics import Diagnostics, worst_of
from bnode_stan.wording import quoted

# From the gravest down.
Kind = Literal["misfit", "latest", "left out", "surprise", "prior", "pattern", "outlier"]
State = Literal[
    "unconverged", "misfit", "latest", "partial", "surprise", "doubtful", "point", "unchecked", "sound"
]

_HEADLINES: dict[State, str] = {
    "unconverged": "Do not rely on these results: the fit has not converged.",
    "misfit": "Do not rely on these results: the model does not fit the data.",
    "latest": "Check the latest report: the fit does not follow it, so a forecast is wrong if it marks a real change.",
    "partial": "The results can be used, but some series are left out of them.",
    "surprise": "Check the latest reports: one was unexpected, so the bands allow for a fault and for a real change.",
    "doubtful": "The results can be used, but the model may not suit all of these data.",
    "point": "This is one best point, so its bands are too narrow.",
    "unchecked": "There were too few draws to check the fit against the data.",
    "sound": "The checks found nothing amiss. Only a backtest shows how well the model forecasts.",
}
_WARNINGS: dict[State, str] = {
    "unconverged": "NOT CONVERGED",
    "misfit": "DOES NOT FIT THE DATA",
    "latest": "Latest report discounted",
    "surprise": "Unexpected report",
}
_MOST_OF_A_KIND = 5  # that are put in words


@dataclass(frozen=True)
class Finding:
    """Something that a check found about a `variable`, which is a column or a parameter.

    Attributes
    ----------
    kind
        "misfit" is gross, and the result is not to be trusted. "latest" and "outlier" are single reports that the
        fit discounts, at the end of the data or earlier; these have a `time` and a `value`. "pattern" is a way in
        which the data differ from their replicates, and "prior" is a parameter in conflict with its prior.
        The pretrained forecaster discounts nothing. Its "surprise" is a late report that lies far from the forecast
        made one step before, and "left out" is a series that it cannot forecast.
    """

    kind: Kind
    text: str
    variable: str
    series: str = ""
    time: str | None = None
    value: float | None = None

    def __str__(self) -> str:
        return f"In {quoted(self.series)}: {self.text}" if self.series else self.text


@dataclass(frozen=True)
class Verdict:
    """`diagnostics` are None where nothing was sampled. `checked` says whether the data met their replicates."""

    findings: tuple[Finding, ...] = ()
    diagnostics: Diagnostics | None = None
    checked: bool = True

    @property
    def state(self) -> State:
        """The gravest thing that is true of the result."""
        kinds, sampled = {finding.kind for finding in self.findings}, self.diagnostics
        holds: dict[State, bool] = {
            "unconverged": sampled is not None and not sampled.converged,
            "misfit": "misfit" in kinds,
            "latest": "latest" in kinds,
            "partial": "left out" in kinds,
            "surprise": "surprise" in kinds,
            "doubtful": bool(kinds),
            "point": sampled is not None and sampled.draws == 1,
            "unchecked": not self.checked,
        }
        return next((state for state in holds if holds[state]), "sound")

    @property
    def trusted(self) -> bool:
        """False if the fit has not converged, or grossly misfits. The commands then exit with status 3."""
        return self.state not in ("unconverged", "misfit")

    @property
    def headline(self) -> str:
        return _HEADLINES[self.state]

    @property
    def warning(self) -> str:
        """A few words for a plot, or none."""
        return _WARNINGS.get(self.state, "")

    @property
    def details(self) -> list[str]:
        lines = []
        for kind in get_args(Kind):
            alike = [str(finding) for finding in self.findings if finding.kind == kind]
            more = len(alike) - _MOST_OF_A_KIND
            lines += alike[:_MOST_OF_A_KIND] + [f"And {more:,} more like these."] * (more > 0)
        sampled = self.diagnostics.lines if self.diagnostics else []
        return sampled + lines if self.state == "unconverged" else lines + sampled

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.details])

    def on(self, variable: str, series: str = "") -> Self:
        """As it bears on one column of one series. A misfit anywhere bears on all, since they share a fit."""
        own = (x for x in self.findings if x.kind == "misfit" or (x.variable, x.series) == (variable, series))
        return replace(self, findings=tuple(own))

    def record(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        sampled = record["diagnostics"] and Diagnostics.from_record(record["diagnostics"])
        return cls(tuple(Finding(**finding) for finding in record["findings"]), sampled, record["checked"])

    @classmethod
    def of_series(cls, verdicts: Mapping[str, "Verdict"]) -> Self:
        """On series that were fitted apart."""
        findings = [replace(x, series=name) for name, one in verdicts.items() for x in one.findings]
        sampled = {name: one.diagnostics for name, one in verdicts.items() if one.diagnostics}
        checked = all(one.checked for one in verdicts.values())
        return cls(tuple(findings), worst_of(sampled) if sampled else None, checked)
