"""The runtime on a real storage, with clocks that the test moves."""

import asyncio
import math
from contextlib import asynccontextmanager

import numpy as np
import pytest

from densio_service.core.commands import Delete, Point, Write
from densio_service.core.shards import Shard
from densio_service.readings import Batch
from densio_service.runtime.checkpoints import Checkpointer
from densio_service.runtime.committer import Committer
from densio_service.runtime.local import LocalShard
from densio_service.runtime.watchdog import Watchdog
from densio_service.settings import Settings
from densio_service.storage.sqlite import SqliteStorage
from densio_service.subscriptions import Hub


class Runtime:
    def __init__(self, storage):
        self.seconds, self.wall_offset = 0.0, 1.8e9
        self.storage, self.local = storage, LocalShard(Shard(), Hub(1))
        self.committer = Committer(
            storage, self.local, Settings(), lambda: self.seconds + self.wall_offset
        )
        self.watchdog = Watchdog(self.local, self.committer, 1.0, lambda: self.seconds)

    async def live(self, seconds, *names):
        """Let time pass, in which these streams get a reading each second."""
        for _ in range(seconds):
            self.seconds += 1
            await self.committer.submit([Point(name, 1.0, math.nan) for name in names])
            await self.watchdog.check()

    def silences(self):
        streams = self.local.state.streams
        return [(name, e) for name in list(streams.names) for e in streams[name].learner.events]


@asynccontextmanager
async def running(folder):
    storage = SqliteStorage(folder, fsync=False)
    runtime = Runtime(storage)
    async with storage.feeding(runtime.local):
        yield runtime
    await storage.aclose()


def test_silence_is_one_event_and_a_pause_of_the_server_does_not_count(tmp_path):
    async def scenario():
        async with running(tmp_path) as runtime:
            await runtime.live(10, "stays", "stops")
            runtime.seconds += 600
            await runtime.live(4)
            assert runtime.silences() == []
            await runtime.live(60, "stays")
            ((name, event),) = runtime.silences()
            assert (name, event.kind, event.time - event.since_time) == ("stops", "silent", 607)
            assert runtime.local.load("stops").cadence.silent
            await runtime.live(1, "stops")
            assert not runtime.local.load("stops").cadence.silent

    asyncio.run(scenario())


@pytest.mark.parametrize("step", [7200, -7200])
@pytest.mark.parametrize("seconds_wrong", [2, 30])
def test_a_step_of_the_wall_clock_hides_no_silence_and_makes_none(tmp_path, step, seconds_wrong):
    async def scenario():
        async with running(tmp_path) as runtime:
            await runtime.live(10, "stays", "stops later", "stops at once")
            runtime.wall_offset += step
            await runtime.live(seconds_wrong, "stays", "stops later", "stops at once")
            runtime.wall_offset -= step
            await runtime.live(20, "stays", "stops later")
            assert [name for name, _ in runtime.silences()] == ["stops at once"]
            await runtime.live(7, "stays")
            assert [name for name, _ in runtime.silences()] == ["stops later", "stops at once"]
            assert all(event.time - event.since_time >= 5 for _, event in runtime.silences())

    asyncio.run(scenario())


def test_the_log_is_trimmed_although_names_come_and_go(tmp_path):
    async def scenario():
        async with running(tmp_path) as runtime:
            checkpointer, sizes = Checkpointer(runtime.storage, runtime.local, 20_000), []
            for first in range(0, 2000, 100):
                names = [f"pod {number}" for number in range(first, first + 100)]
                await runtime.committer.submit([Point(name, 1.0, math.nan) for name in names])
                await runtime.committer.submit(list(map(Delete, names)))
                await checkpointer.save_if_due()
                sizes.append(runtime.storage.log_bytes)
            assert max(sizes) < 20_000

    asyncio.run(scenario())


def test_live_writes_behind_a_large_batch_wait_for_none_of_it(tmp_path):
    values = np.random.default_rng(0).normal(size=200_000)

    async def scenario():
        async with running(tmp_path) as runtime:
            await runtime.committer.submit([Write("s", Batch(values))])
            live = [Point("s", 0.5, math.nan), Write("s", Batch(values[:3]), scores=True)]
            count, receipt = await runtime.committer.submit(live)
            assert (count, receipt.count) == (200_001, 200_004)
            assert runtime.local.load("s").model.count < 5000
            flushing, rounds = asyncio.create_task(runtime.local.flushed("s")), 0
            while not flushing.done():
                rounds += 1
                await asyncio.sleep(0)
            assert rounds > 20
            assert flushing.result().model.count == 200_004
            assert np.isfinite(receipt.tails).all()

    asyncio.run(scenario())
