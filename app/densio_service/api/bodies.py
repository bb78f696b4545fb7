"""Reading a request's body, within a limit of size and of patience."""

import asyncio
from collections.abc import Callable, Mapping

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from densio_service import limits
from densio_service.errors import Problem
from densio_service.formats import float64

Headers = Mapping[bytes, bytes]


def is_float64(headers: Headers) -> bool:
    return headers.get(b"content-type", b"").lower().startswith(float64.MEDIA_TYPE.encode())


async def read_body(headers: Headers, receive: Receive, limit: int) -> bytes:
    chunks: list[bytes] = []
    await copy_body(headers, receive, limit, chunks.append)
    return b"".join(chunks)


async def copy_body(
    headers: Headers, receive: Receive, limit: int, write: Callable[[bytes], object]
) -> None:
    if headers.get(b"content-encoding", b"identity") != b"identity":
        raise Problem(415, "Compressed bodies are not taken. Send it without Content-Encoding.")
    if int(headers.get(b"content-length", 0)) > limit:
        raise too_large(limit)
    size, message = 0, await receive()
    while message["type"] == "http.request":
        size += len(message["body"])
        if size > limit:
            raise too_large(limit)
        write(message["body"])
        if not message["more_body"]:
            return
        message = await _soon(receive)
    raise ClientDisconnect


def too_large(limit: int) -> Problem:
    return Problem(413, f"This body may have at most {limit:,} bytes. Send less at a time.")


async def _soon(receive: Receive) -> Message:
    try:
        async with asyncio.timeout(limits.SECONDS_STALLED):
            return await receive()
    except TimeoutError:
        raise Problem(408, f"The body paused for {limits.SECONDS_STALLED} seconds.") from None
