"""Tables over HTTP: checked as a whole off the event loop, then learned a piece at a time."""

import asyncio
import hashlib
import re
from collections import Counter
from itertools import count
from typing import Any

import numpy as np
from pydantic import BaseModel, Field
from starlette.types import Receive

from densio_service import limits
from densio_service.api.bodies import Headers, idempotency_key, media_type, peek
from densio_service.api.receipts import Reply, unless_futile
from densio_service.api.schemas import Written
from densio_service.api.service import Service
from densio_service.api.spool import spooled
from densio_service.api.writes import WriteOptions, write_many
from densio_service.core.declaration import DEFAULT_KEEP
from densio_service.core.outcomes import REASONS_GIVEN, Tally
from densio_service.errors import Problem
from densio_service.formats.tables import Table, TableOptions, read_table, recognition
from densio_service.formats.tables.table import READINGS_A_PIECE, Part, unreadable_time
from densio_service.readings import UNREADABLE_TIME, Share, checked_name
from densio_service.runtime.queries import CountReadings, RequireRoom
from densio_service.runtime.streams import LocalStreams

TABLE_OPTION = re.compile(
    rf"(?:^|&)({'|'.join(TableOptions.model_fields.keys() - WriteOptions.model_fields)})=".encode()
)


class TableWriteOptions(TableOptions):
    scores: bool = Field(False, description=WriteOptions.model_fields["scores"].description)


class TableReport(BaseModel):
    """What was read, and what was not."""

    format: str = Field(description="csv, spaces, xlsx or jsonl.")
    encoding: str | None
    delimiter: str | None
    decimal: str | None
    sheet: str | None
    header: int | None = Field(description="Its line.")
    time: list[str] = Field(description="The columns of the time.")
    name: list[str] = Field(description="The columns that name each row's stream.")
    columns: list[str] = Field(description="The columns of readings.")
    rows: int
    first: float | None = Field(description="The earliest time, in Unix seconds.")
    last: float | None
    streams: list[str]
    skipped: list[str] = Field(description="Rows, columns and sheets, each with the reason.")
    notes: list[str] = Field(description="What was assumed.")


class WrittenFromTable(Written):
    """The first five numbers add up to the readings sent."""

    table: TableReport | None = Field(None, description="For a table.")


async def recognise(headers: Headers, receive: Receive, query: bytes) -> tuple[bool, Receive]:
    """Whether the body is a table, and a `receive` that still has all of it."""
    kind, start = media_type(headers), b""
    if kind == "multipart/form-data":
        raise Problem(415, "Send the file itself, not a form: curl --data-binary @FILE.")
    if kind in recognition.VAGUE_TYPES:
        start, receive = await peek(headers, receive, recognition.BYTES_NEEDED)
    is_table = recognition.is_table(kind, start)
    if not is_table and (option := TABLE_OPTION.search(query)):
        raise Problem(
            422,
            f"{option[1].decode()}: It is an option for tables, but the body is empty, one line, or"
            " like JSON. Send a table with curl --data-binary @FILE, or with its Content-Type.",
        )
    return is_table, receive


async def write_table(
    service: Service,
    name: str,
    options: TableWriteOptions,
    headers: Headers,
    receive: Receive,
) -> Reply:
    """Write the body's one column to the stream `name` or, with no name, each to its own."""
    if name and options.prefix:
        raise Problem(422, "prefix: The URL names the stream. Use /v1/observations for a prefix.")
    async with spooled(service, headers, receive) as (path, disk):
        table = await asyncio.to_thread(read_table, path, options, one=bool(name), disk=disk)
        try:
            if name:
                table.streams = [name]
            await _check_room(service, table, options.scores)
            return await _learn(service.streams, table, idempotency_key(headers), options.scores)
        finally:
            await asyncio.to_thread(table.close)


async def _check_room(service: Service, table: Table, scores: bool) -> None:
    """Refuse now what would otherwise fail halfway."""
    await service.streams.read_all(RequireRoom(list(map(checked_name, table.streams))))
    if scores and sum(table.lengths) > limits.BATCH_LENGTH:
        raise Problem(413, f"scores: It takes at most {limits.BATCH_LENGTH:,} readings at a time.")


async def _learn(streams: LocalStreams, table: Table, key: str | None, scores: bool) -> Reply:
    outcome = _Outcome(table, scores)
    # A retry of untimed readings shows only by each piece's key, and a stream remembers few keys.
    needs_keys = key is not None and not table.is_timed
    pieces = table.pieces(
        max(READINGS_A_PIECE, 2 * sum(table.lengths) // limits.KEYS if needs_keys else 0)
    )
    is_load = max(table.lengths, default=0) > DEFAULT_KEEP
    for number in count():
        piece = await asyncio.to_thread(next, pieces, None)
        if piece is None:
            break
        try:
            reply = await write_many(
                streams, _shares(piece), _key_of(number, key), scores, history=is_load
            )()
        except Problem as problem:
            raise outcome.interrupted(problem) from None
        outcome.add(piece, reply)
    counts = await streams.read_all(CountReadings(table.streams))
    return unless_futile(outcome.reply(sum(map(int, counts))))


def _shares(piece: list[Part]) -> list[Share]:
    """A reading's position is its place in the piece, part after part."""
    shares, start = [], 0
    for stream, batch, _, lines in piece:
        shares.append(Share(stream, batch, list(range(start, start + len(lines)))))
        start += len(lines)
    return shares


def _key_of(number: int, key: str | None) -> str | None:
    """Under a reused key, pieces are duplicates up to the first that differs, which is refused."""
    if key is None or number == 0:
        return key
    return f"{hashlib.sha256(key.encode()).hexdigest()}/{number}"


class _Outcome:
    """The replies to a table's pieces, added up and put back in the order of the file."""

    def __init__(self, table: Table, scores: bool) -> None:
        self._table = table
        self._counts = Counter(Tally()._asdict())
        self._rejections: list[dict[str, Any]] = []
        self._tails = np.full(sum(table.lengths), np.nan) if scores else None

    def add(self, piece: list[Part], reply: Reply) -> None:
        self._counts.update({outcome: reply[outcome] for outcome in Tally._fields})
        if self._tails is not None:
            self._tails[np.concatenate([part.indices for part in piece])] = reply["tail"]
        self._rejections += [self._located(piece, **found) for found in reply.get("rejections", ())]
        self._rejections = sorted(self._rejections, key=lambda r: r["index"])[:REASONS_GIVEN]

    def reply(self, learned: int) -> Reply:
        reply: Reply = {**self._counts, "count": learned, "table": self._table.report()}
        if self._tails is not None:
            reply["tail"] = self._tails.tolist()
        if self._rejections:
            reply["rejections"] = self._rejections
        return reply

    def interrupted(self, problem: Problem) -> Problem:
        if not self._counts["accepted"]:
            return problem
        return Problem(
            problem.status,
            f"The table's first {self._counts['accepted']:,} readings were learned. Of the rest:"
            f" {problem.detail}",
            **self._counts,
        )

    def _located(self, piece: list[Part], index: int, reason: str) -> dict[str, Any]:
        """A rejection at this position of the piece, with its place in the file."""
        parts = iter(piece)
        while index >= len((part := next(parts)).lines):
            index -= len(part.lines)
        line, times = int(part.lines[index]), part.batch.times
        reason = f"Line {line}: {reason}"
        is_timeless = times is not None and times[index] == UNREADABLE_TIME
        if is_timeless and line in self._table.unreadable_times:
            reason = unreadable_time(line, self._table.unreadable_times[line])
        place = {"index": int(part.indices[index]), "line": line, "stream": part.stream}
        return place | {"reason": reason}
