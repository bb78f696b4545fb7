"""A stream's model and monitor, the readings that they have yet to learn, and what they find.

A model's state does not depend on how its readings were batched, so readings can be learned later
than they are accepted. They queue in chunks, and each addition learns one chunk from the front. So
no command takes long, and only a batch of several chunks lengthens the queue. The runtime learns
the rest between requests, and all of it before it looks at the stream.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

import densio
from densio.arrays import Bools, Floats, Ints
from densio_service.core.cadence import LIVE_SECONDS, is_live
from densio_service.core.declaration import Declaration
from densio_service.core.tracker import Tracker
from densio_service.core.windows import Spans
from densio_service.schema.events import StoredEvent, Transition

CHUNK_READINGS = 1024
"""Learned in one go. It takes from a tenth of a millisecond to a few, depending on the model."""

MONITOR_FIELDS = set(StoredEvent.__struct_fields__) - {"raised", "live", "cadence", "suspects"}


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
        changes = ((live[1:] != live[:-1]) | (paused[1:] != paused[:-1])).nonzero()[0] + 1
        return [
            (slice(chunk.start + start, chunk.start + stop), live.item(start), paused.item(start))
            for start, stop in pairwise([0, *changes.tolist(), len(times)])
        ]


class Learner(Tracker):
    __slots__ = ("_queue", "first_index", "model", "monitor")

    def __init__(self, declaration: Declaration, model_name: str) -> None:
        super().__init__()
        self.model = declaration.build(model_name)
        self.monitor = densio.Monitor(self.model)
        self.redeclare(declaration)
        self.first_index = 0  # among the stream's readings, of the first that the model learned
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
            self._follow(monitor, live, accepted.arrivals.item(run.start))
            stamps = accepted.times[run]
            times = _given(stamps, accepted.is_timed[run])
            tails, findings = monitor.watch(accepted.readings[run], times, stamps=stamps)
            if accepted.scores:
                scores, positions = accepted.scores
                scores[positions[run]] = tails
            for finding in findings:
                self._take_finding(finding, accepted, run.start + finding.position)

    def _take_finding(
        self, finding: densio.Event | densio.Recovery, accepted: Accepted, position: int
    ) -> None:
        time, arrival = accepted.times.item(position), accepted.arrivals.item(position)
        if isinstance(finding, densio.Recovery):
            if not accepted.is_relearned:
                self._recover(finding.settled, time, arrival, finding.value)
            return
        fields = {name: getattr(finding, name) for name in MONITOR_FIELDS}
        for name in "index", "since":
            fields[name] = None if fields[name] is None else fields[name] + self.first_index
        self._take(fields, arrival, accepted.is_relearned)

    def redeclare(self, declaration: Declaration) -> None:
        self.unit, self.timezone = declaration.unit, declaration.timezone
        self.model.frozen = bool(declaration.frozen)
        self.monitor.limits = declaration.limits

    def reconfigure(self, model: densio.OnlineModel) -> None:
        """Go on with a model of the same kind and other parameters, from the same state."""
        model.restore(self.model.arrays())
        self.model = self.monitor.model = model

    def drop_oldest_events(self, count: int) -> None:
        del self.events[:count]

    def mark_published(self, event: Transition) -> None:
        if event in self.outbox:
            super().mark_published(event)
        else:  # A replay may be yet to raise it.
            self.when_learned(partial(super().mark_published, event))


def _given(times: Floats, is_timed: Bools) -> Floats | None:
    """The sender's times. A time of arrival says nothing of the sensor."""
    if (timed := np.count_nonzero(is_timed)) == len(times):
        return times
    return np.where(is_timed, times, np.nan) if timed else None
