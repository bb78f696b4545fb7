"""The range that a stream has covered, in single readings and in its running mean.

Real streams are restless: their level and spread wander, so a test against a steady law fires all
day. What is worth telling about such a stream is that it has gone where it had not been.
"""

import math

import numpy as np

from densio.compiled import leaf
from densio.online.monitor.ranks import Record

SMOOTHING = 0.06
"""The rate of the running mean."""

READING_MARGIN, LEVEL_MARGIN = 0.05, 0.13
"""A record must beat the range by this share of it, at the default sensitivity."""

NOISE_MARGIN, NOISE_MEMORY = 1.8, 500
"""A reading must also beat it by so many mean errors, which mere noise hardly does."""

YOUNG_NOISE, YOUNG_LEVEL = 700.0, 1000.0
"""A young stream has yet to cover its range. After so many readings, those margins are double."""

SPELLS = 0.55
"""Margins grow by this power of the τ of repeats: dry spells dilute the noise, and try nothing."""

TREND = 1.5
"""And by so many times what the range has grown lately, so that a trend sets no records."""

ERROR_MARGIN = 1.4
"""An error is a record at this many times the largest."""

MEMORY = 50_000.0
"""In readings, at the default sensitivity. The range shrinks slowly, so that old records lapse."""

HABIT, HABIT_MEMORY = 0.3, 3000.0
"""Each reported record widens the margins by this share, for about so many readings."""

WILDEST = 30.0
"""One reading stretches the range by at most so many times its width."""

_RANGE = np.dtype([(name, np.float64) for name in ("lowest", "highest", "low", "high", "width")])
"""What was seen, the limits beyond which lies a record, and the width a few reviews ago."""

RECORDS = np.dtype(
    [
        ("readings", _RANGE),
        ("levels", _RANGE),
        ("level", np.float64),
        ("noise", np.float64),  # the mean size of an error
        ("largest_error", np.float64),
        ("habit", np.float64),
    ]
)


@leaf
def start(records: Record, value: float, error: float) -> None:
    records.level, records.noise = value, abs(error)
    records.readings.lowest = records.readings.highest = value
    records.levels.lowest = records.levels.highest = value


@leaf
def follow(records: Record, value: float, error: float, seen: int) -> None:
    readings = records.readings
    reach = WILDEST * (readings.highest - readings.lowest)
    if reach > 0:
        value = min(max(value, readings.lowest - reach), readings.highest + reach)
        error = min(abs(error), reach)
    records.level += SMOOTHING * (value - records.level)
    records.noise += (abs(error) - records.noise) * (1 / min(seen, NOISE_MEMORY))
    records.largest_error = max(records.largest_error, abs(error))
    _cover(readings, value)
    _cover(records.levels, records.level)


@leaf
def _cover(span: Record, value: float) -> None:
    span.lowest, span.highest = min(span.lowest, value), max(span.highest, value)


@leaf
def is_outside(limits: Record, value: float) -> bool:
    return bool(value < limits.low or value > limits.high)


@leaf
def is_new(records: Record, value: float, error: float) -> bool:
    """Whether a reading or its error is unlike any that were followed so far."""
    return is_outside(records.readings, value) or abs(error) > ERROR_MARGIN * records.largest_error


@leaf
def review(watch: Record, stay: float, readings: int, discount: bool) -> None:
    """Set the limits after so many more readings. With `discount`, a record counts by half."""
    records, root = watch.records, math.sqrt(watch.false_events)
    records.habit *= 1 - readings / HABIT_MEMORY
    wariness, shrinkage = stay**SPELLS / math.sqrt(root), readings * root / MEMORY / 2
    strictness = (1 + records.habit) * wariness
    records.largest_error *= 1 - 4 * shrinkage
    noise = NOISE_MARGIN * records.noise * wariness * (1 + (YOUNG_NOISE / watch.seen) ** 2)
    level_margin = LEVEL_MARGIN * strictness * (1 + (YOUNG_LEVEL / watch.seen) ** 2)
    _set_limits(
        records.readings, READING_MARGIN * strictness, noise + watch.step, shrinkage, discount
    )
    _set_limits(records.levels, level_margin, 0.0, shrinkage, discount)


@leaf
def _set_limits(span: Record, share: float, least: float, shrinkage: float, discount: bool) -> None:
    if discount:  # So that one incident does not hide the next of its size.
        span.lowest += max(span.low - span.lowest, 0.0) / 2
        span.highest -= max(span.highest - span.high, 0.0) / 2
    width = span.highest - span.lowest
    margin = max(min(share, 10.0) * width, least, TREND * (width - span.width))
    span.width += (width - span.width) / 3
    span.low, span.high = span.lowest - margin, span.highest + margin
    span.lowest += shrinkage * width
    span.highest -= shrinkage * width
