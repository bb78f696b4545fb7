"""The hot routes. They skip FastAPI, whose handling costs several times what a write does."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec
from pydantic import TypeAdapter

from densio_service.api.bodies import Headers, idempotency_key, is_float64, parse_body
from densio_service.api.receipts import raise_if_none_accepted
from densio_service.api.service import Service
from densio_service.api.views import ForecastOptions, PathOptions, PdfOptions
from densio_service.api.writes import (
    BatchOptions,
    Key,
    WriteOptions,
    write_one,
    write_rows,
)
from densio_service.distributions import GridOptions
from densio_service.formats import float64, json
from densio_service.options import Options
from densio_service.runtime.past import ReadPdf
from densio_service.runtime.queries import Show
from densio_service.schema.views import (
    DistributionView,
    PathView,
    StatesView,
    TransitionsView,
    View,
)
from densio_service.schema.writes import WriteReply

Handler = Callable[[Service, str, Any, Headers, bytes], Awaitable[bytes]]
"""(service, stream's name, options, headers, body) to the JSON of a 200."""


@dataclass(frozen=True)
class PlainRoute:
    """A handler, with the models that parse its input and describe it in OpenAPI."""

    method: str
    path: str
    summary: str
    handle: Handler
    options: type[Options]
    reply: type[msgspec.Struct]
    bodies: Mapping[str, TypeAdapter[Any] | None] = field(default_factory=dict)
    """What `handle` takes. A route with a body takes tables too, which go to `write_table`."""


async def _observe(
    service: Service, name: str, options: BatchOptions, headers: Headers, body: bytes
) -> bytes:
    if is_float64(headers):
        batch = await parse_body(
            service, float64.read_batch, body, options.timed, options.precision
        )
    else:
        batch = await parse_body(service, json.read_batch, body, options.precision)
    reply = write_one(service.streams, name, batch, Key(idempotency_key(headers)), options.scores)
    return msgspec.json.encode(raise_if_none_accepted(await reply()))


async def _observe_many(
    service: Service, _: str, options: WriteOptions, headers: Headers, body: bytes
) -> bytes:
    rows = await parse_body(service, json.read_rows, body, options.precision)
    reply = write_rows(service.streams, rows, Key(idempotency_key(headers)), options.scores)
    return msgspec.json.encode(raise_if_none_accepted(await reply()))


async def _pdf(service: Service, name: str, options: PdfOptions, *_: object) -> bytes:
    if options.has_span:
        return await service.streams.read(ReadPdf(name, options.span(), options.grid))
    return await service.streams.read(Show(name, "pdf", options.grid))


async def _forecast(service: Service, name: str, options: ForecastOptions, *_: object) -> bytes:
    return await service.streams.read(Show(name, "forecast", options.grid, options.forecast()))


async def _path(service: Service, name: str, options: PathOptions, *_: object) -> bytes:
    grid = GridOptions.model_construct(q=options.q)
    return await service.streams.read(Show(name, "path", grid, options.path()))


async def _chain(view: View, service: Service, name: str, *_: object) -> bytes:
    return await service.streams.read(Show(name, view))


ROUTES = [
    PlainRoute(
        "POST",
        "/v1/streams/{name}/observations",
        "Write readings to a stream, creating it if it is new",
        _observe,
        BatchOptions,
        WriteReply,
        {"application/json": json.READINGS, float64.MEDIA_TYPE: None},
    ),
    PlainRoute(
        "POST",
        "/v1/observations",
        "Write readings to many streams",
        _observe_many,
        WriteOptions,
        WriteReply,
        {"application/json": json.ROWS},
    ),
    PlainRoute(
        "GET",
        "/v1/streams/{name}/pdf",
        "The distribution of the stream's readings now, or over a span",
        _pdf,
        PdfOptions,
        DistributionView,
    ),
    PlainRoute(
        "GET",
        "/v1/streams/{name}/forecast",
        "The distribution of a later reading",
        _forecast,
        ForecastOptions,
        DistributionView,
    ),
    PlainRoute(
        "GET",
        "/v1/streams/{name}/path",
        "The band of the coming readings, and the chance that they cross a limit",
        _path,
        PathOptions,
        PathView,
    ),
    PlainRoute(
        "GET",
        "/v1/streams/{name}/states",
        "The probability of each state",
        partial(_chain, "states"),
        Options,
        StatesView,
    ),
    PlainRoute(
        "GET",
        "/v1/streams/{name}/transitions",
        "The transition matrix",
        partial(_chain, "transitions"),
        Options,
        TransitionsView,
    ),
]
_BY_ADDRESS = {(route.method, route.path): route for route in ROUTES}
_BY_ADDRESS |= {("HEAD", route.path): route for route in ROUTES if route.method == "GET"}


def match(method: str, path: str) -> tuple[PlainRoute | None, str]:
    """The route for an encoded path, if it is a plain one, and the stream's name in that path."""
    if not path.startswith("/v1/streams/"):
        return _BY_ADDRESS.get((method, path)), ""
    name, _, resource = path.removeprefix("/v1/streams/").partition("/")
    return _BY_ADDRESS.get((method, "/v1/streams/{name}/" + resource)) if name else None, name
