"""Runs the rule over a table of scores that were computed elsewhere, as a `Network`'s are."""

import math
from typing import NamedTuple

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit
from densio.online.layout import State
from densio.online.monitor import rule


class Setting(NamedTuple):
    """How the rule treats a score."""

    floor: float
    """The lowest limit."""
    margin: float
    growth: float
    memory: float
    """The rows in which its ceiling forgets by a factor of e, on top of the rule's own pace."""


@jit
def run(
    states: State,
    scores: Floats,
    times: Floats,
    settings: Floats,
    kinds: Ints,
    false_events: float,
    surprises: Floats,
    alarms: Ints,
    start: int,
) -> tuple[int, int]:
    """Take rows from `start` up to one that acts. Return its position and its action.

    `settings` has a row for each field of a `Setting`. A score of NaN says nothing. Each row gets
    its surprise, and in `alarms` the kinds that are past their limits.
    """
    now = states[0]
    for t in range(start, len(scores)):
        if rule.is_due(now):
            _review(now, settings, false_events)
        rule.begin(now, times[t])
        alarm, is_judged = 0, False
        for k in range(scores.shape[1]):
            if math.isnan(scores[t, k]):
                now.onset[k] = now.index + 1
            else:
                rule.observe(now, k, scores[t, k])
                alarm |= kinds[k] if now.excess[k] > 1 else 0
                is_judged = True
        worst = rule.worst_excess(now, kinds)
        surprises[t], alarms[t] = rule.surprise_of(worst) if is_judged else math.nan, alarm
        action = rule.decide(now, kinds, worst)
        if action:
            return t, action
    return len(scores), rule.NOTHING


@jit
def _review(now: rule.Record, settings: Floats, false_events: float) -> None:
    floors, margins, growths, memories = settings[0], settings[1], settings[2], settings[3]
    for k in range(len(floors)):
        # Lasting trouble is for the model to learn. A ceiling that rose to it would stay too high.
        if now.alarms[k] >= rule.LASTING:
            rule.forget_recent(now, k)
        now.ceiling[k] -= (now.ceiling[k] - now.centre[k]) * now.count[k] / memories[k]
    rule.learn(now, false_events, growths, False)
    for k in range(len(floors)):
        margin = margins[k] * rule.margin_scale(false_events)
        rule.set_limit(now, k, margin, 0.0, max(floors[k] - now.ceiling[k], 0.0))
