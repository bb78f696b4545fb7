"""The screening kernels against the rules written out plainly, with restarts anywhere."""

import math
from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import densio
from densio_service.readings import Batch
from densio_service.streams.declaration import Declaration
from densio_service.streams.outcomes import Tally
from densio_service.streams.records import Point, Write, decode_snapshot, encode
from densio_service.streams.stream import LARGE_BATCH, LOT, Stream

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


def test_a_batch_learned_in_lots_gives_the_same_stream():
    values = np.random.default_rng(0).normal(size=LARGE_BATCH + 5)
    values[[LOT, 2 * LOT + 1]] = 99, np.nan
    whole, in_lots = Stream(Declaration(), 0.0), Stream(Declaration(), 0.0)
    for stream, scores in (whole, True), (in_lots, False):
        stream.use_default(1)
        assert stream.write(Write("s", Batch(values), scores=scores), 1.0).count == len(values) - 1
        assert stream.defer(Point("s", 0.5, math.nan), 2.0)
    assert (in_lots.has_lots, whole.has_lots) == (True, False)
    assert encode(in_lots.snapshot()) == encode(whole.snapshot())
    assert whole.incidents.events
