"""A column's cells to numbers and labels. The column as a whole settles its decimal mark."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from densio.arrays import Floats, Ints
from densio_service.errors import Problem
from densio_service.formats.cells import read_value
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.remarks import quote
from densio_service.formats.tables.source import Cells, factorise
from densio_service.readings import batch_of

OTHER_MARK = {".": ",", ",": "."}
SPELLING = {
    mark: re.compile(rf"[-+]?(?:[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+|\d*)(?:[{mark}]\d*)?")
    for mark, other in OTHER_MARK.items()
}
"""Digits with a decimal mark, and perhaps with the other mark between the thousands."""

TO_ASCII = str.maketrans("−－＋．，０１２３４５６７８９", "--+.,0123456789")
GROUP_GAP = re.compile(r"(?<=\d)[ '’\u00a0\u202f](?=\d{3}(?!\d))")
BOOKKEEPERS_MINUS = re.compile(r"^\((.+)\)$|^(.+)-$")  # (4) or 4-
WITH_UNIT = re.compile(r"([$€£¥]?)\s*(.*?\d)\s*((?:[^\W\d_]|[%°‰$€£¥℃℉])[^\s,;=]{0,9})?")

# These two spare most cells the slow way.
LETTER_BUT_E = re.compile("[A-DF-Za-df-z]")
ONLY_WITH_A_POINT = re.compile(r"-?[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})")

LONGEST_MEASURE = 60

FREE_REFUSALS, MOST_REFUSED = 100, 0.9
"""`float` is given up once it has refused this many cells, plus this share of those tried."""

_decode_numbers = msgspec.json.Decoder(list[float]).decode


def readings_of(text: str) -> dict[str, float]:
    """The number that the text spells under each decimal mark, if it spells one.

    >>> readings_of("1,234"), readings_of("(1.234,5)")
    ({'.': 1234.0, ',': 1.234}, {',': -1234.5})
    """
    if LETTER_BUT_E.search(text):
        return {}
    if ONLY_WITH_A_POINT.fullmatch(text):
        return {".": float(text)}
    text = GROUP_GAP.sub("", text.strip()).translate(TO_ASCII)
    if negative := BOOKKEEPERS_MINUS.match(text):
        text = f"-{negative[1] or negative[2]}"
    digits = text.lower().partition("e")[0]
    found = {}
    for mark, other in OTHER_MARK.items():
        if SPELLING[mark].fullmatch(digits) and (other not in digits or digits == text):
            with suppress(ValueError):
                found[mark] = float(text.replace(other, "").replace(mark, "."))
    return found


def unit_of(text: str) -> str:
    """The "°C" of "21.5 °C", or nothing."""
    match = WITH_UNIT.fullmatch(text.strip()[:LONGEST_MEASURE])
    return match[1] + (match[3] or "") if match and readings_of(match[2]) else ""


def proven_mark(cells: Cells, unit: str = "") -> str | None:
    """The decimal mark of the first cell that is a number under only one."""
    for cell in dict.fromkeys(cells):
        if ("." in cell or "," in cell) and len(found := readings_of(_without(unit, cell))) == 1:
            return next(iter(found))
    return None


def _without(unit: str, cell: str) -> str:
    return cell.replace(unit, "") if unit else cell


def as_plain_numbers(joined: str, length: int) -> Floats | None:
    """So many cells, joined by semicolons, if all are numbers as JSON spells them.

    JSON's decoder is as exact as `float`, and far quicker.
    """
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
            if refused > FREE_REFUSALS + MOST_REFUSED * len(numbers):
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
    """Reads one column, block after block: in bulk where its cells are plain, else one by one."""

    options: TableOptions
    _: KW_ONLY
    unit: str = ""
    delimiter: str | None = None
    neighbours_mark: str | None = None
    """The decimal mark of the table's other columns, if they agree."""
    search_for_mark: Callable[[], str | None] = lambda: None
    """Looks through the whole column for a cell that proves the decimal mark."""

    def __post_init__(self) -> None:
        self.mark: str | None = self.options.decimal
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
            if (values := as_plain_numbers(plain, len(cells))) is not None:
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
        _, which = factorise(texts)
        # Spellings are numbered as they are first seen, which is where the running maximum rises.
        firsts = unread[np.flatnonzero(np.diff(np.maximum.accumulate(which), prepend=-1))]
        meanings = [self._read_cell(cells[at], lines[at]) for at in firsts.tolist()]
        values[unread] = batch_of(meanings, None).values[which]
        is_label = np.array([isinstance(meaning, str) for meaning in meanings], dtype=bool)
        label_numbers, has_label = is_label.cumsum() - 1, is_label[which]
        self._is_wordy = 2 * int(has_label.sum()) > len(cells)
        labels = [meaning for meaning in meanings if isinstance(meaning, str)]
        return values, Labels(unread[has_label], label_numbers[which[has_label]], labels)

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
        if mark := proven_mark(cells, self.unit):
            return mark
        distinct = dict.fromkeys(cells)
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
        if mark := self.search_for_mark() or self.neighbours_mark:
            return mark
        small, large = sorted(readings[doubtful], key=abs)
        raise Problem(
            422,
            f"Line {lines[cells.index(doubtful)]}: {quote(doubtful)} may be {small:g} or"
            f" {large:g}, and no other cell settles it. Give the decimal mark: `decimal=.` or"
            " `decimal=,`.",
        )
