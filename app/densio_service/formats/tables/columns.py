"""A column's first cells, and what they show."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from densio.arrays import Floats
from densio_service.formats.cells import PER_SECOND, Precision
from densio_service.formats.tables import cells
from densio_service.formats.tables.cells import CellKind, kind_of

UNIX_SECONDS = (3e8, 5e9)
"""1979 to 2128. In milliseconds or finer units, those years are far outside this range."""

FEW_ROWS = 10
"""In fewer rows than this, any pattern could be chance."""

MOST_LABELS = 100
"""A column with more different words among its first cells is free text."""

WORDS_PER_NUMBER = 4
"""A sensor may say "ERR" for long, so words must outnumber numbers by this factor to prevail."""

MOSTLY = 0.8
"""The fraction of steps that must agree for a column to be sorted, or to count rows."""

NEARLY_ALL, CLOCK_JITTER = 0.95, 0.15
"""That fraction of a sampling clock's steps are within this fraction of the usual one."""

HUGE = 1e300
"""Larger numbers are ignored, since their differences could overflow."""


@dataclass(eq=False)
class Column:
    position: int
    cells: Sequence[str]
    name: str = ""
    has_header: bool = False
    caption: str = ""
    """Its name, and its cells in the rows between the header and the data, such as a unit."""

    def __post_init__(self) -> None:
        kinds = {cell: kind_of(cell) for cell in set(self.cells)}
        self.filled = [cell for cell in self.cells if kinds[cell] is not CellKind.MISSING]
        counts = Counter(map(kinds.__getitem__, self.filled))
        counts[CellKind.TEXT] //= WORDS_PER_NUMBER
        kind = max(counts, key=lambda kind: (counts[kind], kind is not CellKind.TEXT))
        units = Counter(map(cells.unit_of, self.filled if kind is CellKind.QUANTITY else ()))
        self.unit = next((unit for unit, n in units.items() if 2 * n > len(self.filled)), "")
        kind = CellKind.TEXT if kind is CellKind.QUANTITY and not self.unit else kind
        self.kind = kind if self.filled else CellKind.MISSING
        self.is_numeric = self.kind in (CellKind.NUMBER, CellKind.QUANTITY)
        self.distinct = len(set(self.filled))
        self.recurs = 2 * self.distinct <= len(self.filled)  # as names and labels do

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark, if a cell proves it."""
        return cells.proven_mark(self.filled, self.unit) if self.is_numeric else None

    @cached_property
    def numbers(self) -> Floats:
        with suppress(ValueError):  # Most columns are plain, and there may be thousands.
            if self.mark != ",":
                return np.array([x for x in map(float, self.filled) if abs(x) < HUGE])
        found = (cells.values_by_mark(cell).get(self.mark or ".") for cell in self.filled)
        finite = [number for number in found if number is not None and abs(number) < HUGE]
        return np.array(finite, dtype=float)

    @property
    def is_free_text(self) -> bool:
        varies = self.distinct > MOST_LABELS or (not self.recurs and self.distinct > FEW_ROWS // 2)
        return varies and self.kind is CellKind.TEXT and len(self.cells) >= FEW_ROWS

    @cached_property
    def is_whole(self) -> bool:
        return self.kind is CellKind.NUMBER and not np.any(self.numbers % 1)

    @property
    def digits(self) -> str:
        """Those of its typical number, if all are whole."""
        return f"{np.median(self.numbers):.0f}" if self.is_whole and len(self.numbers) else ""

    @property
    def counts_rows(self) -> bool:
        """Whether it goes up, or down, by one from each row to the next."""
        steps = np.diff(self.numbers) if self.is_whole else np.empty(0)
        return len(steps) > 0 and bool(max(np.mean(steps == 1), np.mean(steps == -1)) > MOSTLY)

    @property
    def is_sorted(self) -> bool:
        return runs_one_way(self.numbers)

    @property
    def is_evenly_spaced(self) -> bool:
        """Whether it steps like a sampling clock, allowing for rounding and a few gaps."""
        if len(self.numbers) < FEW_ROWS or not self.is_sorted:
            return False
        steps = np.diff(self.numbers)
        usual = np.median(steps)
        return bool(np.mean(np.abs(steps - usual) < CLOCK_JITTER * abs(usual)) > NEARLY_ALL)

    @property
    def is_unix_time(self) -> bool:
        return len(self.numbers) > 0 and unix_unit(float(np.median(self.numbers))) is not None


def runs_one_way(numbers: Floats) -> bool:
    """Whether most steps do. They may start again for each stream."""
    steps = np.sign(np.diff(numbers))
    return bool(abs(steps.sum()) >= MOSTLY * np.abs(steps).sum() > 0)


def unix_unit(stamp: float) -> Precision | None:
    """The unit in which the number is a Unix time of our age, if there is one."""
    low, high = UNIX_SECONDS
    return next((unit for unit, per in PER_SECOND.items() if low < stamp / per < high), None)
