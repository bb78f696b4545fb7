"""The parts of a running server that routes work with."""

from typing import Annotated

from fastapi import Depends
from fastapi.requests import HTTPConnection

from densio_service.api.access import Access
from densio_service.api.views import Views
from densio_service.hub import Hub
from densio_service.jobs.folders import embedded_jobs
from densio_service.settings import Settings
from densio_service.storage import Storage
from densio_service.streams.engine import Engine


class Service:
    def __init__(self, settings: Settings, storage: Storage) -> None:
        self.settings, self.storage = settings, storage
        self.access = Access(settings)
        self.hub = Hub(settings.max_subscriptions)
        self.engine = Engine(storage, self.hub, settings)
        self.views = Views(self.engine.streams)
        self.jobs = embedded_jobs(self.hub, settings)
        self.open_sockets = 0


async def _service(connection: HTTPConnection) -> Service:
    service: Service = connection.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]
