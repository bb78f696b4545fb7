"""The way of one reading through a monitor: it is cleaned, judged, learned and weighed."""

import math

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_leaf
from densio.online.monitor import (
    aftermath,
    evidence,
    labels,
    lapses,
    news,
    records,
    review,
    rounding,
    series,
    surprise,
)
from densio.online.monitor.findings import IN_ERRORS, IN_READINGS, NOTHING, OUTLIER, RECORD
from densio.online.monitor.ranks import Record

LARGEST = 1e303
"""Readings are clipped to this size, so that differences are finite."""


@jit
def fold(
    state: NDArray[np.void],
    values: Floats,
    forecasts: Floats,
    tails: Floats,
    times: Floats,
    false_events: float,
    labelled: bool,
    start: int,
    reported: int,
) -> tuple[int, int]:
    """Take readings from `start` on, up to one that raises an event. Return its place and finding.

    The state is then as it was at that moment, so that the event can be described. The caller must
    go on from the next place, with the finding that it `reported`, until NOTHING is returned.
    `forecasts` and `times` may be empty.
    """
    watch = state[0]
    if reported:
        _finish(watch, reported)
    elif watch.false_events != false_events and len(values):
        review.set_sensitivity(watch, false_events)
    for t in range(start, len(values)):
        if math.isnan(values[t]):
            lapses.note_missing(watch)
            continue
        value = min(max(values[t], -LARGEST), LARGEST)
        forecast = forecasts[t] if len(forecasts) else watch.newest
        time = times[t] if len(times) else math.nan
        finding = _take(watch, value, forecast, tails[t], time, labelled)
        if finding and news.is_news(watch, finding):
            return t, finding
        if finding or review.is_due(watch):
            _finish(watch, finding)
    return len(values), NOTHING


@jit
def _finish(watch: Record, finding: int) -> None:
    """What remains to do for a reading once its event, if any, has been described."""
    if finding:
        news.act_on(watch, finding)
    if review.is_due(watch):
        review.review(watch)


@jit_leaf
def _take(
    watch: Record, value: float, forecast: float, tail: float, time: float, labelled: bool
) -> int:
    """Take one reading, and return what the tests found."""
    if math.isnan(forecast):  # The model has just changed its period.
        lapses.begin_relearning(watch)
        forecast = value
    value, error = rounding.clean(watch, value, value - forecast)
    has_error, moved = not lapses.follows_gap(watch), value != watch.newest
    _advance(watch, value)

    if labelled:
        finding = labels.judge(watch, value, moved, tail)
    else:
        finding = _judge(watch, value, error if has_error else 0.0, has_error)
    outlying = not labelled and finding in (OUTLIER, RECORD)
    if outlying and not watch.aftermath.length:
        aftermath.begin(watch, forecast, time)

    in_readings, in_errors = series.learn(watch.readings, value, time, outlying, True), 0.0
    if has_error and watch.dependent:
        weighed = not lapses.is_relearning(watch)
        in_errors = series.learn(watch.errors, error, time, outlying, weighed)

    if outlying or watch.aftermath.length:
        return aftermath.follow(watch, outlying) or finding
    if series.is_worth_weighing(watch.readings, in_readings):
        finding = _weigh(watch, watch.readings, IN_READINGS) or finding
    if series.is_worth_weighing(watch.errors, in_errors):
        finding = _weigh(watch, watch.errors, IN_ERRORS) or finding
    return finding


@jit_leaf
def _advance(watch: Record, value: float) -> None:
    watch.index, watch.seen, watch.missing = watch.index + 1, watch.seen + 1, 0
    watch.lowest, watch.newest = min(watch.lowest, watch.newest), value
    surprise.fade(watch)


@jit_leaf
def _judge(watch: Record, value: float, error: float, has_error: bool) -> int:
    """Test a number against the fences and the records, and then take it into the records."""
    remoteness = _remoteness(watch, value, error, has_error)
    finding = OUTLIER if remoteness > 1 else records.judge(watch, value, error)
    if finding:
        watch.novel = finding != OUTLIER or records.is_novel(watch.records, value, error)
    else:
        lapses.note_leap(watch, error)
    if not (finding and news.is_routine(watch)):
        surprise.note(watch, remoteness)
    records.follow(watch.records, value, error, watch.seen)
    return finding


@jit_leaf
def _remoteness(watch: Record, value: float, error: float, has_error: bool) -> float:
    """How far out a reading lies, where 1 is on a fence. In a dependent stream, its error tells."""
    if not watch.dependent:
        return series.remoteness(watch.readings, value)
    weight = lapses.RELEARNING_WEIGHT if lapses.is_relearning(watch) else 1.0
    return series.remoteness(watch.errors, weight * error) if has_error else 0.0


@jit
def _weigh(watch: Record, watched: Record, source: int) -> int:
    """Test the sums of a series against their limits. `source` is IN_READINGS or IN_ERRORS."""
    excused = source == IN_ERRORS and lapses.is_lagging(watch)
    if excused:
        watched.evidence.sums[evidence.UP] = watched.evidence.sums[evidence.DOWN] = 0
    evidence.note_peaks(watched.evidence)
    if excused:
        return NOTHING
    share, kind = series.strongest(watched)
    surprise.note(watch, share)
    return source + kind if share > 1 else NOTHING
