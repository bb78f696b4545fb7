"""Moving a whole stream, with its history: into this server, or to another name."""

import msgspec

from densio_service.core.commands import Delete, Import
from densio_service.core.outcomes import Changed
from densio_service.core.snapshot import Snapshot
from densio_service.errors import Problem
from densio_service.runtime.past import Export
from densio_service.runtime.streams import Streams

RENAME_TRIES = 10


async def import_stream(streams: Streams, name: str, export: Snapshot, replace: bool) -> Changed:
    """Its chunks are stored first, so that the log need not carry them."""
    ids = await streams.store_chunks(name, export.chunks)
    snapshot = msgspec.structs.replace(export, chunks=[])
    return await streams.execute(Import(name, snapshot, replace, ids))


async def rename(streams: Streams, old: str, new: str) -> Changed:
    """The names may be on different shards. So copy, and delete the original if it is unchanged.

    Otherwise delete the copy, if that is unchanged, and try again. A failure in between leaves
    both, and loses nothing.
    """
    for _ in range(RENAME_TRIES):
        snapshot, sequence = await streams.read(Export(old))
        # Its events are published under the old name, but an open incident goes on under the new.
        incident = snapshot.incident
        snapshot.outbox = [*dict.fromkeys([incident.first, incident.latest])] if incident else []
        try:
            copy = await import_stream(streams, new, snapshot, replace=False)
        except Problem as problem:
            if "exists" in problem.extra:
                raise Problem(409, f"Stream {new!r} exists. Delete it first.") from None
            raise
        if await _delete_if_unchanged(streams, old, sequence):
            return copy
        if not await _delete_if_unchanged(streams, new, copy.sequence):
            raise Problem(409, f"Both {old!r} and its copy {new!r} have changed, so both are kept.")
    raise Problem(409, f"Stream {old!r} keeps changing. Stop its writer, and rename it then.")


async def _delete_if_unchanged(streams: Streams, name: str, sequence: int) -> bool:
    try:
        await streams.execute(Delete(name, unless_changed_since=sequence))
    except Problem as problem:
        if problem.status == 409:
            return False
        raise
    return True
