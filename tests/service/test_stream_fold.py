"""A stream against its rules written out plainly, with restarts anywhere."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import densio
from densio_service.core.codec import encode
from densio_service.core.commands import Context, Point, Write
from densio_service.core.learner import CHUNK_READINGS
from densio_service.core.outcomes import Tally
from densio_service.core.saving import restored, snapshot_of
from densio_service.core.snapshot import decode_snapshot
from densio_service.core.stream import Stream
from densio_service.readings import Batch, batch_of

KEEP, STATES = 4, [0, 1, 2]
readings = st.tuples(st.sampled_from([*STATES, 9, None]), st.none() | st.integers(90, 125))
batches = st.lists(readings, min_size=1, max_size=1) | st.lists(readings, max_size=7)


class PlainStream:
    def __init__(self):
        self.held, self.learned, self.count, self.newest = [], [], 0, -math.inf

    def write(self, batch, arrival):
        outcomes = [self.judge(*reading) for reading in batch]
        new = [r for r, o in zip(batch, outcomes, strict=True) if o in ("accepted", "missing")]
        for value, time in sorted(new, key=lambda reading: reading[1] or arrival):
            self.held.append((value, time or arrival))
            if time is None or time >= self.newest:
                self.learned.append((value, time))
                self.newest = time or self.newest
        self.held = sorted(self.held, key=lambda held: held[1])[-KEEP:]
        self.count += outcomes.count("accepted")
        return Tally(**Counter(outcomes))

    def judge(self, value, time):
        if value not in (*STATES, None):
            return "rejected"
        if (value, time) in self.held:
            return "duplicate"
        if time and len(self.held) == KEEP and time < min(self.held[0][1], self.newest):
            return "stale"
        return "missing" if value is None else "accepted"


@settings(max_examples=300)
@given(st.lists(st.tuples(batches, st.booleans()), max_size=16))
def test_screening_follows_the_rules(writes):
    stream, plain = Stream({"states": STATES, "keep": KEEP}, {}, at(0)), PlainStream()
    for arrival, (batch, restart) in enumerate(writes, start=105):
        values, times = np.array(batch, dtype=float).reshape(-1, 2).T.copy()
        if len(batch) == 1:
            result = stream.write_point(Point("s", values.item(), times.item()), at(arrival + 0.5))
        else:
            result = stream.write(Write("s", Batch(values, times)), at(arrival + 0.5))
        tally = Tally(accepted=1) if isinstance(result, int) else result.tally
        assert tally == plain.write(batch, arrival + 0.5)
        assert stream.count == plain.count
        if restart:
            stream = restarted(stream)
    stream.flush()
    model = densio.Markov(STATES)
    model.update(*np.array(plain.learned, float).reshape(-1, 2).T)
    assert stream.history.unarchived().sorted().times.tolist() == [time for _, time in plain.held]
    np.testing.assert_equal(stream.model.arrays(), model.arrays())


def at(arrival):
    return Context(sequence=1, arrival=float(arrival), false_events=1.0)


def restarted(stream):
    return restored(decode_snapshot(encode(snapshot_of(stream))))


@pytest.mark.parametrize("has_labels", [False, True])
def test_when_readings_are_learned_changes_no_bit(has_labels):
    values = np.random.default_rng(0).normal(size=8 * CHUNK_READINGS + 5)
    values[[CHUNK_READINGS, 2 * CHUNK_READINGS + 1, -1]] = 99, np.nan, 77
    cells = [f"{x:.0f}x" if has_labels and x == x else x for x in values.tolist()]
    batch = batch_of(cells, np.random.default_rng(1).permutation(len(values)) - 1e4)

    def outcome(is_eager):
        stream, results = Stream({}, {}, at(0)), []
        for arrival, command in enumerate(
            [
                Write("s", batch, scores=True),
                Point("s", 0.5, math.nan),
                Write("s", batch_of([cells[-1], "new"], None), scores=True),
            ]
        ):
            write = stream.write_point if isinstance(command, Point) else stream.write
            results.append(write(command, at(arrival)))
            if is_eager:
                stream.flush()
        assert stream.learner.is_behind != is_eager
        return encode(snapshot_of(stream)), encode(results), stream.learner.events

    assert outcome(is_eager=False) == outcome(is_eager=True)
    assert outcome(is_eager=True)[2]


def fed(*writes):
    stream = Stream({}, {}, at(0))
    for cells in writes:
        stream.write(Write("s", batch_of(cells, None)), at(1))
        stream = restarted(stream)
    assert sum(stream.totals) == sum(map(len, writes))
    return "labels" if stream.takes_labels else "numbers", stream.count


@pytest.mark.parametrize("length", [1, 31, 32, 5000])
@pytest.mark.parametrize("messages", [["ERR"], ["BOOT", "ERR"]])
def test_a_run_of_numbers_displaces_a_boot_message_of_any_length(length, messages):
    boot = [[message] * length for message in messages]
    assert fed(*boot, *[[21.5], [math.nan]] * 10) == ("numbers", 10 - len(messages))
    assert fed(*boot, [21.5] * 10) == ("numbers", 10)


def test_numbers_displace_alternating_boot_messages_once_they_outnumber_them():
    assert fed(["CONNECTING", "ERR"] * 20, *[[21.5]] * 50) == ("numbers", 10)


@pytest.mark.parametrize(
    ("writes", "kind", "count"),
    [
        ([["ERR"] * 50 + [21.5, 21.6]], "numbers", 2),
        ([["ok"], [404.0], ["ok"]], "labels", 2),
        ([["ok"] * 10, *[["ok", 404.0, "ok"]] * 5], "labels", 20),
        ([["ok"] * 10, ["ok", 404.0, "ok", 500.0]], "labels", 12),
        ([["idle", "running"] * 5, [404.0], [404.0], ["idle"]], "labels", 11),
        ([["idle", "running"] * 99, *[list(np.arange(99.0))] * 2], "labels", 198),
        ([[21.5], ["ERR"], [21.6]], "numbers", 2),
        ([[0.0], ["idle", "running"] * 20], "labels", 40),
        ([[0.0], *[["idle"]] * 31, [1.0], ["idle"]], "numbers", 2),
        ([[1.0] * 32, ["ERR"] * 5000], "numbers", 32),
    ],
)
def test_one_stray_value_wipes_nothing_and_an_established_kind_stays(writes, kind, count):
    assert fed(*writes) == (kind, count)
