"""The Stan code of nowcasts and R_t, and calls to its functions."""

from functools import cache
from importlib.resources import files

from bnode_stan.engines.functions import StanFunctions


def stan_file(name: str) -> str:
    return (files(__package__) / f"{name}.stan").read_text(encoding="utf-8")


@cache
def functions(name: str) -> StanFunctions:
    return StanFunctions(stan_file(name))
