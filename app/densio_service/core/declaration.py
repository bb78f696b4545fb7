"""What a user may say about a stream."""

import functools
import inspect
import math
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

import densio
from densio.online.markov import MAX_STATES
from densio.online.registry import MODELS
from densio_service import limits
from densio_service.formats.cells import read_value
from densio_service.readings import is_printable
from densio_service.timezones import Timezone

DEFAULT_MODELS = {"numbers": "adaptive", "labels": "markov"}

SENSOR_FIELDS = {"timezone", "bounds", "missing", "wraps", "hold"}
"""What the data cannot settle. A model takes those that it names, and relearns if they change."""

STREAM_FIELDS = {"keep", "frozen", "false_events", "limits", "unit", *SENSOR_FIELDS}
"""They may change at any time. The other fields are the model's name and its parameters."""


def _in_order(ends: list[float | None]) -> list[float | None]:
    low, high = ends
    if low is not None and high is not None and low >= high:
        raise ValueError("Give [low, high], with low below high. Either may be null")
    return ends


Range = Annotated[list[float | None], Field(min_length=2, max_length=2), AfterValidator(_in_order)]


class Declaration(BaseModel):
    """A stream's model, which never changes, and how it is kept and watched, which may."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        json_schema_extra={
            "examples": [
                {"model": "markov", "states": [0, 1, 2, 3]},
                {"model": "markov", "edges": [-1, 0, 1], "half_life": 500},
                {"keep": 10_000},
                {"frozen": True},
            ]
        },
    )

    model: Annotated[str, Field(json_schema_extra={"enum": [*MODELS]})] | None = Field(
        None, description="Left out, it follows from the other fields or from the first readings."
    )
    states: Annotated[list[int | float | str], Field(max_length=MAX_STATES)] | None = Field(
        None, description="Markov: the numbers or the labels that may occur."
    )
    edges: Annotated[list[float], Field(max_length=MAX_STATES - 1)] | None = Field(
        None, description="Markov: bins (a, b] between these, and two open ends."
    )
    half_life: float | None = Field(
        None, ge=1, description="Markov: a reading counts half after this many more."
    )
    discrete: bool | None = Field(
        None, description="Adaptive: whether values on a lattice are counts, not rounded."
    )
    timezone: Timezone | None = Field(
        None, description="The IANA zone whose days and weeks it follows, instead of the server's."
    )
    bounds: Range | None = Field(None, description="No distribution has mass outside [low, high].")
    missing: Annotated[list[float], Field(max_length=limits.MISSING_VALUES)] | None = Field(
        None, description="Values that mean no reading, such as [-999, 85]."
    )
    wraps: float | None = Field(
        None, ge=0, description="The period of an angle, such as 360; 0 for none."
    )
    hold: bool | None = Field(None, description="Whether a reading stands until the next.")
    keep: int | None = Field(
        None,
        ge=1,
        le=limits.MAX_KEEP,
        description=f"The readings that its history keeps; {limits.KEEP:,} at first.",
    )
    frozen: bool | None = Field(None, description="Score readings without learning them.")
    false_events: float | None = Field(
        None,
        ge=0,
        le=limits.FALSE_EVENTS,
        description="Per 100,000 steady readings, instead of the server's; 0 raises no events.",
    )
    unit: str | None = Field(None, max_length=limits.UNIT_LENGTH, description="Such as °C.")
    limits: Range | None = Field(
        None, description="A reading outside [low, high] opens an incident. Either may be null."
    )

    @field_validator("unit")
    @classmethod
    def _check_unit(cls, unit: str | None) -> str | None:
        if unit and not unit.isprintable():
            raise ValueError("A unit is printable text")
        return unit

    @field_validator("states")
    @classmethod
    def _read_as_readings(cls, states: list[float | str] | None) -> list[float | str] | None:
        """Each state must be something that a reading can be."""
        if states is None:
            return None
        read = [read_value(str(state)) for state in states]
        for state, value in zip(states, read, strict=True):
            if not (is_printable(value) if isinstance(value, str) else math.isfinite(value)):
                raise ValueError(f"{str(state)[:50]!r} means missing, or cannot be a reading")
        if len(set(read)) < len(read):
            raise ValueError("States must be distinct")
        if any(isinstance(value, str) for value in read):
            return [str(state).strip() for state in states]
        return sorted(read)

    @field_validator("model")
    @classmethod
    def _check_name(cls, name: str | None) -> str | None:
        if name is not None:
            parameters(name)
        return name

    @model_validator(mode="before")
    @classmethod
    def _imply_model(cls, fields: object) -> object:
        if isinstance(fields, dict) and fields.get("model") is None:
            for name, value in fields.items():
                if value is not None and name not in STREAM_FIELDS and (model := _model_with(name)):
                    return fields | {"model": model}
        return fields

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        if self.model is not None:
            for name in sorted(self.of_model().keys() - {"model", *parameters(self.model)}):
                raise ValueError(f"{name} belongs to the model {_model_with(name)!r}")
        if self.model or self.wraps:  # The model knows what it can take.
            self.build(self.model or DEFAULT_MODELS["numbers"])
        return self

    def build(self, name: str) -> densio.OnlineModel:
        """A model from the registry, given the declared fields that its constructor names."""
        fields = {field: getattr(self, field, None) for field in parameters(name)}
        fields |= self.of_sensor(name)
        model = MODELS[name](**{field: x for field, x in fields.items() if x is not None})
        model.frozen = bool(self.frozen)
        return model

    def of_sensor(self, model: str) -> dict[str, object]:
        """Those of the SENSOR_FIELDS that the model takes."""
        fields = {name: getattr(self, name) for name in SENSOR_FIELDS} | {
            "wraps": self.wraps or None
        }
        return {name: fields[name] for name in parameters(model) if name in fields}

    @property
    def readings_kept(self) -> int:
        return self.keep or limits.KEEP

    def sensitivity(self, default: float) -> float:
        return default if self.false_events is None else self.false_events

    def given(self) -> dict[str, object]:
        return self.model_dump(exclude_none=True)

    def of_model(self) -> dict[str, object]:
        return self.model_dump(exclude_none=True, exclude=STREAM_FIELDS)


@functools.cache
def parameters(model: str) -> tuple[str, ...]:
    if model not in MODELS:
        raise ValueError(f"There is no model {model[:50]!r}. Choose from {', '.join(MODELS)}")
    return tuple(inspect.signature(MODELS[model]).parameters)


def _model_with(parameter: str) -> str | None:
    return next((model for model in MODELS if parameter in parameters(model)), None)
