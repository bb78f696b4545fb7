"""Looks over a shard's streams a few times a second: tells their events, and notices silences."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from densio_service.background import in_background
from densio_service.errors import Problem
from densio_service.streams.engine import Engine
from densio_service.streams.pulse import LEAST_SILENCE
from densio_service.streams.records import Alert, Silence
from densio_service.turns import in_turns, one_by_one

SHORTEST_REST, LONGEST_REST, REST_PER_WORK = 0.2, 5.0, 20
"""A look makes each stream learn its backlog, which is dearer by the reading when it is short."""

SECONDS_BETWEEN_ROLL_CALLS = 1.0

CALLS_A_TURN = 500

STALL_SECONDS = 2.0
"""If a rest lasts this much too long, the server was paused, and could hear nothing."""


class Watch:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._state = engine, engine.state
        self._telling = asyncio.Lock()
        self._listening_since = math.inf

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._listening_since = time.time()
        async with in_background(self._keep_telling(), self._keep_listening()):
            yield

    async def tell(self) -> float:
        """Put all live events so far in the fleet's list, which wakes every stream.

        Returns the seconds spent on backlogs.
        """
        async with self._telling:
            names, self._state.unseen = self._state.unseen, set()
            alerts, work = [], 0.0
            async for name in one_by_one(names):
                with suppress(Problem):  # One that cannot be loaded says so to its own clients.
                    if stream := await self._state.streams.settled(name):
                        start = time.perf_counter()
                        alerts += [Alert(name, event) for event in stream.incidents.untold]
                        work += time.perf_counter() - start
            if alerts:
                # The next look finds them told, or tries again.
                self._state.unseen.update(alert.stream for alert in alerts)
                await self._engine.tell(sorted(alerts, key=lambda a: (a.event.raised, a.stream)))
            return work

    async def _keep_telling(self) -> None:
        while True:
            rest = REST_PER_WORK * await self.tell()
            await asyncio.sleep(min(max(rest, SHORTEST_REST), LONGEST_REST))

    async def _keep_listening(self) -> None:
        """A pause counts only from when the server last began to hear."""
        while True:
            now = time.time()
            await asyncio.sleep(SECONDS_BETWEEN_ROLL_CALLS)
            if self._engine.fault or time.time() - now > SECONDS_BETWEEN_ROLL_CALLS + STALL_SECONDS:
                self._listening_since = time.time()
            elif silences := await self._call_roll(now):
                await self._engine.submit(silences)

    async def _call_roll(self, now: float) -> list[Silence]:
        silences, default = [], self._engine.settings.false_events
        async for turn in in_turns(self._state.streams.awake.items(), CALLS_A_TURN):
            for name, stream in turn:
                pulse = stream.pulse
                pause = now - max(pulse.heard, self._listening_since)
                if not pulse.heard or pulse.silent or pause < max(LEAST_SILENCE, 2 * pulse.gap):
                    continue
                if pause > pulse.patience(stream.declaration.sensitivity(default)):
                    silences.append(Silence(name, pulse.heard))
        return silences
