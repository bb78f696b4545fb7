"""Tasks that last as long as a block."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

T = TypeVar("T")

SECONDS_TO_WIND_UP = 2
SECONDS_AFTER_FAILURE = 5

logger = logging.getLogger(__name__)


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


async def ends_within(task: asyncio.Task[Any], seconds: float) -> bool:
    """Wait for a task, and let it go on if it has not ended."""
    await asyncio.wait([task], timeout=seconds)
    return task.done()


async def forever(step: Callable[[], Awaitable[object]], pause: float = 0) -> None:
    """Repeat a step, after a pause each time. A failure is logged, and does not end the work."""
    while True:
        await asyncio.sleep(pause)
        try:
            await step()
        except Exception:
            logger.exception("%s failed.", step.__qualname__)
            await asyncio.sleep(SECONDS_AFTER_FAILURE)
