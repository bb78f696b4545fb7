"""Which columns are the time, the names and the readings."""

from collections.abc import Collection, Sequence
from itertools import combinations
from typing import NamedTuple

from densio_service.errors import Problem
from densio_service.formats.tables import stated, timing, words
from densio_service.formats.tables.cells import TIMES, CellKind
from densio_service.formats.tables.columns import FEW_ROWS, Column
from densio_service.formats.tables.diagnostics import Diagnostics, quote, quote_some
from densio_service.formats.tables.fields import ZONE
from densio_service.formats.tables.layout import Layout
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.timing import Timing

MANY_REPEATS, FEW_REPEATS = 0.3, 0.02
"""If more rows repeat a time, the table may be long. If fewer repeat cells, these are a key."""

MOSTLY_FILLED, MOST_KEYS_TRIED, MOST_KEYS_AT_ONCE = 0.9, 12, 2
"""The search for a key tries combinations of such columns, within these limits."""


class Roles(NamedTuple):
    time: Timing | None
    names: list[Column]  # In long form, their cells name each row's stream.
    readings: list[Column]
    unused: dict[Column, str]  # each with the reason
    possible_names: list[Column]  # those that later rows could still show to name the streams


def assign_roles(
    layout: Layout, options: TableOptions, diagnostics: Diagnostics, *, one: bool, numeric: bool
) -> Roles:
    """What the options give is kept. The rest is worked out in the order time, names, readings."""
    if options.value and options.columns:
        raise Problem(422, "Give either `value` or `columns`.")
    columns, wanted = layout.columns, (options.value,) if options.value else options.columns
    readings = _given(columns, "value" if options.value else "columns", wanted)
    dates, names = _given(columns, "time", options.time), _given(columns, "name", options.name)
    given = {*(readings or ()), *(dates or ()), *(names or ())}
    free = [column for column in columns if column not in given]
    time, other_times = _find_time(free, dates, options, needs_time=not numeric)
    keys = time.columns if time else []
    free = [column for column in free if column not in keys]
    if names is None:
        names = _find_names([c for c in free if c not in other_times], keys, readings or [])
    free = [column for column in free if column not in names]
    if readings:
        unused = dict.fromkeys(free, "not asked for")
    else:
        unused = dict.fromkeys((c for c in free if c in other_times), "times")
        unused |= {c: "empty, or nearly" for c in layout.empty_columns() if c in free}
        rest = [column for column in free if column not in unused]
        unused |= _without_readings(rest, is_long=bool(names), numeric=numeric)
        readings = [column for column in free if column not in unused]
        if one and len(readings) > 1:
            readings = [_single_column(readings)]
            unused = {c: unused.get(c, "one column is read") for c in free if c not in readings}
    if not readings:
        reasons = "; ".join([f"{quote(c.name)}: {reason}" for c, reason in unused.items()][:5])
        raise Problem(422, f"No column has readings ({reasons or 'only times'}). Give `value`.")
    if time and not names and _fraction_repeated(keys) > MANY_REPEATS:
        diagnostics.notes.add("Many rows share a time. If a column tells them apart, see `name`.")
    if options.only and not names:
        raise Problem(422, "only: No column names the streams. Give `name`, or use `columns`.")
    is_open = time and not names and options.name is None and len(columns) > len(keys) + 1
    texts = [column for column in free if column.kind is CellKind.TEXT]
    possible = texts + [column for column in free[:MOST_KEYS_TRIED] if column.is_whole]
    return Roles(time, names, readings, unused, [c for c in possible if is_open and c.recurs])


def _find_time(
    free: list[Column], given: list[Column] | None, options: TableOptions, *, needs_time: bool
) -> tuple[Timing | None, set[Column]]:
    """The time, and the columns that hold the same or other times."""
    if given == []:
        return None, set()
    time = timing.choose(found := timing.candidates(free))
    if options.date_format and free and not given:  # It is for the likeliest column, if no other.
        named = [column for column in free if words.hints_time(column.name)] or free
        given = time.columns if time else named[:1]
    time = timing.given(given, options.date_format) if given else time
    others = [column for column in free if not time or column not in time.parts]
    if needs_time and not given:
        timing.refuse_unused(time, others)
    if time and (zone := stated.zone_column(others, time.columns)):
        time = Timing(time.parts | {zone: ZONE})
    is_dated = time is not None and not time.is_relative
    repeated = {c for c in others if is_dated and words.field_of(c.name) in ("Y", "m", "d", "j")}
    dated = {column for other in found if not other.is_relative for column in other.columns}
    return time, dated | {column for column in repeated if column.is_whole and column.recurs}


def _given(columns: list[Column], option: str, given: Sequence[str] | None) -> list[Column] | None:
    """The columns that an option names, or None if it was left out."""
    if given is None:
        return None
    known = {str(column.position + 1): column for column in columns}
    known |= {column.name.casefold(): column for column in columns}
    known |= {column.name: column for column in columns}
    given = _rejoined(given, known)
    if option in ("time", "name") and [text.lower() for text in given] == ["none"]:
        return []
    found = [known.get(text.strip()) or known.get(text.strip().casefold()) for text in given]
    if None in found:
        absent, names = given[found.index(None)], quote_some([column.name for column in columns])
        raise Problem(422, f"{option}: There is no column {quote(absent)}, only {names}.")
    return list(dict.fromkeys(filter(None, found)))


def _rejoined(pieces: Sequence[str], names: Collection[str]) -> list[str]:
    """The list, with the headers that it split at their commas made whole again.

    >>> _rejoined(["a", " b", "c", "a"], {"a", "a, b", "c"})
    ['a, b', 'c', 'a']
    """
    most, start, texts = max((name.count(",") for name in names), default=0) + 1, 0, []
    while start < len(pieces):
        ends = range(min(start + most, len(pieces)), start, -1)
        end = next((end for end in ends if ",".join(pieces[start:end]) in names), start + 1)
        texts.append(",".join(pieces[start:end]))
        start = end
    return texts


def _find_names(columns: list[Column], time: list[Column], given: list[Column]) -> list[Column]:
    """The columns that name each row's stream. `given` are those known to be readings.

    They show by their headers, by telling equal times apart, or by standing before the only values.
    """
    times_repeat = bool(time) and _fraction_repeated(time) > MANY_REPEATS
    numeric = [column for column in (*given, *columns) if column.is_numeric]
    values = [c for c in (*given, *columns) if words.means_value(c.name)]
    if len(columns) + len(given) < 2:
        return []

    def could_be(column: Column) -> bool:
        if column.kind is not CellKind.TEXT:
            is_identifier = bool(words.IDENTIFIER.intersection(words.words_of(column.name)))
            return column.is_whole and column.recurs and is_identifier
        return column.recurs or times_repeat or bool(values) or len(column.cells) < FEW_ROWS

    names = [c for c in columns if words.means_name(c.name) and could_be(c)]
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
    rows, moments = len(keys[0].cells), len(_keys(keys))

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


def _without_readings(columns: list[Column], *, is_long: bool, numeric: bool) -> dict[Column, str]:
    """The columns that hold no readings, each with the reason."""
    unused = {}
    for column in (c for c in columns if not (is_long and words.means_value(c.name))):
        if column.kind in TIMES:
            unused[column] = "times"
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


def _is_row_number(column: Column) -> bool:
    if column.has_header:
        is_called_so = column.name == "#" or words.mentions(column.name, words.COUNTER)
        return is_called_so and (column.counts_rows or len(column.cells) == 1)
    is_index = column.position == 0 and column.counts_rows
    return is_index and len(column.cells) >= (3 if column.numbers.min() in (0, 1) else FEW_ROWS)


def _single_column(readings: list[Column]) -> Column:
    """The only column of numbers, or else the only one of those whose header says "value"."""
    numeric = [column for column in readings if column.is_numeric]
    for choice in numeric, [column for column in numeric if words.means_value(column.name)]:
        if len(choice) == 1:
            return choice[0]
    raise not_one([column.name for column in readings], "`value`")


def not_one(names: list[str], remedy: str) -> Problem:
    found = f"This takes one stream, but the table has {len(names):,}: {quote_some(names)}."
    return Problem(422, f"{found} Choose one with {remedy}.")


def _keys(columns: Sequence[Column]) -> set[tuple[str, ...]]:
    return set(zip(*(column.cells for column in columns), strict=True))


def _fraction_repeated(columns: Sequence[Column]) -> float:
    """The fraction of rows that have the same cells in these columns as an earlier row."""
    return 1 - len(_keys(columns)) / len(columns[0].cells)
