"""A stream's model and monitor, the readings that they have yet to learn, and their events.

A model's state does not depend on how its readings were batched, so readings can be learned later
than they are accepted. They queue in chunks, and each addition learns one chunk from the front. So
no command takes long, and only a batch of several chunks lengthens the queue. The runtime learns
the rest between requests, and all of it before it looks at the stream.
"""

from bisect import insort
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import densio
from densio.arrays import Bools, Floats, Ints
from densio_service import limits
from densio_service.core.cadence import is_live
from densio_service.schema.events import StoredEvent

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
    is_backfill: bool = False
    scores: tuple[Floats, Ints] | None = None
    """An array for their tail probabilities, and each reading's position in it."""
    is_relearned: bool = False


class Learner:
    __slots__ = ("_queue", "events", "first_index", "model", "monitor", "outbox")

    def __init__(self, model: densio.OnlineModel) -> None:
        self.model, self.monitor = model, densio.Monitor(model)
        self.first_index = 0  # among the stream's readings, of the first that the model learned
        self.events: list[StoredEvent] = []  # oldest first
        self.outbox: list[StoredEvent] = []  # live events that the fleet's feed has yet to take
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
        self.monitor.false_events = accepted.false_events
        stamps = accepted.times[chunk]
        times = _given(stamps, accepted.is_timed[chunk])
        tails, events = self.monitor.update(accepted.readings[chunk], times, stamps=stamps)
        if accepted.scores:
            scores, positions = accepted.scores
            scores[positions[chunk]] = tails
        for event in events:
            position = chunk.start + event.position
            time, arrival = accepted.times.item(position), accepted.arrivals.item(position)
            is_old = accepted.is_backfill and not accepted.is_timed[position]
            live = is_live(time, arrival, accepted.clock_lag) and not (
                is_old or accepted.is_relearned
            )
            fields = {name: getattr(event, name) for name in MONITOR_FIELDS}
            for name in "index", "since":
                fields[name] = None if fields[name] is None else fields[name] + self.first_index
            found = StoredEvent(raised=arrival, live=live, **fields)
            if not accepted.is_relearned:
                self.raise_event(found)
            elif not any((old.kind, old.time) == (found.kind, time) for old in self.events):
                insort(self.events, found, key=lambda event: event.time)
                del self.events[: -limits.STREAM_EVENTS]

    def raise_event(self, event: StoredEvent) -> None:
        self.events.append(event)
        del self.events[: -limits.STREAM_EVENTS]
        if event.live:
            self.outbox.append(event)
            del self.outbox[: -limits.FLEET_EVENTS]

    def freeze(self, is_frozen: bool) -> None:
        self.model.frozen = is_frozen

    def reconfigure(self, model: densio.OnlineModel) -> None:
        """Go on with a model of the same kind and other parameters, from the same state."""
        model.restore(self.model.arrays())
        self.model = self.monitor.model = model

    def drop_oldest_events(self, count: int) -> None:
        del self.events[:count]

    def mark_published(self, event: StoredEvent) -> None:
        if event in self.outbox:
            self.outbox.remove(event)
        else:  # A replay may be yet to raise it.
            self.when_learned(partial(self._leave_outbox, event))

    def _leave_outbox(self, event: StoredEvent) -> None:
        if event in self.outbox:
            self.outbox.remove(event)


def _given(times: Floats, is_timed: Bools) -> Floats | None:
    """The sender's times. A time of arrival says nothing of the sensor."""
    if (timed := np.count_nonzero(is_timed)) == len(times):
        return times
    return np.where(is_timed, times, np.nan) if timed else None
