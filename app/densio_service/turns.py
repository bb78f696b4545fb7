"""Long work on the event loop, a little at a time."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")


async def in_turns(items: Iterable[Item], size: int) -> AsyncIterator[list[Item]]:
    """Lists of this size, with other requests served in between. Aim at a millisecond for each."""
    rest = iter(list(items))
    while turn := list(islice(rest, size)):
        yield turn
        if len(turn) == size:
            await asyncio.sleep(0)
