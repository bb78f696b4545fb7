"""Finds the readings of a write that its stream's stored history has already.

The fold does no I/O, so this is done before the write is logged, and the answer is logged with it.
The fold itself checks the readings that have come since.
"""

import asyncio
from contextlib import suppress

import numpy as np

from densio_service.core.chunks import Readings
from densio_service.core.commands import AnyCommand, Point, Write
from densio_service.core.screening import find_repeats
from densio_service.core.stream import Stream
from densio_service.errors import Problem, Unchanged
from densio_service.runtime.chunk_store import ChunkStore
from densio_service.runtime.local import FailStop, LocalShard
from densio_service.runtime.reader import SECONDS_BETWEEN_TRIES, TRIES, decompress_what_is_whole


async def mark_repeats(
    commands: list[AnyCommand], arrival: float, local: LocalShard, store: ChunkStore
) -> None:
    """Put a `Write` with its `repeats` in the place of each write that has any."""
    for position, command in enumerate(commands):
        if type(command) is Point and command.time == command.time:  # NaN differs from itself.
            stream = _stream_of(command, local)
            if not (stream and stream.point_may_repeat(command.time, arrival)):
                continue
            write = command.as_write()
        elif type(command) is Write and command.batch.times is not None:
            write = command
        else:
            continue
        if repeats := await _find(write, arrival, local, store):
            write.repeats, commands[position] = repeats, write


def _stream_of(command: Point | Write, local: LocalShard) -> Stream | None:
    if stream := local.state.streams.get_if_loaded(command.stream):
        return stream
    with suppress(Problem):  # The write itself gets that as its result.
        return local.load(command.stream)
    return None


async def _find(write: Write, arrival: float, local: LocalShard, store: ChunkStore) -> bytes:
    assert write.batch.times is not None
    earliest = np.fmin.reduce(write.batch.times, initial=np.inf)
    for attempt in range(TRIES):
        stream = _stream_of(write, local)
        if stream is None or earliest > stream.timeline.newest_ever:
            return b""
        with FailStop(write.stream):
            stream.drain_buffer()
        judged, history = stream.judge(write.batch, arrival), stream.history
        span = judged.earliest, judged.latest
        first_era = stream.timeline.first_era_to_match(judged.latest, arrival)
        # These too, since they may be archived before the write is applied.
        held = [history.unarchived_within(*span, first_era)]
        ids = history.manifest["id"][history.chunks_within(*span, first_era)].tolist()
        try:
            chunks = await store.get(write.stream, ids)
        except Problem as problem:
            raise Unchanged(problem.detail) from None
        if all(chunks):
            break
        await asyncio.sleep(attempt * SECONDS_BETWEEN_TRIES)

    def compare() -> bytes:
        readings = Readings.joined(decompress_what_is_whole(write.stream, chunks) + held)
        readings = readings.within(*span)
        repeats = find_repeats(judged.times, judged.values, readings.times, readings.values)
        return np.packbits(repeats).tobytes() if repeats.any() else b""

    return await asyncio.to_thread(compare) if chunks else compare()
