"""The cluster's snapshots: objects that never change, and a manifest that says which ones count.

The manifest has, for each partition, the place in the log that its objects cover. That place only
moves forward, by compare-and-set, so a replica that saves late or twice harms nothing.
"""

from collections import defaultdict
from collections.abc import Collection

import msgspec
from nats.js.api import Header, StreamConfig
from nats.js.errors import NotFoundError

from densio_service.cluster.broker import Broker
from densio_service.cluster.objects import Objects
from densio_service.cluster.retries import insist
from densio_service.storage import FORMAT, Cut, Fold, require_known_format
from densio_service.streams.records import decoder, encode
from densio_service.streams.shards import PARTITIONS, partition_of
from densio_service.turns import in_turns, one_by_one

BYTES_A_PIECE = 2**22


class Part(msgspec.Struct, frozen=True):
    """Objects are named PARTITION-SEQUENCE-REPLICA-PIECE, and common-SEQUENCE-REPLICA."""

    covered: int = 0
    common: str | None = None
    stem: str = ""
    pieces: int = 0

    def objects(self) -> list[str]:
        return [f"{self.stem}-{piece}" for piece in range(self.pieces)]


class Manifest(msgspec.Struct):
    format: int = FORMAT
    parts: list[Part] = msgspec.field(default_factory=lambda: [Part()] * PARTITIONS)

    @property
    def covered(self) -> int:
        """No replica needs the log up to here."""
        return min(part.covered for part in self.parts)


Piece = list[tuple[str, int, bytes]]
decode_piece = decoder(Piece)


class Snapshots:
    def __init__(self, broker: Broker, objects: Objects, replica: str) -> None:
        self._broker, self._objects, self._replica = broker, objects, replica
        self._stream, self._subject = f"{broker.prefix}_manifest", f"{broker.prefix}.manifest"
        self.loaded_revision = 0

    async def ensure(self) -> None:
        config = StreamConfig(self._stream, subjects=[self._subject], max_msgs_per_subject=1)
        await self._broker.ensure_stream(config)

    async def load(self, partitions: Collection[int], fold: Fold) -> int:
        """Returns the place in the log to go on from."""
        self.loaded_revision, manifest = await insist(self._read)
        parts = [manifest.parts[partition] for partition in partitions]
        oldest = min(parts, key=lambda part: part.covered)
        fold.begin(
            oldest.covered, await self._objects.get(oldest.common) if oldest.common else None
        )
        for name in (name for part in parts for name in part.objects()):
            for snapshot in decode_piece(await self._objects.get(name)):
                fold.restore(*snapshot)
        return oldest.covered

    async def upload(self, cut: Cut, changed_by: dict[int, int]) -> dict[int, Part]:
        """Store those partitions that have changed since the manifest's, as far as is known.

        `changed_by` has, for each partition, an entry after which it had no change up to the cut.
        """
        _, manifest = await insist(self._read)
        common = f"common-{cut.sequence}-{self._replica}"
        await self._objects.put(common, cut.common)
        names = defaultdict(list)
        async for turn in in_turns(cut.names, 2000):
            for name in turn:
                names[partition_of(name)].append(name)
        parts = {}
        for partition, changed in changed_by.items():
            stem, pieces = "", 0
            if changed > manifest.parts[partition].covered:
                stem = f"{partition}-{cut.sequence}-{self._replica}"
                pieces = await self._upload_pieces(stem, names[partition], cut)
            parts[partition] = Part(cut.sequence, common, stem, pieces)
        return parts

    async def _upload_pieces(self, stem: str, names: list[str], cut: Cut) -> int:
        piece: Piece = []
        pieces = size = 0
        async for name in one_by_one(names):
            if snapshot := await cut.snapshot(name):
                piece.append((name, *snapshot))
                size += len(snapshot[1])
            if size >= BYTES_A_PIECE or name == names[-1]:
                await self._objects.put(f"{stem}-{pieces}", encode(piece))
                piece, pieces, size = [], pieces + 1, 0
        return pieces

    async def publish(self, parts: dict[int, Part]) -> Manifest:
        """Put them in the manifest, where it has nothing newer. One with no stem is unchanged."""

        async def merge() -> Manifest:
            revision, manifest = await self._read()
            for partition, part in parts.items():
                held = manifest.parts[partition]
                if part.covered > held.covered:
                    objects = part if part.stem else held
                    manifest.parts[partition] = Part(
                        part.covered, part.common, objects.stem, objects.pieces
                    )
            manifest.format = FORMAT
            unless_changed = {Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: str(revision)}
            data = msgspec.json.encode(manifest)
            await self._broker.js.publish(self._subject, data, headers=unless_changed)
            return manifest

        return await insist(merge)

    async def tidy(self, manifest: Manifest) -> None:
        """Delete the objects that neither this manifest nor any later one can name."""
        named = {name for part in manifest.parts for name in (part.common, *part.objects())}
        for name in set(await self._objects.names()) - named:
            owner, sequence, _ = name.split("-", 2)
            covered = manifest.covered if owner == "common" else manifest.parts[int(owner)].covered
            if int(sequence) <= covered:
                await self._objects.delete(name)

    async def _read(self) -> tuple[int, Manifest]:
        try:
            message = await self._broker.js.get_last_msg(self._stream, self._subject)
        except NotFoundError:
            return 0, Manifest()
        manifest = msgspec.json.decode(message.data or b"", type=Manifest)
        require_known_format(manifest.format, f"The NATS stream {self._stream}")
        return message.seq or 0, manifest
