"""Keys of a model file that have slipped under the wrong table.

In TOML a key belongs to the last [table] above it, so a setting that is added at the end of a file becomes a
constant, say, and would do nothing.
"""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from bnode_stan.errors import InputError
from bnode_stan.model.expressions import names
from bnode_stan.model.observations import FAMILIES
from bnode_stan.model.schema import Description, NetworkSection, NeuralOdeSection, NoiseSection
from bnode_stan.model.system import System

_Home = tuple[type[BaseModel], str]
_TOP: _Home = Description, "the top of the file, before the first [table]"
_SECTIONS: dict[str, _Home] = {
    "neural_ode": (NeuralOdeSection, "[neural_ode]"),
    "networks": (NetworkSection, "the network's own table"),
    "process_noise": (NoiseSection, "[process_noise]"),
}
_Entry = tuple[tuple[str, ...], str, Any]


def refuse_misplaced(keys: dict[str, Any], system: System | None) -> None:
    """Refuse entries that have a setting's name and a value that suits it, and that nothing in the model reads."""
    entries = list(_entries(keys))
    read = _words(entries) | (names(*system.noise.sizes.values()) if system and system.noise else set())
    homes = [_TOP, *(home for name, home in _SECTIONS.items() if isinstance(keys.get(name), dict))]
    faults: dict[tuple[str, str], list[str]] = {}
    for path, key, value in entries:
        own = _SECTIONS[path[0]][0].model_fields if path and path[0] in _SECTIONS else {}
        observed = path == ("observe",) and str(value).split("(")[0].strip() in FAMILIES
        if not path or key in own or observed or (key in read and not isinstance(value, bool)):
            continue
        if home := next((where for kind, where in homes if _suits(kind, key, value)), None):
            faults.setdefault((".".join(path), home), []).append(key)
    if faults:
        moves = [
            f"Move {', '.join(found)} from under [{table}] to {home}."
            for (table, home), found in faults.items()
        ]
        raise InputError(
            " ".join(
                ["A setting does nothing under the wrong table.", *moves, "If it is no setting, rename it."]
            )
        )


def _entries(table: dict[str, Any], path: tuple[str, ...] = ()) -> Iterator[_Entry]:
    for key, value in table.items():
        if isinstance(value, dict) and not (
            path and key in Description.model_fields and path != ("networks",)
        ):
            yield from _entries(value, (*path, key))
        else:
            yield path, key, value


def _words(entries: list[_Entry]) -> set[str]:
    """Those in expressions, in lists of names, and in the names of flows and of states that have an equation."""
    starts = {key for path, key, _ in entries if path == ("initial",)}
    texts = [str(value) for *_, value in entries]
    texts += [key for path, key, _ in entries if "->" in key or (path == ("equations",) and key in starts)]
    return set(re.findall(r"\w+", " ".join(texts)))


def _suits(section: type[BaseModel], key: str, value: Any) -> bool:
    if key not in section.model_fields or len(key) == 1:  # a single letter is likelier the user's own name
        return False
    kind: Any = section.model_fields[key].annotation
    try:
        TypeAdapter(kind).validate_python(value)
    except ValidationError:
        return False
    return True
