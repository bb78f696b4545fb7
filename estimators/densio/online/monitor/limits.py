"""The limits of a number's scores, and how they follow a stream to a new level.

While readings are independent, the fences are the limits of HIGH and LOW. Otherwise a score's floor
comes from three things that make a record ordinary:

    noise        it passes a ceiling by a few usual moves, up to NORMAL_REACH from the centre
    light tails  a ceiling within LIGHT_REACH of the centre is a cycle's, and seasons pass it
    ties         a stream that mostly repeats itself has explored little
"""

import numpy as np

from densio.numerics.jit import jit, jit_inline
from densio.online.monitor import ranks, rule
from densio.online.monitor.rule import UNBOUNDED, Record
from densio.online.monitor.scores import PRECISION
from densio.online.monitor.state import (
    CLOCK_HIGH,
    HIGH,
    JUMP,
    LOW,
    MEAN_HIGH,
    MEAN_LOW,
    ROUGH,
    SCORES,
)

_SETTINGS = [
    # margin, youth, growth, noise in usual moves
    *[(0.07, 250, 1.6, 3.8)] * 2,  # HIGH, LOW
    *[(0.06, 1200, 1.6, 5.0)] * 2,  # MEAN_HIGH, MEAN_LOW
    *[(0.05, 1000, 1.6, 1.5)] * 2,  # SLOW_HIGH, SLOW_LOW
    *[(0.12, 360, 1.0, 0)] * 2,  # CLOCK_HIGH, CLOCK_LOW
    (0.8, 500, 1.6, 0),  # JUMP
    (0.4, 2000, 1.6, 0),  # ROUGH
]
MARGINS, YOUTHS, GROWTHS, NOISES = np.array(_SETTINGS).T.copy()

NORMAL_REACH = 6.3
LIGHT_REACH = 3.6
"""In spreads. The first is about 5 sd."""

REACH_YOUTH = 400.0
"""After n readings, both are 1 + REACH_YOUTH / n times as far."""

LIGHT_MARGIN = 1.1
"""In spreads."""

MAX_FLOOR = 0.6
"""In heights. The spread overstates the short side of a skewed stream."""

TIED_MOVES = 6.0
"""The floor in usual moves, if all readings were repeats."""

TIED_SPREADS = 2.0

ROUGH_FLOOR = 1.5
CLOCK_FLOOR = 5.0
"""The least limits of the scores that have no unit."""

CONSTANT_FROM = 448
"""Before this many readings, a stream that has never moved may be a switch that has yet to."""

SWITCH_MOVE = 1.5
CONSTANT_MOVE = 0.01
"""What a constant may move unreported before and after that, as a share of its size."""

FINE_STEP = 0.05
"""A least move below this share of the readings' size is the sensor's resolution."""

SEEN_AFTER_CHANGE = 256

MAX_RESETTLED = 3.0
RESETTLED_MEMORY = 4000.0
"""A stream that has moved to a new level more often in that many readings keeps all its levels."""


@jit
def renew(state: Record) -> None:
    scored, scale, least = state.rule, rule.margin_scale(state.false_events), _least_change(state)
    for k in range(SCORES):
        if k == ROUGH:
            floor = 1 + scale * (ROUGH_FLOOR - 1) - scored.ceiling[k]
        elif CLOCK_HIGH <= k < JUMP:
            floor = CLOCK_FLOOR - scored.ceiling[k]
        else:
            floor = scale * _floor(state, k) + least
        rule.set_limit(scored, k, scale * MARGINS[k], YOUTHS[k], floor)
    if ranks.has_fences(state.ranks):
        for k, fence in (HIGH, state.ranks.upper_fence), (LOW, -state.ranks.lower_fence):
            margin = scale * MARGINS[k] * (scored.ceiling[k] - scored.centre[k])
            scored.limit[k] = min(max(fence, scored.ceiling[k] + margin + least), UNBOUNDED)


@jit_inline
def _floor(state: Record, k: int) -> float:
    scored, move = state.rule, state.averages.usual_move
    spread, height = scored.spread[k], scored.ceiling[k] - scored.centre[k]
    young = 1 + REACH_YOUTH / max(scored.seen[k], 1)
    noise = min(NOISES[k] * move, NORMAL_REACH * young * spread - height)
    light = min(LIGHT_MARGIN * (1 + scored.lift) * spread, LIGHT_REACH * young * spread - height)
    tied = state.averages.tied * TIED_MOVES * min(move, TIED_SPREADS * spread)
    return float(max(min(max(noise, light), MAX_FLOOR * height), tied))


@jit_inline
def _least_change(state: Record) -> float:
    size, step = abs(state.rule.centre[HIGH]), state.averages.least_move
    if not step:
        is_young = state.seen < CONSTANT_FROM
        return float(SWITCH_MOVE * size or UNBOUNDED if is_young else CONSTANT_MOVE * size)
    return float(PRECISION * size + (step if step < FINE_STEP * size else 0.0))


@jit
def widen(state: Record) -> None:
    """After a change of state the ceilings are little known, so they get a young one's margins."""
    for k in range(SCORES):
        state.rule.seen[k] = min(state.rule.seen[k], SEEN_AFTER_CHANGE)
    state.false_events = 0  # The limits are then renewed before the next reading.


@jit
def resettle(state: Record) -> bool:
    """If the level has stayed far out, move all that is known of the stream along with it.

    Stretching the ceilings to the new level would hide a second trip there. Return whether they
    should stretch after all: if the noise has widened, or the stream keeps moving.
    """
    scored, averages = state.rule, state.averages
    state.resettled *= 1 - scored.unlearned / RESETTLED_MEMORY
    if min(scored.alarms[HIGH], scored.alarms[LOW]) >= rule.LASTING / 4:
        widen(state)
        return True
    shift = averages.level - scored.centre[HIGH]
    side, mean = (HIGH, MEAN_HIGH) if shift > 0 else (LOW, MEAN_LOW)
    is_far = scored.excess[side] > 1 or scored.excess[mean] > GROWTHS[mean]
    if not (
        scored.kinds and is_far and max(scored.alarms[side], scored.alarms[mean]) >= rule.LASTING
    ):
        return False
    state.resettled += 1
    if state.resettled > MAX_RESETTLED:
        return True
    for k in range(CLOCK_HIGH):
        move = -shift if k % 2 else shift
        scored.centre[k] += move
        scored.ceiling[k] += move
        rule.forget_recent(scored, k)
    averages.slow, scored.settled = averages.level, True
    state.profile.origin += shift
    ranks.restart(state.ranks)
    widen(state)
    return False
