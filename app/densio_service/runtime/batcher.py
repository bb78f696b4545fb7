"""Group commit: one batch of commands is under way at a time, and the next gathers meanwhile."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence

from densio_service.core.commands import AnyCommand, BatchId
from densio_service.core.outcomes import Result
from densio_service.errors import Problem, internal_error

logger = logging.getLogger(__name__)

MAX_GATHER_SECONDS = 0.002
"""The longest that a batch is held back for more submissions."""

QUIET_ROUNDS = 4
"""Rounds of the event loop in which a request that has arrived gets as far as `submit`."""

Submission = tuple[Sequence[AnyCommand], BatchId | None, asyncio.Future[list[Result]]]

Send = Callable[[list[AnyCommand], list[Submission]], Awaitable[list[Result]]]
"""Is given all commands of these submissions. Returns their results, or raises a Problem."""


class Batcher:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._waiting: list[Submission] = []
        self._sending: asyncio.Task[None] | None = None
        self._has_concurrent_writers = False

    def submit(
        self, commands: Sequence[AnyCommand], batch: BatchId | None = None
    ) -> asyncio.Future[list[Result]]:
        """Queue commands, in order. The future has their results, or their batch's failure."""
        loop = asyncio.get_running_loop()
        self._waiting.append((commands, batch, future := loop.create_future()))
        if self._sending is None:
            self._sending = loop.create_task(self._keep_sending())
        return future

    async def drain(self) -> None:
        """Wait until all that was submitted has its answer."""
        if self._sending:
            await self._sending

    async def _keep_sending(self) -> None:
        while self._waiting:
            if self._has_concurrent_writers:
                await self._gather()
            submissions, self._waiting = self._waiting, []
            outcome: list[Result] | Problem
            try:
                commands = [command for some, _, _ in submissions for command in some]
                outcome = await self._send(commands, submissions)
            except Problem as problem:
                outcome = problem
            except Exception:  # Whatever it was must not leave the writers waiting.
                logger.exception("Commands could not be committed.")
                outcome = internal_error()
            self._has_concurrent_writers = len(submissions) + len(self._waiting) > 1
            _answer(submissions, outcome)
        self._sending = None

    async def _gather(self) -> None:
        """Let arriving requests join the batch, since a flush costs as much CPU as several do.

        It never sleeps: it ends as soon as the event loop brings nothing new.
        """
        size, deadline = 0, time.perf_counter() + MAX_GATHER_SECONDS
        while size < len(self._waiting) and time.perf_counter() < deadline:
            size = len(self._waiting)
            for _ in range(QUIET_ROUNDS):
                await asyncio.sleep(0)


def _answer(submissions: list[Submission], outcome: list[Result] | Problem) -> None:
    start = 0
    for commands, _, future in submissions:
        if future.cancelled():
            pass
        elif isinstance(outcome, Problem):
            future.set_exception(outcome)
            future.exception()  # Marks it as seen, or asyncio would log it if the client has left.
        else:
            future.set_result(outcome[start : start + len(commands)])
        start += len(commands)
