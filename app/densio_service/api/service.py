"""The parts of a running server that routes work with."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Annotated

from fastapi import Depends
from fastapi.requests import HTTPConnection

from densio_service.api.access import Access
from densio_service.api.budget import Budget
from densio_service.errors import Unchanged
from densio_service.jobs.folders import embedded_jobs
from densio_service.jobs.scheduler import Scheduler
from densio_service.metrics.requests import Requests
from densio_service.runtime.assets.separator import Separator
from densio_service.runtime.streams import Streams
from densio_service.settings import Settings
from densio_service.storage.sqlite import SqliteStorage
from densio_service.subscriptions import Hub

STOPPING = "The server is stopping."


class Service:
    def __init__(self, settings: Settings, hub: Hub, streams: Streams, jobs: Scheduler) -> None:
        self.settings, self.hub, self.streams, self.jobs = settings, hub, streams, jobs
        self.separator = Separator(streams)
        self.access, self.requests = Access(settings), Requests()
        self.memory_budget = Budget(
            settings.max_buffered_bytes,
            "Other large writes fill the memory (--max-buffered-bytes).",
        )
        self.disk_budget = Budget(
            settings.max_spooled_bytes, "Other uploads fill the disk space (--max-spooled-bytes)."
        )
        self.open_sockets = 0
        self.is_stopping = False

    def refuse_if_stopping(self) -> None:
        """Call it between long preparations and a request's first change."""
        if self.is_stopping:
            raise Unchanged(STOPPING)


@asynccontextmanager
async def opened(settings: Settings) -> AsyncIterator[Service]:
    """A service on its storage, yet to be run. Raises StartupError if that cannot be opened."""
    hub = Hub(settings.max_subscriptions)
    async with AsyncExitStack() as stack:
        if settings.nats:
            from densio_service.cluster.replica import replica  # The only way to NATS.

            streams, jobs = await stack.enter_async_context(replica(hub, settings))
        else:
            storage = SqliteStorage(settings.data_dir, fsync=settings.fsync)
            stack.push_async_callback(storage.aclose)
            streams = Streams(storage, hub, settings)
            jobs = embedded_jobs(hub, settings)
        yield Service(settings, hub, streams, jobs)


async def _service(connection: HTTPConnection) -> Service:
    service: Service = connection.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]
