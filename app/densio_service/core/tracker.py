"""The events of a stream or an asset, and its open incident.

It has at most one. A live event opens or escalates it, and a recovery or the end of a silence
closes it. Each such transition waits in the outbox until the fleet has it (incidents.py).
"""

from bisect import insort
from typing import Any

from msgspec.structs import asdict

import densio
from densio_service import limits
from densio_service.core.snapshot import OpenIncident
from densio_service.schema.events import Ending, StoredEvent, Transition


class Tracker:
    __slots__ = ("events", "incident", "outbox", "timezone", "unit", "was_live")

    def __init__(self) -> None:
        self.events: list[StoredEvent] = []  # oldest first
        self.outbox: list[Transition] = []  # those that the fleet has yet to take
        self.incident: OpenIncident | None = None
        self.was_live = False  # whether the last reading was, with no silence since
        self.unit: str | None = None
        self.timezone: str | None = None

    def _follow(self, monitor: "densio.Monitor | densio.Network", live: bool, now: float) -> None:
        """Before readings: when live ones follow others, make the monitor's incident this one."""
        if live and not self.was_live and monitor.in_incident != self._is_in_monitors_incident():
            if monitor.in_incident:
                monitor.dismiss()  # It raises anew whatever still holds.
            else:
                self._close("recovered", now, now)
        self.was_live = live

    def _is_in_monitors_incident(self) -> bool:
        return self.incident is not None and self.incident.latest.kind != "silent"

    def _recover(self, settled: bool, time: float, now: float, value: float | str | None) -> None:
        if self._is_in_monitors_incident():
            self._close("settled" if settled else "recovered", time, now, value)

    def _take(self, fields: dict[str, Any], now: float, is_relearned: bool) -> None:
        """Readings that were held up on their way still carry on an incident that is open."""
        live = not is_relearned and (self.was_live or self._is_in_monitors_incident())
        event = StoredEvent(raised=now, live=live, **fields)
        if not is_relearned:
            self.raise_event(event)
        elif not any((old.kind, old.time) == (event.kind, event.time) for old in self.events):
            insort(self.events, event, key=lambda event: event.time)
            del self.events[: -limits.STREAM_EVENTS]

    def raise_event(self, event: StoredEvent) -> None:
        self.events.append(event)
        del self.events[: -limits.STREAM_EVENTS]
        if not event.live:
            return
        if event.severity is None:
            self._publish(Transition(**asdict(event)))
            return
        incident, unit, timezone = self.incident, self.unit, self.timezone
        latest = Transition(**asdict(event), opens=not incident, unit=unit, timezone=timezone)
        first, severity = (incident.first, incident.severity) if incident else (latest, "info")
        severity = max(severity, event.severity, key=densio.SEVERITIES.index)
        self.incident = OpenIncident(first, latest, severity)
        self._publish(latest)

    def end_silence(self, now: float) -> None:
        """It closes the incident, even one that began otherwise: what still holds opens another."""
        self._close("resumed", now, now)
        self.was_live = False

    def _close(
        self, ending: Ending, time: float, raised: float, value: float | str | None = None
    ) -> None:
        if self.incident:
            self._publish(self.incident.first.closing(ending, time, raised, value))
            self.incident = None

    def _publish(self, transition: Transition) -> None:
        self.outbox.append(transition)
        del self.outbox[: -limits.FLEET_EVENTS]

    def mark_published(self, event: Transition) -> None:
        if event in self.outbox:
            self.outbox.remove(event)
