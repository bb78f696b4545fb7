"""Lets any replica take any request, by passing commands and questions to their stream's shard."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import msgspec
from pydantic import BaseModel

from densio_service.cluster.broker import UNAVAILABLE
from densio_service.cluster.lanes import UNDELIVERED, Lane, NotSentError, UnconfirmedError
from densio_service.cluster.peers import NoReplicaError, Peers
from densio_service.cluster.retries import SECONDS_TO_INSIST, insist
from densio_service.cluster.storage import CATCHING_UP, SECONDS_TO_RETURN, NatsStorage
from densio_service.errors import Problem, Unchanged, unknown_outcome
from densio_service.laws import Where
from densio_service.streams.engine import Engine
from densio_service.streams.local import LocalStreams
from densio_service.streams.outcomes import Changed, Receipt, Result
from densio_service.streams.questions import AboutStream, AnyQuestion, Question
from densio_service.streams.records import AnyCommand, Ticket, Write, floats_from_bytes
from densio_service.streams.shards import shard_of
from densio_service.streams.views import Ahead


class Deliver(msgspec.Struct, tag=True, array_like=True):
    ticket: Ticket
    commands: list[AnyCommand]


class Ask(msgspec.Struct, tag=True, array_like=True):
    position: int
    """In the log: the answer must reflect all up to here."""
    question: AnyQuestion


class Refusal(msgspec.Struct, tag=True, array_like=True):
    status: int
    detail: str
    extra: dict[str, Any]

    @classmethod
    def of(cls, problem: Problem) -> "Refusal":
        return cls(problem.status, problem.detail, problem.extra)

    def problem(self) -> Problem:
        return Problem(self.status, self.detail, **self.extra)


class Reply(msgspec.Struct, array_like=True):
    fault: str | None = None
    """Why another try, or another replica, is needed."""
    results: list[int | Receipt | Changed | Refusal] = []
    answer: bytes | Refusal = b""


def _plain(thing: Any) -> object:
    if isinstance(thing, Problem):
        return Refusal.of(thing)
    return thing.model_dump() if isinstance(thing, BaseModel) else thing.data


def _rich(kind: Any, plain: Any) -> object:
    if isinstance(plain, dict):
        return (Ahead if kind is Where else kind).model_validate(plain)
    return floats_from_bytes(kind, plain)


encode = msgspec.msgpack.Encoder(enc_hook=_plain).encode
decode_request = msgspec.msgpack.Decoder(Deliver | Ask, dec_hook=_rich).decode
decode_reply = msgspec.msgpack.Decoder(Reply, dec_hook=_rich).decode


class RoutedStreams(LocalStreams):
    def __init__(self, engine: Engine, storage: NatsStorage, peers: Peers) -> None:
        super().__init__(engine)
        self._storage, self._peers, self._shard = storage, peers, engine.state.shard
        self._lanes = [Lane(partial(self._deliver, shard)) for shard in range(self._shard.of)]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        def is_well() -> bool:
            return not (self.engine.fault or self._storage.behind)

        async with super().running(), self._peers.serving(self._answer, is_well):
            try:
                yield
            finally:
                await asyncio.gather(*(lane.sending for lane in self._lanes if lane.sending))

    def submit(self, commands: Sequence[AnyCommand]) -> Awaitable[list[Result]]:
        shards = [shard_of(command.stream, self._shard.of) for command in commands]
        if len(set(shards)) == 1:
            return self._lanes[shards[0]].submit(commands)
        shares = defaultdict(list)
        for shard, command in zip(shards, commands, strict=True):
            shares[shard].append(command)
        pending = {shard: self._lanes[shard].submit(share) for shard, share in shares.items()}
        return asyncio.ensure_future(_interleaved(pending, shards))

    async def catch_up(self) -> None:
        """A read sits out a new outage, but gets only one try in an outage that is known."""
        await self._log_empty_entry(0 if self.engine.fault else SECONDS_TO_INSIST)

    async def require_health(self) -> None:
        await super().require_health()
        await self._log_empty_entry(seconds=0)

    async def _log_empty_entry(self, seconds: float) -> None:
        """Once it is back from the log, every entry that was acknowledged before is applied."""
        try:
            await insist(lambda: self.engine.submit([]), seconds, despite=(Unchanged,))
        except Unchanged as failure:
            raise Problem(503, failure.cause) from None

    async def ask(self, question: AboutStream) -> bytes:
        return await self._ask(shard_of(question.stream, self._shard.of), question)

    async def read_all(self, question: Question) -> list[bytes]:
        await self.catch_up()
        return await asyncio.gather(
            *(self._ask(shard, question) for shard in range(self._shard.of))
        )

    async def _ask(self, shard: int, question: Any) -> bytes:
        attempt = partial(self._call, shard, Ask(self._storage.position, question))
        try:
            answer = (await insist(attempt, SECONDS_TO_INSIST, despite=(UnconfirmedError,))).answer
        except UNDELIVERED as error:
            raise Problem(503, str(error)) from None
        if isinstance(answer, Refusal):
            raise answer.problem()
        return answer

    async def _deliver(
        self, shard: int, ticket: Ticket, commands: list[AnyCommand]
    ) -> list[Result]:
        results = (await self._call(shard, Deliver(ticket, commands))).results
        return [result.problem() if type(result) is Refusal else result for result in results]  # type: ignore[misc]

    async def _call(self, shard: int, request: Deliver | Ask) -> Reply:
        """One try, here or at a peer."""
        nobody = f"No replica of shard {shard}/{self._shard.of} answers."
        try:
            if shard == self._shard.number:
                reply = await self._serve(request)
            else:
                reply = decode_reply(await self._peers.call(shard, encode(request)))
        except UNAVAILABLE as error:
            failure = NotSentError if isinstance(error, NoReplicaError) else UnconfirmedError
            raise failure(self.engine.fault or nobody) from None
        if reply.fault:
            self._peers.distrust(shard)
            raise UnconfirmedError(reply.fault)
        return reply

    async def _answer(self, request: bytes) -> bytes:
        return encode(await self._serve(decode_request(request)))

    async def _serve(self, request: Deliver | Ask) -> Reply:
        if isinstance(request, Deliver):
            try:
                results = await self.engine.submit(request.commands, request.ticket)
            except Unchanged as failure:
                return Reply(failure.cause)
            except Problem as problem:
                results = [problem] * len(request.commands)
            for command in request.commands:
                if type(command) is Write and command.scores:  # They come as it is learned.
                    with suppress(Problem):
                        await self.held.settled(command.stream)
            return Reply(results=results)  # type: ignore[arg-type]
        try:
            async with asyncio.timeout(SECONDS_TO_RETURN):
                await self._storage.reach(request.position)
            answer = await request.question.answer(self)
        except TimeoutError:
            return Reply(self._storage.behind or CATCHING_UP)
        except Problem as problem:
            return Reply(answer=Refusal.of(problem))
        return Reply(self._storage.behind, answer=answer)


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
