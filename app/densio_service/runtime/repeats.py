"""Finds the readings of a write that its stream's stored history has already.

The fold does no I/O, so this is done before the write is logged, and the answer is logged with it.
The fold itself checks the readings that have come since.
"""

import asyncio
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats
from densio_service.core.chunks import Readings
from densio_service.core.commands import AnyCommand, Point, Write
from densio_service.core.screening import Judged, find_repeats
from densio_service.core.stream import Stream
from densio_service.errors import Problem, Unchanged
from densio_service.runtime.chunk_store import ChunkStore
from densio_service.runtime.local import FailStop, LocalShard
from densio_service.runtime.reader import decompress_what_is_whole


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

    async def take() -> tuple[_Comparison | None, list[int]]:
        stream = _stream_of(write, local)
        if stream is None or earliest > stream.timeline.newest_ever:
            return None, []
        with FailStop(write.stream):
            stream.drain_buffer()
        judged, history = stream.judge(write.batch, arrival), stream.history
        first_era = stream.timeline.first_era_to_match(judged.latest, arrival)
        times = np.sort(judged.times, kind="stable")
        unarchived = history.unarchived_within(judged.earliest, judged.latest, first_era)
        ids = history.manifest["id"][history.chunks_around(times, first_era)]
        return _Comparison(judged, times, unarchived), ids.tolist()

    try:
        comparison, chunks = await store.fetch(write.stream, take)
    except Problem as problem:
        raise Unchanged(problem.detail) from None
    if comparison is None:
        return b""
    compare = partial(comparison.repeats, write.stream, chunks)
    return await asyncio.to_thread(compare) if chunks else compare()


class _Comparison(NamedTuple):
    judged: Judged
    sorted_times: Floats
    unarchived: Readings
    """They may be archived before the write is applied, and the fold would then miss them."""

    def repeats(self, name: str, chunks: list[bytes]) -> bytes:
        """All writers wait for this, so only the readings at the write's own times are sorted."""
        times, parts = self.sorted_times, [self.unarchived]
        for chunk in chunks:
            (part,) = decompress_what_is_whole(name, [chunk])
            parts.append(part[times[np.searchsorted(times, part.times) % len(times)] == part.times])
        held = Readings.joined(parts)
        repeats = find_repeats(self.judged.times, self.judged.values, held.times, held.values)
        return np.packbits(repeats).tobytes() if repeats.any() else b""
