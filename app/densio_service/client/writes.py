"""Writing readings: however many there are, the outcome is that of one large write."""

import math
import os
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any, Protocol

import msgspec
import numpy as np

from densio.arrays import Floats, Ints
from densio_service.client.calls import Api, Call, File, Progress, Steps, stream_name, stream_path
from densio_service.client.errors import DensioError
from densio_service.client.inputs import Times, Values, to_readings, to_seconds
from densio_service.client.replies import OUTCOMES, Rejection, Totals, Written
from densio_service.formats import float64
from densio_service.formats.cells import Cell, Precision
from densio_service.readings import Batch

READINGS_A_CALL = 50_000
"""Enough to make a call's own cost vanish, and few enough not to hold up the server's others."""

WORTH_A_CALL = 300
"""A stream with fewer readings than this is quicker to send as JSON rows, along with others."""

REASONS_KEPT = 10


class Columns(Protocol):
    """A mapping from names to values, or a DataFrame."""

    def items(self) -> Iterable[tuple[Any, Any]]: ...


class Reply(Totals):
    rejections: tuple[Rejection, ...] = ()
    tail: tuple[float | None, ...] = ()
    table: dict[str, Any] | None = None


def write(
    api: Api,
    stream: str,
    values: Values,
    times: Times = None,
    *,
    precision: Precision = "s",
    scores: bool = False,
    progress: Progress | None = None,
) -> Steps[Written]:
    """Write one reading or many to a stream, creating it if it is new.

    Args:
        values: A number, a label or None; or a list, array or Series of them.
        times: Datetimes, ISO text or Unix seconds; UTC unless they say otherwise. By default a
            Series' datetime index, or else the time of arrival.
        precision: The unit of times that are numbers.
        scores: Also return each reading's tail probability, as `tail`.
        progress: Called with the share that is written, from 0 to 1.
    """
    seconds = None if times is None else to_seconds(times, precision)
    batches = {stream_name(stream): to_readings(values, seconds)}
    return (yield from _Delivery(api, batches, scores, progress).run())


def write_many(
    api: Api,
    columns: Columns,
    times: Times = None,
    *,
    prefix: str = "",
    precision: Precision = "s",
    scores: bool = False,
    progress: Progress | None = None,
) -> Steps[Written]:
    """Write to a stream for each column of a DataFrame, or each key of a dict.

    A stream is named `prefix` + the column's name. The rest is as for `write`.
    """
    if not hasattr(columns, "items"):
        raise ValueError(f"write_many takes a dict or a DataFrame, not {type(columns).__name__}.")
    seconds, batches = None if times is None else to_seconds(times, precision), {}
    for column, values in columns.items():
        name = stream_name(f"{prefix}{column}")
        if name in batches:
            raise ValueError(f"Two columns would both go to the stream {name!r}.")
        try:
            batches[name] = to_readings(values, seconds)
        except ValueError as error:
            raise ValueError(f"Column {column!r}: {error}") from None
    return (yield from _Delivery(api, batches, scores, progress).run())


def upload(
    api: Api,
    /,
    path: str | os.PathLike[str],
    stream: str | None = None,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Steps[Written]:
    """Send a table file as it is: to a stream for each column, or to the one that is named.

    `options` are the table reader's, such as `prefix`. The reply's `table` tells what was read.
    With `scores=True`, its `tail` runs through the file row by row.
    """
    route = "/v1/observations" if stream is None else stream_path(stream, "observations")
    call = Call("POST", route, options, File(path, progress), "text/csv")
    reply = yield from api.json(call, Reply)
    tails = {stream or "": np.array(reply.tail, dtype=float)} if reply.tail else {}
    return Written(**_totals(reply), rejections=[*reply.rejections], tails=tails, table=reply.table)


class _Delivery:
    """Cuts a write into calls, and adds up their replies."""

    def __init__(
        self, api: Api, batches: Mapping[str, Batch], scores: bool, progress: Progress | None
    ) -> None:
        self._api, self._batches, self._scores, self._progress = api, batches, scores, progress
        self._sizes = {name: len(batch.values) for name, batch in batches.items()}
        self._total, self._sent = sum(self._sizes.values()), 0
        self._most = READINGS_A_CALL
        self._refusal: DensioError | None = None
        self._written = Written()
        if scores:
            self._written.tails = {name: np.full(n, np.nan) for name, n in self._sizes.items()}

    def run(self) -> Steps[Written]:
        short = [name for name, size in self._sizes.items() if 0 < size < WORTH_A_CALL]
        yield from self._send_together(short)
        for name, size in self._sizes.items():
            if not 0 < size < WORTH_A_CALL:
                yield from self._send_alone(name)
        written, refusal = self._written, self._refusal
        if refusal and self._total in (written.stale, written.rejected):
            raise DensioError(refusal.detail, refusal.status, refusal.problem | _totals(written))
        return written

    def _send_together(self, names: list[str]) -> Steps[None]:
        """Whole streams as rows of one call, or of two halves if they are too many."""
        if len(names) <= 1:
            for name in names:
                yield from self._send_alone(name)
            return
        if sum(self._sizes[name] for name in names) <= self._most:
            rows = [row for name in names for row in _rows(name, self._batches[name])]
            call = Call("POST", "/v1/observations", self._query(), msgspec.json.encode(rows))
            parts = {name: np.arange(self._sizes[name]) for name in names}
            if reply := (yield from self._post(call, parts)):
                self._written.count += reply.count
                return
        yield from self._send_together(names[: len(names) // 2])
        yield from self._send_together(names[len(names) // 2 :])

    def _send_alone(self, name: str) -> Steps[None]:
        """Oldest first, since the server takes a reading that comes much too late for stale."""
        batch, start = self._batches[name], 0
        times = np.full(len(batch.values), np.nan) if batch.times is None else batch.times
        order = np.argsort(times, kind="stable")
        # Equal times stay together: in a later call, a repeated value would be a duplicate.
        cuts = np.append(np.flatnonzero(times[order[1:]] != times[order[:-1]]) + 1, len(order))
        while True:
            nearest, farthest = np.searchsorted(cuts, [start, start + self._most], side="right")
            stop = int(cuts[min(max(nearest, farthest - 1), len(cuts) - 1)])
            positions = order[start:stop]
            call = _call_for(name, batch, positions, self._query())
            can_shrink = farthest - nearest > 1
            if reply := (yield from self._post(call, {name: positions}, can_shrink)):
                start = stop
                if stop == len(order):
                    self._written.count += reply.count
                    return

    def _post(
        self, call: Call, parts: Mapping[str, Ints], can_shrink: bool = True
    ) -> Steps[Reply | None]:
        """None if the server wants less at a time. `parts` are the positions that are sent."""
        size = sum(map(len, parts.values()))
        try:
            reply = yield from self._api.json(call, Reply)
        except DensioError as error:
            if error.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE and can_shrink:
                self._most = size // 2
                return None
            if "accepted" not in error.problem:
                if self._sent:
                    error.add_note(f"{self._sent:,} of {self._total:,} readings went before this.")
                raise
            # All of this call was stale or rejected, which fails the write only if all others are.
            self._refusal, reply = self._refusal or error, msgspec.convert(error.problem, Reply)
        self._add(reply, parts)
        self._sent += size
        if self._progress:
            self._progress(self._sent / self._total if self._total else 1.0)
        return reply

    def _add(self, reply: Reply, parts: Mapping[str, Ints]) -> None:
        written, start = self._written, 0
        for outcome in OUTCOMES:
            setattr(written, outcome, getattr(written, outcome) + getattr(reply, outcome))
        for name, positions in parts.items():
            stop = start + len(positions)
            if reply.tail:
                written.tails[name][positions] = np.array(reply.tail[start:stop], dtype=float)
            written.rejections += [
                Rejection(int(positions[rejection.index - start]), rejection.reason, name)
                for rejection in reply.rejections
                if start <= rejection.index < stop
            ]
            start = stop
        del written.rejections[REASONS_KEPT:]

    def _query(self) -> dict[str, bool]:
        return {"scores": True} if self._scores else {}


def _totals(reply: Totals) -> dict[str, int]:
    return {name: getattr(reply, name) for name in Totals.__struct_fields__}


def _call_for(name: str, batch: Batch, positions: Ints, query: dict[str, bool]) -> Call:
    path, values = stream_path(name, "observations"), batch.values[positions]
    times = None if batch.times is None else batch.times[positions]
    if batch.labels:
        body = {
            "values": _cells(batch, positions),
            "times": times if times is None else _json(times),
        }
        return Call("POST", path, query, msgspec.json.encode(body))
    if times is not None:
        values, query = np.column_stack((times, values)), query | {"timed": True}
    return Call("POST", path, query, values.astype("<f8").tobytes(), float64.MEDIA_TYPE)


def _rows(name: str, batch: Batch) -> list[dict[str, Cell]]:
    cells = _cells(batch, np.arange(len(batch.values)))
    if batch.times is None:
        return [{"stream": name, "value": cell} for cell in cells]
    pairs = zip(cells, _json(batch.times), strict=True)
    return [{"stream": name, "value": cell, "time": time} for cell, time in pairs]


def _cells(batch: Batch, positions: Ints) -> list[Cell]:
    numbers = zip(positions.tolist(), _json(batch.values[positions]), strict=True)
    return [batch.labels.get(position, number) for position, number in numbers]


def _json(numbers: Floats) -> list[Cell]:
    """Infinities go as text. As null they would pass for missing, where they are to be rejected."""
    return [str(number) if math.isinf(number) else number for number in numbers.tolist()]
