"""Phrases that messages are built from."""

import difflib
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pandas as pd

from bnode_stan.errors import InputError


def quoted(text: object) -> str:
    """Someone's text in quotes, short, on one line and with no control characters."""
    shown = "".join(letter if letter.isprintable() else " " for letter in str(text)[:61])
    return f'"{shown[:57]}..."' if len(shown) > 60 else f'"{shown}"'


def listed(texts: Iterable[object], most: int = 6) -> str:
    items = list(texts)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(quoted(item) for item in items[:most]) + rest


def argument(text: str) -> str:
    """Text as it would be typed in a shell."""
    return text if re.fullmatch(r"[\w=,/+.-]*", text) else shlex.quote(text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 or noun.endswith('s') else 's'}"


def cell_in_words(column: pd.Series, text: str) -> str:
    """Where `text` first stands in a column that is indexed by row number."""
    return f"{quoted(text)} in column {quoted(column.name)}, row {column.index[column == text][0]},"


def moment(time: object) -> str:
    if isinstance(time, pd.Timestamp):
        return time.isoformat(sep=" ").removesuffix(" 00:00:00")
    return f"{time:.10g}"


def suggestion(name: str, known: Iterable[str]) -> str:
    choices = list(known)
    close = difflib.get_close_matches(name, choices, n=1) or [c for c in choices if c.lower() == name.lower()]
    if close:
        return f'Did you mean "{close[0]}"?'
    return f"Known here: {', '.join(choices)}." if choices else "None is declared."


@contextmanager
def located(where: str, text: object) -> Iterator[None]:
    """Say which part of the model an error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {where}, {text!r:.80}: {error}") from None


def rounded(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"
