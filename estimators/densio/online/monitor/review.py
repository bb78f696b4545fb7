"""Sets all limits, once in a few dozen readings, so that a reading needs only comparisons.

A sum of evidence is a shift when

    S > max(inflation (rarity + handicap), least)

    rarity    = log(1 / rate); each kind of change has its handicap (evidence.py)
    inflation = τ youth (1 + doubt), with the longest τ that the series shows (dependence.py)
    youth     = max(MATURE / readings seen, 1)²
    doubt     is large while the baseline is short (series.py)
    least     is 0 unless the stream is restless (unrest.py)
"""

import math

from densio.numerics.jit import jit, jit_leaf
from densio.online.monitor import dependence, records, series, unrest
from densio.online.monitor.ranks import RECENT, Record

EVERY = 32

PER_READING = 1e-5
"""The sensitivity is in false events per 100,000 readings."""

MATURE = 450
"""Until so many readings, a shift needs more evidence: the stream may yet prove restless."""

ALTERNATING, DEPENDENT = -0.3, 0.15
"""A stream is dependent if the correlation of neighbouring readings is not between these."""

BIAS = 1.2
"""A shift in the errors' level needs so many times the evidence: a learning model errs to one side
for a while."""

LONGEST_INCIDENT = 300
"""The limits of a record stay put during an incident, but for no more readings than this."""


@jit_leaf
def is_due(watch: Record) -> bool:
    return bool(watch.seen % EVERY == 0)


@jit_leaf
def rate(watch: Record) -> float:
    """The false events allowed a reading."""
    return float(watch.false_events * PER_READING)


@jit_leaf
def set_sensitivity(watch: Record, false_events: float) -> None:
    watch.false_events = false_events
    _set_limits(watch, True)


@jit
def review(watch: Record) -> None:
    if watch.aftermath.length and watch.seen < watch.incident_from + RECENT:
        return  # The fences stay put until the verdict on the incident's first outlier.
    _review_dependence(watch)
    unrest.review(watch, EVERY, rate(watch))
    _set_limits(watch, False)
    _review_records(watch)


@jit_leaf
def _review_dependence(watch: Record) -> None:
    dependent = not ALTERNATING <= dependence.correlation(watch.readings.dependence) <= DEPENDENT
    if watch.dependent and not dependent:
        series.restart(watch.errors)
    watch.dependent = dependent
    dependence.fade_repeats(watch, EVERY)
    series.renew_taus(watch.readings, EVERY)
    if dependent:
        series.renew_taus(watch.errors, EVERY)


@jit
def _set_limits(watch: Record, forced: bool) -> None:
    """Set the fences, if they are stale or `forced`, and the evidence that a shift needs."""
    readings, errors = watch.readings, watch.errors
    series.renew_baseline(readings, rate(watch), watch.step, forced)
    series.renew_baseline(errors, rate(watch), watch.step, forced)

    readings_tau, errors_tau = series.tau(readings), series.tau(errors)
    if watch.dependent:  # Its errors will show a change, so its own τ need not wait for calm.
        readings_tau = max(readings_tau, dependence.level_tau(readings.dependence))
    readings_doubt = series.doubt(readings, readings_tau)
    errors_doubt = series.doubt(errors, max(errors_tau, dependence.repeat_tau(watch)))

    youth = max(MATURE / (watch.seen + 1), 1.0) ** 2
    readings.inflation = readings_tau * youth * (1 + readings_doubt)
    errors.inflation = errors_tau * youth * (1 + errors_doubt)
    readings.level_inflation = readings.inflation
    errors.level_inflation = BIAS * errors.inflation
    readings.rarity = errors.rarity = -math.log(rate(watch))
    readings.least = unrest.least_evidence(watch) * readings.short_tau
    errors.least = unrest.least_evidence(watch) * errors.short_tau


@jit_leaf
def _review_records(watch: Record) -> None:
    if watch.restless:
        held_until = min(watch.incident_until, watch.incident_from + LONGEST_INCIDENT)
        if watch.seen <= held_until or watch.aftermath.length:
            return
        if 0 < watch.seen - watch.incident_until <= EVERY:  # An incident has just ended.
            records.halve_excess(watch.records)
    records.set_limits(watch, EVERY)
