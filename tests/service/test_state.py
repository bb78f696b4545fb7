"""One log gives one state: served or replayed, from any snapshots, in any number of shards."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from densio_service.core.codec import encode
from densio_service.core.commands import (
    Alert,
    BatchId,
    Declare,
    Delete,
    Entry,
    Point,
    Reset,
    Silence,
    Write,
    decode_entry,
)
from densio_service.core.saving import snapshot_of
from densio_service.core.shards import Shard
from densio_service.core.state import State
from densio_service.errors import Problem
from densio_service.readings import Batch, batch_of
from densio_service.schema.incidents import Window
from densio_service.storage.protocol import FORMAT

NAMES = [*"abcde"]
LARGE = Batch(np.random.default_rng(0).standard_t(2, 2500))
names = st.sampled_from(NAMES)
batches = st.integers(0, 9).map(lambda seed: Batch(np.random.default_rng(seed).normal(size=300)))
defaults = st.tuples(
    st.sampled_from(["", "a"]), st.sampled_from([None, {"keep": 9}, {"model": "markov"}])
)
windows = st.tuples(st.just("w"), st.sampled_from([None, Window("w", "a", 3.0, 9.0)]))
commands = st.one_of(
    st.builds(Write, names, batches),
    st.builds(Write, names, batches),
    st.builds(Write, names, st.sampled_from([batch_of(["on", "off"], None), LARGE])),
    st.builds(Point, names, st.sampled_from([0.0, 1.0, 99.0]), st.just(math.nan)),
    st.builds(
        Declare,
        names,
        st.sampled_from(
            [
                {"keep": 5},
                {"frozen": True},
                {"limits": [None, 3.0]},
                {"model": "markov", "edges": [0.0]},
            ]
        ),
    ),
    st.builds(Silence, names, st.integers(1, 20).map(float)),
    st.builds(Reset, names) | st.builds(Delete, names),
)


def entry_of(commands, arrival=1.0, false_events=1.0, alerts=(), batches=()):
    return Entry(arrival, commands, false_events, list(alerts), list(batches), Shard(), FORMAT)


def stored(state, name):
    stream = state.streams.get(name)
    return stream and (stream.sequence, encode(snapshot_of(stream)))


def content(*states):
    snapshots = {n: snapshot_of(s.streams[n]) for s in states for n in list(s.streams.names)}
    return {state.global_state() for state in states}, snapshots


def unpublished(state):
    for name in list(state.streams.names):
        state.streams[name].flush()
        yield from (Alert(name, event) for event in state.streams[name].learner.outbox)


@settings(max_examples=100)
@given(st.lists(st.lists(commands, max_size=4), min_size=1, max_size=20), st.data())
def test_any_way_through_a_log_ends_in_the_same_state(entries, data):
    served, log, snapshots = State(Shard()), [], {}
    places = st.integers(1, len(entries))
    checkpoint = data.draw(places)
    saved_at = {name: max(checkpoint, data.draw(places)) for name in NAMES}
    for sequence, some in enumerate(entries, 1):
        false_events = 1.0 + 99 * (sequence % 2)
        entry = entry_of(some, float(sequence), false_events, unpublished(served))
        entry.defaults = data.draw(st.lists(defaults, max_size=1))
        entry.windows = data.draw(st.lists(windows, max_size=1))
        log.append(encode(entry))
        served.apply(decode_entry(log[-1]), sequence)
        if sequence == checkpoint:
            global_state, saved = served.global_state(), list(served.streams.names)
        for name in (name for name in NAMES if saved_at[name] == sequence and name in saved):
            snapshots[name] = stored(served, name)
    replayed, restored = State(Shard()), State(Shard())
    shards = [State(Shard(number, 3)) for number in range(3)]
    restored.begin(checkpoint, global_state)
    for name in filter(snapshots.get, snapshots):
        restored.restore(name, *snapshots[name])
    for sequence, entry in enumerate(log, 1):
        for state in replayed, *shards, *[restored] * (sequence > checkpoint):
            state.replay(sequence, entry)
    assert content(replayed) == content(restored) == content(*shards) == content(served)


def test_a_batch_is_applied_once_and_not_after_a_later_one():
    def entry(sequence):
        return entry_of([Write("s", Batch(np.ones(2)))], batches=[BatchId("replica", sequence, 1)])

    state, cold = State(Shard()), State(Shard())
    first = state.apply(entry(0), 1)
    assert state.apply(entry(0), 2) == first
    assert state.apply(entry(2), 3)[0].count == 4
    cold.begin(state.sequence, state.global_state())
    cold.restore("s", *stored(state, "s"))
    for each in state, cold:
        assert each.apply(entry(1), 4)[0].status == 503
        each.apply(entry(2), 5)
        assert each.streams["s"].count == 4


def test_a_snapshot_that_cannot_be_loaded_is_named_and_never_replaced():
    state = State(Shard())
    state.restore("boiler", 0, b"\x80")
    (refusal,) = state.apply(entry_of([Point("boiler", 1.0, math.nan)]), 1)
    assert "'boiler' cannot be loaded" in refusal.detail
    with pytest.raises(Problem):
        stored(state, "boiler")
    state.apply(entry_of([Delete("boiler")]), 2)
    assert not state.streams.names
