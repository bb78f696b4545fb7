"""The fleet's incidents, numbered in the order of the log.

Each stream and asset follows its own incident (tracker.py), and publishes the changes as alerts.
Every replica folds those into this list, and passes each change on as a notice (notices.py).

An asset's incident takes in those of its members, so that one fault gives one notice. A member
often notices first, so its notice is held for a few seconds.
"""

from bisect import insort
from collections import OrderedDict
from collections.abc import Generator, Iterator
from operator import itemgetter

import msgspec
from msgspec.structs import replace
from pydantic import Field

from densio import SEVERITIES
from densio_service import limits
from densio_service.asset_names import is_asset, name_of
from densio_service.core.assets import Assets
from densio_service.core.cadence import LIVE_SECONDS
from densio_service.core.commands import Alert, AssetDeclaration
from densio_service.core.prefixes import under
from densio_service.options import Options
from densio_service.schema.events import Severity, Transition
from densio_service.schema.incidents import IncidentStatus

HOLD_SECONDS = 7.0
"""It leaves time to gather and send the notice within ten seconds."""


class StoredIncident(msgspec.Struct, frozen=True, array_like=True):
    """It is stored, so add only last fields with defaults."""

    id: int
    stream: str
    """Or an asset's address."""
    severity: Severity
    events: tuple[Transition, ...]
    parts: tuple[Alert, ...]
    """The openings whose closings it waits for: its own, and those of an asset's members."""
    taken: tuple[Alert, ...] = ()
    """The events of those members."""
    is_escalated: bool = False
    closing: Transition | None = None

    @property
    def name(self) -> str:
        return name_of(self.stream)

    @property
    def status(self) -> IncidentStatus:
        return "closed" if self.closing else "open"

    @property
    def opened(self) -> float:
        return _moment(self.events[0])

    @property
    def closed(self) -> float | None:
        return max(_moment(self.closing), self.opened) if self.closing else None

    @property
    def is_own(self) -> bool:
        """If not, the asset has recovered, and only members keep it open."""
        return any(part.stream == self.stream for part in self.parts)

    def with_event(self, alert: Alert, is_opening: bool) -> "StoredIncident":
        events, taken = self.events, self.taken
        if alert.stream == self.stream:
            events = events[0], *(*events[1:], alert.event)[1 - limits.INCIDENT_EVENTS :]
        else:
            taken = (*taken, alert)[-limits.ASSET_MEMBERS :]
        severity = max(self.severity, alert.event.severity or "info", key=SEVERITIES.index)
        parts = (*self.parts, alert) if is_opening else self.parts
        return StoredIncident(self.id, self.stream, severity, events, parts, taken, True)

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
        """An asset's incident is also that of each member that it took in."""
        names = incident.name, *(alert.stream for alert in incident.taken)
        return (
            any(name.startswith(self.prefix) and self.stream in (None, name) for name in names)
            and self.status in (None, incident.status)
            and (self.before is None or incident.id < self.before)
            and incident.is_at_least(self.severity)
        )


class Held(msgspec.Struct, array_like=True):
    """The changes of a member's incident, while its asset may yet take it in."""

    since: float
    changes: list[StoredIncident]


class IncidentsSnapshot(msgspec.Struct):
    """It is stored, so add only fields with defaults."""

    last: int = 0
    open: list[StoredIncident] = []
    closed: list[StoredIncident] = []
    held: dict[int, Held] = {}


Changes = Iterator[StoredIncident]
"""Incidents that are to be notified, each as a change left it."""


class Incidents:
    """All that are open, at most one for each stream or asset, and those that closed last."""

    def __init__(self, stored: IncidentsSnapshot) -> None:
        self._last, self.held = stored.last, OrderedDict(stored.held)
        self.open: dict[str, StoredIncident] = {}
        self.openings: dict[str, tuple[str, Transition]] = {}
        """For each stream and asset in trouble: whose incident it is part of, and how it began."""
        self.closed = OrderedDict((incident.id, incident) for incident in stored.closed)
        for incident in stored.open:
            self._put(incident)
        self._index()

    def _index(self) -> None:
        """Those that an asset could take in, by name. Some may have closed since."""
        incidents = *self.open.values(), *(held.changes[-1] for held in self.held.values())
        self._ordered = sorted({(incident.stream, incident.id) for incident in incidents})

    def snapshot(self) -> IncidentsSnapshot:
        closed = [*self.closed.values()]
        return IncidentsSnapshot(self._last, [*self.open.values()], closed, dict(self.held))

    def apply(self, alert: Alert, assets: Assets, now: float) -> Changes:
        """An event must come once; a closing may recur."""
        name, event = alert.stream, alert.event
        if event.ending:
            changes = self._end(name, event)
        elif event.severity:
            changes = self._raise(alert, assets, now)
        else:
            return
        for incident in changes:
            if held := self.held.get(incident.id):
                held.changes.append(incident)
            else:
                yield incident

    def release(self, now: float) -> Changes:
        """Those that have waited long enough for an asset."""
        while self.has_overdue(now):
            yield from self.held.popitem(last=False)[1].changes

    def has_overdue(self, now: float) -> bool:
        oldest = next(iter(self.held.values()), None)
        return oldest is not None and abs(now - oldest.since) >= HOLD_SECONDS

    def _raise(self, alert: Alert, assets: Assets, now: float) -> Changes:
        name, event = alert.stream, alert.event
        if event.opens and name in self.openings:  # The stream of that one has been replaced.
            yield from self._end(name, self.openings[name][1].closing("removed", now, now))
        machines = []
        if name not in self.openings and not is_asset(name) and event.kind != "silent":
            machines = assets.taking(name)
        owner, _ = self.openings.get(name, (name, None))
        if incident := next(filter(None, map(self.open.get, [owner, *machines])), None):
            is_opening = name not in self.openings
            # While an asset is in trouble itself, its members' faults are part of that one.
            is_new_fault = event.kind == "silent" or (is_opening and not incident.is_own)
            changed = self._put(incident.with_event(alert, is_opening))
            if (
                not is_asset(changed.stream)
                or is_new_fault
                or changed.severity != incident.severity
            ):
                yield changed
            return
        self._last += 1
        incident = StoredIncident(self._last, name, event.severity or "info", (event,), (alert,))
        if len(self._ordered) > 2 * (len(self.open) + len(self.held)):
            self._index()
        insort(self._ordered, (name, incident.id))
        if machines:
            self.held[incident.id] = Held(now, [])
        if asset := assets.declarations.get(name):
            incident = yield from self._take_members(incident, asset, now)
        yield self._put(incident)

    def _take_members(
        self, incident: StoredIncident, asset: AssetDeclaration, now: float
    ) -> Generator[StoredIncident, None, StoredIncident]:
        """Those whose notices are held vanish into it. Others since its onset close as merged."""
        (event,) = incident.events
        onset = (event.since_time or event.time) - HOLD_SECONDS
        found = {
            e for prefix in asset.prefixes for e in under(prefix, self._ordered, itemgetter(0))
        }
        for name, number in sorted(found, key=itemgetter(1)):
            if is_asset(name) or not asset.takes(name):
                continue
            held = self.held.pop(number, None)
            member = held.changes[-1] if held else self.open.get(name)
            if member is None or member.id != number:
                continue
            if not held and (member.events[-1].time < onset or member.events[-1].kind == "silent"):
                continue
            for each in member.events:
                is_opening = each is member.events[0] and not member.closing
                incident = incident.with_event(Alert(member.stream, each), is_opening)
            if not member.closing:
                member = self._close(member, member.events[0].closing("merged", now, now))
            if held:
                self.closed.pop(number, None)  # A storm may have pushed it out.
            else:
                yield member
        return replace(incident, is_escalated=False)

    def _end(self, name: str, closing: Transition) -> Changes:
        """An asset's incident lasts until it, and each member that it took in, is well again."""
        owner, opening = self.openings.get(name, (name, None))
        if opening and closing.closes(opening):
            del self.openings[name]
            incident = self.open[owner]
            incident = replace(incident, parts=tuple(p for p in incident.parts if p.stream != name))
            if incident.parts:
                self._put(incident)
            elif owner == name:
                yield self._close(incident, closing)
            else:
                ending = closing.ending if closing.ending in ("settled", "removed") else "recovered"
                own = incident.events[0].closing(ending, closing.time, closing.raised)
                yield self._close(incident, own)

    def _put(self, incident: StoredIncident) -> StoredIncident:
        self.open[incident.stream] = incident
        self.openings |= {part.stream: (incident.stream, part.event) for part in incident.parts}
        return incident

    def _close(self, incident: StoredIncident, closing: Transition) -> StoredIncident:
        del self.open[incident.stream]
        for part in incident.parts:
            del self.openings[part.stream]
        closed = self.closed[incident.id] = replace(incident, parts=(), closing=closing)
        if len(self.closed) > limits.CLOSED_INCIDENTS:
            self.closed.popitem(last=False)
        return closed
