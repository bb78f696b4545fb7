"""The options of a stream's views, and the queries that they make, for polls and pushes alike."""

import time
from functools import cached_property
from typing import Self

from pydantic import Field, model_validator

from densio.online.model import MAX_STEPS
from densio_service.api.spans import FORMS, QueryTime, SpanOptions, to_seconds
from densio_service.distributions import GridOptions, LevelOptions
from densio_service.runtime.views import Ahead

PATH_STEPS = 48


class _Grid(GridOptions):
    @cached_property
    def grid(self) -> GridOptions:
        """Only what changes the curves, so that all who ask alike share a rendering."""
        return GridOptions.model_construct(x=self.x, points=self.points, q=self.q)


class PdfOptions(SpanOptions, _Grid):
    pass


class ForecastOptions(_Grid):
    steps: int | None = Field(
        None, ge=1, le=MAX_STEPS, description="Cadences ahead, or readings if untimed; 1 at first."
    )
    at: QueryTime | None = Field(None, description=f"Instead, a time: {FORMS}", examples=["6h"])

    @model_validator(mode="after")
    def _check_forecast(self) -> Self:
        _require_one(self.steps, at=self.at)
        return self

    def forecast(self) -> Ahead:
        return Ahead(self.steps or 1) if self.at is None else Ahead(time=_as_of_now(self.at))


class PathOptions(LevelOptions):
    steps: int | None = Field(
        None,
        ge=1,
        le=MAX_STEPS,
        description=f"Cadences ahead, or readings if untimed; {PATH_STEPS} at first.",
    )
    until: QueryTime | None = Field(None, description=f"Instead, a time: {FORMS}", examples=["1d"])
    above: float | None = Field(None, description="Adds the chance of having risen above this.")
    below: float | None = Field(None, description="Adds the chance of having fallen below this.")

    @model_validator(mode="after")
    def _check_path(self) -> Self:
        _require_one(self.steps, until=self.until)
        return self

    def path(self) -> Ahead:
        if self.until is None:
            return Ahead(self.steps or PATH_STEPS, None, self.above, self.below)
        return Ahead(None, _as_of_now(self.until), self.above, self.below)


def _require_one(steps: int | None, **moment: QueryTime | None) -> None:
    ((name, given),) = moment.items()
    if steps is not None and given is not None:
        raise ValueError(f"Give either `steps` or `{name}`, not both")


def _as_of_now(given: QueryTime) -> float:
    return to_seconds(given, time.time())
