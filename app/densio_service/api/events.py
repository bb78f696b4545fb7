"""Events, of one stream and of the fleet."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from densio_service.api.parameters import StreamName
from densio_service.api.replies import json_response, returns
from densio_service.api.service import TheService
from densio_service.core.event_feed import EventSelection
from densio_service.runtime.past import ReadEvents
from densio_service.runtime.queries import PublishEvents
from densio_service.schema.events import FleetEvents, StreamEvents

router = APIRouter(prefix="/v1", tags=["events"])


@router.get("/events", summary="The fleet's live events", responses=returns(FleetEvents))
async def fleet_events(
    service: TheService, selection: Annotated[EventSelection, Query()]
) -> Response:
    # Every shard logs the events that it has yet to publish, and this replica applies them.
    await service.streams.read_all(PublishEvents())
    await service.streams.read_barrier()
    return json_response(service.streams.feed.read(selection))


@router.get("/streams/{name}/events", summary="A stream's events", responses=returns(StreamEvents))
async def stream_events(service: TheService, name: StreamName) -> Response:
    return json_response(await service.streams.read(ReadEvents(name)))
