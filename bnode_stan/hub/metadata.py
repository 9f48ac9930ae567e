"""The YAML file that describes a model to its hub."""

import json
import re
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import yaml
from jsonschema import Draft202012Validator, FormatChecker, SchemaError
from referencing import Registry

from bnode_stan.errors import InputError
from bnode_stan.hub.config import HubConfig
from bnode_stan.hub.row_checks import Finding
from bnode_stan.wording import listed, quoted

MODEL_ID = r"[A-Za-z0-9_]+-[A-Za-z0-9_]+"
METADATA_SUFFIXES = (".yml", ".yaml")
# Left to itself, jsonschema passes any address, and any email with an @ in it. The hubs' validator does not.
_FORMATS = {
    "email": r"[\w!#$%&'*+/=?^`{|}~-]+(\.[\w!#$%&'*+/=?^`{|}~-]+)*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+",
    "uri": r"[A-Za-z][A-Za-z0-9+.-]*:([\w.~:/?#\[\]@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})+",
}


def new_metadata(model_id: str, *, used_history: bool = False) -> str:
    team, model = model_id.split("-")
    inputs = "The hub's target data, and public surveillance data for pretraining" + (
        ", and an older, related signal" if used_history else ""
    )
    text = Template((files("bnode_stan.hub") / "metadata.yml").read_text(encoding="utf-8"))
    return text.substitute(team=team, model=model, version=version("bnode-stan"), inputs=inputs)


def find_metadata(model_id: str, *folders: Path) -> Path | None:
    paths = (folder / f"{model_id}{suffix}" for folder in folders for suffix in METADATA_SUFFIXES)
    return next((path for path in paths if path.exists()), None)


def check_model_id(model_id: str, hub: HubConfig) -> None:
    """Refuse a model id that no metadata could name, such as one that is too long for the hub."""
    if hub.metadata_schema.exists():
        names = dict(zip(("team_abbr", "model_abbr"), model_id.split("-"), strict=True))
        for field, fault in _schema_faults(names, hub):
            if field in names:
                raise InputError(f"The hub would refuse the model id: {field} {fault}. Choose another.")


def check_metadata(path: Path, hub: HubConfig) -> Iterator[Finding]:
    """What the hub would refuse the metadata for, and what is still to be filled in."""
    try:
        fields = _read_fields(path)
    except InputError as error:
        yield Finding(str(error))
        return
    if hub.metadata_schema.exists():
        for field, fault in _schema_faults(fields, hub):
            yield Finding(f"{path.name}: {field}{' ' if field else ''}{fault}.")
    else:
        yield Finding(
            f"{path.name} was not checked against a schema: {hub.metadata_schema} is absent.", False
        )
    named = fields.get("model_id", f"{fields.get('team_abbr')}-{fields.get('model_abbr')}")
    if named != path.stem:
        yield Finding(f"{path.name} describes the model {quoted(named)}. The two must agree.")
    unfilled = {"model_contributors": [], "website_url": "about:blank"}
    if blank := [name for name, value in unfilled.items() if fields.get(name) == value]:
        yield Finding(f"Fill in {listed(blank)} in {path} before you submit it.", refused=False)


def _read_fields(path: Path) -> dict[str, Any]:
    """The file as the hub reads it: dates stay text, and a field may come only once."""
    try:
        content = path.read_bytes()
        tree = yaml.compose(content, yaml.CSafeLoader)
        fields = json.loads(json.dumps(yaml.load(content, yaml.CSafeLoader), default=str))
    except OSError as error:
        raise InputError(f"{path} cannot be opened ({error.strerror}). Check the path.") from error
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{path.name} is not YAML ({' '.join(str(error).split())}).") from error
    if tree is None or not isinstance(fields, dict):
        raise InputError(f"{path.name} must hold fields, such as team_abbr: TEAM.")
    names = [key.value for key, _ in tree.value]
    if twice := {name for name in names if names.count(name) > 1}:
        raise InputError(f"{path.name} gives {listed(sorted(twice))} twice.")
    return fields


def _schema_faults(fields: dict[str, Any], hub: HubConfig) -> Iterator[tuple[str, str]]:
    """Each field that breaks the hub's schema, and how."""
    try:
        schema = json.loads(hub.metadata_schema.read_bytes())
        Draft202012Validator.check_schema(schema)
    except (ValueError, SchemaError) as error:
        raise InputError(f"{hub.metadata_schema} is not a JSON schema. Use the hub's own.") from error
    formats = FormatChecker()
    for name, pattern in _FORMATS.items():
        formats.checks(name)(partial(_has_format, pattern))
    # With an empty registry, a schema cannot make the validator fetch anything.
    for fault in Draft202012Validator(schema, format_checker=formats, registry=Registry()).iter_errors(
        fields
    ):
        too_long = f"is over {fault.validator_value} characters" if fault.validator == "maxLength" else ""
        yield ".".join(map(str, fault.absolute_path)), too_long or fault.message


def _has_format(pattern: str, value: object) -> bool:
    return not isinstance(value, str) or bool(re.fullmatch(pattern, value, re.ASCII))
