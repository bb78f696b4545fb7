"""The client for asyncio."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from contextlib import closing
from functools import wraps
from typing import Any, Concatenate, Self

import httpx
from websockets.asyncio.client import connect

from densio_service.client import events as _events
from densio_service.client import feeds
from densio_service.client import jobs as _jobs
from densio_service.client import streams as _streams
from densio_service.client import writes as _writes
from densio_service.client.base import Arguments, BaseClient, Done, Outcome, advance
from densio_service.client.calls import Api, Call, File, Result, Steps


def _method(
    operation: Callable[Concatenate[Api, Arguments], Steps[Result]],
) -> Callable[Concatenate["AsyncClient", Arguments], Coroutine[Any, Any, Result]]:
    @wraps(operation)
    async def method(
        self: "AsyncClient", /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        return await self._run(operation(self._api, *args, **kwargs))

    return method


def _iterator(
    open_feed: Callable[Concatenate[Api, Arguments], feeds.Feed[Result]],
) -> Callable[Concatenate["AsyncClient", Arguments], AsyncGenerator[Result, None]]:
    @wraps(open_feed)
    def method(
        self: "AsyncClient", /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> AsyncGenerator[Result, None]:
        return _follow(open_feed(self._api, *args, **kwargs))

    return method


async def _follow(feed: feeds.Feed[Result]) -> AsyncGenerator[Result, None]:
    while True:
        try:
            socket = await connect(**feed.connect_options())
            # No closing handshake: after a `break`, the loop may end before one could.
            with closing(socket.transport):
                while True:
                    for request in feed.due():
                        await socket.send(request)
                    for item in feed.read(await socket.recv()):
                        yield item
        except feeds.DISCONNECTIONS as error:
            await asyncio.sleep(feed.pause_after(error))


async def _chunks(file: File) -> AsyncIterator[bytes]:
    for chunk in file.chunks():  # Each read is small, and the loop turns while it is sent.
        yield chunk


class AsyncClient(BaseClient):
    """`Client` for asyncio: the same methods, to await. Tasks may share one."""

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

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _open(self) -> None:
        self._http = httpx.AsyncClient(**self._api.http_options())

    async def _run(self, steps: Steps[Result]) -> Result:
        outcome: Outcome = None
        while not isinstance(step := advance(steps, outcome), Done):
            outcome = await (self._send(step) if isinstance(step, Call) else asyncio.sleep(step))
        return step.result

    async def _send(self, call: Call) -> Outcome:
        content = _chunks(call.body) if isinstance(call.body, File) else call.body
        try:
            return await self._http.request(content=content, **self._api.request_options(call))
        except httpx.RequestError as error:
            return error
