"""Streams' chunks of history in the storage: writing them, reading them, and letting them go."""

import logging
import secrets
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TypeVar

from densio_service.core.shards import partition_of
from densio_service.errors import Problem
from densio_service.runtime.local import LocalShard
from densio_service.scheduling import one_by_one
from densio_service.storage.protocol import Storage, StorageUnavailableError

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 600

Taken = TypeVar("Taken")


def new_chunk_id() -> int:
    return secrets.randbits(62) + 1


class ChunkStore:
    """A chunk's name begins with its stream's partition, so each shard knows which are its own."""

    def __init__(self, storage: Storage, local: LocalShard) -> None:
        self._storage, self._local = storage, local
        self._unnamed: set[str] = set()  # those that no stream named at the last sweep

    async def put(self, chunks: Mapping[tuple[str, int], bytes]) -> None:
        """They are keyed by stream and id. Once it returns, they would survive a crash."""
        try:
            await self._storage.put_blobs({_name(*key): data for key, data in chunks.items()})
        except StorageUnavailableError:  # Those that did fit would keep a full storage full.
            self._local.state.streams.garbage.update(chunks)
            raise

    async def get(self, stream: str, ids: Iterable[int]) -> list[bytes]:
        """A chunk that is not there is empty, which no chunk that is there can be."""
        try:
            return await self._storage.get_blobs([_name(stream, each) for each in ids])
        except StorageUnavailableError as error:
            raise Problem(503, str(error)) from None

    async def fetch(
        self, stream: str, take: Callable[[], Awaitable[tuple[Taken, list[int]]]]
    ) -> tuple[Taken, list[bytes]]:
        """What `take` takes at one instant, and the chunks that it asks for.

        A chunk may be merged away meanwhile. It is lost, and empty, only if it is asked for again.
        """
        missing: set[int] = set()
        while True:
            taken, ids = await take()
            chunks, missing_before = await self.get(stream, ids), missing
            missing = {each for each, data in zip(ids, chunks, strict=True) if not data}
            if missing <= missing_before:
                return taken, chunks

    async def delete_garbage(self) -> None:
        """Delete the chunks that the fold has let go."""
        garbage = self._local.state.streams.garbage
        if dropped := list(garbage):
            await self._storage.delete_blobs([_name(*key) for key in dropped])
            garbage.difference_update(dropped)

    async def sweep(self) -> None:
        """Delete what a crash left behind: chunks that nothing named at this sweep or the last."""
        state, unnamed_before, self._unnamed = self._local.state, self._unnamed, set()
        streams, own = state.streams, tuple(f"{n}-" for n in state.shard.partitions)
        try:
            unnamed = {name for name in await self._storage.list_blobs() if name.startswith(own)}
            async for name in one_by_one(streams.names):
                if stream := self._local.load(name):
                    unnamed -= {_name(name, each) for each in stream.history.chunk_ids()}
            if streams is state.streams and not self._storage.behind:  # It was not loaded anew.
                await self._storage.delete_blobs(list(unnamed & unnamed_before))
                self._unnamed = unnamed - unnamed_before
        except (Problem, StorageUnavailableError) as error:
            logger.warning("Unused chunks of history stay for now. %s", error)


def _name(stream: str, chunk_id: int) -> str:
    return f"{partition_of(stream)}-{chunk_id:x}"
