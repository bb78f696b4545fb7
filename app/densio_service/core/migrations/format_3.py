"""A stream of storage format 3, whose snapshots have format 2.

It had no history. It remembered its last `keep` readings, learned late ones as they came, and
called a reading stale once it had forgotten a newer one.
"""

import hashlib
import math
from bisect import insort

import msgspec
import numpy as np

from densio.arrays import Bools, Floats
from densio.online.model import WARM_UP
from densio_service import limits
from densio_service.core.chunks import Readings
from densio_service.core.codec import encode
from densio_service.core.commands import Context, Point, Write
from densio_service.core.defaults import Fields
from densio_service.core.idempotency import DIGEST_BYTES
from densio_service.core.kinds import Decision, StreamKind, has_readings, suggests_labels
from densio_service.core.learner import Learner
from densio_service.core.migrations.recent import Recent
from densio_service.core.outcomes import DUPLICATE, REJECTED, STALE, Receipt
from densio_service.core.saving import restored, restored_but_for_history, snapshot_of
from densio_service.core.screening import Entering, Judged
from densio_service.core.snapshot import Snapshot, unpack
from densio_service.core.stream import Stream
from densio_service.core.timeline import EARLIEST_TIME, Timeline
from densio_service.readings import Batch
from densio_service.schema.events import StoredEvent, Transition

DEFAULT_KEEP = 1024


def _kind_rule(stream: StreamKind, batch: Batch) -> Decision:
    """The kind was fixed after the warm-up. Until then, any number displaced labels."""
    if stream.count >= WARM_UP:
        return Decision(False, 0)
    if not has_readings(batch):
        return Decision(False, stream.mismatches)
    if suggests_labels(batch) == stream.takes_labels:
        return Decision(False, 0)
    run = stream.mismatches + len(batch.labels)
    return Decision(stream.takes_labels or not stream.count or run >= WARM_UP, run)


class Format3Learner(Learner):
    """It had no severities and no incidents, and its log names its events as they were."""

    __slots__ = ()

    def raise_event(self, event: StoredEvent) -> None:
        super().raise_event(msgspec.structs.replace(event, severity=None))


class Format3Stream(Stream):
    """It takes the entries of its format, and is `upgraded` for any other use."""

    kind_rule = staticmethod(_kind_rule)
    learner_class = Format3Learner

    @classmethod
    def restored(cls, snapshot: Snapshot) -> "Format3Stream":
        stream = restored_but_for_history(cls, snapshot)
        stream._recent = Recent.restored(stream._keep, unpack(snapshot.recent))
        stream.progress.count, stream.progress.mismatches = stream.model.count, snapshot.strays
        return stream

    def upgraded(self) -> Stream:
        """Its remembered readings become its history, and `keep` takes its new default."""
        self.flush()
        ring, progress = self._recent.readings(), self.progress
        self.own = {name: value for name, value in self.own.items() if name != "keep"}
        self.history.keep = limits.KEEP
        is_timed, eras = ~np.isnan(ring["lead"]), np.zeros(len(ring), int)
        self.history.set_unarchived(Readings(ring["time"], ring["value"], eras, is_timed))
        # The upgraded stream must not depend on how much of it came from a snapshot.
        self.history.version = self.history.began = 0
        progress.frozen_until, self.learner.was_live = EARLIEST_TIME, False
        self._note_newest(ring["time"], ring["value"])
        newest = float(ring["time"][is_timed].max(initial=EARLIEST_TIME))
        newest_past = float((ring["time"] - ring["lead"])[is_timed].max(initial=EARLIEST_TIME))
        progress.last_time = max(progress.last_time, newest_past)  # The last may have been late.
        self.timeline = Timeline(newest=newest, newest_past=newest_past, newest_ever=newest)
        stream = restored(snapshot_of(self))
        stream.sequence = self.sequence
        return stream

    @property
    def _keep(self) -> int:
        return self.declaration.keep or DEFAULT_KEEP

    def _start_model(self, name: str) -> None:
        super()._start_model(name)
        self._recent = Recent(self._keep)

    def declare(self, fields: Fields) -> None:
        super().declare(fields)
        self._recent = Recent.restored(self._keep, self._recent.arrays())

    def write_point(self, point: Point, context: Context) -> Receipt:
        return self.write(point.as_write(), context)

    def write(self, command: Write, context: Context) -> Receipt:
        """A batch from a fast clock served as its own idempotency key."""
        content = self._content_digest(command.batch, context.arrival)
        if content and self.keys.holds(content):
            if command.digest:
                self.keys.holds(command.digest)  # A reused key was refused first.
            return super().write(msgspec.structs.replace(command, digest=content), context)
        receipt = super().write(command, context)
        if receipt.tally.accepted or receipt.tally.missing:
            self.keys.add(content)
        return receipt

    def _content_digest(self, batch: Batch, arrival: float) -> bytes:
        if batch.times is None or len(batch.times) < 2 or math.isnan(latest := batch.times.max()):
            return b""
        content = hashlib.sha256(encode(batch)).digest()[:DIGEST_BYTES]
        is_ahead = arrival < latest <= arrival + limits.SECONDS_AHEAD
        return content if is_ahead or self.keys.holds(content) else b""

    def _compare_with_history(self, judged: Judged, command: Write, context: Context) -> None:
        is_valid = judged.outcomes < REJECTED
        judged.outcomes[is_valid & (judged.times <= self._recent.watermark)] = STALE
        if judged.earliest <= self._recent.newest:
            judged.outcomes[is_valid & self._recent.holds(judged.times, judged.values)] = DUPLICATE

    def _accept(
        self,
        judged: Judged,
        entering: Entering,
        command: Write,
        context: Context,
        tails: Floats | None,
    ) -> None:
        self._recent.remember(entering.values, judged.times[entering.positions], context.arrival)
        super()._accept(judged, entering, command, context, tails)
        self.history.set_unarchived(self.history.unarchived()[:0])

    def _advance(self, entering: Entering, arrival: float) -> Bools | None:
        return None


def adopt(stream: Stream, published: Transition) -> None:
    """Put an event that the log says was published in place of what replay found at its reading.

    Today's monitor describes that otherwise, or finds nothing, but users were told of this one.
    """
    event = StoredEvent(*(getattr(published, name) for name in StoredEvent.__struct_fields__))
    learner = stream.learner

    def is_other(found: StoredEvent) -> bool:
        is_alike = (found.kind == "silent") == (event.kind == "silent")
        return not (is_alike and (found.index, found.time) == (event.index, event.time))

    def put_in_place() -> None:
        learner.outbox = list(filter(is_other, learner.outbox))
        learner.events = list(filter(is_other, learner.events))
        insort(learner.events, event, key=lambda each: (each.raised, each.index))

    if event.raised >= stream.created:  # Else it is of a stream that this one has replaced.
        learner.when_learned(put_in_place)


def is_old(published: Transition) -> bool:
    """Whether it is an event of format 3, which had no severities, closings or moved clocks."""
    return not (published.severity or published.ending or published.kind == "clock")


def load(snapshot: Snapshot) -> Stream:
    """A snapshot of any format. Raises ValueError if it is damaged."""
    return Format3Stream.restored(snapshot) if snapshot.format == 2 else restored(snapshot)


def current(stream: Stream) -> Stream:
    return stream.upgraded() if isinstance(stream, Format3Stream) else stream
