"""A hub's configuration: its tasks.json, and whichever of the other files of hub-config/ lie beside it."""

from dataclasses import dataclass
from pathlib import Path

import yaml
from pydantic import BaseModel

from bnode_stan.errors import InputError
from bnode_stan.hub.tasks import Tasks, read_tasks

FORMATS = ("csv", "parquet", "arrow")


class Admin(BaseModel):
    file_format: list[str] = list(FORMATS)
    model_output_dir: str = "model-output"


class _Check(BaseModel):
    fn: str
    args: dict[str, object] = {}


class _Checks(BaseModel):
    validate_model_data: dict[str, _Check] = {}


class _Validations(BaseModel):
    default: _Checks = _Checks()


@dataclass(frozen=True)
class HubConfig:
    """`optional_checks` maps each function in validations.yml to its targets, as the R code that names them.

    It is None for a tasks.json that was copied out of its hub, whose optional checks are not known.
    """

    folder: Path
    tasks: Tasks
    admin: Admin
    optional_checks: dict[str, str] | None

    @property
    def metadata_schema(self) -> Path:
        return self.folder / "model-metadata-schema.json"

    def runs(self, check: str, target: str) -> bool:
        """Whether the hub makes one of hubValidations' optional checks of a target. If in doubt, it does."""
        if self.optional_checks is None:
            return True
        targets = self.optional_checks.get(check)
        return targets is not None and (not targets or f"'{target}'" in targets.replace('"', "'"))


def read_config(tasks: str | Path) -> HubConfig:
    folder, asked = Path(tasks).resolve().parent, read_tasks(tasks)
    admin, checks = Admin(), None
    try:
        if (path := folder / "admin.json").exists():
            admin, checks = Admin.model_validate_json(path.read_text(encoding="utf-8-sig")), {}
        if (path := folder / "validations.yml").exists():
            # BaseLoader leaves the R code that is tagged !expr as text.
            stated = _Validations.model_validate(yaml.load(path.read_bytes(), yaml.BaseLoader) or {})
            checks = {
                check.fn: str(check.args.get("targets", ""))
                for check in stated.default.validate_model_data.values()
            }
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"{path} is not a hubverse {path.name}. Use the hub's own.") from error
    return HubConfig(folder, asked, admin, checks)
