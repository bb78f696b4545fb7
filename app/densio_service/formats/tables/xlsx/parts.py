"""A workbook's parts as XML elements, at a bounded cost in time and memory."""

import posixpath
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import IO, NoReturn
from xml.parsers import expat

from densio_service.errors import Problem
from densio_service.formats.tables import limits

Element = tuple[str, dict[str, str], str, str]
"""Its name, its attributes, its text and its parent's name. Names have no namespace prefix."""

CHUNK_BYTES = 2**16
ZIP_DIRECTORY_ENTRY = b"PK\x01\x02"


class Parts:
    """Opening them checks the limits on the whole file, before any XML is parsed."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        entries = sum(chunk.count(ZIP_DIRECTORY_ENTRY) for chunk in _chunks(file))
        require_at_most(limits.XLSX_PARTS, entries, "parts")
        self._archive = zipfile.ZipFile(file)
        self._entries = {plain_name(entry.filename): entry for entry in self._archive.filelist}
        self.sizes = {part: entry.file_size for part, entry in self._entries.items()}
        self.share_read = 0.0
        """Of the part that is being read."""
        self._check_inflation(size)
        elements = sum(map(self._count_elements, self.sizes))
        require_at_most(limits.XLSX_ELEMENTS, elements, "XML elements, about two for each cell")

    def elements(self, part: str) -> Iterator[Element]:
        """In the order in which they end, so a cell's value comes before the cell."""
        parser = _Parser()
        with self._archive.open(self._entries[part]) as file:
            for chunk in _chunks(file):
                self.share_read = file.tell() / self.sizes[part]
                yield from parser.feed(chunk)
        yield from parser.feed(b"")

    def _check_inflation(self, size: int) -> None:
        """zipfile stops at a part's stated size, but only with the compression that xlsx allows."""
        parts = self._archive.filelist
        if {part.compress_type for part in parts} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise ValueError("it is compressed in a way that xlsx does not allow")
        most = min(max(limits.XLSX_RATIO * size, limits.SMALL_XLSX_BYTES), limits.XLSX_BYTES)
        if sum(part.file_size for part in parts) > most:
            raise Problem(
                413,
                f"An xlsx file of this size may inflate to at most {most:,} bytes. Save it as CSV.",
            )

    def _count_elements(self, part: str) -> int:
        with self._archive.open(self._entries[part]) as file:
            return sum(chunk.count(b"<") - chunk.count(b"</") for chunk in _chunks(file))


class _Parser:
    """expat, which builds no tree, with limits on all that it would otherwise keep in memory."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}  # of elements and attributes; expat fills it
        self._open: list[tuple[str, dict[str, str]]] = [("", {})]
        self._text: list[str] = []
        self._ended: list[Element] = []
        self._bytes_since_an_end = 0
        self._expat = expat.ParserCreate(intern=self._names)
        self._expat.buffer_text = True
        self._expat.StartElementHandler, self._expat.EndElementHandler = self._start, self._end
        self._expat.CharacterDataHandler = self._text.append
        self._expat.StartDoctypeDeclHandler = _refuse_doctype

    def feed(self, chunk: bytes) -> list[Element]:
        """The elements that end in this chunk. An empty chunk ends the part."""
        self._ended = []
        self._expat.Parse(chunk, not chunk)
        self._bytes_since_an_end = 0 if self._ended else self._bytes_since_an_end + len(chunk)
        require_at_most(limits.LINE_BYTES, self._bytes_since_an_end, "bytes in one tag or text")
        require_at_most(limits.XML_DEPTH, len(self._open), "levels of XML")
        require_at_most(limits.XML_NAMES, len(self._names), "different XML names in a part")
        return self._ended

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self._open.append((name.partition(":")[2] if ":" in name else name, attributes))
        self._text.clear()

    def _end(self, _: str) -> None:
        name, attributes = self._open.pop()
        self._ended.append((name, attributes, "".join(self._text), self._open[-1][0]))
        self._text.clear()


def plain_name(path: str) -> str:
    """A part's name in one spelling. Its letter case is free, and some programs use backslashes."""
    return posixpath.normpath(path.replace("\\", "/")).lstrip("/").lower()


def require_at_most(most: int, found: int, things: str) -> None:
    if found > most:
        raise Problem(413, f"An xlsx file may have at most {most:,} {things}. Save it as CSV.")


def _refuse_doctype(*_: object) -> NoReturn:
    """It could define entities, which multiply text."""
    raise ValueError("it has a DOCTYPE, which xlsx does not allow")


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, CHUNK_BYTES), b"")
