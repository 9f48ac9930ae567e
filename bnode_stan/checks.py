"""Checks of the arguments that users pass."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

from bnode_stan.errors import InputError


def check(name: str, value: Any, holds: Callable[[Any], bool], wanted: str) -> None:
    """Refuse a setting that is given and does not hold."""
    try:
        sound = value is None or holds(value)
    except TypeError:
        sound = False
    if not sound:
        raise InputError(f"{name} is {value!r}. Make it {wanted}.")


def check_whole(name: str, value: int | None, least: int) -> None:
    check(
        name, value, lambda n: isinstance(n, Integral) and int(n) >= least, f"a whole number from {least} up"
    )


MAX_HORIZON = 10_000


def check_horizon(horizon: int) -> None:
    wanted = f"a whole number of steps from 1 to {MAX_HORIZON:,}"
    check(
        "horizon",
        horizon,
        lambda steps: isinstance(steps, Integral) and 1 <= int(steps) <= MAX_HORIZON,
        wanted,
    )


def check_mean_and_sd(name: str, value: Any, least: float, most: float) -> None:
    """For a time in days."""
    wanted = f"a mean from {least:g} to {most:g} days, and a standard deviation from 0 to {most:g}"
    check(
        name, value, lambda pair: len(pair) == 2 and least <= pair[0] <= most and 0 <= pair[1] <= most, wanted
    )
