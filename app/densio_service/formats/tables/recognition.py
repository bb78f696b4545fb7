"""Whether a request's body is a table."""

import json
import re

from densio_service.formats import float64
from densio_service.formats.tables.sources import workbook

MEDIA_TYPES = (
    "text/csv",
    "text/tab-separated-values",
    "application/x-ndjson",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "application/vnd.ms-excel",  # xls, and on Windows also CSV
    "application/vnd.ms-excel.sheet.binary.macroenabled.12",
    "application/vnd.oasis.opendocument.spreadsheet",
)
OTHER_NAMES = (
    "text/tsv",
    "application/csv",
    "application/vnd.ms-excel.sheet.macroenabled.12",  # xlsx with macros
    "application/jsonl",
    "application/jsonlines",
    "application/x-jsonlines",
    "application/ndjson",
)
VAGUE_TYPES = ("", "application/x-www-form-urlencoded", "text/plain", float64.MEDIA_TYPE)
"""What clients send when they are told nothing."""

BYTES_NEEDED = 2**16
"""How much of a body `is_table` should see."""

PLAIN_TEXT = re.compile(rb"(?!(.{8})\1)(?:\xef\xbb\xbf)?[\t\r\n -~]{32}", re.DOTALL)
"""Text, as against float64 bytes. Four different doubles spell such text once in 10¹³ times."""

JSON_LINES = re.compile(r"\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")
JSON_START = re.compile(r"['`]*(?:\{|\[\s*(?:[-\d\"'{\[\]]|null|true|false|NaN|$))")
JSON_WITHIN = re.compile(
    r"""\{\s*"[^"]                      # an object starts
    | ^[ \t]* ["'][^"'\n]*["'] \s* :  # a line starts with a key
    | ^[^"\n]* \} \s* $               # a line ends an object""",
    re.MULTILINE | re.VERBOSE,
)
KEY_AND_VALUE = re.compile(r"[A-Za-z]\w*\s*[:=]", re.ASCII)


def is_table(media_type: str, start: bytes) -> bool:
    """By its type or, if that says nothing, by its first bytes.

    Anything like JSON is left to be refused as JSON, and so is a single line.
    """
    if media_type not in VAGUE_TYPES:
        return media_type in MEDIA_TYPES + OTHER_NAMES
    if start.startswith(workbook.MAGICS):
        return True
    if media_type == float64.MEDIA_TYPE and not PLAIN_TEXT.match(start):
        return False
    if start.startswith(b"{") and start.find(b"{", 1) < 0:  # a reading from `curl -d`
        return False
    text = start.decode(json.detect_encoding(start), "replace").strip()
    if JSON_START.match(text):
        return JSON_LINES.match(text) is not None
    lines = re.split(r"\r\n?|\n", text)
    if len(lines) < 2 and len(start) < BYTES_NEEDED:
        return False
    return not (JSON_WITHIN.search(text) or all(map(KEY_AND_VALUE.match, lines)))
