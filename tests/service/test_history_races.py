"""History when something comes between a plan and its command, or between a check and its write."""

import asyncio

import numpy as np
import pytest

from densio_service.core.codec import encode
from densio_service.core.commands import Context, Declare, Delete, Point, Reset, Write
from densio_service.core.migrations.format_3 import Format3Stream
from densio_service.core.saving import restored, snapshot_of
from densio_service.core.snapshot import decode_snapshot
from densio_service.errors import Problem
from densio_service.readings import Batch
from densio_service.runtime import archiver, transfer
from densio_service.runtime.past import ReadHistory
from densio_service.runtime.reader import Span
from densio_service.runtime.streams import Streams
from densio_service.settings import Settings
from densio_service.storage.protocol import StorageUnavailableError
from densio_service.storage.sqlite import SqliteStorage
from densio_service.subscriptions import Hub
from tests.runtime import EVERYTHING, NOW, noise, seconds_before, with_runtime


@pytest.mark.parametrize("keep", [500, 3000])
@pytest.mark.parametrize("back", [NOW - 100, 200])
@with_runtime
async def test_a_full_history_loses_nothing_while_a_moved_clock_is_in_doubt(runtime, keep, back):
    """Before it is followed, its readings pass for stale or for duplicates. Each is sent twice."""
    await runtime.submit(Declare("s", {"keep": keep}))
    await runtime.write(np.zeros(3000), seconds_before(NOW, 3000))
    await runtime.archive()
    values, times = np.arange(100.0) % 2, []
    for value in values:
        runtime.seconds += 1
        times.append(runtime.now() - back)
        for _ in range(2):
            await runtime.write([value], times[-1:])
        if len(times) == 30:
            snapshot = encode(snapshot_of(await runtime.stream()))
            runtime.local.state.streams.restore("s", runtime.local.state.sequence, snapshot)
    await runtime.settle()
    newest, summary = await runtime.history(Span(last=100)), await runtime.summary()
    assert (newest.times.tolist(), newest.values.tolist()) == (times, values.tolist())
    assert (summary.count, summary.accepted, summary.stale + summary.duplicate) == (3100, 3100, 100)


@pytest.mark.parametrize(("back", "keep"), [(NOW - 100, 10**6), (3600, 10**6), (NOW - 100, 5000)])
@with_runtime
async def test_a_fast_sensors_first_minute_on_a_moved_clock_is_its_newest(runtime, back, keep):
    await runtime.submit(Declare("s", {"keep": keep}))
    await runtime.write(noise(5000, 20), seconds_before(NOW, 5000))
    values = noise(4000, 60)
    for part in np.split(values, 20):
        await runtime.write(part, seconds_before(runtime.now() - back, 200, step=0.02))
        await runtime.settle()
    assert (await runtime.history(Span(last=4000))).values.tolist() == values.tolist()
    assert (await runtime.stream()).history.unarchived_count < 1000


@with_runtime
async def test_what_a_stream_had_before_its_reset_is_no_duplicate(runtime):
    values, times = noise(2000), seconds_before(NOW, 2000)
    await runtime.write(values, times)
    await runtime.archive()
    newer, older = Batch(values[1000:], times[1000:]), Batch(values[:1000], times[:1000])
    await runtime.committer.submit([Reset("s"), Write("s", newer), Write("s", older)])
    assert (await runtime.history()).values.tolist() == values.tolist()


@with_runtime
async def test_a_write_is_checked_against_only_the_chunks_of_its_own_times(runtime, monkeypatch):
    values, times = noise(200_000), seconds_before(NOW, 200_000)
    await runtime.write(values, times)
    await runtime.archive()
    read, get = [], runtime.storage.get_blobs
    monkeypatch.setattr(
        runtime.storage, "get_blobs", lambda names: read.extend(names) or get(names)
    )
    ends = [-1, 0, 0]
    outcomes = await runtime.write(values[ends] + [0, 0, 1], times[ends])
    assert (outcomes, len(read)) == ({"duplicate": 2, "accepted": 1}, 2)


@with_runtime
async def test_a_read_outlasts_the_trimming_of_its_chunks(runtime, monkeypatch):
    await runtime.submit(Declare("s", {"keep": 3000}))
    await runtime.write(np.zeros(3000))
    await runtime.archive()
    get, rounds = runtime.storage.get_blobs, [1, 2, 3, 4, 5, 6]

    async def get_too_late(names):
        if rounds:
            monkeypatch.setattr(runtime.storage, "get_blobs", get)
            await runtime.write(np.full(3000, rounds.pop(0)))
            await runtime.archive()
            monkeypatch.setattr(runtime.storage, "get_blobs", get_too_late)
        return await get(names)

    monkeypatch.setattr(runtime.storage, "get_blobs", get_too_late)
    assert (await runtime.history()).values.tolist() == [6] * 3000


@with_runtime
async def test_a_full_store_of_chunks_takes_more_once_a_stream_is_deleted(runtime, monkeypatch):
    put = runtime.storage.put_blobs

    async def put_up_to_three(blobs):
        for name, data in blobs.items():
            if len(await runtime.storage.list_blobs()) == 3:
                raise StorageUnavailableError("It is full.")
            await put({name: data})

    monkeypatch.setattr(runtime.storage, "put_blobs", put_up_to_three)
    monkeypatch.setattr(archiver, "DELAY_SECONDS", 0)
    for name in "first", "second":
        await runtime.write(noise(40_000), name=name)
        await runtime.archive()
    assert not (await runtime.summary("second")).history.bytes
    await runtime.submit(Delete("first"))
    await runtime.archive()
    assert (await runtime.summary("second")).history.bytes
    assert len(await runtime.storage.list_blobs()) == 2


@with_runtime
async def test_a_stream_that_relearns_more_than_it_counted_still_loads(runtime):
    """A released stream's remembered readings include those from while it was frozen."""
    values, times = noise(300), seconds_before(NOW, 300)
    await runtime.write(values[1:], times[1:])
    (await runtime.stream()).progress.count = 100
    await runtime.write(values[:1], times[:1])
    await runtime.settle()
    snapshot = encode(snapshot_of(await runtime.stream()))
    assert restored(decode_snapshot(snapshot)).model.count == 300


def test_a_migrated_stream_is_the_same_wherever_its_log_began():
    """A replica with another version of a history would delete the chunks that the others name."""
    snapshots = []
    for created_at in 0, 7:  # A stream from a snapshot has 0.
        stream = Format3Stream({}, {}, Context(created_at, NOW, 1.0, format=3))
        for time in NOW - 1, NOW - 9:
            stream.write_point(Point("s", 1.0, time), Context(8, NOW, 1.0, format=3))
        snapshots.append(snapshot_of(stream.upgraded()))
    assert encode(snapshots[0]) == encode(snapshots[1])
    assert snapshots[0].progress.last_time == NOW - 1  # Relearning leaves out all that is later.


@pytest.mark.parametrize("written", [["old"], ["old", "new"]])
def test_a_rename_loses_no_write_that_comes_while_it_copies(tmp_path, written):
    storage, pending = SqliteStorage(tmp_path, fsync=False), written.copy()

    class Interrupted(Streams):
        async def execute(self, command):
            if command.stream == "old":
                await self.submit([Write(name, Batch(np.array([2.0]), None)) for name in pending])
                pending.clear()
            return await super().execute(command)

    async def scenario():
        streams = Interrupted(storage, Hub(1), Settings())
        async with streams.running():
            await streams.submit([Write("old", Batch(np.array([1.0]), None))])
            if "new" in written:
                with pytest.raises(Problem, match="both are kept"):
                    await transfer.rename(streams, "old", "new")
            else:
                await transfer.rename(streams, "old", "new")
            for name in written if "new" in written else ["new"]:
                assert (await streams.read(ReadHistory(name, EVERYTHING))).values.tolist() == [1, 2]
        await storage.aclose()

    asyncio.run(scenario())
