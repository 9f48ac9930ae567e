"""Ready-made models."""

import math
from collections.abc import Sequence
from typing import Any

from bnode_stan.errors import InputError
from bnode_stan.model.model import Model
from bnode_stan.model.schema import Description

FIRST_OFFSET, PEAK_OFFSET = 0.5, 5  # added to the first and the largest count, which may be zero
IMMUNE_DAYS = 365
# Stages begin with everyone newly ill. That suits a small, closed outbreak, and not a series that is under way.
STAGES, STAGED_POPULATION = 3, 10_000
_STAY = "max(4 * day, 0.6 * dt)"
_ASSUMED_REMOVAL = f"lognormal(-log({_STAY}), 0.2)"


def neural_ode(states: Sequence[str], **keys: Any) -> Model:
    """Return a `Model` whose whole field is a network.

    Parameters
    ----------
    states
        The names of the states, which are also the columns that observe them.
    keys
        Those of a [neural_ode] section, such as `hidden`, and a model's own, such as `t0` and `solver`.
    """
    section = {"hidden", "initial", "process_noise", "flows"}
    outer = {
        key: keys.pop(key) for key in list(keys) if key in Description.model_fields and key not in section
    }
    return Model(neural_ode={"states": states, **keys}, **outer)


def epidemic(
    value: str = "cases", *, population: float | None = None, prevalence: bool = False, **keys: Any
) -> Model:
    """Return the built-in `Model` of one column of counts.

    The rate of infection follows a network and process noise. For prevalence, so does the rate of removal.

    Parameters
    ----------
    value
        The name of the column.
    population
        How many people there are. If it is given, susceptibles run out and slowly return.
    prevalence
        Whether the counts are of people ill now, and not of new cases. In a population of up to 10,000, the illness
        then has three stages.
    keys
        Replace the model's own. It fits the last 60 periods or 26 weeks, whichever is longer; `window=0` fits all.
        `reporting_delay` and `incomplete` say how late the reports are, as they do for `forecaster`.
    """
    if population is not None and not 1 <= population < math.inf:
        raise InputError(f"The population is {population:g}. Give the number of people, at least 1.")
    ill_per_count = "" if prevalence else f" * {_STAY} / dt"
    # New cases alone cannot tell the stay, so there the ratio of infection to removal is no reproduction number.
    ratio = "R0" if prevalence else "balance"
    ill = f"(first({value!r}) + {FIRST_OFFSET}){ill_per_count}"
    most = f"((peak({value!r}) + {PEAK_OFFSET}){ill_per_count})"
    # Transmission slows as the epidemic outgrows anything seen so far.
    contact = f"exp(rates[0] - damping * log1p(I / {most}))"
    infection, removal = ("S -> I", "I -> R") if population else ("-> I", "I ->")
    # Growth fades towards zero, unless so many have been ill that running out of people may explain it.
    depleted = f"min(1, 10 * sum({value!r}) / N)" if population else "0"
    noise = {infection: "lognormal(log(0.15), 0.5)"} | (
        {removal: "lognormal(log(0.3), 0.4)"} if prevalence else {}
    )
    model: dict[str, Any] = {
        "constants": {"seeding": 0.05, "damping": 0.2} | ({"N": population} if population else {}),
        "parameters": {
            ratio: f"lognormal(0.03 + 0.6 * {depleted}, {0.3 if prevalence else 0.05} + 0.4 * {depleted})",
            "gamma": f"lognormal(-log({_STAY}), 0.5)" if prevalence else _ASSUMED_REMOVAL,
            "I0": f"lognormal(log({ill}), 1{', upper=N' * bool(population)})",
            "phi": "lognormal(log(60), 1.2)",
            "faulty": "beta(1.5, 60)",
        },
        "networks": {
            "rates": {
                "inputs": ["log(I + 1)", *["S / N"] * bool(population and prevalence)],
                "hidden": [4],
                "outputs": 1 + prevalence,
            }
        },
        "scales": {"gains(rates)": 0.3 if prevalence else 0.08},
        "initial": {"S": "N - I0", "I": "I0", "R": 0} if population else {"I": "I0"},
        "flows": {
            infection: f"{ratio} * gamma * {contact} * (I + seeding)" + " * S / N" * bool(population),
            removal: "gamma * exp(rates[1]) * I" if prevalence else "gamma * I",
            **({"R -> S": f"R / ({IMMUNE_DAYS} * day)"} if population else {}),
        },
        "process_noise": {"size": noise},
        "observe": {value: f"robust_neg_binomial({'I' if prevalence else 'incidence(I)'}, phi, faulty)"},
        "window": "max(60 * dt, 182 * day)",
        "weekdays": [] if prevalence else [value],
    }
    if prevalence and population and population <= STAGED_POPULATION:
        model["stages"] = {"I": STAGES}
    return Model(**(model | keys))


def assumes_generation_time(model: Model) -> bool:
    """Whether this is the epidemic model of new cases with its default stay, which nobody chose and no data tell."""
    return model.parameters.get("gamma") == _ASSUMED_REMOVAL
