"""A long JSON write, parsed a piece at a time so that the thread that does it lets others run.

A list is cut at commas. If each piece is a valid list by itself, no cut fell inside a string or an
object, and the pieces add up to the whole. Otherwise the text is parsed whole, which also names
any fault by its true position.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import cast

from densio_service.errors import Problem
from densio_service.formats import json
from densio_service.formats.cells import Cell, Precision
from densio_service.readings import Batch, Rows

BYTES_A_PIECE = 2**16

SPACE = b" \t\r\n"

NEXT_LIST = re.compile(
    rb"""
    (?: \A_\{ | (?<=\])_, )   # the start of the body, or the comma after a list
    _"(values|times)"_:_\[    # a key, and the start of its list
    """.replace(b"_", b"[%b]*+" % SPACE),
    re.VERBOSE,
)
"""In the pattern, `_` stands for any of JSON's white space."""

AFTER_CELL, AFTER_ROW = re.compile(rb"(,)"), re.compile(rb"\}\s*+(,)")


class UncuttableError(Exception):
    """The text is not laid out as expected, or is at fault."""


def read_batch(text: bytes, precision: Precision) -> Batch:
    json.check_items(text)
    try:
        body = _readings_in_pieces(text)
    except (UncuttableError, Problem):
        return json.read_batch(text, precision)
    return json.to_one_batch(body, precision)


def read_rows(text: bytes, precision: Precision) -> Rows:
    json.check_items(text)
    with suppress(UncuttableError, Problem):
        return _rows_in_pieces(text, precision)
    return json.read_rows(text, precision)


def _readings_in_pieces(text: bytes) -> json.Readings:
    body: dict[str, list[Cell]] = {}
    end = 0
    while (opening := NEXT_LIST.match(text, end)) and (name := opening[1].decode()) not in body:
        body[name], end = [], text.find(b"]", opening.end()) + 1
        for piece in _pieces(text, opening.end(), end - 1, AFTER_CELL):
            body[name] += _cells(name, piece)
    if not body or text[end:].strip(SPACE) != b"}":
        raise UncuttableError
    return cast(json.Readings, body)


def _cells(name: str, piece: bytes) -> list[Cell]:
    if name == "values":
        return json.parse(json.READINGS, b'{"values":%b}' % piece)["values"]
    return json.parse(json.READINGS, b'{"values":[],"times":%b}' % piece)["times"] or []


def _rows_in_pieces(text: bytes, precision: Precision) -> Rows:
    start, end = text.find(b"["), text.rfind(b"]")
    if not 0 <= start < end or (text[:start] + text[end + 1 :]).strip(SPACE):
        raise UncuttableError
    rows = Rows([], [], [])
    for piece in _pieces(text, start + 1, end, AFTER_ROW):
        for column, more in zip(rows, json.read_rows(piece, precision), strict=True):
            column.extend(more)  # type: ignore[attr-defined]
    return rows


def _pieces(text: bytes, start: int, end: int, comma: re.Pattern[bytes]) -> Iterator[bytes]:
    """The items in `text[start:end]`, as several short JSON lists."""
    while start <= end:
        cut = comma.search(text, start + BYTES_A_PIECE, end)
        stop = cut.start(1) if cut else end
        if not (items := text[start:stop].strip(SPACE)):
            raise UncuttableError  # An empty piece is valid, and would hide a stray comma.
        yield b"[%b]" % items
        start = stop + 1
