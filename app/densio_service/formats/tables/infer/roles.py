"""Which columns are the time, the names and the readings."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from densio_service.errors import Problem
from densio_service.formats.tables.blocks import TextCells
from densio_service.formats.tables.diagnostics import Diagnostics, quote, quote_some
from densio_service.formats.tables.infer import words
from densio_service.formats.tables.infer.columns import FEW_ROWS, Column
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.parse import dates
from densio_service.formats.tables.parse.kinds import CellKind

MANY_REPEATS = 0.3
"""If a larger fraction of rows repeat an earlier time, the table may be in long form."""

FEW_REPEATS = 0.02
"""Columns are a key if a smaller fraction of rows repeat an earlier row's cells in them."""

MOSTLY_FILLED = 0.9
"""The fraction of its cells that a column of names must fill."""

MOST_KEYS_TRIED = 12
MOST_KEYS_AT_ONCE = 2
"""The search for a key tries combinations of candidate columns, within these limits."""

REASONS_QUOTED = 5


@dataclass(frozen=True)
class Roles:
    time: list[Column]
    """No column, one, or a date and a time of day."""
    names: list[Column]
    """In long form, their cells name each row's stream."""
    readings: list[Column]
    unused: dict[Column, str]
    """Each with the reason."""


def assign_roles(
    columns: list[Column],
    options: TableOptions,
    diagnostics: Diagnostics,
    *,
    one: bool,
    numeric: bool,
) -> Roles:
    """What the options give is kept. The rest is worked out in the order time, names, readings."""
    if options.value and options.columns:
        raise Problem(422, "Give either `value` or `columns`.")
    wanted = (options.value,) if options.value else options.columns
    readings = _given(columns, "value" if options.value else "columns", wanted)
    time, names = _given(columns, "time", options.time), _given(columns, "name", options.name)
    if time and len(time) > 2:
        raise Problem(422, "time: Give one column, or a date and a time of day.")
    given = {*(readings or ()), *(time or ()), *(names or ())}
    free = [column for column in columns if column not in given]
    if time is None:
        time = _find_time(free, is_alone=len(columns) == 1)
    free = [column for column in free if column not in time]
    if names is None:
        names = _find_names(free, time, readings or [])
    free = [column for column in free if column not in names]
    if readings:
        unused = dict.fromkeys(free, "not asked for")
    else:
        unused = _without_readings(free, options, is_long=bool(names), numeric=numeric)
        readings = [column for column in free if column not in unused]
        if one and len(readings) > 1:
            readings = [_single_column(readings)]
            unused = {c: unused.get(c, "one column is read") for c in free if c not in readings}
    if not readings:
        raise _no_readings(unused)
    if time and not names and _fraction_repeated(time) > MANY_REPEATS:
        diagnostics.notes.add(
            "Many rows have equal times. If a column tells them apart, see `name`."
        )
    return Roles(time, names, readings, unused)


def _no_readings(unused: dict[Column, str]) -> Problem:
    reasons = [f"{quote(column.name)}: {reason}" for column, reason in unused.items()]
    hint = f" ({'; '.join(reasons[:REASONS_QUOTED])})" if reasons else ""
    return Problem(422, f"The table has no column of readings{hint}. Name one with `value`.")


def _given(columns: list[Column], option: str, given: Sequence[str] | None) -> list[Column] | None:
    """The columns that an option names, or None if it was left out."""
    if given is None:
        return None
    known = {str(column.position + 1): column for column in columns}
    known |= {column.name.casefold(): column for column in columns}
    known |= {column.name: column for column in columns}
    if option in ("time", "name") and [text.lower() for text in given] == ["none"]:
        return []
    found = [known.get(text.strip()) or known.get(text.strip().casefold()) for text in given]
    if None in found:
        absent, names = given[found.index(None)], quote_some([column.name for column in columns])
        raise Problem(422, f"{option}: There is no column {quote(absent)}, only {names}.")
    return list(dict.fromkeys(filter(None, found)))


def _find_time(columns: list[Column], *, is_alone: bool) -> list[Column]:
    """The first candidate with about as many different times as any other.

    That passes over a column with the date of the export. The start of a period is preferred to
    its end.
    """
    candidates = [
        _with_clock(column, columns) for column in columns if column.kind is CellKind.DATE
    ]
    if not is_alone:
        candidates += [[column] for column in columns if _is_numeric_time(column)]
    if not candidates:  # Times that cannot be read are better refused than passed over.
        named = (c for c in columns if c.kind is CellKind.TEXT and words.means_time(c.name))
        return [c for c in named if any(map(str.isdigit, c.filled[0]))][:1]
    candidates.sort(key=lambda time: bool(words.END.intersection(words.words_of(time[0].name))))
    counts = [len(set(_keys(candidate))) for candidate in candidates]
    return next(c for c, count in zip(candidates, counts, strict=True) if 2 * count > max(counts))


def _with_clock(date: Column, columns: list[Column]) -> list[Column]:
    """The date, and if it has no time of day, the column that does: "End time" for "End date"."""
    clocks = [column for column in columns if column.kind is CellKind.CLOCK]
    if not clocks or any(dates.clock_of(cell).seconds for cell in date.filled):
        return [date]

    def affinity(clock: Column) -> tuple[int, int, int]:
        shared = set(words.words_of(clock.name)).intersection(words.words_of(date.name))
        return len(shared), -abs(clock.position - date.position), clock.position

    return [date, max(clocks, key=affinity)]


def _is_numeric_time(column: Column) -> bool:
    """A header alone does not settle it: `T` may be a temperature, and `time` a lap time."""
    if column.kind is not CellKind.NUMBER:
        return False
    if not column.has_header:
        is_clock = column.is_evenly_spaced and not column.counts_rows
        return (column.is_unix_time and column.is_sorted) or (column.position == 0 and is_clock)
    if not words.means_time(column.name):
        return False
    header = words.words_of(column.name)
    if header == ["t"]:
        is_first = column.position == 0 and column.name == "t"
        return column.is_unix_time or column.is_evenly_spaced or (is_first and column.is_sorted)
    may_be_a_duration = "time" in header and "date" not in header
    return column.is_unix_time or column.is_sorted or not may_be_a_duration


def _find_names(columns: list[Column], time: list[Column], given: list[Column]) -> list[Column]:
    """The columns that name each row's stream. `given` are those known to be readings.

    They show by their headers, by telling equal times apart, or by standing before the only values.
    """
    times_repeat = bool(time) and _fraction_repeated(time) > MANY_REPEATS
    numeric = [column for column in (*given, *columns) if column.is_numeric]
    values = [c for c in (*given, *columns) if words.means_value(c.name)]
    if len(columns) + len(given) < 2:
        return []

    def is_named_so(column: Column) -> bool:
        if not words.means_name(column.name):
            return False
        if column.kind is not CellKind.TEXT:
            is_identifier = bool(words.IDENTIFIER.intersection(words.words_of(column.name)))
            return column.is_whole and column.recurs and is_identifier
        return column.recurs or times_repeat or bool(values) or len(column.cells) < FEW_ROWS

    names = list(filter(is_named_so, columns))
    if times_repeat:
        names += _distinguishing([c for c in columns if c not in names], [*time, *names], numeric)
    texts = [column for column in columns if column.kind is CellKind.TEXT]
    if not names and len(texts) == len(numeric) == 1:
        (text,), (number,) = texts, numeric
        is_value = number in values or not number.has_header
        is_name = text.recurs and not words.mentions(text.name, words.STATUS)
        return texts if is_value and is_name and text.position < number.position else []
    return names


def _distinguishing(
    columns: list[Column], keys: list[Column], numeric: list[Column]
) -> list[Column]:
    """The fewest columns that, with `keys`, are different on each row."""
    rows, moments = len(keys[0].cells), len(set(_keys(keys)))

    def could_name(column: Column) -> bool:
        if len(column.filled) < MOSTLY_FILLED * rows:
            return False
        if column.kind is CellKind.TEXT:
            return column.distinct > 1 and (column.recurs or (moments <= 2 and rows > FEW_ROWS))
        # Whole numbers name streams only if nearly each of them comes at each time.
        fills_a_grid = rows >= FEW_ROWS and column.distinct * (moments - 1) <= rows
        return column.is_whole and len(numeric) > 1 and moments > 2 and fills_a_grid

    candidates = sorted(filter(could_name, columns), key=lambda c: (c.is_numeric, c.distinct))
    for size in range(MOST_KEYS_AT_ONCE + 1):
        for chosen in combinations(candidates[:MOST_KEYS_TRIED], size):
            if _fraction_repeated([*keys, *chosen]) < FEW_REPEATS:
                return list(chosen)
    return []


def _without_readings(
    columns: list[Column], options: TableOptions, *, is_long: bool, numeric: bool
) -> dict[Column, str]:
    """The columns that hold no readings, each with the reason."""
    unused = {}
    for column in columns:
        if is_long and words.means_value(column.name):
            continue
        if column.kind is CellKind.CLOCK:
            unused[column] = "times of day"
        elif column.kind is CellKind.DATE or (options.time is None and _is_another_time(column)):
            unused[column] = "times"
        elif column.kind is CellKind.MISSING and (is_long or not column.has_header):
            unused[column] = "empty in the first rows"
        elif len(columns) > 1 and _is_row_number(column):
            unused[column] = "row numbers"
    rest = [column for column in columns if column not in unused]
    if is_long and (values := [column for column in rest if words.means_value(column.name)]):
        value = next((column for column in values if column.is_numeric), values[0])
        return unused | {column: "beside the values" for column in rest if column is not value}
    has_numbers = any(column.is_numeric for column in rest)
    for column in rest:
        if column.is_free_text:
            unused[column] = "free text"
        elif column.kind is CellKind.TEXT and (numeric or (is_long and has_numbers)):
            unused[column] = "not numbers"
    return unused


def _is_another_time(column: Column) -> bool:
    return column.is_numeric and words.means_time(column.name) and column.is_unix_time


def _is_row_number(column: Column) -> bool:
    if column.has_header:
        is_called_so = column.name == "#" or words.mentions(column.name, words.COUNTER)
        return is_called_so and (column.counts_rows or len(column.cells) == 1)
    if column.position > 0 or not column.counts_rows:
        return False
    starts_low = column.numbers.min() in (0, 1)
    return len(column.cells) >= (3 if starts_low else FEW_ROWS)


def _single_column(readings: list[Column]) -> Column:
    """The only column of numbers, or else the only one of those whose header says "value"."""
    numeric = [column for column in readings if column.is_numeric]
    for choice in numeric, [column for column in numeric if words.means_value(column.name)]:
        if len(choice) == 1:
            return choice[0]
    raise Problem(
        422,
        f"This takes one column of readings, but the table has {len(readings)}:"
        f" {quote_some([column.name for column in readings])}. Choose one with `value`.",
    )


def _keys(columns: Sequence[Column]) -> list[TextCells]:
    return list(zip(*(column.cells for column in columns), strict=True))


def _fraction_repeated(columns: Sequence[Column]) -> float:
    """The fraction of rows that have the same cells in these columns as an earlier row."""
    keys = _keys(columns)
    return 1 - len(set(keys)) / len(keys)
