"""From the results of a write's commands to its reply."""

from collections.abc import Iterable
from http import HTTPStatus

import msgspec

from densio_service.core.outcomes import Receipt, Result, Tally
from densio_service.errors import Problem
from densio_service.merging import ReplyMerger
from densio_service.schema.writes import Rejection, WriteReply

Part = tuple[Result, list[int]]
"""The result of one stream's batch, and where its readings stood in the write."""


def reply_to(result: Result) -> WriteReply:
    """Raises the result if it is a refusal."""
    if isinstance(result, int):
        return WriteReply(1, 0, 0, 0, 0, count=result)
    if isinstance(result, Problem):
        raise result
    assert isinstance(result, Receipt)
    return WriteReply(
        **result.tally._asdict(),
        count=result.count,
        rejections=[Rejection(index, reason) for index, reason in result.rejections.items()],
        tail=None if result.tails is None else result.tails.tolist(),
    )


def merged(parts: Iterable[Part], scored_readings: int | None) -> WriteReply:
    """One reply for a write to many streams. `scored_readings` is as for a `ReplyMerger`."""
    merger = ReplyMerger(scored_readings)
    for result, positions in parts:
        if isinstance(result, Problem) and result.status == HTTPStatus.CONFLICT:
            result = all_rejected(len(positions), result)
            merger.total.over_stream_limit += len(positions)
        reply = reply_to(result)
        merger.add(reply, positions)
        merger.total.count += reply.count
    return merger.reply()


def all_rejected(readings: int, refusal: Problem) -> Receipt:
    return Receipt(Tally(rejected=readings), 0, {0: refusal.detail})


def raise_if_none_accepted(reply: WriteReply) -> WriteReply:
    """Raises a Problem, which carries the reply, if all was stale or all was rejected."""
    if reply.accepted or reply.duplicate or reply.missing:
        return reply
    if reply.rejected and not reply.stale:
        detail = f"Every reading was rejected. The first: {reply.rejections[0].reason}"
        raise Problem(422, detail, **msgspec.to_builtins(reply))
    if reply.stale and not reply.rejected:
        raise Problem(
            409,
            "Every reading is older than all that the stream's full history keeps. To keep more,"
            " declare a larger `keep`, or raise --max-history-bytes.",
            **msgspec.to_builtins(reply),
        )
    return reply
