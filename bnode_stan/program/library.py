"""The hand-written Stan functions in functions/, pasted into programs so that they stand alone."""

import re
from dataclasses import replace
from functools import cache
from importlib.resources import files

from bnode_stan.engines.blocks import StanBlocks


@cache
def _definitions(package: str) -> dict[str, str]:
    """Each function with its comment. A blank line ends one, and a function follows those that it calls."""
    found = {}
    for source in sorted((files(package) / "functions").iterdir(), key=lambda source: source.name):
        for text in source.read_text(encoding="utf-8").strip().split("\n\n"):
            found[re.findall(r"^\w[\w\[\] ]* (\w+)\(", text, flags=re.MULTILINE)[0]] = text
    return found


def functions_called_by(code: str, package: str = __package__) -> str:
    """The library functions that the code calls, directly or not."""
    needed: list[str] = []
    for name, text in reversed(_definitions(package).items()):
        if any(re.search(rf"\b{name}\(", caller) for caller in (code, *needed)):
            needed.insert(0, text)
    return "\n\n".join(needed)


def stan_functions(*names: str) -> str:
    """The named functions and all that they call."""
    if unknown := set(names) - set(_definitions(__package__)):
        raise KeyError(f"the Stan library has no {', '.join(sorted(unknown))}")
    return functions_called_by(" ".join(f"{name}(" for name in names))


def linked(blocks: StanBlocks, package: str = __package__) -> StanBlocks:
    """The blocks with the functions that they call, from the package's functions/, put before their own."""
    lines = blocks.functions + blocks.prepared + blocks.transformed + blocks.model + blocks.generated
    library = functions_called_by("\n".join(lines), package).splitlines()
    return replace(blocks, functions=[*library, *[""] * bool(library), *blocks.functions])
