"""Incidents, and the maintenance windows in which there are none."""

from typing import Annotated, Literal

from msgspec import Struct

from densio_service.schema import Row, doc
from densio_service.schema.events import Ending, Event, EventKind, Severity

IncidentStatus = Literal["open", "closed"]


class Incident(Struct, Row):
    """A stretch of trouble on one stream."""

    id: Annotated[int, doc("Rises by one with each incident.")]
    stream: str
    status: IncidentStatus
    severity: Annotated[Severity, doc("The highest of its events'.")]
    kind: Annotated[EventKind, doc("That of its latest event.")]
    opened: Annotated[float, doc("Unix seconds.")]
    closed: Annotated[float | None, doc("null while it is open.")]
    ending: Annotated[Ending | None, doc("How it closed.")]
    message: Annotated[str, doc("Its latest event, or how it closed, for people.")]
    events: Annotated[list[Event], doc("The one that opened it, and those that escalated it.")]


class IncidentPage(Struct):
    incidents: Annotated[list[Incident], doc("The newest that match, oldest first.")]
    total: Annotated[int, doc("Those that match, on this page and the earlier ones.")]
    next: Annotated[str | None, doc("The path and query of the page of earlier ones.")]


class Window(Struct, Row, frozen=True, gc=False, rename={"start": "from", "end": "to"}):
    """A maintenance window. Logs and backups hold it too, so no field may be renamed."""

    id: str
    prefix: Annotated[str, doc("Of the names of the streams that it covers.")]
    start: Annotated[float, doc("Unix seconds.")]
    end: float


class Windows(Struct):
    windows: Annotated[list[Window], doc("In the order of their starts.")]
