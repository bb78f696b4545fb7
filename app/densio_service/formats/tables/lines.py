"""A file as lines of text."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

from densio_service.errors import Problem
from densio_service.formats.tables import limits

SAMPLE_BYTES = 2**16

ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
"""A table has too few words to tell more code pages apart: "°C" alone passes for Chinese."""


def inspect(path: Path) -> bytes:
    """Check the length of the lines, and return the part that says most about the encoding."""
    sample, unfinished = b"", 0
    with path.open("rb") as file:
        for block in iter(partial(file.read, SAMPLE_BYTES), b""):
            if not sample or (sample.isascii() and not block.isascii()):
                sample = block = block + file.read(4)  # not to end within its one odd character
            ends = [at for at in (block.find(b"\n"), block.find(b"\r")) if at >= 0]
            unfinished += min(ends, default=len(block))
            if unfinished > limits.LINE_BYTES:
                raise Problem(413, f"A table's lines may have at most {limits.LINE_BYTES:,} bytes.")
            if ends:
                unfinished = len(block) - 1 - max(block.rfind(b"\n"), block.rfind(b"\r"))
    return sample


def detect_encoding(sample: bytes) -> str:
    import chardet

    encoding = chardet.detect(sample, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise Problem(
            415,
            "The file is neither text nor xlsx. Unpack it, or save it as CSV or xlsx. If it is"
            " text, give its `encoding`.",
        )
    return encoding.lower()


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield file
    except UnicodeError as error:
        cause = getattr(error, "reason", error)
        raise Problem(422, f"The file is not {encoding} ({cause}). Give its `encoding`.") from None


def share_read(file: TextIO, size: int) -> float:
    return file.buffer.tell() / size
