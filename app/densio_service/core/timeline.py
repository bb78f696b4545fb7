"""Where a stream stands in its sensor's time: which readings are late, and if the clock has moved.

The model takes no reading that is older than its newest. But a reading from ahead of the server's
clock may be a stray, so it makes late only those that are ahead too.

If only late readings come, and their lag holds steady for a minute, the sensor's clock has moved
back. A new era then begins, in which they are on time. In a backlog the lag shrinks instead.
"""

import math

import msgspec
import numpy as np

from densio.arrays import Bools, Floats
from densio_service.core.outcomes import DUPLICATE, STALE, Outcomes

EARLIEST_TIME = -62_135_596_800.0
"""The year 1."""

CLOCK_TOLERANCE_SECONDS = 60.0
"""A time that is off by less than this agrees with a clock."""

STEADY_SECONDS = 60.0
STEADY_WRITES = 3

MIN_DRIFT_SECONDS = 5.0
MAX_DRIFT_RATE = 0.1
"""A lag is steady while it changes by less than MIN_DRIFT_SECONDS, or at less than this rate."""

RUN_READINGS_PER_WRITE = 1024
MAX_RUN_READINGS = 2**15
"""Limits on what stays in memory in case that a late run begins an era."""


class LateRun(msgspec.Struct, gc=False):
    """Writes in a row that were all late, by the same lag."""

    lag: float
    since: float
    writes: int = 0
    readings: int = 0
    """Those that were accepted."""
    newest: float = EARLIEST_TIME
    dropped: bytes = b""
    """Its newest stale and duplicate readings, which are neither if the clock has moved."""

    @property
    def capacity(self) -> int:
        return min(RUN_READINGS_PER_WRITE * self.writes, MAX_RUN_READINGS)

    def note(self, times: Floats, values: Floats, outcomes: Outcomes, newest: float) -> None:
        """Take in a write. What is no newer than the run's earlier writes is a retry."""
        is_dropped = ((outcomes == STALE) | (outcomes == DUPLICATE)) & (times > self.newest)
        rows = np.column_stack([times[is_dropped], values[is_dropped], outcomes[is_dropped]])
        self.dropped = (self.dropped + rows.tobytes())[-self.capacity * 3 * rows.itemsize :]
        self.newest = max(self.newest, newest)

    def dropped_columns(self) -> Floats:
        """Their times, values and outcomes."""
        return np.frombuffer(self.dropped).reshape(-1, 3).T


class Timeline(msgspec.Struct, gc=False):
    """Stored in snapshots: add only fields with defaults. Untimed readings leave it alone."""

    era: int = 0
    lag: float = 0.0
    """How far behind the sensor's clock was when this era began."""
    newest: float = EARLIEST_TIME
    """The newest time in this era."""
    newest_past: float = EARLIEST_TIME
    """The same, among the readings that were not ahead of the server's clock."""
    newest_ever: float = EARLIEST_TIME
    run: LateRun | None = None

    def late(self, times: Floats, ahead_from: float) -> Bools:
        return times < np.where(times > ahead_from, self.newest, self.newest_past)

    def advance(self, time: float, ahead_from: float) -> None:
        """Take the time of a reading that is not late."""
        self.run = None
        if time > self.newest:
            self.newest, self.newest_ever = time, max(time, self.newest_ever)
        if self.newest_past < time <= ahead_from:
            self.newest_past = time

    def first_era_to_match(self, newest: float, arrival: float) -> int:
        """Readings that agree with a moved clock repeat none from before it moved."""
        return self.era if abs(arrival - self.lag - newest) <= CLOCK_TOLERANCE_SECONDS else 0

    def may_repeat(self, earliest: float, first_era: int) -> bool:
        return earliest <= (self.newest if first_era == self.era else self.newest_ever)

    def has_moved(self, newest: float, arrival: float) -> bool:
        """Note a write whose readings are all late. Says if the clock has moved, by `self.run`."""
        lag, run = arrival - newest, self.run
        elapsed = arrival - run.since if run else math.nan
        if not run or abs(lag - run.lag) > max(MIN_DRIFT_SECONDS, MAX_DRIFT_RATE * elapsed):
            run, elapsed = LateRun(lag, arrival), 0.0
        self.run, run.writes = run, run.writes + 1
        return run.writes >= STEADY_WRITES and elapsed >= STEADY_SECONDS

    def begin_era(self, run: LateRun) -> None:
        self.era, self.lag, self.run = self.era + 1, run.lag, None
        self.newest = self.newest_past = run.newest
