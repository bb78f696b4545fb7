"""Reaching the server, for the commands that need one."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, TypeVar

from cyclopts import Parameter

from densio_service.cli.failures import CommandError, Exit, with_flags
from densio_service.cli.terminal import notify, progress_bar
from densio_service.client import Client, DensioError, Job, Summary
from densio_service.client.calls import logger

Item = TypeVar("Item")
Answer = TypeVar("Answer")

REQUESTS_AT_ONCE = 8
BYTES_AT_ONCE = 2**25


@Parameter(name="*", group="The server")
@dataclass(frozen=True)
class Server:
    url: str | None = None
    """By default DENSIO_URL, or else where `densio serve` listens."""
    token: str | None = field(default=None, repr=False)
    """By default DENSIO_TOKEN, which other users of the machine cannot see."""


DEFAULT_SERVER = Server()


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notify(record.getMessage())


@contextmanager
def connected(server: Server) -> Iterator[Client]:
    """A client that waits out a restart, but only of a server that was there to begin with."""
    logger.addHandler(notices := _Notices())
    try:
        with Client(server.url, server.token, retry_seconds=0) as probe:
            probe.streams(limit=1)
        with Client(server.url, server.token) as client:
            yield client
    except DensioError as error:
        raise _failure(error) from None
    finally:
        logger.removeHandler(notices)


def await_job(client: Client, job: Job, title: str) -> Any:
    """The library's object for a job's result. Ctrl-C cancels the job."""
    try:
        with progress_bar(title) as progress:
            return client.result(job.id, progress=progress)
    except KeyboardInterrupt:
        client.cancel_job(job.id)
        raise


def find_stream(client: Client, name: str) -> Summary | None:
    try:
        return client.summary(name)
    except DensioError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        return None


def map_concurrently(
    request: Callable[[Item], Answer], items: Iterable[Item], size: Callable[[Item], int]
) -> Iterator[Answer]:
    """Like `map`, with a few requests under way at once: fewer, as their `size` in bytes grows."""
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        pending = deque[tuple[Future[Answer], int]]()
        for item in items:
            pending.append((threads.submit(request, item), size(item)))
            while len(pending) == REQUESTS_AT_ONCE or sum(n for _, n in pending) > BYTES_AT_ONCE:
                yield pending.popleft()[0].result()
        yield from (future.result() for future, _ in pending)


def _failure(error: DensioError) -> CommandError:
    if error.status is None:
        remedy = "Start one with `densio serve`, or give --url."
        return CommandError(f"{error} {remedy}", Exit.NO_SERVER)
    if not error.problem or error.status >= 500 or error.status == HTTPStatus.TOO_MANY_REQUESTS:
        return CommandError(error.detail, Exit.NO_SERVER)
    if error.status == HTTPStatus.UNAUTHORIZED:
        return CommandError("The server needs a valid token. Set DENSIO_TOKEN.", Exit.NO_ACCESS)
    if error.status == HTTPStatus.FORBIDDEN:
        return CommandError(error.detail, Exit.NO_ACCESS)
    return CommandError(with_flags(error.detail))
