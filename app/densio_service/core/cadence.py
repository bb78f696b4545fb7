"""When a stream's readings arrive: whether they are live, and how long a pause is too long.

It goes by arrivals, not by the readings' own times, since a sensor may send an hour's readings at
once. Arrivals in quick succession are one beat.
"""

import math

import msgspec

BEAT_SECONDS = 0.7
"""Arrivals within this time are one beat. If sensors commonly had this very cadence, jitter would
merge some of their beats."""

NEVER = 1e300

LIVE_SECONDS = 900.0
"""A reading that arrives later than this after its time is history."""

PACE_SECONDS, PACE_BEATS = 60.0, 3
"""If a sender's lag varies by less than so many seconds, over as many seconds and so many beats,
its clock is merely wrong, and its readings are live."""

LEAST_GAPS, REMEMBERED_GAPS = 5, 64
"""The gaps between beats that it takes to know a cadence, and that its averages reach over."""

LEAST_SILENCE = 5.0
MISSED_BEATS = 4.5
"""The least pause that is a silence, in seconds and in usual gaps."""

BEYOND_LONGEST, FADING = 1.5, 0.99
"""A long gap that came twice is part of the rhythm, and is slowly forgotten, beat by beat."""


class Pulse(msgspec.Struct, gc=False):
    """Stored in snapshots: add only fields with defaults."""

    heard: float = 0.0
    """The last live beat, if there was one."""
    silent: bool = False
    gaps: int = 0
    gap: float = 0.0
    variance: float = 0.0
    longest: float = 0.0
    second_longest: float = 0.0
    next_beat: float = 0.0
    clock_lag: float = 0.0
    """How far the sender's clock is known to be behind."""
    lag: float = 0.0
    lag_since: float = 0.0
    lag_beats: int = 0
    live_from: float = NEVER
    """After a beat of history, a reading from this time on need not wait for the next."""

    def is_live(self, time: float, arrival: float) -> bool:
        lag = arrival - time
        return lag <= LIVE_SECONDS or abs(lag - self.clock_lag) <= LIVE_SECONDS

    def is_due(self, time: float, arrival: float) -> bool:
        """Whether the arrival of a reading with this time begins a new beat."""
        return arrival >= self.next_beat or time >= self.live_from

    def beat(self, time: float, arrival: float) -> None:
        self.next_beat = arrival + BEAT_SECONDS
        if not self.is_live(time, arrival):
            self.live_from = arrival - LIVE_SECONDS - max(self.clock_lag, 0)
            return
        if self.heard:
            self._learn(max(arrival - self.heard, 0.0))
        self.heard, self.live_from, self.silent = arrival, NEVER, False

    def follow_lag(self, time: float, arrival: float) -> float:
        """Note the sender's lag, just before a beat. Returns what `clock_lag` should now be."""
        if abs(arrival - time - self.lag) > PACE_SECONDS:
            self.lag, self.lag_since, self.lag_beats = arrival - time, arrival, 0
        self.lag_beats = min(self.lag_beats + 1, PACE_BEATS)
        has_held = self.lag_beats == PACE_BEATS and arrival - self.lag_since >= PACE_SECONDS
        return self.lag if has_held else self.clock_lag

    def _learn(self, gap: float) -> None:
        if not self.silent and gap > self.patience(false_events=1):
            return  # A server that had been listening would have called it a silence.
        faded = FADING * self.longest, FADING * self.second_longest
        self.longest, self.second_longest, _ = sorted((gap, *faded), reverse=True)
        if self.silent:  # An outage says no more about the rhythm.
            return
        self.gaps = min(self.gaps + 1, REMEMBERED_GAPS)
        error = gap - self.gap
        self.gap += error / self.gaps
        self.variance += (error * (gap - self.gap) - self.variance) / self.gaps

    def patience(self, false_events: float) -> float:
        """The pause, in seconds, that only so many in 100,000 would pass by chance.

        For gaps with an exponential tail that is ln(1/p) deviations. The deviation is itself an
        estimate, so few gaps ask for more.
        """
        if self.gaps < LEAST_GAPS or not false_events:
            return math.inf
        deviations = math.log(1e5 / false_events) * (1 + 16 / self.gaps)
        return max(
            LEAST_SILENCE,
            MISSED_BEATS * self.gap,
            BEYOND_LONGEST * self.second_longest,
            self.gap + deviations * math.sqrt(max(self.variance, 0.0)),
        )
