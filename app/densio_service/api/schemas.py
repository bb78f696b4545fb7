"""The shapes of replies about streams, for OpenAPI. Replies are not built through them."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from densio_service.core.commands import Change, EventKind
from densio_service.core.outcomes import REASONS_GIVEN
from densio_service.distributions import Law
from densio_service.runtime.views import View


class Totals(BaseModel):
    accepted: int
    duplicate: int = Field(description="Sent before.")
    missing: int = Field(description="null, NaN, NA and the like.")
    stale: int = Field(description="Older than what the stream remembers.")
    rejected: int = Field(description="Not something that the stream can take.")
    count: int = Field(description="All that the stream has learned.")


class Rejection(BaseModel):
    index: int
    reason: str
    line: int | None = Field(None, description="For a table.")
    stream: str | None = Field(None, description="For a table.")


class Written(Totals):
    """The first five numbers add up to the readings sent."""

    rejections: list[Rejection] = Field([], description=f"The first {REASONS_GIVEN}, if any.")
    tail: list[float | None] = Field(
        [], description="With `scores`: two-sided tail probabilities, in the order sent."
    )


class OfStream(BaseModel):
    type: View
    stream: str
    count: int = Field(description="Readings learned.")
    warming_up: bool


class StreamLaw(Law, OfStream):
    """A stream's distribution: a density plus point masses. Over labels it has only `atoms`."""


class States(OfStream):
    states: list[float | str]
    probabilities: list[float] = Field(description="The paper's P(k).")
    occupancy: list[float] = Field(description="The share of readings in each state.")


class Transitions(OfStream):
    states: list[float | str]
    matrix: list[list[float]] = Field(description="matrix[i][j] = P(next is j | now i)")
    counts: list[list[float]]


class RecentReadings(BaseModel):
    count: int = Field(description="Readings learned.")
    times: list[float]
    values: list[float | str | None]


class Event(BaseModel):
    """Fields that do not apply are left out."""

    stream: str
    kind: EventKind
    index: int = Field(description="The reading that raised it, from 0.")
    time: float = Field(description="That reading's, in Unix seconds.")
    raised: float = Field(description="When it arrived.")
    live: bool = Field(description="False for history, which raises no alert.")
    message: str
    value: float | str | None = None
    expected: tuple[float, float] | None = Field(None, description="Outlier: low and high.")
    tail: float | None = Field(None, description="Outlier: its tail probability.")
    change: Change | None = None
    since: int | None = Field(None, description="Shift: the index at which it began, about.")
    since_time: float | None = Field(None, description="When a shift or a silence began.")
    before: float | None = Field(None, description="Shift: the level or the spread.")
    after: float | None = None
    cadence: float | None = Field(None, description="Silent: the usual gap, in seconds.")


class Events(BaseModel):
    events: list[Event] = Field(description="Oldest first.")


class FleetEvent(Event):
    id: int
    group: int | None


class Group(BaseModel):
    """Streams that changed, or fell silent, together."""

    id: int
    size: int = Field(description="Its events so far.")
    kinds: dict[str, int]
    prefix: str = Field(description="What all their streams' names start with.")
    first: float
    last: float
    members: list[int] = Field(description="The events that began it, pushed without a group.")
    message: str


class FleetEvents(BaseModel):
    events: list[FleetEvent] = Field(description="Oldest first.")
    groups: list[Group] = Field(description="Those that these events belong to.")
    last: int = Field(description="Give it as `after` to get what follows.")
    missed: bool = Field(description="Some events after `after` are no longer kept.")


class Summary(Totals):
    """A stream, and what has become of all readings sent to it."""

    name: str
    model: str
    kind: Literal["numbers", "labels"]
    warming_up: bool
    frozen: bool
    keep: int
    declaration: dict[str, Any]
    created: float = Field(description="Unix seconds.")
    updated: float = Field(description="When the last write arrived, in Unix seconds.")
    value: float | str | None = Field(description="The last reading; null if it was missing.")
    surprise: float = Field(description="How surprising the recent readings were.")
    silent: bool
    last_event: Event | None


class Page(BaseModel):
    streams: list[Summary]
    total: int = Field(description="Streams that match, on all pages.")
    next: str | None = Field(description="The path and query of the next page.")
