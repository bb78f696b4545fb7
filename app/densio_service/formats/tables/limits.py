"""Fixed limits on tables. They bound the time, the memory and the disk space that one takes."""

COLUMNS = 4000

LINE_BYTES = 2**20
"""A line of text, or one tag or text of a workbook's XML."""

READINGS = 250_000_000
"""Each takes 32 bytes on disk until it is learned."""

WORDS = 100_000
"""Different labels, and also different names of streams."""

TEXT_LENGTH = 1000
"""What is read of a workbook's cell, and the most that nested keys of JSON may add up to."""

XLSX_BYTES = 2**28
"""A workbook's parts once inflated, and also the text of a sheet's cells."""

XLSX_RATIO, SMALL_XLSX_BYTES = 100, 2**22
"""A workbook may inflate to this many times its size, or else to this many bytes."""

XLSX_ELEMENTS = 20_000_000
"""XML elements in a workbook. Excel reaches `XLSX_BYTES` first, unless the cells are empty."""

XLSX_CELLS = 2**25
"""A sheet's filled rows times its columns."""

XLSX_PARTS = 10_000

XLSX_SMALL_PART_BYTES = 2**25
"""Each of the parts that describe a workbook: its styles, its list of sheets, and its links."""

XLSX_STYLES = 2**16
"""Excel itself stops at 65,490."""

XML_DEPTH, XML_NAMES = 100, 1000
"""Levels of nesting, and different names of elements and attributes, in one part of a workbook."""
