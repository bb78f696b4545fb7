"""A column's cells to numbers and labels. The column as a whole settles its decimal mark."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np

from densio.arrays import Floats, Ints
from densio_service.errors import Problem
from densio_service.formats.cells import read_value
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.source import Cells, factorise, quote
from densio_service.readings import batch_of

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

_decode_numbers = msgspec.json.Decoder(list[float]).decode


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


def _as_json(joined: str, length: int) -> Floats | None:
    """Plain numbers are JSON's too, and its decoder is as exact as `float` and far quicker."""
    try:
        numbers = _decode_numbers(f"[{joined.replace(';', ',')}]")
    except (msgspec.DecodeError, UnicodeError):
        return None
    return np.fromiter(numbers, float, length) if len(numbers) == length else None


def _as_floats(joined: str, length: int) -> Floats | None:
    """NaN for what `float` refuses. None if that is most cells, since refusals are slow."""
    cells = joined.split(";")
    if len(cells) != length or "_" in joined:  # Python alone reads "1_2" as twelve.
        return None
    numbers: list[float] = []
    remaining, refused = map(float, cells), 0
    while len(numbers) < length:
        try:
            numbers.extend(remaining)
        except ValueError:
            numbers.append(math.nan)
            refused += 1
            if refused > 100 + 0.9 * len(numbers):
                return None
    return np.array(numbers)


class Labels(NamedTuple):
    """The cells that are labels."""

    positions: Ints
    which: Ints
    """Each one's index among the `texts`."""
    texts: list[str]


NO_LABELS = Labels(np.zeros(0, np.int64), np.zeros(0, np.int64), [])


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
        self._is_wordy = False  # If the last block was, trying this one as numbers is a waste.

    def read(self, cells: Cells, lines: Sequence[int]) -> tuple[Floats, Labels]:
        """The values, NaN where missing or a label, and the labels."""
        if self.options.missing:
            blanked = dict.fromkeys(self.options.missing, "")
            cells = [blanked.get(cell.strip(), cell) for cell in cells]
        joined = ";".join(cells)
        if self.mark is None and ("." in joined or "," in joined):
            self.mark = self._settle(cells, lines)
        if not (self.unit or self._is_wordy) and OTHER_MARK[self.mark or "."] not in joined:
            plain = joined.replace(",", ".")
            if (values := _as_json(plain, len(cells))) is not None:
                return values, NO_LABELS
            if (values := _as_floats(plain, len(cells))) is not None:
                return self._complete(values, cells, lines)
        return self._complete(np.full(len(cells), np.nan), cells, lines)

    def _complete(
        self, values: Floats, cells: Cells, lines: Sequence[int]
    ) -> tuple[Floats, Labels]:
        """Read the cells that are still NaN the slow way, each spelling once."""
        unread = np.flatnonzero(np.isnan(values))
        texts = cells if len(unread) == len(cells) else [cells[at] for at in unread.tolist()]
        _, spelled = factorise(texts)
        firsts = unread[np.flatnonzero(np.diff(np.maximum.accumulate(spelled), prepend=-1))]
        read = [self._read_cell(cells[at], lines[at]) for at in firsts.tolist()]
        values[unread] = batch_of(read, None).values[spelled]
        is_text = np.array([isinstance(value, str) for value in read], dtype=bool)
        positions, spelled = unread[is_text[spelled]], spelled[is_text[spelled]]
        self._is_wordy = 2 * len(positions) > len(cells)
        words = [value for value in read if isinstance(value, str)]
        return values, Labels(positions, (is_text.cumsum() - 1)[spelled], words)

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
