"""Incidents, and the maintenance windows in which there are none."""

from typing import Annotated, Literal

from msgspec import Struct

from densio_service.schema import Row, doc
from densio_service.schema.events import Ending, Event, EventKind, Severity, Suspect

IncidentStatus = Literal["open", "closed"]


class Incident(Struct, Row):
    """A stretch of trouble on one stream or asset."""

    id: Annotated[int, doc("Rises with each incident.")]
    stream: Annotated[str, doc("The name of its stream, or of its asset.")]
    asset: Annotated[str | None, doc("The same name, if it is an asset's.")]
    status: IncidentStatus
    severity: Annotated[Severity, doc("The highest of its events'.")]
    kind: Annotated[EventKind, doc("That of its latest event.")]
    opened: Annotated[float, doc("Unix seconds.")]
    closed: Annotated[float | None, doc("null while it is open.")]
    ending: Annotated[Ending | None, doc("How it closed.")]
    message: Annotated[str, doc("Its latest event, or how it closed, for people.")]
    events: Annotated[
        list[Event],
        doc("The one that opened it, those that escalated it, and those of an asset's members."),
    ]
    suspects: Annotated[list[Suspect], doc("Of an asset: those of its latest event.")]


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
