"""The commands that this replica sends to one shard, in order.

One batch is under way at a time, and the next gathers meanwhile. A batch has a ticket, so it can
be sent again and again through a failover, and is still applied only once.
"""

import asyncio
import itertools
import logging
import secrets
from collections.abc import Awaitable, Callable, Sequence

from densio_service.cluster.nats.retries import (
    SECONDS_TO_RETRY,
    UNDELIVERED,
    UnconfirmedError,
    retry,
)
from densio_service.core.commands import AnyCommand, Ticket
from densio_service.core.outcomes import Result
from densio_service.errors import Problem, Unchanged, internal_error, unknown_outcome
from densio_service.runtime.committer import Submission, share_out

logger = logging.getLogger(__name__)


Attempt = Callable[[Ticket, list[AnyCommand]], Awaitable[list[Result]]]
"""One try at delivering a batch. Raises one of UNDELIVERED."""


class Lane:
    def __init__(self, deliver: Attempt) -> None:
        self._deliver = deliver
        self._sender, self._numbers = secrets.token_hex(6), itertools.count()
        self._waiting: list[Submission] = []
        self._sending: asyncio.Task[None] | None = None
        self._is_blocked = False  # since the last batch was given up

    def submit(self, commands: Sequence[AnyCommand]) -> asyncio.Future[list[Result]]:
        """Like the engine's `submit`. If they cannot be delivered, the future raises a Problem."""
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((commands, None, future))
        if self._sending is None:
            self._sending = asyncio.create_task(self._keep_sending())
        return future

    async def drain(self) -> None:
        """Wait until all that was submitted has its answer."""
        if self._sending:
            await self._sending

    async def _keep_sending(self) -> None:
        while self._waiting:
            refusal = await self._probe() if self._is_blocked else None
            waiting, self._waiting = self._waiting, []
            commands = [command for some, _, _ in waiting for command in some]
            share_out(refusal or await self._send(commands), waiting)
        self._sending = None

    async def _probe(self) -> Problem | None:
        """Try a blocked lane with an empty batch. If that fails, writes are refused unsent, so
        their clients know for certain that nothing was changed."""
        try:
            await self._deliver(self._next_ticket(0), [])
        except UNDELIVERED as error:
            return Unchanged(str(error))
        except Exception:
            return _unexpected()
        self._is_blocked = False
        return None

    async def _send(self, commands: list[AnyCommand]) -> list[Result] | Problem:
        ticket, may_have_arrived = self._next_ticket(len(commands)), False

        async def attempt() -> list[Result]:
            nonlocal may_have_arrived
            try:
                return await self._deliver(ticket, commands)
            except UnconfirmedError:
                may_have_arrived = True
                raise

        try:
            return await retry(attempt, SECONDS_TO_RETRY, on=UNDELIVERED)
        except UNDELIVERED as error:
            self._is_blocked = True
            return unknown_outcome(str(error)) if may_have_arrived else Unchanged(str(error))
        except Exception:
            return _unexpected()

    def _next_ticket(self, commands: int) -> Ticket:
        return Ticket(self._sender, next(self._numbers), commands)


def _unexpected() -> Problem:
    """Whatever went wrong must not leave the writers waiting."""
    logger.exception("Commands could not be sent.")
    return internal_error()
