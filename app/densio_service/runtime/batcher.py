"""Group commit: one batch of commands is under way at a time, and the next gathers meanwhile."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence

from densio_service.core.commands import AnyCommand, BatchId
from densio_service.core.outcomes import Result
from densio_service.errors import Problem, internal_error

logger = logging.getLogger(__name__)

Submission = tuple[Sequence[AnyCommand], BatchId | None, asyncio.Future[list[Result]]]

Send = Callable[[list[AnyCommand], list[Submission]], Awaitable[list[Result]]]
"""Is given all commands of these submissions. Returns their results, or raises a Problem."""


class Batcher:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._waiting: list[Submission] = []
        self._sending: asyncio.Task[None] | None = None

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
            _answer(submissions, outcome)
        self._sending = None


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
