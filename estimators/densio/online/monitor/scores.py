"""The scores of a number.

    HIGH, LOW              the reading
    MEAN_HIGH, MEAN_LOW    the level, a moving average
    SLOW_HIGH, SLOW_LOW    a slower one of clipped readings, which spikes do not move
    CLOCK_HIGH, CLOCK_LOW  the distance from the daily profile (clock.py)
    JUMP                   the size of the error of an AR(1) forecast around the level
    ROUGH, SMOOTH          the recent size of those errors, over their usual size
    RESIDUAL               the same for one error of the model's forecast, which knows cycles

An outlier feeds no average, or one sentinel would blind them all. It opens a window instead: if
most of the readings from it on stay displaced, or scatter on both sides, the stream has shifted.
"""

import math

import numpy as np

from densio.numerics.jit import jit, jit_inline
from densio.online.monitor import clock, rule
from densio.online.monitor.baseline import RECENT
from densio.online.monitor.rule import UNBOUNDED, Record
from densio.online.monitor.state import (
    CLOCK_HIGH,
    CLOCK_LOW,
    HIGH,
    JUMP,
    LOW,
    MEAN_HIGH,
    MEAN_LOW,
    RESIDUAL,
    ROUGH,
    SCATTER,
    SLOW_HIGH,
    SLOW_LOW,
    SMOOTH,
    STEP_DOWN,
    STEP_UP,
)

LEVEL_RATE = 1 / 12
SLOW_RATE = 1 / 64
RECENT_RATE = 1 / 40
USUAL_RATE = 1 / 500
"""The weights of a reading in the moving averages."""

MAX_ERROR = 8.0
"""In usual errors. A larger one counts as this in the recent size."""

WILD = 25.0
"""In usual moves. A lone reading with a larger error feeds no average, even if it is no news."""

PRECISION = 2.0**-46
"""A difference below this share of a reading may be an accident of floating-point arithmetic."""

WINDOW_SHIFT = 12
"""The readings of a window that must stay displaced, by half the outlier's distance."""

WINDOW_SCATTER = 8
"""Or that must be far out, two of them on the other side."""


@jit
def start(state: Record) -> None:
    """Start from the median of the first readings, so that a gross one among them does no harm."""
    averages, scored, histogram = state.averages, state.rule, state.ranks.histogram
    averages.level = averages.slow = averages.previous = state.profile.origin = histogram.origin
    averages.usual_move, averages.count = histogram.unit, 2
    for k, centre in (HIGH, histogram.origin), (LOW, -histogram.origin):
        scored.centre[k], scored.ceiling[k], scored.seen[k] = centre, centre, RECENT


@jit_inline
def is_outside(state: Record, value: float) -> bool:
    return bool(value > state.rule.limit[HIGH] or -value > state.rule.limit[LOW])


@jit_inline
def is_displaced(state: Record) -> bool:
    """Whether the window found a step, which the level has not taken back."""
    window = state.window
    is_step = window.lasts and window.displaced >= WINDOW_SHIFT
    return bool(is_step and (state.averages.level - window.before) / window.jump > 0.5)


@jit_inline
def test(state: Record, value: float, now: float, pause: float, gap: float) -> bool:
    """Score a reading, and return whether it is an outlier.

    It came `pause` seconds after the last, which is `gap` cadences. `now` is its clock, or NaN.
    """
    averages, scored, window = state.averages, state.rule, state.window
    distance = averages.previous - averages.level
    persistence = averages.carried / averages.distance if averages.distance else 0.0
    carried = min(max(persistence, -1.0), 1.0) * distance
    averages.forecast = min(max(averages.level + carried + averages.bias * gap, -1e304), 1e304)
    error = abs(value - averages.forecast) / math.sqrt(gap)
    is_wild = error > WILD * averages.usual_move > 0
    is_lone, averages.was_wild = is_wild and not averages.was_wild, is_wild
    if not is_lone or scored.limit[HIGH] < UNBOUNDED:
        rule.observe(scored, HIGH, value)
        rule.observe(scored, LOW, -value)
    if not is_lone or scored.limit[JUMP] < UNBOUNDED:
        # The first forecasts know nothing of persistence, and their errors would be the ceiling.
        move = abs(value - state.recent[(state.seen - 2) % RECENT])
        rule.observe(scored, JUMP, error if averages.count >= RECENT else min(error, move))
    is_jump = scored.excess[JUMP] > 1 and not state.ranks.independent
    is_out = is_outside(state, value)
    outlying = is_out or is_jump
    has_turned = (value - scored.centre[HIGH]) * np.sign(window.jump) < 0
    if window.length or (outlying and not window.lasts) or (has_turned and is_out):
        _follow_outlier(state, value, outlying)
        if window.lasts and not window.length:
            return outlying
    if is_lone or (outlying and not window.lasts):
        return outlying

    if is_wild and window.lasts and window.displaced >= WINDOW_SHIFT:  # A step, there or back.
        averages.level = averages.previous = value
        return outlying
    _average(state, value, distance, error, gap)
    rule.observe(scored, MEAN_HIGH, averages.level)
    rule.observe(scored, MEAN_LOW, -averages.level)
    rule.observe(scored, SLOW_HIGH, averages.slow)
    rule.observe(scored, SLOW_LOW, -averages.slow)
    usual = max(averages.usual_error, averages.usual_move / 4) + PRECISION * abs(value)
    roughness = min(averages.recent_error / usual, MAX_ERROR) if usual else 0.0
    rule.observe(scored, ROUGH, roughness)
    rule.observe(scored, SMOOTH, -roughness)
    score = math.nan if math.isnan(now) else clock.score(state.profile, value, now, pause)
    if not math.isnan(score):
        rule.observe(scored, CLOCK_HIGH, score)
        rule.observe(scored, CLOCK_LOW, -score)
    return outlying


@jit_inline
def observe_residual(scored: Record, error: float, usual: float) -> None:
    rule.observe(scored, RESIDUAL, min(abs(error) / usual, rule.MAX_EXCESS))


@jit_inline
def _average(state: Record, value: float, distance: float, error: float, gap: float) -> None:
    averages, move = state.averages, abs(value - state.averages.previous)
    averages.count += 1
    weight = max(1 / averages.count, USUAL_RATE)
    averages.bias += (value - averages.forecast) / gap * weight
    averages.carried += (np.sign(distance) * (value - averages.level) - averages.carried) * weight
    averages.distance += (abs(distance) - averages.distance) * weight
    averages.usual_error += (error - averages.usual_error) * weight
    error = min(error, MAX_ERROR * averages.usual_error)
    averages.recent_error += (error - averages.recent_error) * max(weight, RECENT_RATE)
    averages.level += (value - averages.level) * max(weight, LEVEL_RATE)
    most = state.rule.spread[HIGH] or math.inf
    averages.slow += min(max(value - averages.slow, -most), most) * max(weight, SLOW_RATE)
    averages.tied += ((move == 0) - averages.tied) * weight
    if move:
        averages.moves += 1
        averages.usual_move += (move - averages.usual_move) * max(1 / averages.moves, USUAL_RATE)
    averages.previous = value


@jit
def _follow_outlier(state: Record, value: float, outlying: bool) -> None:
    window, averages = state.window, state.averages
    if not window.length:
        window.onset, window.onset_time = state.rule.index, state.rule.time
        window.before, window.slope = averages.forecast, averages.bias
        window.jump, window.usual_error = value - averages.forecast, averages.usual_error
        window.displaced = window.opposed = 0
    share = (value - window.before - window.slope * window.length) / window.jump
    window.length += 1
    window.displaced += share > 0.5
    window.opposed += outlying and share < -0.25
    if window.length < RECENT:
        return
    window.length = 0
    if window.displaced >= WINDOW_SHIFT:
        step = STEP_UP if window.jump > 0 else STEP_DOWN
        state.rule.excess[step], window.lasts = rule.PASSED, True
        averages.level = averages.previous = value
    elif window.opposed >= 2 and window.opposed + window.displaced >= WINDOW_SCATTER:
        state.rule.excess[SCATTER], window.lasts = rule.PASSED, True
