"""From readings to a reply: the steps that every door shares.

Each function queues its write before it returns, so writes keep the order of the calls, and gives
back a function that waits for the reply.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import compress, count
from math import nan
from operator import not_
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from densio_service.errors import Problem
from densio_service.formats.cells import Precision
from densio_service.options import Options
from densio_service.readings import Batch, Rows, Share, check_length, checked_name, to_shares
from densio_service.streams.engine import Engine
from densio_service.streams.fleet import Result
from densio_service.streams.keys import seal
from densio_service.streams.outcomes import REASONS_GIVEN, Receipt, Tally
from densio_service.streams.records import Point, Write, encode

Reply = dict[str, Any]
PendingReply = Callable[[], Awaitable[Reply]]

ONE_ACCEPTED = Tally(accepted=1)


class WriteOptions(Options):
    precision: Precision = Field("s", description="The unit of Unix times.")
    scores: bool = Field(False, description="Add each reading's `tail` to the reply.")


class BatchOptions(WriteOptions):
    timed: bool = Field(False, description="Float64 bytes come in pairs: time, then value.")


class Totals(BaseModel):
    accepted: int
    duplicate: int = Field(description="Sent before.")
    missing: int = Field(description="null, NaN, NA and the like.")
    stale: int = Field(description="Older than what the stream remembers.")
    rejected: int = Field(description="Not something that the stream can take.")
    count: int = Field(description="All that the stream has learned.")


class Rejection(BaseModel):
    index: int
    reason: str
    line: int | None = Field(None, description="For a table.")
    stream: str | None = Field(None, description="For a table.")


class Written(Totals):
    """The first five numbers add up to the readings sent."""

    rejections: list[Rejection] = Field([], description=f"The first {REASONS_GIVEN}, if any.")
    tail: list[float | None] = Field(
        [], description="With `scores`: two-sided tail probabilities, in the order sent."
    )


def write_one(
    engine: Engine, name: str, batch: Batch, key: str | None, scores: bool
) -> PendingReply:
    command: Point | Write
    if len(batch.values) == 1 and not (batch.labels or scores) and key is None:
        command = Point(
            name, batch.values.item(), nan if batch.times is None else batch.times.item()
        )
    else:
        command = Write(name, batch, b"" if key is None else seal(key, encode(batch)), scores)
    return partial(_reply_for_one, engine.submit([command]))


def write_many(engine: Engine, shares: list[Share], key: str | None, scores: bool) -> PendingReply:
    sealed = b"" if key is None else seal(key, encode(shares))
    return _submit_many(engine, shares, sealed, scores)


def write_rows(engine: Engine, rows: Rows, key: str | None, scores: bool) -> PendingReply:
    """Like `write_many`. A number that is alone for its stream needs no batch of its own."""
    check_length(len(rows.streams))
    if key is not None or scores:
        return write_many(engine, to_shares(rows, range(len(rows.streams))), key, scores)
    sizes, known = Counter(rows.streams), engine.streams
    is_point = [
        sizes[name] == 1 and type(value) is float and name in known
        for name, value in zip(rows.streams, rows.values, strict=True)
    ]
    points = list(compress(map(Point, *rows), is_point))  # type: ignore[arg-type]
    others = to_shares(rows, compress(count(), map(not_, is_point)))
    return _submit_many(engine, others, b"", False, points, list(compress(count(), is_point)))


def _submit_many(
    engine: Engine,
    shares: list[Share],
    sealed: bytes,
    scores: bool,
    points: Sequence[Point] = (),
    point_positions: Sequence[int] = (),
) -> PendingReply:
    writes, misnamed = [], {}
    for share in shares:
        try:
            writes.append(Write(checked_name(share.stream), share.batch, sealed, scores))
        except Problem as refusal:
            misnamed[share.stream] = refusal
        if sealed and (stream := engine.streams.get(share.stream)):
            stream.seals.holds(sealed)  # A reused key fails the whole write, not just this share.
    pending = engine.submit([*writes, *points])

    async def reply() -> Reply:
        results = iter(await pending)
        parts = [(misnamed.get(share.stream) or next(results), share.positions) for share in shares]
        accepted = counts = 0
        for result, position in zip(results, point_positions, strict=True):
            if type(result) is int:
                accepted, counts = accepted + 1, counts + result
            else:
                parts.append((result, [position]))
        return _reply(_merged(Receipt(Tally(accepted), counts, {}), parts, scores))

    return reply


async def _reply_for_one(pending: Awaitable[list[Result]]) -> Reply:
    (result,) = await pending
    if isinstance(result, Problem):
        raise result
    if isinstance(result, int):
        return _reply(Receipt(ONE_ACCEPTED, result, {}))
    assert isinstance(result, Receipt)
    return _reply(result)


def _merged(first: Receipt, parts: list[tuple[Result, list[int]]], scores: bool) -> Receipt:
    """Add the result of each part of a write, given with the positions of its readings."""
    tails = np.full(sum(len(positions) for _, positions in parts), nan) if scores else None
    tallies, learned, rejections = [first.tally], first.count, {}
    for result, positions in parts:
        if isinstance(result, Problem):
            if result.status >= 500:
                raise result
            result = Receipt(Tally(rejected=len(positions)), 0, {0: result.detail})
        assert isinstance(result, Receipt)
        tallies.append(result.tally)
        learned += result.count
        for position, reason in result.rejections.items():
            rejections[positions[position]] = reason
        if tails is not None and result.tails is not None:
            tails[positions] = result.tails
    tally = Tally._make(map(sum, zip(*tallies, strict=True)))
    return Receipt(tally, learned, dict(sorted(rejections.items())[:REASONS_GIVEN]), tails)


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
