"""Finding columns by name, and what a name says about its column."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from bnode_stan.errors import InputError
from bnode_stan.wording import listed, quoted

_CALENDAR = {
    "date": r"dates? \w*datum \w*dato fecha (?:report|onset|event)date datetime timestamp",
    "week": r"weeks? wk weekno weeknum(?:ber)? kw \w*woche uge uke vecka viikko semaine semana "
    "settimana se",
    "quarter": "quarters? qtr quartal trimestre kvartal kwartaal",
    "month": r"months? yearmonth \w*monat maand maned maaned manad mois mes mese",
    "day": "days? tag dag jour dia giorno",
    "year": r"years? yr \w*jahr jaar aar ar annee an ano anio anno vuosi rok",
    "time": "t times? zeit tid tijd temps tiempo tempo hours? minutes? seconds? step timestep period",
}
_CALENDAR_PATTERNS = {part: re.compile(pattern.replace(" ", "|")) for part, pattern in _CALENDAR.items()}
# Words that may stand beside a calendar word without making the column a measurement, as "cases" would.
_QUALIFIER = re.compile(
    r"mmwr|iso|epi\w*|cdc|calendar|report\w*|of|the|in|de|del|no|nr|num|number|index|id|code|end\w*|start\w*"
    r"|onset|study|notif\w*|surveillance|elapsed|[dhs]|min|ms"
)
_COMMA = re.compile(r",(?![^\[\]]*\])")
_UNNAMED = re.compile(r"column \d+|Unnamed: \d+")


def plain(text: str) -> str:
    """Lower case, with no accents and no padding."""
    letters = unicodedata.normalize("NFKD", text).casefold()
    return " ".join("".join(letter for letter in letters if not unicodedata.combining(letter)).split())


def words(name: str) -> list[str]:
    """The words of a name in any of the usual styles: `MMWRWeek`, `mmwr_week`, `MMWR week`."""
    spaced = re.sub(r"(?i)(mmwr|iso|epi|year)(week|year)", r"\1 \2", name)
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", spaced)
    return re.findall(r"[^\W_]+", plain(spaced))


def calendar_part(name: str) -> str | None:
    """Which of date, week, quarter, month, day, year and time a column of this name holds, if any."""
    stem = re.split(r"[(\[]|[ _](?:since|after|post|from)[ _]", name, maxsplit=1, flags=re.IGNORECASE)[0]
    telling = [word for word in words(stem) if not _QUALIFIER.fullmatch(word)]
    parts = [
        next((part for part, pattern in _CALENDAR_PATTERNS.items() if pattern.fullmatch(word)), None)
        for word in telling
    ]
    if "date" in parts and not {"to", "by"} & set(telling):
        return "date"
    if None in parts or {"day", "week"} <= set(parts):
        return None
    return next((part for part in _CALENDAR if part in parts), None)


def is_stratum(name: str) -> bool:
    """Whether a column of this name holds labels, even if they are numbers."""
    return bool({"age", "id", "code"} & set(words(name)))


def is_replicate(name: str) -> bool:
    """Whether a column of this name numbers the measurements that were made at one time."""
    return bool(
        re.fullmatch(
            r"(\w+ )?(rep|repl|replicate|repeat|repetition)( (id|no|nr|number))?", " ".join(words(name))
        )
    )


def is_unnamed(name: str) -> bool:
    return bool(_UNNAMED.fullmatch(name))


def matching(wanted: str, texts: Iterable[str]) -> list[str]:
    """The texts equal to `wanted`; failing that, equal but for case and accents; then for word joints."""
    candidates = list(texts)
    if wanted in candidates:
        return [wanted]
    target = plain(wanted)
    folded = [(text, plain(text)) for text in candidates]
    if found := [text for text, key in folded if key == target]:
        return found
    joint = re.compile(r"(?<=\D)[\s_.-]+(?=\D)|[\s_]+")
    return [text for text, key in folded if joint.sub("", key) == joint.sub("", target)]


def nearest_first(wanted: str, texts: Iterable[str]) -> list[str]:
    candidates = list(texts)
    near = difflib.get_close_matches(wanted, candidates[:5000])
    return near + [text for text in candidates if text not in near]


def find_column(wanted: str, columns: Iterable[str], option: str) -> str:
    names = list(columns)
    found = matching(wanted, names)
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"{quoted(wanted)} could be any of {listed(found)}. Spell it exactly in {option}.")
    raise InputError(
        f"there is no column {quoted(wanted)}. The columns are {listed(nearest_first(wanted, names), 20)}. "
        f"Name one of them in {option}."
    )


def split_names(wanted: str | Sequence[str] | None, columns: Iterable[str]) -> list[str]:
    """The names in an option. A comma separates names, unless it is part of a column's name or in brackets."""
    known = list(columns)
    given = [wanted] if isinstance(wanted, str) else list(wanted or [])
    split = [[name] if "," not in name or matching(name, known) else _COMMA.split(name) for name in given]
    return list(dict.fromkeys(name.strip() for names in split for name in names))
