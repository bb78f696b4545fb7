"""The failures that a later try may cure, and the one loop that tries again."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from nats import errors
from nats.js.errors import APIError

T = TypeVar("T")

UNAVAILABLE = (errors.Error, TimeoutError, ConnectionError)
"""NATS cannot do this now. Catch the errors that are answers, such as NotFoundError, first."""

REQUEST_SECONDS = 3
RETRY_PAUSE_SECONDS = 0.2

FAILOVER_SECONDS = 20
"""Enough to notice a paused node, reconnect, and wait for an election."""

SECONDS_TO_RETRY = 7
"""How long a client's request is tried before it gets 503. Most failovers are over by then."""


class NotSentError(Exception):
    """No replica of the shard was found, so the request has had no effect."""


class UnconfirmedError(Exception):
    """The request went to a replica of the shard, and may have had its effect."""


UNDELIVERED = (NotSentError, UnconfirmedError)


async def retry(
    request: Callable[[], Awaitable[T]],
    seconds: float = FAILOVER_SECONDS,
    on: tuple[type[Exception], ...] = UNAVAILABLE,
) -> T:
    """Try a request that is safe to repeat until it succeeds, or `seconds` have passed."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return await request()
        except on:
            if time.monotonic() >= deadline:
                raise
        await asyncio.sleep(RETRY_PAUSE_SECONDS)


def cause_of(error: Exception) -> str:
    """One of UNAVAILABLE in a few words, for a message."""
    cause = error.description if isinstance(error, APIError) else str(error).removeprefix("nats: ")
    return cause or "no answer"
