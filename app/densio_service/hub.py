"""Tells subscribers that something changed, no more often than each one wants.

Nothing is queued but the fact of a change, once for each subscription. What is sent is rendered
when the subscriber is ready for it, so a slow one just skips states.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterable
from dataclasses import dataclass

from densio_service.errors import Problem

LONGEST_INTERVAL = 86_400
SECONDS_TO_RETRY = 1.0

EVENTS = ("events",)
"""The topic of the fleet's events. A stream's topic is its name."""

Render = Callable[[], Awaitable[str | None]]
"""Gives the message to send now, if there is one."""


@dataclass(eq=False, slots=True)
class Subscription:
    topic: Hashable
    interval: float
    render: Render
    outbox: "asyncio.Queue[Subscription]"
    active: bool = True
    pending: asyncio.Handle | None = None
    not_before: float = 0.0

    def wake(self) -> None:
        if not self.pending:
            loop = asyncio.get_running_loop()
            delay = min(max(self.not_before - loop.time(), 0), LONGEST_INTERVAL)
            self.pending = loop.call_later(delay, self.outbox.put_nowait, self)

    async def take(self) -> str | None:
        """Called when the subscription comes out of its outbox."""
        self.pending = None
        self.not_before = asyncio.get_running_loop().time() + self.interval
        try:
            return await self.render() if self.active else None
        except Problem:  # An outage, after which there may be no change to prompt the push.
            self.not_before = asyncio.get_running_loop().time() + SECONDS_TO_RETRY
            self.wake()
            return None


class Hub:
    def __init__(self, limit: int) -> None:
        self._limit, self.subscriptions = limit, 0
        self._by_topic: dict[Hashable, set[Subscription]] = {}

    def add(self, subscription: Subscription) -> None:
        if self.subscriptions >= self._limit:
            raise Problem(429, f"The limit is {self._limit:,} subscriptions (--max-subscriptions).")
        self._by_topic.setdefault(subscription.topic, set()).add(subscription)
        self.subscriptions += 1
        subscription.wake()

    def remove(self, subscription: Subscription) -> None:
        subscription.active = False
        if subscription.pending:
            subscription.pending.cancel()
        self.subscriptions -= 1
        self._by_topic[subscription.topic].remove(subscription)
        if not self._by_topic[subscription.topic]:
            del self._by_topic[subscription.topic]

    def notify(self, topics: Iterable[Hashable]) -> None:
        for topic in filter(self._by_topic.__contains__, topics):
            for subscription in self._by_topic[topic]:
                subscription.wake()

    def notify_all(self) -> None:
        self.notify(self._by_topic)
