"""The model as users hold it."""

import html
import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import tomli_w

from bnode_stan.errors import InputError
from bnode_stan.model.assembly import assemble
from bnode_stan.model.declarations import with_numbers
from bnode_stan.model.expressions import names
from bnode_stan.model.groups import split_key
from bnode_stan.model.misplaced import refuse_misplaced
from bnode_stan.model.parsing import refuse_lookalikes
from bnode_stan.model.process_noise import NOISE_FACTOR, NOISE_STEP
from bnode_stan.model.schema import Description
from bnode_stan.model.system import System
from bnode_stan.wording import located, suggestion

if TYPE_CHECKING:
    import pandas as pd

_LARGEST_FILE = 1_000_000


def _toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        if place := re.search(r"line (\d+), column (\d+)", str(error)):
            line = text.split("\n")[int(place[1]) - 1]
            with located(f"line {place[1]}", line):
                refuse_lookalikes(line[int(place[2]) - 1 :][:1])
        raise


class Model(Description):
    """A model, from the keys of a model file. It is checked at once, and never changes."""

    def __init__(self, /, **keys: Any) -> None:
        super().__init__(**with_numbers(keys, Path()))
        _ = self.system

    @classmethod
    def from_toml(cls, path: str | Path) -> Self:
        from bnode_stan.reading.formats.delimited import encoding_of

        path = Path(path)
        try:
            if path.stat().st_size > _LARGEST_FILE:
                raise InputError(f"a model file may have {_LARGEST_FILE:,} bytes at most.")
            text = path.read_text(encoding_of(path.read_bytes()))
            keys = _toml(text.replace("\N{NO-BREAK SPACE}", " "))  # as pasted from a page
            try:
                model = cls(**with_numbers(keys, path.parent))
            except InputError:
                refuse_misplaced(keys, None)
                raise
            refuse_misplaced(keys, model.system)
            return model
        except OSError as error:
            raise InputError(f"Cannot read the model file {path}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise InputError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            advice = 'Put expressions and flow names in straight quotes, as in "S -> I" = "beta * S"'
            raise InputError(f"{path.name} is not valid TOML: {error}. {advice}.") from None
        except InputError as error:
            raise InputError(f"{path.name}: {error}") from None

    @cached_property
    def system(self) -> System:
        """With each cell of a group as a name of its own. `system.grouped` keeps the groups."""
        return assemble(self).written_out

    def to_dict(self) -> dict[str, Any]:
        """The keys that were given, as plain values."""
        return self.model_dump(exclude_unset=True)

    def to_toml(self) -> str:
        """The model file that `from_toml` would read as this model."""
        return tomli_w.dumps(self.model_dump(exclude_unset=True, exclude_none=True))

    def __repr__(self) -> str:
        return f"Model({', '.join(f'{key}={value!r}' for key, value in self.to_dict().items())})"

    def _repr_html_(self) -> str:
        return f'<div style="overflow-x: auto"><pre>{html.escape(self.to_toml())}</pre></div>'

    def replace(self, **keys: Any) -> Self:
        """A copy with other values for some top-level keys."""
        return type(self)(**(self.to_dict() | keys))

    def with_noise(self, on: bool, **keys: Any) -> Self:
        """A copy with the default process noise or with none, wherever this model sets its own."""
        changed: dict[str, Any] = self.to_dict() | {"process_noise": on}
        (changed.get("neural_ode") or {}).pop("process_noise", None)
        changed["scales"] = {
            name: x for name, x in self.scales.items() if name not in names(NOISE_STEP, NOISE_FACTOR)
        }
        return type(self)(**(changed | keys))

    def fix(self, values: Mapping[str, Any]) -> Self:
        """A copy with constants changed, or parameters held fixed.

        A name with groups takes one number, or all that a constant does. "N[child]" names one cell.
        """
        system, groups = self.system.grouped, self.system.grouped.groups
        keys = {split_key(key)[0]: key for key in (*self.parameters, *self.constants)}
        known = dict.fromkeys([*system.parameters, *keys, *(x for x in system.constants if "[" not in x)])
        given = {}
        cells: dict[str, dict[str, float]] = {}
        for key, value in values.items():
            name, inside = split_key(key)
            if key in known or (name in known and groups.declares(key)):
                given[keys.get(name, key)] = value
            elif name in known and inside:
                cells.setdefault(name, {}).update(dict.fromkeys(groups.cells_in(key), value))
            else:
                raise InputError(f'"{key}" is neither a constant nor a parameter. {suggestion(key, known)}')
        held = self._holding(given)
        for name, numbers in cells.items():
            numbers = held.system.constants | numbers
            if absent := [cell for cell in groups.cells(name) if cell not in numbers]:
                raise InputError(
                    f"A parameter is held fixed in all its cells or in none, so set {absent[0]} too."
                )
            given[keys[name]] = groups.gathered(name, numbers).reshape(groups.sizes(groups.shape(name)))
        return self._holding(given) if cells else held

    def _holding(self, values: Mapping[str, Any]) -> Self:
        free = {key: prior for key, prior in self.parameters.items() if key not in values}
        return self.replace(parameters=free, constants={**self.constants, **values})

    def stan_code(self, frame: "pd.DataFrame | None" = None) -> str:
        """The Stan program for the frame. With none, it is for one series, uncensored and without weekdays."""
        from bnode_stan.fitting.export import stan_code

        return stan_code(self, frame)

    def stan_data(self, frame: "pd.DataFrame", horizon: int = 0) -> dict[str, Any]:
        """The data for `stan_code(frame)`. With a horizon, the program also forecasts.

        The solver's step is the one that a fit first tries. `export` checks it, and shortens it if need be.
        """
        from bnode_stan.fitting.export import stan_data

        return stan_data(self, frame, horizon)

    def simulate(
        self, times: "Sequence[Any] | pd.Index", covariates: "pd.DataFrame | None" = None, seed: int = 1
    ) -> "pd.DataFrame":
        """Each state, and each observed column's mean, for one draw from the priors. See also `fix`."""
        from bnode_stan.results.simulate import simulate

        return simulate(self, times, covariates, seed)
