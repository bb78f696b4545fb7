"""Looks over a shard's streams a few times a second: tells their events, and notices silences."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from densio_service.background import forever, in_background
from densio_service.core.cadence import LEAST_SILENCE
from densio_service.core.commands import Alert, Silence
from densio_service.errors import Problem, Unchanged
from densio_service.runtime.committer import Engine
from densio_service.scheduling import one_by_one

SHORTEST_REST, LONGEST_REST, REST_PER_WORK = 0.2, 5.0, 20
"""A look makes each stream learn its backlog, and short backlogs cost more for each reading. So
the rest after a look grows with the work that it took."""

SECONDS_BETWEEN_ROLL_CALLS = 1.0

ALERTS_AN_ENTRY = 2000
"""Far fewer than the fleet's list remembers, so that it knows them if a standby tells them too."""

STALL_SECONDS = 2.0
"""If a rest lasts this much too long, the server was paused, and could hear nothing."""


class Lookout:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._state = engine, engine.state
        self._telling = asyncio.Lock()
        self._work = 0.0  # seconds spent on backlogs since the last rest
        self._listening_since = math.inf

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._listening_since = time.time()
        async with in_background(forever(self._tell_and_rest), forever(self._listen)):
            yield

    async def tell(self) -> None:
        """Put all live events so far in the fleet's list. That wakes every stream."""
        async with self._telling:
            with suppress(Unchanged):  # The next look tries again.
                while alerts := await self._untold():
                    await self._engine.tell(alerts[:ALERTS_AN_ENTRY])
                    if len(alerts) <= ALERTS_AN_ENTRY:
                        break

    async def _untold(self) -> list[Alert]:
        names, self._state.unseen = self._state.unseen, set()
        alerts = []
        async for name in one_by_one(names):
            with suppress(Problem):  # One that cannot be loaded says so to its own clients.
                if stream := await self._state.streams.settled(name):
                    start = time.perf_counter()
                    alerts += [Alert(name, event) for event in stream.incidents.untold]
                    self._work += time.perf_counter() - start
        # The next look finds them told, or tries again.
        self._state.unseen.update(alert.stream for alert in alerts)
        alerts += self._state.streams.orphans
        return sorted(alerts, key=lambda alert: (alert.event.raised, alert.stream))

    async def _tell_and_rest(self) -> None:
        await self.tell()
        rest, self._work = REST_PER_WORK * self._work, 0.0
        await asyncio.sleep(min(max(rest, SHORTEST_REST), LONGEST_REST))

    async def _listen(self) -> None:
        """Log the streams that have fallen silent. Time when the server was down does not count."""
        now, sequence = time.time(), self._state.sequence
        await asyncio.sleep(SECONDS_BETWEEN_ROLL_CALLS)
        if self._engine.storage.is_shared and sequence == self._state.sequence:
            with suppress(Unchanged):
                await self._engine.submit([])  # Is it the sensors that are quiet, or the cluster?
        if self._engine.fault or time.time() - now > SECONDS_BETWEEN_ROLL_CALLS + STALL_SECONDS:
            self._listening_since = time.time()
        elif silences := await self._call_roll(now):
            with suppress(Unchanged):  # The next roll call finds them again.
                await self._engine.submit(silences)

    async def _call_roll(self, now: float) -> list[Silence]:
        silences, default = [], self._engine.settings.false_events
        async for turn in self._state.streams.awake_in_turns():
            for name, stream in turn:
                pulse = stream.pulse
                pause = now - max(pulse.heard, self._listening_since)
                if not pulse.heard or pulse.silent or pause < max(LEAST_SILENCE, 2 * pulse.gap):
                    continue
                if pause > pulse.patience(stream.declaration.sensitivity(default)):
                    silences.append(Silence(name, pulse.heard))
        return silences
