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


async def insist(request: Callable[[], Awaitable[T]], seconds: float = SECONDS_TO_FAIL_OVER) -> T:
    """Repeat a request that is safe to repeat, until NATS answers or the time is up."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return await request()
        except UNAVAILABLE:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.2)
