"""Fixed limits on tables. They bound the memory and the disk space that reading one takes."""

COLUMNS = 2000

LINE_BYTES = 2**20

XLSX_BYTES = 2**28
"""An xlsx file's parts, inflated."""

READINGS = 250_000_000
"""Each takes 32 bytes on disk until it is learned."""

WORDS = 100_000
"""Different labels, and also different names of streams."""
