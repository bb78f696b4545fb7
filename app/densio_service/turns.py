"""Long work on the event loop, a little at a time."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from itertools import islice
from time import perf_counter
from typing import TypeVar

SECONDS_A_TURN = 0.0005
"""A request takes a few turns of the loop, and may wait this long at each."""

Item = TypeVar("Item")


async def in_turns(items: Iterable[Item], size: int) -> AsyncIterator[list[Item]]:
    """A copy of the items, in lists of this size, with other requests served in between."""
    rest, start = iter(list(items)), perf_counter()
    while turn := list(islice(rest, size)):
        if perf_counter() - start > SECONDS_A_TURN:
            await asyncio.sleep(0)
            start = perf_counter()
        yield turn


async def one_by_one(items: Iterable[Item]) -> AsyncIterator[Item]:
    """Like `in_turns`, for items that are each some work."""
    async for (item,) in in_turns(items, 1):
        yield item
