"""A stream is a set of timed readings: the order of their arrival decides nothing that lasts."""

import asyncio
import math
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import densio
from densio_service.core.commands import Declare, Delete, Reset, Write
from densio_service.core.compaction import fair_limit
from densio_service.errors import Problem
from densio_service.readings import Batch
from densio_service.runtime.past import HistorySizes, ReadEvents
from densio_service.runtime.reader import Span
from tests.runtime import NOW, noise, running, seconds_before, with_runtime


async def write_in_parts(runtime, values, times, size, keyed=False):
    outcomes = Counter()
    for start in range(0, len(values), size):
        part = slice(start, start + size)
        key = f"{runtime.seconds} {start}" if keyed else None
        outcomes += await runtime.write(values[part], times[part], key)
        if start // size % 4 == 3:
            await runtime.archive()
    return outcomes


def assert_learned(stream, values, times, model=None):
    model = model or densio.Adaptive()
    model.update(values, times)
    np.testing.assert_equal(stream.model.arrays(), model.arrays())


@settings(max_examples=25)
@given(
    st.integers(0, 2**32),
    st.sampled_from([5, 300, 5000, 40_000]),
    st.sampled_from(["numbers", "bins", "labels"]),
    st.sampled_from([None, None, 700, 3000]),
)
def test_any_order_chunks_repeats_and_restarts_give_one_stream(seed, size, kind, keep):
    rng = np.random.default_rng(seed)
    times = NOW - 1e6 + np.cumsum(rng.uniform(0.5, 20, size))
    values = np.where(rng.random(size) < 0.01, np.nan, noise(size, seed=seed))
    cells = np.array(
        [f"mode {x:.0f}" if kind == "labels" and x == x else x for x in values], object
    )
    declared = {"numbers": {}, "bins": {"model": "markov", "edges": [0.0]}}.get(
        kind, {"model": "markov"}
    )
    order = rng.permutation(size) if seed % 3 == 0 else np.arange(size)
    parts = np.split(order, np.unique(rng.integers(1, size, 24)))
    parts += [order[start : start + size // 5] for start in rng.integers(0, size, 6)]
    parts = [parts[index] for index in rng.permutation(len(parts))]

    async def scenario(folder):
        for life, some in enumerate([parts[:10], parts[10:20], parts[20:], []]):
            async with running(folder, seconds=1000.0 * life) as runtime:
                await runtime.submit(Declare("s", declared | ({"keep": keep} if keep else {})))
                for part in some:
                    await runtime.write(cells[part], times[part])
                    step = [runtime.archive, runtime.settle, runtime.checkpointer.save]
                    await step[rng.integers(3)]() if rng.random() < 0.5 else None
                if life == 3:
                    await runtime.settle()
                    return await runtime.history(), await runtime.stream()
        return None

    with tempfile.TemporaryDirectory() as folder:
        history, stream = asyncio.run(scenario(Path(folder)))
    kept = slice(-(keep or size), None)
    assert history.times.tobytes() == times[kept].tobytes()
    np.testing.assert_equal(
        history.decoded().tolist(),
        [None if kind == "labels" and x != x else x for x in cells[kept]],
    )
    if size <= (keep or size):
        assert stream.count == np.isfinite(values).sum()
        assert_learned(stream, cells.tolist(), times, stream.declaration.build(stream.model_name))


@with_runtime
async def test_a_backlog_behind_a_live_reading_is_all_kept_and_learned(runtime):
    values, times = noise(10_801, 20), seconds_before(NOW, 10_801)
    await runtime.write(values[-1:], times[-1:])
    assert await write_in_parts(runtime, values[:-1], times[:-1], 500) == {"accepted": 10_800}
    assert (await runtime.summary()).value == values[-1]
    await runtime.settle()
    summary = await runtime.summary()
    assert (summary.count, summary.late, summary.history.first) == (10_801, 0, times[0])
    assert_learned(await runtime.stream(), values, times)


@with_runtime
async def test_late_readings_are_never_now_and_raise_no_live_event(runtime):
    await runtime.write(noise(600, 60), seconds_before(NOW, 600))
    await runtime.write(noise(600, 20), seconds_before(NOW - 600, 600))
    for _ in range(2):
        stream = await runtime.stream()
        now = (
            stream.progress.last_value,
            stream.model.current().ppf(0.5),
            stream.model.forecast().mean(),
        )
        assert now == pytest.approx((60, 60, 60), abs=3)
        await runtime.settle()
    events = (await runtime.stream()).learner.events
    assert events
    assert not any(event.live for event in events)
    assert not runtime.local.state.feed.items


@pytest.mark.parametrize("keyed", [False, True])
@with_runtime
async def test_a_fast_clocks_readings_are_known_again_in_other_chunks(runtime, keyed):
    values, times = noise(3000), seconds_before(NOW + 7200, 3000, step=5)
    await write_in_parts(runtime, values, times, 500, keyed)
    runtime.seconds += 3600
    assert await write_in_parts(runtime, values, times, 333, keyed) == {"duplicate": 3000}


@with_runtime
async def test_one_reading_from_a_fast_clock_makes_no_other_late(runtime):
    values, times = noise(300), seconds_before(NOW, 300)
    await runtime.write(values[:100], times[:100])
    await runtime.write([99], [NOW + 7200])
    await write_in_parts(runtime, values[101:], times[101:], 1)
    summary = await runtime.summary()
    assert (summary.value, summary.late, summary.count) == (values[-1], 0, 300)
    await runtime.write(values[100:101], times[100:101])
    await runtime.settle()
    assert_learned(await runtime.stream(), values, times)


@pytest.mark.parametrize("back", [NOW - 100, 3600])
@with_runtime
async def test_a_clock_that_moves_back_is_followed_and_trimmed_last(runtime, back):
    await runtime.submit(Declare("s", {"keep": 6000}))
    await runtime.write(noise(5000, 20), seconds_before(NOW, 5000))
    await runtime.archive()
    values, outcomes = noise(2000, 60), Counter()
    for part in np.split(values, 200):
        runtime.seconds += 10
        outcomes += await runtime.write(part, seconds_before(runtime.now() - back, 10))
    await runtime.settle()
    summary = await runtime.summary()
    assert (outcomes, summary.value) == ({"accepted": 2000}, values[-1])
    assert summary.clock_lag == pytest.approx(back, abs=2)
    assert (await runtime.stream()).model.current().ppf(0.5) == pytest.approx(60, abs=1)
    assert (await runtime.history(Span(last=2000))).values.tolist() == values.tolist()
    assert len((await runtime.history()).values) == 6000
    (moved,) = [
        e for e in (await ReadEvents("s").answer(runtime.source)).events if e.kind == "clock"
    ]
    assert moved.message.startswith("The sensor's clock moved back by")
    assert moved.before - moved.after == pytest.approx(back, abs=20)


@with_runtime
async def test_after_a_step_back_equal_readings_are_new_but_an_old_resend_is_not(runtime):
    before = seconds_before(NOW, 4000)
    await runtime.write(np.ones(4000), before)
    for second in range(200):
        runtime.seconds += 1
        outcome = await runtime.write([1], [runtime.now() - 3600])
        assert outcome == {"accepted" if second >= 60 else "duplicate": 1}
    assert await runtime.write(np.ones(100), before[-100:]) == {"duplicate": 100}


@pytest.mark.parametrize("speed", [1.5, 30])
@with_runtime
async def test_a_slow_backlog_is_no_move_of_the_clock(runtime, speed):
    await runtime.write([60], [NOW])
    for second in range(300):
        runtime.seconds += 1
        await runtime.write([20], [NOW - 1e5 + speed * second])
    assert (await runtime.summary()).value == 60


@with_runtime
async def test_keyed_readings_that_share_a_second_are_all_kept_in_order(runtime):
    flags = (np.random.default_rng(0).random(2000) < 0.065).astype(float)
    times = NOW - 300 + np.arange(2000) // 10
    assert await write_in_parts(runtime, flags, times, 1, keyed=True) == {"accepted": 2000}
    assert (await runtime.history()).values.tolist() == flags.tolist()
    assert_learned(await runtime.stream(), flags, times)
    assert await runtime.write(flags[:50], times[:50], "resent") == {"duplicate": 50}


@pytest.mark.parametrize("keep", [3, 2000])
@with_runtime
async def test_only_what_is_older_than_a_full_history_is_stale(runtime, keep):
    await runtime.submit(Declare("s", {"keep": keep}))
    times = seconds_before(NOW, 2 * keep, step=10)
    await runtime.write(np.ones(keep - 1), times[-keep + 1 :])
    assert await runtime.write([1], times[:1]) == {"accepted": 1}
    await runtime.write(np.ones(keep), times[1 : keep + 1])
    await runtime.archive()
    late = [times[-keep] - 1, times[-keep] + 1, times[-1]]
    assert await runtime.write([1, 1, 1], late) == {"stale": 1, "accepted": 1, "duplicate": 1}
    assert (await runtime.history()).times.tolist() == [late[1], *times[-keep + 1 :]]


@with_runtime
async def test_relearning_never_makes_a_model_know_less_or_learn_what_was_frozen(runtime):
    values, times = noise(3000), seconds_before(NOW, 3000)
    for name, declared in ("short", {"keep": 1500}), ("frozen", {}):
        await runtime.submit(Declare(name, declared))
        await runtime.write(values[:2000], times[:2000], name=name)
    await runtime.submit(Declare("frozen", {"frozen": True}))
    await runtime.write(values[2000:] + 50, times[2000:], name="frozen")
    await runtime.submit(Declare("frozen", {"frozen": False}))
    for name in "short", "frozen":
        await runtime.write([0.5], [times[1900] + 0.5], name=name)
        await runtime.settle()
        assert (await runtime.stream(name)).model.count == 2000


@with_runtime
async def test_any_span_is_what_a_filter_of_all_readings_gives(runtime):
    rng = np.random.default_rng(0)
    await runtime.submit(Declare("s", {"keep": 90_000}))
    times, values = seconds_before(NOW, 91_000), noise(91_000)
    for block in rng.permutation(70):
        await runtime.write(values[1300 * block :][:1300], times[1300 * block :][:1300])
        await runtime.archive() if rng.random() < 0.8 else None
    assert 3 < len((await runtime.stream()).history.manifest) < 25
    times = times[-90_000:]
    for start, length, first in rng.integers(1, 95_000, (30, 3)).tolist():
        span = Span(NOW - start, NOW - start + length, first // 10 if first % 2 else None)
        wanted = times[(times >= span.start) & (times <= span.end)][: span.first]
        assert (await runtime.history(span)).times.tolist() == wanted.tolist()
        assert (await runtime.history(Span(last=first))).times.tolist() == times[-first:].tolist()


@with_runtime
async def test_old_events_leave_memory_and_are_found_by_their_span(runtime):
    await runtime.submit(Declare("s", {"false_events": 1000.0}))
    values, times = np.random.default_rng(0).normal(size=100_000), seconds_before(NOW, 100_000)
    await write_in_parts(runtime, values, times, 5000)
    _, expected = densio.Monitor(densio.Adaptive(), 1000).update(values, times)
    assert len((await runtime.stream()).learner.events) < 150 < len(expected)
    found = await ReadEvents("s", Span(times[0], times[50_000])).answer(runtime.source)
    assert [e.index for e in found.events] == [e.index for e in expected if e.index <= 50_000]


@with_runtime
async def test_the_budget_trims_the_longest_histories_first(runtime):
    for name, size in ("long", 300_000), ("short", 20_000):
        values = np.random.default_rng(0).normal(size=size)
        await runtime.submit(Write(name, Batch(values, seconds_before(NOW, size))))
    await runtime.archive()
    await runtime.archiver.keep_to_budget(10**6, lambda: HistorySizes().answer(runtime.source))
    await runtime.archive()
    long, short = await runtime.summary("long"), await runtime.summary("short")
    assert (short.history.readings, long.history.last) == (20_000, NOW - 1)
    assert 0.7e6 < long.history.bytes + short.history.bytes <= 1e6
    stored = await runtime.storage.get_blobs(await runtime.storage.list_blobs())
    assert sum(map(len, stored)) == long.history.bytes + short.history.bytes
    for budget, outcome in (10**6, "stale"), (2 * 10**6, "accepted"):
        await runtime.archiver.keep_to_budget(budget, lambda: HistorySizes().answer(runtime.source))
        assert await runtime.write([0], [NOW - 290_000], name="long") == {outcome: 1}


@given(st.lists(st.integers(0, 100), min_size=1), st.integers(0, 500))
def test_the_fair_limit_fills_the_budget(sizes, budget):
    limit = fair_limit(sizes, budget)
    assert np.minimum(sizes, limit).sum() == pytest.approx(min(budget, sum(sizes)))


@with_runtime
async def test_no_chunk_outlives_its_stream_or_a_crash(runtime):
    for name in "deleted", "reset", "shortened", "kept":
        await runtime.write(noise(2000), name=name)
    await runtime.archive()
    await runtime.chunks.put({("crashed", 1): b"never logged"})
    await runtime.committer.submit(
        [Delete("deleted"), Reset("reset"), Declare("shortened", {"keep": 9})]
    )
    await runtime.archive()
    for blobs in 2, 1, 1:
        await runtime.chunks.sweep()
        assert len(await runtime.storage.list_blobs()) == blobs
    assert len((await runtime.history(name="kept")).values) == 2000
    assert (await runtime.history(name="shortened")).values.tolist() == noise(2000)[-9:].tolist()


@with_runtime
async def test_a_damaged_chunk_is_named_and_stops_no_write(runtime, caplog):
    times = seconds_before(NOW, 2000)
    await runtime.write(noise(2000), times)
    await runtime.archive()
    (name,) = await runtime.storage.list_blobs()
    (data,) = await runtime.storage.get_blobs([name])
    await runtime.storage.delete_blobs([name])
    await runtime.storage.put_blobs({name: data[:-1] + bytes([data[-1] ^ 1])})
    with pytest.raises(Problem, match="history of 's' is damaged"):
        await runtime.history()
    assert await runtime.write([5], [times[5] + 0.5]) == {"accepted": 1}
    assert "damaged" in caplog.text
    assert await runtime.write([6], [NOW]) == {"accepted": 1}
    assert (await runtime.history(Span(NOW, math.inf))).values.tolist() == [6]
