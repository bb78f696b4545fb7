"""Runs the service on uvicorn."""

import asyncio
import gc
import math
import socket
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import cast

import uvicorn
from uvicorn.loops.auto import auto_loop_factory

from densio_service import limits
from densio_service.api.app import create_app
from densio_service.api.service import STOPPING, Service, opened
from densio_service.background import in_background
from densio_service.errors import Unchanged
from densio_service.runtime.warmup import warm_up
from densio_service.server.http import HttpProtocol
from densio_service.server.timeouts import Connection, drop_stalled
from densio_service.server.websocket import WebSocketProtocol
from densio_service.settings import Settings

KEEP_ALIVE_SECONDS = 75
"""Longer than a sensor's usual pause, and than the idle time of common proxies."""

GRACE_SECONDS = 5
"""How long a stopping server waits for a request to arrive, and for a reply to be read."""

SWITCH_INTERVAL = 0.0002
"""The seconds that a thread may keep the GIL. While one reads an upload, the event loop waits this
long after each of its system calls."""

TICKS_PER_SECOND = 10
"""How often uvicorn calls `on_tick`."""

OnServing = Callable[[str], None]
"""Is given the server's URL, once it listens."""


class Server(uvicorn.Server):
    """Stops the service itself, since uvicorn ends by raising the signal that it caught."""

    def __init__(self, service: Service, running: AsyncExitStack, on_serving: OnServing) -> None:
        super().__init__(_config(service))
        self._service = service
        self._running = running
        self._on_serving = on_serving
        self._connections = cast(set[Connection], self.server_state.connections)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        host, port = self.servers[0].sockets[0].getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        _say(f"Serving on {url}")
        self._on_serving(url)

    async def on_tick(self, counter: int) -> bool:
        if counter % TICKS_PER_SECOND == 0:
            seconds = self._service.settings.stall_seconds
            await self._drop_stalled(seconds, min_bytes=seconds * limits.MIN_BYTES_PER_SECOND)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Give every request its true answer. None is cancelled, since it may be in the log."""
        self._service.jobs.stop_waiting()
        async with in_background(self._enforce_grace()):
            await super().shutdown(sockets)
        await self._running.aclose()

    async def _enforce_grace(self) -> None:
        """After the grace period, refuse what has not reached the log, and drop slow readers."""
        seconds = min(GRACE_SECONDS, self._service.settings.stall_seconds)
        await asyncio.sleep(seconds)
        self._service.is_stopping = True
        while True:
            for connection in list(self._connections):
                if isinstance(connection, HttpProtocol):
                    connection.refuse_unfinished(Unchanged(STOPPING))
            await self._drop_stalled(seconds, min_bytes=math.inf)
            await asyncio.sleep(1)

    async def _drop_stalled(self, seconds: int, min_bytes: float) -> None:
        max_unread_bytes = self._service.settings.max_buffered_bytes
        await drop_stalled(self._connections, seconds, min_bytes, max_unread_bytes)


def serve(settings: Settings, on_serving: OnServing) -> None:
    """Serve until SIGINT or SIGTERM. Raises StartupError if the data cannot be opened."""
    _allow_many_sockets()
    sys.setswitchinterval(SWITCH_INTERVAL)
    with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
        runner.run(_serve(settings, on_serving))


async def _serve(settings: Settings, on_serving: OnServing) -> None:
    if settings.nats:  # A replica that compiled after connecting would miss its pings.
        compile_streams()
    async with AsyncExitStack() as stack:
        service = await stack.enter_async_context(opened(settings))
        if settings.nats:
            _say(f"Data: in NATS, under {settings.nats_prefix}; shard {settings.shard}")
        else:
            _say(f"Data folder: {settings.data_dir.absolute()}")
            compile_streams()
        await stack.enter_async_context(service.streams.running())
        await stack.enter_async_context(service.jobs.running())
        server = Server(service, stack, on_serving)
        gc.freeze()  # Collections would otherwise walk all of numba's objects, again and again.
        await server.serve()


def _config(service: Service) -> uvicorn.Config:
    settings = service.settings
    ping_seconds = settings.stall_seconds * 2 / 3
    return uvicorn.Config(
        create_app(service),
        host=settings.host,
        port=settings.port,
        http=partial(HttpProtocol, service),  # type: ignore[arg-type]
        ws=partial(WebSocketProtocol, service),  # type: ignore[arg-type]
        lifespan="off",
        log_level="warning",  # Below it, uvicorn logs URLs, which may hold tokens.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        ws_max_size=settings.max_body_bytes,
        ws_ping_interval=ping_seconds,
        ws_ping_timeout=ping_seconds,
        ws_per_message_deflate=False,
    )


def compile_streams() -> None:
    warm_up(_say)


def _allow_many_sockets() -> None:
    """Raise the limit on open files, which is often 1,024, as far as the system allows."""
    if sys.platform != "win32":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _say(message: str) -> None:
    print(message, flush=True)
