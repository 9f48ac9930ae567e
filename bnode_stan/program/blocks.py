"""Lines of Stan, laid out as a readable program."""

import textwrap
from collections.abc import Iterable, Mapping

from bnode_stan.program.library import functions_called_by

_WIDTH = 110


def braced(head: str, body: Iterable[str]) -> list[str]:
    return [f"{head} {{".strip(), *(f"  {line}" if line else "" for line in body), "}"]


def program_text(heading: str, blocks: Mapping[str, list[str]]) -> str:
    """The blocks in order, with the library functions that they call at the top."""
    library = functions_called_by("\n".join(line for body in blocks.values() for line in body))
    whole = {**blocks, "functions": [*library.splitlines(), *[""] * bool(library), *blocks["functions"]]}
    lines = [f"// {line}" for line in heading.splitlines()]
    lines += [line for name, body in whole.items() for line in braced(name, body)]
    return "\n".join(map(_wrapped, lines)) + "\n"


def _wrapped(line: str) -> str:
    if len(line) <= _WIDTH or "//" in line:
        return line
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    return textwrap.fill(
        line, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
