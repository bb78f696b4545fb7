"""Long work on the event loop, a little at a time."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from itertools import islice
from time import perf_counter, sleep
from typing import TypeVar

SECONDS_A_TURN = 0.001

SECONDS_FOR_THREADS = 1e-5
"""A real sleep of this long lets the storage's threads take the GIL, which a busy loop hogs."""

STEPS_OF_A_WRITE = 6
"""Rounds of the event loop from reading a request to sending its reply."""

Item = TypeVar("Item")


async def make_way() -> None:
    """Let the requests that are waiting run to their end, not just one step."""
    sleep(SECONDS_FOR_THREADS)  # noqa: ASYNC251
    for _ in range(STEPS_OF_A_WRITE):
        await asyncio.sleep(0)


async def in_turns(items: Iterable[Item], size: int) -> AsyncIterator[list[Item]]:
    """A copy of the items, in lists of this size, with other requests served in between."""
    rest, start = iter(list(items)), perf_counter()
    while turn := list(islice(rest, size)):
        if perf_counter() - start > SECONDS_A_TURN:
            await make_way()
            start = perf_counter()
        yield turn


async def one_by_one(items: Iterable[Item]) -> AsyncIterator[Item]:
    """Like `in_turns`, for items that are each some work."""
    async for (item,) in in_turns(items, 1):
        yield item
