"""The way of one reading through a monitor: it is scored and tested, and the rule decides."""

import math

import numpy as np

from densio.arrays import Bools, Floats
from densio.numerics.jit import jit, jit_inline
from densio.online.layout import State
from densio.online.monitor import clock, labels, limits, ranks, rule, runs, scores
from densio.online.monitor.baseline import RECENT
from densio.online.monitor.rule import NOTHING, Record
from densio.online.monitor.state import CAUSES, CODE, CUSUM, HIGH, LABEL, LIMIT, LOW, STUCK

LARGEST = 1e303
"""Readings are clipped to this size, so that sums and differences are finite."""

LAST_TIME = 1e15
"""A reading with a later clock counts as untimed."""

PER_READING = 1e-5
"""`false_events` is in 100,000 readings."""

CODES = 5
"""Error codes in a row that are an incident."""

SUSPECT_RUN = 0.5
"""The excess of a run of repeats from which its readings are neither scored nor learned."""

SLOW_CADENCE = 240.0
"""In seconds. A faster stream remembers for as long as this one, so that its days make no news."""

MAX_PATIENCE = 240.0
"""The most by which that multiplies a memory in readings."""

CADENCE_RATE = 1 / 32
"""The weight of a pause in the cadence."""

MAX_GAP = 1e4
"""In cadences."""

_ROSE, _FELL, _WIDENED, _RANKS, _OUTLIER, _STUCK, _CODE, _LIMIT = 2 ** np.arange(8)
"""A bit for each kind. A shift has those of what it brings with it, unless only ranks found it."""

_SPREAD = _WIDENED | _OUTLIER
_UP, _DOWN = _ROSE | _SPREAD, _FELL | _SPREAD
_TESTS = [_LIMIT, _CODE, _STUCK, _OUTLIER, _UP, _DOWN, _UP | _DOWN, _RANKS]

WANDERING, AFTER_OUTLIER, INDEPENDENT = range(3)

KINDS = np.array(
    [
        [_OUTLIER, _OUTLIER, *[_UP, _DOWN] * 3, _OUTLIER, _SPREAD, _SPREAD, _OUTLIER, *_TESTS],
        [_OUTLIER, _OUTLIER, *[0, 0] * 3, _OUTLIER, 0, 0, _OUTLIER, *_TESTS],
        [_OUTLIER, _OUTLIER, *[0, 0] * 3, 0, 0, 0, 0, *_TESTS],
    ]
)
"""The kind of each cause, in each of those three modes. 0 mutes it."""

ALL_CAUSES, ONLY_LIMITS = -1, 2 ** int(LIMIT)


@jit
def fold(
    states: State,
    tails: Floats,
    values: Floats,
    clocks: Floats,
    codes: Bools,
    forecasts: Floats,
    given: Floats,
    times: Floats,
    false_events: float,
    low: float,
    high: float,
    enabled: int,
    labelled: bool,
    start: int,
) -> tuple[int, int]:
    """Take readings from `start` up to one on which the rule acts. Return its position and action.

    The state then describes that moment. The first five arrays are a `Trace`. `given` has the
    values before the model unwrapped them, for the limits `low` and `high`. `times` may be empty.
    `enabled` has a bit for each cause that may raise an event.
    """
    state, scored = states[0], states[0].rule
    for t in range(start, len(values)):
        is_code, time = len(codes) > 0 and codes[t], times[t] if len(times) else math.nan
        if math.isnan(values[t]) and not is_code:
            state.gap += 1
            continue
        if scored.unlearned >= rule.MAX_LAG or state.false_events != false_events:
            _review(state, false_events, labelled)
        rule.begin(scored, time)
        if given[t] < low or given[t] > high:
            scored.excess[LIMIT] = _limit_excess(given[t], low, high)
        if is_code:
            state.codes_time = state.codes_time if state.codes else time
            state.codes, state.gap = state.codes + 1, state.gap + 1
            scored.excess[CODE] = rule.PASSED * (state.codes >= CODES)
        else:
            value, moved = _remember(state, values[t])
            now = clocks[t] if len(clocks) and abs(clocks[t]) < LAST_TIME else math.nan
            if labelled:
                rate, known = false_events * PER_READING, state.labels
                scored.excess[LABEL] = labels.test(known, value, moved, tails[t], state.seen, rate)
            if labelled or not state.averages.count or _take_number(state, value, moved, now):
                _rank(state, value, labelled)
                if len(forecasts) and forecasts[t, 1]:
                    scores.observe_residual(scored, value - forecasts[t, 0], forecasts[t, 1])
        mode = AFTER_OUTLIER if state.window.length else WANDERING
        mode = INDEPENDENT if state.ranks.independent else mode
        worst = rule.worst_excess(scored, KINDS[mode])
        if worst > 1:
            worst = _worst_enabled(scored, mode, enabled)
        action = rule.decide(scored, KINDS[mode], worst)
        if action:
            return t, action
        if rule.is_due(scored):
            _review(state, false_events, labelled)
    return len(values), NOTHING


@jit
def _worst_enabled(scored: Record, mode: int, enabled: int) -> float:
    worst = 0.0
    for cause in range(CAUSES):
        scored.excess[cause] *= enabled >> cause & 1
        worst = max(worst, scored.excess[cause] * (KINDS[mode, cause] > 0))
    return worst


@jit_inline
def _limit_excess(value: float, low: float, high: float) -> float:
    """It grows by 1 with each width of the limits, or with each size of a single one."""
    limit = min(max(value, low), high)
    scale = high - low if math.isfinite(high - low) else abs(limit)
    return min(rule.PASSED + abs(value - limit) / (scale or 1.0), rule.MAX_EXCESS)


@jit_inline
def _remember(state: Record, value: float) -> tuple[float, bool]:
    """Return the reading, and whether it moved. A change in its last bits is no move."""
    value, newest = min(max(value, -LARGEST), LARGEST), state.recent[(state.seen - 1) % RECENT]
    moved = not state.seen or abs(value - newest) > scores.PRECISION / 8 * abs(value)
    value, state.codes = value if moved else newest, 0
    if state.seen and 0 < abs(value - newest) < (state.averages.least_move or math.inf):
        state.averages.least_move = abs(value - newest)
    state.recent[state.seen % RECENT], state.lowest = value, min(state.lowest, newest)
    state.seen += 1
    return value, moved


@jit_inline
def _rank(state: Record, value: float, labelled: bool) -> None:
    is_tested = bool(labelled or state.ranks.independent)
    state.rule.excess[CUSUM] = ranks.test(state.ranks, value, state.rule.time, is_tested)
    if state.ranks.shifted:
        limits.widen(state)
    if not (labelled or state.averages.count) and state.ranks.histogram.total:
        scores.start(state)


@jit_inline
def _take_number(state: Record, value: float, moved: bool, now: float) -> bool:
    """Score and test a number. Return whether it is ordinary enough for the baseline."""
    scored = state.rule
    pause, gap = _pause(state, now)
    resting = value == 0 or value >= scored.ceiling[HIGH] or -value >= scored.ceiling[LOW]
    stuck = runs.test(state.runs, moved, resting, scored.time, state.ranks.log_arl)
    if not state.window.length:
        scored.excess[STUCK] = stuck
        if stuck > SUSPECT_RUN:
            return False
    if not math.isnan(now) and scores.is_outside(state, value):
        recalled = clock.recall(state.jobs, value - scored.centre[HIGH], now)
        if recalled == clock.WORKING_HOURS:
            limits.admit(state, value)
        if recalled != clock.NEWS:
            return False
    outlying = scores.test(state, value, now, pause, gap)
    return not (outlying or state.window.length or state.window.lasts)


@jit_inline
def _pause(state: Record, now: float) -> tuple[float, float]:
    """The time since the last reading: in seconds (0 if unknown), and in cadences (1 at least)."""
    pause, gap = now - state.clock, min(state.gap + 1, MAX_GAP)
    state.clock, state.gap = now, 0
    if not pause > 0:
        return 0.0, gap
    cadence = state.cadence or pause
    state.cadence = cadence + (min(pause, 4 * cadence) - cadence) * CADENCE_RATE
    return pause, min(max(gap, pause / cadence), MAX_GAP)


@jit
def _review(state: Record, false_events: float, labelled: bool) -> None:
    """Learn what is due, and renew all limits, so that a reading needs only comparisons."""
    scored, elapsed = state.rule, 0
    patience = min(max(SLOW_CADENCE / (state.cadence or math.inf), 1.0), MAX_PATIENCE)
    if rule.is_due(scored):
        elapsed = int(scored.unlearned)
        limits.discount_wild(scored)
        stretches = limits.resettle(state, patience)
        rule.learn(scored, false_events / patience**2, limits.GROWTHS, stretches)
        runs.review(state.runs, elapsed)
        state.window.lasts &= scored.kinds > 0 and not scored.settled
    state.false_events = false_events
    step = state.averages.least_move if state.ranks.histogram.unit else 0.0
    ranks.review(state.ranks, state.seen, elapsed, false_events * PER_READING, step, patience)
    limits.renew(state)
