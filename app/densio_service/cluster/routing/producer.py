"""The commands that this replica sends to one shard, in order.

Each batch has an id, so it can be sent again and again through a failover, and is still applied
only once.
"""

import itertools
import secrets
from collections.abc import Awaitable, Callable

from densio_service.cluster.nats.retries import (
    SECONDS_TO_RETRY,
    UNDELIVERED,
    UnconfirmedError,
    retry,
)
from densio_service.core.commands import AnyCommand, BatchId
from densio_service.core.outcomes import Result
from densio_service.errors import Unchanged, unknown_outcome
from densio_service.runtime.batcher import Batcher

Deliver = Callable[[BatchId, list[AnyCommand]], Awaitable[list[Result]]]
"""One try at delivering a batch. Raises one of UNDELIVERED."""


class Producer(Batcher):
    def __init__(self, deliver: Deliver) -> None:
        super().__init__(self._deliver_with_retries)
        self._deliver = deliver
        self._name, self._sequences = secrets.token_hex(6), itertools.count()
        self._is_blocked = False  # since the last batch was given up

    async def _deliver_with_retries(self, commands: list[AnyCommand], _: object) -> list[Result]:
        if self._is_blocked:
            await self._probe()
        batch, may_have_arrived = self._next_id(len(commands)), False

        async def attempt() -> list[Result]:
            nonlocal may_have_arrived
            try:
                return await self._deliver(batch, commands)
            except UnconfirmedError:
                may_have_arrived = True
                raise

        try:
            return await retry(attempt, SECONDS_TO_RETRY, on=UNDELIVERED)
        except UNDELIVERED as error:
            self._is_blocked = True
            failure = unknown_outcome if may_have_arrived else Unchanged
            raise failure(str(error)) from None

    async def _probe(self) -> None:
        """Try an empty batch first. If it fails, clients know for certain that nothing changed."""
        try:
            await self._deliver(self._next_id(0), [])
        except UNDELIVERED as error:
            raise Unchanged(str(error)) from None
        self._is_blocked = False

    def _next_id(self, size: int) -> BatchId:
        return BatchId(self._name, next(self._sequences), size)
