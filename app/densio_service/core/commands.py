"""What the log holds: entries, each of the commands that were committed together.

Users' data depends on these layouts, and on the commands' class names. Changing one, other than by
adding a last field with a default, needs a new storage format and a step in migrations/.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from densio.arrays import Floats
from densio_service.asset_names import name_of
from densio_service.core.codec import decoder
from densio_service.core.shards import Shard
from densio_service.core.snapshot import AssetProgress, AssetSnapshot, Snapshot, Sources
from densio_service.core.timeline import EARLIEST_TIME
from densio_service.core.windows import NO_WINDOWS, Schedule
from densio_service.readings import Batch
from densio_service.schema.events import Transition
from densio_service.schema.incidents import Window
from densio_service.storage.protocol import FORMAT


class Command(msgspec.Struct, tag=True, array_like=True):
    stream: str
    """Or an asset's address."""


class Write(Command):
    batch: Batch
    digest: bytes = b""
    """Of the idempotency key, if there was one."""
    scores: bool = False
    backfill: bool = False
    """Whether readings without times are old ones, which raise no live events."""
    is_key_reusable: bool = False
    """Whether the same key with other readings is a new write, as on a socket."""
    repeats: bytes = b""
    """A bit for each reading: whether the stream's history had it just before this was logged."""
    is_continuation: bool = False
    """Whether it is part of a table, whose readings are matched by time and value under any key."""


class Point(Command, gc=False, omit_defaults=True):
    """A write of one number, without scores. It is the commonest, and cheaper than a `Write`."""

    value: float
    time: float
    """NaN if the sender gave none."""
    digest: bytes = b""
    is_key_reusable: bool = False

    def as_write(self) -> Write:
        batch = Batch(np.array([self.value]), np.array([self.time]))
        return Write(self.stream, batch, self.digest, is_key_reusable=self.is_key_reusable)


class Declare(Command):
    declaration: dict[str, Any]


class Inherit(Command):
    """Take on these defaults. The fold derives it from an entry's `defaults`."""

    declaration: dict[str, Any]


class Import(Command):
    snapshot: Snapshot
    replace: bool
    chunks: list[int] = []
    """The ids under which the export's chunks have been stored."""


class Reset(Command):
    pass


class Delete(Command):
    unless_changed_since: int | None = None
    """A log entry."""


class Archive(Command):
    """These chunks are stored: make them the stream's history, in place of what they cover."""

    version: int
    through: int
    manifest: bytes
    events_chunk: int
    readings: int = 0
    events: int = 0
    """How many of the oldest readings and events in memory they cover."""
    unarchived: list[bytes] = []
    """Chunks to take back into memory, when `keep` has become that small."""
    cut_by_budget: int | None = None
    """A new value for the history's."""


class Relearn(Command):
    """Learn anew from these chunks of the stream's history, and the readings in memory."""

    version: int
    chunks: list[bytes]


class Silence(Command):
    """Raise the event `silent`, unless the stream has had a reading since `last_seen`."""

    last_seen: float


class Refuse(Command):
    """Is logged in place of a command whose stream did not fit, so replay checks no limit."""

    limit: int


class LearnRows(Command):
    """Give an asset its members' aligned readings, unless it has moved on from `follows`."""

    follows: tuple[float, int]
    is_restart: bool
    """Whether it first forgets all that it has learned."""
    progress: AssetProgress
    """As these rows leave it."""
    times: Floats
    values: Floats
    """Row by row."""
    judged: int
    live_from: int
    """The first `judged` rows are relearned, and those before `live_from` are history."""
    timezone: str | None


class KeepSources(Command):
    members: list[str]
    sources: Sources


class ImportAsset(Command):
    snapshot: AssetSnapshot


AnyCommand = (
    Point
    | Write
    | Declare
    | Inherit
    | Import
    | Reset
    | Delete
    | Silence
    | Refuse
    | Archive
    | Relearn
    | LearnRows
    | KeepSources
    | ImportAsset
)


class Alert(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """A transition with its stream's name, on its way to the fleet's feed and incidents."""

    stream: str
    """Or an asset's address."""
    event: Transition

    @property
    def name(self) -> str:
        return name_of(self.stream)


class AssetDeclaration(msgspec.Struct):
    """It has a `prefix` or `streams`."""

    prefix: str | None
    streams: list[str] | None
    false_events: float | None
    history_until: float = EARLIEST_TIME
    """The newest time that its members had when it was declared."""

    @property
    def prefixes(self) -> list[str]:
        """The name of each stream that it takes starts with one of these."""
        return self.streams or [self.prefix or ""]

    def takes(self, name: str) -> bool:
        return name in (self.streams or ()) if self.prefix is None else name.startswith(self.prefix)

    def sensitivity(self, default: float) -> float:
        return default if self.false_events is None else self.false_events

    def given(self) -> dict[str, object]:
        fields = {"prefix": self.prefix, "streams": self.streams, "false_events": self.false_events}
        return {name: value for name, value in fields.items() if value is not None}


class Cursor(msgspec.Struct, frozen=True, array_like=True):
    """How far a receiver of notices has got."""

    receiver: str
    sent: int
    """The number of the last notice that it needs no more."""
    hold: float
    """The seconds for which no replica is to send it anything."""
    token: str
    """Empty to forget the receiver."""
    replaces: str
    """The token of the cursor that this follows. If that is no longer current, this is void."""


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
    """The storage format whose rules apply to it. Format 3 ended before this field."""
    checked_through: int = 0
    """The last entry that had been applied when its writes were checked for repeats."""
    defaults: list[tuple[str, dict[str, Any] | None]] = []
    """Fields to add to the declaration of a prefix, or None to remove that."""
    timezone: str | None = None
    """The server's, if it has changed."""
    windows: list[tuple[str, Window | None]] = []
    """Maintenance windows by id, with None for one that is removed."""
    cursors: list[Cursor] = []
    assets: list[tuple[str, AssetDeclaration | None]] = []
    """By address, with None for one that is deleted."""

    def stream_names(self) -> Iterator[str]:
        for address in _decode_addresses(self.commands):
            yield address.stream


class Entry(EntryHeader):
    commands: list[AnyCommand]  # type: ignore[assignment]

    def stream_names(self) -> Iterator[str]:
        return (command.stream for command in self.commands)


class Context(msgspec.Struct, gc=False):
    """What a command takes from its entry, and from the global state before that."""

    sequence: int
    arrival: float
    false_events: float
    format: int = FORMAT
    checked_through: int = 0
    schedule: Schedule = NO_WINDOWS


class _Address(msgspec.Struct, array_like=True, gc=False):
    """The first two fields of any command, which can be read without the rest."""

    tag: str
    stream: str


decode_entry = decoder(Entry)
decode_header = decoder(EntryHeader)
_decode_addresses = decoder(list[_Address])
