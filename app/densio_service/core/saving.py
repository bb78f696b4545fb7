"""From a stream to its snapshot, and back."""

from copy import copy, deepcopy
from typing import TypeVar, cast

from msgspec.structs import replace

from densio.online.markov import MAX_STATES
from densio_service import limits
from densio_service.core.cadence import Cadence
from densio_service.core.commands import Context
from densio_service.core.history import without_local_ids
from densio_service.core.outcomes import Tally
from densio_service.core.snapshot import SNAPSHOT_FORMAT, Snapshot, pack, unpack
from densio_service.core.stream import Stream

AnyStream = TypeVar("AnyStream", bound=Stream)


def snapshot_of(stream: Stream) -> Snapshot:
    stream.flush()
    learner = stream.learner
    return Snapshot(
        format=SNAPSHOT_FORMAT,
        declaration=stream.own,
        inherited=stream.inherited,
        model=stream.model_name,
        arrays=pack(learner.model.arrays()),
        monitor=pack(learner.monitor.arrays()),
        first_index=learner.first_index,
        labels=list(stream.vocabulary or ()),
        history=pack(stream.history.arrays()),
        timeline=deepcopy(stream.timeline) if stream.timeline.run else copy(stream.timeline),
        progress=copy(stream.progress),
        totals=stream.totals,
        created=stream.created,
        updated=stream.updated,
        events=learner.events.copy(),
        outbox=learner.outbox.copy(),
        incident=learner.incident,
        was_live=learner.was_live,
        cadence=copy(stream.cadence),
        keys=stream.keys.digests,
    )


def portable(snapshot: Snapshot) -> Snapshot:
    """A copy for another server, where it raises no old alerts and learns its cadence anew."""
    history = pack(without_local_ids(unpack(snapshot.history)))
    timeline = replace(snapshot.timeline, run=None)
    quiet = replace(snapshot, cadence=Cadence(), outbox=[], incident=None, was_live=False)
    return replace(quiet, history=history, timeline=timeline)


def restored(snapshot: Snapshot) -> Stream:
    """Raises ValueError for a snapshot that is damaged or from a newer Densio."""
    stream = restored_but_for_history(Stream, snapshot)
    stream.history.restore(unpack(snapshot.history))
    return stream


def restored_but_for_history(kind: type[AnyStream], snapshot: Snapshot) -> AnyStream:
    context = Context(sequence=0, arrival=snapshot.created, false_events=0.0)
    stream = kind(snapshot.declaration, snapshot.inherited, context, snapshot.model)
    if stream.model_name != snapshot.model:
        raise ValueError("Its model is not the one that it declares.")
    learner = stream.learner
    learner.model.restore(unpack(snapshot.arrays))
    learner.monitor.restore(unpack(snapshot.monitor))
    learner.events = snapshot.events[-limits.STREAM_EVENTS :]
    learner.outbox, learner.first_index = snapshot.outbox.copy(), snapshot.first_index
    learner.incident, learner.was_live = snapshot.incident, snapshot.was_live
    if stream.vocabulary is not None:
        stream.vocabulary.extend(snapshot.labels[: MAX_STATES + 1])
        stream.vocabulary.extend(cast(list[str], learner.model.categories))
        if len(stream.vocabulary) > MAX_STATES:
            raise ValueError("It has too many labels.")
    stream.timeline = (
        deepcopy(snapshot.timeline) if snapshot.timeline.run else copy(snapshot.timeline)
    )
    stream.progress, stream.cadence = copy(snapshot.progress), copy(snapshot.cadence)
    stream.keys.add(snapshot.keys)
    stream.totals, stream.updated = Tally(*snapshot.totals), snapshot.updated
    return stream
