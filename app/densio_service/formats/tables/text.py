"""A file as lines of text."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

from densio_service.errors import Problem
from densio_service.formats.tables import limits

CHUNK_BYTES = 2**16

ENCODING_SAMPLE_BYTES = 2**23

ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
"""A table has too few words to tell more code pages apart: "°C" alone passes for Chinese."""


def check_line_lengths(path: Path) -> None:
    """After this, reading a line cannot fill the memory."""
    unfinished = 0  # bytes since the last line end
    with path.open("rb") as file:
        for chunk in iter(partial(file.read, CHUNK_BYTES), b""):
            ends = [at for at in (chunk.find(b"\n"), chunk.find(b"\r")) if at >= 0]
            unfinished += min(ends, default=len(chunk))
            if unfinished > limits.LINE_BYTES:
                raise Problem(413, f"A table's lines may have at most {limits.LINE_BYTES:,} bytes.")
            if ends:
                unfinished = len(chunk) - 1 - max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))


def detect_encoding(path: Path) -> str:
    import chardet

    with path.open("rb") as file:
        sample = file.read(ENCODING_SAMPLE_BYTES)
    found = chardet.detect(sample, max_bytes=ENCODING_SAMPLE_BYTES, include_encodings=ENCODINGS)
    if found["encoding"] is None:
        raise Problem(
            415,
            "The file is binary, in a format that is not read. Export it as CSV. If it is text,"
            " give its `encoding`.",
        )
    return found["encoding"].lower().replace("ascii", "utf-8")  # Later lines may need more.


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield file
    except UnicodeError as error:
        cause = getattr(error, "reason", error)
        raise Problem(422, f"The file is not {encoding} ({cause}). Give its `encoding`.") from None
