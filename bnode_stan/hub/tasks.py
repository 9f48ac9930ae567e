"""A hubverse hub's tasks.json: what each round asks for."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError, field_validator, model_validator

from bnode_stan.errors import InputError

OUTPUT_COLUMNS = ("output_type", "output_type_id", "value")
DATE = r"\d{4}-\d\d-\d\d"
_R_TYPES = {str: "character", float: "double", int: "integer", bool: "logical"}


class Choices(BaseModel):
    """The values of one column, as a CSV file spells them. With none at all, the column stays blank."""

    required: list[str] = []
    optional: list[str] = []
    types: set[str] = set()  # of the values in the JSON, as R names them

    @model_validator(mode="before")
    @classmethod
    def _with_types(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        values = [value for part in given.values() if isinstance(part, list) for value in part]
        return given | {"types": {_R_TYPES.get(type(value), "") for value in values if value != "NA"}}

    @field_validator("required", "optional", mode="before")
    @classmethod
    def _as_text(cls, values: Any) -> Any:
        if not isinstance(values, list):
            return [] if values is None else values
        return [
            f"{value:.15g}" if isinstance(value, float) else str(value) for value in values if value != "NA"
        ]

    @property
    def allowed(self) -> list[str]:
        return self.required + self.optional or [""]


class Values(BaseModel):
    type: str = "double"
    minimum: float = float("-inf")
    maximum: float = float("inf")


class Samples(BaseModel):
    type: str = "character"
    max_length: int | None = None
    min_samples_per_task: int
    max_samples_per_task: int
    compound_taskid_set: list[str] | None = None
    is_required: bool = False


class Output(BaseModel):
    output_type_id: Choices = Choices()
    output_type_id_params: Samples | None = None
    is_required: bool | None = None
    value: Values = Values()

    @property
    def required(self) -> bool:
        """Schemas before version 4 say it through the ids."""
        if self.is_required is not None:
            return self.is_required
        samples = self.output_type_id_params
        return samples.is_required if samples else bool(self.output_type_id.required)


class Target(BaseModel):
    target_id: str
    target_units: str = ""
    time_unit: str | None = None


class ModelTask(BaseModel):
    task_ids: dict[str, Choices]
    output_type: dict[str, Output]
    target_metadata: list[Target] = []

    def allowed(self, column: str) -> list[str]:
        return self.task_ids.get(column, Choices()).allowed


class Round(BaseModel):
    """One or many rounds. `round_id` names the column that holds the round, or is the round itself."""

    round_id_from_variable: bool
    round_id: str
    model_tasks: list[ModelTask]
    file_format: list[str] | None = None
    derived_task_ids: list[str] | None = None

    @property
    def task_columns(self) -> list[str]:
        return list(dict.fromkeys(column for task in self.model_tasks for column in task.task_ids))

    @property
    def ids(self) -> list[str]:
        if not self.round_id_from_variable:
            return [self.round_id]
        return sorted({name for task in self.model_tasks for name in task.allowed(self.round_id)})


class Tasks(BaseModel):
    rounds: list[Round]
    derived_task_ids: list[str] | None = None
    output_type_id_datatype: str = "auto"

    @property
    def column_types(self) -> dict[str, str]:
        """Each column's type as R names it: the simplest that holds its values in every round."""
        tasks = [task for round_ in self.rounds for task in round_.model_tasks]
        types = {}
        for name in dict.fromkeys(name for task in tasks for name in task.task_ids):
            dated = all(re.fullmatch(f"({DATE})?", value) for task in tasks for value in task.allowed(name))
            widest = _widest({kind for task in tasks for kind in task.task_ids.get(name, Choices()).types})
            types[name] = "Date" if dated and widest == "character" else widest
        outputs = [output for task in tasks for output in task.output_type.values()]
        ids = {kind for output in outputs for kind in output.output_type_id.types}
        ids |= {output.output_type_id_params.type for output in outputs if output.output_type_id_params}
        stated = self.output_type_id_datatype
        return types | {
            "output_type": "character",
            "output_type_id": stated if stated != "auto" else _widest(ids, "character"),
            "value": _widest({output.value.type for output in outputs}),
        }

    def round_for(self, round_id: str) -> Round:
        for candidate in self.rounds:
            if round_id in candidate.ids:
                return candidate
        ids = sorted(name for candidate in self.rounds for name in candidate.ids)
        nearest = [name for name in ids if name < round_id][-1:] + [name for name in ids if name > round_id][
            :1
        ]
        raise InputError(
            f"The hub has no round {round_id!r}; the nearest: {', '.join(nearest) or 'none'}. "
            "Use one of its rounds, or its latest tasks.json."
        )


def _widest(types: Collection[str], otherwise: str = "logical") -> str:
    return next((kind for kind in _R_TYPES.values() if kind in types), otherwise)


def read_tasks(path: str | Path) -> Tasks:
    try:
        return Tasks.model_validate_json(Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except OSError as error:
        raise InputError(f"{path} cannot be opened ({error.strerror}). Check the path.") from error
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(
            f"{path} is not a hubverse tasks.json ({where}{': ' if where else ''}{first['msg']}). "
            "Use the hub's hub-config/tasks.json."
        ) from error
