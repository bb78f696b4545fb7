"""Reading a request's body, within a limit of size."""

import asyncio
import io
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from starlette.types import Message, Receive

from densio_service.api.budget import Reservation
from densio_service.api.service import Service
from densio_service.errors import Problem
from densio_service.formats import float64
from densio_service.limits import SMALL_BYTES
from densio_service.scheduling import yield_to_loop

Headers = Mapping[bytes, bytes]

GZIP_FRAMING = 16 + zlib.MAX_WBITS

INFLATE_STEP_BYTES = 2**18
"""Inflated before yielding to the event loop, which takes about a millisecond."""

Parsed = TypeVar("Parsed")


def is_float64(headers: Headers) -> bool:
    is_json = headers.get(b"content-type") == b"application/json"  # the usual case, checked first
    return not is_json and media_type(headers) == float64.MEDIA_TYPE


def media_type(headers: Headers) -> str:
    return headers.get(b"content-type", b"").partition(b";")[0].strip().lower().decode("latin-1")


def idempotency_key(headers: Headers) -> str | None:
    key = headers.get(b"idempotency-key")
    return None if key is None else key.decode("latin-1")


async def read_body(
    headers: Headers, receive: Receive, limit: int, reservation: Reservation
) -> bytes:
    """The reservation grows with the body. Release it once the request has been handled."""
    declared = int(headers.get(b"content-length", 0))
    if 0 < declared <= limit and declared <= SMALL_BYTES and b"content-encoding" not in headers:
        chunks = []  # The usual case, which needs no reservation and no inflating.
        while (message := await receive())["type"] == "http.request":
            chunks.append(message["body"])
            if not message["more_body"]:
                return b"".join(chunks)
        raise _disconnected()
    if declared <= limit:
        reservation.check(declared)
    buffer = io.BytesIO()

    def keep(chunk: bytes) -> None:
        size = buffer.tell() + len(chunk)
        reservation.check(size)
        reservation.resize(size)
        buffer.write(chunk)

    await copy_body(headers, receive, limit, keep)
    return buffer.getvalue()


async def parse_body(
    service: Service, parse: Callable[..., Parsed], body: bytes, *arguments: Any
) -> Parsed:
    """`parse(body, *arguments)`, off the event loop if the body is large."""
    if len(body) <= SMALL_BYTES:
        return parse(body, *arguments)
    parsed = await asyncio.to_thread(parse, body, *arguments)
    service.refuse_if_stopping()
    return parsed


async def copy_body(
    headers: Headers, receive: Receive, limit: int, write: Callable[[bytes], object]
) -> None:
    """Pass on the body, inflated if it is gzipped. `limit` holds both before and after that."""
    gzip = _Gzip() if b"content-encoding" in headers and _is_gzipped(headers) else None
    if int(headers.get(b"content-length", 0)) > limit:
        raise too_large(limit)
    size, message = 0, await receive()
    while message["type"] == "http.request":
        size += len(message["body"])
        if size > limit:
            raise too_large(limit)
        if gzip is None:
            write(message["body"])
        else:
            await gzip.copy(message, limit, write)
        if not message["more_body"]:
            return
        message = await receive()
    raise _disconnected()


async def peek(headers: Headers, receive: Receive, size: int) -> tuple[bytes, Receive]:
    """The body's first bytes, and a `receive` that starts again from the beginning."""
    seen = [await receive()]
    start = seen[0].get("body", b"")
    while len(start) < size and seen[-1].get("more_body"):
        seen.append(await receive())
        start += seen[-1].get("body", b"")

    async def replay() -> Message:
        return seen.pop(0) if seen else await receive()

    if _is_gzipped(headers):
        start = next(_Gzip().inflate(start), b"")
    return start[:size], replay


def too_large(limit: int) -> Problem:
    return Problem(413, f"This body may have at most {limit:,} bytes. Send less at a time.")


def _disconnected() -> Problem:
    return Problem(408, "The connection ended before the body did.")


def _is_gzipped(headers: Headers) -> bool:
    coding = headers.get(b"content-encoding", b"").lower()
    if coding not in (b"", b"identity", b"gzip", b"x-gzip"):
        raise Problem(415, "The only Content-Encoding taken is gzip. Use that, or none.")
    return coding.endswith(b"gzip")


class _Gzip:
    """Inflates a body step by step, so that a small one cannot fill the memory."""

    def __init__(self) -> None:
        self._member = zlib.decompressobj(GZIP_FRAMING)
        self._size = 0

    async def copy(self, message: Message, limit: int, write: Callable[[bytes], object]) -> None:
        for step, chunk in enumerate(self.inflate(message["body"])):
            self._size += len(chunk)
            if self._size > limit:
                raise too_large(limit)
            write(chunk)
            if step:
                await yield_to_loop()
        if not (message["more_body"] or self._member.eof):
            raise Problem(400, "The gzipped body is cut short. Send it again.")

    def inflate(self, data: bytes) -> Iterator[bytes]:
        while data:
            if self._member.eof:  # Gzip files may be joined end to end.
                self._member = zlib.decompressobj(GZIP_FRAMING)
            try:
                yield self._member.decompress(data, INFLATE_STEP_BYTES)
            except zlib.error:
                raise Problem(400, "Content-Encoding says gzip, but the body is not.") from None
            data = self._member.unused_data or self._member.unconsumed_tail
