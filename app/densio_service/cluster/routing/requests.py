"""What replicas ask of each other, and how it is encoded."""

import functools
from typing import Any, Generic, cast, get_type_hints

import msgspec
from pydantic import BaseModel

from densio_service.core.codec import decode_floats, encode_floats
from densio_service.core.commands import AnyCommand, BatchId
from densio_service.core.outcomes import Changed, Receipt, Result
from densio_service.errors import Problem
from densio_service.runtime import past, queries
from densio_service.runtime.assets import queries as assets
from densio_service.runtime.assets.members import ReadMembers
from densio_service.runtime.queries import Answer

AnyQuery = (
    queries.Show
    | queries.Summarise
    | queries.Flush
    | queries.Select
    | queries.ListNames
    | queries.CountReadings
    | queries.RequireRoom
    | queries.PublishEvents
    | past.ReadHistory
    | past.ReadPage
    | past.ReadChart
    | past.ReadPdf
    | past.CountWithin
    | past.ReadEvents
    | past.Export
    | past.HistorySizes
    | ReadMembers
    | assets.Feed
    | assets.ListAssets
    | assets.ShowAsset
    | assets.Expect
    | assets.ReadAssetEvents
    | assets.ExportAsset
    | assets.ReadRecentRows
)


class Deliver(msgspec.Struct, tag=True, array_like=True):
    """Commit these commands, unless their batch has been seen before."""

    batch: BatchId
    commands: list[AnyCommand]


class Ask(msgspec.Struct, tag=True, array_like=True):
    """Answer this query, once the log has been applied up to this position."""

    position: int
    query: AnyQuery


class Refusal(msgspec.Struct, tag=True, array_like=True):
    """A `Problem`, as data."""

    status: int
    detail: str
    extra: dict[str, Any]

    @classmethod
    def of(cls, problem: Problem) -> "Refusal":
        return cls(problem.status, problem.detail, problem.extra)

    def problem(self) -> Problem:
        return Problem(self.status, self.detail, **self.extra)


class PeerReply(msgspec.Struct, Generic[Answer], array_like=True):
    """The `results` of a `Deliver`, or the `answer` or `refusal` of an `Ask`, or a `fault`."""

    fault: str | None = None
    """Why another try, or another replica, is needed."""
    results: list[int | Receipt | Changed | Refusal] = []
    answer: Answer | None = None
    refusal: Refusal | None = None

    @classmethod
    def of_results(cls, results: list[Result]) -> "PeerReply[Any]":
        """A Problem among them becomes a Refusal only if the reply is encoded."""
        return cls(results=cast(Any, results))

    def to_results(self) -> list[Result]:
        results = [r.problem() if type(r) is Refusal else r for r in self.results]
        return cast(list[Result], results)


def _to_plain(thing: Any) -> object:
    """What msgspec does not know: a Problem, a query's options, and an array of floats."""
    if isinstance(thing, Problem):
        return Refusal.of(thing)
    return thing.model_dump() if isinstance(thing, BaseModel) else encode_floats(thing)


def _from_plain(kind: Any, plain: Any) -> object:
    return kind.model_validate(plain) if isinstance(plain, dict) else decode_floats(kind, plain)


encode = msgspec.msgpack.Encoder(enc_hook=_to_plain).encode
decode_request = msgspec.msgpack.Decoder(Deliver | Ask, dec_hook=_from_plain).decode


def decode_reply(request: Deliver | Ask, message: bytes) -> PeerReply[Any]:
    return _reply_decoder(type(request.query) if isinstance(request, Ask) else None).decode(message)


@functools.cache
def _reply_decoder(query: Any) -> msgspec.msgpack.Decoder[PeerReply[Any]]:
    answer = get_type_hints(query.answer)["return"] if query else None
    return msgspec.msgpack.Decoder(PeerReply[answer], dec_hook=_from_plain)  # type: ignore[valid-type]
