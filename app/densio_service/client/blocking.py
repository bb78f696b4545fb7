"""The client whose methods block."""

import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, Self

import httpx

from densio_service.client import events as _events
from densio_service.client import feeds
from densio_service.client import jobs as _jobs
from densio_service.client import streams as _streams
from densio_service.client import writes as _writes
from densio_service.client.base import Arguments, BaseClient, Done, Outcome, advance
from densio_service.client.calls import Api, Call, File, Result, Steps

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection


def _method(
    operation: Callable[Concatenate[Api, Arguments], Steps[Result]],
) -> Callable[Concatenate["Client", Arguments], Result]:
    @wraps(operation)
    def method(self: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self._run(operation(self._api, *args, **kwargs))

    return method


def _iterator(
    open_feed: Callable[Concatenate[Api, Arguments], feeds.Feed[Result]],
) -> Callable[Concatenate["Client", Arguments], Generator[Result, None, None]]:
    @wraps(open_feed)
    def method(
        self: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Generator[Result, None, None]:
        return _follow(open_feed(self._api, *args, **kwargs))

    return method


def _follow(feed: feeds.Feed[Result]) -> Generator[Result, None, None]:
    while True:
        try:
            with _connection(feed.connect_options()) as socket:
                while True:
                    for request in feed.due():
                        socket.send(request)
                    yield from feed.read(socket.recv())
        except feeds.DISCONNECTIONS as error:
            time.sleep(feed.pause_after(error))


@contextmanager
def _connection(options: dict[str, Any]) -> Iterator["ClientConnection"]:
    from websockets.sync.client import connect  # Slow to load, and most programs never subscribe.

    with ExitStack() as closer:
        try:
            yield closer.enter_context(connect(**options))
        finally:
            if sys.is_finalizing():  # Closing would wait for a thread that Python has stopped.
                closer.pop_all()


class Client(BaseClient):
    """A connection to a Densio server. Threads may share one."""

    write = _method(_writes.write)
    write_many = _method(_writes.write_many)
    upload = _method(_writes.upload)

    pdf = _method(_streams.pdf)
    forecast = _method(_streams.forecast)
    evaluate = _method(_streams.evaluate)
    chain = _method(_streams.chain)
    recent = _method(_streams.recent)
    summary = _method(_streams.summary)
    declare = _method(_streams.declare)
    reset = _method(_streams.reset)
    delete = _method(_streams.delete)
    export_stream = _method(_streams.export_stream)
    import_stream = _method(_streams.import_stream)
    get = _method(_streams.get)
    streams = _method(_streams.streams)

    events = _method(_events.events)
    fleet_events = _method(_events.fleet_events)

    fit = _method(_jobs.fit)
    fit_transition = _method(_jobs.fit_transition)
    separate = _method(_jobs.separate)
    start_fit = _method(_jobs.start_fit)
    start_separation = _method(_jobs.start_separation)
    job = _method(_jobs.job)
    wait = _method(_jobs.wait)
    result = _method(_jobs.result)
    cancel_job = _method(_jobs.cancel_job)
    delete_job = _method(_jobs.delete_job)
    jobs = _method(_jobs.jobs)

    subscribe = _iterator(feeds.subscribe)
    subscribe_events = _iterator(_events.subscribe_events)
    messages = _iterator(feeds.messages)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> None:
        self._http = httpx.Client(**self._api.http_options())

    def _run(self, steps: Steps[Result]) -> Result:
        outcome: Outcome = None
        while not isinstance(step := advance(steps, outcome), Done):
            if isinstance(step, Call):
                outcome = self._send(step)
            else:
                outcome = None
                time.sleep(step)
        return step.result

    def _send(self, call: Call) -> Outcome:
        content = call.body.chunks() if isinstance(call.body, File) else call.body
        try:
            return self._http.request(content=content, **self._api.request_options(call))
        except httpx.RequestError as error:
            return error
