"""Splits a write into calls, so that its outcome is that of one large write.

A new idempotency key tells the server that readings at a stream's newest time are new, even if it
has equal ones. That saves those of a coarse clock, but would count a resend twice. So a call has a
key only if it needs one: see `_needs_key`.
"""

import math
from bisect import bisect_right
from collections.abc import Mapping
from http import HTTPStatus
from itertools import accumulate, repeat

import msgspec
import numpy as np

from densio.arrays import Floats, Ints
from densio_service.client.calls import Api, Call, Progress, Steps, new_key, stream_path
from densio_service.client.errors import DensioError
from densio_service.client.replies import Written
from densio_service.formats import float64
from densio_service.formats.cells import Cell
from densio_service.merging import Positions, ReplyMerger
from densio_service.readings import Batch
from densio_service.schema.writes import Rejection, WriteReply

READINGS_PER_CALL = 50_000
"""Enough to make a call's own cost vanish, and few enough not to hold up other clients."""

MIN_READINGS_ALONE = 300
"""A stream with fewer readings is quicker to send as JSON rows, along with others."""


class Delivery:
    """One write. A reading's position in it counts through the batches, in the order given."""

    def __init__(
        self, api: Api, batches: Mapping[str, Batch], scores: bool, progress: Progress | None
    ) -> None:
        self._api, self._batches, self._progress = api, batches, progress
        self._query = {"scores": True} if scores else {}
        self._sizes = {name: len(batch.values) for name, batch in batches.items()}
        *starts, self._total = accumulate(self._sizes.values(), initial=0)
        self._starts = dict(zip(batches, starts, strict=True))
        self._merger = ReplyMerger(self._total if scores else None)
        self._sent = 0
        self._call_size = READINGS_PER_CALL  # It shrinks if the server asks for less.
        self._refusal: DensioError | None = None

    def run(self) -> Steps[Written]:
        short = [name for name, size in self._sizes.items() if 0 < size < MIN_READINGS_ALONE]
        yield from self._send_together(short)
        for name, size in self._sizes.items():
            if not 0 < size < MIN_READINGS_ALONE:
                yield from self._send_alone(name)
        total, refusal = self._merger.total, self._refusal
        if refusal and self._total in (total.stale, total.rejected):
            raise DensioError(refusal.detail, refusal.status, refusal.problem | total.totals())
        return self._by_stream(total, self._merger.tails)

    def _send_together(self, names: list[str]) -> Steps[None]:
        """Whole streams as rows of one call, or of two halves if they are too many."""
        if len(names) <= 1:
            for name in names:
                yield from self._send_alone(name)
            return
        if sum(self._sizes[name] for name in names) <= self._call_size:
            batches = {name: self._batches[name] for name in names}
            needs_key = any(_needs_key(batch.times, is_first=True) for batch in batches.values())
            body, key = msgspec.json.encode(_rows(batches)), new_key() if needs_key else None
            call = Call("POST", "/v1/observations", self._query, body, key=key)
            positions = [self._starts[n] + at for n in names for at in range(self._sizes[n])]
            if reply := (yield from self._post(call, positions)):
                self._merger.total.count += reply.count
                return
        yield from self._send_together(names[: len(names) // 2])
        yield from self._send_together(names[len(names) // 2 :])

    def _send_alone(self, name: str) -> Steps[None]:
        """Oldest first, since the model neither scores nor at once learns a late reading."""
        batch, start = self._batches[name], 0
        times = np.full(len(batch.values), np.nan) if batch.times is None else batch.times
        order = np.argsort(times, kind="stable")
        # Equal times stay together: in a later call, a repeated value would be a duplicate.
        cuts = np.append(np.flatnonzero(times[order[1:]] != times[order[:-1]]) + 1, len(order))
        while True:
            nearest, beyond = np.searchsorted(cuts, [start, start + self._call_size], side="right")
            last_that_fits = max(nearest, beyond - 1)  # The nearest must do, even if it is too far.
            stop = int(cuts[min(last_that_fits, len(cuts) - 1)])
            positions = order[start:stop]
            call = _call_for(name, batch, positions, self._query, is_first=start == 0)
            reply = yield from self._post(
                call, self._starts[name] + positions, last_that_fits > nearest
            )
            if reply and stop == len(order):
                self._merger.total.count += reply.count
                return
            if reply:
                start = stop

    def _post(
        self, call: Call, positions: Positions, can_shrink: bool = True
    ) -> Steps[WriteReply | None]:
        """None if the server wants less at a time."""
        size = len(positions)
        try:
            reply = yield from self._api.json(call, WriteReply)
        except DensioError as error:
            if error.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE and can_shrink:
                self._call_size = size // 2
                return None
            if "accepted" not in error.problem:
                if self._sent:
                    error.add_note(f"{self._sent:,} of {self._total:,} readings went before this.")
                raise
            # All of this call was stale or rejected, which fails the write only if all others are.
            self._refusal, reply = (
                self._refusal or error,
                msgspec.convert(error.problem, WriteReply),
            )
        self._merger.add(reply, positions)
        self._sent += size
        if self._progress:
            self._progress(self._sent / self._total if self._total else 1.0)
        return reply

    def _by_stream(self, total: WriteReply, tails: Floats | None) -> Written:
        """The reply, with rejections and scores by stream and by position in its batch."""
        names, starts = list(self._starts), list(self._starts.values())
        rejections = []
        for rejection in total.rejections:
            at = bisect_right(starts, rejection.index) - 1
            rejections.append(Rejection(rejection.index - starts[at], rejection.reason, names[at]))
        scores = [] if tails is None else np.split(tails, starts[1:])
        by_name = dict(zip(names, scores, strict=False))
        return Written(
            preview=None, **total.totals(), rejections=rejections, tails=by_name, table=None
        )


def _needs_key(times: Floats | None, is_first: bool) -> bool:
    """Whether a call has readings that the server cannot tell from others by time and value.

    They are those without times, and those that may share a time with the write before: in a
    write's first call, from a clock that gives whole seconds or that repeats itself.
    """
    if times is None or np.isnan(times).any():
        return True
    return is_first and bool((times == times.round()).all() or len(np.unique(times)) < len(times))


def _call_for(
    name: str, batch: Batch, positions: Ints, query: dict[str, bool], is_first: bool
) -> Call:
    """Numbers go as float64 bytes, and labels as JSON."""
    path, values = stream_path(name, "observations"), batch.values[positions]
    times = None if batch.times is None else batch.times[positions]
    key = new_key() if _needs_key(times, is_first) else None
    if batch.labels:
        cells = list(map(batch.labels.get, positions.tolist(), _for_json(values)))
        body = {"values": cells, "times": None if times is None else _for_json(times)}
        return Call("POST", path, query, msgspec.json.encode(body), key=key)
    if times is not None:
        values, query = np.column_stack((times, values)), query | {"timed": True}
    return Call("POST", path, query, values.astype("<f8").tobytes(), float64.MEDIA_TYPE, key)


class _Row(msgspec.Struct, omit_defaults=True, gc=False):
    stream: str
    value: Cell
    time: Cell = None


def _rows(batches: Mapping[str, Batch]) -> list[_Row]:
    rows: list[_Row] = []
    for name, batch in batches.items():
        values = _for_json(batch.values)
        for position, label in batch.labels.items():
            values[position] = label
        times = repeat(None) if batch.times is None else _for_json(batch.times)
        rows += map(_Row, repeat(name), values, times)
    return rows


def _for_json(numbers: Floats) -> list[Cell]:
    """Infinities go as text. As null they would pass for missing, where they are to be rejected."""
    return [str(number) if math.isinf(number) else number for number in numbers.tolist()]
