"""The rule that turns scores into incidents. A score is any number that is high in trouble.

Each score has a centre, its mean, and a ceiling, the highest that it has been. With
height = ceiling - centre,

    limit  = ceiling + max(height (margin (1 + lift) + (youth / readings)^1.5), floor)
    excess = (score - centre) / (limit - centre)

The floor keeps a steady stream to its rate of false events. The ceiling keeps a stream that
wanders, as most real ones do, from being reported for what it has done before. Each incident raises
the lift for a while, so that a stream that keeps setting records must set them by more.

An excess above 1 opens an incident. It escalates when the excess is ESCALATION times that last
reported, or of a new kind, and closes after CALM readings without excess. An incident can raise a
ceiling only so far, so one fault does not hide the next, but one that keeps recurring stops being
news.

For each reading, call `begin`, `observe`, `worst_excess` and `decide`. When it `is_due`, `learn`
and `set_limit`.
"""

import math
from typing import Any

import numpy as np

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit, jit_inline
from densio.online.layout import Bounds, State

Record = Any
"""A numpy record. Compiled code reads and writes its fields as attributes."""

NOTHING, OPEN, ESCALATE, CLOSE = range(4)

UNBOUNDED = 1e306
"""Stands for a limit that nothing reaches."""

MAX_FALSE_EVENTS = 1000.0

MIN_FALSE_EVENTS = 1e-9
"""A lower setting, other than 0, acts as this one."""

LIMITED_FROM = 32
"""The scores that a ceiling learns before it has a limit."""

MIN_LAG = 16
MAX_LAG = 128
LAG_SHARE = 1 / 8
"""Ceilings learn when this share of the readings is new, within those bounds, and at the most in
an incident. A ceiling that learned at once would rise with a drift, and never be passed."""

CALM = 64
"""Readings without excess that close an incident."""

LASTING = 32
"""A score lasts if it passed its limit in this many readings of one lag, up to the last few."""

ESCALATION = 2.5
"""An excess escalates an incident if it is this many times the last that was reported."""

NEW_KIND = 1.5
"""The excess from which a new kind escalates an incident."""

PASSED = 1.6
"""The excess of a test that is simply passed or not."""

CRITICAL = 4.0
"""The excess from which an event is critical."""

LIFT = 0.5
"""What each incident adds to the lift."""

LIFT_MEMORY = 4000.0
CENTRE_MEMORY = 2000.0
CEILING_MEMORY = 50_000.0
"""The readings in which each forgets by a factor of e, at the default `false_events`."""

MAX_DIP = 3.0
"""In distances from the centre to the limit. A score that is lower counts as this far below."""

MAX_EXCESS = 1e30

SURPRISE_DECAY = 0.5 ** (1 / 100)
MAX_SURPRISE = 10.0


def record(scores: int, tests: int = 0) -> np.dtype[np.void]:
    """The state for some scores, and for further tests that set their own `excess`."""
    return np.dtype(
        [
            ("centre", np.float64, (scores,)),
            ("spread", np.float64, (scores,)),  # the mean distance from the centre
            ("ceiling", np.float64, (scores,)),
            ("limit", np.float64, (scores,)),
            ("peak", np.float64, (scores,)),  # of the scores that are yet to be learned
            ("total", np.float64, (scores,)),  # of their differences from the centre
            ("distances", np.float64, (scores,)),  # of their distances from it
            ("onset_time", np.float64, (scores,)),
            ("onset", np.int64, (scores,)),  # the index from which the score has been high
            ("index", np.int64),  # of the newest reading
            ("time", np.float64),
            ("worst", np.float64),  # the excess last reported
            ("lift", np.float64),
            ("surprise", np.float64),
            ("kinds", np.int64),  # a bit for each kind in the open incident, or 0 if none is open
            ("excess", np.float32, (scores + tests,)),  # of the newest reading
            ("seen", np.float32, (scores,)),  # scores that the ceiling has learned
            ("count", np.int16, (scores,)),  # scores that it has yet to learn
            ("alarms", np.int16, (scores,)),  # those of them that were past the limit
            ("unlearned", np.int16),  # readings since the ceilings last learned
            ("calm", np.int16),  # readings of the incident since its last excess
            ("cause", np.int16),  # the score or test that raised the newest event
            ("settled", np.int16),  # whether a score has lasted in this incident
        ],
        align=True,
    )


def bounds(prefix: str = "") -> dict[str, Bounds | None]:
    """For a `Layout` that holds the record, with this prefix to its fields' names."""
    fields: dict[str, Bounds | None] = {
        **dict.fromkeys(("centre", "ceiling", "limit", "peak", "total"), (-1e308, 1e308)),
        **dict.fromkeys(("spread", "distances"), (0, 1e308)),
        **dict.fromkeys(("time", "onset_time")),  # A reading may have no time.
        **dict.fromkeys(("worst", "lift", "surprise", "excess", "seen"), (0, 2 * MAX_EXCESS)),
        **dict.fromkeys(("count", "alarms", "unlearned"), (0, 2 * MAX_LAG)),
        "index": (-1, 2.0**62),
    }
    return {prefix + name: limits for name, limits in fields.items()}


def blank(scores: int, tests: int = 0) -> State:
    state = np.zeros(1, record(scores, tests))
    state["limit"], state["peak"], state["index"] = UNBOUNDED, -UNBOUNDED, -1
    return state


def effective(false_events: float) -> float:
    """The setting at which the rule runs. With events off, it runs as at the default."""
    if not 0 <= false_events <= MAX_FALSE_EVENTS:
        raise ValueError(
            f"false_events must be from 0 to {MAX_FALSE_EVENTS:g}, not {false_events}."
        )
    return max(float(false_events) or 1.0, MIN_FALSE_EVENTS)


@jit_inline
def margin_scale(false_events: float) -> float:
    """1 at the default, and 0 at the most: a normal quantile grows as √log(1 / rate)."""
    return math.sqrt(1 - math.log(false_events) / math.log(MAX_FALSE_EVENTS))


@jit_inline
def surprise_of(excess: float) -> float:
    """The excess itself up to 1, and logarithmic beyond."""
    return excess if excess <= 1 else min(1 + math.log10(excess), MAX_SURPRISE)


@jit_inline
def begin(rule: Record, time: float) -> None:
    """Start on the next reading."""
    rule.index += 1
    rule.time = time
    rule.unlearned += 1
    for k in range(len(rule.excess)):
        rule.excess[k] = 0


@jit_inline
def observe(rule: Record, k: int, score: float) -> None:
    centre, limit = rule.centre[k], rule.limit[k]
    difference, reach = score - centre, limit - centre
    rule.peak[k] = max(rule.peak[k], score)
    clipped = min(max(difference, -MAX_DIP * reach), reach)
    rule.total[k] += clipped
    rule.distances[k] += abs(clipped)
    rule.count[k] += 1
    rule.alarms[k] += score > limit
    rule.excess[k] = min(max(difference, 0.0) / max(reach, 1e-307), MAX_EXCESS)
    # Selections, as branches on a noisy score are mispredicted.
    onset, onset_time = rule.onset[k], rule.onset_time[k]
    rule.onset_time[k] = rule.time if onset == rule.index else onset_time
    rule.onset[k] = rule.index + 1 if 2 * difference <= rule.ceiling[k] - centre else onset


@jit_inline
def worst_excess(rule: Record, kinds: Ints) -> float:
    """The newest reading's greatest excess, which `surprise` takes in. A kind of 0 mutes one."""
    worst = np.float32(0)
    for k in range(len(rule.excess)):
        worst = max(worst, rule.excess[k] if kinds[k] else np.float32(0))
    rule.surprise = max(rule.surprise * SURPRISE_DECAY, surprise_of(float(worst)))
    return float(worst)


@jit_inline
def decide(rule: Record, kinds: Ints, worst: float) -> int:
    """Return what the newest reading does to the incident. `kinds` has the bits of each excess."""
    if worst > 1:
        return _alarm(rule, kinds, worst)
    if rule.kinds:
        rule.calm += 1
        if rule.calm >= CALM:
            rule.kinds, rule.unlearned = 0, MAX_LAG
            return CLOSE
    return NOTHING


@jit
def _alarm(rule: Record, kinds: Ints, worst: float) -> int:
    """The cause is of the highest new kind, a test before a score; or else it is the greatest."""
    known, cause, rule.calm = rule.kinds, -1, 0
    for k in range(len(kinds)):
        if rule.excess[k] > (NEW_KIND if known else 1) and kinds[k] & ~known:
            if cause < 0 or kinds[k] + (k >= len(rule.limit)) > kinds[cause]:
                cause = k
            rule.kinds |= kinds[k]
    for k in range(len(kinds)):
        if cause < 0 and kinds[k] and rule.excess[k] == worst > ESCALATION * rule.worst:
            cause = k
    if cause < 0:
        return NOTHING
    rule.cause, rule.worst = cause, max(worst, rule.worst if known else 0.0)
    if known:
        return ESCALATE
    rule.settled, rule.unlearned, rule.lift = False, 0, rule.lift + LIFT
    return OPEN


@jit_inline
def is_due(rule: Record) -> bool:
    """Whether the ceilings should `learn`, after which their limits must be set."""
    lag = MAX_LAG if rule.kinds else min(max(LAG_SHARE * rule.seen[0], MIN_LAG), MAX_LAG)
    return bool(rule.unlearned >= lag)


@jit
def learn(rule: Record, false_events: float, growths: Floats, takes_lasting: bool) -> None:
    """A score that passed its limit raises its ceiling to the limit, or its height by its growth.

    One that lasts is learned whole, if `takes_lasting`.
    """
    haste = math.sqrt(false_events)
    for k in range(len(rule.centre)):
        count, centre, peak = rule.count[k], rule.centre[k], rule.peak[k]
        height = rule.ceiling[k] - centre
        lasts = rule.alarms[k] >= LASTING and rule.calm < LASTING / 2
        rule.settled |= lasts
        if rule.alarms[k] and not (lasts and takes_lasting):
            peak = min(peak, max(centre + growths[k] * height, rule.limit[k]))
        if count:
            memory = min(rule.seen[k] + count, CENTRE_MEMORY)
            if rule.seen[k]:
                peak = max(peak, centre + height * math.exp(-count * haste / CEILING_MEMORY))
                rule.spread[k] += (rule.distances[k] - count * rule.spread[k]) / memory
            rule.ceiling[k], rule.centre[k] = peak, min(centre + rule.total[k] / memory, peak)
            rule.seen[k] += count
        forget_recent(rule, k)
    rule.lift *= math.exp(-rule.unlearned * haste / LIFT_MEMORY)
    rule.unlearned = 0


@jit_inline
def forget_recent(rule: Record, k: int) -> None:
    """Drop the scores that a ceiling has yet to learn."""
    rule.peak[k] = -UNBOUNDED
    rule.total[k] = rule.distances[k] = rule.count[k] = rule.alarms[k] = 0


@jit
def set_limit(rule: Record, k: int, margin: float, youth: float, floor: float) -> None:
    """`floor` is the least distance from the ceiling to the limit."""
    rule.limit[k] = UNBOUNDED
    if rule.seen[k] >= LIMITED_FROM:
        young = youth / rule.seen[k]
        share = margin * (1 + rule.lift) + young * math.sqrt(young)
        above = max(share * (rule.ceiling[k] - rule.centre[k]), floor)
        rule.limit[k] = min(rule.ceiling[k] + above, UNBOUNDED)
