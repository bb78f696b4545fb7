"""The range that a stream has covered, in single readings and in its running mean, the level.

A restless stream would fail a test against a steady law all day. What is worth telling about it is
that it has gone where it had not been. A record lies beyond the range by a margin, the greatest of

    share (1 + habit) wariness width    with the share of readings, or that of levels times youth
    TREND times the recent growth of the width
    NOISE_MARGIN wariness youth mean error + step    for single readings only

    wariness = (τ of repeats)^SPELLS / false_events^¼
    youth    = 1 + (YOUNG / readings seen)²
"""

import math

import numpy as np

from densio.numerics.jit import jit_leaf
from densio.online.monitor import dependence
from densio.online.monitor.findings import LEVEL_RECORD, NOTHING, RECORD
from densio.online.monitor.ranks import Record

KEPT_FROM, TESTED_FROM = 48, 256
"""Readings before the ranges are kept, and before anything is a record."""

SMOOTHING = 0.06
"""The rate of the running mean."""

READING_SHARE, LEVEL_SHARE, LARGEST_SHARE = 0.05, 0.13, 10.0
"""The margins of a mature stream at the default sensitivity, and their cap, in widths."""

NOISE_MARGIN, NOISE_MEMORY = 1.8, 500
"""Mere noise hardly beats the range by so many mean errors. The mean is over so many readings."""

YOUNG = 1000.0
"""A stream of about so many readings has yet to cover its range."""

STICKY = 16.0
"""With a τ of repeats above this, as in a switch, the other tests are nearly blind. So such a
stream is tested for records too, once it is no longer young."""

SPELLS = 0.55
"""Repeats, as in a dry spell, dilute the mean error and do not explore the range."""

TREND, GROWTH_REVIEWS = 1.5, 3
"""A steady trend sets no records, as the margin exceeds the growth over about so many reviews."""

HABIT, HABIT_MEMORY = 0.3, 3000.0
"""Each reported record adds so much to the habit, which lasts about so many readings."""

SUDDEN = 4.0
"""A record is sudden if it missed its forecast by so many mean errors, and otherwise a drift."""

NOVEL_ERROR = 1.4
"""An error is novel at this many times the largest."""

MEMORY = 50_000.0
"""Ranges shrink by a factor of e in so many readings at the default sensitivity, and the largest
error in half as many, so that old records lapse."""

WILDEST = 30.0
"""One reading stretches the range by at most so many times its width."""

_RANGE = np.dtype(
    [
        ("lowest", np.float64),
        ("highest", np.float64),
        ("low", np.float64),  # the limits, beyond which lies a record
        ("high", np.float64),
        ("earlier_width", np.float64),  # a few reviews ago
    ]
)

RECORDS = np.dtype(
    [
        ("readings", _RANGE),
        ("levels", _RANGE),
        ("level", np.float64),
        ("mean_error", np.float64),  # these two are sizes, without sign
        ("largest_error", np.float64),
        ("habit", np.float64),
    ]
)


@jit_leaf
def judge(watch: Record, value: float, error: float) -> int:
    records = watch.records
    if not _is_tested(watch):
        return NOTHING
    if _is_outside(records.readings, value):
        return RECORD if abs(error) > SUDDEN * records.mean_error else LEVEL_RECORD
    return LEVEL_RECORD if _is_outside(records.levels, records.level) else NOTHING


@jit_leaf
def _is_tested(watch: Record) -> bool:
    if watch.restless:
        return bool(watch.seen > TESTED_FROM)
    return bool(watch.seen > YOUNG and dependence.repeat_tau(watch) > STICKY)


@jit_leaf
def is_novel(records: Record, value: float, error: float) -> bool:
    """Whether a reading or its error is unlike all earlier ones."""
    return _is_outside(records.readings, value) or abs(error) > NOVEL_ERROR * records.largest_error


@jit_leaf
def _is_outside(covered: Record, value: float) -> bool:
    return bool(value < covered.low or value > covered.high)


@jit_leaf
def follow(records: Record, value: float, error: float, seen: int) -> None:
    """Take a reading into the ranges. It is the last of so many `seen`."""
    readings, levels, size = records.readings, records.levels, abs(error)
    if seen <= KEPT_FROM:
        readings.lowest = readings.highest = levels.lowest = levels.highest = records.level = value
        return
    reach = WILDEST * (readings.highest - readings.lowest)
    if reach > 0:
        value = min(max(value, readings.lowest - reach), readings.highest + reach)
        size = min(size, reach)
    records.level += SMOOTHING * (value - records.level)
    records.mean_error += (size - records.mean_error) * (1 / min(seen - KEPT_FROM, NOISE_MEMORY))
    records.largest_error = max(records.largest_error, size)
    _cover(readings, value)
    _cover(levels, records.level)


@jit_leaf
def _cover(covered: Record, value: float) -> None:
    covered.lowest, covered.highest = min(covered.lowest, value), max(covered.highest, value)


@jit_leaf
def halve_excess(records: Record) -> None:
    """Keep half of what an incident went past the limits, or it would hide the next of its size."""
    for covered in records.readings, records.levels:
        covered.lowest += max(covered.low - covered.lowest, 0.0) / 2
        covered.highest -= max(covered.highest - covered.high, 0.0) / 2


@jit_leaf
def set_limits(watch: Record, readings: int) -> None:
    """Set the limits after so many more readings, and forget a little."""
    records, root = watch.records, math.sqrt(watch.false_events)
    forgotten = readings * root / MEMORY
    records.habit *= 1 - readings / HABIT_MEMORY
    records.largest_error *= 1 - 2 * forgotten

    wariness = dependence.repeat_tau(watch) ** SPELLS / math.sqrt(root)
    youth = 1 + (YOUNG / watch.seen) ** 2
    strictness = (1 + records.habit) * wariness
    noise = NOISE_MARGIN * records.mean_error * wariness * youth + watch.step
    _set_margin(records.readings, READING_SHARE * strictness, noise, forgotten)
    _set_margin(records.levels, LEVEL_SHARE * strictness * youth, 0.0, forgotten)


@jit_leaf
def _set_margin(covered: Record, share: float, least: float, forgotten: float) -> None:
    width = covered.highest - covered.lowest
    growth = width - covered.earlier_width
    margin = max(min(share, LARGEST_SHARE) * width, least, TREND * growth)
    covered.low, covered.high = covered.lowest - margin, covered.highest + margin
    covered.earlier_width += growth / GROWTH_REVIEWS
    covered.lowest += forgotten / 2 * width
    covered.highest -= forgotten / 2 * width
