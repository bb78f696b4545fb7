"""When a stream's readings arrive: whether they are live, and how long a pause is too long.

It goes by arrivals, not by the readings' own times, since a sensor may send an hour's readings at
once. Arrivals in quick succession are one burst, and the gaps between bursts are the cadence.
"""

import math
from typing import Any, overload

import msgspec

from densio.arrays import Bools, Floats

BURST_SECONDS = 0.7
"""Arrivals within this time are one burst. It is no common cadence, or jitter would merge some."""

LIVE_SECONDS = 900.0
"""A reading that arrives later than this after its time is history."""

STEADY_LAG_SECONDS = 60.0
STEADY_LAG_BURSTS = 3
"""A sender whose lag stays within STEADY_LAG_SECONDS for that long, and over STEADY_LAG_BURSTS, has
a wrong clock. Its readings are live."""

MIN_GAPS = 5
"""The gaps that it takes to know a cadence."""

AVERAGED_GAPS = 64

MIN_TIMEOUT_SECONDS = 5.0
MIN_TIMEOUT_GAPS = 4.5

LONG_GAP_MARGIN = 1.5
"""A long gap that came twice is part of the rhythm, so the timeout exceeds it by this factor."""

LONG_GAP_DECAY = 0.99
"""At each burst, so that the longest gaps are slowly forgotten."""

NEVER = 1e300


@overload
def is_live(time: float, arrival: float, clock_lag: float) -> bool: ...
@overload
def is_live(time: Floats, arrival: Floats, clock_lag: float) -> Bools: ...
def is_live(time: Any, arrival: Any, clock_lag: float) -> Any:
    lag = arrival - time
    return (lag <= LIVE_SECONDS) | (abs(lag - clock_lag) <= LIVE_SECONDS)


class Cadence(msgspec.Struct, gc=False):
    """Stored in snapshots: add only fields with defaults."""

    last_seen: float = msgspec.field(default=0.0, name="heard")
    """The start of the last live burst, if there was one."""
    silent: bool = False
    gaps: int = 0
    mean_gap: float = msgspec.field(default=0.0, name="gap")
    variance: float = 0.0
    longest: float = 0.0
    second_longest: float = 0.0
    burst_end: float = msgspec.field(default=0.0, name="next_beat")
    clock_lag: float = 0.0
    """How far the sender's clock is known to be behind."""
    lag: float = 0.0
    lag_since: float = 0.0
    lag_bursts: int = msgspec.field(default=0, name="lag_beats")
    live_from: float = NEVER
    """During a burst of history: the time from which a reading is live, and so starts a new one."""

    def starts_burst(self, time: float, arrival: float) -> bool:
        """An arrival long before the burst's end does: the server's clock has stepped back."""
        return not 0 < self.burst_end - arrival < 2 * BURST_SECONDS or time >= self.live_from

    def start_burst(self, time: float, arrival: float) -> None:
        self._follow_lag(time, arrival)
        self.burst_end = arrival + BURST_SECONDS
        if not is_live(time, arrival, self.clock_lag):
            self.live_from = arrival - LIVE_SECONDS - max(self.clock_lag, 0)
            return
        if 0 < self.last_seen <= arrival:
            self._learn(arrival - self.last_seen)
        self.last_seen, self.live_from, self.silent = arrival, NEVER, False

    def _follow_lag(self, time: float, arrival: float) -> None:
        if abs(arrival - time - self.lag) > STEADY_LAG_SECONDS:
            self.lag, self.lag_since, self.lag_bursts = arrival - time, arrival, 0
        self.lag_bursts = min(self.lag_bursts + 1, STEADY_LAG_BURSTS)
        if self.lag_bursts == STEADY_LAG_BURSTS and arrival - self.lag_since >= STEADY_LAG_SECONDS:
            self.clock_lag = self.lag

    def _learn(self, gap: float) -> None:
        is_long = gap > MIN_TIMEOUT_GAPS * self.mean_gap  # Cheaper than `timeout`.
        if is_long and not self.silent and gap > self.timeout(false_events=1):
            return  # The server was down, or it would have called this a silence.
        decayed = LONG_GAP_DECAY * self.longest, LONG_GAP_DECAY * self.second_longest
        self.longest, self.second_longest, _ = sorted((gap, *decayed), reverse=True)
        if self.silent:  # An outage says no more about the rhythm.
            return
        self.gaps = min(self.gaps + 1, AVERAGED_GAPS)
        error = gap - self.mean_gap
        self.mean_gap += error / self.gaps
        self.variance += (error * (gap - self.mean_gap) - self.variance) / self.gaps

    def timeout(self, false_events: float) -> float:
        """The pause, in seconds, that `false_events` in 100,000 gaps would pass by chance.

        For gaps with an exponential tail that is ln(1/p) deviations. The deviation is itself an
        estimate, so few gaps ask for more.
        """
        if self.gaps < MIN_GAPS or not false_events:
            return math.inf
        deviations = math.log(1e5 / false_events) * (1 + 16 / self.gaps)
        return max(
            MIN_TIMEOUT_SECONDS,
            MIN_TIMEOUT_GAPS * self.mean_gap,
            LONG_GAP_MARGIN * self.second_longest,
            self.mean_gap + deviations * math.sqrt(max(self.variance, 0.0)),
        )
