"""Reads a stream's history: the chunks that matter from the storage, and the rest from memory."""

import asyncio
import logging
import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import msgspec
import numpy as np

from densio.arrays import Bools
from densio_service.core.chunks import Readings, decompress
from densio_service.core.history import History, newest_chunks, oldest_chunks
from densio_service.core.registry import no_such_stream
from densio_service.core.stream import Stream
from densio_service.errors import Problem
from densio_service.runtime.chunk_store import ChunkStore
from densio_service.runtime.local import LocalShard

logger = logging.getLogger(__name__)

Taken = TypeVar("Taken")


class Span(msgspec.Struct, frozen=True, array_like=True):
    """The readings from `start` to `end`, both included."""

    start: float = -math.inf
    end: float = math.inf
    first: int | None = None
    """Only this many, the earliest."""
    last: int | None = None
    """Only this many, the sensor's most recent, and in its order. It is not for use with times."""


class Reader:
    def __init__(self, local: LocalShard, store: ChunkStore) -> None:
        self._local, self._store = local, store

    async def fetch(
        self, name: str, take: Callable[[Stream], tuple[Taken, list[int]]]
    ) -> tuple[Taken, list[bytes]]:
        """What `take` takes of the stream at one instant, and the chunks that it asks for."""

        async def take_when_flushed() -> tuple[Taken, list[int]]:
            if not (stream := await self._local.flushed(name)):
                raise no_such_stream(name)
            return take(stream)

        taken, chunks = await self._store.fetch(name, take_when_flushed)
        if not all(chunks):
            raise _damaged(name, "A chunk is missing.")
        return taken, chunks

    async def read(
        self, name: str, span: Span, describe: Callable[[Stream], Taken]
    ) -> tuple[Readings, Taken]:
        """The readings in time order, and what `describe` said of the stream at that instant."""

        def take(stream: Stream) -> tuple[tuple[Readings, int, Taken], list[int]]:
            history = stream.history
            if span.last:
                chosen, excess = newest_chunks(history.manifest, span.last), 0
            else:
                chosen, excess = _chunks_of(history, span), history.excess
            ids = history.manifest["id"][chosen | oldest_chunks(history.manifest, excess)]
            limit = min(span.last, history.keep) if span.last else excess
            return (history.unarchived(), limit, describe(stream)), ids.tolist()

        (unarchived, limit, description), chunks = await self.fetch(name, take)

        def assemble() -> Readings:
            readings = Readings.joined([*decompress_all(name, chunks), unarchived]).sorted()
            if span.last:
                return readings[-limit:]
            readings = readings[limit:].within(span.start, span.end)
            by_time = replace(readings, eras=np.zeros(len(readings), np.int64))
            return by_time.sorted()[: span.first]

        return await asyncio.to_thread(assemble) if chunks else assemble(), description


def _chunks_of(history: History, span: Span) -> Bools:
    chosen = history.chunks_within(span.start, span.end)
    if span.first is not None:
        chunks = history.manifest[chosen]
        chunks["era"] = 0
        # Readings before the start, or beyond `keep`, do not count towards the first.
        passed_over = int(chunks["count"][chunks["first"] < span.start].sum()) + history.excess
        chosen[chosen] = oldest_chunks(chunks, span.first + passed_over)
    return chosen


def decompress_all(name: str, chunks: list[bytes]) -> list[Readings]:
    try:
        return list(map(decompress, chunks))
    except ValueError as error:
        raise _damaged(name, str(error)) from None


def decompress_what_is_whole(name: str, chunks: list[bytes]) -> list[Readings]:
    """A damaged chunk counts as empty, so that it keeps no later reading from being stored."""
    parts = []
    for chunk in chunks:
        try:
            parts.append(decompress(chunk))
        except ValueError as error:
            logger.error("%s", _damaged(name, str(error)).detail)
            parts.append(Readings.joined([]))
    return parts


def _damaged(name: str, cause: str) -> Problem:
    remedy = "Ask for another span, or restore the stream from a backup."
    return Problem(500, f"The stored history of {name!r} is damaged. {cause} {remedy}")
