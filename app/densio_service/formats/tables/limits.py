"""Fixed limits on tables. They bound the time, the memory and the disk space that one takes."""

from typing import NamedTuple

COLUMNS = 4000
LINE_BYTES = 2**20
WORKBOOK_BYTES = 2**28

READINGS = 250_000_000
"""Each takes 32 bytes on disk until it is learned."""

DISTINCT_TEXTS = 100_000
"""Different labels, and also different names of streams."""

TEXT_LENGTH = 1000
"""What is read of a workbook's cell, and the most that nested keys of JSON may add up to."""

CELLS_PER_BLOCK = 2**17
"""Read at a time, from JSON or Parquet."""

CHILDREN_AT_ONCE = 2
"""Each packed file is read by a process of its own. Others wait."""


class Allowance(NamedTuple):
    """A limit that grows with the file, so that a small file cannot cost what a large one does."""

    base: int
    per_mib: int
    most: int

    def for_size(self, file_bytes: int) -> int:
        return min(self.base + self.per_mib * file_bytes // 2**20, self.most)


UNPACKED_MIB = Allowance(base=128, per_mib=100, most=4096)
"""The file in an archive, or the text of a Parquet file's cells."""

WORKBOOK_INFLATED_MIB = Allowance(base=32, per_mib=100, most=256)
"""A workbook's parts once inflated, and also the text of a sheet's cells."""

CHILD_MEMORY_MIB = Allowance(base=256, per_mib=500, most=1536)
"""calamine takes 32 bytes for each cell, empty or not, of the rectangle round the filled ones."""

CHILD_CPU_SECONDS = Allowance(base=10, per_mib=20, most=180)
