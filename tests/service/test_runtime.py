"""Silences, checkpoints and large batches, on a clock that the test moves."""

import asyncio
import math

import numpy as np
import pytest

from densio_service.core.commands import Declare, Delete, Point, Silence, Write
from densio_service.readings import Batch
from densio_service.runtime.queries import Select, Selection
from tests.runtime import noise, with_runtime


async def live(runtime, seconds, *names):
    """Let time pass, in which these streams get a reading each second."""
    for _ in range(seconds):
        runtime.seconds += 1
        await runtime.committer.submit([Point(name, 1.0, math.nan) for name in names])
        await runtime.watchdog.check()


def silences(runtime):
    streams = runtime.local.state.streams
    return [(name, e) for name in list(streams.names) for e in streams[name].learner.events]


@with_runtime
async def test_silence_is_one_event_and_a_pause_of_the_server_does_not_count(runtime):
    await live(runtime, 10, "stays", "stops")
    runtime.seconds += 600
    await live(runtime, 4)
    assert silences(runtime) == []
    await live(runtime, 60, "stays")
    ((name, event),) = silences(runtime)
    assert (name, event.kind, event.time - event.since_time) == ("stops", "silent", 607)
    assert (await runtime.summary("stops")).silent
    await live(runtime, 1, "stops")
    assert not (await runtime.summary("stops")).silent


@pytest.mark.parametrize("step", [7200, -7200])
@pytest.mark.parametrize("seconds_wrong", [2, 30])
@with_runtime
async def test_a_step_of_the_wall_clock_hides_no_silence_and_makes_none(
    runtime, step, seconds_wrong
):
    await live(runtime, 10, "stays", "stops later", "stops at once")
    runtime.wall_offset += step
    await live(runtime, seconds_wrong, "stays", "stops later", "stops at once")
    runtime.wall_offset -= step
    await live(runtime, 20, "stays", "stops later")
    assert [name for name, _ in silences(runtime)] == ["stops at once"]
    await live(runtime, 7, "stays")
    assert [name for name, _ in silences(runtime)] == ["stops later", "stops at once"]
    assert all(event.time - event.since_time >= 5 for _, event in silences(runtime))


@with_runtime
async def test_the_log_is_trimmed_although_names_come_and_go(runtime):
    for first in range(0, 2000, 100):
        names = [f"pod {number}" for number in range(first, first + 100)]
        await runtime.committer.submit([Point(name, 1.0, math.nan) for name in names])
        await runtime.committer.submit(list(map(Delete, names)))
        await runtime.checkpointer.save_if_due()
        assert runtime.storage.log_bytes < 20_000


@with_runtime
async def test_live_writes_behind_a_large_batch_wait_for_none_of_it(runtime):
    values = np.random.default_rng(0).normal(size=200_000)
    await runtime.submit(Write("s", Batch(values)))
    writes = [Point("s", 0.5, math.nan), Write("s", Batch(values[:3]), scores=True)]
    count, receipt = await runtime.committer.submit(writes)
    assert (count, receipt.count) == (200_001, 200_004)
    assert runtime.local.load("s").model.count < 5000
    flushing, rounds = asyncio.create_task(runtime.local.flushed("s")), 0
    while not flushing.done():
        rounds += 1
        await asyncio.sleep(0)
    assert rounds > 20
    assert flushing.result().model.count == 200_004
    assert np.isfinite(receipt.tails).all()


@with_runtime
async def test_changes_behind_a_large_batch_wait_for_none_of_it_and_keep_their_place(runtime):
    await live(runtime, 10, "s")
    await runtime.submit(Write("s", Batch(np.r_[noise(50_000), 99.0])))
    stream = runtime.local.load("s")
    changes = [Declare("s", {"frozen": True}), Silence("s", stream.cadence.last_seen)]
    declared, _ = await runtime.committer.submit(changes)
    await runtime.submit(Write("s", Batch(noise(10))))
    assert declared.summary.frozen
    assert stream.model.count < 9000
    await runtime.stream()
    assert (stream.model.count, stream.model.frozen) == (50_011, True)
    assert [event.kind for event in stream.learner.events[-2:]] == ["outlier", "silent"]


@with_runtime
async def test_the_fleets_lists_wait_for_no_unanswered_batch(runtime):
    for name in "large", "other":
        await runtime.write(noise(500), name=name)
        await runtime.write([99.0], name=name)
    await runtime.submit(Write("large", Batch(np.r_[noise(200_000), -999.0])))
    learning = asyncio.create_task(runtime.local.learn_write("large"))
    selected = await Select(Selection(sort="surprise")).answer(runtime.source)
    feed = runtime.local.state.feed
    assert (selected.total, feed.last, learning.done()) == (2, 2, False)
    await learning
    await runtime.source.publisher.publish()
    assert feed.last == 3
