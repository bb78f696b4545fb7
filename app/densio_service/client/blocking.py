"""The client whose methods block."""

import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any, Self

import httpx

from densio_service.client.base import BaseClient, Done, StepResult, advance
from densio_service.client.calls import Call, File, Steps, T
from densio_service.client.subscriptions import DISCONNECTIONS, Subscription

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection


class Client(BaseClient):
    """A connection to a Densio server. Threads may share one."""

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> None:
        self._http = httpx.Client(**self._api.http_options())

    @staticmethod
    def _as_method(operation: Callable[..., Steps[T]]) -> Callable[..., T]:
        @wraps(operation)
        def method(self: Client, /, *args: Any, **kwargs: Any) -> T:
            steps, last = operation(self._api, *args, **kwargs), None
            while not isinstance(step := advance(steps, last), Done):
                last = self._perform(step)
            return step.result

        return method

    def _perform(self, step: Call | float) -> StepResult:
        if not isinstance(step, Call):
            time.sleep(step)
            return None
        content = step.body.chunks() if isinstance(step.body, File) else step.body
        try:
            return self._http.request(content=content, **self._api.request_options(step))
        except httpx.RequestError as error:
            return error

    @staticmethod
    def _follow(subscription: Subscription[T]) -> Generator[T, None, None]:
        while True:
            try:
                with _connection(subscription.connect_options()) as socket:
                    while True:
                        for request in subscription.requests_due():
                            socket.send(request)
                        yield from subscription.read(socket.recv())
            except DISCONNECTIONS as error:
                time.sleep(subscription.pause_after(error))


@contextmanager
def _connection(options: dict[str, Any]) -> Iterator["ClientConnection"]:
    from websockets.sync.client import connect  # Slow to load, and most programs never subscribe.

    with ExitStack() as closer:
        try:
            yield closer.enter_context(connect(**options))
        finally:
            if sys.is_finalizing():  # Closing would wait for a thread that Python has stopped.
                closer.pop_all()
