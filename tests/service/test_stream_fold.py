"""The screening kernels against the rules written out plainly, with restarts anywhere."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import densio
from densio_service.core.commands import (
    Entry,
    Point,
    Write,
    decode_entry,
    decode_snapshot,
    encode,
    encode_entry,
)
from densio_service.core.declaration import Declaration
from densio_service.core.outcomes import Tally
from densio_service.core.stream import LARGE_BATCH, LOT, Stream
from densio_service.readings import Batch, batch_of

KEEP, STATES = 4, [0, 1, 2]
readings = st.tuples(st.sampled_from([*STATES, 9, None]), st.none() | st.integers(90, 125))
batches = st.lists(readings, min_size=1, max_size=1) | st.lists(readings, max_size=7)


class PlainStream:
    def __init__(self):
        self.held, self.horizon, self.learned = [], -math.inf, []

    def write(self, batch, arrival):
        outcomes = [self.judge(*reading) for reading in batch]
        new = [r for r, o in zip(batch, outcomes, strict=True) if o in ("accepted", "missing")]
        for value, time in sorted(new, key=lambda reading: reading[1] or arrival):
            self.learned.append(value)
            self.held.append((value, time, min(time or arrival, arrival)))
            if len(self.held) > KEEP:
                self.horizon = max(self.horizon, self.held.pop(0)[2])
        return Tally(**Counter(outcomes))

    def judge(self, value, time):
        if value not in (*STATES, None):
            return "rejected"
        if time and any((value, time) == held[:2] for held in self.held):
            return "duplicate"
        if time and time <= self.horizon:
            return "stale"
        return "missing" if value is None else "accepted"


@settings(max_examples=300)
@given(st.lists(st.tuples(batches, st.booleans()), max_size=16))
def test_screening_follows_the_rules(writes):
    stream, plain = Stream(Declaration(states=STATES, keep=KEEP), created=0.0), PlainStream()
    for arrival, (batch, restart) in enumerate(writes, start=105):
        values, times = np.array(batch, dtype=float).reshape(-1, 2).T.copy()
        if len(batch) == 1 and stream.defer(Point("s", values[0], times[0]), float(arrival)):
            tally = Tally(accepted=1)
        else:
            tally = stream.write(Write("s", Batch(values, times)), float(arrival)).tally
        assert tally == plain.write(batch, arrival)
        assert stream.count == sum(value is not None for value in plain.learned)
        if restart:
            stream = Stream.restored(decode_snapshot(encode(stream.snapshot())))
    model = densio.Markov(STATES)
    model.update(plain.learned)
    assert stream.recent()[0].tolist() == [time or capped for _, time, capped in plain.held]
    np.testing.assert_equal(stream.model.arrays(), model.arrays())


@pytest.mark.parametrize("has_labels", [False, True])
def test_a_batch_learned_in_lots_gives_the_same_stream_and_scores(has_labels, monkeypatch):
    values = np.random.default_rng(0).normal(size=LARGE_BATCH + 5)
    values[[LOT, 2 * LOT + 1]] = 99, np.nan
    cells = [f"{x:.0f}x" if has_labels and x == x else x for x in values.tolist()]
    batch = batch_of(cells, np.random.default_rng(1).permutation(len(values)) - 1e4)

    def outcome():
        stream = Stream(Declaration(), 0.0)
        stream.use_default(1)
        receipt = stream.write(Write("s", batch, scores=True), 1.0)
        stream.defer(Point("s", 0.5, math.nan), 2.0)
        return stream.has_lots, encode(stream.snapshot()), encode(receipt), stream.incidents.events

    in_lots = outcome()
    monkeypatch.setattr("densio_service.core.stream.LARGE_BATCH", len(values))
    whole = outcome()
    assert (in_lots[0], whole[0]) == (True, False)
    assert in_lots[1:] == whole[1:]
    assert whole[3]


@given(st.lists(st.sampled_from([0.0, -0.0, 0.5, -32768.0, 32767.0, 32768.0, math.inf, math.nan])))
def test_the_log_keeps_every_bit_of_a_batch(odd):
    values = np.concatenate([np.arange(1000.0) % 21, odd])
    logged = encode_entry(Entry(0.0, [Write("s", Batch(values))]))
    assert decode_entry(logged).commands[0].batch.values.tobytes() == values.tobytes()
    assert odd or len(logged) < values.nbytes / 3
