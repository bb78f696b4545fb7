"""The life of one reading in a monitor.

Two series are watched (series.py): the readings, and, if they depend on each other, the model's
forecast errors, which do not. A reading beyond the fences is an outlier, and opens an incident
(incident.py). Enough evidence against the ranks is a shift, after which both series start afresh.

Evidence that keeps rising high and coming to nothing marks a stream as restless. Its shifts then
need far more evidence, and its records (records.py) are reported as well.
"""

import math

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats
from densio.compiled import kernel, leaf
from densio.online.monitor import evidence, incident, labels, ranks, records, review, series
from densio.online.monitor.evidence import DOWN, KINDS, UP
from densio.online.monitor.ranks import RECENT, Record

NOTHING, OUTLIER, RECORD, LEVEL_RECORD, JUMP, SCATTER, IN_READINGS = range(7)
IN_ERRORS = IN_READINGS + KINDS
"""What a reading can raise. The last two are shifts, plus the kind of change in evidence.py."""

LARGEST = 1e303
"""Readings are clipped to this size, so that differences are finite."""

ROUNDING = 2.0**-49
"""A move or an error below this share of the reading is taken for 0."""

FORESEEN = 1e-4
"""So is an error below this share of the recent movement. It tells of the model, not the stream."""

COARSE = 16
"""An error of fewer steps than this is rounded to whole ones, for the same reason."""

OUTLIER_QUIET, SHIFT_QUIET = 64, 128
"""So many readings after an outlier or a shift still belong to its incident."""

RECURRING = 360
"""An outlier like an earlier one, so soon after, is a habit such as a nightly job, and no event."""

RECORDS_FROM, RECORDS_REPORTED_FROM = 48, 256
"""Readings before ranges are kept, and before records count."""

SUDDEN = 4.0
"""A record is an outlier if it missed its forecast by so many mean errors, and else a drift."""

RELEARNING, ROUGHNESS = 192, 0.6
"""After the model changes its period, so many errors are no evidence, and count at this size."""

LEAP, USUAL_LEAP, SETTLING = 5.0, 7.0, 48
"""After a miss by LEAP mean errors, the model may lag for so many readings. If the stream has leapt
by USUAL_LEAP before, as a switch does and noise does not, their errors raise no shift."""

LONGEST_GAP = 2
"""The error after more missing readings than this is passed over."""

GRADUAL = 0.5
"""Evidence that took this share of the time since the last shift is a drift, and no event."""

SURPRISE_FADING, MOST_SURPRISE = 0.5 ** (1 / 100), 10.0
"""Surprise halves in 100 readings."""


@kernel
def fold(
    state: NDArray[np.void],
    values: Floats,
    centres: Floats,
    tails: Floats,
    times: Floats,
    false_events: float,
    labelled: bool,
    start: int,
    raised: int,
) -> tuple[int, int]:
    """Take readings from `start` on, up to one that raises something. Return its position and that.

    The state is then as it was at that moment, so that the event can be described. The caller must
    call again from the next position, with what was `raised`. `centres` and `times` may be empty.
    """
    watch = state[0]
    if raised:
        _conclude(watch, raised)
    elif watch.false_events != false_events and len(values):
        watch.false_events = false_events
        review.set_limits(watch, True)
    for t in range(start, len(values)):
        centre = centres[t] if len(centres) else watch.newest
        if math.isnan(values[t]):
            watch.missing = min(watch.missing, LONGEST_GAP) + 1
            continue
        value = min(max(values[t], -LARGEST), LARGEST)
        time = times[t] if len(times) else math.nan
        raised = _take(watch, value, centre, tails[t], time, labelled)
        if raised and _is_news(watch, raised):
            return t, raised
        if raised or watch.seen % review.EVERY == 0:
            _conclude(watch, raised)
    return len(values), NOTHING


@leaf
def _without_rounding(watch: Record, value: float, error: float) -> tuple[float, float]:
    """A reading and its error, rid of differences that ranks would notice and nobody means.

    Repeats, and the step to which readings are rounded, are noted on the way.
    """
    rounding = ROUNDING * abs(value)
    if abs(value - watch.newest) <= rounding:
        # A repeat has no error. Otherwise the forecast's slight wobble would order the ties.
        watch.repeats = min(watch.repeats + 1, review.LONGEST_STAY)
        watch.stickiness += watch.repeats
        return watch.newest, 0.0
    watch.repeats = 0
    _note_step(watch, value - watch.newest, 4 * rounding)
    if abs(error) < COARSE * watch.step:
        error = watch.step * np.rint(error / watch.step)
    movement = abs(value - ranks.before(watch.readings.histogram, RECENT - 1))
    if abs(error) <= max(rounding, FORESEEN * movement):
        return value, 0.0
    previous = ranks.before(watch.errors.histogram, 0)
    return value, previous if abs(error - previous) <= rounding else error


@leaf
def _note_step(watch: Record, move: float, rounding: float) -> None:
    """The step is the least move, or difference of two: all of a counter's moves may be large."""
    if watch.seen:
        change = abs(abs(move) - watch.move)
        least = min(abs(move), change if change > rounding else math.inf)
        watch.step, watch.move = min(watch.step or least, least), abs(move)


@leaf
def _take(
    watch: Record, value: float, centre: float, tail: float, time: float, labelled: bool
) -> int:
    """Judge and learn one reading, and return what it raises."""
    if math.isnan(centre):
        centre, watch.rough_until = value, watch.seen + RELEARNING
        evidence.clear(watch.errors.evidence)
    value, error = _without_rounding(watch, value, value - centre)
    foreseeable = watch.missing <= LONGEST_GAP
    watch.index, watch.seen = watch.index + 1, watch.seen + 1
    moved = value != watch.newest
    watch.lowest = min(watch.lowest, watch.newest)
    watch.newest, watch.missing = value, 0
    watch.surprise *= SURPRISE_FADING
    if labelled:
        raised = _judge_label(watch, labels.meet(watch.labels, value, moved), tail)
    else:
        raised = _judge_number(watch, value, error if foreseeable else math.nan)
    usual = labelled or raised not in (OUTLIER, RECORD)
    if not usual and not watch.incident.length:
        _open_incident(watch, centre, time)

    in_readings, in_errors = series.learn(watch.readings, value, time, usual, True), 0.0
    if foreseeable and watch.dependent:
        in_errors = series.learn(watch.errors, error, time, usual, watch.seen > watch.rough_until)
    if watch.incident.length or not usual:
        return _follow_incident(watch, not usual) or raised
    if series.is_noteworthy(watch.readings, in_readings):
        raised = _weigh(watch, watch.readings, IN_READINGS) or raised
    if series.is_noteworthy(watch.errors, in_errors):
        raised = _weigh(watch, watch.errors, IN_ERRORS) or raised
    return raised


@leaf
def _judge_number(watch: Record, value: float, error: float) -> int:
    if not watch.dependent:
        remoteness = series.remoteness(watch.readings, value)
    elif math.isnan(error):
        remoteness = 0.0
    else:
        remoteness = series.remoteness(watch.errors, error * _roughness(watch))
    past = watch.records
    raised = OUTLIER if remoteness > 1 else NOTHING
    if watch.restless and not raised and watch.seen > RECORDS_REPORTED_FROM:
        if records.is_outside(past.readings, value):
            raised = RECORD if abs(error) > SUDDEN * past.noise else LEVEL_RECORD
        elif records.is_outside(past.levels, past.level):
            raised = LEVEL_RECORD
    if raised:
        watch.novel = raised != OUTLIER or records.is_new(past, value, error)
    elif abs(error) > LEAP * past.noise and past.largest_error > USUAL_LEAP * past.noise:
        watch.settled = watch.seen + SETTLING
    if remoteness > watch.surprise and not (raised and watch.restless and not watch.novel):
        _be_surprised(watch, remoteness)
    if watch.seen <= RECORDS_FROM:
        records.start(past, value, 0.0)
    else:
        records.follow(past, value, 0.0 if math.isnan(error) else error, watch.seen - RECORDS_FROM)
    return raised


@leaf
def _roughness(watch: Record) -> float:
    return ROUGHNESS if watch.seen <= watch.rough_until else 1.0


@leaf
def _judge_label(watch: Record, first: bool, tail: float) -> int:
    rate = watch.false_events * review.PER_READING
    limit = series.OUTLIER_SHARE * rate
    if not tail <= limit:
        if tail < 1:
            _be_surprised(watch, math.log(tail) / math.log(limit))
        return NOTHING
    watch.novel = True
    troubled = watch.seen <= watch.troubled_until
    news = troubled or labels.is_news(watch.labels, first, watch.seen, rate)
    return OUTLIER if news else NOTHING


@leaf
def _be_surprised(watch: Record, share: float) -> None:
    """`share` is how far a reading or a sum went towards an event."""
    surprise = share if share <= 1 else min(1 + math.log10(share), MOST_SURPRISE)
    watch.surprise = max(watch.surprise, surprise)


@kernel
def _open_incident(watch: Record, centre: float, time: float) -> None:
    past = watch.readings.histogram
    if watch.dependent:
        incident.begin(watch.incident, time, centre, ranks.drift(past), watch.novel)
    else:
        mean = past.origin + past.unit * (past.sum / max(past.total, 1))
        incident.begin(watch.incident, time, mean, 0.0, watch.novel)


@kernel
def _follow_incident(watch: Record, outlying: bool) -> int:
    watch.incident.novel |= records.is_outside(watch.records.levels, watch.records.level)
    if incident.follow(watch.incident, outlying):
        if incident.is_jump(watch.incident, watch.readings.histogram):
            return JUMP
        if incident.is_scatter(watch.incident) and not watch.restless:
            return SCATTER
    return NOTHING


@kernel
def _weigh(watch: Record, watched: Record, first: int) -> int:
    settling = first == IN_ERRORS and watch.seen <= watch.settled
    if settling:
        watched.evidence.sums[UP] = watched.evidence.sums[DOWN] = 0
    share, kind = series.strongest(watched)
    if settling:
        return NOTHING
    _be_surprised(watch, share)
    return first + kind if share > 1 else NOTHING


@leaf
def _share_of_regime(watch: Record, raised: int) -> float:
    """How much of the time since the last shift went into the evidence for this one."""
    watched = watch.errors if raised >= IN_ERRORS else watch.readings
    run = watched.evidence.runs[(raised - IN_READINGS) % KINDS]
    return float(run / max(watch.readings.histogram.length, 1))


@leaf
def _is_recurring(watch: Record) -> bool:
    """Whether the last outlier, or the warm-up that would have hidden it, was not long ago."""
    return bool(watch.seen < max(watch.troubled_until, series.FENCED_FROM) + RECURRING)


@kernel
def _is_news(watch: Record, raised: int) -> bool:
    """Whether this is a new incident, or the verdict on one, and not a drift."""
    troubled = watch.seen <= watch.troubled_until
    if watch.seen <= watch.quiet_until:
        return False
    if raised < JUMP:
        return not troubled and (watch.novel or not (watch.restless or _is_recurring(watch)))
    if raised < IN_READINGS:
        young = watch.seen < series.FENCED_FROM + RECURRING
        return bool(watch.incident.novel or not (watch.restless or young))
    return _share_of_regime(watch, raised) < GRADUAL and not (watch.restless and troubled)


@kernel
def _conclude(watch: Record, raised: int) -> None:
    """Act on what the newest reading raised, and review if that is due."""
    if raised and _is_news(watch, raised):
        watch.surprise = max(watch.surprise, 1.0)
    if raised >= IN_READINGS:
        early = watch.readings.histogram.length < review.BRIEF
        review.note_shift(watch, 1.0 if early else _share_of_regime(watch, raised))
    if raised >= JUMP:
        review.count_shift(watch)
        watch.quiet_until, watch.step = watch.seen + SHIFT_QUIET, 0.0
        series.restart(watch.readings)
        series.restart(watch.errors)
    elif raised:
        _note_trouble(watch, raised)
    if watch.seen % review.EVERY == 0:
        review.review(watch)


@leaf
def _note_trouble(watch: Record, raised: int) -> None:
    """Begin or prolong the incident to which an outlier or a record belongs."""
    begins = watch.seen > watch.troubled_until
    if begins and raised == OUTLIER and _is_recurring(watch):
        review.count_repeat(watch)
    if watch.restless and not watch.novel:
        return
    if raised != OUTLIER and _is_news(watch, raised):
        watch.records.habit += records.HABIT
        if raised == LEVEL_RECORD:
            watch.quiet_until = watch.seen + SHIFT_QUIET
    if begins:
        watch.troubled_from = watch.seen
    watch.troubled_until = watch.seen + OUTLIER_QUIET
