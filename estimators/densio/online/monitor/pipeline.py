"""The way of one reading through a monitor: it is cleaned, tested, learned and debounced."""

import math

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_inline
from densio.online.layout import State
from densio.online.monitor import (
    cusum,
    debounce,
    labels,
    model_warm_up,
    post_outlier,
    records,
    rounding,
    series,
    surprise,
    thresholds,
)
from densio.online.monitor.baseline import Record
from densio.online.monitor.findings import ERRORS_CUSUM, NOTHING, OUTLIER, READINGS_CUSUM, RECORD

LARGEST = 1e303
"""Readings are clipped to this size, so that differences are finite."""


@jit
def fold(
    states: State,
    values: Floats,
    forecasts: Floats,
    tails: Floats,
    times: Floats,
    false_events: float,
    labelled: bool,
    start: int,
    reported: int,
) -> tuple[int, int]:
    """Take readings from `start` up to one that raises an event. Return its position and finding.

    The state is then as it was at that moment, so that the event can be described. The caller must
    go on from the next position, with the finding that it `reported`, until NOTHING is returned.
    `forecasts` and `times` may be empty.
    """
    state = states[0]
    if reported:
        _finish(state, reported)
    elif state.false_events != false_events and len(values):
        thresholds.set_sensitivity(state, false_events)
    for t in range(start, len(values)):
        if math.isnan(values[t]):
            model_warm_up.note_missing(state)
            continue
        value = min(max(values[t], -LARGEST), LARGEST)
        forecast = forecasts[t] if len(forecasts) else state.newest
        time = times[t] if len(times) else math.nan
        finding = _take(state, value, forecast, tails[t], time, labelled)
        if finding and debounce.is_event(state, finding):
            return t, finding
        if finding or thresholds.is_due(state):
            _finish(state, finding)
    return len(values), NOTHING


@jit
def _finish(state: Record, finding: int) -> None:
    """What remains to do for a reading once its event, if any, has been described."""
    if finding:
        debounce.act_on(state, finding)
    if thresholds.is_due(state):
        thresholds.review(state)


@jit_inline
def _take(
    state: Record, value: float, forecast: float, tail: float, time: float, labelled: bool
) -> int:
    """Take one reading, and return what the tests found."""
    if math.isnan(forecast):  # The model has just changed its period.
        model_warm_up.begin_relearning(state)
        forecast = value
    value, error = rounding.clean(state, value, value - forecast)
    has_error, moved = not model_warm_up.follows_gap(state), value != state.newest
    _advance(state, value)

    if labelled:
        finding = labels.test(state, value, moved, tail)
    else:
        finding = _test_number(state, value, error if has_error else 0.0, has_error)
    outlying = not labelled and finding in (OUTLIER, RECORD)
    if outlying and not state.post_outlier.length:
        post_outlier.begin(state, forecast, time)

    readings_sum, errors_sum = series.learn(state.readings, value, time, outlying, True), 0.0
    if has_error and state.autocorrelated:
        in_cusum = not model_warm_up.is_relearning(state)
        errors_sum = series.learn(state.errors, error, time, outlying, in_cusum)

    if outlying or state.post_outlier.length:
        return post_outlier.follow(state, outlying) or finding
    if series.is_worth_testing(state.readings, readings_sum):
        finding = _test_cusum(state, state.readings, READINGS_CUSUM) or finding
    if series.is_worth_testing(state.errors, errors_sum):
        finding = _test_cusum(state, state.errors, ERRORS_CUSUM) or finding
    return finding


@jit_inline
def _advance(state: Record, value: float) -> None:
    state.index += 1
    state.seen += 1
    state.missing = 0
    state.lowest, state.newest = min(state.lowest, state.newest), value
    surprise.decay(state)


@jit_inline
def _test_number(state: Record, value: float, error: float, has_error: bool) -> int:
    """Test a number against the fences and the records, and then take it into the records."""
    score = _outlier_score(state, value, error, has_error)
    finding = OUTLIER if score > 1 else records.test(state, value, error)
    if finding:
        state.novel = finding != OUTLIER or records.is_novel(state.records, value, error)
    else:
        model_warm_up.note_leap(state, error)
    if not (finding and debounce.is_routine(state)):
        surprise.note(state, score)
    records.learn(state.records, value, error, state.seen)
    return finding


@jit_inline
def _outlier_score(state: Record, value: float, error: float, has_error: bool) -> float:
    """How far out a reading lies, where 1 is on a fence. If autocorrelated, its error decides."""
    if not state.autocorrelated:
        return series.outlier_score(state.readings, value)
    weight = model_warm_up.RELEARNING_WEIGHT if model_warm_up.is_relearning(state) else 1.0
    return series.outlier_score(state.errors, weight * error) if has_error else 0.0


@jit
def _test_cusum(state: Record, tested: Record, source: int) -> int:
    """Test the sums of a series. `source` is READINGS_CUSUM or ERRORS_CUSUM."""
    excused = source == ERRORS_CUSUM and model_warm_up.is_lagging(state)
    if excused:
        tested.cusum.sums[cusum.UP] = tested.cusum.sums[cusum.DOWN] = 0
    cusum.note_peaks(tested.cusum)
    if excused:
        return NOTHING
    score, kind = series.shift_score(tested)
    surprise.note(state, score)
    return source + kind if score > 1 else NOTHING
