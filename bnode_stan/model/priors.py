"""Priors on named parameters, with Stan's names and arguments."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # which loads scipy.stats on first use

from bnode_stan.arrays import Floats
from bnode_stan.errors import InputError
from bnode_stan.model.expressions import ONE, ZERO, Expression, call, evaluate
from bnode_stan.model.parsing import Distribution
from bnode_stan.wording import suggestion


@dataclass(frozen=True)
class _Kind:
    arguments: tuple[str, ...]
    scipy_name: str
    scipy_arguments: Callable[..., tuple[Any, ...]] = lambda *same: same
    lower: Expression | None = None
    upper: Expression | None = None


PRIORS = {
    "normal": _Kind(("mean", "sd"), "norm"),
    "lognormal": _Kind(("log_mean", "sd"), "lognorm", lambda m, s: (s, 0, np.exp(m)), ZERO),
    "student_t": _Kind(("df", "location", "scale"), "t"),
    "cauchy": _Kind(("location", "scale"), "cauchy"),
    "gamma": _Kind(("shape", "rate"), "gamma", lambda shape, rate: (shape, 0, 1 / rate), ZERO),
    "exponential": _Kind(("rate",), "expon", lambda rate: (0, 1 / rate), ZERO),
    "beta": _Kind(("a", "b"), "beta", lower=ZERO, upper=ONE),
    "uniform": _Kind(("lower", "upper"), "uniform", lambda low, high: (low, high - low)),
    "loguniform": _Kind(("lower", "upper"), "loguniform"),
    "chi_square": _Kind(("df",), "chi2", lower=ZERO),
    "laplace": _Kind(("location", "scale"), "laplace"),
    "flat": _Kind((), ""),
}
_POSITIVE = {"sd", "scale", "df", "shape", "rate", "a", "b"}


@dataclass(frozen=True)
class Prior:
    """Its arguments and bounds mention constants and scales, which `known` supplies.

    The arguments of a hierarchical prior also mention earlier parameters.
    """

    name: str
    arguments: tuple[Expression, ...]
    lower: Expression | None
    upper: Expression | None
    truncated: bool = False

    def bounds(self, known: Mapping[str, Any]) -> tuple[Floats, Floats]:
        return (
            np.asarray(-math.inf) if self.lower is None else evaluate(self.lower, known),
            np.asarray(math.inf) if self.upper is None else evaluate(self.upper, known),
        )

    def check(self, known: Mapping[str, Any]) -> None:
        for role, argument in zip(PRIORS[self.name].arguments, self.arguments, strict=True):
            value = evaluate(argument, known)
            positive = role in _POSITIVE or self.name == "loguniform"
            if not np.isfinite(value).all() or (positive and (value <= 0).any()):
                need = "positive" if positive else "finite"
                raise InputError(f"the {role} of {self.name} must be {need}.")
        lower, upper = self.bounds(known)
        if not (lower < upper).all() or not np.isfinite(self.log_mass(known)).all():
            raise InputError("its bounds leave no room. The lower must be below the upper, within its range.")

    def log_mass(self, known: Mapping[str, Any]) -> Floats:
        """The log of the share that truncation leaves."""
        if not self.truncated or self.name == "flat":
            return np.zeros(())
        _, start, stop = self._span(known)
        with np.errstate(divide="ignore"):
            return np.log(np.abs(stop - start))

    def quantile(self, level: Floats, known: Mapping[str, Any]) -> Floats:
        """An improper prior has none, so it stands in values near one unit from zero or from its bound."""
        if self.name == "flat":
            lower, upper = self.bounds(known)
            if self.lower is None and self.upper is None:
                return 4 * level - 2
            reach = np.exp(4 * level - 2)
            return lower + reach if self.upper is None else upper - 1 / reach
        inverse, start, stop = self._span(known)
        return np.asarray(inverse(start + level * (stop - start)))

    def _span(self, known: Mapping[str, Any]) -> tuple[Callable[[Floats], Any], Floats, Floats]:
        """The bounds as probabilities, from whichever tail keeps their digits, and the way back."""
        kind = PRIORS[self.name]
        arguments = kind.scipy_arguments(*(evaluate(argument, known) for argument in self.arguments))
        frozen = getattr(scipy.stats, kind.scipy_name)(*arguments)
        lower, upper = self.bounds(known)
        if np.all(frozen.cdf(lower) > 0.5):
            return frozen.isf, frozen.sf(lower), frozen.sf(upper)
        return frozen.ppf, frozen.cdf(lower), frozen.cdf(upper)


def prior(written: Distribution) -> Prior:
    if written.name not in PRIORS:
        raise InputError(f'unknown prior "{written.name}". {suggestion(written.name, PRIORS)}')
    kind, arguments = PRIORS[written.name], written.arguments
    lower, upper = written.keywords.get("lower"), written.keywords.get("upper")
    name = "uniform" if written.name == "flat" else written.name
    between = PRIORS[name].arguments == ("lower", "upper")
    if between and not arguments and lower and upper:
        return Prior(name, (lower, upper), lower, upper)
    if len(arguments) != len(kind.arguments) or set(written.keywords) - {"lower", "upper"}:
        raise InputError(
            f"write {written.name}({', '.join(kind.arguments)}), with lower= or upper= if needed."
        )
    floor, ceiling = arguments if between and arguments else (kind.lower, kind.upper)
    return Prior(
        written.name,
        arguments,
        call("max", floor, lower) if floor and lower else floor or lower,
        call("min", ceiling, upper) if ceiling and upper else ceiling or upper,
        truncated=bool(written.keywords),
    )


def standard_prior(name: str, *arguments: Expression) -> Prior:
    return prior(Distribution(name, arguments, {}))
