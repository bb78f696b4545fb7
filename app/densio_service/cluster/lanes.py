"""The commands that this replica sends to one shard, in order.

One batch is under way at a time, and the next gathers meanwhile. A batch has a ticket, so it can
be sent again and again through a failover, and is still applied only once.
"""

import asyncio
import itertools
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence

from densio_service.errors import Problem, internal_error, unchanged, unknown_outcome
from densio_service.streams.engine import Submission, share_out
from densio_service.streams.outcomes import Result
from densio_service.streams.records import AnyCommand, Ticket

logger = logging.getLogger(__name__)

SECONDS_TO_INSIST = 7
"""No try starts later than this. Most failovers are over by then."""

SECONDS_BETWEEN_TRIES = 0.2


class UndeliveredError(Exception):
    def __init__(self, cause: str, *, may_have_arrived: bool = True) -> None:
        super().__init__(cause)
        self.may_have_arrived = may_have_arrived


Attempt = Callable[[Ticket, list[AnyCommand]], Awaitable[list[Result]]]
"""One try. Raises UndeliveredError."""


class Lane:
    def __init__(self, deliver: Attempt) -> None:
        self._deliver = deliver
        self._sender, self._numbers = secrets.token_hex(6), itertools.count()
        self._waiting: list[Submission] = []
        self.sending: asyncio.Task[None] | None = None
        self._is_blocked = False

    def submit(self, commands: Sequence[AnyCommand]) -> asyncio.Future[list[Result]]:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((commands, None, future))
        if self.sending is None:
            self.sending = asyncio.create_task(self._keep_sending())
        return future

    async def _keep_sending(self) -> None:
        try:
            while self._waiting:
                refusal = await self._probe() if self._is_blocked else None
                waiting, self._waiting = self._waiting, []
                commands = [command for some, _, _ in waiting for command in some]
                share_out(
                    [refusal] * len(commands) if refusal else await self._send(commands), waiting
                )
        finally:
            self.sending = None

    async def _probe(self) -> Problem | None:
        """While the way is blocked, writes are not risked on it, so their refusal is certain."""
        try:
            await self._deliver(Ticket(self._sender, next(self._numbers), 0), [])
        except UndeliveredError as error:
            return unchanged(str(error))
        self._is_blocked = False
        return None

    async def _send(self, commands: list[AnyCommand]) -> list[Result]:
        ticket = Ticket(self._sender, next(self._numbers), len(commands))
        deadline, refuse = time.monotonic() + SECONDS_TO_INSIST, unchanged
        while True:
            try:
                return await self._deliver(ticket, commands)
            except UndeliveredError as error:
                refuse = unknown_outcome if error.may_have_arrived else refuse
                if time.monotonic() > deadline:
                    self._is_blocked = True
                    return [refuse(str(error))] * len(commands)
            except Exception:
                logger.exception("Commands could not be sent.")
                return [internal_error()] * len(commands)
            await asyncio.sleep(SECONDS_BETWEEN_TRIES)
