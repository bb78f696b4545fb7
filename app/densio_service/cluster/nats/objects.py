"""Named blobs of any size in one JetStream stream.

nats-py's object store gives up a whole upload at the first lost acknowledgement, downloads from
any follower with no time limit, and keeps a tombstone for ever. Here each chunk has a subject of
its own, so any request can be repeated, and every read goes to the leader:

    NAME.begun              written first, so that `names` finds an abandoned upload too
    NAME.VERSION.0, .1, …   the chunks
    NAME.whole              written last: the version, the number of chunks and their checksum

A small object, as most of a history's are, is only NAME.whole, with its data after a line break.
"""

import asyncio
import io
import math
import secrets
import zlib
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
from nats.js import JetStreamContext
from nats.js.errors import NotFoundError

from densio_service.cluster.nats.retries import retry

CHUNK_BYTES = 2**18
CHUNKS_IN_FLIGHT = 8


class MissingObjectError(LookupError):
    """It was never stored whole, or has been deleted or replaced."""


class Contents(msgspec.Struct):
    """What NAME.whole holds."""

    version: str
    chunks: int = 0
    crc: int = 0


class Objects:
    """A store of objects, whose names are made of letters, digits, - and _.

    A transfer rides out a failover. It raises one of UNAVAILABLE once it has made no progress for
    FAILOVER_SECONDS.
    """

    def __init__(self, js: JetStreamContext, stream: str, subject: str) -> None:
        self._js, self.stream, self._subject = js, stream, subject

    async def put(self, name: str, data: bytes) -> None:
        """If the name was in use, what it had may take up room until `delete`."""
        if len(data) > CHUNK_BYTES:
            await self._upload(name, io.BytesIO(data))
        else:
            contents = msgspec.json.encode(Contents("inline", crc=zlib.crc32(data)))
            await self._write(f"{name}.whole", contents + b"\n" + data)

    async def put_file(self, name: str, path: Path) -> None:
        with path.open("rb") as file:
            await self._upload(name, file)

    async def get(self, name: str) -> bytes:
        return b"".join([chunk async for chunk in self.chunks(name)])

    async def get_file(self, name: str, path: Path) -> None:
        with path.open("wb") as file:
            async for chunk in self.chunks(name):
                await asyncio.to_thread(file.write, chunk)

    async def chunks(self, name: str) -> AsyncIterator[bytes]:
        contents, inline = await self._contents(name)
        if inline:
            yield inline
        crc = zlib.crc32(inline)
        for first in range(0, contents.chunks, CHUNKS_IN_FLIGHT):
            batch = range(first, min(first + CHUNKS_IN_FLIGHT, contents.chunks))
            reads = (self._read(f"{name}.{contents.version}.{index}") for index in batch)
            for chunk in await asyncio.gather(*reads):
                crc = zlib.crc32(chunk, crc)
                yield chunk
        if crc != contents.crc:
            raise ValueError(f"The object {name} in the NATS stream {self.stream} is damaged.")

    async def delete(self, name: str) -> None:
        """Remove every trace of it, if there is any."""
        await retry(lambda: self._js.purge_stream(self.stream, subject=self._at(f"{name}.>")))

    async def names(self) -> list[str]:
        """The names of whole objects, and of uploads that are under way or were abandoned."""
        info = await retry(lambda: self._js.stream_info(self.stream, self._at("*.*")))
        return list({subject.split(".")[-2] for subject in info.state.subjects or {}})

    async def capacity(self) -> float:
        """The most bytes that its stream takes."""
        info = await retry(lambda: self._js.stream_info(self.stream))
        return most if (most := info.config.max_bytes or -1) > 0 else math.inf

    async def _upload(self, name: str, file: BinaryIO) -> None:
        contents, replaced = Contents(secrets.token_hex(6)), None
        with suppress(MissingObjectError):
            replaced, _ = await self._contents(name)
        await self._write(f"{name}.begun", b"")
        while batch := await asyncio.to_thread(file.read, CHUNK_BYTES * CHUNKS_IN_FLIGHT):
            writes = []
            for start in range(0, len(batch), CHUNK_BYTES):
                key = f"{name}.{contents.version}.{contents.chunks}"
                writes.append(self._write(key, batch[start : start + CHUNK_BYTES]))
                contents.chunks += 1
            contents.crc = zlib.crc32(batch, contents.crc)
            # All must end before a failure is raised, or one could land after a `delete`.
            for failure in filter(None, await asyncio.gather(*writes, return_exceptions=True)):
                raise failure
        # Written again, so that `names` finds the later chunks even if a `delete` came between.
        await self._write(f"{name}.begun", b"")
        await self._write(f"{name}.whole", msgspec.json.encode(contents))
        if replaced:
            await self.delete(f"{name}.{replaced.version}")

    async def _contents(self, name: str) -> tuple[Contents, bytes]:
        contents, _, inline = (await self._read(f"{name}.whole")).partition(b"\n")
        return msgspec.json.decode(contents, type=Contents), inline

    async def _write(self, key: str, data: bytes) -> None:
        await retry(lambda: self._js.publish(self._at(key), data))

    async def _read(self, key: str) -> bytes:
        async def read() -> bytes:
            try:
                return (await self._js.get_last_msg(self.stream, self._at(key))).data or b""
            except NotFoundError:
                raise MissingObjectError(f"the object {key}") from None

        return await retry(read)

    def _at(self, key: str) -> str:
        return f"{self._subject}.{key}"
