"""Calling the functions of a Stan program directly, with arrays of any size and no model to build."""

from typing import Any

import stanli


class StanFunctions:
    """The functions in a `functions` block. They may not draw random numbers."""

    def __init__(self, code: str) -> None:
        self._lowered = stanli.stan_to_mir(code)
        self._handles: dict[str, Any] = {}

    def call(self, name: str, /, **arguments: Any) -> Any:
        """Arguments go by their names in Stan, as numbers and NumPy arrays."""
        if name not in self._handles:
            self._handles[name] = stanli.Function(name, mir=self._lowered)
        return self._handles[name](**arguments)
