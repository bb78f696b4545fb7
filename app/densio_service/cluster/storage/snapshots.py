"""The cluster's snapshots: objects that never change, and a manifest that says which ones count.

The manifest has, for each partition, the sequence number that its objects cover. That number only
rises, by compare-and-set, so a replica that saves late or twice harms nothing.
"""

from collections import defaultdict

import msgspec
from msgspec.structs import replace
from nats.js.api import StreamConfig
from nats.js.errors import NotFoundError

from densio_service.cluster.nats.broker import Broker
from densio_service.cluster.nats.objects import Objects
from densio_service.cluster.nats.retries import retry
from densio_service.core.codec import decoder, encode
from densio_service.core.shards import PARTITIONS, partition_of
from densio_service.scheduling import in_slices, one_by_one
from densio_service.storage.protocol import FORMAT, Checkpoint, Fold, require_known_format

PIECE_BYTES = 2**22
"""A partition is stored as objects of about this size, so that none fills the memory."""

NAMES_PER_SLICE = 2000


class Partition(msgspec.Struct, frozen=True):
    """One partition in the manifest. Users' data depends on this layout."""

    covered: int = 0
    """The sequence number up to which its objects have every change."""
    global_state: str | None = msgspec.field(default=None, name="common")
    """The object common-SEQUENCE-REPLICA, which has the global state as of `covered`."""
    stem: str = ""
    """PARTITION-SEQUENCE-REPLICA. Its streams are in the objects STEM-0, STEM-1, and so on."""
    pieces: int = 0
    format: int = 3
    """Of the replica that got as far as `covered`. Format 3 ended before this field."""

    def objects(self) -> list[str]:
        return [f"{self.stem}-{piece}" for piece in range(self.pieces)]


class Manifest(msgspec.Struct):
    format: int = FORMAT
    parts: list[Partition] = msgspec.field(default_factory=lambda: [Partition()] * PARTITIONS)

    @property
    def covered(self) -> int:
        """No replica needs the log up to here."""
        return min(part.covered for part in self.parts)

    def merged_with(self, parts: dict[int, Partition]) -> "Manifest":
        """Take the parts that are newer. One with no stem is unchanged, and keeps its objects."""
        merged = list(self.parts)
        for partition, part in parts.items():
            held = merged[partition]
            if part.covered > held.covered:
                source = part if part.stem else held
                merged[partition] = replace(part, stem=source.stem, pieces=source.pieces)
        return Manifest(FORMAT, merged)


Piece = list[tuple[str, int, bytes]]
"""For each stream: its name, the last entry that it covers, and its snapshot."""

decode_piece = decoder(Piece)


class Snapshots:
    def __init__(self, broker: Broker, objects: Objects, replica: str, partitions: range) -> None:
        self._broker, self._objects, self._replica = broker, objects, replica
        self._stream, self._subject = broker.names("manifest")
        self._partitions = partitions
        self._last_change = dict.fromkeys(
            partitions, 0
        )  # the latest checkpoint at which each had changed
        self.loaded_revision = 0  # of the manifest

    async def ensure(self) -> None:
        config = StreamConfig(self._stream, subjects=[self._subject], max_msgs_per_subject=1)
        await self._broker.ensure_stream(config)

    async def load(self, fold: Fold) -> tuple[int, int]:
        """Begin the fold anew with the snapshots. Returns the log's position and format there."""
        self.loaded_revision, manifest = await retry(self._read)
        parts = [manifest.parts[partition] for partition in self._partitions]
        oldest = min(parts, key=lambda part: part.covered)
        state = await self._objects.get(oldest.global_state) if oldest.global_state else None
        fold.begin(oldest.covered, state)
        for name in (name for part in parts for name in part.objects()):
            for snapshot in decode_piece(await self._objects.get(name)):
                fold.restore(*snapshot)
        return oldest.covered, oldest.format

    def note_changes(self, checkpoint: Checkpoint) -> None:
        """Call this for every checkpoint, even one left to a standby, which may fail to save."""
        self._last_change |= dict.fromkeys(
            map(partition_of, checkpoint.changed), checkpoint.sequence
        )

    async def upload(self, checkpoint: Checkpoint) -> dict[int, Partition]:
        """Store the partitions that have changed since the manifest's. The others get no stem."""
        _, manifest = await retry(self._read)
        global_state = f"common-{checkpoint.sequence}-{self._replica}"
        await self._objects.put(global_state, checkpoint.global_state)
        names = defaultdict(list)
        async for some in in_slices(checkpoint.names, NAMES_PER_SLICE):
            for name in some:
                names[partition_of(name)].append(name)
        parts = {}
        for partition, last_change in self._last_change.items():
            stem, pieces = "", 0
            if last_change > manifest.parts[partition].covered:
                stem = f"{partition}-{checkpoint.sequence}-{self._replica}"
                pieces = await self._upload_pieces(stem, names[partition], checkpoint)
            parts[partition] = Partition(checkpoint.sequence, global_state, stem, pieces, FORMAT)
        return parts

    async def _upload_pieces(self, stem: str, names: list[str], checkpoint: Checkpoint) -> int:
        """Store these streams, and return the number of pieces that they took."""
        piece: Piece = []
        pieces = size = 0
        async for name in one_by_one(names):
            if snapshot := await checkpoint.snapshot(name):
                piece.append((name, *snapshot))
                size += len(snapshot[1])
            if size >= PIECE_BYTES or name == names[-1]:
                await self._objects.put(f"{stem}-{pieces}", encode(piece))
                piece, pieces, size = [], pieces + 1, 0
        return pieces

    async def publish(self, parts: dict[int, Partition]) -> Manifest:
        """Put uploaded parts in the manifest, and return it as it then is."""

        async def compare_and_set() -> Manifest:
            while True:
                revision, manifest = await self._read()
                merged = manifest.merged_with(parts)
                data = msgspec.json.encode(merged)
                if await self._broker.append_after(self._subject, revision, data):
                    return merged

        return await retry(compare_and_set)

    async def delete_unused(self, manifest: Manifest) -> None:
        """Delete the objects that neither this manifest nor any later one can name."""
        named = {name for part in manifest.parts for name in (part.global_state, *part.objects())}
        for name in set(await self._objects.names()) - named:
            owner, sequence, _ = name.split("-", 2)
            covered = manifest.covered if owner == "common" else manifest.parts[int(owner)].covered
            if int(sequence) <= covered:
                await self._objects.delete(name)

    async def _read(self) -> tuple[int, Manifest]:
        """The manifest's revision, and the manifest."""
        try:
            message = await self._broker.js.get_last_msg(self._stream, self._subject)
        except NotFoundError:
            return 0, Manifest()
        manifest = msgspec.json.decode(message.data or b"", type=Manifest)
        require_known_format(manifest.format, f"The NATS stream {self._stream}")
        return message.seq or 0, manifest
