"""What the log holds: entries, each of the commands that were committed together.

Users' data depends on these layouts, and on the commands' class names. Changing one, other than by
adding a last field with a default, needs a new storage format and a step in migrations.py.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from densio_service.core.codec import decoder
from densio_service.core.shards import Shard
from densio_service.core.snapshot import Snapshot
from densio_service.readings import Batch
from densio_service.schema.events import StoredEvent
from densio_service.storage.protocol import FORMAT


class Command(msgspec.Struct, tag=True, array_like=True):
    stream: str


class Write(Command):
    batch: Batch
    digest: bytes = b""
    """Of the idempotency key, if there was one."""
    scores: bool = False
    backfill: bool = False
    """Whether readings without times are old ones, which raise no live events."""


class Point(Command, gc=False, omit_defaults=True):
    """A write of one number, without scores. It is the commonest, and cheaper than a `Write`."""

    value: float
    time: float
    """NaN if the sender gave none."""
    digest: bytes = b""

    def as_write(self) -> Write:
        return Write(self.stream, Batch(np.array([self.value]), np.array([self.time])), self.digest)


class Declare(Command):
    declaration: dict[str, Any]


class Import(Command):
    snapshot: Snapshot
    replace: bool


class Reset(Command):
    pass


class Delete(Command):
    pass


class Silence(Command):
    """Raise the event `silent`, unless the stream has had a reading since `last_seen`."""

    last_seen: float


class Refuse(Command):
    """Is logged in place of a command whose stream did not fit, so replay checks no limit."""

    limit: int


AnyCommand = Point | Write | Declare | Import | Reset | Delete | Silence | Refuse


class Alert(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """A live event with its stream's name, on its way into the fleet's feed."""

    stream: str
    event: StoredEvent


class BatchId(msgspec.Struct, frozen=True, array_like=True):
    """Identifies commands that a replica sent together, so that a resend is applied only once."""

    producer: str
    sequence: int
    size: int


class EntryHeader(msgspec.Struct, array_like=True):
    """An entry with its commands unread, for the replicas that hold none of their streams."""

    arrival: float
    commands: msgspec.Raw
    false_events: float
    """The server's setting at the time."""
    alerts: list[Alert]
    batches: list[BatchId]
    """In a cluster, each covers the next few of the commands."""
    shard: Shard
    format: int = 3
    """The storage format whose rules apply to it. Format 3 did not write this field."""

    def stream_names(self) -> Iterator[str]:
        for address in _decode_addresses(self.commands):
            yield address.stream


class Entry(EntryHeader):
    commands: list[AnyCommand]  # type: ignore[assignment]

    def stream_names(self) -> Iterator[str]:
        return (command.stream for command in self.commands)


class Context(msgspec.Struct, array_like=True, gc=False):
    """What a command takes from its entry."""

    sequence: int
    arrival: float
    false_events: float
    format: int = FORMAT


class _Address(msgspec.Struct, array_like=True, gc=False):
    """The first two fields of any command, which can be read without the rest."""

    tag: str
    stream: str


decode_entry = decoder(Entry)
decode_header = decoder(EntryHeader)
_decode_addresses = decoder(list[_Address])
