"""Check a recording, and find the rows and channels that hold data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from densio.arrays import Bools, Floats, Ints
from densio.separation.phrases import counted, named
from densio.separation.preprocess.fills import Fill, find_fills
from densio.tables import names_of, read_rows

MAX_CHANNELS = 256
MAX_VALUES = 2**27

ROWS_PER_CHANNEL = 10
"""The fewest rows for each channel. With fewer, chance alone makes outputs look independent."""

MAX_SUM = 1e307
"""A value over MAX_SUM / rows could overflow a channel's sum. Like infinity, it is a gap."""

FROZEN_RUN = 10
"""A run of this many equal rows is frozen, and is left out."""

MAX_REPEATED = 0.1
"""No row counts as frozen if more than this fraction of rows repeat, as with sparse sources."""


class Recording(NamedTuple):
    """The part of a table that the separation learns from."""

    values: Floats
    rows: Ints
    channels: Ints
    """`rows` and `channels` are the places of `values` in the table."""
    names: list[str] | None
    """Of all the table's channels."""
    fills: list[Fill]
    notes: list[str]


def check_shape(rows: int, channels: int) -> None:
    """Raise ValueError unless a recording of this shape can be separated.

    >>> check_shape(4, 5000)
    Traceback (most recent call last):
    ValueError: 4 rows of 5,000 channels look transposed: give one row for each sample.
    """
    if rows == 0 or channels == 0:
        raise ValueError("The recording is empty.")
    shape = f"{rows:,} rows of {channels:,} channels"
    if channels > rows:
        raise ValueError(f"{shape} look transposed: give one row for each sample.")
    if channels < 2:
        raise ValueError("Separation needs at least 2 channels, but there is only 1.")
    if channels > MAX_CHANNELS:
        raise ValueError(f"{shape} are over the limit of {MAX_CHANNELS} channels.")
    if rows * channels > MAX_VALUES:
        raise ValueError(f"{shape} are over the limit of {MAX_VALUES:,} values.")
    if rows < ROWS_PER_CHANNEL * channels:
        raise ValueError(f"{shape} are too few: give at least {ROWS_PER_CHANNEL * channels:,}.")


def as_table(values: ArrayLike, check_size: bool = False) -> Floats:
    """A float64 matrix. Its size is checked before an array is converted or copied."""
    try:
        table = np.asarray(values)
    except ValueError as error:
        raise ValueError("The rows must all have the same length.") from error
    if table.dtype.kind == "O" and names_of(values):  # A dict, or a column that needs care.
        table = read_rows(values)
    if table.ndim != 2:
        raise ValueError(f"Give a table with one row for each sample, not shape {table.shape}.")
    if check_size:
        check_shape(*table.shape)
    if table.dtype.kind not in "biufO":
        raise ValueError(f"The values must be real numbers, not {table.dtype.name}.")
    try:
        if isinstance(values, np.ma.MaskedArray):
            return np.where(np.ma.getmaskarray(values), np.nan, table.astype(np.float64))
        return table.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"The values must be real numbers: {error}.") from error


def channel_names(X: object, given: Sequence[str] | None, count: int) -> list[str] | None:
    """Those that were given, or else a DataFrame's, unless it merely numbers its columns."""
    if given is None:
        labels = names_of(X)
        return None if labels in (None, list(range(count))) else list(map(str, labels or ()))
    if isinstance(given, str) or len(given) != count:
        raise ValueError(f"Give a list of {count} names: one for each channel.")
    return list(map(str, given))


def drop_unusable(table: Floats, names: list[str] | None) -> Recording:
    """The rows and channels that tell something about the sources."""
    recording = _without_gaps(table, names)
    frozen = _frozen_rows(recording.values)
    if frozen is None:
        return recording
    note = f"Left out {counted(frozen.sum(), 'row')} in which every channel stands still."
    return recording._replace(
        values=recording.values[~frozen],
        rows=recording.rows[~frozen],
        notes=[*recording.notes, note],
    )


def _frozen_rows(rows: Floats) -> Bools | None:
    """Long runs of one row, such as padding or an outage, among rows that otherwise differ."""
    if np.count_nonzero(rows[1:, 0] == rows[:-1, 0]) < FROZEN_RUN - 1:
        return None  # One channel is enough to rule them out, and quick to check.
    starts = np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]).any(axis=1)))
    lengths = np.diff(starts, append=len(rows))
    frozen: Bools = np.repeat(lengths >= FROZEN_RUN, lengths)
    if (lengths > 1).mean() > MAX_REPEATED or not frozen.any():
        return None
    return frozen if (~frozen).sum() >= ROWS_PER_CHANNEL * rows.shape[1] else None


def _without_gaps(table: Floats, names: list[str] | None) -> Recording:
    """Leave out the channels that are mostly gaps, and then the rows with a gap."""
    rows, channels = np.arange(len(table)), np.arange(table.shape[1])
    lowest, huge = table.min(), MAX_SUM / len(table)
    fills = find_fills(table, lowest)
    if not fills and lowest >= -huge and table.max() <= huge:
        return Recording(table, rows, channels, names, fills, [])
    gaps = ~((table >= -huge) & (table <= huge))
    for channel, value in fills:
        gaps[:, channel] |= table[:, channel] == value
    notes = _describe_fills(fills, names)

    partly_read = gaps[~gaps.all(axis=1)]
    gaps_by_channel = partly_read.sum(axis=0)
    dead = gaps_by_channel > len(partly_read) / 2
    if dead.any():
        notes.append(f"Left out {named('channel', channels[dead], names)}: mostly gaps.")
    complete = ~gaps[:, ~dead].any(axis=1) & ~dead.all()
    rows, channels = rows[complete], channels[~dead]
    if len(rows) < ROWS_PER_CHANNEL * max(len(channels), 1):
        raise ValueError(
            f"Only {len(rows):,} of {len(table):,} rows have no gap, which is too few. "
            f"{named('Channel', [int(gaps_by_channel.argmax())], names)} has the most gaps."
        )
    if not complete.all():
        notes.append(f"Left out {counted(len(table) - len(rows), 'row')} with gaps.")
    return Recording(table[np.ix_(rows, channels)], rows, channels, names, fills, notes)


def _describe_fills(fills: list[Fill], names: list[str] | None) -> list[str]:
    notes = []
    for value in sorted({value for _, value in fills}):
        where = named("channel", (channel for channel, fill in fills if fill == value), names)
        notes.append(f"The value {value:g} in {where} was taken for a gap.")
    return notes
