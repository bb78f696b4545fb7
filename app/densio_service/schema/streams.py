"""A stream's summary and readings, and the list of streams."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Struct

from densio_service.schema import Json, Row, doc
from densio_service.schema.events import Event, Severity
from densio_service.schema.writes import Totals

Sort = Literal["name", "count", "updated", "surprise", "severity"]
StreamStatus = Literal[
    "outlier",
    "shift",
    "stuck",
    "limit",
    "code",
    "silent",
    "warming_up",
    "frozen",
    "maintenance",
    "unwatched",
    "normal",
]


class HistorySpan(Struct, Row):
    """The readings that a stream's history keeps."""

    readings: Annotated[int, doc("Missing ones included.")]
    first: Annotated[float | None, doc("The earliest time, in Unix seconds.")]
    last: Annotated[float | None, doc("The latest time.")]
    bytes: Annotated[int, doc("On disk, for the budget. The newest readings are not there yet.")]


class Summary(Totals, Row, kw_only=True):
    """A stream, and what has become of all readings sent to it."""

    name: str
    model: str
    kind: Literal["numbers", "labels"]
    warming_up: Annotated[bool, doc("It has learned too few readings to go by.")]
    frozen: Annotated[bool, doc("It scores readings without learning them.")]
    keep: Annotated[int, doc("The most readings that its history keeps.")]
    declaration: Annotated[Json, doc("What was declared with PUT.")]
    defaults: Annotated[Json, doc("What it takes from the defaults of its name's prefixes.")]
    unit: str | None
    history: HistorySpan
    late: Annotated[int, doc("Late readings in its history that its model has not learned.")]
    clock_lag: Annotated[
        float, doc("How far its sensor's clock is known to be behind, in seconds.")
    ]
    cadence: Annotated[float | None, doc("The seconds in a forecast's step; null if untimed.")]
    codes: Annotated[
        list[float], doc("Values that look like codes for no reading, which the model leaves out.")
    ]
    created: Annotated[float, doc("Unix seconds.")]
    updated: Annotated[float, doc("When the last write arrived, in Unix seconds.")]
    value: Annotated[float | str | None, doc("The last reading; null if it was missing.")]
    time: Annotated[float | None, doc("That reading's own time, in Unix seconds.")]
    surprise: Annotated[float, doc("How unusual the recent readings are. 1 raises an event.")]
    silent: Annotated[bool, doc("Its readings have stopped.")]
    last_event: Event | None
    status: Annotated[
        list[StreamStatus], doc("All that hold, beginning with the kind of its open incident.")
    ]
    severity: Annotated[Severity | None, doc("That of its open incident.")] = None


class Default(Struct):
    """A declaration for all streams whose names start with a prefix."""

    prefix: str
    declaration: Json


class Defaults(Struct):
    defaults: list[Default]


class StreamPage(Struct, omit_defaults=True):
    streams: list[Summary]
    total: Annotated[int, doc("Streams that match, on all pages.")]
    next: Annotated[str | None, doc("The path and query of the next page.")]
    statuses: Annotated[
        dict[StreamStatus, int] | None,
        doc("With `tally`: the streams of each status that `prefix` and `search` match."),
    ] = None


class Deletion(Struct):
    """Of the streams whose names start with a prefix."""

    prefix: str
    matched: int
    deleted: int
    confirm: Annotated[str | None, doc("The path and query that deletes them, until it is done.")]


class Observations(Struct):
    """Readings of a stream's history, oldest first."""

    count: Annotated[int, doc("Readings learned.")]
    times: Annotated[list[float], doc("Unix seconds.")]
    values: Annotated[Sequence[float | str | None], doc("null for a missing reading.")]
    next: Annotated[str | None, doc("The path and query of the rest of the span.")] = None


class Chart(Struct):
    """A span in equal bins of time. A bin without numbers has null for min, mean and max."""

    times: Annotated[list[float], doc("When each bin starts, in Unix seconds.")]
    min: list[float | None]
    mean: list[float | None]
    max: list[float | None]
    counts: Annotated[list[int], doc("The readings in each bin, without missing ones.")]
