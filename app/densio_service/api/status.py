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
    list[str], Query(default_factory=list, description="Add series for streams named so.")
]


@router.get("/healthz", summary="200 while the server can take writes, else 503")
async def health(service: TheService) -> dict[str, str]:
    await service.streams.require_health()
    return {"status": "ok"}


@router.get("/metrics", summary="Metrics for Prometheus", response_class=PlainTextResponse)
async def metrics(service: TheService, prefix: Prefixes) -> Response:
    import prometheus_client as prometheus  # Not at the start, which it would slow.
    from prometheus_client.core import GaugeMetricFamily

    from densio_service.metrics import fleet, health

    engine = service.streams.engine
    families = [
        *health.of_engine(engine),
        *health.of_requests(service.requests),
        health.gauge("sockets", "Open WebSockets", service.open_sockets),
        health.gauge("subscriptions", "On all sockets", service.hub.subscriptions),
        health.by_label(GaugeMetricFamily, "jobs", "Jobs", "status", service.jobs.counts()),
        *prometheus.PROCESS_COLLECTOR.collect(),
        *fleet.of_changes(engine.state.journal, time.time()),
        *await fleet.of_silences(engine.state.journal, engine.state.streams),
        *await fleet.of_chosen(engine.state.streams, tuple(prefix)),
    ]
    scrape = SimpleNamespace(collect=lambda: families)
    text = await asyncio.to_thread(prometheus.generate_latest, scrape)
    return Response(text, media_type=prometheus.CONTENT_TYPE_PLAIN_0_0_4)
