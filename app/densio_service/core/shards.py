"""Which replica holds which streams.

A name falls in one of a fixed number of partitions, and a shard is a run of them. Only partitions
are stored, so the number of shards can change at any time.
"""

import zlib
from typing import NamedTuple

from densio_service import limits

PARTITIONS = limits.SHARDS


def partition_of(name: str) -> int:
    return zlib.crc32(name.encode()) % PARTITIONS


def shard_of(name: str, shards: int) -> int:
    return partition_of(name) * shards // PARTITIONS


class Shard(NamedTuple):
    number: int = 0
    of: int = 1

    def holds(self, name: str) -> bool:
        return self.of == 1 or shard_of(name, self.of) == self.number

    @property
    def partitions(self) -> range:
        first, last = (-(-PARTITIONS * n // self.of) for n in (self.number, self.number + 1))
        return range(first, last)

    def overlaps(self, other: "Shard") -> bool:
        mine, theirs = self.partitions, other.partitions
        return mine.start < theirs.stop and theirs.start < mine.stop
