"""Importing large libraries on first use."""

import gc
from importlib import import_module
from typing import Any


def imported(module: str) -> Any:
    """With the garbage collector paused, which would otherwise take a third of the time to find nothing."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return import_module(module)
    finally:
        if collecting:
            gc.enable()
