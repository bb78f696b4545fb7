"""One stream: it screens the readings that are written to it, and hands the rest to its learner.

Single readings first gather in a write buffer, since a call into a model costs many times what a
reading does. So call `flush` before reading anything of a stream but its `count` and `cadence`.
"""

import math
from array import array
from copy import copy
from operator import add
from typing import NamedTuple, cast

import numpy as np

import densio
from densio.arrays import Bools, Floats
from densio_service import limits
from densio_service.core import migrations
from densio_service.core.cadence import Cadence
from densio_service.core.commands import Context, Point, Write
from densio_service.core.declaration import DEFAULT_KEEP, DEFAULT_MODELS, Declaration
from densio_service.core.idempotency import KeyIndex
from densio_service.core.kinds import StreamKind, reconsider_kind
from densio_service.core.labels import Vocabulary
from densio_service.core.learner import Accepted, Learner
from densio_service.core.outcomes import ACCEPTED, NOT_A_NUMBER, Receipt, Tally, explain
from densio_service.core.recent import Recent
from densio_service.core.screening import judge, screen
from densio_service.core.snapshot import SNAPSHOT_FORMAT, Snapshot, pack, unpack
from densio_service.errors import Problem
from densio_service.readings import Batch
from densio_service.schema.events import StoredEvent

BUFFERED_READINGS = 64

ANY_NUMBER = np.empty(0)
"""The allowed values of a stream that declares none."""


class RecentReadings(NamedTuple):
    """In the order accepted."""

    times: Floats
    values: Floats | list[str | None]
    timed: Bools
    """Whether the sender gave the time."""


class Stream:
    def __init__(self, declaration: Declaration, created: float, model: str | None = None) -> None:
        self.declaration = declaration
        self.created = self.updated = created
        self.sequence = 0  # of the last log entry that touched it
        self.totals = Tally()
        self.keys = KeyIndex()
        self._buffer = array("d")  # the value, time and arrival of each reading in it
        self._buffered_under = 0.0, 0.0  # the server's sensitivity and the sender's clock lag
        self._start_model(declaration.model or model or DEFAULT_MODELS["numbers"])

    def _start_model(self, name: str) -> None:
        self.model_name = name
        self.learner, self.cadence = Learner(self.declaration.build(name)), Cadence()
        self.count = 0  # readings that the model will have learned after a flush
        self._recent = Recent(self.declaration.readings_kept)
        self._mismatches = 0  # see kinds.py
        self._take_categories()

    def _take_categories(self) -> None:
        """Have screening allow what the model takes."""
        self._states, self._vocabulary = ANY_NUMBER, cast(Vocabulary | None, None)
        if self.model.labelled:
            labels = cast(list[str], self.model.categories)
            self._vocabulary = Vocabulary(labels, is_declared=bool(self.declaration.states))
        elif self.model.categories:
            self._states = np.array(self.model.categories, dtype=float)

    @property
    def model(self) -> densio.OnlineModel:
        return self.learner.model

    @property
    def takes_labels(self) -> bool:
        return self._vocabulary is not None

    def write_point(self, point: Point, context: Context) -> int | Receipt:
        """Like `write`. If the reading is simply accepted, the result is just the count."""
        value, time, arrival, recent = point.value, point.time, context.arrival, self._recent
        if (
            self._vocabulary is not None
            or self._mismatches
            or recent.may_hold(time)
            or judge(value, time, arrival, recent.watermark, self._states) != ACCEPTED
            or (point.digest and self.keys.holds(point.digest))
        ):
            return self.write(point.as_write(), context)
        if point.digest:
            self.keys.add(point.digest)
        moment = arrival if math.isnan(time) else time
        if self.cadence.starts_burst(moment, arrival):
            self.cadence.start_burst(moment, arrival)
        if (conditions := (context.false_events, self.cadence.clock_lag)) != self._buffered_under:
            self.drain_buffer()
            self._buffered_under = conditions
        self._buffer.fromlist([value, time, arrival])
        recent.newest = max(recent.newest, moment)
        self.updated = arrival
        self.count += not self.declaration.frozen
        if len(self._buffer) == 3 * BUFFERED_READINGS:
            self.drain_buffer()
        return self.count

    def drain_buffer(self) -> None:
        if self._buffer:
            values, times, arrivals = np.array(self._buffer).reshape(-1, 3).T.copy()
            self._buffer = array("d")
            self._recent.remember(values, times, arrivals)
            self._add_to_totals(Tally(accepted=len(values)))
            default, clock_lag = self._buffered_under
            false_events = self.declaration.sensitivity(default)
            self.learner.add(Accepted(values, times, arrivals, false_events, clock_lag))

    def flush(self) -> None:
        """Learn all that has been accepted."""
        self.drain_buffer()
        self.learner.learn_all()

    def write(self, command: Write, context: Context) -> Receipt:
        """The receipt's scores are filled in as the readings are learned."""
        self.drain_buffer()
        batch, arrival = command.batch, context.arrival
        digests = [d for d in (command.digest, self.keys.content_digest(batch, arrival)) if d]
        tails = np.full(len(batch.values), np.nan) if command.scores else None
        rejections: dict[int, str] = {}
        if any(map(self.keys.holds, digests)):
            tally = Tally(duplicate=len(batch.values))
        else:
            if batch.labels or self._mismatches or self.takes_labels:
                self._reconsider_kind(batch, context)
            tally, rejections = self._accept(command, context, tails)
            if digests and (tally.accepted or tally.missing):
                self.keys.add(b"".join(digests))
        self._add_to_totals(tally)
        self.count += 0 if self.declaration.frozen else tally.accepted
        self.updated = arrival
        return Receipt(tally, self.count, rejections, tails)

    def _accept(
        self, command: Write, context: Context, tails: Floats | None
    ) -> tuple[Tally, dict[int, str]]:
        """Screen the readings, and queue those that pass. Returns the rejections' reasons too."""
        batch, arrival = command.batch, context.arrival
        values, outcomes = batch.values, np.zeros(len(batch.values), dtype=np.uint8)
        if self._vocabulary is not None:
            values, labels = self._vocabulary.encode(batch, outcomes)
        elif batch.labels:
            outcomes[list(batch.labels)] = NOT_A_NUMBER
        tally, positions, values, times, arrivals = screen(
            values, batch.times, arrival, self._recent, self._states, outcomes
        )
        self._recent.remember(values, times, arrivals)
        readings: Floats | list[str | None] = values
        if self._vocabulary is not None:
            readings = list(map(labels.get, values.tolist()))
            self._vocabulary.extend(() if self.declaration.frozen else readings)
        is_backfill = command.backfill or (not self.count and len(values) > DEFAULT_KEEP)
        if tally.accepted:
            newest = times.item(-1)
            is_old = is_backfill and newest == arrival  # It came without a time.
            if self.cadence.starts_burst(newest, arrival) and not is_old:
                self.cadence.start_burst(newest, arrival)
        conditions = self.declaration.sensitivity(context.false_events), self.cadence.clock_lag
        scores = None if tails is None else (tails, positions)
        self.learner.add(Accepted(readings, times, arrivals, *conditions, is_backfill, scores))
        return tally, explain(outcomes, batch, arrival) if tally.rejected else {}

    def _add_to_totals(self, tally: Tally) -> None:
        self.totals = Tally._make(map(add, self.totals, tally))

    def _reconsider_kind(self, batch: Batch, context: Context) -> None:
        """If the stream switches between numbers and labels, what it learned counts as rejected."""
        if self.declaration.model or self.declaration.frozen:
            self._mismatches = 0
            return
        rule = migrations.reconsider_kind_in_format_3 if context.format == 3 else reconsider_kind
        labels = len(self._vocabulary or ())
        kind = StreamKind(self.takes_labels, self.count, labels, self._mismatches, self._revisits)
        switches, self._mismatches = rule(kind, batch)
        if switches:
            self.flush()
            dropped = self.totals.accepted + self.totals.rejected
            self.totals = self.totals._replace(accepted=0, rejected=dropped)
            self._start_model(DEFAULT_MODELS["numbers" if self.takes_labels else "labels"])

    def _revisits(self) -> bool:
        """Whether a label has followed one that first came after it."""
        self.flush()
        return bool(np.tril(self.model.chain().counts, -1).any())

    def fall_silent(self, last_seen: float, context: Context) -> None:
        """Raise `silent`, unless it is raised already or a reading has come since `last_seen`."""
        cadence, now = self.cadence, context.arrival
        if cadence.last_seen != last_seen or cadence.silent:
            return
        self.flush()
        cadence.silent = True
        if last_seen > now:  # The server's clock has stepped back since.
            last_seen = now - cadence.timeout(false_events=1)
        index = max(self.count - 1, 0)
        self.learner.raise_event(
            StoredEvent(
                "silent", index, now, now, True, since_time=last_seen, cadence=cadence.mean_gap
            )
        )

    def declare(self, new: Declaration) -> None:
        """Take on what `new` adds. Raises a Problem if it contradicts the stream."""
        self.flush()
        has, wants = self.declaration.of_model(), new.of_model()
        is_blank = not has and not self.totals.accepted
        has = has or {"model": self.model_name}
        if wants and wants != has and not is_blank:
            raise Problem(
                409,
                "The stream already has another model (see `declared`). Delete it first, or use"
                " another name.",
                declared=has,
            )
        self.declaration = Declaration.model_validate(self.declaration.given() | new.given())
        if new.model and is_blank:
            self._start_model(new.model)
        self.model.frozen = bool(self.declaration.frozen)
        if new.keep:
            self._recent = Recent.restored(new.keep, self._recent.arrays())

    def last_value(self) -> float | str | None:
        last = self._recent.last_value()
        values = last.tolist() if self._vocabulary is None else self._vocabulary.decode(last)
        return values[0] if values else None

    def recent(self) -> RecentReadings:
        readings = self._recent.readings()
        values = readings["value"].copy()
        return RecentReadings(
            times=readings["time"].copy(),
            values=values if self._vocabulary is None else self._vocabulary.decode(values),
            timed=~np.isnan(readings["lead"]),
        )

    def snapshot(self) -> Snapshot:
        self.flush()
        return Snapshot(
            format=SNAPSHOT_FORMAT,
            declaration=self.declaration.given(),
            model=self.model_name,
            arrays=pack(self.model.arrays()),
            monitor=pack(self.learner.monitor.arrays()),
            recent=pack(self._recent.arrays()),
            totals=self.totals,
            created=self.created,
            updated=self.updated,
            events=self.learner.events.copy(),
            outbox=self.learner.outbox.copy(),
            cadence=copy(self.cadence),
            keys=bytes(self.keys),
            mismatches=self._mismatches,
        )

    @classmethod
    def restored(cls, snapshot: Snapshot) -> "Stream":
        """Raises ValueError for a snapshot that is damaged or from a newer Densio."""
        stream = cls(
            Declaration.model_validate(snapshot.declaration), snapshot.created, snapshot.model
        )
        if stream.model_name != snapshot.model:
            raise ValueError("Its model is not the one that it declares.")
        stream.model.restore(unpack(snapshot.arrays))
        stream.learner.monitor.restore(unpack(snapshot.monitor))
        stream.learner.events = snapshot.events[-limits.STREAM_EVENTS :]
        stream.learner.outbox = snapshot.outbox.copy()
        stream._take_categories()
        stream._recent = Recent.restored(stream.declaration.readings_kept, unpack(snapshot.recent))
        stream._mismatches, stream.cadence = snapshot.mismatches, copy(snapshot.cadence)
        stream.keys.add(snapshot.keys)
        stream.totals, stream.updated = Tally(*snapshot.totals), snapshot.updated
        stream.count = stream.model.count
        return stream
