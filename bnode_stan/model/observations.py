"""How a column is observed: a signal from the model, then steps of reporting, then a family of random error."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

from bnode_stan.errors import InputError
from bnode_stan.model.expressions import Call, Expression, call, substitute
from bnode_stan.model.parsing import Distribution
from bnode_stan.wording import suggestion


@dataclass(frozen=True)
class Family:
    """A distribution of observations: the names of its arguments, and how Stan scores it and draws from it.

    `scored` is the arguments of the `density`, and `draw` makes {n} draws. In both, {0}, {1}, ... stand for the
    family's arguments, and {trials} for a binomial's n or a multinomial's total, which {size} cells share.
    A density that ends in _lpmf is one of counts.
    """

    roles: tuple[str, ...]
    density: str
    scored: str
    draw: str


FAMILIES = {
    "normal": Family(("mean", "sd"), "normal_lpdf", "{0}, {1}", "{0} + {1} .* gaussians_rng({n})"),
    "lognormal": Family(
        ("log_mean", "sd"), "lognormal_lpdf", "{0}, {1}", "exp({0} + {1} .* gaussians_rng({n}))"
    ),
    "student_t": Family(
        ("df", "mean", "sd"), "student_t_lpdf", "{0}, {1}, {2}", "students_rng({0}, {1}, {2})"
    ),
    "poisson": Family(("mean",), "poisson_lpmf", "count_mean({0})", "counts_rng({n}, count_mean({0}))"),
    "neg_binomial": Family(
        ("mean", "phi"),
        "neg_binomial_2_lpmf",
        "count_mean({0}), {1}",
        "dispersed_counts_rng({n}, count_mean({0}), {1})",
    ),
    "robust_neg_binomial": Family(
        ("mean", "phi", "share"),
        "robust_counts_lpmf",
        "count_mean({0}), {1}, {2}",
        "robust_counts_rng({n}, count_mean({0}), {1}, {2})",
    ),
    "binomial": Family(
        ("n", "p"), "binomial_lpmf", "{trials}, probability({1})", "successes_rng({trials}, probability({1}))"
    ),
    "beta_binomial": Family(
        ("n", "p", "phi"),
        "beta_binomial_lpmf",
        "{trials}, probability({1}) .* {2}, probability(1 - {1}) .* {2}",
        "dispersed_successes_rng({trials}, probability({1}), {2})",
    ),
    "multinomial": Family(
        ("weights",),
        "category_lpmf",
        "{trials}, probability({0})",
        "categories_rng({trials}, probability({0}), {size})",
    ),
    "dirichlet_multinomial": Family(
        ("weights", "phi"),
        "dispersed_category_lpmf",
        "{trials}, probability({0}), {1}",
        "dispersed_categories_rng({trials}, probability({0}), {1}, {size})",
    ),
}


@dataclass(frozen=True)
class Observation:
    """`written` has the family's arguments as the model states them, with the signal as their mean.

    Each step of `reporting`, such as "weekdays", multiplies the signal by its factor before the family sees it.
    """

    family: str
    written: dict[str, Expression]
    reporting: tuple[tuple[str, Expression], ...] = ()

    def reported_with(self, step: str, factor: Expression) -> "Observation":
        return replace(self, reporting=(*self.reporting, (step, factor)))

    def substituted(self, replacements: Mapping[str, Expression]) -> "Observation":
        return self.mapped(partial(substitute, replacements=replacements))

    def mapped(self, change: Callable[[Expression], Expression]) -> "Observation":
        written = {role: change(tree) for role, tree in self.written.items()}
        reporting = tuple((step, change(factor)) for step, factor in self.reporting)
        return Observation(self.family, written, reporting)

    @cached_property
    def arguments(self) -> dict[str, Expression]:
        """The family's arguments at the end of the pipeline."""
        if not self.reporting:
            return self.written
        return self.written | {"mean": reduce(lambda mean, step: mean * step[1], self.reporting, self.signal)}

    @property
    def signal(self) -> Expression:
        """What the data would scatter around if reporting changed nothing."""
        return replace(self, reporting=()).centre

    @property
    def counts(self) -> bool:
        return FAMILIES[self.family].density.endswith("_lpmf")

    @property
    def has_trials(self) -> bool:
        return "n" in self.written or self.is_shares

    @property
    def is_shares(self) -> bool:
        """Whether the counts divide up a total, which the data give. The weights then add up to 1."""
        return "weights" in self.written

    @property
    def allows_faults(self) -> bool:
        return self.family == "robust_neg_binomial"

    @property
    def centre(self) -> Expression:
        """What the data scatter around, or for a multinomial their shares."""
        if self.is_shares:
            return self.arguments["weights"]
        if self.family == "lognormal":
            match self.arguments["log_mean"]:
                case Call("log", (median,)):
                    return median
            return call("exp", self.arguments["log_mean"])
        if self.has_trials:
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
    roles = FAMILIES[written.name].roles
    given = len(written.arguments)
    if given > len(roles) or set(written.keywords) != set(roles[given:]):
        raise InputError(f"write {written.name}({', '.join(roles)}).")
    arguments = dict(zip(roles, written.arguments, strict=False)) | written.keywords
    return Observation(written.name, {role: arguments[role] for role in roles})
