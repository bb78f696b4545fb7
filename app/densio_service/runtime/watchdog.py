"""Notices the streams that have fallen silent.

It times each pause itself, on a monotonic clock, so that a step of the wall clock changes nothing,
and neither maintenance nor time in which the server could not have heard a reading counts.
"""

import time
from contextlib import suppress

from densio_service.core.cadence import MIN_TIMEOUT_SECONDS
from densio_service.core.commands import Silence
from densio_service.errors import Unchanged
from densio_service.runtime.committer import Clock, Committer
from densio_service.runtime.local import LocalShard
from densio_service.scheduling import in_slices

CHECK_SECONDS = 1.0

STALL_SECONDS = 3.0
"""If checks are this far apart, the server was paused."""

STREAMS_PER_SLICE = 250


class Watchdog:
    def __init__(
        self,
        local: LocalShard,
        committer: Committer,
        false_events: float,
        clock: Clock = time.monotonic,
    ) -> None:
        self._state, self._committer, self._clock = local.state, committer, clock
        self._default_false_events = false_events
        self._checked_at, self._checked_sequence = clock(), 0
        # By stream: its `last_seen`, and when by our clock we first found it so.
        self._noticed: dict[str, tuple[float, float]] = {}

    async def check(self) -> None:
        """Log the streams that have fallen silent. Call it every CHECK_SECONDS."""
        committer = self._committer
        with suppress(Unchanged):  # The next check finds them again.
            if committer.storage.is_shared and self._checked_sequence == self._state.sequence:
                await committer.submit([])  # Is it the sensors that are quiet, or the cluster?
            now = self._clock()
            if committer.fault or now - self._checked_at > STALL_SECONDS:
                self._noticed = {}
            self._checked_at, self._checked_sequence = now, self._state.sequence
            if silences := await self._find_silences(now):
                await committer.submit(silences)

    async def _find_silences(self, now: float) -> list[Silence]:
        streams, noticed, silences = self._state.streams, {}, []
        schedule, wall_time = self._state.schedule, self._committer.now()
        async for names in in_slices(streams.names, STREAMS_PER_SLICE):
            for name in names:
                stream = streams.get_if_loaded(name)
                if stream is None or not stream.cadence.last_seen or stream.cadence.silent:
                    continue
                if schedule.windows and schedule.covers(name, wall_time):
                    continue
                cadence, known = stream.cadence, self._noticed.get(name)
                is_unchanged = known and known[0] == cadence.last_seen
                noticed[name] = known if known and is_unchanged else (cadence.last_seen, now)
                pause = now - noticed[name][1]
                if pause > max(MIN_TIMEOUT_SECONDS, cadence.mean_gap):  # Cheaper than `timeout`.
                    false_events = stream.declaration.sensitivity(self._default_false_events)
                    if pause > cadence.timeout(false_events):
                        silences.append(Silence(name, cadence.last_seen))
        self._noticed = noticed
        return silences
