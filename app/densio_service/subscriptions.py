"""Tells subscribers that something changed, no more often than each one wants.

Nothing is queued but the fact of a change, once for each subscription. What is sent is rendered
when its turn comes and the subscriber is ready for it, so a slow one just skips states. All wait
in one queue, so when the processor is short, all skip alike.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Iterable
from dataclasses import dataclass
from time import perf_counter

from densio_service.errors import Problem

MAX_INTERVAL_SECONDS = 86_400
RETRY_SECONDS = 1.0

MIN_ROUND_SECONDS = 0.001
MAX_ROUND_SECONDS = 0.01
"""A round of pushes lasts as long as other work took since the last round, within these limits."""

MAX_CONCURRENT_PUSHES = 32
"""Those that wait for other replicas."""

OVERTAKE_SECONDS = 0.02
"""How long the queue waits for those pushes before it goes on without them."""

EVENTS = ("events",)
"""The topic of the fleet's events. A stream's topic is its name."""


@dataclass(eq=False, slots=True)
class Subscription:
    topic: Hashable
    interval: float
    push: Callable[["Subscription"], Awaitable[None]]
    """Sends the news, if there is any. Raises a Problem to be called again later."""
    active: bool = True
    changed: bool = False
    """Whether the topic has changed since the last push began. If so, another push is due."""
    is_pushing: bool = False
    not_before: float = 0.0
    timer: asyncio.Handle | None = None


class Hub:
    def __init__(self, limit: int) -> None:
        self._limit, self.subscriptions = limit, 0
        self._by_topic: dict[Hashable, set[Subscription]] = {}
        self._queue = PushQueue(self._push)
        self._retries = PushQueue(
            self._push
        )  # They are apt to wait, and must not hold up the rest.

    def add(self, subscription: Subscription) -> None:
        if self.subscriptions >= self._limit:
            raise Problem(429, f"The limit is {self._limit:,} subscriptions (--max-subscriptions).")
        self._by_topic.setdefault(subscription.topic, set()).add(subscription)
        self.subscriptions += 1
        self.wake(subscription)

    def remove(self, subscription: Subscription) -> None:
        subscription.active = False
        if subscription.timer:
            subscription.timer.cancel()
        self.subscriptions -= 1
        self._by_topic[subscription.topic].remove(subscription)
        if not self._by_topic[subscription.topic]:
            del self._by_topic[subscription.topic]

    def notify(self, topics: Iterable[Hashable]) -> None:
        for topic in filter(self._by_topic.__contains__, topics):
            for subscription in self._by_topic[topic]:
                if not subscription.changed:
                    self.wake(subscription)

    def notify_all(self) -> None:
        self.notify(self._by_topic)

    def wake(self, subscription: Subscription) -> None:
        was_changed, subscription.changed = subscription.changed, True
        if not (was_changed or subscription.is_pushing):
            self._schedule(subscription, self._queue)

    def hurry(self, subscription: Subscription) -> None:
        """Wake it without waiting out its interval, since its last push could not be sent."""
        if subscription.timer:
            subscription.timer.cancel()
            subscription.timer, subscription.changed = None, False
        subscription.not_before = 0.0
        self.wake(subscription)

    def _schedule(self, subscription: Subscription, queue: "PushQueue") -> None:
        if subscription.active:
            delay = max(subscription.not_before - (now := perf_counter()), 0)
            subscription.not_before = now + delay
            subscription.timer = asyncio.get_running_loop().call_later(
                min(delay, MAX_INTERVAL_SECONDS), queue.join, subscription
            )

    async def _push(self, subscription: Subscription) -> None:
        subscription.changed, subscription.is_pushing, queue = False, True, self._queue
        # Counted from when it was due, so that a short wait in the queue does not lower its rate.
        began = max(subscription.not_before, perf_counter() - subscription.interval / 2)
        subscription.not_before = began + subscription.interval
        try:
            await subscription.push(subscription)
        except Problem:  # An outage, after which there may be no change to prompt the push.
            subscription.changed, queue = True, self._retries
            subscription.not_before = perf_counter() + RETRY_SECONDS
        subscription.is_pushing = False
        if subscription.changed:
            self._schedule(subscription, queue)


class PushQueue:
    """Pushes first come, first served, in short rounds that leave time for other work."""

    def __init__(self, push: Callable[[Subscription], Awaitable[None]]) -> None:
        self._push, self._due = push, deque[Subscription]()
        self._serving: asyncio.Task[None] | None = None
        self._pushers: set[asyncio.Task[None]] = set()  # The loop does not keep tasks alive.
        self._round_ends, self._is_new_round = 0.0, False

    def join(self, subscription: Subscription) -> None:
        subscription.timer = None
        self._due.append(subscription)
        if self._serving is None:
            self._serving = asyncio.create_task(self._serve())

    async def _serve(self) -> None:
        """One pusher does all the work of a round. More are started only when pushes wait."""
        self._round_ends, concurrency = perf_counter(), 1
        while self._due:
            self._is_new_round = True
            pushers = [asyncio.create_task(self._push_for_a_round()) for _ in range(concurrency)]
            await asyncio.sleep(0)
            waiting = [pusher for pusher in pushers if not pusher.done()]
            concurrency = min(2 * len(waiting), MAX_CONCURRENT_PUSHES) or 1
            for pusher in waiting:
                self._pushers.add(pusher)
                pusher.add_done_callback(self._pushers.discard)
            if waiting:
                await asyncio.wait(waiting, timeout=OVERTAKE_SECONDS)
        self._serving = None

    async def _push_for_a_round(self) -> None:
        if self._is_new_round:
            now, self._is_new_round = perf_counter(), False
            other_work = now - self._round_ends
            self._round_ends = now + min(max(other_work, MIN_ROUND_SECONDS), MAX_ROUND_SECONDS)
        while self._due and perf_counter() < self._round_ends:
            if (subscription := self._due.popleft()).active:
                await self._push(subscription)
