"""Decides whether a stream is restless: whether changing is its normal state.

Its unrest is a sum of three signs, which calm readings wear down:

    a sum of evidence rose high and fell back    adds the peak's excess over series.HIGH
    a shift came on slowly, as drifts do         adds up to enough
    shifts keep coming, as from a pump           makes it enough

A stream is restless from when its unrest passes RESTLESS until that is 0 again.
"""

from densio.numerics.jit import jit, jit_leaf
from densio.online.monitor import series
from densio.online.monitor.ranks import Record

RESTLESS = 10.0
ENOUGH = RESTLESS + 1

CALMING = 0.01
"""Unrest falls by so much a reading, while no sum is high."""

MOST = 100.0
"""Of the unrest and of the count of shifts, so that a stream can calm down."""

SLOW, BRIEF = 0.2, 200
"""A shift is enough if its evidence took this share of the time since the last one, or if that time
was so few readings. A quicker one adds in proportion."""

MANY_SHIFTS, SHIFT_MEMORY = 8.0, 10_000.0
"""So many shifts in about so many readings are enough, beyond thrice the false ones allowed."""

SOON, HEAVIEST = 600.0, 4.0
"""A shift n < SOON readings after the last counts as (SOON / n)² shifts, up to HEAVIEST."""

PEAKS, PEAK_MEMORY = 4.0, 20_000.0
"""A restless stream's shift needs so many times its tallest peak in about so many readings."""


@jit
def review(watch: Record, readings: int, rate: float) -> None:
    """Bring the unrest up to date after so many readings. `rate` is false events a reading."""
    watch.tallest_peak *= 1 - readings / PEAK_MEMORY
    watch.shifts *= 1 - readings / SHIFT_MEMORY
    calming = 0 if series.is_high(watch.readings) else CALMING * readings
    _note_spent_peaks(watch, watch.readings)
    if watch.dependent:
        _note_spent_peaks(watch, watch.errors)
    watch.unrest = min(max(watch.unrest - calming, 0), MOST)
    if watch.shifts > MANY_SHIFTS + 3 * rate * SHIFT_MEMORY:
        watch.unrest = max(watch.unrest, ENOUGH)
    watch.restless = watch.unrest > (0 if watch.restless else RESTLESS)


@jit_leaf
def _note_spent_peaks(watch: Record, watched: Record) -> None:
    excess, tallest = series.take_spent_peaks(watched)
    watch.unrest += excess
    watch.tallest_peak = max(watch.tallest_peak, tallest)


@jit_leaf
def note_evidence(watch: Record, slowness: float) -> None:
    """Evidence for a shift took this share of the time since the last. It leaves no spent peak."""
    is_brief = watch.readings.histogram.length < BRIEF
    watch.unrest += ENOUGH * (1.0 if is_brief else min(slowness / SLOW, 1.0))
    if watch.restless:
        highest = max(series.highest(watch.readings), series.highest(watch.errors))
        watch.tallest_peak = max(watch.tallest_peak, highest)


@jit_leaf
def note_shift(watch: Record) -> None:
    is_first = not watch.quiet_until
    weight = 1.0 if is_first else (SOON / watch.readings.histogram.length) ** 2
    watch.shifts = min(watch.shifts + min(max(weight, 1.0), HEAVIEST), MOST)


@jit_leaf
def note_recurring_outlier(watch: Record) -> None:
    watch.shifts = min(watch.shifts + HEAVIEST, MOST)


@jit_leaf
def least_evidence(watch: Record) -> float:
    """What any shift needs, in units of τ."""
    return float(PEAKS * watch.tallest_peak * watch.restless)
