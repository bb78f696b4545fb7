"""The profile of a cycle: a running mean of the readings at each phase.

The regression sees how the profile rises and falls around the next phase, and learns how much of
that to believe. So a period that turns out to be false does little harm.
"""

import numpy as np

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit, jit_inline
from densio.online.adaptive import grid
from densio.online.adaptive.numeric import SMALLEST, Record, clip, record
from densio.online.adaptive.period import MAX_PERIOD
from densio.online.adaptive.regressors import RATES
from densio.online.clock.zone import DAY

FEATURES = 8
"""The features that the regression gains once there is a cycle."""

EDGE_SCALES = 2.0
"""A rise beyond this many scales is a feature of its own: it is seldom mere noise."""

RATE = 0.3
"""The weight of the newest cycle."""

MAX_REACH = 1e3 * grid.HEADROOM
"""A profile that reaches over this many ranges of the stream is from another level or scale."""

CLOCK_CHANGES = (900.0, 7200.0)
"""The least and the most seconds by which clocks are put forward or back."""

CYCLE = record(
    ("period", np.int64),  # in steps; 0 if there is no cycle
    ("phase", np.int64),  # of the next reading
    ("age", np.int64),  # readings in the profile
    ("packing", grid.PACKING),
    # The profile at the latest phases and its running means, from before those readings joined it.
    ("previous", np.float64, 2),
    ("means", np.float64, len(RATES)),
    ("profile", np.int16, MAX_PERIOD),
)


@jit_inline
def rate(period: int, age: int) -> float:
    """The weight of a reading in a profile of this age: at first, that of a plain mean."""
    if age * RATE > period:  # Spares the division.
        return RATE
    return max(RATE, 1 / (1 + age // period))


@jit_inline
def _at(cycle: Record, phase: int) -> float:
    return grid.unpack(cycle.packing, cycle.profile[phase])


@jit_inline
def _after(cycle: Record, phase: int) -> int:
    return phase + 1 if phase + 1 < cycle.period else 0


@jit_inline
def advance(cycle: Record, value: float, learn: bool, anchored: bool) -> None:
    """Move to the next phase. While `anchored`, the means stay where they are."""
    if cycle.period == 0:
        return
    expected = _at(cycle, cycle.phase)
    if learn:
        updated = expected + rate(cycle.period, cycle.age) * (value - expected)
        cycle.profile[cycle.phase] = grid.pack(cycle.packing, updated)
        cycle.age += 1
    cycle.previous[1], cycle.previous[0] = cycle.previous[0], expected
    if not anchored:
        for k in range(len(RATES)):
            cycle.means[k] += RATES[k] * (expected - cycle.means[k])
    cycle.phase = _after(cycle, cycle.phase)


@jit_inline
def skip(cycle: Record, steps: int) -> None:
    cycle.phase = (cycle.phase + steps) % max(cycle.period, 1)


@jit_inline
def clock_change(cycle: Record, leap: float, cadence: float) -> int:
    """The steps by which a leap of the wall clock moves the cycle: none unless it is whole days."""
    days = cycle.period * cadence / DAY
    is_change = CLOCK_CHANGES[0] <= abs(leap) <= CLOCK_CHANGES[1]
    return round(leap / cadence) if is_change and days > 0.5 > 50 * abs(days - round(days)) else 0


@jit_inline
def write_features(
    cycle: Record, last: float, limit: float, scale: float, features: Floats
) -> None:
    """Set the cycle's features. Each is a difference, clipped to ±limit."""
    now, ahead = cycle.previous[0], _at(cycle, cycle.phase)
    features[0] = clip(ahead - last, limit)  # The way to the profile,
    features[1] = clip(ahead - now, limit)  # its next rise,
    features[2] = clip(_at(cycle, _after(cycle, cycle.phase)) - ahead, limit)  # the one after,
    features[3] = features[1] - clip(features[1], EDGE_SCALES * scale)  # an edge,
    features[4] = clip(cycle.previous[1] - now, limit)  # and where it has been.
    for k in range(len(RATES)):
        features[5 + k] = clip(cycle.means[k] - now, limit)


@jit
def review(cycle: Record, period: int, values: Floats, skipped: Ints, span: float) -> None:
    """Make room for the recent readings. For another period or level, start afresh from them."""
    packing, last = cycle.packing, values[-1]
    if period == cycle.period and abs(last - packing.origin) + span > packing.reach / 2:
        grid.repack(packing, cycle.profile[:period], last, span)
    if period == cycle.period and not 0 < span < packing.reach / MAX_REACH:
        return
    cycle.period, cycle.phase, cycle.age = period, 0, 0
    packing.origin, packing.reach = last, grid.HEADROOM * max(span, SMALLEST)
    cycle.previous[0] = cycle.previous[1] = last
    for k in range(len(RATES)):
        cycle.means[k] = last
    for phase in range(period):
        cycle.profile[phase] = 0
    for t in range(len(values)):
        skip(cycle, skipped[t])
        advance(cycle, values[t], True, False)


@jit_inline
def stretch(cycle: Record, period: int) -> None:
    """Keep the profile for a period that is only a little longer or shorter."""
    for phase in range(cycle.period, period):
        cycle.profile[phase] = cycle.profile[phase - 1]
    cycle.period, cycle.phase = period, cycle.phase % period
