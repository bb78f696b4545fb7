"""Tables over HTTP: checked as a whole off the event loop, then learned a chunk at a time."""

import asyncio
import hashlib
import re
from itertools import count
from typing import cast

import numpy as np
from pydantic import Field
from starlette.types import Receive

from densio_service import limits
from densio_service.api.bodies import Headers, idempotency_key, media_type, peek
from densio_service.api.receipts import raise_if_none_accepted
from densio_service.api.service import Service
from densio_service.api.spool import spooled
from densio_service.api.writes import Key, WriteOptions, write_many
from densio_service.errors import Problem
from densio_service.formats import tables
from densio_service.formats.signals import MEDIA_TYPES
from densio_service.formats.tables import Table, TableOptions, recognition
from densio_service.formats.tables.table import (
    READINGS_PER_CHUNK,
    StreamPart,
    describe_unreadable_time,
)
from densio_service.merging import ReplyMerger
from densio_service.readings import UNREADABLE_TIME, StreamBatch, checked_name
from densio_service.runtime.queries import CountReadings, RequireRoom
from densio_service.runtime.streams import Streams
from densio_service.schema.writes import OUTCOMES, Rejection, TableReport, WriteReply


class TableWriteOptions(TableOptions):
    scores: bool = Field(False, description=WriteOptions.model_fields["scores"].description)
    dry_run: bool = Field(False, description="Store nothing, and show a `preview` of the table.")


TABLE_OPTIONS = TableWriteOptions.model_fields.keys() - WriteOptions.model_fields
TABLE_OPTION = re.compile(rf"(?:^|&)({'|'.join(TABLE_OPTIONS)})=".encode())


async def recognise(headers: Headers, receive: Receive, query: bytes) -> tuple[bool, Receive]:
    """Whether the body is a table, and a `receive` that still has all of it."""
    kind, start = media_type(headers), b""
    if kind == "multipart/form-data":
        raise Problem(415, "Send the file itself, not a form: curl --data-binary @FILE.")
    if kind in recognition.VAGUE_TYPES:
        start, receive = await peek(headers, receive, recognition.BYTES_NEEDED)
    option = TABLE_OPTION.search(query)
    is_table = recognition.is_table(kind, start, has_options=bool(option))
    if option and not is_table and not kind.startswith(("audio/", MEDIA_TYPES["npy"])):
        raise Problem(
            422,
            f"{option[1].decode()}: It is an option for tables, but the body is JSON or of another"
            " type. Send a table with curl --data-binary @FILE, or with its Content-Type.",
        )
    return is_table, receive


async def write_table(
    service: Service,
    name: str,
    options: TableWriteOptions,
    headers: Headers,
    receive: Receive,
) -> WriteReply:
    """Write the body's one column to the stream `name` or, with no name, each to its own."""
    async with spooled(service, headers, receive) as (path, disk):
        # The first use of `read_table` imports Arrow, so even its name is looked up in the thread.
        table = await asyncio.to_thread(
            lambda: tables.read_table(path, options, one=bool(name), disk=disk)
        )
        try:
            if name:
                table.streams = [name]
            await _check_room(service, table, options.scores)
            if options.dry_run:
                report = cast(TableReport, table.report())
                return WriteReply(0, 0, 0, 0, 0, 0, table=report, preview=table.preview())
            service.refuse_if_stopping()
            return await _learn(service.streams, table, idempotency_key(headers), options.scores)
        finally:
            await asyncio.to_thread(table.close)


async def _check_room(service: Service, table: Table, scores: bool) -> None:
    """Refuse now what would otherwise fail halfway."""
    await service.streams.read_all(
        RequireRoom(list(map(checked_name, table.streams)), service.settings.max_streams)
    )
    if scores and sum(table.lengths) > limits.BATCH_LENGTH:
        raise Problem(413, f"scores: It takes at most {limits.BATCH_LENGTH:,} readings at a time.")


async def _learn(streams: Streams, table: Table, key: str | None, scores: bool) -> WriteReply:
    merger = ReplyMerger(sum(table.lengths) if scores else None)
    # A retry of untimed readings shows only by each chunk's key, and a stream remembers few keys.
    needs_keys = key is not None and not table.is_timed
    chunks = table.chunks(
        max(READINGS_PER_CHUNK, 2 * sum(table.lengths) // limits.KEYS if needs_keys else 0)
    )
    is_backfill = max(table.lengths, default=0) > limits.BACKFILL_READINGS
    for number in count():
        chunk = await asyncio.to_thread(next, chunks, None)
        if chunk is None:
            break
        try:
            reply = await write_many(
                streams, _batches(chunk), Key(_key_of(number, key)), scores, is_backfill
            )
        except Problem as problem:
            raise _interrupted(problem, merger.total) from None
        reply.rejections = [_located(rejection, chunk, table) for rejection in reply.rejections]
        merger.add(reply, np.concatenate([part.indices for part in chunk]))
    counts = await streams.read_all(CountReadings(table.streams))
    merger.total.count = sum(counts)
    merger.total.table = cast(TableReport, table.report())
    return raise_if_none_accepted(merger.reply())


def _batches(chunk: list[StreamPart]) -> list[StreamBatch]:
    """A reading's position is its place in the chunk, part after part."""
    batches, start = [], 0
    for stream, batch, _, lines in chunk:
        batches.append(StreamBatch(stream, batch, list(range(start, start + len(lines)))))
        start += len(lines)
    return batches


def _key_of(number: int, key: str | None) -> str | None:
    """Under a reused key, chunks are duplicates up to the first that differs, which is refused."""
    if key is None or number == 0:
        return key
    return f"{hashlib.sha256(key.encode()).hexdigest()}/{number}"


def _interrupted(problem: Problem, so_far: WriteReply) -> Problem:
    if not so_far.accepted:
        return problem
    return Problem(
        problem.status,
        f"The table's first {so_far.accepted:,} readings were learned. Of the rest:"
        f" {problem.detail}",
        **{outcome: getattr(so_far, outcome) for outcome in OUTCOMES},
    )


def _located(rejection: Rejection, chunk: list[StreamPart], table: Table) -> Rejection:
    """A rejection of one of the chunk's readings, with its stream and its line in the file."""
    parts, index = iter(chunk), rejection.index
    while index >= len((part := next(parts)).lines):
        index -= len(part.lines)
    line, times = int(part.lines[index]), part.batch.times
    reason = f"Line {line}: {rejection.reason}"
    lacks_time = times is not None and times[index] == UNREADABLE_TIME
    if lacks_time and line in table.unreadable_times:
        reason = describe_unreadable_time(line, table.unreadable_times[line])
    return Rejection(rejection.index, reason, part.stream, line)
