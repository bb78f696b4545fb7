"""From readings to commands: the step that every door shares.

Each `write_*` queues its commands before it returns, so writes keep the order of the calls, and
gives back a function that waits for the reply. The exception is a write of more than ROWS_AT_ONCE
rows, which that function queues in turns.
"""

import asyncio
import struct
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, compress, repeat
from math import nan
from operator import not_
from typing import NamedTuple

from pydantic import Field

from densio_service.api.receipts import Part, all_rejected, merged, reply_to
from densio_service.core.commands import Point, Write, encode
from densio_service.core.idempotency import seal
from densio_service.core.outcomes import Receipt, Result, Tally, plain_counts
from densio_service.core.stream import LARGE_BATCH, Stream
from densio_service.errors import Problem, Unchanged, unknown_outcome
from densio_service.formats.cells import Precision
from densio_service.options import Options
from densio_service.readings import (
    Batch,
    Rows,
    Share,
    check_length,
    checked_name,
    is_name,
    to_shares,
)
from densio_service.runtime.streams import LocalStreams
from densio_service.schema.writes import WriteReply

PendingReply = Callable[[], Awaitable[WriteReply]]

ROWS_AT_ONCE = 20_000

READINGS_A_TURN, READINGS_LIKE_A_COMMAND = 5000, 50
"""A turn of so many readings takes a few milliseconds. A command adds the cost of so many more."""

DOUBLE = struct.Struct("d")


class WriteOptions(Options):
    precision: Precision = Field("s", description="The unit of Unix times.")
    scores: bool = Field(False, description="Add each reading's `tail` to the reply.")


class BatchOptions(WriteOptions):
    timed: bool = Field(False, description="Float64 bytes come in pairs: time, then value.")


class Plan(NamedTuple):
    """A write to many streams, as one command for each."""

    commands: Sequence[Point | Write]
    positions: Iterable[list[int]]
    """For each command, where its readings stood in the write."""
    misnamed: Sequence[Part] = ()
    """The rejections of readings whose stream has no valid name."""
    scores_wanted: int | None = None
    """The number of readings, if their scores were asked for."""
    seal: bytes = b""

    def reply(self, results: list[Result]) -> WriteReply:
        if not self.misnamed and self.scores_wanted is None and (counts := plain_counts(results)):
            return reply_to(Receipt(Tally(accepted=len(counts)), sum(counts), {}))
        parts = chain(zip(results, self.positions, strict=True), self.misnamed)
        return merged(parts, self.scores_wanted)


def point_for(name: str, value: float, time: float | None, key: str | None) -> Point:
    """The command for one number. It is sealed as a `Batch` would be, so any door knows a retry."""
    if key is None:
        return Point(name, value, nan if time is None else time)
    as_batch = encode((DOUBLE.pack(value), None if time is None else DOUBLE.pack(time), {}))
    return Point(name, value, nan if time is None else time, seal(key, as_batch))


def write_one(
    streams: LocalStreams, name: str, batch: Batch, key: str | None, scores: bool
) -> PendingReply:
    command = _command(name, batch, _seal(key, batch), scores)
    pending = streams.submit([command])

    async def reply() -> WriteReply:
        (result,) = await pending
        if len(batch.values) > LARGE_BATCH:
            await streams.until_learned(name)
        return reply_to(result)

    return reply


def write_many(
    streams: LocalStreams, shares: list[Share], key: str | None, scores: bool, history: bool = False
) -> PendingReply:
    """A misnamed stream's readings are rejected. A reused key fails the whole write."""
    return _write_at_once(streams, _plan(shares, _seal(key, shares), scores, history))


def write_rows(streams: LocalStreams, rows: Rows, key: str | None, scores: bool) -> PendingReply:
    """Like `write_many`, for readings that are not yet gathered by stream."""
    check_length(len(rows.streams))
    if len(rows.streams) > ROWS_AT_ONCE:
        return partial(_write_in_turns, streams, rows, key, scores)
    return _write_at_once(streams, _plan_rows(rows, streams.held.awake, _seal(key, rows), scores))


def _seal(key: str | None, readings: object) -> bytes:
    return b"" if key is None else seal(key, encode(readings))


def _command(
    name: str, batch: Batch, sealed: bytes, scores: bool, history: bool = False
) -> Point | Write:
    """A `Point` if that will do, since it is cheaper."""
    if len(batch.values) != 1 or batch.labels or scores or history:
        return Write(name, batch, sealed, scores, history)
    time = nan if batch.times is None else batch.times.item()
    return Point(name, batch.values.item(), time, sealed)


def _plan(shares: list[Share], sealed: bytes, scores: bool, history: bool = False) -> Plan:
    commands, places, misnamed = list[Point | Write](), [], list[Part]()
    for name, batch, positions in shares:
        try:
            checked_name(name)
        except Problem as refusal:
            misnamed.append((all_rejected(len(positions), refusal), positions))
            continue
        places.append(positions)
        commands.append(_command(name, batch, sealed, scores, history))
    readings = sum(len(share.positions) for share in shares)
    return Plan(commands, places, misnamed, readings if scores else None, sealed)


def _plan_rows(rows: Rows, known: dict[str, Stream], sealed: bytes, scores: bool) -> Plan:
    """Like `_plan`, but quicker for the usual rows: numbers, each for a different stream."""
    names, everything = set(rows.streams), range(len(rows.streams))
    if scores or not all(map(is_name, names.difference(known))):
        return _plan(to_shares(rows, everything), sealed, scores)
    points: list[Point] = list(map(Point, *rows, repeat(sealed)))  # type: ignore[arg-type]
    if len(names) < len(points) or {*map(type, rows.values)} != {float}:
        return _gathered(rows, points, sealed)
    return Plan(points, ([position] for position in everything), seal=sealed)


def _gathered(rows: Rows, points: list[Point], sealed: bytes) -> Plan:
    """One command for each stream, in the order first named. A lone number keeps its point."""
    sizes, everything = Counter(rows.streams), range(len(points))
    is_alone = [
        sizes[name] == 1 and type(value) is float
        for name, value in zip(rows.streams, rows.values, strict=True)
    ]
    by_name: dict[str, tuple[Point | Write, list[int]]] = {
        rows.streams[at]: (points[at], [at]) for at in compress(everything, is_alone)
    }
    for share in to_shares(rows, compress(everything, map(not_, is_alone))):
        by_name[share.stream] = Write(share.stream, share.batch, sealed), share.positions
    ordered = [by_name[name] for name in sizes]
    return Plan([command for command, _ in ordered], [at for _, at in ordered], seal=sealed)


def _write_at_once(streams: LocalStreams, plan: Plan) -> PendingReply:
    _refuse_reused_key(streams, plan)
    pending = streams.submit(plan.commands)

    async def reply() -> WriteReply:
        results = await pending
        await _until_learned(streams, plan.commands)
        return plan.reply(results)

    return reply


async def _write_in_turns(
    streams: LocalStreams, rows: Rows, key: str | None, scores: bool
) -> WriteReply:
    """Commit a few streams at a time, so that other writes need not wait for all of them."""
    shares = await asyncio.to_thread(to_shares, rows, range(len(rows.streams)))
    sealed = await asyncio.to_thread(_seal, key, rows)
    plan = await asyncio.to_thread(_plan, shares, sealed, scores)
    _refuse_reused_key(streams, plan)
    results: list[Result] = []
    for turn in _turns(plan.commands):
        try:
            results += await streams.submit(turn)
        except Unchanged as failure:
            raise (unknown_outcome(failure.cause) if results else failure) from None
        await _until_learned(streams, turn)
    return plan.reply(results)


def _turns(commands: Sequence[Point | Write]) -> Iterator[Sequence[Point | Write]]:
    start = weight = 0
    for end, command in enumerate(commands, start=1):
        weight += READINGS_LIKE_A_COMMAND
        if type(command) is Write:
            weight += len(command.batch.values)
        if weight >= READINGS_A_TURN or end == len(commands):
            yield commands[start:end]
            start, weight = end, 0


def _refuse_reused_key(streams: LocalStreams, plan: Plan) -> None:
    """Raise a Problem if one of the streams has seen the key with other readings.

    That stream would refuse its own share anyway, but the others would take theirs.
    """
    for command in plan.commands if plan.seal else ():
        if stream := streams.held.get(command.stream):
            stream.seals.holds(plan.seal)


async def _until_learned(streams: LocalStreams, commands: Sequence[Point | Write]) -> None:
    """Hold back the reply until the large batches among these commands have been learned.

    Only then do they have their scores. And if the sender's next batch came any sooner, the stream
    would have to learn all the remaining lots at once, which holds up other requests.
    """
    for command in commands:
        if type(command) is Write and len(command.batch.values) > LARGE_BATCH:
            await streams.until_learned(command.stream)
