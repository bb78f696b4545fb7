"""Reviews all thresholds once in REVIEW_EVERY readings, so that a reading needs only comparisons.

A CUSUM raises an alarm when

    S > max(inflation (log_arl + offset), min_threshold)

    log_arl       = log(1 / rate); each kind of change has its offset (cusum.py)
    inflation     = τ youth_factor (1 + the small-sample correction of series.py)
    τ             is the longest autocorrelation time that the series shows (autocorrelation.py)
    youth_factor  = max(MATURE / readings seen, 1)²
    min_threshold is 0 unless the stream is non-stationary (stationarity.py)
"""

import math

from densio.numerics.jit import jit, jit_inline
from densio.online.monitor import autocorrelation, records, series, stationarity
from densio.online.monitor.baseline import RECENT, Record

REVIEW_EVERY = 32

PER_READING = 1e-5
"""The sensitivity is in false events per 100,000 readings."""

MATURE = 450
"""In readings. A younger stream has higher thresholds, since it may yet prove non-stationary."""

LOWEST_INDEPENDENT = -0.3
"""With a lower correlation between neighbouring readings, a stream is autocorrelated."""

HIGHEST_INDEPENDENT = 0.15
"""With a higher one, too."""

BIAS_FACTOR = 1.2
"""Raises the threshold for the errors' level: a learning model errs to one side for a while."""

MAX_INCIDENT_LENGTH = 300
"""The limits of a record stay put during an incident, but for no more readings than this."""


@jit_inline
def is_due(state: Record) -> bool:
    return bool(state.seen % REVIEW_EVERY == 0)


@jit_inline
def rate(state: Record) -> float:
    """The false events allowed per reading."""
    return float(state.false_events * PER_READING)


@jit_inline
def set_sensitivity(state: Record, false_events: float) -> None:
    state.false_events = false_events
    _set_thresholds(state, True)


@jit
def review(state: Record) -> None:
    if state.post_outlier.length and state.seen < state.incident_start + RECENT:
        return  # The fences stay put until the window after the incident's first outlier ends.
    _review_autocorrelation(state)
    stationarity.review(state, REVIEW_EVERY, rate(state))
    _set_thresholds(state, False)
    _review_records(state)


@jit_inline
def _review_autocorrelation(state: Record) -> None:
    correlation = autocorrelation.correlation(state.readings.moments)
    autocorrelated = not LOWEST_INDEPENDENT <= correlation <= HIGHEST_INDEPENDENT
    if state.autocorrelated and not autocorrelated:
        series.restart(state.errors)
    state.autocorrelated = autocorrelated
    autocorrelation.decay_repeats(state, REVIEW_EVERY)
    series.renew_autocorrelation(state.readings, REVIEW_EVERY)
    if autocorrelated:
        series.renew_autocorrelation(state.errors, REVIEW_EVERY)


@jit
def _set_thresholds(state: Record, forced: bool) -> None:
    """Set the fences, if they are stale or `forced`, and the thresholds of the CUSUMs."""
    readings, errors = state.readings, state.errors
    series.renew_baseline(readings, rate(state), state.lattice_step, forced)
    series.renew_baseline(errors, rate(state), state.lattice_step, forced)

    readings_time = series.autocorrelation_time(readings)
    errors_time = series.autocorrelation_time(errors)
    if state.autocorrelated:  # The errors will show a change, so this need not wait for low sums.
        readings_time = max(readings_time, autocorrelation.level_time(readings.moments))
    readings_correction = series.small_sample_correction(readings, readings_time)
    errors_correction = series.small_sample_correction(
        errors, max(errors_time, autocorrelation.repeat_time(state))
    )

    youth_factor = max(MATURE / (state.seen + 1), 1.0) ** 2
    readings.inflation = readings_time * youth_factor * (1 + readings_correction)
    errors.inflation = errors_time * youth_factor * (1 + errors_correction)
    readings.level_inflation = readings.inflation
    errors.level_inflation = BIAS_FACTOR * errors.inflation
    readings.log_arl = errors.log_arl = -math.log(rate(state))
    readings.min_threshold = stationarity.min_threshold(state) * readings.lag1_time
    errors.min_threshold = stationarity.min_threshold(state) * errors.lag1_time


@jit_inline
def _review_records(state: Record) -> None:
    if state.nonstationary:
        held_until = min(state.incident_until, state.incident_start + MAX_INCIDENT_LENGTH)
        if state.seen <= held_until or state.post_outlier.length:
            return
        if 0 < state.seen - state.incident_until <= REVIEW_EVERY:  # An incident has just ended.
            records.halve_excess(state.records)
    records.set_limits(state, REVIEW_EVERY)
