"""The limits of a number's scores, and how they follow a stream to a new level.

While readings are independent, the fences are the limits of HIGH and LOW. Otherwise a score's floor
comes from three things that make a record ordinary:

    noise        up to NORMAL_REACH from the centre, it passes a ceiling by a few usual moves, or
                 goes somewhat farther than it has on the other side
    light tails  a ceiling within LIGHT_REACH of the centre is a cycle's, which seasons pass
    ties         a stream that mostly repeats itself has explored little
"""

import numpy as np

from densio.numerics.jit import jit, jit_inline
from densio.online.monitor import ranks, rule, scores
from densio.online.monitor.baseline import RECENT
from densio.online.monitor.rule import UNBOUNDED, Record
from densio.online.monitor.runs import MIN_MOVES
from densio.online.monitor.state import (
    CLOCK_HIGH,
    HIGH,
    JUMP,
    LOW,
    MEAN_HIGH,
    MEAN_LOW,
    RESIDUAL,
    ROUGH,
    SCORES,
    SMOOTH,
)

_SETTINGS = [
    *[(0.05, 280, 1.6)] * 2,  # HIGH, LOW
    *[(0.03, 1200, 1.0)] * 2,  # MEAN_HIGH, MEAN_LOW
    *[(0.03, 1500, 1.6)] * 2,  # SLOW_HIGH, SLOW_LOW
    (0.5, 1000, 1.6),  # CLOCK_HIGH
    (0.13, 200, 1.0),  # CLOCK_LOW
    (0.7, 1000, 1.6),  # JUMP
    (0.35, 2000, 1.6),  # ROUGH
    (0.2, 1000, 1.0),  # SMOOTH
    (0.7, 200, 1.6),  # RESIDUAL
]
MARGINS, YOUTHS, GROWTHS = np.array(_SETTINGS).T.copy()
"""Of each score, as rule.py defines them."""

NOISE = 4.5
"""In usual moves. It is for the readings themselves, as averages move far less."""

NORMAL_REACH = 6.0
LIGHT_REACH = 3.4
"""In spreads. The first is nearly 5 sd."""

REACH_YOUTH = 1000.0
"""After n readings, both are 1 + REACH_YOUTH / n times as far."""

OTHER_SIDE = 1.6
"""In heights of the opposite ceiling."""

MAX_FLOOR = 0.6
"""In heights, for noise and light tails. The spread overstates a skewed stream's short side."""

TIED_MOVES = 30.0
"""The floor in usual moves, times the square of the share of readings that are repeats."""

TIED_SPREADS = 1.7
"""A usual move counts as no more spreads than this."""

ROUGH_FLOOR = 1.5
SMOOTH_FLOOR = -0.3
CLOCK_FLOOR = 4.0
RESIDUAL_FLOOR = 8.0
"""The least limits of the scores that have no unit."""

CLOCK_REACH = 7.2
"""The same in spreads. It is beyond NORMAL_REACH, as an hour's usual miss rests on few days."""

CONSTANT_FROM = 448
"""Before this many readings, a stream that has never moved may be a switch that has yet to."""

SWITCH_MOVE = 1.5
CONSTANT_MOVE = 0.01
"""What a constant may move unreported before and after that, as a share of its size."""

FINE_STEP = 0.05
"""A least move below this share of the readings' size is the sensor's resolution."""

FAR_LEVEL = 1.6
"""The excess of the level from which a stream has moved, rather than widened its range."""

STILL_ROUGH = 0.8
"""The excess at which a change of roughness lasts. It falls as the usual error follows."""

SEEN_AFTER_CHANGE = 256
"""The age of a ceiling after a change of state, in readings."""

MAX_RESETTLED = 3.0
RESETTLED_MEMORY = 4000.0
"""A stream that has moved to a new level more often in that many readings keeps all its levels."""


@jit
def renew(state: Record) -> None:
    scored, scale, least = state.rule, rule.margin_scale(state.false_events), _least_change(state)
    for k in range(SCORES):
        if k == ROUGH:
            floor = 1 + scale * (ROUGH_FLOOR - 1) - scored.ceiling[k]
        elif k == SMOOTH:
            floor = SMOOTH_FLOOR - scored.ceiling[k]
        elif k == RESIDUAL:
            floor = scale * RESIDUAL_FLOOR - scored.ceiling[k]
        elif CLOCK_HIGH <= k < JUMP:
            floor = max(CLOCK_FLOOR, scale * CLOCK_REACH * scored.spread[k]) - scored.ceiling[k]
        else:
            floor = scale * _floor(state, k) + least
        rule.set_limit(scored, k, scale * MARGINS[k], YOUTHS[k], floor)
    if not scored.kinds:
        state.calm_levels[0] = -scored.ceiling[MEAN_LOW]
        state.calm_levels[1] = scored.ceiling[MEAN_HIGH]
    if ranks.has_fences(state.ranks):
        for k, fence in (HIGH, state.ranks.upper_fence), (LOW, -state.ranks.lower_fence):
            margin = scale * MARGINS[k] * (scored.ceiling[k] - scored.centre[k])
            scored.limit[k] = min(max(fence, scored.ceiling[k] + margin + least), UNBOUNDED)


@jit_inline
def _floor(state: Record, k: int) -> float:
    scored, move = state.rule, state.averages.usual_move
    spread, height = scored.spread[k], scored.ceiling[k] - scored.centre[k]
    young = 1 + REACH_YOUTH / max(scored.seen[k], 1)
    twin = k ^ 1  # The scores below JUMP are pairs of a high and a low.
    other = OTHER_SIDE * (scored.ceiling[twin] - scored.centre[twin]) if k < JUMP else 0.0
    noise = min(
        max(NOISE * move * (k <= LOW), other - height), NORMAL_REACH * young * spread - height
    )
    light = LIGHT_REACH * young * spread - height
    tied = state.averages.tied**2 * TIED_MOVES * min(move, TIED_SPREADS * spread)
    return float(max(min(max(noise, light), MAX_FLOOR * height), tied))


@jit_inline
def _least_change(state: Record) -> float:
    """The smallest change that is news: above the sensor's resolution, or a constant's slack."""
    size, step = abs(state.rule.centre[HIGH]), state.averages.least_move
    is_young = state.seen < CONSTANT_FROM
    if not step:
        return float(SWITCH_MOVE * size or UNBOUNDED if is_young else CONSTANT_MOVE * size)
    is_still = state.runs.moves < MIN_MOVES < state.seen / 4
    is_usual = step < FINE_STEP * size or (is_young and is_still)
    return float(max((CONSTANT_MOVE if is_still else scores.PRECISION) * size, step * is_usual))


@jit
def widen(state: Record) -> None:
    """After a change of state the ceilings are little known, so they get a young one's margins."""
    for k in range(SCORES):
        state.rule.seen[k] = min(state.rule.seen[k], SEEN_AFTER_CHANGE)
    state.false_events = 0  # The limits are then renewed before the next reading.


@jit
def admit(state: Record, value: float) -> None:
    """Take a far level into the stream's range, and learn all else about the stream anew."""
    scored, averages = state.rule, state.averages
    scored.ceiling[HIGH] = max(scored.ceiling[HIGH], value)
    scored.ceiling[LOW] = max(scored.ceiling[LOW], -value)
    for k in range(MEAN_HIGH, SCORES):
        scored.seen[k] = 0
    averages.level = averages.slow = averages.previous = value
    averages.count = averages.moves = RECENT
    state.ranks.shifts = 4 * ranks.MANY_SHIFTS
    ranks.restart(state.ranks)
    widen(state)


@jit_inline
def discount_wild(scored: Record) -> None:
    """Keep a few wild readings from raising a young ceiling to its limit, which is far out."""
    for k in HIGH, LOW:
        centre = scored.centre[k]
        is_wild = scored.peak[k] - centre > rule.CRITICAL * (scored.limit[k] - centre)
        if is_wild and scored.alarms[k] < rule.LASTING / 4:
            scored.peak[k] = centre + GROWTHS[k] * (scored.ceiling[k] - centre)


@jit
def resettle(state: Record, patience: float) -> bool:
    """If the level has stayed far out, move all that is known of the stream along with it.

    Stretching the ceilings to the new level would hide a second trip there. Return whether they
    should stretch after all: if the noise has changed, or the stream keeps moving.
    """
    scored, averages, alarms = state.rule, state.averages, state.rule.alarms
    state.resettled *= 1 - scored.unlearned / (patience * RESETTLED_MEMORY)
    if not (scored.kinds or state.window.lasts):
        return False
    shift = averages.level - scored.centre[HIGH]
    side, mean = (HIGH, MEAN_HIGH) if shift > 0 else (LOW, MEAN_LOW)
    is_far = scored.excess[side] > 1 or scored.excess[mean] > FAR_LEVEL
    is_far |= scores.is_displaced(state)
    is_far &= abs(averages.previous - averages.level) < abs(shift) / 2
    stretches = _lasts(scored, ROUGH) or _lasts(scored, SMOOTH)
    if stretches or min(alarms[HIGH], alarms[LOW]) >= rule.LASTING / 4:
        averages.count = averages.moves = RECENT
        stretches = True
    elif is_far and max(alarms[side], alarms[mean]) >= rule.LASTING:
        state.resettled += 1
        stretches = state.resettled > MAX_RESETTLED
    else:
        return bool(alarms[HIGH] + alarms[LOW] < rule.LASTING)
    if not stretches:
        for k in range(CLOCK_HIGH):
            scored.centre[k] += -shift if k % 2 else shift
            scored.ceiling[k] += -shift if k % 2 else shift
            rule.forget_recent(scored, k)
        averages.slow = averages.level
        state.profile.origin += shift
    scored.settled = True
    ranks.restart(state.ranks)
    widen(state)
    return stretches


@jit_inline
def _lasts(scored: Record, k: int) -> bool:
    return bool(scored.alarms[k] >= rule.LASTING and scored.excess[k] > STILL_ROUGH)
