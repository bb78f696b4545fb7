"""From readings to a reply: the steps that every door shares.

Each function queues its write before it returns, so writes keep the order of the calls, and gives
back a function that waits for the reply.
"""

import struct
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from itertools import compress
from math import nan
from operator import not_
from typing import Any

import numpy as np
from pydantic import Field

from densio_service.errors import Problem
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
from densio_service.streams.keys import seal
from densio_service.streams.local import LocalStreams
from densio_service.streams.outcomes import REASONS_GIVEN, Receipt, Result, Tally, plain_counts
from densio_service.streams.questions import CountReadings
from densio_service.streams.records import Point, Write, encode
from densio_service.streams.stream import LARGE_BATCH

Reply = dict[str, Any]
PendingReply = Callable[[], Awaitable[Reply]]

DOUBLE = struct.Struct("d")
ONE_ACCEPTED: Reply = {"accepted": 1, "duplicate": 0, "missing": 0, "stale": 0, "rejected": 0}


class WriteOptions(Options):
    precision: Precision = Field("s", description="The unit of Unix times.")
    scores: bool = Field(False, description="Add each reading's `tail` to the reply.")


class BatchOptions(WriteOptions):
    timed: bool = Field(False, description="Float64 bytes come in pairs: time, then value.")


def command_for(name: str, value: float, time: float | None, key: str | None) -> Point:
    """For one number without scores. Its seal is that of a `Batch` of it."""
    if key is None:
        return Point(name, value, nan if time is None else time)
    as_batch = encode((DOUBLE.pack(value), None if time is None else DOUBLE.pack(time), {}))
    return Point(name, value, nan if time is None else time, seal(key, as_batch))


def write_one(
    streams: LocalStreams, name: str, batch: Batch, key: str | None, scores: bool
) -> PendingReply:
    command: Point | Write
    if len(batch.values) == 1 and not (batch.labels or scores):
        time = None if batch.times is None else batch.times.item()
        command = command_for(name, batch.values.item(), time, key)
    else:
        command = Write(name, batch, b"" if key is None else seal(key, encode(batch)), scores)
    pending = streams.submit([command])
    if len(batch.values) <= LARGE_BATCH:
        return partial(_reply_for_one, pending)

    async def reply() -> Reply:
        written = await _reply_for_one(pending)
        await until_learned(streams, [name])
        return written

    return reply


async def until_learned(streams: LocalStreams, names: list[str]) -> None:
    """Hold back the sender of a large batch, whose next would force the learning into one go."""
    with suppress(Problem):  # The write stands, whatever has happened since.
        await streams.read_all(CountReadings(names))


def write_many(
    streams: LocalStreams, shares: list[Share], key: str | None, scores: bool, history: bool = False
) -> PendingReply:
    """A misnamed stream's readings are rejected. A reused key fails the whole write."""
    sealed = b"" if key is None else seal(key, encode(shares))
    writes, misnamed = [], {}
    for share in shares:
        try:
            writes.append(Write(checked_name(share.stream), share.batch, sealed, scores, history))
        except Problem as refusal:
            misnamed[share.stream] = _all_rejected(len(share.positions), refusal)
        if sealed and (stream := streams.held.get(share.stream)):
            stream.seals.holds(sealed)
    pending = streams.submit(writes)

    async def reply() -> Reply:
        results = iter(await pending)
        parts = [(misnamed.get(share.stream) or next(results), share.positions) for share in shares]
        return _reply(_merged(parts, scores))

    return reply


def write_rows(streams: LocalStreams, rows: Rows, key: str | None, scores: bool) -> PendingReply:
    """Like `write_many`. A number that is alone for its stream needs no batch of its own."""
    check_length(len(rows.streams))
    names, everything = set(rows.streams), range(len(rows.streams))
    if key is not None or scores or not all(map(is_name, names.difference(streams.held.awake))):
        return write_many(streams, to_shares(rows, everything), key, scores)
    commands: list[Point | Write] = list(map(Point, *rows))  # type: ignore[arg-type]
    places: Iterable[list[int]] = ([position] for position in everything)
    if len(names) < len(commands) or {*map(type, rows.values)} != {float}:
        commands, places = _gathered(rows, commands)
    pending = streams.submit(commands)

    async def reply() -> Reply:
        results = await pending
        if (counts := plain_counts(results)) is not None:
            return _reply(Receipt(Tally(accepted=len(counts)), sum(counts), {}))
        return _reply(_merged(list(zip(results, places, strict=True)), scores=False))

    return reply


def _gathered(
    rows: Rows, points: list[Point | Write]
) -> tuple[list[Point | Write], list[list[int]]]:
    """One command for each stream, in the order first named, and the positions of its rows."""
    sizes, everything = Counter(rows.streams), range(len(points))
    is_alone = [
        sizes[name] == 1 and type(value) is float
        for name, value in zip(rows.streams, rows.values, strict=True)
    ]
    by_name = {rows.streams[at]: (points[at], [at]) for at in compress(everything, is_alone)}
    for share in to_shares(rows, compress(everything, map(not_, is_alone))):
        by_name[share.stream] = Write(share.stream, share.batch), share.positions
    return [by_name[name][0] for name in sizes], [by_name[name][1] for name in sizes]


async def _reply_for_one(pending: Awaitable[list[Result]]) -> Reply:
    (result,) = await pending
    return reply_to(result)


def reply_to(result: Result) -> Reply:
    """For a write to one stream."""
    if isinstance(result, Problem):
        raise result
    if isinstance(result, int):
        return ONE_ACCEPTED | {"count": result}
    assert isinstance(result, Receipt)
    return _reply(result)


def _merged(parts: list[tuple[Result, list[int]]], scores: bool) -> Receipt:
    """Add the result of each part of a write, given with the positions of its readings."""
    tails = np.full(sum(len(positions) for _, positions in parts), nan) if scores else None
    tallies, learned, rejections = [], 0, {}
    accepted = 0
    for result, positions in parts:
        if isinstance(result, int):
            accepted, learned = accepted + 1, learned + result
            continue
        if isinstance(result, Problem):
            if result.status != HTTPStatus.CONFLICT:  # That one says that a stream did not fit.
                raise result
            result = _all_rejected(len(positions), result)
        assert isinstance(result, Receipt)
        tallies.append(result.tally)
        learned += result.count
        for position, reason in result.rejections.items():
            rejections[positions[position]] = reason
        if tails is not None and result.tails is not None:
            tails[positions] = result.tails
    tally = Tally._make(map(sum, zip(Tally(accepted), *tallies, strict=True)))
    return Receipt(tally, learned, dict(sorted(rejections.items())[:REASONS_GIVEN]), tails)


def _all_rejected(readings: int, refusal: Problem) -> Receipt:
    return Receipt(Tally(rejected=readings), 0, {0: refusal.detail})


def _reply(receipt: Receipt) -> Reply:
    """A `Written`, as builtins."""
    accepted, missing, duplicate, stale, rejected = receipt.tally
    reply: Reply = {
        "accepted": accepted,
        "duplicate": duplicate,
        "missing": missing,
        "stale": stale,
        "rejected": rejected,
        "count": receipt.count,
    }
    if receipt.tails is not None:
        reply["tail"] = receipt.tails.tolist()
    if rejected:
        reply["rejections"] = [{"index": i, "reason": r} for i, r in receipt.rejections.items()]
    return reply


def unless_futile(reply: Reply) -> Reply:
    """Raises a Problem, which carries the reply, if all was stale or all rejected."""
    if reply["accepted"] or reply["duplicate"] or reply["missing"]:
        return reply
    if reply["rejected"] and not reply["stale"]:
        first = reply["rejections"][0]["reason"]
        raise Problem(422, f"Every reading was rejected. The first: {first}", **reply)
    if reply["stale"] and not reply["rejected"]:
        raise Problem(
            409,
            "Every reading is older than what the stream remembers, so it may have been learned"
            " already. To backfill, reset the stream (or use a new name) and send oldest first."
            " To allow later arrivals from now on, declare a larger `keep`.",
            **reply,
        )
    return reply
