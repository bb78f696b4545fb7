"""Whether a request's body is a table."""

import json
import re

from densio_service.formats import float64
from densio_service.formats.tables import child

MEDIA_TYPES = (
    "text/csv",
    "text/tab-separated-values",
    "application/x-ndjson",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "application/vnd.ms-excel",  # xls, and on Windows also CSV
    "application/vnd.ms-excel.sheet.binary.macroenabled.12",
    "application/vnd.oasis.opendocument.spreadsheet",
    "application/vnd.apache.parquet",
    "application/zip",
)
OTHER_NAMES = re.compile(
    r"text/tsv|application/(csv|jsonl|(x-)?jsonlines|ndjson|x-parquet|x-zip-compressed|gzip"
    r"|vnd\.ms-excel\.sheet\.macroenabled\.12)"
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
KEY_AND_VALUE = re.compile(r"[A-Za-z]\w*\s*[:=](?!.*[ ,;\t][A-Za-z]\w*[:=])", re.ASCII)

FOREIGN = {
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|table)\b": "an HTML page",
    rb"(\xef\xbb\xbf)?\s*<(\?xml|\w+ xmlns)": "an XML document",
    rb"%PDF-": "a PDF document",
    rb"\x89HDF|CDF[\x01\x02\x05]": "an HDF5 or NetCDF file",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file",
    rb"TDSm": "a TDMS file",
    rb"SQLite format 3": "an SQLite database",
    rb"ARROW1\0": "an Arrow file",
    rb"\x93NUMPY": "a .npy array, which only fits and separations take",
    rb"(?s)(RIFF|RIFX|RF64)....WAVE": "a WAV recording, which only fits and separations take",
    rb"(?s)7z\xbc|Rar!\x1a|BZh\d1AY|\xfd7zXZ|\(\xb5/\xfd|.{257}ustar": "an archive other than zip",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image",
}


def is_table(media_type: str, start: bytes, *, has_options: bool = False) -> bool:
    """By its type or, if that says nothing, by its first bytes.

    Anything like JSON is left to be refused as JSON, and so is a single line, unless the sender
    `has_options` for a table.
    """
    if media_type not in VAGUE_TYPES:
        return media_type in MEDIA_TYPES or bool(OTHER_NAMES.fullmatch(media_type))
    if media_type == float64.MEDIA_TYPE and not has_options and not PLAIN_TEXT.match(start):
        return start.startswith(child.PACKED)
    if start.startswith((*child.PACKED, child.GZIP)) or foreign_format(start):
        return True
    if start.startswith(b"{") and start.find(b"{", 1) < 0:  # a reading from `curl -d`
        return False
    text = start.decode(json.detect_encoding(start), "replace").strip()
    if JSON_START.match(text):
        return JSON_LINES.match(text) is not None
    lines = re.split(r"\r\n?|\n", text)
    if len(lines) < 2 and len(start) < BYTES_NEEDED:
        return has_options
    return not (JSON_WITHIN.search(text) or all(map(KEY_AND_VALUE.match, lines)))


def foreign_format(start: bytes) -> str | None:
    """What the file is, if it is a known thing other than a table."""
    return next((name for mark, name in FOREIGN.items() if re.match(mark, start)), None)
