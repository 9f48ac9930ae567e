"""The forecaster's Stan code, and calls to its functions."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.engines.functions import StanFunctions

_FUNCTION_FILES = ("inputs", "network", "hindsight", "update", "paths", "epidemics")
MISSING = -1.0
"""What stands for a missing value in Stan, whose data files have no NaN."""


def stan_file(name: str) -> str:
    return (files(__package__) / "stan" / f"{name}.stan").read_text(encoding="utf-8")


def functions_block(*names: str) -> str:
    return "functions {\n" + "\n".join(map(stan_file, names)) + "}\n"


@cache
def _functions() -> StanFunctions:
    return StanFunctions(functions_block(*_FUNCTION_FILES))


def stan(function: str, /, **arguments: Any) -> Any:
    """The value of one of the forecaster's Stan functions."""
    return _functions().call(function, **arguments)


def marked(values: Floats) -> Floats:
    """The values with Stan's mark in place of NaN."""
    return np.where(np.isnan(values), MISSING, values)
