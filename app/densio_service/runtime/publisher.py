"""Moves what the streams' outboxes hold to the fleet's feed and incidents, by way of the log."""

import asyncio
import math
import time
from contextlib import suppress
from operator import itemgetter

from densio_service.asset_names import is_asset
from densio_service.core.commands import Alert
from densio_service.core.tracker import Tracker
from densio_service.errors import Problem, Unchanged
from densio_service.runtime.committer import Committer
from densio_service.runtime.local import LocalShard
from densio_service.scheduling import one_by_one

MIN_REST_SECONDS = 0.2
MAX_REST_SECONDS = 5.0

REST_PER_CPU_SECOND = 20
"""A round flushes each stream's write buffer, and short buffers cost more for each reading. So the
rest after a round grows with the work that it took."""

ALERTS_PER_ENTRY = 2000
"""Far fewer than the feed remembers, so that it knows them if a standby publishes them too."""


class Publisher:
    def __init__(self, local: LocalShard, committer: Committer) -> None:
        self._local, self._committer = local, committer
        self._publishing = asyncio.Lock()
        self._work = 0.0  # seconds spent on write buffers since the last rest

    async def publish(self) -> None:
        """Put all live events so far in the feed. That loads and flushes every changed stream."""
        async with self._publishing:
            with suppress(Unchanged):  # The next round tries again.
                while alerts := await self._collect():
                    await self._committer.publish(alerts[:ALERTS_PER_ENTRY])
                    if len(alerts) <= ALERTS_PER_ENTRY:
                        break

    async def publish_and_rest(self) -> None:
        await self.publish()
        rest, self._work = REST_PER_CPU_SECOND * self._work, 0.0
        await asyncio.sleep(min(max(rest, MIN_REST_SECONDS), MAX_REST_SECONDS))

    async def _collect(self) -> list[Alert]:
        state, alerts = self._local.state, []
        names, state.unpublished = state.unpublished, set()
        async for name in one_by_one(names):
            with suppress(Problem):  # One that cannot be loaded says so to its own clients.
                tracker, is_behind = await self._tracker(name)
                alerts += [Alert(name, event) for event in (tracker.outbox if tracker else ())]
                if is_behind:
                    state.unpublished.add(name)
                elif not (tracker and (tracker.incident or tracker.outbox)):
                    alerts += self._close_if_abandoned(name)
        # The next round finds them published, or tries again.
        state.unpublished.update(alert.stream for alert in alerts)
        return _in_order([*state.streams.orphans, *alerts])

    async def release_held(self) -> None:
        """Any entry releases the notices that have waited long enough for their assets."""
        if self._local.state.incidents.has_overdue(self._committer.now()):
            with suppress(Unchanged):
                await self._committer.publish([])

    async def _tracker(self, name: str) -> tuple[Tracker | None, bool]:
        """That of a stream or an asset, and whether it has readings yet to learn."""
        if is_asset(name):
            return self._local.state.assets.held.get(name), False
        stream = self._local.load(name)
        is_behind, start = stream and stream.learner.is_behind, time.perf_counter()
        stream = await self._local.flushed(name, in_passing=True)
        self._work += 0 if is_behind else time.perf_counter() - start
        return (stream.learner, stream.learner.is_behind) if stream else (None, False)

    def _close_if_abandoned(self, name: str) -> list[Alert]:
        """The closing of what the fleet has open for a stream that no longer knows of it.

        That covers every way in which a stream can go or begin anew, wherever a crash falls.
        """
        _, opening = self._local.state.incidents.openings.get(name, (name, None))
        if opening is None or self._committer.storage.behind:
            return []
        return [Alert(name, opening.closing("removed", now := time.time(), now))]


def _in_order(alerts: list[Alert]) -> list[Alert]:
    """By when they were raised. Each stream's keep their order, even if the clock stepped back."""
    latest: dict[str, float] = {}
    keyed = []
    for alert in alerts:
        latest[alert.stream] = max(alert.event.raised, latest.get(alert.stream, -math.inf))
        keyed.append(((latest[alert.stream], alert.stream), alert))
    return [alert for _, alert in sorted(keyed, key=itemgetter(0))]
