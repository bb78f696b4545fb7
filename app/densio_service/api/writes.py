"""From readings to a reply: the steps that every door shares.

Each function queues its write before it returns, so writes keep the order of the calls, and gives
back a function that waits for the reply.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from densio_service.errors import Problem
from densio_service.formats.cells import Precision
from densio_service.formats.json import Share
from densio_service.options import Options
from densio_service.readings import Batch, checked_name
from densio_service.streams.engine import Engine
from densio_service.streams.fleet import Result
from densio_service.streams.keys import seal
from densio_service.streams.outcomes import REASONS_GIVEN, Receipt, Tally
from densio_service.streams.records import Write, encode

Reply = dict[str, Any]
PendingReply = Callable[[], Awaitable[Reply]]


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


class Written(Totals):
    """The first five numbers add up to the readings sent."""

    rejections: list[Rejection] = Field([], description=f"The first {REASONS_GIVEN}, if any.")
    tail: list[float | None] = Field(
        [], description="With `scores`: two-sided tail probabilities, in the order sent."
    )


def write_one(
    engine: Engine, name: str, batch: Batch, key: str | None, scores: bool
) -> PendingReply:
    sealed = b"" if key is None else seal(key, encode(batch))
    return partial(_reply_for_one, engine.submit([Write(name, batch, sealed, scores)]))


def write_many(engine: Engine, shares: list[Share], key: str | None, scores: bool) -> PendingReply:
    sealed = b"" if key is None else seal(key, encode(shares))
    writes, misnamed = [], {}
    for share in shares:
        try:
            writes.append(Write(checked_name(share.stream), share.batch, sealed, scores))
        except Problem as refusal:
            misnamed[share.stream] = refusal
        if sealed and (stream := engine.streams.get(share.stream)):
            stream.seals.holds(sealed)  # A reused key fails the whole write, not just this share.
    return partial(_reply_for_many, engine.submit(writes), shares, misnamed, scores)


async def _reply_for_one(pending: Awaitable[list[Result]]) -> Reply:
    (result,) = await pending
    if not isinstance(result, Receipt):
        assert isinstance(result, Problem)
        raise result
    return _reply(result)


async def _reply_for_many(
    pending: Awaitable[list[Result]],
    shares: list[Share],
    misnamed: dict[str, Problem],
    scores: bool,
) -> Reply:
    results = iter(await pending)
    tails = np.full(sum(len(share.positions) for share in shares), np.nan) if scores else None
    tallies, count, rejections = [Tally()], 0, {}
    for name, _, positions in shares:
        result = misnamed.get(name) or next(results)
        if isinstance(result, Problem):
            if result.status >= 500:
                raise result
            result = Receipt(Tally(rejected=len(positions)), 0, {0: result.detail})
        assert isinstance(result, Receipt)
        tallies.append(result.tally)
        count += result.count
        for position, reason in result.rejections.items():
            rejections[positions[position]] = reason
        if tails is not None and result.tails is not None:
            tails[positions] = result.tails
    tally = Tally._make(map(sum, zip(*tallies, strict=True)))
    return _reply(Receipt(tally, count, dict(sorted(rejections.items())[:REASONS_GIVEN]), tails))


def _reply(receipt: Receipt) -> Reply:
    """A `Written`, as builtins. Raises a Problem if all was stale, or all rejected."""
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
        if rejected == sum(receipt.tally):
            first = reply["rejections"][0]["reason"]
            raise Problem(422, f"Every reading was rejected. The first: {first}", **reply)
    elif stale and stale == sum(receipt.tally):
        raise Problem(
            409,
            "Every reading is older than what the stream remembers, so it may have been learned"
            " already. To backfill, reset the stream (or use a new name) and send oldest first."
            " To allow later arrivals from now on, declare a larger `keep`.",
            **reply,
        )
    return reply
