"""Turns members' readings into rows, and says up to when those are complete.

Rows go at the members' median cadence. Their times are the members' own, so sensors that share
their times give exactly the table that was sent. Each member gives its nearest reading within half
a cadence, and else NaN; readings that share a time are matched in their order. A slow member's
reading stands until the next.
"""

import math
from statistics import median_low
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints
from densio_service import limits
from densio_service.core.cadence import LIVE_SECONDS
from densio_service.core.snapshot import AssetProgress
from densio_service.core.timeline import EARLIEST_TIME
from densio_service.runtime.assets.members import Member

PATIENCE_SECONDS = 3.0
"""A member is waited for this long after its next write was due."""

MAX_WAIT_SECONDS = 600.0
"""Rows that waited much longer would no longer be live."""

MIN_SPACING = 0.75
"""Between rows, in cadences."""

SLOW_SPACING = 1.5
HELD_STEPS = 3
"""A member is slow if its step is SLOW_SPACING cadences, and dead after HELD_STEPS of those."""

BREAK_SPACING = 2.5
"""Rows that are further apart get an empty one between them, across which nothing is judged."""


class Rows(NamedTuple):
    times: Floats
    values: Floats
    """A column for each member."""


def on_one_clock(members: list[Member]) -> list[Member]:
    """Without those whose clocks are far from the others'. Their readings would match no row."""
    usual = median_low([member.clock_lag for member in members] or [0])
    return [member for member in members if abs(member.clock_lag - usual) < LIVE_SECONDS]


def align(
    members: list[Member], progress: AssetProgress, upload_spans: list[float] | None = None
) -> Rows:
    """The rows that follow the asset's last.

    With `upload_spans`, the seconds that each member's last write covered, it stops where a member
    that is still expected has nothing yet.
    """
    after, last_row = progress.watermark, progress.last_row or [None] * len(members)
    steps = [1.0 if _has_ties(member) else member.cadence for member in members]
    cadence = median_low(steps)
    end = max(member.newest for member in members)
    if upload_spans is not None:
        end = min(end, _complete_until(members, steps, upload_spans, cadence))
    times = _row_times(members, steps, cadence, after)
    times = times[times <= end][-limits.ASSET_ROWS :]
    rank = np.arange(len(times)) - times.searchsorted(times)
    values = np.empty((len(times), len(members)))
    for column, member, step, last in zip(values.T, members, steps, last_row, strict=True):
        if member.holds or step >= SLOW_SPACING * cadence:
            longest = math.inf if member.holds else HELD_STEPS * step
            column[:] = _held(member, times + cadence / 2, longest, last)
        else:
            column[:] = _nearest(member, times, rank, cadence / 2)
    gaps = np.flatnonzero(np.diff(times, prepend=after) > BREAK_SPACING * cadence)
    gaps = gaps[(gaps > 0) | (after > EARLIEST_TIME)]
    if len(gaps):
        times = np.insert(times, gaps, times[gaps] - cadence)
        values = np.insert(values, gaps, np.nan, axis=0)
    return Rows(times, values)


def _has_ties(member: Member) -> bool:
    """Whether it is faster than its clock, which has whole seconds."""
    return member.cadence < MIN_SPACING and not member.newest % 1 and not (member.times % 1).any()


def _complete_until(
    members: list[Member], steps: list[float], upload_spans: list[float], cadence: float
) -> float:
    longest = max(MAX_WAIT_SECONDS, 2 * cadence, 2 * median_low(m.usual_gap for m in members))
    until = math.inf
    for member, step, span in zip(members, steps, upload_spans, strict=True):
        due = min(1.5 * member.usual_gap, step + cadence / 2 + 1.5 * span)
        if member.idle < PATIENCE_SECONDS + min(due, longest):
            # Its next reading would be nearer only to later rows, but a second may be unfinished.
            reach = -0.5 if _has_ties(member) else max(step - cadence / 2, step / 2)
            until = min(until, member.newest + reach)
    return until


def _row_times(members: list[Member], steps: list[float], cadence: float, after: float) -> Floats:
    """Those of the member nearest to the cadence. The next fill its gaps, unless they are fast."""
    times = np.array([after])
    for index in np.argsort(np.abs(np.subtract(steps, cadence)) // (cadence / 10), kind="stable"):
        if steps[index] >= MIN_SPACING * cadence and len(own := members[index].times):
            distance = np.abs(own - times[_nearest_index(times, own)])
            if len(new := own[distance >= MIN_SPACING * cadence]):
                times = np.sort(np.append(times, new))
    return times[1:]


def _held(member: Member, times: Floats, longest: float, last: float | None) -> Floats:
    """Its latest reading at each time. `last` is the one before those at hand."""
    latest = member.times.searchsorted(times, "right")
    taken = np.append(member.times[0] if len(member.times) else member.newest, member.times)[latest]
    values = np.append(math.nan if last is None else last, member.values)[latest]
    return np.where(times - taken <= longest, values, np.nan)


def _nearest(member: Member, times: Floats, rank: Ints, reach: float) -> Floats:
    own = member.times
    if not len(own):
        return np.full(len(times), np.nan)
    moments = own[_nearest_index(own, times)]
    chosen = own.searchsorted(moments) + rank
    is_there = (np.abs(moments - times) <= reach) & (chosen < own.searchsorted(moments, "right"))
    return np.where(is_there, member.values.take(chosen, mode="clip"), np.nan)


def _nearest_index(ordered: Floats, times: Floats) -> Ints:
    return (ordered[1:] / 2 + ordered[:-1] / 2).searchsorted(times)
