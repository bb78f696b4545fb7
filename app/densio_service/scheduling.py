"""Long work on the event loop, in time slices."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from itertools import islice
from time import perf_counter, sleep
from typing import TypeVar

SLICE_SECONDS = 0.001

GIL_RELEASE_SECONDS = 1e-5
"""A real sleep lets the storage's thread take the GIL, which a busy loop would keep."""

LOOP_ROUNDS_PER_WRITE = 6
"""From reading a request to sending its reply."""

Item = TypeVar("Item")


async def yield_to_loop() -> None:
    """Let the requests that are waiting run to their end, not just one step."""
    sleep(GIL_RELEASE_SECONDS)  # noqa: ASYNC251
    for _ in range(LOOP_ROUNDS_PER_WRITE):
        await asyncio.sleep(0)


async def in_slices(items: Iterable[Item], size: int) -> AsyncIterator[list[Item]]:
    """A copy of the items, in lists of this size, with other requests served in between."""
    rest, start = iter(list(items)), perf_counter()
    while some := list(islice(rest, size)):
        if perf_counter() - start > SLICE_SECONDS:
            await yield_to_loop()
            start = perf_counter()
        yield some


async def one_by_one(items: Iterable[Item]) -> AsyncIterator[Item]:
    """Like `in_slices`, for items that are each some work."""
    async for (item,) in in_slices(items, 1):
        yield item
