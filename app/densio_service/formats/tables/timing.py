"""Which columns give each row's time.

Every way of making times from the columns is read on the first rows. The right one is readable,
tells the rows apart, and runs in one direction.
"""

import re
from functools import cached_property

import numpy as np

from densio.arrays import Floats
from densio_service.errors import Problem
from densio_service.formats.tables import fields, words
from densio_service.formats.tables.blocks import as_cells
from densio_service.formats.tables.cells import CellKind
from densio_service.formats.tables.columns import FEW_ROWS, MOSTLY, Column, runs_one_way
from densio_service.formats.tables.dates import DAY, is_abbreviation
from densio_service.formats.tables.diagnostics import quote, quote_some
from densio_service.formats.tables.fields import CLOCK, COUNT, DATE, MERIDIEM

COMPACT = {8: "Ymd", 10: "YmdH", 12: "YmdHM", 14: "YmdHMS", 3: "HM", 4: "HM", 5: "HMS", 6: "HMS"}
"""The fields of a number, by its digits."""

FINER = {"d": "H", "j": "H", "H": "M", "M": "S", "S": "f"}
MOST_TRIED = 12
LIKE_TIME = re.compile(r"^.{0,24}(\d:\d\d\b|\d\d[-/.]\d\d?[-/.]\d\d(?![\d.])|\d{8}T).{0,30}$")


class Timing:
    """Some columns, each with its role as in `fields`, and the times of their first rows."""

    def __init__(self, parts: dict[Column, str]) -> None:
        self.parts, self.columns = parts, list(parts)
        self.counts = COUNT in parts.values()
        self.is_relative = self.counts and not self.columns[0].is_unix_time

    @cached_property
    def times(self) -> Floats:
        """Those that can be read, in the order of day and month that reads most."""
        if self.counts:
            return self.columns[0].numbers
        parts = [(as_cells(column.cells), role) for column, role in self.parts.items()]
        readings = (fields.read_times(parts, order)[0] for order in ("dmy", "mdy"))
        return max((times[~np.isnan(times)] for times in readings), key=len)

    @cached_property
    def score(self) -> tuple[int, float]:
        """How many different times it gives, and the share of its steps that are the usual one."""
        steps = np.diff(distinct := np.unique(self.times))
        return len(distinct), float(np.mean(steps == np.median(steps))) if len(steps) else 0

    @property
    def is_readable(self) -> bool:
        return len(self.times) >= MOSTLY * len(self.columns[0].filled) > 0

    @property
    def is_daily(self) -> bool:
        return not self.counts and not np.any(self.times % DAY)


def candidates(columns: list[Column], *, are_given: bool = False) -> list[Timing]:
    """If the columns `are_given` as the time, their headers need not say so."""
    found: list[Timing] = []
    for start in columns:
        days = _days(start, columns, are_given) if len(found) < MOST_TRIED else []
        ways = [_refined(day, columns, are_given) for day in days]
        if len(start.digits) in (2, 4) and not (are_given or words.field_of(start.name) == "Y"):
            ways = [way for way in ways if runs_one_way(way.times) and way.score[1] > 0.5]
        found += sorted(ways, key=lambda way: way.score, reverse=True)[:1]
    used = {column for timing in found for column in timing.columns}
    counts = [c for c in columns if c not in used and _is_count(c) and len(columns) > 1]
    return found + [Timing({column: COUNT}) for column in counts]


def choose(timings: list[Timing]) -> Timing | None:
    """The first with about as many different times as any other, unlike the date of an export.

    Dates go before seconds since a start, a period's start before its end, and UTC before local.
    """

    def rank(timing: Timing) -> tuple[bool, bool, bool]:
        header = {word for column in timing.columns for word in words.words_of(column.name)}
        return 2 * timing.score[0] <= most, bool(header & words.END), not header & {"utc", "gmt"}

    timings = [t for t in timings if not t.is_relative and t.score[0] > 1] or timings
    most = max((timing.score[0] for timing in timings), default=0)
    return min(timings, key=rank, default=None)


def given(columns: list[Column], date_format: str | None) -> Timing:
    """The timing that uses all of the columns, which the option `time` names."""
    whole = [t for t in candidates(columns, are_given=True) if len(t.columns) == len(columns)]
    if whole and not date_format:
        return whole[0]
    if len(columns) > 1 and not date_format:
        cells = quote_some([column.cells[0] for column in columns])
        raise Problem(422, f"time: {cells} make no time. Give a `date_format` for them together.")
    roles = {CellKind.NUMBER: COUNT, CellKind.QUANTITY: COUNT, CellKind.CLOCK: CLOCK}
    return Timing({c: DATE if date_format else roles.get(c.kind, DATE) for c in columns})


def refuse_unused(timing: Timing | None, others: list[Column]) -> None:
    """A column that looks like times must not be passed over while the rows lack theirs."""
    if timing and not (timing.is_daily and 2 * timing.score[0] <= len(timing.times)):
        return
    named = [column for column in others if words.field_of(column.name)]
    for column in (c for c in others if not (timing and c.kind is CellKind.DATE)):
        is_named = words.means_time(column.name)
        if column.is_numeric:
            is_part = column in named and (len(named) > 1 or column.is_sorted)
            is_part |= not timing and _is_like_year(column) and len(column.cells) >= FEW_ROWS
            is_unix = column.position == 0 and column.is_unix_time and column.is_sorted
            is_suspect = is_part or is_unix or bool(timing and (is_named or column in named))
        else:
            alike = filter(re.compile(r"\d" if is_named else LIKE_TIME).search, column.filled)
            is_suspect = 2 * len(list(alike)) > len(column.cells)
        if is_suspect:
            cause = "without a date" if column.kind is CellKind.CLOCK else "in no known form"
            raise Problem(
                422,
                f"Column {quote(column.name)} seems to hold times, such as"
                f" {quote(column.filled[0])}, but {cause}. Give `time=none` to take the rows in"
                " their order, or else `time` (its columns, from the year down) or `date_format`.",
            )


def _days(start: Column, columns: list[Column], are_given: bool) -> list[Timing]:
    """The readable ways of making dates that start with this column."""
    if start.kind is CellKind.DATE:
        return [Timing({start: DATE})]
    digits, is_open = start.digits, are_given or not start.has_header
    year, ways = {start: "Y" if len(digits) == 4 else "y"}, []
    if digits[:2] in ("19", "20") and len(digits) in (8, 10, 12, 14):
        if is_open or words.hints_time(start.name) or start.is_sorted:
            ways = [{start: COMPACT[len(digits)]}]
    elif digits and words.field_of(start.name) == "Y":
        near = sorted(columns, key=lambda column: -abs(column.position - start.position))
        named = {words.field_of(column.name): column for column in near if column.is_numeric}
        if "d" in named and "m" not in named:
            named.setdefault("j", named["d"])
        own = next((own for own in ("md", "j", "m") if {*own} <= named.keys()), "")
        if own or (len(digits) == 4 and start.is_sorted and start.distinct == len(start.filled)):
            ways = [year | {named[field]: field for field in own}]
    leads = is_open and len(digits) in (2, 4) and start is columns[0]
    if not ways and (leads or _is_like_year(start)):
        before, after = columns[: (at := columns.index(start))][-2:], columns[at + 1 :]
        if sum(0 < len(c.digits) <= 2 for c in before) < 2:  # Else it may follow a day and a month.
            owns = ("md", "jmd", "j") if len(digits) == 4 else ("md",)
            ways = [year | dict(zip(after, o, strict=False)) for o in owns if len(o) <= len(after)]
    return [timing for timing in map(Timing, ways) if timing.is_readable]


def _is_like_year(column: Column) -> bool:
    return re.fullmatch(r"(19|20)\d\d", column.digits) is not None and column.distinct <= 3


def _refined(timing: Timing, columns: list[Column], are_given: bool) -> Timing:
    """With the columns that go on from its last field: "End time" from "End date"."""
    last, role = next(reversed(timing.parts.items()))
    field = FINER.get(role[-1], "f") if role != DATE else "H" if timing.is_daily else "f"
    own, options = set(words.words_of(last.name)), {}
    for gap, column in enumerate(columns, -columns.index(last)):
        is_free = column.filled and column not in timing.parts
        if is_free and (finer := _finer(timing, column, field, gap == 1, are_given)):
            options[len(own.intersection(words.words_of(column.name))), -abs(gap), gap] = finer
    return _refined(options[max(options)], columns, are_given) if options else timing


def _finer(old: Timing, column: Column, field: str, is_next: bool, is_given: bool) -> Timing | None:
    """The timing with this column as its next field, if the name or the effect says so."""
    name, first = column.name, old.columns[0]
    is_unnamed = not column.has_header or (_is_like_year(first) and not words.field_of(first.name))
    is_open = is_given or (is_next and is_unnamed and field != "f")
    is_clock = field == "H" and (words.means_time(name) or is_abbreviation(name))
    is_dotted = (is_clock or is_open) and fields.DOTTED_CLOCK.match(column.filled[0])
    if field == "H" and (column.kind is CellKind.CLOCK or is_dotted):
        return Timing(old.parts | {column: CLOCK})
    if is_next and {*map(str.upper, column.filled)} <= {"AM", "PM"}:
        return Timing(old.parts | {column: MERIDIEM})
    is_named = words.field_of(name) == field or (field == "M" and name.lower() == "mm")
    may_be = is_named or ((is_clock or is_open) and (column.is_whole or field == "S"))
    if not may_be or not column.is_numeric or field in old.parts.values():
        return None
    lengths = {len(cell.partition(".")[0]) for cell in column.filled}
    new = Timing(old.parts | {column: COMPACT.get(max(lengths), field) if field == "H" else field})
    if not new.is_readable:
        return None
    is_padded = len(lengths) == 1 and any(re.match(r"0\d", cell) for cell in column.filled)
    # Numbers without a name might as well count sensors, so they must step as a clock's do.
    is_cyclic = column.numbers.max() > fields.RANGES[field][1] / 2 or new.score[1] >= MOSTLY
    adds = new.score[0] > old.score[0] and runs_one_way(new.times)
    is_fixed = column.distinct == 1 and (is_clock or (field != "H" and is_padded))
    is_sure = is_given or (is_next and (is_named or is_fixed or (is_clock and is_padded)))
    return new if is_sure or (adds and (is_named or is_clock or is_padded or is_cyclic)) else None


def _is_count(column: Column) -> bool:
    """A header alone does not settle it: `T` may be a temperature, and `time` a lap time."""
    if column.kind is not CellKind.NUMBER:
        return False
    is_first, header = column.position == 0, words.words_of(column.name)
    if not column.has_header:
        is_clock = is_first and column.is_evenly_spaced and not column.counts_rows
        return (column.is_unix_time and column.is_sorted) or is_clock
    if header == ["t"]:
        is_sorted = is_first and column.name == "t" and column.is_sorted
        return column.is_unix_time or column.is_evenly_spaced or is_sorted
    if words.means_time(column.name):
        may_be_a_duration = "time" in header and "date" not in header
        return column.is_unix_time or column.is_sorted or not may_be_a_duration
    return words.hints_time(column.name) and column.is_sorted and (is_first or column.is_unix_time)
