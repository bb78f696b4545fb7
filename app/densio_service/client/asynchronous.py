"""The client for asyncio."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import closing
from functools import wraps
from typing import Any, Self

import httpx
from websockets.asyncio.client import connect

from densio_service.client.base import BaseClient, Done, StepResult, advance
from densio_service.client.calls import Call, File, Steps, T
from densio_service.client.subscriptions import DISCONNECTIONS, Subscription


class AsyncClient(BaseClient):
    """`Client` for asyncio: the same methods, to await. Tasks may share one."""

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _open(self) -> None:
        self._http = httpx.AsyncClient(**self._api.http_options())

    @staticmethod
    def _as_method(operation: Callable[..., Steps[T]]) -> Callable[..., Awaitable[T]]:
        @wraps(operation)
        async def method(self: AsyncClient, /, *args: Any, **kwargs: Any) -> T:
            steps, last = operation(self._api, *args, **kwargs), None
            while not isinstance(step := advance(steps, last), Done):
                last = await self._perform(step)
            return step.result

        return method

    async def _perform(self, step: Call | float) -> StepResult:
        if not isinstance(step, Call):
            await asyncio.sleep(step)
            return None
        content = _chunks(step.body) if isinstance(step.body, File) else step.body
        try:
            return await self._http.request(content=content, **self._api.request_options(step))
        except httpx.RequestError as error:
            return error

    @staticmethod
    async def _follow(subscription: Subscription[T]) -> AsyncGenerator[T, None]:
        while True:
            try:
                socket = await connect(**subscription.connect_options())
                # No closing handshake: after a `break`, the loop may end before one could.
                with closing(socket.transport):
                    while True:
                        for request in subscription.requests_due():
                            await socket.send(request)
                        for item in subscription.read(await socket.recv()):
                            yield item
            except DISCONNECTIONS as error:
                await asyncio.sleep(subscription.pause_after(error))


async def _chunks(file: File) -> AsyncIterator[bytes]:
    for chunk in file.chunks():  # Each read is small, and other tasks run while it is sent.
        yield chunk
