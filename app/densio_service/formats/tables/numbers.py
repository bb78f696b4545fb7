"""A column's cells to numbers and labels. The column as a whole settles its decimal mark."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from densio.arrays import Floats
from densio_service.errors import Problem
from densio_service.formats.cells import read_value
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.source import Cells, quote

Scan = Callable[[], Iterable[tuple[Cells, Sequence[int]]]]
"""Reads a column again from its start, in blocks of cells with their lines."""

OTHER_MARK = {".": ",", ",": "."}
SPELLING = {
    mark: re.compile(rf"[-+]?(?:[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+|\d*)(?:[{mark}]\d*)?")
    for mark, other in OTHER_MARK.items()
}
PLAIN = str.maketrans("−－＋．，０１２３４５６７８９", "--+.,0123456789")
GROUP_GAP = re.compile(r"(?<=\d)[ '’\u00a0\u202f](?=\d{3}(?!\d))")
BOOKKEEPERS_MINUS = re.compile(r"^\((.+)\)$|^(.+)-$")
WITH_UNIT = re.compile(r"([$€£¥]?)\s*(.*?\d)\s*((?:[^\W\d_]|[%°‰$€£¥℃℉])[^\s,;=]{0,9})?")


def readings_of(text: str) -> dict[str, float]:
    """The number that the text spells under each decimal mark, if it spells one."""
    text = BOOKKEEPERS_MINUS.sub(r"-\1\2", GROUP_GAP.sub("", text.strip()).translate(PLAIN))
    digits = text.lower().partition("e")[0]
    found = {}
    for mark, other in OTHER_MARK.items():
        if SPELLING[mark].fullmatch(digits) and (other not in digits or digits == text):
            with suppress(ValueError):
                found[mark] = float(text.replace(other, "").replace(mark, "."))
    return found


def unit_of(text: str) -> str:
    """The "°C" of "21.5 °C", or nothing."""
    match = WITH_UNIT.fullmatch(text.strip()[:60])
    return match[1] + (match[3] or "") if match and readings_of(match[2]) else ""


def proven_mark(cells: Iterable[str], unit: str = "") -> str | None:
    """The decimal mark of the first cell that is a number under only one."""
    for cell in cells:
        if ("." in cell or "," in cell) and len(found := readings_of(_without(unit, cell))) == 1:
            return next(iter(found))
    return None


def _without(unit: str, cell: str) -> str:
    return cell.replace(unit, "") if unit else cell


@dataclass
class NumberReader:
    options: TableOptions
    scan: Scan
    delimiter: str | None
    neighbours_mark: str | None
    """The decimal mark of the table's other columns, if they agree."""
    unit: str = ""
    mark: str | None = field(init=False)

    def __post_init__(self) -> None:
        self.mark = self.options.decimal

    def read(self, cells: Cells, lines: Sequence[int]) -> tuple[Floats, dict[int, str]]:
        """The values, NaN where missing or a label, and the labels by position."""
        if self.options.missing:
            blanked = dict.fromkeys(self.options.missing, "")
            cells = [blanked.get(cell.strip(), cell) for cell in cells]
        joined = "".join(cells)
        if self.mark is None and ("." in joined or "," in joined):
            self.mark = self._settle(cells, lines)
        values, unread = self._read_plain(cells, joined)
        known: dict[str, float | str] = {}
        labels = {}
        for position in unread:
            if (cell := cells[position]) not in known:
                known[cell] = self._read_cell(cell, lines[position])
            if isinstance(value := known[cell], str):
                labels[position], value = value, math.nan
            values[position] = value
        return values, labels

    def _read_plain(self, cells: Cells, joined: str) -> tuple[Floats, Iterable[int]]:
        """Those that `float` reads as they are meant, and the positions of the others."""
        if "_" in joined or self.unit or (self.mark == "," and "." in joined):
            return np.empty(len(cells)), range(len(cells))
        if self.mark == ",":
            cells = [cell.replace(",", ".") for cell in cells]
        numbers: list[float] = []
        unread, remaining = [], map(float, cells)
        while len(numbers) < len(cells):
            try:
                numbers.extend(remaining)
            except ValueError:
                unread.append(len(numbers))
                numbers.append(math.nan)
        return np.array(numbers), unread

    def _read_cell(self, cell: str, line: int) -> float | str:
        found = readings_of(_without(self.unit, cell))
        if (mark := self.mark or ".") in found:
            return found[mark]
        if found and not self.options.decimal:
            raise Problem(
                422,
                f"Line {line}: {quote(cell)} does not have the decimal mark {mark!r} of the numbers"
                " before it. Correct it, or give `decimal` to reject those with the other mark.",
            )
        value = cell.strip() if found else read_value(cell)
        is_boolean = isinstance(value, str) and value.lower() in ("true", "false")
        return str(value).lower() if is_boolean else value  # as JSON spells them

    def _settle(self, cells: Cells, lines: Sequence[int]) -> str | None:
        """The decimal mark, or None while no cell depends on it."""
        distinct = dict.fromkeys(cells)
        if mark := proven_mark(distinct, self.unit):
            return mark
        readings = {cell: set(readings_of(_without(self.unit, cell)).values()) for cell in distinct}
        doubtful = next((cell for cell in distinct if len(readings[cell]) > 1), None)
        if doubtful is None:
            return None
        written = "." if "." in doubtful else ","
        # In a spreadsheet's export, 1.234 beside 987 may well be a thousand and more.
        has_hundreds = any(len(n) == 1 and 100 <= abs(min(n)) < 1000 for n in readings.values())
        is_export = self.delimiter in (";", "\t")
        expected = self.neighbours_mark or ("," if self.delimiter == ";" else ".")
        if written == expected and not (has_hundreds and is_export):
            return written
        proofs = (proven_mark(dict.fromkeys(more), self.unit) for more, _ in self.scan())
        if mark := next(filter(None, proofs), self.neighbours_mark):
            return mark
        small, large = sorted(readings[doubtful], key=abs)
        raise Problem(
            422,
            f"Line {lines[cells.index(doubtful)]}: {quote(doubtful)} may be {small:g} or"
            f" {large:g}, and no other cell settles it. Give the decimal mark: `decimal=.` or"
            " `decimal=,`.",
        )
