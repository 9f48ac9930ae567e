"""Numbers as people write them: with decimal commas, thousands separators, limits and marks for missing."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.errors import InputError
from bnode_stan.reading.cells import FOOTNOTE_MARK, is_text
from bnode_stan.wording import cell_in_words

_PLAIN = r"[-+]?(?:[0-9]+[.,]?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_EITHER = r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}"
_DECIMAL = re.compile(r"[-+]?(?:\d+([.,]?)\d*|([.,])\d+)(?:e[-+]?\d+)?")
_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([., '])(?:\d{2,3}\2)*\d{3})(?:(?!\2)([.,])(\d*))?")
_DRESSED = re.compile(
    r"'?(?P<limit><=?|≤|less than|fewer than|under)? ?(?P<digits>[-+]?[\d.,' ]*\d[.,]?(?:e[-+]?\d+)?) ?%?"
    rf"(?:{FOOTNOTE_MARK}|[¹²³⁴⁵⁶⁷⁸⁹]+| [bepr])?"
)
_RANGE = re.compile(r"[01] ?(?:-|to) ?(\d{1,2})")
_SPELLINGS = str.maketrans("０１２３４５６７８９．，＜−–’", "0123456789.,<--'")
_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_MISSING = re.compile(r"[\W_]*|na|n[./]? ?[adr]\.?|nan|null|none|x+|missing|suppressed|#.*[!?a]|\[[a-z]\]")
_OTHER_MARK = {".": ",", ",": "."}


class Cell(NamedTuple):
    """What one cell says. `digits` keeps the mark of a number such as 1,234 that reads in two ways."""

    kind: Literal["number", "either", "missing", "word", "other"]
    digits: str = "nan"
    decimal: str = ""
    """The decimal mark that the cell proves, if any."""
    limit: Literal["", "<", "<=", "range"] = ""


def read_cell(text: str) -> Cell:
    text = text.translate(_SPELLINGS).casefold()
    text = _TRUTHS.get(text, text)
    if _MISSING.fullmatch(text) and "∞" not in text:
        return Cell("missing")
    if span := _RANGE.fullmatch(text):
        return Cell("number", span[1], limit="range")
    if not (dressed := _DRESSED.fullmatch(text)):
        return Cell("other" if re.search(r"\d|∞|^[-+]?inf(inity)?$", text) else "word")
    digits = dressed["digits"].strip()
    limit: Literal["", "<", "<="] = (
        "<=" if dressed["limit"] in ("<=", "≤") else "<" if dressed["limit"] else ""
    )
    if re.fullmatch(_EITHER, digits):
        return Cell("either", digits, limit=limit)
    if decimal := _DECIMAL.fullmatch(digits):
        return Cell("number", digits.replace(",", "."), decimal[1] or decimal[2] or "", limit)
    if grouped := _GROUPED.fullmatch(digits):
        whole, separator, mark, fraction = grouped.groups("")
        return Cell(
            "number",
            f"{whole.replace(separator, '')}.{fraction}",
            mark or _OTHER_MARK.get(separator, ""),
            limit,
        )
    return Cell("other")


@dataclass(frozen=True)
class Numbers:
    """A column's values, the limits of its censored cells, and the words that were taken as missing."""

    values: pd.Series
    below: pd.Series
    words: tuple[str, ...] = ()
    assumed: bool = False
    """Whether numbers such as 1.234 were taken to have decimals only for want of a sign to the contrary."""


class _Survey:
    """A column's distinct texts. Plain numbers are read together, and only the others singly."""

    def __init__(self, column: pd.Series) -> None:
        self.codes, self.texts = pd.factorize(column)
        self.plain = np.asarray(self.texts.str.fullmatch(_PLAIN) & ~self.texts.str.fullmatch(_EITHER))

    @cached_property
    def odd(self) -> dict[int, Cell]:
        places = np.flatnonzero(~self.plain)
        return dict(zip(places.tolist(), map(read_cell, self.texts[places].tolist()), strict=True))

    def marks(self) -> set[str]:
        plain = self.texts[self.plain]
        marks = {mark for mark in ".," if plain.str.contains(mark, regex=False).any()}
        return marks | {cell.decimal for cell in self.odd.values() if cell.decimal}


def holds_numbers(column: pd.Series) -> bool:
    """Whether most of what a column says is numbers. Codes such as 01 are not."""
    if not is_text(column):
        return column.dtype.kind == "f" and bool(column.notna().any())
    said = column[column != ""]
    counts = said.iloc[:: max(1, len(said) // 2000)].value_counts()
    numbers = others = 0
    for text, count in zip(counts.index, counts.tolist(), strict=True):
        cell = read_cell(text)
        if re.fullmatch(r"0\d+", text):
            return False
        if cell.kind in ("number", "either") and cell.limit != "range":
            numbers += count
        elif cell.kind != "missing":
            # A word such as "withheld" may fill most of a column of counts.
            others += 1 if cell.kind == "word" or cell.limit == "range" else count
    return numbers > 0 and numbers >= others


def _fits_among_decimals(wholes: Floats, doubtful: list[str]) -> bool:
    """Whether whole numbers are just a starting value (100, 60.653) and not counts (850, 1.234)."""
    largest = max(abs(float(digits)) for digits in doubtful)
    return len(wholes) < 2 and all(whole <= max(10, 3 * largest) or whole % 100 == 0 for whole in wholes)


@dataclass(frozen=True)
class NumberReader:
    """Reads columns of a table, with the whole table as evidence of what 1,234 means."""

    table: pd.DataFrame
    separator: str = ""
    decimal: str | None = None

    def read(self, column: pd.Series) -> Numbers:
        if column.dtype.kind == "M":
            raise InputError(f'column "{column.name}" holds dates, not values. Name another with --value.')
        numbers = self._from_text(column) if is_text(column) else Numbers(column, column * np.nan)
        if (endless := np.isinf(numbers.values)).any():
            place = cell_in_words(column, column[endless].iloc[0])
            raise InputError(f"{place} is infinite. Correct it, or leave the cell empty.")
        return numbers

    def _from_text(self, column: pd.Series) -> Numbers:
        survey = _Survey(column)
        values = np.full(len(survey.texts), np.nan)
        values[survey.plain] = survey.texts[survey.plain].str.replace(",", ".").astype(float)
        mark, assumed = self.decimal, False
        for place, cell in survey.odd.items():
            if cell.kind == "other":
                raise InputError(
                    f"{cell_in_words(column, survey.texts[place])} is not a number. "
                    "Correct it, leave the cell empty, or name the columns to read with --value."
                )
            digits = cell.digits
            if cell.kind == "either":
                if mark is None:
                    mark = self._decimal_mark(column, survey.texts[place], digits[-4])
                    assumed = mark == digits[-4] and not self._table_marks
                digits = digits.replace(_OTHER_MARK[mark], "").replace(",", ".")
            values[place] = float(digits)
        whole = not np.any(values[np.isfinite(values)] % 1)
        below = np.full(len(values), np.nan)
        for place, cell in survey.odd.items():
            if cell.limit:
                below[place] = values[place] + (whole and cell.limit != "<")
                values[place] = np.nan
        return Numbers(
            pd.Series(values[survey.codes], index=column.index),
            pd.Series(below[survey.codes], index=column.index),
            tuple(survey.texts[place] for place, cell in survey.odd.items() if cell.kind == "word"),
            assumed,
        )

    @cached_property
    def _table_marks(self) -> set[str]:
        columns = (column for _, column in self.table.items() if is_text(column) and holds_numbers(column))
        return set().union(*(_Survey(column).marks() for column in columns))

    def _decimal_mark(self, column: pd.Series, example: str, mark: str) -> str:
        """Whether `mark` in a number like `example` is the decimal mark, or the other one is."""
        survey = _Survey(self.table.get(column.name, column))
        if len(proven := survey.marks()) == 1:
            return proven.pop()
        doubtful = [cell.digits for cell in survey.odd.values() if cell.kind == "either"]
        bare = survey.texts[survey.texts.str.fullmatch(r"[1-9][0-9]*")].astype(float).to_numpy()
        small = bare[bare < 1000]
        grouped = len(small) == len(bare)  # Every number of a thousand or more has the mark.
        # Decimals are either padded or trimmed, so 15 beside 1.230 can only be fifteen and a thousand odd.
        if len(small) and grouped and not proven and any(digits.endswith("0") for digits in doubtful):
            return _OTHER_MARK[mark]
        if len(self._table_marks) == 1:
            return next(iter(self._table_marks))
        if not proven and len({digits[-4] for digits in doubtful}) == 1:
            if mark == "." and self.separator != ";" and _fits_among_decimals(small, doubtful):
                return "."
            if grouped and mark == "," == self.separator:
                return "."
            if grouped and len(small) >= 2 and (mark == "," or self.separator == ";"):
                return _OTHER_MARK[mark]
        raise InputError(
            f"{cell_in_words(column, example)} could have decimals or thousands, and no other cell settles it. "
            'Name the decimal mark: --decimal "." or --decimal ",".'
        )
