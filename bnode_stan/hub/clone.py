"""Where a clone of a hub keeps its files."""

from dataclasses import dataclass
from pathlib import Path

from bnode_stan.errors import InputError
from bnode_stan.reading.known_columns import Source

_DATA = ("target-data/time-series.parquet", "target-data/time-series.csv")
_LOCATIONS, _TASKS = "auxiliary-data/locations.csv", "hub-config/tasks.json"


@dataclass(frozen=True)
class HubFiles:
    """`clone` is the hub's folder, or None if its files were given one by one."""

    data: Source
    locations: Source
    tasks: Path
    clone: Path | None


def is_clone(data: Source) -> bool:
    return isinstance(data, str | Path) and Path(data).expanduser().is_dir()


def data_files(data: Source, locations: Source | None) -> tuple[Source, Source]:
    """The target data and the locations. `data` is a clone, or the target data themselves."""
    places = _within(data, "--locations", _LOCATIONS) if locations is None else locations
    return _within(data, "the file of target data", *_DATA) if is_clone(data) else data, places


def hub_files(data: Source, locations: Source | None = None, tasks: str | Path | None = None) -> HubFiles:
    asked = _within(data, "--tasks", _TASKS) if tasks is None else Path(tasks)
    return HubFiles(
        *data_files(data, locations), asked, Path(str(data)).expanduser() if is_clone(data) else None
    )


def _within(data: Source, otherwise: str, *names: str) -> Path:
    if not is_clone(data):
        given = f"{data} is not a folder" if isinstance(data, str | Path) else "The data are a table"
        raise InputError(f"{given}. Give a clone of a hub, or give its target data with {otherwise}.")
    folder = Path(str(data)).expanduser()
    for name in names:
        if (folder / name).is_file():
            return folder / name
    raise InputError(
        f"{folder} has no {' or '.join(names)}. Give the top folder of a hub's clone, or {otherwise}."
    )
