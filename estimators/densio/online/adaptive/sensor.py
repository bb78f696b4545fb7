"""What stands between a sensor and the model: its declarations, its codes and its angle."""

import math
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats
from densio.distributions import Support
from densio.numerics.jit import jit, jit_inline
from densio.numerics.search import count_below
from densio.online.adaptive import codes, floor, history
from densio.online.adaptive.numeric import Numbers, Record, record, sanitise
from densio.online.layout import State

Bounds = Sequence[float | None]

MAX_CODES = 8
"""The codes that a stream remembers. A further one replaces the oldest."""

MIN_JUMP = 2.0
"""Only an extreme that is this many mean moves from the reading before is examined."""

MAX_TRIALS = 4
"""A value that is no code is examined again only so often between reviews, to save time."""

NEAR = 0.25
"""A code is a reading after all once the stream comes within this share of its distance."""

HEADING_RATE = 1 / 8
"""How quickly the direction around which angles are unwrapped follows them."""

SENSOR = record(
    ("codes", np.float64, MAX_CODES),  # newest first, and 0 where there is none
    ("distances", np.float64, MAX_CODES),  # how far each was from the stream when it was found
    ("previous", np.float64),  # the last value that was not NaN
    ("run", np.int64),  # how many times in a row it has been repeated
    ("suspect", np.float64),  # the last far value that was examined; the model may not have kept it
    ("repeats", np.int64),  # how often it has been examined again since the last review
    ("resting", np.float64),  # the last far value at which the stream came to rest
    ("heading", np.float64),  # the running mean of the unwrapped angles
    ("floored", np.int64),  # whether the readings have shown a floor at 0, and not broken it
)


class Declarations(NamedTuple):
    """What the user has said of a sensor."""

    support: Support
    missing: Floats
    """Rising, with an infinity at the end, so that any search finds a value."""
    hold: bool | None


def declare(
    bounds: Bounds | None, missing: Iterable[float] | None, wraps: float | None, hold: bool | None
) -> Declarations:
    """Raises ValueError for a value that makes no sense."""
    ends = [None, None] if bounds is None else list(bounds) if np.iterable(bounds) else []
    if len(ends) != 2 or not all(end is None or isinstance(end, Real) for end in ends):
        raise ValueError(f"bounds must be (low, high), each a number or None, not {bounds!r}.")
    low, high = -math.inf if ends[0] is None else ends[0], math.inf if ends[1] is None else ends[1]
    if not (low <= high and low < math.inf and high > -math.inf):
        raise ValueError(f"bounds must rise from low to high, not {bounds!r}.")
    values = [] if missing is None else list(missing) if np.iterable(missing) else [missing]
    if not all(isinstance(value, Real) for value in values):
        raise ValueError(f"missing must be a list of numbers, not {missing!r}.")
    if not (wraps is None or (isinstance(wraps, Real) and 1e-100 < float(wraps) < 1e100)):
        raise ValueError(f"wraps must be the length of a turn, such as 360, not {wraps!r}.")
    if not (hold is None or isinstance(hold, bool | np.bool_)):
        raise ValueError(f"hold must be True, False or None, not {hold!r}.")
    return Declarations(
        Support(float(low), float(high), float(wraps or 0)),
        np.unique([math.inf, *(value for value in map(float, values) if not math.isnan(value))]),
        None if hold is None else bool(hold),
    )


@jit_inline
def screen(net: Record, value: float, missing: Floats, wraps: float, learn: bool) -> float:
    """The number to learn for a value: NaN for a code, and an angle without a jump of a turn."""
    sensor, past = net.sensor, net.history
    if math.isnan(value) or (len(missing) > 1 and missing[count_below(missing, value)] == value):
        return math.nan
    sensor.run = sensor.run + 1 if value == sensor.previous else 0
    sensor.previous = value
    if sensor.codes[0] and _is_known(sensor, value, net.newest):
        return math.nan
    if wraps:
        return _unwrap(sensor, value, wraps, past.stored == 0)
    is_extreme = not past.lowest < value < past.highest
    has_jumped = abs(value - net.newest) > MIN_JUMP * net.regressors.mean_move
    is_suspect = value == sensor.suspect or (is_extreme and has_jumped)
    if is_suspect and value and learn and _is_new_code(net, value):
        return math.nan
    return value


@jit
def _is_known(sensor: Record, value: float, newest: float) -> bool:
    """Whether the value is a code. It stops being one if the stream comes near it, or rests."""
    for k in range(MAX_CODES):
        if value and value == sensor.codes[k]:
            rests = sensor.run >= codes.MAX_RUN and not codes.is_conventional(value)
            if not rests and abs(sanitise(value) - newest) >= NEAR * sensor.distances[k]:
                return True
            sensor.resting = value if rests else sensor.resting
            for i in range(k, MAX_CODES - 1):
                sensor.codes[i], sensor.distances[i] = sensor.codes[i + 1], sensor.distances[i + 1]
            sensor.codes[-1] = 0.0
    return False


@jit
def _is_new_code(net: Record, value: float) -> bool:
    """Judge a value by the recent readings. If it is a code, note it and take it out of them."""
    sensor, past, kept = net.sensor, net.history, sanitise(value)
    if sensor.run >= codes.MAX_RUN and not codes.is_unmistakable(value):
        sensor.resting = value
    if value == sensor.resting or (value == sensor.suspect and sensor.repeats >= MAX_TRIALS):
        return False
    distance, is_repeat = abs(kept - net.newest), value == sensor.suspect
    for t in range(min(past.stored, history.RECENT)):
        if 0 < abs(past.values[t] - kept) < distance / 2:
            return False
    values, _, gaps = history.recall(past, False)
    is_visit, is_lost = sensor.run == 0 or codes.is_unmistakable(value), is_repeat
    for t in range(len(values)):
        is_lost &= values[t] != kept  # It was set aside as a gross outlier, or came long ago.
    unlisted = is_visit * (1 + is_lost)
    sensor.suspect = value
    if not codes.is_code(kept, values, gaps, unlisted):
        sensor.repeats = (sensor.repeats + is_visit) * is_repeat
        return False
    net.newest = _erase(past.values, past.stored, kept, values)
    _erase(past.archive, 0, kept, values)
    for k in range(MAX_CODES - 1, 0, -1):
        sensor.codes[k], sensor.distances[k] = sensor.codes[k - 1], sensor.distances[k - 1]
    sensor.codes[0], sensor.distances[0], sensor.suspect = value, abs(kept - net.newest), 0.0
    net.review_interval, net.since_review = 0, max(net.since_review, 1)
    return True


@jit
def _erase(ring: Numbers, written: int, code: float, values: Floats) -> float:
    """Put the reading before each code in its place, or else the first. Return the newest."""
    first = 0
    while values[first] == code:
        first += 1
    last, size = values[first], min(written or len(ring), len(ring))
    for t in range(written - size, written):
        last = ring[t % len(ring)] = last if ring[t % len(ring)] == code else ring[t % len(ring)]
    return float(last)


@jit_inline
def _unwrap(sensor: Record, angle: float, wraps: float, is_first: bool) -> float:
    """The angle, moved by whole turns to lie nearest the heading."""
    if codes.is_no_angle(angle, wraps):
        return math.nan
    sensor.heading = angle % wraps if is_first else sensor.heading
    angle = sanitise(angle)
    angle -= wraps * np.rint((angle - sensor.heading) / wraps)
    sensor.heading += HEADING_RATE * (angle - sensor.heading)
    return float(angle)


@jit_inline
def review(net: Record) -> None:
    """Look at the recent readings, whose range the history has just taken."""
    sensor, past = net.sensor, net.history
    sensor.floored, sensor.repeats = past.lowest >= 0 and (sensor.floored or _shows_floor(past)), 0


@jit
def is_floored(state: State) -> bool:
    """Whether the stream cannot be negative. A floor that it has shown outlasts its history."""
    sensor, past = state[0].sensor, state[0].history
    is_young = past.stored < history.RECENT  # Later, the reviews are often enough.
    return bool(past.lowest >= 0 and (sensor.floored or (is_young and _shows_floor(past))))


@jit
def _shows_floor(past: Record) -> bool:
    if past.lowest % 1:  # Neither a 0 nor a count, which spares most streams the work.
        return False
    values, _, gaps = history.recall(past, True)
    return floor.has_floor(values, gaps)
