"""Entries that no NATS message can hold. Each is an object, and the log has only its name."""

import itertools

from densio_service.cluster.nats.objects import Objects

MAX_REFERENCE_LAG = 1_000_000
"""A name that reaches the log more messages than this after its upload is ignored. That is what
lets `purge` delete an upload whose replica died before it logged the name."""


class LargeEntries:
    """Names are POSITION-REPLICA-NUMBER, where the position is the log's at the upload."""

    def __init__(self, objects: Objects, replica: str) -> None:
        self._objects, self._replica, self._numbers = objects, replica, itertools.count()
        self._references: dict[str, int] = {}  # where the log has each name

    async def put(self, entry: bytes, position: int) -> bytes:
        """Upload an entry, and return the name to log in its place."""
        name = f"{position}-{self._replica}-{next(self._numbers)}"
        await self._objects.put(name, entry)
        return name.encode()

    def note_reference(self, name: bytes, sequence: int) -> bool:
        """Note where the log has this name. Returns False if that is too late for it to count."""
        is_in_time = sequence <= _deadline(name.decode())
        if is_in_time:
            self._references[name.decode()] = sequence
        return is_in_time

    async def get(self, name: bytes) -> bytes:
        return await self._objects.get(name.decode())

    async def purge(self, sequence: int) -> None:
        """Delete the entries that the log after this sequence number does not need."""
        for name in await self._objects.names():
            if self._references.get(name, _deadline(name)) <= sequence:
                await self._objects.delete(name)
        self._references = {name: at for name, at in self._references.items() if at > sequence}


def _deadline(name: str) -> int:
    return int(name.partition("-")[0]) + MAX_REFERENCE_LAG
