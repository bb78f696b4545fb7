"""From the results of a write's commands to its reply."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import Any

import numpy as np

from densio_service.core.outcomes import REASONS_GIVEN, Receipt, Result, Tally
from densio_service.errors import Problem

Reply = dict[str, Any]

Part = tuple[Result, list[int]]
"""The result of one stream's share of a write, and where its readings stood in the write."""

ONE_ACCEPTED: Reply = {"accepted": 1, "duplicate": 0, "missing": 0, "stale": 0, "rejected": 0}


def reply_to(result: Result) -> Reply:
    """The fields of a `schemas.Written`. Raises the result if it is a refusal."""
    if isinstance(result, int):
        return ONE_ACCEPTED | {"count": result}
    if isinstance(result, Problem):
        raise result
    assert isinstance(result, Receipt)
    accepted, missing, duplicate, stale, rejected = result.tally
    reply: Reply = {
        "accepted": accepted,
        "duplicate": duplicate,
        "missing": missing,
        "stale": stale,
        "rejected": rejected,
        "count": result.count,
    }
    if result.tails is not None:
        reply["tail"] = result.tails.tolist()
    if rejected:
        reply["rejections"] = [{"index": i, "reason": r} for i, r in result.rejections.items()]
    return reply


def merged(parts: Iterable[Part], scores_wanted: int | None) -> Receipt:
    """One receipt for a write to many streams. `scores_wanted` is as in a `Plan`."""
    tails = None if scores_wanted is None else np.full(scores_wanted, np.nan)
    tallies, rejections, points, learned = [], {}, 0, 0
    for result, positions in parts:
        if isinstance(result, int):
            points, learned = points + 1, learned + result
            continue
        if isinstance(result, Problem):
            if result.status != HTTPStatus.CONFLICT:  # 409 means that the stream had no room.
                raise result
            result = all_rejected(len(positions), result)
        assert isinstance(result, Receipt)
        tallies.append(result.tally)
        learned += result.count
        for position, reason in result.rejections.items():
            rejections[positions[position]] = reason
        if tails is not None and result.tails is not None:
            tails[positions] = result.tails
    tally = Tally._make(map(sum, zip(Tally(accepted=points), *tallies, strict=True)))
    return Receipt(tally, learned, dict(sorted(rejections.items())[:REASONS_GIVEN]), tails)


def all_rejected(readings: int, refusal: Problem) -> Receipt:
    return Receipt(Tally(rejected=readings), 0, {0: refusal.detail})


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
