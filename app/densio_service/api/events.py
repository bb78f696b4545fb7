"""Events, of one stream and of the fleet."""

from functools import cached_property
from typing import Annotated

from fastapi import APIRouter, Query, Response

from densio_service.api.parameters import StreamName
from densio_service.api.replies import json_response, returns
from densio_service.api.service import TheService
from densio_service.api.spans import SpanOptions
from densio_service.core.commands import Alert
from densio_service.core.event_feed import EventSelection
from densio_service.runtime.past import ReadEvents
from densio_service.runtime.reader import Span
from densio_service.schema.events import FleetEvents, StreamEvents

router = APIRouter(prefix="/v1", tags=["events"])


class FleetQuery(SpanOptions, EventSelection):
    @cached_property
    def fixed_span(self) -> Span:
        return self.span()

    def takes(self, alert: Alert) -> bool:
        span = self.fixed_span
        return span.start <= alert.event.time <= span.end and super().takes(alert)


@router.get("/events", summary="The fleet's live events", responses=returns(FleetEvents))
async def fleet_events(service: TheService, selection: Annotated[FleetQuery, Query()]) -> Response:
    selection.span()  # A backward span is refused, even if there are no events.
    await service.streams.publish_all()
    return json_response(service.streams.feed.read(selection))


@router.get("/streams/{name}/events", summary="A stream's events", responses=returns(StreamEvents))
async def stream_events(
    service: TheService, name: StreamName, query: Annotated[SpanOptions, Query()]
) -> Response:
    """Those of the span, or without one the last 100."""
    span = query.span() if query.has_span else None
    return json_response(await service.streams.read(ReadEvents(name, span)))
