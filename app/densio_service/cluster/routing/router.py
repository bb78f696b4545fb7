"""Lets any replica take any request, by passing commands and queries to their stream's shard."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Hashable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, cast

from densio_service.cluster.nats.retries import (
    SECONDS_TO_RETRY,
    UNDELIVERED,
    UnconfirmedError,
    retry,
)
from densio_service.cluster.routing.peers import Peers
from densio_service.cluster.routing.producer import Producer
from densio_service.cluster.routing.requests import (
    AnyQuery,
    Ask,
    Deliver,
    PeerReply,
    Refusal,
    decode_reply,
    decode_request,
    encode,
)
from densio_service.cluster.storage.store import CATCHING_UP, ROUND_TRIP_SECONDS, NatsStorage
from densio_service.core.commands import AnyCommand, BatchId, Write
from densio_service.core.outcomes import Result
from densio_service.core.shards import shard_of
from densio_service.errors import Problem, Unchanged, unknown_outcome
from densio_service.runtime.queries import Answer, Flush, Query, StreamQuery, StreamsQuery
from densio_service.runtime.streams import Streams, is_large
from densio_service.settings import Settings
from densio_service.subscriptions import Hub


class RoutedStreams(Streams):
    """All streams of the cluster: those of this shard, and the others through `peers`."""

    _storage: NatsStorage

    def __init__(self, storage: NatsStorage, peers: Peers, hub: Hub, settings: Settings) -> None:
        super().__init__(storage, hub, settings)
        self._peers, self._shard = peers, self._local.state.shard
        self._producers = [Producer(partial(self._deliver, n)) for n in range(self._shard.of)]
        self._asking: dict[Hashable, asyncio.Future[Any]] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        def is_well() -> bool:
            return not (self._committer.fault or self._storage.behind)

        async with super().running(), self._peers.serving(self._serve_peer, is_well):
            try:
                yield
            finally:
                await asyncio.gather(*(producer.drain() for producer in self._producers))

    def _send(self, commands: Sequence[AnyCommand]) -> Awaitable[list[Result]]:
        shards = [shard_of(command.stream, self._shard.of) for command in commands]
        if len(set(shards)) == 1:
            return self._producers[shards[0]].submit(commands)
        by_shard = defaultdict(list)
        for shard, command in zip(shards, commands, strict=True):
            by_shard[shard].append(command)
        pending = {shard: self._producers[shard].submit(own) for shard, own in by_shard.items()}
        return asyncio.ensure_future(_interleaved(pending, shards))

    async def _until_learned(self, write: Write) -> None:
        if self._shard.holds(write.stream) or is_large(write):  # A peer's reply has its scores.
            await self.peek(Flush(write.stream, is_for_write=True))

    async def read_barrier(self) -> None:
        """A read sits out a new outage, but gets only one try in an outage that is known."""
        await self._log_empty_entry(0 if self._committer.fault else SECONDS_TO_RETRY)

    async def require_health(self) -> None:
        await super().require_health()
        await self._log_empty_entry(seconds=0)

    async def _log_empty_entry(self, seconds: float) -> None:
        """Once it is back from the log, every entry that was acknowledged before is applied."""
        try:
            await retry(lambda: self._committer.submit([]), seconds, on=(Unchanged,))
        except Unchanged as failure:
            raise Problem(503, failure.cause) from None

    async def peek(self, query: StreamQuery[Answer]) -> Answer:
        """Those who ask a peer the same, at the same place in the log, share one request."""
        shard = shard_of(query.stream, self._shard.of)
        if shard == self._shard.number:
            return await self._ask(shard, query)
        key = query, self._storage.position
        if key not in self._asking:
            self._asking[key] = asyncio.ensure_future(self._ask(shard, query))
            self._asking[key].add_done_callback(lambda _: self._asking.pop(key))
        return cast(Answer, await asyncio.shield(self._asking[key]))

    async def read_all(self, query: Query[Answer]) -> list[Answer]:
        await self.read_barrier()
        shards = set(range(self._shard.of))
        if isinstance(query, StreamsQuery):
            shards = {shard_of(name, self._shard.of) for name in query.streams}
        return await asyncio.gather(*(self._ask(shard, query) for shard in shards))

    async def read_reachable(self, query: Query[Answer]) -> Sequence[Answer | Problem]:
        async def ask(shard: int) -> Answer | Problem:
            try:
                return await self._ask(shard, query)
            except Problem as problem:
                return problem

        await self.read_barrier()
        return await asyncio.gather(*map(ask, range(self._shard.of)))

    async def _ask(self, shard: int, query: Query[Answer]) -> Answer:
        attempt = partial(self._call, shard, Ask(self._storage.position, cast(AnyQuery, query)))
        try:
            reply = await retry(attempt, SECONDS_TO_RETRY, on=(UnconfirmedError,))
        except UNDELIVERED as error:
            raise Problem(503, str(error)) from None
        if reply.refusal:
            raise reply.refusal.problem()
        return cast(Answer, reply.answer)

    async def _deliver(
        self, shard: int, batch: BatchId, commands: list[AnyCommand]
    ) -> list[Result]:
        return (await self._call(shard, Deliver(batch, commands))).to_results()

    async def _call(self, shard: int, request: Deliver | Ask) -> PeerReply[Any]:
        """One try, here or at a peer. Raises one of UNDELIVERED."""
        if shard == self._shard.number:
            reply = await self._serve(request)
        else:
            try:
                reply = decode_reply(request, await self._peers.call(shard, encode(request)))
            except UNDELIVERED as error:  # If NATS fails us too, that is the likelier cause.
                raise type(error)(self._committer.fault or str(error)) from None
        if reply.fault:
            self._peers.forget_address(shard)
            raise UnconfirmedError(reply.fault)
        return reply

    async def _serve_peer(self, message: bytes) -> bytes:
        """A batch's scores are filled in as it is learned, so their reply must wait for that."""
        reply = await self._serve(request := decode_request(message))
        for command in request.commands if isinstance(request, Deliver) else ():
            if type(command) is Write and command.scores:
                with suppress(Problem):
                    await self._local.learn_write(command.stream)
        return encode(reply)

    def _serve(self, request: Deliver | Ask) -> Awaitable[PeerReply[Any]]:
        return self._commit(request) if isinstance(request, Deliver) else self._answer(request)

    async def _commit(self, request: Deliver) -> PeerReply[Any]:
        try:
            results = await self._committer.submit(request.commands, request.batch)
        except Unchanged as failure:
            return PeerReply(fault=failure.cause)
        except Problem as problem:
            return PeerReply.of_results([problem] * len(request.commands))
        return PeerReply.of_results(results)

    async def _answer(self, request: Ask) -> PeerReply[Any]:
        try:
            async with asyncio.timeout(ROUND_TRIP_SECONDS):
                await self._storage.reach(request.position)
            answer = await request.query.answer(self._source)
        except TimeoutError:
            return PeerReply(fault=self._storage.behind or CATCHING_UP)
        except Problem as problem:
            return PeerReply(refusal=Refusal.of(problem))
        # If the replica fell behind meanwhile, the answer may come from half-loaded streams.
        return PeerReply(fault=self._storage.behind, answer=answer)


async def _interleaved(
    pending: dict[int, asyncio.Future[list[Result]]], shards: list[int]
) -> list[Result]:
    """The shards' results, in the order of the commands."""
    remaining = {}
    for shard, future in pending.items():
        try:
            remaining[shard] = iter(await future)
        except Problem:  # Other shards may have taken theirs.
            raise unknown_outcome(f"Shard {shard} did not confirm its part.") from None
    return [next(remaining[shard]) for shard in shards]
