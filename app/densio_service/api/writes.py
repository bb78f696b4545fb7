"""From readings to commands: the step that every way of writing shares.

`write_one` and `write_rows` queue their commands before they return, so writes keep the order of
the calls, and give back a function that waits for the reply. The exception is a write of more rows
than MAX_ROWS_AT_ONCE, which that function commits in slices.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import chain
from math import nan
from typing import NamedTuple

import numpy as np
from pydantic import Field

from densio_service.api.receipts import Part, all_rejected, merged, reply_to
from densio_service.core.commands import Point, Write
from densio_service.core.idempotency import digest_of
from densio_service.core.learner import CHUNK_READINGS
from densio_service.core.outcomes import Receipt, Result, Tally, plain_counts
from densio_service.errors import Unchanged, unknown_outcome
from densio_service.formats.cells import Precision
from densio_service.options import Options
from densio_service.readings import (
    Batch,
    Rows,
    StreamBatch,
    bad_name,
    batch_of,
    check_length,
    is_name,
)
from densio_service.runtime.streams import Streams
from densio_service.schema.writes import WriteReply

PendingReply = Callable[[], Awaitable[WriteReply]]

MAX_ROWS_AT_ONCE = 20_000

READINGS_PER_SLICE = 5000
"""Committed before other writes get their turn, which takes a few milliseconds."""

READINGS_PER_POINT, READINGS_PER_WRITE = 50, 250
"""What a command costs beside its readings."""

STORED_PER_LEARNED = 16
"""A commit learns only the first chunk of a write. Storing the rest is this many times as quick."""


class WriteOptions(Options):
    precision: Precision = Field("s", description="The unit of Unix times.")
    scores: bool = Field(False, description="Add each reading's `tail` to the reply.")


class BatchOptions(WriteOptions):
    timed: bool = Field(False, description="Float64 bytes come in pairs: time, then value.")


class Key(NamedTuple):
    """An idempotency key."""

    text: str | None
    is_reusable: bool = False
    """Whether it may come again with other readings, as a socket's ids do after a reconnect."""


def write_one(streams: Streams, name: str, batch: Batch, key: Key, scores: bool) -> PendingReply:
    digest = digest_of(key.text, batch)
    if len(batch.values) == 1 and not (batch.labels or scores):
        time = nan if batch.times is None else batch.times.item()
        pending = streams.submit([Point(name, batch.values.item(), time, digest, key.is_reusable)])
    else:
        pending = streams.submit([Write(name, batch, digest, scores, False, key.is_reusable)])

    async def reply() -> WriteReply:
        (result,) = await pending
        return reply_to(result)

    return reply


async def write_many(
    streams: Streams, batches: list[StreamBatch], key: Key, scores: bool, backfill: bool
) -> WriteReply:
    """Part of a table. A reused key fails it as a whole.

    No new key vouches for a table's readings, since a file may be sent again under any.
    """
    digest = digest_of(key.text, batches)
    commands = [
        Write(name, batch, digest, scores, backfill, is_continuation=True)
        for name, batch, _ in batches
    ]
    plan = _Plan(commands, [batch.positions for batch in batches], scores)
    return await plan.commit_in_slices(streams)


def write_rows(streams: Streams, rows: Rows, key: Key, scores: bool) -> PendingReply:
    """A misnamed stream's readings are rejected. A reused key fails the whole write."""

    async def in_slices() -> WriteReply:
        plan = await asyncio.to_thread(_plan_rows, rows, key, scores)
        return await plan.commit_in_slices(streams)

    check_length(len(rows.streams))
    if len(rows.streams) > MAX_ROWS_AT_ONCE:
        return in_slices
    return _plan_rows(rows, key, scores).submit(streams)


class _Plan:
    """A write to many streams, as one command for each, and where its readings stood."""

    def __init__(
        self, commands: Sequence[Point | Write], positions: list[list[int]], scores: bool
    ) -> None:
        self.commands, self._positions = list[Point | Write](), list[list[int]]()
        self._misnamed: list[Part] = []
        self._scored_readings = sum(map(len, positions)) if scores else None
        for command, own in zip(commands, positions, strict=True):
            if is_name(command.stream):
                self.commands.append(command)
                self._positions.append(own)
            else:
                self._misnamed.append((all_rejected(len(own), bad_name(command.stream)), own))

    def check_key(self, streams: Streams) -> None:
        """A stream that has seen the key would refuse its part, but others would take theirs."""
        if (
            self.commands
            and (digest := self.commands[0].digest)
            and not self.commands[0].is_key_reusable
        ):
            streams.require_unused_key((command.stream for command in self.commands), digest)

    def submit(self, streams: Streams) -> PendingReply:
        self.check_key(streams)
        pending = streams.submit(self.commands)

        async def reply() -> WriteReply:
            return self.reply(await pending)

        return reply

    async def commit_in_slices(self, streams: Streams) -> WriteReply:
        """A few streams at a time, so that other writes need not wait for all of them."""
        self.check_key(streams)
        results: list[Result] = []
        for commands in _slices(self.commands):
            try:
                results += await streams.submit(commands)
            except Unchanged as failure:
                raise (unknown_outcome(failure.cause) if results else failure) from None
        return self.reply(results)

    def reply(self, results: list[Result]) -> WriteReply:
        if not self._misnamed and (counts := plain_counts(results)):
            return reply_to(Receipt(Tally(accepted=len(counts)), sum(counts), {}))
        parts = chain(zip(results, self._positions, strict=True), self._misnamed)
        return merged(parts, self._scored_readings)


def _plan_rows(rows: Rows, key: Key, scores: bool) -> _Plan:
    positions_of: dict[str, list[int]] = defaultdict(list)
    for position, name in enumerate(rows.streams):
        positions_of[name].append(position)
    digest, commands = digest_of(key.text, rows), list[Point | Write]()
    _, values, times = rows
    for name, own in positions_of.items():
        if len(own) == 1 and isinstance(value := values[own[0]], float) and not scores:
            commands.append(Point(name, value, times[own[0]], digest, key.is_reusable))
        else:
            batch = batch_of([values[at] for at in own], np.array([times[at] for at in own]))
            commands.append(Write(name, batch, digest, scores, False, key.is_reusable))
    return _Plan(commands, list(positions_of.values()), scores)


def _slices(commands: Sequence[Point | Write]) -> Iterator[Sequence[Point | Write]]:
    start = cost = 0
    for end, command in enumerate(commands, start=1):
        if isinstance(command, Point):
            cost += READINGS_PER_POINT
        else:
            length = len(command.batch.values)
            cost += READINGS_PER_WRITE + min(length, CHUNK_READINGS) + length // STORED_PER_LEARNED
        if cost >= READINGS_PER_SLICE or end == len(commands):
            yield commands[start:end]
            start, cost = end, 0
