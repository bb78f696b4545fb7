"""The profile of a cycle: a running mean of the readings at each phase.

The regression sees how the profile rises and falls around the next phase, and learns how much of
that to believe. So a period that turns out to be false does little harm.
"""

import numpy as np

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit, jit_inline
from densio.online.adaptive.numeric import LARGEST, SMALLEST, Numbers, Record, clip, record
from densio.online.adaptive.period import MAX_PERIOD
from densio.online.adaptive.regressors import RATES

FEATURES = 8
"""The features that the regression gains once there is a cycle."""

EDGE_SCALES = 2.0
"""A rise beyond this many scales is a feature of its own: it is seldom mere noise."""

PROFILE_RATE = 0.3
"""The weight of the newest cycle."""

PROFILE_LIMIT = 1e3
"""The limit of the profile, which is single precision and in units of the stream's range."""

REWOUND_CYCLES = 8
"""The most cycles that `expectations` takes out again: each multiplies the rounding error."""

SEASON = record(
    ("period", np.int64),  # 0 if there is no cycle
    ("phase", np.int64),  # of the next reading
    ("age", np.int64),  # readings in the profile
    ("origin", np.float64),
    ("unit", np.float64),
    # The profile at the latest phases and its running means, from before those readings joined it.
    ("previous", np.float64, 2),
    ("means", np.float64, len(RATES)),
    ("profile", np.float32, MAX_PERIOD),
)


@jit_inline
def _rate(period: int, age: int) -> float:
    """The weight of a reading in a profile of this age: at first, that of a plain mean."""
    if age * PROFILE_RATE > period:  # Spares the division.
        return PROFILE_RATE
    return max(PROFILE_RATE, 1 / (1 + age // period))


@jit_inline
def _in_units(season: Record, value: float) -> float:
    return clip((value - season.origin) / season.unit, PROFILE_LIMIT)


@jit_inline
def advance(season: Record, value: float, learn: bool, anchored: bool) -> None:
    """Move to the next phase. While `anchored`, the means stay where they are."""
    if season.period == 0:
        return
    expected = season.profile[season.phase]
    if learn:
        error = _in_units(season, value) - expected
        season.profile[season.phase] += _rate(season.period, season.age) * error
        season.age += 1
    season.previous[1], season.previous[0] = season.previous[0], expected
    if not anchored:
        for k in range(len(RATES)):
            season.means[k] += RATES[k] * (expected - season.means[k])
    season.phase = _after(season, season.phase)


@jit_inline
def _after(season: Record, phase: int) -> int:
    return phase + 1 if phase + 1 < season.period else 0


@jit_inline
def write_features(
    season: Record, last: float, limit: float, scale: float, features: Floats
) -> None:
    """Set the cycle's features. Each is a difference, clipped to ±limit."""
    unit, now, second = season.unit, season.previous[0], _after(season, season.phase)
    ahead = season.profile[season.phase]
    features[0] = clip(season.origin + unit * ahead - last, limit)  # The way to the profile,
    features[1] = clip(unit * (ahead - now), limit)  # its next rise,
    features[2] = clip(unit * (season.profile[second] - ahead), limit)  # the one after,
    features[3] = features[1] - clip(features[1], EDGE_SCALES * scale)  # an edge,
    features[4] = clip(unit * (season.previous[1] - now), limit)  # and where it has been.
    for k in range(len(RATES)):
        features[5 + k] = clip(unit * (season.means[k] - now), limit)


@jit_inline
def outgrown(season: Record, last: float, span: float) -> bool:
    """Whether the stream has left the level or the scale that the profile can hold."""
    return bool(
        abs(_in_units(season, last)) == PROFILE_LIMIT or 0 < span < season.unit / PROFILE_LIMIT
    )


@jit
def adopt(season: Record, period: int, values: Floats, skipped: Numbers, span: float) -> None:
    """Start a profile of this period from the recent readings."""
    season.period, season.phase, season.age = period, 0, 0
    season.origin, season.unit = values[-1], max(span, SMALLEST)
    for phase in range(period):
        season.profile[phase] = 0
    for t in range(len(values)):
        season.phase = (season.phase + skipped[t]) % period
        advance(season, values[t], True, False)


@jit_inline
def stretch(season: Record, period: int) -> None:
    """Keep the profile for a period that is only a little longer or shorter."""
    for phase in range(season.period, period):
        season.profile[phase] = season.profile[phase - 1]
    season.period, season.phase = period, season.phase % period


@jit
def expectations(season: Record, values: Floats, phases: Ints) -> Floats:
    """What the profile expected of each of the newest readings, before it had seen that one."""
    profile, expected = np.empty(season.period), np.empty(len(values))
    for phase in range(season.period):
        profile[phase] = season.profile[phase]
    # Take the readings out of a copy of the profile, newest first, and then put them back.
    for t in range(len(values) - 1, max(len(values) - REWOUND_CYCLES * season.period, 0) - 1, -1):
        rate = _rate(season.period, max(season.age - len(values) + t, 0))
        rest = profile[phases[t]] - rate * _in_units(season, values[t])
        profile[phases[t]] = clip(rest / (1 - rate), PROFILE_LIMIT) if rate < 1 else 0.0
    for t in range(len(values)):
        rate = _rate(season.period, max(season.age - len(values) + t, 0))
        expected[t] = clip(season.origin + season.unit * profile[phases[t]], LARGEST)
        profile[phases[t]] += rate * (_in_units(season, values[t]) - profile[phases[t]])
    return expected
