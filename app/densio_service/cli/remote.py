"""Reaching the server, for the commands that need one."""

import logging
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from densio_service.cli.failures import CommandError, Exit, with_flags
from densio_service.cli.terminal import notify
from densio_service.client import Client, DensioError
from densio_service.client.calls import logger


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
