"""What passes for an outage of NATS, and how to sit one out."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from nats import errors

T = TypeVar("T")

UNAVAILABLE = (errors.Error, TimeoutError, ConnectionError)
"""NATS cannot do this now. Catch the errors that are answers, such as NotFoundError, first."""

SECONDS_PER_REQUEST = 3
SECONDS_TO_FAIL_OVER = 20
"""Enough to notice a paused node, reconnect, and wait for an election."""

SECONDS_TO_INSIST = 7
"""How long a client's request is tried. Most failovers are over by then."""

SECONDS_BETWEEN_TRIES = 0.2


async def insist(
    request: Callable[[], Awaitable[T]],
    seconds: float = SECONDS_TO_FAIL_OVER,
    despite: tuple[type[Exception], ...] = UNAVAILABLE,
) -> T:
    """Try a request that is safe to repeat until it succeeds, or raise its first late failure."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return await request()
        except despite:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(SECONDS_BETWEEN_TRIES)
