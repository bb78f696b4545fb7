"""Tasks that last as long as a block."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

T = TypeVar("T")

SECONDS_TO_WIND_UP = 2


@asynccontextmanager
async def in_background(*work: Coroutine[Any, Any, T]) -> AsyncIterator[list[asyncio.Task[T]]]:
    """Unlike a TaskGroup, it cancels until it is obeyed: nats-py can swallow a cancellation, and
    cleaning up must not wait for a NATS that is down."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        yield tasks
    finally:
        while left := [task for task in tasks if task.cancel()]:
            await asyncio.wait(left, timeout=SECONDS_TO_WIND_UP)
