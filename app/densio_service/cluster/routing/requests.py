"""What replicas ask of each other, and how it is encoded."""

from typing import Any, cast

import msgspec
from pydantic import BaseModel

from densio_service.core.commands import AnyCommand, Ticket, floats_from_bytes
from densio_service.core.outcomes import Changed, Receipt, Result
from densio_service.distributions import GridOptions
from densio_service.errors import Problem
from densio_service.runtime.queries import AnyQuestion
from densio_service.runtime.views import ForecastOptions


class Deliver(msgspec.Struct, tag=True, array_like=True):
    """Commit these commands, unless their ticket has been seen before."""

    ticket: Ticket
    commands: list[AnyCommand]


class Ask(msgspec.Struct, tag=True, array_like=True):
    """Answer this question, once the log has been applied up to this position."""

    position: int
    question: AnyQuestion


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


class Reply(msgspec.Struct, array_like=True):
    """The `results` of a `Deliver` or the `answer` to an `Ask`, unless it has a `fault`."""

    fault: str | None = None
    """Why another try, or another replica, is needed."""
    results: list[int | Receipt | Changed | Refusal] = []
    answer: bytes | Refusal = b""

    @classmethod
    def of_results(cls, results: list[Result]) -> "Reply":
        """A Problem among them becomes a Refusal only if the reply is encoded."""
        return cls(results=cast(Any, results))

    def to_results(self) -> list[Result]:
        results = [r.problem() if type(r) is Refusal else r for r in self.results]
        return cast(list[Result], results)


def _to_plain(thing: Any) -> object:
    """What msgspec does not know: a Problem, a question's options, and an array of floats."""
    if isinstance(thing, Problem):
        return Refusal.of(thing)
    return thing.model_dump() if isinstance(thing, BaseModel) else thing.data


def _from_plain(kind: Any, plain: Any) -> object:
    if isinstance(plain, dict):  # A grid may come with a forecast's steps.
        return (ForecastOptions if kind is GridOptions else kind).model_validate(plain)
    return floats_from_bytes(kind, plain)


encode = msgspec.msgpack.Encoder(enc_hook=_to_plain).encode
decode_request = msgspec.msgpack.Decoder(Deliver | Ask, dec_hook=_from_plain).decode
decode_reply = msgspec.msgpack.Decoder(Reply, dec_hook=_from_plain).decode
