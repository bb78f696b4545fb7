"""Uploads on disk, within the space that they share from their first byte to their reply."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path

from starlette.types import Receive

from densio_service.api.bodies import Headers, copy_body
from densio_service.api.budget import Reservation
from densio_service.api.service import Service
from densio_service.errors import Problem
from densio_service.formats.tables import Disk


class _DiskReservation:
    """One upload's part of the shared space. The threads that read tables reserve more of it."""

    _lock = threading.Lock()

    def __init__(self, service: Service) -> None:
        self._service = service
        self._reservation = Reservation(service.disk_budget)
        self._size = 0

    def check(self, size: int) -> None:
        self._reservation.check(size)

    def grow(self, more: int) -> None:
        self._service.refuse_if_stopping()  # This ends the reading of a long table, too.
        with self._lock:
            self._size += more
            self.check(self._size)
            self._reservation.resize(self._size)

    def close(self) -> None:
        with self._lock:
            self._reservation.resize(0)


@asynccontextmanager
async def spooled(
    service: Service, headers: Headers, receive: Receive
) -> AsyncIterator[tuple[Path, Disk]]:
    """The body as a file, and room for what is made of it. Both last until the block ends."""
    space, limit = _DiskReservation(service), service.settings.max_upload_bytes
    if (declared := int(headers.get(b"content-length", 0))) <= limit:
        space.check(declared)

    def keep(chunk: bytes) -> None:
        space.grow(len(chunk))
        file.write(chunk)

    with closing(space), _disk_errors_as_503():
        folder = service.jobs.scratch()
        try:
            path = Path(folder.name, "upload")
            with path.open("wb") as file:  # noqa: ASYNC230 (small writes, to the page cache)
                await copy_body(headers, receive, limit, keep)
            yield path, Disk(path.parent, space.grow, limit)
        finally:
            await asyncio.to_thread(folder.cleanup)  # Removing a large file takes a while.


@contextmanager
def _disk_errors_as_503() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Problem(503, f"The server cannot store the upload: {error.strerror}.") from None
