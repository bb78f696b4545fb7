"""The sequence number of an entry that the disk is known to hold, kept outside the database.

SQLite takes a damaged frame for the end of its write-ahead log, and cannot know that its file is
an old copy. Only a record elsewhere shows that acknowledged entries are gone.
"""

import logging
import os
import zlib
from pathlib import Path

from densio_service.storage.flush import flush

logger = logging.getLogger(__name__)

DIGITS = 20


def read_watermark(path: Path) -> int:
    """0 if there is none. A damaged one proves nothing about the database, so it counts as none."""
    line = path.read_bytes() if path.exists() else b""
    digits = line[:DIGITS]
    if digits.isdigit() and line == _line(int(digits)):
        return int(digits)
    if line:
        logger.warning("%s is damaged, so lost writes cannot be noticed at this start.", path)
    return 0


def write_watermark(path: Path, sequence: int) -> None:
    """Overwrite it in place, which needs no room on the disk and touches a single sector."""
    is_new = not path.exists()
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
        file.write(_line(sequence))
        file.truncate()
    flush(path)
    if is_new:
        flush(path.parent)


def _line(sequence: int) -> bytes:
    digits = b"%0*d" % (DIGITS, sequence)
    return b"%s %08x\n" % (digits, zlib.crc32(digits))
