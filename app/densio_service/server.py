"""Runs the service on uvicorn."""

import asyncio
import gc
import socket
import sys
from contextlib import suppress

import numpy as np
import uvicorn

from densio_service.api.app import create_app
from densio_service.api.service import Service
from densio_service.api.transport import GatheringProtocol
from densio_service.compiling import notice_of_compiling
from densio_service.readings import Batch
from densio_service.settings import Settings
from densio_service.storage.sqlite import SqliteStorage
from densio_service.streams.declaration import Declaration
from densio_service.streams.records import Write
from densio_service.streams.stream import Stream

KEEP_ALIVE_SECONDS = 75
"""Longer than a sensor's usual pause, and than the idle time of common proxies."""

SECONDS_TO_DRAIN = 5


class Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.jobs.stop_waiting()
        await super().shutdown(sockets)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        host, port = self.servers[0].sockets[0].getsockname()[:2]
        _say(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}")


def serve(settings: Settings) -> None:
    """Serve until SIGINT or SIGTERM. Raises StartupError if the data cannot be opened."""
    service = Service(settings, SqliteStorage(settings.data_dir, fsync=settings.fsync))
    _say(f"Data folder: {settings.data_dir.absolute()}")
    compile_streams()
    _allow_many_sockets()
    config = uvicorn.Config(
        create_app(service),
        host=settings.host,
        port=settings.port,
        http=GatheringProtocol,
        lifespan="on",
        log_level="warning",  # Below it, uvicorn logs URLs, where a careless client puts tokens.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SECONDS_TO_DRAIN,
        ws_max_size=settings.max_body_bytes,
        ws_per_message_deflate=False,
    )
    with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(service.engine.recover())
        gc.freeze()  # Collections would otherwise walk all of numba's objects, again and again.
        runner.run(Server(config, service).serve())


def compile_streams() -> None:
    """Run each kernel that streams use, so that no request waits for the compiler."""
    with notice_of_compiling(_say):
        values = np.random.default_rng(0).normal(size=100)
        for declaration in Declaration(), Declaration(edges=[0.0]):
            stream = Stream(declaration, created=0.0)
            stream.write(Write("", Batch(values)), arrival=0.0)
            for law in stream.model.current(), stream.model.forecast(), stream.model.forecast(2):
                law.pdf(law.grid()), law.mean()
            stream.model.chain()


def _allow_many_sockets() -> None:
    """Raise the limit on open files, which is often 1,024, as far as the system allows."""
    if sys.platform != "win32":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _say(message: str) -> None:
    print(message, flush=True)
