"""Observation families."""

from dataclasses import dataclass

from bnode_stan.errors import InputError
from bnode_stan.model.expressions import Call, Expression, call
from bnode_stan.model.parsing import Distribution
from bnode_stan.wording import suggestion

FAMILIES = {
    "normal": ("mean", "sd"),
    "lognormal": ("log_mean", "sd"),
    "student_t": ("df", "mean", "sd"),
    "poisson": ("mean",),
    "neg_binomial": ("mean", "phi"),
    "robust_neg_binomial": ("mean", "phi", "share"),
    "binomial": ("n", "p"),
}


@dataclass(frozen=True)
class Observation:
    family: str
    arguments: dict[str, Expression]

    @property
    def counts(self) -> bool:
        return self.family in ("poisson", "neg_binomial", "robust_neg_binomial", "binomial")

    @property
    def allows_faults(self) -> bool:
        return self.family == "robust_neg_binomial"

    @property
    def centre(self) -> Expression:
        """What the data scatter around."""
        if self.family == "lognormal":
            match self.arguments["log_mean"]:
                case Call("log", (median,)):
                    return median
            return call("exp", self.arguments["log_mean"])
        if self.family == "binomial":
            return self.arguments["n"] * self.arguments["p"]
        return self.arguments["mean"]

    @property
    def mean(self) -> Expression:
        if self.family == "lognormal":
            return call("exp", self.arguments["log_mean"] + call("pow", self.arguments["sd"], 2) / 2)
        return self.centre


def observation(written: Distribution) -> Observation:
    if written.name not in FAMILIES:
        raise InputError(f'unknown family "{written.name}". {suggestion(written.name, FAMILIES)}')
    roles = FAMILIES[written.name]
    given = len(written.arguments)
    if given > len(roles) or set(written.keywords) != set(roles[given:]):
        raise InputError(f"write {written.name}({', '.join(roles)}).")
    arguments = dict(zip(roles, written.arguments, strict=False)) | written.keywords
    return Observation(written.name, {role: arguments[role] for role in roles})
