"""Checking a submission's file as the hubs' R package, hubValidations, will."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa  # type: ignore[import-untyped,unused-ignore]
from pyarrow import csv, feather, parquet

from bnode_stan.errors import InputError
from bnode_stan.hub.config import FORMATS, HubConfig, read_config
from bnode_stan.hub.metadata import METADATA_SUFFIXES, MODEL_ID, check_metadata, find_metadata
from bnode_stan.hub.row_checks import Finding, check_rows
from bnode_stan.hub.tasks import DATE, Round, Tasks
from bnode_stan.reading.hubverse import read_locations
from bnode_stan.reading.known_columns import Source
from bnode_stan.wording import listed, quoted

_CODECS = "snappy|gzip|gz|brotli|zstd|lz4|lzo|bz2"
_NAME = rf"(?P<round>{DATE}|[A-Za-z0-9_]+)-(?P<model>{MODEL_ID})(\.({_CODECS}))?"
# The Arrow types that R reads as each of its own. A CSV file is read with the first.
_TYPES = {
    "character": (pa.string(), pa.large_string()),
    "double": (pa.float64(), pa.float32()),
    "integer": (
        pa.int32(),
        pa.int64(),
        pa.int16(),
        pa.int8(),
        pa.uint8(),
        pa.uint16(),
        pa.uint32(),
        pa.uint64(),
    ),
    "logical": (pa.bool_(),),
    "Date": (pa.date32(),),
}


@dataclass(frozen=True)
class Validation:
    """The hub would refuse the file for any of the `problems`, and for none of the `notes`."""

    rows: int
    problems: tuple[str, ...]
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, rows: int, findings: Iterable[Finding]) -> "Validation":
        found = list(findings)
        problems = tuple(finding.text for finding in found if finding.refused)
        return cls(rows, problems, tuple(finding.text for finding in found if not finding.refused))

    @property
    def valid(self) -> bool:
        return not self.problems


def validate_hub(file: str | Path, *, tasks: str | Path, locations: Source | None = None) -> Validation:
    """Check a submission to any hubverse hub, as the hub will.

    Parameters
    ----------
    file
        The submission, as CSV, Parquet or Arrow, or a model's metadata, as YAML.
    tasks
        The hub's tasks.json. The rest of its configuration is read from the same folder.
    locations
        The hub's table of `location, population`. By default, the one in its auxiliary-data folder.

    Returns
    -------
    A `Validation`, with the `problems` for which the hub would refuse the file.
    """
    path, hub = Path(file), read_config(tasks)
    if path.suffix in METADATA_SUFFIXES:
        return Validation.of(0, _check_metadata_alone(path, hub))
    if path.suffix[1:] not in FORMATS:
        return Validation(0, (f"The file's extension must be one of {listed(hub.admin.file_format)}.",))
    table = _read(path, dict.fromkeys(hub.tasks.column_types, pa.string()))
    if locations is None:
        locations = hub.folder.parent / "auxiliary-data" / "locations.csv"
    return Validation.of(len(table), _check_file(path, table, hub, read_locations(locations)["population"]))


def _read(path: Path, csv_types: dict[str, pa.DataType]) -> pa.Table:
    """Read with Arrow, as the hub does. The lenient reader of users' tables would pass files that it refuses."""
    try:
        with path.open("rb") as file:
            if path.suffix == ".csv":
                options = csv.ConvertOptions(
                    column_types=csv_types, null_values=["", "NA"], strings_can_be_null=True
                )
                table = csv.read_csv(file, convert_options=options)
            else:
                table = parquet.read_table(file) if path.suffix == ".parquet" else feather.read_table(file)
        names = table.column_names  # Arrow decodes them only now
    except OSError as error:
        raise InputError(f"{path} cannot be opened ({error.strerror or error}). Check the path.") from error
    except ValueError as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"The hub cannot read {path} as {path.suffix[1:]}: {cause!r:.200}. Save it again, in UTF-8."
        ) from error
    if not (names and len(table)):
        raise InputError(f"{path} has no rows. Check that it was written whole.")
    return table


def _check_file(
    path: Path, table: pa.Table, hub: HubConfig, population: "pd.Series[float]"
) -> Iterator[Finding]:
    if named := re.fullmatch(_NAME, path.stem):
        yield from _check_place(path.resolve(), named["model"], hub)
    else:
        yield Finding(
            f"The file must be named ROUND-TEAM-MODEL{path.suffix}, "
            "with only letters, digits and underscores in TEAM and MODEL."
        )
    try:
        rows = _as_text(table)
        round_ = _round_of(rows, hub.tasks, named["round"] if named else "")
    except InputError as error:
        yield Finding(str(error))
        return
    if path.suffix[1:] not in (formats := round_.file_format or hub.admin.file_format):
        yield Finding(f"The hub takes only {listed(formats)} files.")
    if path.suffix != ".csv":
        yield from _check_types(table, hub.tasks)
    findings = list(check_rows(rows, round_, hub, population))
    yield from findings
    if any(finding.refused for finding in findings):
        return
    if named and round_.round_id in rows and rows[round_.round_id].iloc[0] != named["round"]:
        yield Finding(f"The file's name says {named['round']}, and its {round_.round_id} does not.")
    if path.suffix == ".csv":
        try:
            _read(path, {name: _TYPES[kind][0] for name, kind in hub.tasks.column_types.items()})
        except InputError as error:
            yield Finding(str(error))


def _as_text(table: pa.Table) -> pd.DataFrame:
    """Every cell as text, by its line in a CSV file."""
    try:
        columns = [column.cast(pa.string()).fill_null("") for column in table.columns]
    except pa.ArrowException as error:
        raise InputError(f"A column holds neither numbers, dates nor UTF-8 text ({error}).") from error
    rows: pd.DataFrame = pa.table(columns, names=table.column_names).to_pandas()
    return rows.set_axis(pd.RangeIndex(2, len(rows) + 2))


def _round_of(rows: pd.DataFrame, tasks: Tasks, named: str) -> Round:
    columns = [round_.round_id for round_ in tasks.rounds if round_.round_id_from_variable]
    present = [name for name in columns if name in rows]
    if not present and columns and len(tasks.rounds) == 1:
        return tasks.rounds[0]
    return tasks.round_for(str(rows[present[:1]].iloc[0, 0]) if present else named)


def _check_types(table: pa.Table, tasks: Tasks) -> Iterator[Finding]:
    wanted = tasks.column_types
    for column in table.schema:
        if column.name in wanted and column.type not in (types := _TYPES[wanted[column.name]]):
            yield Finding(
                f"The column {quoted(column.name)} must have the type {types[0]}, not {column.type}."
            )


def _check_place(path: Path, model_id: str, hub: HubConfig) -> Iterator[Finding]:
    """The file's folder, and what must and must not go with it. A draft outside model-output may lie anywhere."""
    output = next((folder for folder in path.parents if folder.name == hub.admin.model_output_dir), None)
    if path.parent.name != model_id or output not in (None, path.parent.parent):
        yield Finding(
            f"The file must go in the hub's {hub.admin.model_output_dir}/{model_id}/.", bool(output)
        )
    for other in sorted(set(path.parent.glob(f"{path.stem.split('.')[0]}.*")) - {path}):
        rival = path.parent.name == model_id and other.suffix[1:] in FORMATS
        yield Finding(f"The hub takes one file for a round, so leave out {quoted(other.name)}.", rival)
    # The second place is where `bnode hub forecast` writes it.
    folders = [hub.folder.parent / "model-metadata", path.parent.parent / "model-metadata"]
    in_clone = output is not None and output.parent == hub.folder.parent
    if metadata := find_metadata(model_id, *(folders[:1] if in_clone else folders[::-1])):
        yield from check_metadata(metadata, hub)
    else:
        yield Finding(f"The hub needs the model's metadata in model-metadata/{model_id}.yml.", in_clone)


def _check_metadata_alone(path: Path, hub: HubConfig) -> Iterator[Finding]:
    if not hub.metadata_schema.exists():
        raise InputError(
            f"{hub.metadata_schema} is absent. Put the hub's schema there, beside its tasks.json."
        )
    if not re.fullmatch(MODEL_ID, path.stem):
        yield Finding(
            "The file must be named TEAM-MODEL.yml, with only letters, digits and underscores in each."
        )
    if (folder := path.resolve().parent) != (home := hub.folder.parent / "model-metadata"):
        in_clone = hub.folder.name == "hub-config" and folder.is_relative_to(home.parent)
        yield Finding("The file must go in the hub's model-metadata/.", in_clone)
    yield from check_metadata(path, hub)
