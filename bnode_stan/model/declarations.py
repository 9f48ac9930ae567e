"""Keys that declare groups, such as "C[age, age]", and the arrays of numbers that constants are given."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bnode_stan.data.frame import cell_name
from bnode_stan.errors import InputError
from bnode_stan.model.groups import MAX_LABELS, Groups, in_words, is_matrix
from bnode_stan.model.schema import Description
from bnode_stan.model.system import observed
from bnode_stan.reading.arrays import Axis, in_order, read_array
from bnode_stan.wording import located, quoted

_MATRICES = ("constants", "parameters", "derived")
_TABLES = (*_MATRICES, "initial", "observe", "networks")
# These only repeat a name that is declared elsewhere, so its groups may be left out.
_MENTIONS = ("equations", "stages", "weekdays", "per_series")


def groups_in(description: Description) -> Groups:
    labels = {}
    for group, given in description.groups.items():
        with located(f"groups.{group}", given):
            if not 0 < (given if isinstance(given, int) else len(given)) <= MAX_LABELS:
                raise InputError(f"a group has from 1 to {MAX_LABELS} labels.")
            texts = [str(x).strip() for x in (range(1, given + 1) if isinstance(given, int) else given)]
            if not group.isidentifier():
                raise InputError("a group's name is one word.")
            for text in texts:
                if not text or not text.isprintable() or texts.count(text) > 1:
                    raise InputError(f"the label {quoted(text)} is blank, unprintable or given twice.")
            labels[group] = tuple(texts)
    return Groups(labels)


def without_brackets(description: Description) -> tuple[Description, Groups]:
    """The description under bare names, and the groups that its keys gave to those names."""
    groups = groups_in(description)

    def bare(table: str, keys: Iterable[str]) -> list[str]:
        if not groups and table in ("covariates", "observe", "weekdays"):
            return list(keys)  # A column may be called "dose [mg]".
        found: list[str] = []
        for key in keys:
            name, shape = groups.declared(key)
            if name in found:
                raise InputError(f'"{name}" is given twice under {table}. Keep one.')
            if is_matrix(shape) and table not in _MATRICES:
                raise InputError(f'"{key}" has a group twice, which only a constant or a parameter may.')
            if table in _MENTIONS:
                if shape not in ((), known := groups.shape(observed(name) if table == "weekdays" else name)):
                    raise InputError(f'"{key}" is under {table}, but "{name}" has {in_words(known)}.')
            elif table == "observe":
                groups.add(observed(name), shape, [cell_name(name, at) for at in groups.combinations(shape)])
            else:
                groups.add(name, shape)
            found.append(name)
        return found

    changed: dict[str, Any] = {}
    for table in ("covariates", *_TABLES, *_MENTIONS):
        given = getattr(description, table)
        keys = bare(table, given)
        changed[table] = keys if isinstance(given, list) else dict(zip(keys, given.values(), strict=True))
    return description.model_copy(update=changed), groups


def with_numbers(keys: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The keys of a model, with each constant that has groups as a number or as nested lists of them.

    A file, which is looked for in the folder, is read now and never again.
    """
    constants = keys.get("constants")
    if not isinstance(constants, Mapping):
        return dict(keys)
    groups, found = groups_in(Description(groups=keys.get("groups", {}))), {}
    for key, value in constants.items():
        name, shape = groups.declared(str(key))
        with located(f"constants.{key}", value.name if isinstance(value, Path) else value):
            if shape:
                value = _numbers(name, value, [Axis(x, groups.labels[x]) for x in shape], folder)
            elif groups and ((np.iterable(value) and not isinstance(value, str)) or ".csv" in str(value)):
                raise InputError(
                    f'several numbers need a group, as in "{name}[{next(iter(groups.labels))}]".'
                )
        found[key] = value
    return {**keys, "constants": found}


def _numbers(name: str, value: Any, axes: list[Axis], folder: Path) -> Any:
    if isinstance(value, str | Path):
        value = read_array(folder / value, name, axes)
    value = _listed(value, axes)
    sizes = tuple(len(axis.labels) for axis in axes)
    need = f"{' by '.join(map(str, sizes))} numbers, for {in_words(tuple(axis.group for axis in axes))}"
    try:
        array = np.asarray(value, dtype=float)
    except (ValueError, TypeError):
        raise InputError(f"it must be {need}, in rows of one length; or the name of a CSV file.") from None
    if array.shape not in ((), sizes):
        raise InputError(f"it must be {need}, and it is {' by '.join(map(str, array.shape))}.")
    if not np.isfinite(array).all():
        raise InputError("it holds a number that is missing or not finite.")
    return array.tolist()


def _listed(value: Any, axes: list[Axis]) -> Any:
    """What is given under labels, as in {child = 1, adult = 2} or by pandas, in the order of the groups."""
    if isinstance(value, pd.DataFrame):
        value = pd.Series([row for _, row in value.iterrows()], value.index, dtype=object)
    if not axes or not isinstance(value, Mapping | pd.Series):
        return value
    labels, entries = [str(label) for label in value.keys()], [x for _, x in value.items()]  # noqa: SIM118
    return [_listed(entries[i], axes[1:]) for i in in_order(labels, axes[0])]
