"""What a job may be given: JSON, a file, or the names of streams."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from fastapi import Request
from pydantic import ConfigDict, Discriminator, Field, Tag, TypeAdapter

from densio.arrays import Floats
from densio_service import limits
from densio_service.api.bodies import is_float64, media_type, too_large
from densio_service.api.service import Service
from densio_service.api.spans import SpanOptions
from densio_service.api.spool import spooled
from densio_service.api.tables import recognise
from densio_service.errors import Problem
from densio_service.formats import float64, json, signals, tables
from densio_service.formats.cells import to_batch
from densio_service.formats.samples import read_sample_table
from densio_service.formats.signals import Signals
from densio_service.formats.tables import Disk, TableOptions
from densio_service.jobs.kinds import FitOptions, SeparationOptions
from densio_service.options import Options
from densio_service.schema import Json

Parsed = TypeVar("Parsed")

Values = Annotated[list[json.Value], json.FAIL_FAST]
Rows = Annotated[list[Values], json.FAIL_FAST]
ValuesOrRows = Annotated[
    Annotated[Values, Tag("flat")] | Annotated[Rows, Tag("rows")],
    Discriminator(lambda given: "rows" if are_rows(given) else "flat"),
]


class NameOptions(Options):
    column_names: list[Annotated[str, Field(max_length=limits.NAME_LENGTH)]] = Field(
        [],
        max_length=256,
        description="For a joint fit or a separation. In a query, give it once for each column.",
    )


class FitBody(FitOptions, NameOptions, SpanOptions):
    """`values`, or the `stream` whose history to fit. Options may be in the query too.

    Rows of `values`, or several `streams`, make it a joint fit.
    """

    model_config = ConfigDict(
        allow_inf_nan=True,
        json_schema_extra={
            "examples": [{"values": [4.1, 3.6, 1.8, 4.5, 2.0, 4.3]}, {"stream": "boiler"}]
        },
    )

    values: ValuesOrRows | None = None
    weights: Values | None = None
    stream: str | None = None
    streams: Annotated[list[str], Field(min_length=2, max_length=256)] | None = None


class RowsBody(Options):
    """A row of `values` for each sample."""

    model_config = ConfigDict(allow_inf_nan=True)

    values: Rows | None = None


class SeparationBody(SeparationOptions, NameOptions, RowsBody, SpanOptions):
    """A row of `values` for each sample, or the `streams` whose history to separate."""

    model_config = ConfigDict(
        allow_inf_nan=True, json_schema_extra={"examples": [{"streams": ["left", "right"]}]}
    )

    streams: Annotated[list[str], Field(min_length=2, max_length=256)] | None = None


FIT = TypeAdapter(FitBody)
SEPARATION = TypeAdapter(SeparationBody)
ROWS = TypeAdapter(RowsBody)

_FILES = dict.fromkeys((signals.MEDIA_TYPES["npy"], signals.MEDIA_TYPES["wav"]))
UPLOADS: dict[str, dict[str, TypeAdapter[Any] | None]] = {
    "/v1/fits": {"application/json": FIT, **_FILES, float64.MEDIA_TYPE: None},
    "/v1/separations": {"application/json": SEPARATION, **_FILES},
    "/v1/jobs/{job_id}/transform": {"application/json": ROWS, **_FILES},
    "/v1/jobs/{job_id}/density": {"application/json": ROWS, **_FILES},
}
"""For OpenAPI: the media types that each route takes, with the shape of its JSON."""


@asynccontextmanager
async def upload(
    service: Service,
    request: Request,
    adapter: TypeAdapter[Parsed],
    options: TableOptions,
    *,
    may_be_joint: bool = False,
) -> AsyncIterator[tuple[Parsed | Signals, Json | None]]:
    """The body: its JSON, or the numbers of a file, which can be read until the block ends.

    With it comes, for a table, the report of what was read.
    """
    headers, limit = dict(request.scope["headers"]), service.settings.max_body_bytes
    is_table, receive = await recognise(headers, request.receive, request.scope["query_string"])

    def read(path: Path, disk: Disk) -> tuple[Parsed | Signals, Json | None]:
        file = signals.read_file(path)
        if file is None and is_table:
            with (
                read_sample_table(path, options, may_be_joint=may_be_joint, disk=disk)
                if adapter is FIT
                else tables.read_table(path, options, numeric=True, disk=disk)
            ) as table:
                return table.signals(), table.report() | {"streams": table.channels}
        given = options.model_dump(include={*TableOptions.model_fields}, exclude_defaults=True)
        if file is not None:
            file = file.channels(given.pop("value", None), given.pop("columns", None))
        if given:
            name = next(iter(given))
            raise Problem(422, f"{name}: It is an option for tables, and the body is not one.")
        return (read_other(path) if file is None else file), None

    def read_other(path: Path) -> Parsed | Signals:
        if adapter is FIT and is_float64(headers):
            return Signals(float64.read_numbers(path.read_bytes()))
        if path.stat().st_size > limit:
            raise too_large(limit)
        body = path.read_bytes()
        if not body.strip():
            raise Problem(422, "The body is empty. Send JSON, a .npy file, a WAV file or a table.")
        if "json" not in media_type(headers) and not body.lstrip().startswith((b"{", b"[")):
            raise Problem(415, "The body must be JSON, a .npy file, a WAV file or a table.")
        return json.parse(adapter, body)

    async with spooled(service, headers, receive) as (path, disk):
        yield await asyncio.to_thread(read, path, disk)


def are_rows(values: object) -> bool:
    return isinstance(values, list) and bool(values) and isinstance(values[0], list)


def as_numbers(cells: list[json.Value], field: str) -> Floats:
    batch = to_batch(cells, None, "s")
    if batch.labels:
        position, label = min(batch.labels.items())
        raise Problem(422, f"{field}: {label[:50]!r}, at position {position}, is not a number.")
    return batch.values


def as_rows(rows: list[list[json.Value]]) -> Floats:
    width = len(rows[0]) if rows else 0
    for index, row in enumerate(rows):
        if len(row) != width:
            raise Problem(422, f"values.{index}: It has {len(row)} values, but row 0 has {width}.")
    numbers = as_numbers([cell for row in rows for cell in row], "values")
    return np.reshape(numbers, (len(rows), width))
