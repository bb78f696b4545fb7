"""The fleet's incidents, numbered in the order of the log.

Each stream follows its own incident (learner.py), and publishes its transitions as alerts. Every
replica folds those into this list, and passes each change on as a notice (notices.py).
"""

from collections import deque
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace
from pydantic import Field

from densio import SEVERITIES
from densio_service import limits
from densio_service.core.cadence import LIVE_SECONDS
from densio_service.core.commands import Alert
from densio_service.options import Options
from densio_service.schema.events import Severity, Transition
from densio_service.schema.incidents import IncidentStatus


class StoredIncident(msgspec.Struct, frozen=True, array_like=True):
    """It is stored, so add only last fields with defaults."""

    id: int
    stream: str
    severity: Severity
    events: tuple[Transition, ...]
    closing: Transition | None = None

    @property
    def status(self) -> IncidentStatus:
        return "closed" if self.closing else "open"

    @property
    def opened(self) -> float:
        return _moment(self.events[0])

    @property
    def closed(self) -> float | None:
        return max(_moment(self.closing), self.opened) if self.closing else None

    def removal(self, now: float) -> Transition:
        """Its closing, when its stream is gone or has begun anew."""
        return self.events[0].closing("removed", now, now)

    def is_at_least(self, severity: Severity) -> bool:
        return SEVERITIES.index(self.severity) >= SEVERITIES.index(severity)


def _moment(transition: Transition) -> float:
    """The time of its reading, unless the sensor's clock is far off."""
    is_plausible = abs(transition.raised - transition.time) <= LIVE_SECONDS
    return transition.time if is_plausible else transition.raised


class IncidentSelection(Options):
    status: IncidentStatus | None = None
    prefix: str = Field("", description="Only streams whose names start with this.")
    stream: str | None = None
    severity: Severity = Field("info", description="Only those of at least this severity.")
    limit: int = Field(limits.INCIDENT_PAGE, ge=1, le=limits.INCIDENT_PAGE)
    before: int | None = Field(None, ge=1, description="Set by `next`.")

    def takes(self, incident: StoredIncident) -> bool:
        return (
            incident.stream.startswith(self.prefix)
            and self.stream in (None, incident.stream)
            and self.status in (None, incident.status)
            and (self.before is None or incident.id < self.before)
            and incident.is_at_least(self.severity)
        )


class IncidentsSnapshot(msgspec.Struct):
    """It is stored, so add only fields with defaults."""

    last: int = 0
    open: list[StoredIncident] = []
    closed: list[StoredIncident] = []


class Incidents:
    """All that are open, at most one for each stream, and those that closed last."""

    def __init__(self, stored: IncidentsSnapshot) -> None:
        self._last = stored.last
        self.open = {incident.stream: incident for incident in stored.open}
        self.closed = deque(stored.closed, limits.CLOSED_INCIDENTS)

    def snapshot(self) -> IncidentsSnapshot:
        return IncidentsSnapshot(self._last, list(self.open.values()), list(self.closed))

    def apply(self, alert: Alert) -> Iterator[StoredIncident]:
        """Yields each incident that it changes. An event must come once; a closing may recur."""
        name, event = alert.stream, alert.event
        incident = self.open.get(name)
        if event.ending:
            if incident and event.closes(incident.events[0]):
                yield self._close(incident, event)
        elif event.severity:
            if incident and event.opens:  # The stream of that incident has been replaced.
                yield self._close(incident, incident.removal(event.raised))
            if incident is None or event.opens:
                self._last += 1
                incident = StoredIncident(self._last, name, event.severity, (event,))
            else:
                first, *later = *incident.events, event
                incident = replace(
                    incident,
                    severity=max(incident.severity, event.severity, key=SEVERITIES.index),
                    events=(first, *later[1 - limits.INCIDENT_EVENTS :]),
                )
            self.open[name] = incident
            yield incident

    def _close(self, incident: StoredIncident, closing: Transition) -> StoredIncident:
        del self.open[incident.stream]
        self.closed.append(replace(incident, closing=closing))
        return self.closed[-1]
