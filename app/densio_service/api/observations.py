"""A stream's readings: a page of them, a chart, or CSV."""

import asyncio
import math
from collections.abc import AsyncIterator
from typing import Annotated, Literal
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from msgspec.structs import replace
from pydantic import Field

from densio_service import limits
from densio_service.api.parameters import StreamName
from densio_service.api.replies import any_of, json_response
from densio_service.api.service import TheService
from densio_service.api.spans import SpanOptions
from densio_service.errors import Problem
from densio_service.formats import history_csv
from densio_service.formats.signals import json_array
from densio_service.runtime.past import Page, ReadChart, ReadPage
from densio_service.runtime.reader import Span
from densio_service.runtime.streams import Streams
from densio_service.schema.streams import Chart, Observations

router = APIRouter(prefix="/v1/streams", tags=["readings"])

REPLY = {
    "description": "A page of readings, a chart, or CSV",
    "content": {
        "application/json": {"schema": any_of(Observations, Chart)},
        "text/csv": {"schema": {"type": "string"}},
    },
}


class ObservationsQuery(SpanOptions):
    limit: int | None = Field(
        None,
        ge=1,
        le=limits.OBSERVATIONS,
        description="The most readings: the earliest of a span, or else the newest.",
    )
    skip: int = Field(0, ge=0, le=limits.MAX_KEEP, description="Set by `next`.")
    points: int | None = Field(
        None, ge=1, le=limits.POINTS, description="Give a chart, of this many equal bins of time."
    )
    format: Literal["json", "csv"] = "json"


@router.get("/{name}/observations", summary="A stream's history", responses={"200": REPLY})
async def read_observations(
    service: TheService, name: StreamName, query: Annotated[ObservationsQuery, Query()]
) -> Response:
    """With no span or limit, JSON has the last 1,024 readings, and a chart or CSV has them all."""
    streams, span, is_csv = service.streams, query.span(), query.format == "csv"
    if query.points:
        if query.limit or query.skip or is_csv:
            raise Problem(422, "points: A chart is JSON, of a whole span. Give only from and to.")
        return json_response(await streams.read(ReadChart(name, span, query.points)))
    is_whole = is_csv and not query.limit
    if query.has_span or is_whole:
        span = replace(span, first=query.limit or limits.OBSERVATIONS)
    else:
        span = Span(last=query.limit or limits.RECENT_READINGS)
    page = await streams.read(ReadPage(name, span, query.skip))
    if is_csv:
        lines = _csv(streams, page if is_whole else page._replace(next=None))
        return StreamingResponse(lines, media_type="text/csv")
    return await asyncio.to_thread(_json, page)


def _json(page: Page) -> Response:
    times, values = json_array(page.past.times), json_array(page.past.decoded())
    following = _address(page.next) if page.next else None
    return json_response(Observations(page.past.about.count, times, values, following))


def _address(page: ReadPage) -> str:
    """It has absolute times, so that a relative span does not move between pages."""
    query = {"from": page.span.start, "to": page.span.end, "limit": page.span.first}
    given = {name: value for name, value in query.items() if value != math.inf}
    path = f"{router.prefix}/{quote(page.stream, safe='')}/observations"
    return f"{path}?{urlencode(given | {'skip': page.skip})}"


async def _csv(streams: Streams, page: Page) -> AsyncIterator[bytes]:
    """This page and all that follow, of which only one is in memory."""
    yield history_csv.HEADER
    while True:
        times, values, about, _ = page.past
        if len(times):
            yield await asyncio.to_thread(b"".join, history_csv.rows(times, values, about.labels))
        if page.next is None:
            return
        page = await streams.peek(page.next)
