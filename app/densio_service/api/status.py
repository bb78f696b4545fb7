"""How the service is: for load balancers, and for Prometheus."""

import asyncio
import time
from types import SimpleNamespace
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse

from densio_service.api.service import TheService

router = APIRouter(tags=["service"])

Prefixes = Annotated[
    list[str],
    Query(default_factory=list, description="Add series for the streams whose names start so."),
]


@router.get("/healthz", summary="200 while the server can take writes, else 503")
async def health(service: TheService) -> dict[str, str]:
    await service.streams.require_health()
    return {"status": "ok"}


@router.get("/metrics", summary="Metrics for Prometheus", response_class=PlainTextResponse)
async def metrics(service: TheService, prefix: Prefixes) -> Response:
    # Imported only now, since prometheus_client would slow the server's start.
    import prometheus_client as prometheus

    from densio_service.metrics import fleet, server
    from densio_service.metrics.families import gauge, gauges

    streams = service.streams
    families = [
        *server.of_streams(streams.status(), service.settings),
        *server.of_requests(service.requests),
        gauge("sockets", "Open WebSockets", service.open_sockets),
        gauge("subscriptions", "Subscriptions on all sockets", service.hub.subscriptions),
        gauges("jobs", "Jobs that are kept", ["status"], service.jobs.counts()),
        *prometheus.PROCESS_COLLECTOR.collect(),
        *fleet.of_changes(streams.feed, time.time()),
        *await streams.read_local(fleet.SilenceSeries()),
        *fleet.of_incidents(streams.incidents),
        *await streams.read_local(fleet.StreamSeries(tuple(prefix))),
    ]
    collector = SimpleNamespace(collect=lambda: families)
    text = await asyncio.to_thread(prometheus.generate_latest, collector)
    return Response(text, media_type=prometheus.CONTENT_TYPE_PLAIN_0_0_4)
