"""Has a stream relearn its history once late readings stop coming, or it is declared anew."""

import asyncio
import logging
import time
from typing import NamedTuple

from densio_service.core.commands import Relearn
from densio_service.core.history import newest_chunks
from densio_service.core.housekeeping import readings_to_relearn
from densio_service.core.stream import Stream
from densio_service.errors import Problem
from densio_service.runtime.committer import Clock, Committer
from densio_service.runtime.local import LocalShard
from densio_service.runtime.reader import Reader, decompress_all

logger = logging.getLogger(__name__)

ROUND_SECONDS = 0.25

QUIET_SECONDS = 1.0
MAX_WAIT_SECONDS = 60.0
"""A stream relearns after QUIET_SECONDS without a late reading, or MAX_WAIT_SECONDS with them."""

REST_PER_CPU_SECOND = 9
"""Relearning gets a tenth of the processor, whatever the fleet does."""


class _Waiting(NamedTuple):
    late: int
    since: float
    last_changed: float


class Relearner:
    def __init__(
        self, local: LocalShard, committer: Committer, reader: Reader, clock: Clock = time.monotonic
    ) -> None:
        self._local, self._committer, self._reader, self._clock = local, committer, reader, clock
        self._waiting: dict[str, _Waiting] = {}

    def notice(self, name: str, stream: Stream) -> None:
        """Call it for each stream that changes."""
        if late := _unlearned(stream):
            known, now = self._waiting.get(name), self._clock()
            if known is None or known.late != late:
                self._waiting[name] = _Waiting(late, known.since if known else now, now)

    async def relearn_what_is_due(self) -> None:
        """Those with the most late readings go first."""
        now = self._clock()
        due = [
            name
            for name, waiting in self._waiting.items()
            if now - waiting.last_changed >= QUIET_SECONDS
            or now - waiting.since >= MAX_WAIT_SECONDS
        ]
        for name in sorted(due, key=lambda name: -self._waiting[name].late):
            del self._waiting[name]
            start = time.thread_time()
            try:
                await self._relearn(name)
            except Problem as problem:  # The stream's next change brings it up again.
                logger.debug("Stream %r has not relearned. %s", name, problem)
            await asyncio.sleep(REST_PER_CPU_SECOND * (time.thread_time() - start))

    async def _relearn(self, name: str) -> None:
        def take(stream: Stream) -> tuple[int | None, list[int]]:
            history, count = stream.history, _unlearned(stream) and readings_to_relearn(stream)
            ids = history.manifest["id"][newest_chunks(history.manifest, count)]
            return history.version if count else None, ids.tolist()

        version, chunks = await self._reader.fetch(name, take)
        if version is not None:
            await asyncio.to_thread(decompress_all, name, chunks)  # No damage may enter the log.
            await self._committer.submit([Relearn(name, version, chunks)])
            await self._local.flushed(name)


def _unlearned(stream: Stream) -> int:
    """A new declaration counts as one late reading."""
    return stream.progress.late + stream.progress.is_redeclared
