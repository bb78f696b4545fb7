"""Lets any replica take any request, by passing commands and questions to their stream's shard."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import cast

from densio_service.cluster.nats.retries import (
    SECONDS_TO_RETRY,
    UNDELIVERED,
    UnconfirmedError,
    retry,
)
from densio_service.cluster.routing.lanes import Lane
from densio_service.cluster.routing.peers import Peers
from densio_service.cluster.routing.requests import (
    Ask,
    Deliver,
    Refusal,
    Reply,
    decode_reply,
    decode_request,
    encode,
)
from densio_service.cluster.storage.store import CATCHING_UP, ROUND_TRIP_SECONDS, NatsStorage
from densio_service.core.commands import AnyCommand, Ticket, Write
from densio_service.core.outcomes import Result
from densio_service.core.shards import shard_of
from densio_service.errors import Problem, Unchanged, unknown_outcome
from densio_service.runtime.committer import Engine
from densio_service.runtime.queries import (
    AboutStream,
    AboutStreams,
    AnyQuestion,
    CountReadings,
    Question,
)
from densio_service.runtime.streams import LocalStreams


class RoutedStreams(LocalStreams):
    """All streams of the cluster: those of this shard, and the others through `peers`."""

    def __init__(self, engine: Engine, storage: NatsStorage, peers: Peers) -> None:
        super().__init__(engine)
        self._storage, self._peers, self._shard = storage, peers, engine.state.shard
        self._lanes = [Lane(partial(self._deliver, shard)) for shard in range(self._shard.of)]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        def is_well() -> bool:
            return not (self.engine.fault or self._storage.behind)

        async with super().running(), self._peers.serving(self._serve_peer, is_well):
            try:
                yield
            finally:
                await asyncio.gather(*(lane.drain() for lane in self._lanes))

    def submit(self, commands: Sequence[AnyCommand]) -> Awaitable[list[Result]]:
        shards = [shard_of(command.stream, self._shard.of) for command in commands]
        if len(set(shards)) == 1:
            return self._lanes[shards[0]].submit(commands)
        shares = defaultdict(list)
        for shard, command in zip(shards, commands, strict=True):
            shares[shard].append(command)
        pending = {shard: self._lanes[shard].submit(share) for shard, share in shares.items()}
        return asyncio.ensure_future(_interleaved(pending, shards))

    async def until_learned(self, name: str) -> None:
        if self._shard.holds(name):
            await super().until_learned(name)
            return
        with suppress(Problem):  # The write stands, whatever has happened to its shard since.
            await self._ask(shard_of(name, self._shard.of), CountReadings([name]))

    async def catch_up(self) -> None:
        """A read sits out a new outage, but gets only one try in an outage that is known."""
        await self._log_empty_entry(0 if self.engine.fault else SECONDS_TO_RETRY)

    async def require_health(self) -> None:
        await super().require_health()
        await self._log_empty_entry(seconds=0)

    async def _log_empty_entry(self, seconds: float) -> None:
        """Once it is back from the log, every entry that was acknowledged before is applied."""
        try:
            await retry(lambda: self.engine.submit([]), seconds, on=(Unchanged,))
        except Unchanged as failure:
            raise Problem(503, failure.cause) from None

    async def ask(self, question: AboutStream) -> bytes:
        return await self._ask(shard_of(question.stream, self._shard.of), question)

    async def read_all(self, question: Question) -> list[bytes]:
        await self.catch_up()
        shards = set(range(self._shard.of))
        if isinstance(question, AboutStreams):
            shards = {shard_of(name, self._shard.of) for name in question.streams}
        return await asyncio.gather(*(self._ask(shard, question) for shard in shards))

    async def _ask(self, shard: int, question: Question) -> bytes:
        request = Ask(self._storage.position, cast(AnyQuestion, question))
        attempt = partial(self._call, shard, request)
        try:
            reply = await retry(attempt, SECONDS_TO_RETRY, on=(UnconfirmedError,))
        except UNDELIVERED as error:
            raise Problem(503, str(error)) from None
        if isinstance(reply.answer, Refusal):
            raise reply.answer.problem()
        return reply.answer

    async def _deliver(
        self, shard: int, ticket: Ticket, commands: list[AnyCommand]
    ) -> list[Result]:
        return (await self._call(shard, Deliver(ticket, commands))).to_results()

    async def _call(self, shard: int, request: Deliver | Ask) -> Reply:
        """One try, here or at a peer. Raises one of UNDELIVERED."""
        if shard == self._shard.number:
            reply = await self._serve(request)
        else:
            try:
                reply = decode_reply(await self._peers.call(shard, encode(request)))
            except UNDELIVERED as error:  # If NATS fails us too, that is the likelier cause.
                raise type(error)(self.engine.fault or str(error)) from None
        if reply.fault:
            self._peers.forget_address(shard)
            raise UnconfirmedError(reply.fault)
        return reply

    async def _serve_peer(self, message: bytes) -> bytes:
        """A batch's scores are filled in as it is learned, so their reply must wait for that."""
        reply = await self._serve(request := decode_request(message))
        for command in request.commands if isinstance(request, Deliver) else ():
            if type(command) is Write and command.scores:
                await super().until_learned(command.stream)
        return encode(reply)

    def _serve(self, request: Deliver | Ask) -> Awaitable[Reply]:
        return self._commit(request) if isinstance(request, Deliver) else self._answer(request)

    async def _commit(self, request: Deliver) -> Reply:
        try:
            results = await self.engine.submit(request.commands, request.ticket)
        except Unchanged as failure:
            return Reply(fault=failure.cause)
        except Problem as problem:
            return Reply.of_results([problem] * len(request.commands))
        return Reply.of_results(results)

    async def _answer(self, request: Ask) -> Reply:
        try:
            async with asyncio.timeout(ROUND_TRIP_SECONDS):
                await self._storage.reach(request.position)
            answer = await request.question.answer(self)
        except TimeoutError:
            return Reply(fault=self._storage.behind or CATCHING_UP)
        except Problem as problem:
            return Reply(answer=Refusal.of(problem))
        # If the replica fell behind meanwhile, the answer may come from half-loaded streams.
        return Reply(fault=self._storage.behind, answer=answer)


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
