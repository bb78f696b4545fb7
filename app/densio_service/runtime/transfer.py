"""Moving a whole stream, with its history: into this server, or to another name."""

from contextlib import suppress

import msgspec

from densio_service.core.commands import Delete, Import
from densio_service.core.snapshot import Snapshot
from densio_service.errors import Problem
from densio_service.runtime.past import Export
from densio_service.runtime.streams import Streams
from densio_service.schema.streams import Summary

RENAME_TRIES = 10


async def import_stream(streams: Streams, name: str, export: Snapshot, replace: bool) -> Summary:
    """Its chunks are stored first, so that the log need not carry them."""
    ids = await streams.store_chunks(name, export.chunks)
    snapshot = msgspec.structs.replace(export, chunks=[])
    summary = (await streams.execute(Import(name, snapshot, replace, ids))).summary
    assert summary is not None
    return summary


async def rename(streams: Streams, old: str, new: str) -> Summary:
    """The names may be on different shards. So copy, and delete the original if it is unchanged.

    A failure in between leaves both, and loses nothing.
    """
    for attempt in range(RENAME_TRIES):
        snapshot, sequence = await streams.read(Export(old))
        snapshot.outbox = []  # They are published under the old name.
        try:
            summary = await import_stream(streams, new, snapshot, replace=attempt > 0)
        except Problem as problem:
            if "exists" in problem.extra:
                raise Problem(409, f"Stream {new!r} exists. Delete it first.") from None
            raise
        try:
            await streams.execute(Delete(old, unless_changed_since=sequence))
        except Problem as problem:
            if problem.status != 409:
                raise
        else:
            return summary
    with suppress(Problem):
        await streams.execute(Delete(new))
    raise Problem(409, f"Stream {old!r} keeps changing. Stop its writer, and rename it then.")
