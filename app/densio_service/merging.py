"""Adds up the replies to the parts of a write, as if it had been one.

A write is split by stream, a table into pieces, and a client's large write into requests.
"""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np
from msgspec.structs import replace

from densio.arrays import Ints
from densio_service.schema.writes import MAX_REJECTIONS, WriteReply

Positions = Sequence[int] | Ints


class ReplyMerger:
    def __init__(self, scored_readings: int | None) -> None:
        """`scored_readings` is the length of the whole write, or None if it wants no scores."""
        self.total = WriteReply(0, 0, 0, 0, 0, count=0)
        """Its `count` is left to the caller, since several parts may go to one stream."""
        self.tails = None if scored_readings is None else np.full(scored_readings, np.nan)

    def add(self, part: WriteReply, positions: Positions) -> None:
        """`positions` says where each of the part's readings stands in the whole write."""
        total = self.total
        total.accepted += part.accepted
        total.duplicate += part.duplicate
        total.missing += part.missing
        total.stale += part.stale
        total.rejected += part.rejected
        total.over_stream_limit += part.over_stream_limit
        if self.tails is not None and part.tail:
            self.tails[positions] = np.array(part.tail, dtype=float)
        if part.rejections:
            total.rejections += [replace(r, index=int(positions[r.index])) for r in part.rejections]
            total.rejections.sort(key=attrgetter("index"))
            del total.rejections[MAX_REJECTIONS:]

    def reply(self) -> WriteReply:
        return replace(self.total, tail=None if self.tails is None else self.tails.tolist())
