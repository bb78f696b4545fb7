"""What a monitor does every few dozen readings: judge the stream's temper, and set all limits."""

import math

from densio.compiled import kernel, leaf
from densio.online.monitor import dependence, records, series
from densio.online.monitor.ranks import RECENT, Record

EVERY = 32

PER_READING = 1e-5
"""The sensitivity is in false events per 100,000 readings."""

SETTLED = 450
"""Until so many readings, a shift needs more evidence: the stream may prove restless."""

DEPENDENT, ALTERNATING = 0.15, -0.3
"""The errors are watched if the readings' correlation is beyond these."""

BIAS = 1.2
"""A model that keeps learning errs to one side for a while, so level needs more evidence."""

RESTLESS, MOST_UNREST, CALMING = 10.0, 100.0, 0.01
"""Unrest adds up what spent peaks have above series.HIGH, less CALMING a reading. A stream is
restless from when that passes RESTLESS until it is 0 again."""

SLOW, BRIEF = 0.2, 200
"""A shift makes a stream restless at once if its evidence took this share of the time since the
last, or if that time was so brief. A quicker one adds to the unrest in proportion."""

MANY_SHIFTS, SHIFT_MEMORY, SOON = 8.0, 10_000.0, 600.0
"""So do so many shifts in about so many readings, as from a pump that goes on and off. One that
comes sooner than SOON after the last counts for more."""

PEAKS, PEAK_MEMORY = 4.0, 20_000.0
"""A restless stream's shift needs so many times its tallest peak in about so many readings."""

LONGEST_STAY = 32
"""A run of repeats counts up to this length, so that a stuck sensor does not blunt the records."""

STAY_PER_SWING = 1.5
"""Independent counts repeat too, so the τ of repeats is held to so many times the long span."""

LONGEST_INCIDENT = 300
"""The limits of a record stay put during an incident, but no longer than this."""


@kernel
def review(watch: Record) -> None:
    if watch.incident.length and watch.seen < watch.troubled_from + RECENT:
        return  # The fences stay put until the verdict on an incident.
    correlation = dependence.correlation(watch.readings.dependence)
    leeway = 0.5 if watch.dependent else 1.0  # So that a stream near the line does not flip often.
    dependent = not ALTERNATING <= correlation / leeway <= DEPENDENT
    if watch.dependent and not dependent:
        series.restart(watch.errors)
    watch.dependent = dependent
    watch.peak *= 1 - EVERY / PEAK_MEMORY
    watch.stickiness *= 1 - EVERY / dependence.MEMORY
    high = _survey(watch, watch.readings)
    if dependent:
        _survey(watch, watch.errors)
    watch.unrest = min(max(watch.unrest - (0 if high else CALMING * EVERY), 0), MOST_UNREST)
    watch.shifts *= 1 - EVERY / SHIFT_MEMORY
    if watch.shifts > MANY_SHIFTS + 3 * watch.false_events * PER_READING * SHIFT_MEMORY:
        watch.unrest = max(watch.unrest, RESTLESS + 1)
    watch.restless = watch.unrest > (0 if watch.restless else RESTLESS)
    set_limits(watch, False)

    troubled = watch.seen <= min(watch.troubled_until, watch.troubled_from + LONGEST_INCIDENT)
    if not (watch.restless and (troubled or watch.incident.length)):
        just_over = watch.restless and 0 < watch.seen - watch.troubled_until <= EVERY
        records.review(watch, _stay(watch), EVERY, just_over)


@leaf
def _stay(watch: Record) -> float:
    """The τ that repeats alone explain, as in a dry spell: a run of L readings is worth one."""
    sums = watch.readings.dependence
    stay = 1 + 2 * watch.stickiness / max(sums.weight, 1.0)
    return float(min(stay, STAY_PER_SWING * dependence.long_span(sums)))


@kernel
def _survey(watch: Record, watched: Record) -> bool:
    """Renew a series' τ, and take its spent peaks into the unrest. Return whether a sum is high."""
    sums = watched.dependence
    dependence.fade(sums, EVERY)
    watched.span = dependence.short_span(sums)
    excess, tallest, high = series.spent_peaks(watched)
    if not high:  # Or a change would raise its own limit.
        watched.swing = max(dependence.long_span(sums), dependence.size_span(sums))
    watch.unrest += excess
    watch.peak = max(watch.peak, tallest)
    return high


@kernel
def set_limits(watch: Record, forced: bool) -> None:
    """Set the fences, if they are stale or `forced`, and the evidence that a shift needs."""
    rate, readings, errors = watch.false_events * PER_READING, watch.readings, watch.errors
    rarity, youth = -math.log(rate), max(SETTLED / (watch.seen + 1), 1.0) ** 2
    least = PEAKS * watch.peak * watch.restless
    span = dependence.long_span(readings.dependence) if watch.dependent else 1.0
    series.renew(readings, rate, watch.step, forced)
    series.renew(errors, rate, watch.step, forced)
    series.set_limits(readings, rarity, youth, 1.0, span, 1.0, least)
    series.set_limits(errors, rarity, youth, BIAS, 1.0, _stay(watch), least)


@leaf
def count_shift(watch: Record) -> None:
    soon = SOON / max(watch.readings.histogram.length, SOON / 2) if watch.quiet_until else 1.0
    watch.shifts = min(watch.shifts + max(soon, 1.0) ** 2, MOST_UNREST)


@leaf
def count_repeat(watch: Record) -> None:
    """An outlier that recurs counts like the soonest shift."""
    watch.shifts = min(watch.shifts + 4, MOST_UNREST)


@leaf
def note_shift(watch: Record, share_of_regime: float) -> None:
    """Drifts and swings raise one shift after another, and leave no spent peaks."""
    watch.unrest += (RESTLESS + 1) * min(share_of_regime / SLOW, 1.0)
    if watch.restless:
        watch.peak = max(watch.peak, series.tallest(watch.readings), series.tallest(watch.errors))
