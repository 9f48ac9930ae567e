"""The groups of options that commands share."""

import math
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from bnode_stan.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from bnode_stan.model.model import Model


def _pairs(option: str, form: str, texts: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts or []:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise InputError(f'{option} takes {form}, not "{text}".')
        if pairs.setdefault(name, value) != value:
            raise InputError(f'{option} gives "{name}" twice. Keep one.')
    return pairs


def mean_and_sd(option: str, text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        mean, sd = map(float, text.split(","))
    except ValueError:
        raise InputError(f'{option} takes MEAN,SD in days, such as 5,2.5, not "{text}".') from None
    return mean, sd


def only_column(frame: "pd.DataFrame") -> str:
    from bnode_stan.data.frame import value_columns

    column, *others = value_columns(frame)
    if others:
        raise InputError(f"Name one column of counts with --value: {', '.join([column, *others])}.")
    return column


@Parameter(name="*", group="Reading")
@dataclass(frozen=True)
class Reading:
    time: str | None = None
    """The column of times, or several joined by commas, such as YEAR,WEEK."""
    value: list[str] | None = None
    """The column of values. The pretrained forecaster takes several, and reads each beside another."""
    where: list[str] | None = None
    """COL=TEXT keeps the matching rows. May be repeated."""
    by: str | None = None
    """The column that tells series apart."""
    cumulative: Annotated[bool | None, Parameter(negative="--no-cumulative")] = None
    """Whether the values are running totals."""
    gaps: Literal["missing", "zero", "accumulate"] | None = None
    """What blank cells and absent rows mean. With accumulate, the next value covers them too."""
    as_of: str | None = None
    """The column that says when each value was reported, for a nowcast. By default as_of or report_date."""
    weeks: Literal["mmwr", "iso", "consecutive"] | None = None
    """How weeks are numbered. With consecutive, by an agency's own calendar."""
    sheet: str | None = None
    """A workbook's sheet."""
    date_format: str | None = None
    """Such as %d/%m/%Y."""
    decimal: str | None = None
    """The decimal mark: a point or a comma."""
    count_rows: bool = False
    """Each row is one case."""
    encoding: str | None = None
    """A text file's, such as cp1252."""
    separator: str | None = None
    """A text file's, such as a semicolon."""

    def table(
        self, path: Path, value: list[str] | None = None, *, vintages: bool = False, **roles: Any
    ) -> "pd.DataFrame":
        """Read the file, and say what was read. `roles` are `read_table`'s counts, covariates and groups.

        With `vintages`, those of the table are kept, if it has any.
        """
        from bnode_stan.data.describe import describe
        from bnode_stan.reading.read_table import read_table

        if self.as_of and not vintages:
            raise InputError(
                "--as-of is for a nowcast, which needs a fit to counts. Keep one vintage with --where."
            )
        given: dict[str, Any] = {
            "where": _pairs("--where", "COL=TEXT", self.where),
            "value": value or self.value,
            "as_of": self.as_of or vintages,
        }
        frame = read_table(path, **(asdict(self) | given | roles))
        print(f"Read {path.name}: {describe(frame)}.", file=sys.stderr)
        return frame


@Parameter(name="*", group="Model")
@dataclass(frozen=True)
class Modelling:
    model: Path | None = None
    """A model file. Without one, the pretrained forecaster runs, unless an option needs the epidemic model."""
    kind: Literal["counts", "rates", "percent", "proportion"] | None = None
    """For the pretrained forecaster: what the values are. By default the column's name and values decide."""
    prior: Path | None = None
    """For the pretrained forecaster: weights from `bnode train`."""
    reporting_delay: str | None = None
    """MEAN,SD of the days from an event to its report, for a nowcast without vintages."""
    incomplete: int | None = None
    """How many of the last periods are still filling up, if nothing more is known."""
    epidemic: bool = False
    """Fit the built-in epidemic model, which has compartments and scenarios."""
    population: float | None = None
    """How many people there are. If they may run out, the epidemic model runs."""
    prevalence: bool = False
    """For the epidemic model: the counts are people ill now, not new cases."""
    solver: Literal["auto", "rk4", "rk45", "bdf"] | None = None
    """Replaces the model's own."""
    temperature: float | None = None
    """The likelihood is raised to the power 1 / T."""
    window: str | None = None
    """Fit only this last stretch of time, in days for dates; 0 fits all. The epidemic model has a default."""
    set: list[str] | None = None
    """NAME=NUMBER changes a constant, or holds a parameter fixed. May be repeated."""

    def adjusted(self, model: "Model") -> "Model":
        numbers = {}
        for name, text in _pairs("--set", "NAME=NUMBER", self.set).items():
            try:
                numbers[name] = float(text)
            except ValueError:
                numbers[name] = math.nan
            if not math.isfinite(numbers[name]):
                raise InputError(f'--set {name} takes a number, such as 0.5, not "{text}".')
        keys: dict[str, Any] = {"solver": self.solver, "temperature": self.temperature, "window": self.window}
        if self.reporting_delay is not None or self.incomplete is not None:
            delay = mean_and_sd("--reporting-delay", self.reporting_delay)
            model = model.replace(reporting_delay=delay, incomplete=self.incomplete)
        return model.replace(**{key: x for key, x in keys.items() if x is not None}).fix(numbers)

    def with_data(
        self, path: Path, reading: Reading, *, vintages: bool = False
    ) -> tuple["Model", "pd.DataFrame"]:
        """The model file's model, or else the epidemic model, and its table, with any `vintages` that it can use."""
        from bnode_stan.fitting.late_reports import late_columns
        from bnode_stan.model.model import Model
        from bnode_stan.model.presets import epidemic
        from bnode_stan.problem.bind import roles_in

        if self.model is None:
            frame = reading.table(path, vintages=vintages, counts=not self.prevalence)
            model = epidemic(only_column(frame), population=self.population, prevalence=self.prevalence)
            return self.adjusted(model), frame
        if self.population is not None or self.prevalence or self.epidemic:
            raise InputError(
                "--epidemic, --population and --prevalence are for the built-in model. With --model, use --set."
            )
        model = self.adjusted(Model.from_toml(self.model))
        roles = roles_in(model)
        columns, vintages = roles["value"], vintages and bool(late_columns(model))
        if not reading.value or set(reading.value) <= set(columns):
            return model, reading.table(path, vintages=vintages, **roles)
        if set(reading.value) <= set(roles["groups"]):
            return model, reading.table(path, vintages=vintages, **roles)
        if len(reading.value) > 1 or len(model.system.grouped.observations) > 1:
            raise InputError(
                f"The model reads {', '.join(columns)}. Leave out --value, or rename its columns."
            )
        # One column stands in for the one that the model observes.
        from bnode_stan.data.frame import below, since

        old, [new] = reading.value[0], model.system.grouped.observations
        cells = {old + cell.removeprefix(new): cell for cell in model.system.observations}
        roles["groups"] = {old if name == new else name: own for name, own in roles["groups"].items()}
        roles |= {"value": [*cells, *roles["covariates"]], "counts": bool(roles["counts"])}
        names = {name(x): name(cell) for x, cell in cells.items() for name in (str, below, since)}
        return model, reading.table(path, vintages=vintages, **roles).rename(columns=names)


@Parameter(name="*", group="Several series")
@dataclass(frozen=True)
class Spreading:
    apart: Annotated[bool | None, Parameter(negative="--pooled")] = None
    """Fit each series by itself, or all together. Only the epidemic model is fitted apart by default."""
    total: str | None = None
    """The name of a series to add, which is the sum of the others' joint draws."""
    scheduler: str | None = None
    """A Dask scheduler's address, for series apart and a backtest's rounds. By default, local processes."""


@Parameter(name="*", group="What to report")
@dataclass(frozen=True)
class Asking:
    generation_time: str | None = None
    """MEAN,SD of the days between infections. With it, rt.csv and rt.png give R_t."""
    delay: str | None = None
    """MEAN,SD of the days from infection to the counted event, so that rates are by date of infection."""
    threshold: float | None = None
    """A level, for the chance of passing it."""
    previous: Path | None = None
    """The folder of an earlier forecast, to say how that did and what has changed. It may be --out."""


READING, MODELLING, SPREADING, ASKING = Reading(), Modelling(), Spreading(), Asking()
