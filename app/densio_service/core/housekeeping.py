"""The commands that the runtime logs by itself: `Silence`, `Archive` and `Relearn`.

The last two are planned on one version of the history, and do nothing to another.
"""

import math
from functools import partial

import numpy as np

from densio_service.core.chunks import MANIFEST, Readings, decompress
from densio_service.core.commands import Archive, Context, Relearn, Silence
from densio_service.core.learner import Accepted, Learner
from densio_service.core.stream import Stream
from densio_service.schema.events import StoredEvent

MIN_RELEARNED = 2**17
"""Relearning takes at least this many of the newest readings, if there are as many."""

MAX_RELEARNED = 2**21
"""A model that remembers more is relearned only while its history is shorter."""


def fall_silent(stream: Stream, command: Silence, context: Context) -> None:
    """Raise `silent`, unless it is raised already, a reading has come, or it is maintenance."""
    cadence, last_seen, now = stream.cadence, command.last_seen, context.arrival
    if (
        cadence.last_seen != last_seen
        or cadence.silent
        or context.schedule.covers(command.stream, now)
    ):
        return
    stream.drain_buffer()
    cadence.silent = True
    if last_seen > now:  # The server's clock has stepped back since.
        last_seen = now - cadence.timeout(false_events=1)
    index, gap = max(stream.count - 1, 0), cadence.mean_gap
    event = StoredEvent(
        "silent", index, now, now, True, since_time=last_seen, cadence=gap, severity="warning"
    )
    stream.learner.when_learned(partial(stream.learner.raise_event, event))


def archive(stream: Stream | None, command: Archive, context: Context) -> set[int]:
    """Returns the ids of the chunks that nothing names any more."""
    manifest = np.frombuffer(command.manifest, MANIFEST).copy()
    planned = {*manifest["id"].tolist(), command.events_chunk} - {0}
    if stream is None:
        return planned
    history = stream.history
    before = history.chunk_ids()
    if history.version == command.version:
        stream.drain_buffer()
        stream.learner.when_learned(partial(stream.learner.drop_oldest_events, command.events))
        history.version, history.archived_through = context.sequence, command.through
        history.events_chunk = command.events_chunk
        if command.cut_by_budget is not None:
            history.cut_by_budget = command.cut_by_budget
        history.set_manifest(manifest)
        rest = history.unarchived()[command.readings :]
        history.set_unarchived(Readings.joined([*map(decompress, command.unarchived), rest]))
    return (before | planned) - history.chunk_ids()


def readings_to_relearn(stream: Stream) -> int:
    """How many of the newest, or 0 if the model would know less for it than it does."""
    held = len(stream.history) - stream.history.excess
    wanted = min(max(stream.model.memory, MIN_RELEARNED), held)
    is_enough = held >= min(stream.model.count, stream.model.memory)
    can = is_enough and wanted <= MAX_RELEARNED and not stream.declaration.frozen
    return math.ceil(wanted) if can else 0


def relearn(stream: Stream, command: Relearn, context: Context) -> None:
    """Start the model and its monitor anew on the history, as it is declared now."""
    if stream.history.version != command.version:
        return
    stream.flush()
    old, progress, count = stream.learner, stream.progress, readings_to_relearn(stream)
    progress.late, progress.is_redeclared, stream.history.version = 0, False, context.sequence
    readings = Readings.joined([*map(decompress, command.chunks), stream.history.unarchived()])
    readings = readings.sorted()[len(readings) - min(count, len(readings)) :]
    # A stray from a fast clock must not become the present, nor a frozen stretch be learned.
    is_future = (readings.eras == stream.timeline.era) & (readings.times > progress.last_time)
    readings = readings[~is_future & (readings.times > progress.frozen_until)]
    present = int(np.count_nonzero(~np.isnan(readings.values)))
    if not present or (present < old.model.count and len(readings) < old.model.memory / 2):
        return
    stream.learner = new = Learner(stream.declaration, stream.model_name)
    learnable = int(np.count_nonzero(~np.isnan(stream.masked(readings.values))))
    new.first_index, new.outbox = max(stream.count - learnable, 0), old.outbox
    new.incident = old.incident
    new.events = [event for event in old.events if event.live or event.time < readings.times[0]]
    arrivals = np.full(len(readings), context.arrival)
    false_events = stream.declaration.sensitivity(context.false_events)
    columns = stream.decode(readings.values), readings.times, readings.is_timed, arrivals
    maintenance = context.schedule.spans_of(command.stream)
    new.add(Accepted(*columns, false_events, 0.0, maintenance, is_relearned=True))
