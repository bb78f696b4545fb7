"""The hot routes. They skip FastAPI, whose handling costs several times what a write does."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import msgspec
from pydantic import TypeAdapter

from densio_service.api.bodies import Headers, idempotency_key, is_float64, parse_body
from densio_service.api.receipts import raise_if_none_accepted
from densio_service.api.service import Service
from densio_service.api.spans import SpanOptions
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
from densio_service.runtime.views import ForecastOptions
from densio_service.schema.views import DistributionView, StatesView, TransitionsView, View
from densio_service.schema.writes import WriteReply

Handler = Callable[[Service, str, Any, Headers, bytes], Awaitable[bytes]]
"""(service, stream's name, options, headers, body) to the JSON of a 200."""

DEFAULT_GRID = GridOptions()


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
        batch = float64.read_batch(body, options.timed, options.precision)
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


async def _poll(view: View, service: Service, name: str, options: Options, *_: object) -> bytes:
    grid = options if isinstance(options, GridOptions) else DEFAULT_GRID
    return await service.streams.read(Show(name, view, grid))


class PdfOptions(SpanOptions, GridOptions):
    @cached_property
    def grid(self) -> GridOptions:
        return GridOptions.model_construct(x=self.x, points=self.points, q=self.q)


async def _pdf(service: Service, name: str, options: PdfOptions, *_: object) -> bytes:
    if options.has_span:
        return await service.streams.read(ReadPdf(name, options.span(), options.grid))
    return await service.streams.read(Show(name, "pdf", options.grid))


def _polled(
    view: View, summary: str, options: type[Options], reply: type[msgspec.Struct]
) -> PlainRoute:
    path = f"/v1/streams/{{name}}/{view}"
    return PlainRoute("GET", path, summary, partial(_poll, view), options, reply)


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
    _polled("forecast", "The distribution of a later reading", ForecastOptions, DistributionView),
    _polled("states", "The probability of each state", Options, StatesView),
    _polled("transitions", "The transition matrix", Options, TransitionsView),
]
_BY_ADDRESS = {(route.method, route.path): route for route in ROUTES}
_BY_ADDRESS |= {("HEAD", route.path): route for route in ROUTES if route.method == "GET"}


def match(method: str, path: str) -> tuple[PlainRoute | None, str]:
    """The route for an encoded path, if it is a plain one, and the stream's name in that path."""
    if not path.startswith("/v1/streams/"):
        return _BY_ADDRESS.get((method, path)), ""
    name, _, resource = path.removeprefix("/v1/streams/").partition("/")
    return _BY_ADDRESS.get((method, "/v1/streams/{name}/" + resource)) if name else None, name
