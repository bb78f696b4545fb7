"""Fixed limits on tables. They bound the memory and the disk space that reading one takes."""

COLUMNS = 2000

LINE_BYTES = 2**20

XLSX_BYTES = 2**28
"""An xlsx file's parts, inflated."""

XLSX_RATIO, SMALL_XLSX_BYTES = 100, 2**22
"""It may inflate to so many times its size, or else to so many bytes."""

XLSX_CELLS = 2**25
"""Up to each row's last. The empty ones take no room in the file, but they take time."""

TEXT_LENGTH = 1000
"""Characters of a text that one file can repeat for free: an xlsx cell, or a JSON object's key."""

READINGS = 250_000_000
"""Each takes 32 bytes on disk until it is learned."""

WORDS = 100_000
"""Different labels, and also different names of streams."""
