"""The keys of a model file, and their types."""

from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from bnode_stan.errors import InputError
from bnode_stan.wording import suggestion

Solver = Literal["auto", "rk4", "rk45", "bdf"]
Activation = Literal["tanh", "sigmoid", "relu", "softplus"]
Constraint = Literal["none", "positive", "logit", "zero_sum", "simplex"]
WeightFamily = Literal["normal", "gaussian", "laplace", "p_norm", "flat"]
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(gt=0)]
Term = float | str
# A date is kept as text, so that a model is made of plain values.
When = Annotated[float | str, BeforeValidator(lambda at: at.isoformat() if isinstance(at, date) else at)]
MAX_STAGES = 50
MAX_EVENTS = 100


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Layers(_Section):
    """A network's shape and the prior on its weights."""

    hidden: list[Count] = [8]
    activation: Activation = "tanh"
    prior: WeightFamily = "normal"
    prior_scale: Positive = 1.0
    p: Positive = 2.0
    scaled: bool = True


class NetworkSection(Layers):
    inputs: list[Term] = Field(min_length=1)
    outputs: Count | str = 1  # a group's name gives one for each of its labels


class NoiseSection(_Section):
    size: Term | dict[str, Term] | None = None
    timescale: Term | None = None
    step: Positive | None = None


ProcessNoise = bool | Term | NoiseSection | None


class NeuralOdeSection(Layers):
    states: list[str] = Field(min_length=1)
    hidden: list[Count] = [16]
    constraint: Constraint = "none"
    initial: list[Term] | None = None
    noise: Term | list[Term] | None = None
    process_noise: ProcessNoise = None
    unobserved: list[str] = []
    hidden_states: Annotated[int, Field(ge=0, le=100)] = 0
    flows: list[str] | None = None
    total: Positive | None = None


class EventSection(_Section):
    at: When | list[When]
    set: dict[str, Term] = Field(min_length=1)


class Description(_Section):
    t0: float | None = None
    solver: Solver = "auto"
    step: Positive | None = None
    temperature: Positive = 1.0
    covariates: list[str] = []
    groups: dict[str, int | list[str | int]] = {}
    constants: dict[str, float | list[Any]] = {}
    parameters: dict[str, Term] = {}
    per_series: list[str] = []
    networks: dict[str, NetworkSection] = {}
    derived: dict[str, Term] = {}
    stages: dict[str, Annotated[int, Field(gt=0, le=MAX_STAGES)]] = {}
    initial: dict[str, Term | list[Term]] = {}
    flows: dict[str, Term] = {}
    equations: dict[str, Term] = {}
    events: list[EventSection] = Field([], max_length=MAX_EVENTS)
    observe: dict[str, str] = {}
    window: Term | None = None
    weekdays: list[str] = []
    reporting_delay: tuple[float, float] | None = None
    incomplete: int | None = None
    process_noise: ProcessNoise = None
    neural_ode: NeuralOdeSection | None = None
    scales: dict[str, float | list[float]] = {}

    def __init__(self, /, **keys: Any) -> None:
        try:
            super().__init__(**keys)
        except ValidationError as error:
            raise InputError(_explained(error, keys)) from None


def _explained(error: ValidationError, keys: dict[str, Any]) -> str:
    """The deepest complaint, located by the user's own keys rather than by the branches of a union."""
    worst = max(error.errors(), key=lambda item: (item["type"] == "extra_forbidden", len(item["loc"])))
    path: list[str] = []
    inside: Any = keys
    for part in map(str, worst["loc"]):
        if isinstance(inside, dict) and part in inside:
            path.append(part)
            inside = inside[part]
        elif path == ["events"] and isinstance(inside, list) and part.isdigit():
            path.append(str(int(part) + 1))
            inside = inside[int(part)]
    where = ".".join(path)
    if worst["type"] == "extra_forbidden":
        sections: dict[str, type[BaseModel]] = {
            "networks": NetworkSection,
            "neural_ode": NeuralOdeSection,
            "process_noise": NoiseSection,
            "events": EventSection,
        }
        owner = next((sections[part] for part in reversed(path[:-1]) if part in sections), Description)
        return f'The model has an unknown key "{where}". {suggestion(path[-1], owner.model_fields)}'
    if where == "events" and isinstance(inside, dict):
        return "The model's events are a list. Head each one with [[events]], in two pairs of brackets."
    if worst["type"] == "missing":
        return f'The model\'s {where} needs the key "{worst["loc"][-1]}".'
    return f"The model's {where} is {worst['input']!r:.60}. {worst['msg']}."
