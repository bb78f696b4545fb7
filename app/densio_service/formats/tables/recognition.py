"""Whether a request's body is a table."""

import re

from densio_service.formats import float64
from densio_service.formats.tables import sheets

MEDIA_TYPES = (
    "text/csv",
    "text/tab-separated-values",
    "application/x-ndjson",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
)
OTHER_NAMES = (
    "text/tsv",
    "application/csv",
    "application/vnd.ms-excel",  # what Windows calls CSV
    "application/jsonl",
    "application/jsonlines",
    "application/x-jsonlines",
    "application/ndjson",
)
VAGUE_TYPES = ("", "application/x-www-form-urlencoded", "text/plain", float64.MEDIA_TYPE)

BYTES_NEEDED = 2**16

PLAIN_TEXT = re.compile(rb"(?!(.{8})\1)(?:\xef\xbb\xbf)?[\t\r\n -~]{32}", re.DOTALL)
"""Four doubles spell such text once in 10¹³ times, unless they are one double repeated."""

JSON_LINES = re.compile(rb"\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")
JSON_START = re.compile(rb"['`]*(?:\{|\[\s*(?:[-\d\"'{\[\]]|null|true|false|NaN|$))")
JSON_WITHIN = re.compile(
    rb"""\{\s*"[^"]|^[ \t]*["'][^"'\n]*["']\s*:|^[^"\n]*\}\s*$""", re.MULTILINE
)
KEY_AND_VALUE = re.compile(rb"[A-Za-z]\w*\s*[:=]")


def is_table(media_type: str, start: bytes) -> bool:
    """By its type or, if that says nothing, by its first bytes.

    Anything like JSON is left to be refused as JSON, and so is a single line.
    """
    if media_type not in VAGUE_TYPES:
        return media_type in MEDIA_TYPES + OTHER_NAMES
    if start.startswith(sheets.MAGIC):
        return True
    if media_type == float64.MEDIA_TYPE and not PLAIN_TEXT.match(start):
        return False
    if start.startswith(b"{") and start.find(b"{", 1) < 0:  # a reading from `curl -d`
        return False
    text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").strip()  # of any encoding
    if JSON_START.match(text):
        return JSON_LINES.match(text) is not None
    lines = text.splitlines()
    if len(lines) < 2 and len(start) < BYTES_NEEDED:
        return False
    return not (JSON_WITHIN.search(text) or all(map(KEY_AND_VALUE.match, lines)))
