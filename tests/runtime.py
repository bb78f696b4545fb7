"""The runtime's parts on a real storage, with no background tasks, and a clock that tests move."""

import asyncio
import functools
import math
from contextlib import asynccontextmanager

import numpy as np

from densio_service.core.commands import Context, Point, Write
from densio_service.core.idempotency import digest_of
from densio_service.core.outcomes import Tally
from densio_service.core.reports import summarise
from densio_service.core.shards import Shard
from densio_service.readings import batch_of
from densio_service.runtime.archiver import Archiver
from densio_service.runtime.assets.feeder import Feeder
from densio_service.runtime.checkpoints import Checkpointer
from densio_service.runtime.chunk_store import ChunkStore
from densio_service.runtime.committer import Committer
from densio_service.runtime.local import LocalShard
from densio_service.runtime.past import ReadHistory
from densio_service.runtime.publisher import Publisher
from densio_service.runtime.queries import Source
from densio_service.runtime.reader import Reader, Span
from densio_service.runtime.relearner import Relearner
from densio_service.runtime.watchdog import Watchdog
from densio_service.settings import Settings
from densio_service.storage.sqlite import SqliteStorage
from densio_service.subscriptions import Hub

NOW = 1.8e9
EVERYTHING = Span()


def noise(size, mean=0.0, seed=0):
    return np.random.default_rng(seed).normal(mean, 1, size).round(2)


def seconds_before(end, count, step=1.0):
    return end - step * np.arange(count, 0, -1)


class Runtime:
    def __init__(self, storage, seconds):
        self.seconds, self.wall_offset = seconds, NOW
        self.storage, self.local = storage, LocalShard(Shard(), Hub(1))
        local, self.chunks = self.local, ChunkStore(storage, self.local)
        self.committer = committer = Committer(storage, local, self.chunks, Settings(), self.now)
        reader, self.feeder = Reader(local, self.chunks), Feeder(local, committer, self.read_all)
        self.source = Source(local, Publisher(local, committer), reader, self.feeder)
        self.checkpointer = Checkpointer(storage, local, 20_000)
        self.watchdog = Watchdog(local, committer, 1.0, self.uptime)
        self.relearner = Relearner(local, committer, self.source.reader, self.uptime)
        self.archiver = Archiver(local, committer, self.chunks, self.relearner.notice, self.uptime)

    async def read_all(self, query):
        return [await query.answer(self.source)]

    def uptime(self):
        return self.seconds

    def now(self):
        return self.seconds + self.wall_offset

    async def submit(self, command):
        return (await self.committer.submit([command]))[0]

    async def write(self, values, times=None, key=None, name="s"):
        """The outcomes that occurred, with their counts."""
        times = None if times is None else np.array(times, dtype=float)
        batch = batch_of([x if isinstance(x, str) else float(x) for x in values], times)
        if len(values) == 1 and not batch.labels:
            time = math.nan if times is None else times.item()
            command = Point(name, batch.values.item(), time, digest_of(key, batch))
        else:
            command = Write(name, batch, digest_of(key, batch))
        result = await self.submit(command)
        tally = Tally(accepted=1) if isinstance(result, int) else result.tally
        return {outcome: count for outcome, count in tally._asdict().items() if count}

    async def archive(self):
        await self.source.publisher.publish()
        for _ in range(2):
            await self.archiver.archive_what_is_due()
            self.seconds += 2

    async def settle(self):
        await self.archive()
        await self.relearner.relearn_what_is_due()

    async def stream(self, name="s"):
        return await self.source.stream(name)

    async def summary(self, name="s"):
        now = Context(0, self.now(), 1.0, schedule=self.local.state.schedule)
        return summarise(name, await self.stream(name), now)

    async def history(self, span=EVERYTHING, name="s"):
        return await ReadHistory(name, span).answer(self.source)


@asynccontextmanager
async def running(folder, seconds=0.0):
    """It ends with no checkpoint, as a kill does."""
    storage = SqliteStorage(folder, fsync=False)
    runtime = Runtime(storage, seconds)
    runtime.folder = folder
    try:
        async with storage.feeding(runtime.local):
            yield runtime
    finally:
        await storage.aclose()


def with_runtime(test):
    """Run an async test whose first argument is `runtime`, the fixture of its folder."""

    async def run(tmp_path, **parameters):
        async with running(tmp_path) as runtime:
            await test(runtime, **parameters)

    @functools.wraps(test)
    def plain(runtime, **parameters):
        asyncio.run(run(runtime, **parameters))

    return plain
