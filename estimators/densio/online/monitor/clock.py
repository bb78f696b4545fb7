"""What a stream does by the clock: its daily profile, and the outliers that come every day.

The profile has a mean for each hour of a weekday and of a weekend. With r the readings' distance
from it, averaged over the last SMOOTHING seconds,

    score = (r - PERSISTENCE · the mean r of the hour before) / the usual size of that at this hour

So a day that is all warmer scores less than an hour that falls out of line.
"""

import math

import numpy as np

from densio.numerics.jit import jit, jit_inline
from densio.online.monitor.rule import Record

HOUR, DAY = 3600.0, 86_400.0

MIN_DAYS = 4
"""An hour has no score until it has been seen on this many days."""

PROFILE_RATE = 0.12
MISS_RATE = 0.1
"""The weights of a day in an hour's mean, and in the usual size of its miss."""

POOLED_RATE = 0.02
"""The weight of an hour in the usual miss of all hours."""

POOLED_SHARE = 0.5
"""That miss steadies an hour's own, which rests on few days."""

MAX_MISS = 4.0
"""In usual misses. A day moves the profile by no more, so that a holiday is not learned."""

PERSISTENCE = 0.8
"""The share of one hour's distance from the profile that is expected in the next."""

USEFUL = 1.5
"""A profile says nothing if it misses by more than this many changes from hour to hour."""

SMOOTHING = 2200.0
"""In seconds."""

LARGEST = 1e30
"""The profile is stored in single precision."""

JOBS = 4
"""The daily outliers that are remembered."""

JOB_SLACK = 1800.0
"""How much earlier or later a job may run, in seconds."""

JOB_MARGIN = 1.5
"""How much larger it may be."""

LONGEST_JOB = 3 * HOUR
"""A job is not scored. What recurs for longer is part of the stream's day, and is learned."""

NEWS, JOB, WORKING_HOURS = range(3)

JOB_MEMORY = 15 * DAY
"""A job is forgotten if it has not run for so long."""

ROUTINE_FROM = 3
"""The day from which a job is no news."""

PROFILE = np.dtype(
    [
        ("origin", np.float64),  # from which the means are measured
        ("hour", np.float64),  # of the newest reading, since 1970
        ("total", np.float64),  # of the readings in that hour, less the origin
        ("count", np.float64),
        ("residual", np.float64),  # r
        ("last", np.float64),  # the mean r of the hour before
        ("miss", np.float64),  # the largest in the newest hour
        ("pooled", np.float64),  # the usual miss of all hours
        ("mean", np.float64),  # of the hour before, less the origin
        ("gain", np.float64),  # positive while the profile is USEFUL
        ("means", np.float32, 48),
        ("misses", np.float32, 48),
        ("days", np.uint8, 48),
        ("slot", np.uint8),  # the index of the newest hour in those three
    ],
    align=True,
)

ROUTINE = np.dtype(
    [
        ("start", np.float64, JOBS),  # the clock at a job's first reading on its first day
        ("last", np.float64, JOBS),  # the clock at its newest reading
        ("size", np.float64, JOBS),  # its farthest distance from the stream's centre
        ("days", np.uint8, JOBS),
    ],
    align=True,
)


@jit_inline
def score(profile: Record, value: float, clock: float, pause: float) -> float:
    """Take a reading that came `pause` seconds after the last. NaN if its hour is little known."""
    if not 0 <= clock - profile.hour * HOUR < HOUR:
        _turn(profile, clock)
    offset, slot = min(max(value - profile.origin, -LARGEST), LARGEST), profile.slot
    profile.total += offset
    profile.count += 1
    if not profile.days[slot]:
        return math.nan
    profile.residual += (offset - profile.means[slot] - profile.residual) * min(
        pause / SMOOTHING, 1.0
    )
    miss = profile.residual - PERSISTENCE * profile.last
    profile.miss = max(profile.miss, abs(miss))
    if profile.days[slot] < MIN_DAYS or not profile.pooled > 0 < profile.gain:
        return math.nan
    return float(min(max(miss / _usual_miss(profile), -LARGEST), LARGEST))


def usual(profile: Record) -> tuple[float, float]:
    """The reading that is usual in the newest hour, and the usual size of its miss."""
    slot = profile["slot"]
    miss = (1 - POOLED_SHARE) * profile["misses"][slot] + POOLED_SHARE * profile["pooled"]
    return profile["origin"] + float(profile["means"][slot]), float(miss)


@jit_inline
def _usual_miss(profile: Record) -> float:
    return float((1 - POOLED_SHARE) * profile.misses[profile.slot] + POOLED_SHARE * profile.pooled)


@jit
def _turn(profile: Record, clock: float) -> None:
    """Learn the hour that has ended, and begin that of `clock`."""
    slot = profile.slot
    if profile.count:
        days = profile.days[slot] = min(profile.days[slot] + 1, 100)
        most = MAX_MISS * _usual_miss(profile) if days > MIN_DAYS and profile.pooled else LARGEST
        mean = profile.total / profile.count
        error = mean - profile.means[slot]
        carried = PERSISTENCE * profile.last if days > 1 else 0.0
        error = carried + min(max(error - carried, -most), most)
        profile.means[slot] += error * max(1 / days, PROFILE_RATE)
        if days > 1:
            miss = min(profile.miss, most)
            profile.misses[slot] += (miss - profile.misses[slot]) * max(1 / (days - 1), MISS_RATE)
            profile.pooled += (miss - profile.pooled) * POOLED_RATE
            profile.last = error
            gain = USEFUL * abs(mean - profile.mean) - abs(error - carried)
            profile.gain += (gain - profile.gain) * POOLED_RATE
        profile.mean = mean
    profile.hour = np.floor(clock / HOUR)
    profile.total = profile.count = profile.miss = 0
    is_weekend = (np.floor(profile.hour / 24) + 3) % 7 >= 5  # 1970 began on a Thursday.
    profile.slot = int(profile.hour % 24) + 24 * is_weekend


@jit
def recall(jobs: Record, distance: float, clock: float) -> int:
    """Note an outlier at this distance from the centre. Return NEWS, JOB or WORKING_HOURS.

    On a job's second day only its first reading is news, so that the stream does not settle on it.
    """
    oldest = 0
    for j in range(JOBS):
        pause, days = clock - jobs.last[j], jobs.days[j]
        phase = (clock - jobs.start[j] + JOB_SLACK) % DAY - JOB_SLACK
        size = distance / jobs.size[j] if days and 0 <= pause < JOB_MEMORY else 0.0
        if size > 0 and pause <= 2 * JOB_SLACK and days == 1:
            jobs.size[j], jobs.last[j] = distance if size > 1 else jobs.size[j], clock
            return NEWS
        if 0 < size <= JOB_MARGIN and pause <= 2 * JOB_SLACK:
            jobs.last[j] = clock
            return JOB if phase < LONGEST_JOB else WORKING_HOURS
        if 0 < size <= JOB_MARGIN and phase <= JOB_SLACK:
            jobs.days[j], jobs.last[j] = min(days + 1, ROUTINE_FROM), clock
            return JOB if jobs.days[j] == ROUTINE_FROM else NEWS
        if _keep_until(jobs, j) < _keep_until(jobs, oldest):
            oldest = j
    jobs.start[oldest] = jobs.last[oldest] = clock
    jobs.size[oldest], jobs.days[oldest] = distance, 1
    return NEWS


@jit_inline
def _keep_until(jobs: Record, j: int) -> float:
    """A job that has recurred outlasts the other outliers of the next days."""
    return float(jobs.last[j] + 2 * DAY * jobs.days[j])
