"""The range that a stream has covered, in single readings and in its level, a moving average.

A non-stationary stream would fail a test against a fixed distribution all day. What is worth
reporting is that it has gone where it had not been. A record lies beyond the range by a margin, the
greatest of

    READING_MARGIN (1 + extra margin) scale width    for readings
    LEVEL_MARGIN (1 + extra margin) scale width youth_factor    for the level
    TREND_MARGIN times the recent growth of the width
    NOISE_MARGIN scale youth_factor mean error + lattice step    for readings

    scale        = (autocorrelation time of repeats)^REPEAT_EXPONENT / false_events^¼
    youth_factor = 1 + (YOUNG / readings seen)²
"""

import math

import numpy as np

from densio.numerics.jit import jit_inline
from densio.online.monitor import autocorrelation
from densio.online.monitor.baseline import Record
from densio.online.monitor.findings import LEVEL_RECORD, NOTHING, RECORD

KEPT_FROM = 48
"""Readings before the ranges are kept."""

TESTED_FROM = 256
"""Readings before anything is a record."""

LEVEL_RATE = 0.06
"""Of the moving average."""

READING_MARGIN = 0.05
"""In widths of the range, for a mature stream at the default sensitivity."""

LEVEL_MARGIN = 0.13
"""The same for the level."""

MAX_MARGIN = 10.0
"""The cap on both, in widths."""

NOISE_MARGIN = 1.8
"""In mean errors. Mere noise hardly passes the range by more."""

MEAN_ERROR_MEMORY = 500
"""In readings."""

YOUNG = 1000.0
"""In readings. A younger stream has yet to cover its range."""

SWITCH_REPEAT_TIME = 16.0
"""If repeats have a longer autocorrelation time, as in a switch, the other tests are nearly blind.
Such a stream is tested for records too, once it is no longer young."""

REPEAT_EXPONENT = 0.55
"""Repeats, as in a dry spell, widen the margin: they dilute the mean error and explore nothing."""

TREND_MARGIN = 1.5
"""The margin exceeds the range's recent growth, so that a steady trend sets no records."""

GROWTH_MEMORY = 3
"""The reviews over which that growth is measured."""

EXTRA_MARGIN = 0.3
"""What each reported record adds to the extra margin."""

EXTRA_MARGIN_MEMORY = 3000.0
"""In readings."""

SUDDEN_ERROR = 4.0
"""In mean errors. A record with a larger forecast error is an outlier, and otherwise a drift."""

NOVEL_ERROR = 1.4
"""An error is novel beyond this multiple of the largest so far."""

RANGE_MEMORY = 50_000.0
"""The readings in which ranges shrink by a factor of e, at the default sensitivity, so that old
records expire. The largest error shrinks twice as fast."""

MAX_STRETCH = 30.0
"""The most that one reading stretches the range, in widths."""

_RANGE = np.dtype(
    [
        ("lowest", np.float64),
        ("highest", np.float64),
        ("lower_limit", np.float64),  # beyond the limits lies a record
        ("upper_limit", np.float64),
        ("earlier_width", np.float64),  # about GROWTH_MEMORY reviews ago
    ]
)

RECORDS = np.dtype(
    [
        ("readings", _RANGE),
        ("levels", _RANGE),
        ("level", np.float64),
        ("mean_error", np.float64),  # absolute
        ("largest_error", np.float64),  # absolute
        ("extra_margin", np.float64),
    ]
)


@jit_inline
def test(state: Record, value: float, error: float) -> int:
    records = state.records
    if not _is_tested(state):
        return NOTHING
    if _is_outside(records.readings, value):
        return RECORD if abs(error) > SUDDEN_ERROR * records.mean_error else LEVEL_RECORD
    return LEVEL_RECORD if _is_outside(records.levels, records.level) else NOTHING


@jit_inline
def _is_tested(state: Record) -> bool:
    if state.nonstationary:
        return bool(state.seen > TESTED_FROM)
    return bool(state.seen > YOUNG and autocorrelation.repeat_time(state) > SWITCH_REPEAT_TIME)


@jit_inline
def is_novel(records: Record, value: float, error: float) -> bool:
    """Whether a reading or its error is unlike all earlier ones."""
    return _is_outside(records.readings, value) or abs(error) > NOVEL_ERROR * records.largest_error


@jit_inline
def _is_outside(covered: Record, value: float) -> bool:
    return bool(value < covered.lower_limit or value > covered.upper_limit)


@jit_inline
def learn(records: Record, value: float, error: float, seen: int) -> None:
    """Take a reading into the ranges. `seen` counts it too."""
    readings, levels, size = records.readings, records.levels, abs(error)
    if seen <= KEPT_FROM:
        readings.lowest = readings.highest = levels.lowest = levels.highest = records.level = value
        return
    reach = MAX_STRETCH * (readings.highest - readings.lowest)
    if reach > 0:
        value = min(max(value, readings.lowest - reach), readings.highest + reach)
        size = min(size, reach)
    records.level += LEVEL_RATE * (value - records.level)
    rate = 1 / min(seen - KEPT_FROM, MEAN_ERROR_MEMORY)
    records.mean_error += (size - records.mean_error) * rate
    records.largest_error = max(records.largest_error, size)
    _cover(readings, value)
    _cover(levels, records.level)


@jit_inline
def _cover(covered: Record, value: float) -> None:
    covered.lowest, covered.highest = min(covered.lowest, value), max(covered.highest, value)


@jit_inline
def halve_excess(records: Record) -> None:
    """Keep half of what an incident went past the limits, or it would hide the next of its size."""
    for covered in records.readings, records.levels:
        covered.lowest += max(covered.lower_limit - covered.lowest, 0.0) / 2
        covered.highest -= max(covered.highest - covered.upper_limit, 0.0) / 2


@jit_inline
def set_limits(state: Record, elapsed: int) -> None:
    """Set the limits, and forget what is due after `elapsed` readings."""
    records, root = state.records, math.sqrt(state.false_events)
    forgotten = elapsed * root / RANGE_MEMORY
    records.extra_margin *= 1 - elapsed / EXTRA_MARGIN_MEMORY
    records.largest_error *= 1 - 2 * forgotten

    scale = autocorrelation.repeat_time(state) ** REPEAT_EXPONENT / math.sqrt(root)
    youth_factor = 1 + (YOUNG / state.seen) ** 2
    widening = (1 + records.extra_margin) * scale
    noise = NOISE_MARGIN * records.mean_error * scale * youth_factor + state.lattice_step
    _set_margin(records.readings, READING_MARGIN * widening, noise, forgotten)
    _set_margin(records.levels, LEVEL_MARGIN * widening * youth_factor, 0.0, forgotten)


@jit_inline
def _set_margin(covered: Record, widths: float, least: float, forgotten: float) -> None:
    width = covered.highest - covered.lowest
    growth = width - covered.earlier_width
    margin = max(min(widths, MAX_MARGIN) * width, least, TREND_MARGIN * growth)
    covered.lower_limit, covered.upper_limit = covered.lowest - margin, covered.highest + margin
    covered.earlier_width += growth / GROWTH_MEMORY
    covered.lowest += forgotten / 2 * width
    covered.highest -= forgotten / 2 * width
