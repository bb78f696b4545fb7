"""Reaching the server, for the commands that need one."""

import logging
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from http import HTTPStatus
from typing import TypeVar

from densio_service.cli.failures import CommandError, Exit, with_flags
from densio_service.cli.terminal import notify
from densio_service.client import Client, DensioError
from densio_service.client.calls import logger

Item = TypeVar("Item")
Answer = TypeVar("Answer")

REQUESTS_AT_ONCE = 8


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notify(record.getMessage())


@contextmanager
def connected(options: Namespace) -> Iterator[Client]:
    """A client that waits out a restart, but only of a server that was there to begin with."""
    logger.addHandler(notices := _Notices())
    try:
        with Client(options.url, options.token, retry_seconds=0) as impatient:
            impatient.streams(limit=1)
        with Client(options.url, options.token) as client:
            yield client
    except DensioError as error:
        raise _failure(error) from None
    finally:
        logger.removeHandler(notices)


def overlapped(ask: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
    """Like `map`, with a few requests under way at once, and no more than those in memory."""
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        under_way = deque[Future[Answer]]()
        for item in items:
            under_way.append(threads.submit(ask, item))
            if len(under_way) == REQUESTS_AT_ONCE:
                yield under_way.popleft().result()
        yield from (future.result() for future in under_way)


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
