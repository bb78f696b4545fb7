"""Incidents, and maintenance windows."""

import hashlib
import time
from operator import attrgetter
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from msgspec import Raw, json
from msgspec.structs import replace
from pydantic import Field

from densio_service import limits
from densio_service.api.parameters import Prefix
from densio_service.api.replies import json_response, returns
from densio_service.api.service import TheService
from densio_service.api.spans import FORMS, QueryTime, SpanOptions, to_seconds
from densio_service.core.incidents import IncidentSelection, StoredIncident
from densio_service.core.reports import describe_incident
from densio_service.errors import Problem
from densio_service.options import Options
from densio_service.scheduling import in_slices, one_by_one
from densio_service.schema.incidents import IncidentPage, Window, Windows

INCIDENTS_PER_SLICE = 500

router = APIRouter(prefix="/v1", tags=["incidents"])


class IncidentQuery(SpanOptions, IncidentSelection):
    pass


class NewWindow(Options):
    prefix: Prefix = Field(description="Of streams' names. Empty for all.", examples=["hall-2/"])
    start: QueryTime = Field("now", alias="from", description=FORMS)
    end: QueryTime = Field(alias="to", description=FORMS, examples=["2h"])


@router.get("/incidents", summary="List incidents", responses=returns(IncidentPage))
async def list_incidents(
    service: TheService, request: Request, query: Annotated[IncidentQuery, Query()]
) -> Response:
    """A span selects those that were open at some time in it."""
    span, found = query.span(), list[StoredIncident]()
    await service.streams.publish_all()
    kept = *service.streams.incidents.closed.values(), *service.streams.incidents.open.values()
    async for some in in_slices(kept, INCIDENTS_PER_SLICE):
        found += [
            each
            for each in filter(query.takes, some)
            if each.opened <= span.end and (each.closed or span.start) >= span.start
        ]
    page = sorted(found, key=attrgetter("id"))[-query.limit :]
    earlier = None
    if len(page) < len(found):
        earlier = f"{request.url.path}?{request.url.include_query_params(before=page[0].id).query}"
    described: list[Any] = [Raw(json.encode(describe_incident(i))) async for i in one_by_one(page)]
    return json_response(IncidentPage(described, len(found), earlier))


@router.get("/maintenance", summary="List maintenance windows", responses=returns(Windows))
async def list_windows(
    service: TheService,
    ended: Annotated[bool, Query(description="Include those that have ended.")] = False,
) -> Response:
    windows, now = await service.streams.read_windows(), time.time()
    return json_response(Windows([w for w in windows.values() if ended or w.end > now]))


@router.post(
    "/maintenance",
    summary="Schedule maintenance",
    status_code=201,
    responses=returns(Window, 201),
)
async def add_window(service: TheService, given: NewWindow) -> Response:
    """In the window, the streams under the prefix raise no events, and their readings do not become
    their monitors' idea of normal."""
    now = time.time()
    start, end = to_seconds(given.start, now), to_seconds(given.end, now)
    if start > end:
        raise Problem(422, "from: It is later than `to`. Two hours from now is 2h.")
    # The same window has the same id, so a retry or a second restore adds none.
    window_id = hashlib.sha256(repr((given.prefix, start, end)).encode()).hexdigest()[:12]
    windows = await service.streams.read_windows()
    if sum(w.end > now and w.id != window_id for w in windows.values()) >= limits.WINDOWS:
        raise Problem(409, f"The limit is {limits.WINDOWS:,} maintenance windows. Delete some.")
    window = Window(window_id, given.prefix, start, end)
    await service.streams.set_window(window_id, window)
    return json_response(window, 201)


@router.delete("/maintenance/{id}", summary="End or remove a maintenance window", status_code=204)
async def delete_window(service: TheService, id: str) -> None:  # noqa: A002
    """One that is under way ends now, so that what it has covered stays covered."""
    window, now = (await service.streams.read_windows()).get(id), time.time()
    if window is None:
        raise Problem(404, f"There is no maintenance window {id[:50]!r}.")
    is_under_way = window.start <= now < window.end
    await service.streams.set_window(id, replace(window, end=now) if is_under_way else None)
