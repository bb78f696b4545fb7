"""A column's cells to numbers and labels. The column as a whole settles its decimal mark."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints
from densio_service.errors import Problem
from densio_service.formats.cells import read_value
from densio_service.formats.tables.blocks import TextCells, factorize
from densio_service.formats.tables.diagnostics import quote
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.parse.numbers import OTHER_MARK, proven_mark, values_by_mark
from densio_service.readings import batch_of

MOST_FAILURES = 100
FAILURE_FRACTION = 0.9
"""Bulk conversion stops once its failures pass both limits."""


def _as_floats(cells: TextCells) -> Floats:
    """NaN for what `float` refuses. If that is most cells it gives up, since failures are slow."""
    numbers: list[float] = []
    remaining, failures = map(float, cells), 0
    while len(numbers) < len(cells):
        try:
            numbers.extend(remaining)
        except ValueError:
            numbers.append(math.nan)
            failures += 1
            if failures > max(MOST_FAILURES, FAILURE_FRACTION * len(numbers)):
                return np.full(len(cells), np.nan)
    return np.array(numbers, float)


class LabelCells(NamedTuple):
    """The cells that are labels."""

    positions: Ints
    which: Ints
    """Each one's index among the `texts`."""
    texts: list[str]


NO_LABELS = LabelCells(np.zeros(0, np.int64), np.zeros(0, np.int64), [])


@dataclass
class ValueReader:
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

    def read(self, cells: TextCells, lines: Sequence[int]) -> tuple[Floats, LabelCells]:
        """The values, NaN where missing or a label, and the labels."""
        if self.options.missing:
            blanked = dict.fromkeys(self.options.missing, "")
            cells = [blanked.get(cell.strip(), cell) for cell in cells]
        joined = "".join(cells)
        if self.mark is None and ("." in joined or "," in joined):
            self.mark = self._settle(cells, lines)
        plain, other = cells, OTHER_MARK[self.mark or "."]
        if other in joined or "_" in joined:  # `float` would read "1_2" as twelve.
            plain = ["" if other in cell or "_" in cell else cell for cell in plain]
        if self.mark == ",":
            plain = [cell.replace(",", ".") for cell in plain]
        return self._complete(_as_floats(plain), cells, lines)

    def _complete(
        self, values: Floats, cells: TextCells, lines: Sequence[int]
    ) -> tuple[Floats, LabelCells]:
        """Read the cells that are still NaN one by one, each spelling once."""
        unread = np.flatnonzero(np.isnan(values))
        if not len(unread):
            return values, NO_LABELS
        texts = cells if len(unread) == len(cells) else [cells[at] for at in unread.tolist()]
        _, which = factorize(texts)
        # Spellings are numbered as they are first seen, which is where the running maximum rises.
        firsts = unread[np.flatnonzero(np.diff(np.maximum.accumulate(which), prepend=-1))]
        meanings = [self._read_cell(cells[at], lines[at]) for at in firsts.tolist()]
        values[unread] = batch_of(meanings, None).values[which]
        is_label = np.array([isinstance(meaning, str) for meaning in meanings], dtype=bool)
        label_numbers, has_label = is_label.cumsum() - 1, is_label[which]
        labels = [meaning for meaning in meanings if isinstance(meaning, str)]
        return values, LabelCells(unread[has_label], label_numbers[which[has_label]], labels)

    def _read_cell(self, cell: str, line: int) -> float | str:
        found = values_by_mark(cell, self.unit)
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

    def _settle(self, cells: TextCells, lines: Sequence[int]) -> str | None:
        """The decimal mark, or None while no cell depends on it."""
        if mark := proven_mark(cells, self.unit):
            return mark
        distinct = dict.fromkeys(cells)
        meanings = {cell: set(values_by_mark(cell, self.unit).values()) for cell in distinct}
        ambiguous = next((cell for cell in distinct if len(meanings[cell]) > 1), None)
        if ambiguous is None:
            return None
        written = "." if "." in ambiguous else ","
        # In a spreadsheet's export, 1.234 beside 987 may well be a thousand and more.
        has_hundreds = any(len(n) == 1 and 100 <= abs(min(n)) < 1000 for n in meanings.values())
        is_export = self.delimiter in (";", "\t")
        expected = self.neighbours_mark or ("," if self.delimiter == ";" else ".")
        if written == expected and not (has_hundreds and is_export):
            return written
        if mark := self.search_for_mark() or self.neighbours_mark:
            return mark
        small, large = sorted(meanings[ambiguous], key=abs)
        raise Problem(
            422,
            f"Line {lines[cells.index(ambiguous)]}: {quote(ambiguous)} may be {small:g} or"
            f" {large:g}, and no other cell settles it. Give the decimal mark: `decimal=.` or"
            " `decimal=,`.",
        )
