"""What a user may say about a stream."""

import math
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

import densio
from densio.online.states import MAX_STATES
from densio_service import limits
from densio_service.formats.cells import read_value
from densio_service.readings import is_printable

DEFAULT_KEEP = 1024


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

    model: Literal["adaptive", "markov"] | None = Field(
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
    keep: int | None = Field(
        None,
        ge=1,
        le=limits.KEEP,
        description=f"Recent readings to remember; {DEFAULT_KEEP} at first.",
    )
    frozen: bool | None = Field(None, description="Score readings without learning them.")
    false_events: float | None = Field(
        None,
        ge=0,
        le=limits.FALSE_EVENTS,
        description="Per 100,000 steady readings, instead of the server's; 0 raises no events.",
    )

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

    @model_validator(mode="before")
    @classmethod
    def _imply_model(cls, fields: object) -> object:
        if isinstance(fields, dict) and fields.get("model") is None:
            for name, model in _MODEL_OF.items():
                if fields.get(name) is not None:
                    return fields | {"model": model}
        return fields

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        for name, model in _MODEL_OF.items():
            if getattr(self, name) is not None and self.model != model:
                raise ValueError(f"{name} belongs to the model {model!r}")
        if self.model == "markov":
            self.build("markov")
        return self

    def build(self, model: str) -> densio.OnlineModel:
        if model == "adaptive":
            return densio.Adaptive(discrete=self.discrete)
        return densio.Markov(self.states, edges=self.edges, half_life=self.half_life)  # type: ignore[arg-type]

    @property
    def readings_kept(self) -> int:
        return self.keep or DEFAULT_KEEP

    def sensitivity(self, default: float) -> float:
        return default if self.false_events is None else self.false_events

    def given(self) -> dict[str, object]:
        return self.model_dump(exclude_none=True)

    def of_model(self) -> dict[str, object]:
        return self.model_dump(exclude_none=True, exclude={"keep", "frozen", "false_events"})


_MODEL_OF = {"states": "markov", "edges": "markov", "half_life": "markov", "discrete": "adaptive"}
