"""One log gives one state: served or replayed, from any snapshots, in any number of shards."""

import asyncio
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from densio_service.core.commands import (
    Alert,
    Declare,
    Delete,
    Entry,
    Point,
    Reset,
    Silence,
    Ticket,
    Write,
    decode_entry,
    encode,
)
from densio_service.core.shards import Shard
from densio_service.core.state import State
from densio_service.errors import Problem
from densio_service.readings import Batch
from densio_service.subscriptions import Hub

NAMES = [*"abcde"]
names = st.sampled_from(NAMES)
batches = st.integers(0, 9).map(lambda seed: Batch(np.random.default_rng(seed).normal(size=300)))
commands = st.one_of(
    st.builds(Write, names, batches),
    st.builds(Write, names, batches),
    st.builds(Point, names, st.sampled_from([0.0, 1.0, 99.0]), st.just(math.nan)),
    st.builds(Declare, names, st.sampled_from([{"keep": 5}, {"frozen": True}, {"edges": [0.0]}])),
    st.builds(Silence, names, st.integers(1, 20).map(float)),
    st.builds(Reset, names) | st.builds(Delete, names),
)


def blank(number=0, of=1):
    return State(Shard(number, of), Hub(1))


def content(*states):
    held = {name: state.streams[name] for state in states for name in list(state.streams)}
    journals = {encode(state.journal.pages()) for state in states}
    return journals, {name: encode(stream.snapshot()) for name, stream in held.items()}


@settings(max_examples=150)
@given(st.lists(st.lists(commands, max_size=4), min_size=1, max_size=20), st.data())
def test_any_way_through_a_log_ends_in_the_same_state(entries, data):
    served, log, snapshots = blank(), [], {}
    places = st.integers(1, len(entries))
    cut_at = data.draw(places)
    saved_at = {name: max(cut_at, data.draw(places)) for name in NAMES}
    for sequence, some in enumerate(entries, 1):
        untold = [Alert(n, e) for n in served.streams for e in served.streams[n].incidents.untold]
        log.append(encode(Entry(float(sequence), some, 1.0 + 99 * (sequence % 2), untold)))
        served.apply(decode_entry(log[-1]), sequence)
        if sequence == cut_at:
            cut = served.cut()
        for name in (name for name in NAMES if saved_at[name] == sequence and name in cut.names):
            snapshots[name] = asyncio.run(cut.snapshot(name))
    replayed, restored, shards = blank(), blank(), [blank(n, 3) for n in range(3)]
    restored.begin(cut.sequence, cut.global_state)
    for name in filter(snapshots.get, snapshots):
        restored.restore(name, *snapshots[name])
    for sequence, entry in enumerate(log, 1):
        for state in replayed, *shards, *[restored] * (sequence > cut_at):
            state.replay(sequence, entry)
    assert content(replayed) == content(restored) == content(*shards) == content(served)


def test_a_ticket_is_applied_once_and_not_after_a_later_one():
    def entry(number):
        return Entry(1.0, [Write("s", Batch(np.ones(2)))], tickets=[Ticket("replica", number, 1)])

    state = blank()
    first = state.apply(entry(0), 1)
    assert state.apply(entry(0), 2) == first
    assert state.apply(entry(2), 3)[0].count == 4
    cut, cold = state.cut(), blank()
    cold.begin(cut.sequence, cut.global_state)
    cold.restore("s", *asyncio.run(cut.snapshot("s")))
    for each in state, cold:
        assert each.apply(entry(1), 4)[0].status == 503
        each.apply(entry(2), 5)
        assert each.streams["s"].count == 4


def test_a_snapshot_that_cannot_be_loaded_is_named_and_never_replaced():
    state = blank()
    state.restore("boiler", 0, b"\x80")
    (refusal,) = state.apply(Entry(1.0, [Point("boiler", 1.0, math.nan)]), 1)
    assert "'boiler' cannot be loaded" in refusal.detail
    with pytest.raises(Problem):
        asyncio.run(state.cut().snapshot("boiler"))
    state.apply(Entry(2.0, [Delete("boiler")]), 2)
    assert not len(state.streams)
