"""A column's cells to numbers and labels. The column as a whole settles its decimal mark."""

import math
from contextlib import closing, suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densio.arrays import Floats, Ints
from densio_service.errors import Problem
from densio_service.formats.cells import read_value
from densio_service.formats.history_csv import unguarded
from densio_service.formats.tables.blocks import Cells, factorize
from densio_service.formats.tables.cells import PLACEHOLDER, CellKind, proven_mark, values_by_mark
from densio_service.formats.tables.columns import Column
from densio_service.formats.tables.diagnostics import quote
from densio_service.formats.tables.layout import Layout
from densio_service.formats.tables.options import TableOptions
from densio_service.readings import batch_of

PLAIN_NUMBER = {mark: rf"^-?[0-9]+([{mark}][0-9]+)?([eE][-+]?[0-9]+)?$" for mark in ".,"}


class DecimalMarks:
    """Evidence for a column whose first cells, such as 1,234, fit either decimal mark."""

    def __init__(self, layout: Layout, columns: list[Column]) -> None:
        self.layout, self._columns = layout, [c for c in columns if c.kind is not CellKind.DATE]
        self._proven: dict[Column, str] | None = None
        marks = {column.mark for column in layout.columns if column.mark}
        self.usual = marks.pop() if len(marks) == 1 else layout.source.decimal  # if they agree

    def search(self, column: Column) -> str | None:
        """The mark that a later cell proves. One pass through the file serves all columns."""
        if self._proven is None:
            self._proven, columns = {}, self._columns
            with closing(self.layout.blocks()) as blocks:
                while columns and (data := next(blocks, None)):
                    for own in columns:
                        if mark := proven_mark(_with_marks(data.columns[own.position]), own.unit):
                            self._proven[own] = mark
                    columns = [own for own in columns if own not in self._proven]
        return self._proven.get(column)


class ValueReader:
    """Reads one column, block after block: in bulk where its cells are plain, else one by one."""

    def __init__(self, column: Column, marks: DecimalMarks, options: TableOptions) -> None:
        self.column, self.marks, self.options = column, marks, options
        self.mark: str | None = options.decimal
        self._missing = {cell.strip() for cell in options.missing or ()}
        self._codes = [x for cell in self._missing if isinstance(x := read_value(cell), float)]

    def read(self, cells: Cells, lines: Ints) -> tuple[Floats, list[str], Ints]:
        """The values, NaN where missing or a label; some labels; and each cell's index among these.

        That is -1, or an empty label, for a cell that is none.
        """
        self.mark = self.mark or self._settle(cells, lines)
        values, labels, which = self._read_plain(cells), [], np.full(len(cells), -1)
        if len(unread := np.flatnonzero(np.isnan(values))):
            texts, which[unread] = factorize(cells.take(unread))
            # Spellings are numbered as they are first seen, where the running maximum rises.
            firsts = np.flatnonzero(np.diff(np.maximum.accumulate(which), prepend=-1))
            meanings = list(map(self._read_cell, texts, lines[firsts].tolist()))
            values[unread] = batch_of(meanings, None).values[which[unread]]
            labels = [meaning if isinstance(meaning, str) else "" for meaning in meanings]
        for code in self._codes:
            values[values == code] = np.nan
        return values, labels, which

    def _read_plain(self, cells: Cells) -> Floats:
        """NaN where a cell is not just a number."""
        if self.column.kind is CellKind.TEXT:
            return np.full(len(cells), np.nan)
        with suppress(pa.ArrowInvalid):
            if self.mark != ",":
                return np.array(cells.cast(pa.float64()))
        is_plain = pc.match_substring_regex(cells, PLAIN_NUMBER[self.mark or "."])
        return np.array(
            pc.replace_substring(pc.if_else(is_plain, cells, "nan"), ",", ".").cast("f8")
        )

    def _read_cell(self, cell: str, line: int) -> float | str:
        is_placeholder = self.column.kind is not CellKind.TEXT and PLACEHOLDER.fullmatch(cell)
        if is_placeholder or cell in self._missing:
            return math.nan
        found = values_by_mark(cell, self.column.unit)
        if (mark := self.mark or ".") in found:
            return found[mark]
        if found and not self.options.decimal:
            raise Problem(
                422,
                f"Line {line}: {quote(cell)} does not have the decimal mark {mark!r} of the numbers"
                " before it. Correct it, or give `decimal` to reject those with the other mark.",
            )
        value = cell if found else read_value(unguarded(cell))
        is_boolean = isinstance(value, str) and value.lower() in ("true", "false")
        return str(value).lower() if is_boolean else value  # as JSON spells them

    def _settle(self, cells: Cells, lines: Ints) -> str | None:
        """The decimal mark, or None while no cell depends on it."""
        unit, delimiter = self.column.unit, self.marks.layout.source.delimiter
        marked = [cell for cell in _with_marks(cells) if cell not in self._missing]
        if (mark := proven_mark(marked, unit)) or not marked:
            return mark
        distinct = [cell for cell in cells.unique().to_pylist() if cell not in self._missing]
        meanings = {cell: set(values_by_mark(cell, unit).values()) for cell in distinct}
        ambiguous = next((cell for cell in distinct if len(meanings[cell]) > 1), None)
        if ambiguous is None:
            return None
        written = "." if "." in ambiguous else ","
        # In a spreadsheet's export, 1.234 beside 987 may well be a thousand and more.
        has_hundreds = any(len(n) == 1 and 100 <= abs(min(n)) < 1000 for n in meanings.values())
        is_export = delimiter in (";", "\t")
        expected = self.marks.usual or ("," if delimiter == ";" else ".")
        if written == expected and not (has_hundreds and is_export):
            return written
        if mark := self.marks.search(self.column) or self.marks.usual:
            return mark
        small, large = sorted(meanings[ambiguous], key=abs)
        where = f"Line {lines[cells.index(ambiguous).as_py()]}: {quote(ambiguous)}"
        remedy = "Give the decimal mark: `decimal=.` or `decimal=,`."
        raise Problem(422, f"{where} may be {small:g} or {large:g}. {remedy}")


def _with_marks(cells: Cells) -> list[str]:
    """The distinct cells that have a point or a comma."""
    distinct = cells.unique()
    return list(distinct.filter(pc.match_substring_regex(distinct, "[.,]")).to_pylist())
