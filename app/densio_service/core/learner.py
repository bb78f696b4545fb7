"""A stream's model and monitor, the readings that they have yet to learn, and what they find.

A model's state does not depend on how its readings were batched, so readings can be learned later
than they are accepted. They queue in chunks, and each addition learns one chunk from the front. So
no command takes long, and only a batch of several chunks lengthens the queue. The runtime learns
the rest between requests, and all of it before it looks at the stream.

A stream has at most one open incident. A live event opens or escalates it, and the monitor's
recovery or the end of a silence closes it. Each such transition waits in the outbox until the
fleet has it (incidents.py).
"""

from bisect import insort
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import asdict

import densio
from densio.arrays import Bools, Floats, Ints
from densio_service import limits
from densio_service.core.cadence import LIVE_SECONDS, is_live
from densio_service.core.declaration import Declaration
from densio_service.core.snapshot import OpenIncident
from densio_service.core.windows import Spans
from densio_service.schema.events import Ending, StoredEvent, Transition

CHUNK_READINGS = 1024
"""Learned in one go. It takes from a tenth of a millisecond to a few, depending on the model."""

MONITOR_FIELDS = set(StoredEvent.__struct_fields__) - {"raised", "live", "cadence"}


class Accepted(NamedTuple):
    """Readings in the order to learn them, with the conditions under which they came."""

    readings: Floats | list[str | None]
    times: Floats
    """The arrival, where none was given."""
    is_timed: Bools
    arrivals: Floats
    false_events: float
    clock_lag: float
    maintenance: Spans | None
    is_backfill: bool = False
    scores: tuple[Floats, Ints] | None = None
    """An array for their tail probabilities, and each reading's position in it."""
    is_relearned: bool = False

    def runs(self, chunk: slice) -> list[tuple[slice, bool, bool]]:
        """The chunk in runs of readings, with whether those are live, and in maintenance."""
        times, arrivals, maintenance = self.times[chunk], self.arrivals[chunk], self.maintenance
        lag = arrivals.item(arrivals.argmax()) - times.item(times.argmin())  # quicker than `max`
        if lag <= LIVE_SECONDS and not (self.is_backfill or self.is_relearned or maintenance):
            return [(chunk, True, False)]
        live = is_live(times, arrivals, self.clock_lag) & (not self.is_relearned)
        if self.is_backfill:
            live &= self.is_timed[chunk]
        paused = np.zeros(len(times), bool)
        if maintenance:  # A live reading's arrival counts too, since its sensor's clock may be off.
            paused = maintenance.cover(times) | (live & maintenance.cover(arrivals))
        changes = np.flatnonzero(np.diff(live) | np.diff(paused)) + 1
        return [
            (slice(chunk.start + start, chunk.start + stop), live.item(start), paused.item(start))
            for start, stop in pairwise([0, *changes.tolist(), len(times)])
        ]


class Learner:
    __slots__ = (
        "_declaration",
        "_queue",
        "events",
        "first_index",
        "incident",
        "model",
        "monitor",
        "outbox",
        "was_live",
    )

    def __init__(self, declaration: Declaration, model_name: str) -> None:
        self.model = declaration.build(model_name)
        self.monitor = densio.Monitor(self.model)
        self.redeclare(declaration)
        self.first_index = 0  # among the stream's readings, of the first that the model learned
        self.events: list[StoredEvent] = []  # oldest first
        self.outbox: list[Transition] = []  # those that the fleet has yet to take
        self.incident: OpenIncident | None = None
        self.was_live = False  # whether the last reading was, with no silence since
        self._queue: list[Callable[[], None]] = []

    @property
    def is_behind(self) -> bool:
        return bool(self._queue)

    def add(self, accepted: Accepted) -> None:
        for start in range(0, len(accepted.readings), CHUNK_READINGS):
            self._queue.append(partial(self._learn, accepted, slice(start, start + CHUNK_READINGS)))
        self.learn_next_chunk()

    def when_learned(self, change: Callable[[], None]) -> None:
        """Make a change in its place after the queued readings, without learning them now."""
        if self._queue:
            self._queue.append(change)
        else:
            change()

    def learn_all(self) -> None:
        while self._queue:
            self.learn_next_chunk()

    def learn_next_chunk(self) -> None:
        if self._queue:
            self._queue.pop(0)()

    def _learn(self, accepted: Accepted, chunk: slice) -> None:
        monitor = self.monitor
        if monitor.false_events != accepted.false_events:
            monitor.false_events = accepted.false_events
        for run, live, monitor.paused in accepted.runs(chunk):
            if live and not self.was_live:
                self._go_live(accepted.arrivals.item(run.start))
            self.was_live = live
            stamps = accepted.times[run]
            times = _given(stamps, accepted.is_timed[run])
            tails, findings = monitor.watch(accepted.readings[run], times, stamps=stamps)
            if accepted.scores:
                scores, positions = accepted.scores
                scores[positions[run]] = tails
            for finding in findings:
                self._take(finding, accepted, run.start + finding.position)

    def _go_live(self, now: float) -> None:
        """Make the monitor's incident the stream's, after history, relearning or a silence."""
        if self.monitor.in_incident == self._is_in_monitors_incident():
            return
        if self.monitor.in_incident:
            self.monitor.dismiss()  # It raises anew whatever still holds.
        else:
            self._close("recovered", now, now)

    def _is_in_monitors_incident(self) -> bool:
        return self.incident is not None and self.incident.latest.kind != "silent"

    def _take(
        self, finding: densio.Event | densio.Recovery, accepted: Accepted, position: int
    ) -> None:
        time, arrival = accepted.times.item(position), accepted.arrivals.item(position)
        # Readings that were held up on their way still carry on an incident that is open.
        continues = self._is_in_monitors_incident() and not accepted.is_relearned
        if isinstance(finding, densio.Recovery):
            if continues:
                ending: Ending = "settled" if finding.settled else "recovered"
                self._close(ending, time, arrival, finding.value)
            return
        fields = {name: getattr(finding, name) for name in MONITOR_FIELDS}
        for name in "index", "since":
            fields[name] = None if fields[name] is None else fields[name] + self.first_index
        event = StoredEvent(raised=arrival, live=self.was_live or continues, **fields)
        if not accepted.is_relearned:
            self.raise_event(event)
        elif not any((old.kind, old.time) == (event.kind, time) for old in self.events):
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
        incident, unit, timezone = self.incident, self._declaration.unit, self._declaration.timezone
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

    def redeclare(self, declaration: Declaration) -> None:
        self._declaration, self.model.frozen = declaration, bool(declaration.frozen)
        self.monitor.limits = declaration.limits

    def reconfigure(self, model: densio.OnlineModel) -> None:
        """Go on with a model of the same kind and other parameters, from the same state."""
        model.restore(self.model.arrays())
        self.model = self.monitor.model = model

    def drop_oldest_events(self, count: int) -> None:
        del self.events[:count]

    def mark_published(self, event: Transition) -> None:
        if event in self.outbox:
            self.outbox.remove(event)
        else:  # A replay may be yet to raise it.
            self.when_learned(partial(self._leave_outbox, event))

    def _leave_outbox(self, event: Transition) -> None:
        if event in self.outbox:
            self.outbox.remove(event)


def _given(times: Floats, is_timed: Bools) -> Floats | None:
    """The sender's times. A time of arrival says nothing of the sensor."""
    if (timed := np.count_nonzero(is_timed)) == len(times):
        return times
    return np.where(is_timed, times, np.nan) if timed else None
