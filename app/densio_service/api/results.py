"""Using a finished job. Whatever computes does so in a thread, off the event loop."""

import asyncio
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from msgspec.structs import astuple
from pydantic import Field

import densio
from densio_service import limits
from densio_service.api import uploads
from densio_service.api.replies import any_of, json_response, returns
from densio_service.api.service import Service, TheService
from densio_service.distributions import GridOptions, describe
from densio_service.errors import Problem
from densio_service.formats import signals
from densio_service.formats.signals import Signals
from densio_service.formats.tables import TableOptions
from densio_service.jobs.conditions import narrowed
from densio_service.jobs.store import MODEL, SOURCES, TIMES, JobRecord
from densio_service.options import CommaSeparated, Options
from densio_service.schema import Json
from densio_service.schema.jobs import JointDraws, Kind, RowDensities, load_model
from densio_service.schema.views import Draws, EvaluatedFit

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["results"])

FITS: tuple[Kind, ...] = "fit", "transition", "joint"
DRAWN: dict[int | str, Json] = {
    "200": {
        "description": "Done",
        "content": {"application/json": {"schema": any_of(Draws, JointDraws)}},
    }
}

LARGEST_LOG = 709.0
"""Of a float. JSON has no infinity."""


class GivenOptions(Options):
    given: list[str] = Field(
        [],
        max_length=limits.POINTS,
        description="For a transition fit: the previous value. For a joint fit: `column:value`,"
        " for any of its columns.",
    )


class ColumnOptions(GivenOptions):
    columns: Annotated[tuple[str, ...], CommaSeparated] = Field(
        (),
        description="Of a joint fit, by name or by number from 0. By default, all but the given.",
    )


class PdfQuery(GridOptions, ColumnOptions):
    pass


class SamplesQuery(ColumnOptions):
    n: int = Field(1000, ge=1, le=limits.BATCH_LENGTH)
    seed: int | None = Field(None, ge=0)


class DensityQuery(TableOptions, GivenOptions):
    pass


class DownloadQuery(Options):
    format: signals.Format = "json"
    rate: int | None = Field(
        None, ge=1, le=1_000_000, description="For WAV. By default the input's, or 44,100."
    )


class TransformQuery(TableOptions, DownloadQuery):
    inverse: bool = Field(False, description="Rebuild channels from rows of sources.")


@router.get("/pdf", summary="Evaluate a fit", responses=returns(EvaluatedFit))
async def evaluate_fit(
    service: TheService, job_id: str, query: Annotated[PdfQuery, Query()]
) -> Response:
    def evaluate(fit: Any) -> object:
        if not isinstance(fit, densio.Distribution):
            raise ValueError(f"columns: Name the one to evaluate, of {fit.columns}.")
        described = EvaluatedFit(*astuple(describe(fit, query)))
        if isinstance(fit, densio.Fit) and fit.continuous_mass and not query.given:
            described.score = fit.score(described.x).tolist()
        return described

    job = await _done(service, job_id, *FITS)
    return await _ask(service, job, evaluate, query.given, query.columns)


@router.get("/samples", summary="Draw from a fit", responses=DRAWN)
async def sample_fit(
    service: TheService, job_id: str, query: Annotated[SamplesQuery, Query()]
) -> Response:
    def draw(fit: Any) -> object:
        if isinstance(fit, densio.Distribution):
            return Draws(signals.json_array(fit.rvs(query.n, query.seed)))
        if query.n > (most := limits.BATCH_LENGTH // len(fit.columns)):
            raise ValueError(f"n: At most {most:,} rows of these columns are drawn at once.")
        return JointDraws(fit.columns, signals.json_array(fit.rvs(query.n, query.seed)))

    job = await _done(service, job_id, *FITS)
    return await _ask(service, job, draw, query.given, query.columns)


@router.post("/density", summary="Evaluate a joint fit at rows", responses=returns(RowDensities))
async def evaluate_rows(
    service: TheService, job_id: str, request: Request, query: Annotated[DensityQuery, Query()]
) -> Response:
    """A row has the columns that are not `given`, and a missing value is integrated out."""

    def evaluate(fit: Any) -> object:
        if isinstance(fit, densio.Distribution):
            raise ValueError("given: That leaves one column. Ask /pdf for it.")
        rows = body.values if isinstance(body, Signals) else uploads.as_rows(body.values or [])
        if len(rows := np.atleast_2d(rows)) > limits.POINTS or rows.ndim > 2:
            raise ValueError(f"Send at most {limits.POINTS:,} rows, not the shape {rows.shape}.")
        logs = fit.logpdf(dict(zip(table["streams"], rows.T, strict=True)) if table else rows)
        heights = np.exp(np.minimum(logs, LARGEST_LOG))
        return RowDensities(fit.columns, heights.tolist(), logs.tolist())

    job = await _done(service, job_id, "joint")
    async with uploads.upload(service, request, uploads.ROWS, query) as (body, table):
        return await _ask(service, job, evaluate, query.given)


@router.get("/model", summary="The fitted model, for the library's `from_json`")
async def download_model(service: TheService, job_id: str) -> Response:
    job = await _done(service, job_id)
    return Response(await service.jobs.read(job, MODEL), media_type="application/json")


@router.get("/sources", summary="Download separated sources")
async def download_sources(
    service: TheService, job_id: str, query: Annotated[DownloadQuery, Query()]
) -> Response:
    job = await _done(service, job_id, "separation")

    def download(folder: Path) -> Response:
        # A mapped file stays readable after its folder has gone.
        times = np.load(folder / TIMES, mmap_mode="r") if (folder / TIMES).exists() else None
        sources = np.load(folder / SOURCES, mmap_mode="r")
        return _download(Signals(sources, job.rate, times), query, "source")

    async with service.jobs.files(job, TIMES, SOURCES) as folder:
        return await asyncio.to_thread(download, folder)


@router.post("/transform", summary="Apply a separation to new rows")
async def transform_rows(
    service: TheService, job_id: str, request: Request, query: Annotated[TransformQuery, Query()]
) -> Response:
    """For a table, the header `Densio-Table` says what was read."""
    job = await _done(service, job_id, "separation")
    model = await service.jobs.read(job, MODEL)

    def transform(body: uploads.RowsBody | Signals) -> Signals:
        rows = body if isinstance(body, Signals) else Signals(uploads.as_rows(body.values or []))
        separation = load_model(job.kind, model)
        apply = separation.inverse_transform if query.inverse else separation.transform
        rate = (rows.rate or job.rate) if rows.times is None else None  # Times have their own.
        try:
            return Signals(np.atleast_2d(apply(rows.values)), rate, rows.times)
        except ValueError as error:
            raise Problem(422, str(error)) from None

    async with uploads.upload(service, request, uploads.ROWS, query) as (body, table):
        transformed = await asyncio.to_thread(transform, body)
    response = _download(transformed, query, "channel" if query.inverse else "source")
    if table:  # The reply's body is a file, so how the table was read goes in a header.
        brief = {name: item for name, item in table.items() if name != "streams"}
        response.headers["densio-table"] = json.dumps(brief)
    return response


async def _done(service: Service, job_id: str, *kinds: Kind) -> JobRecord:
    """The job, if it has a result and is of one of the kinds, if any are named."""
    job = await service.jobs.find(job_id)
    if kinds and job.kind not in kinds:
        raise Problem(409, f"This route is for a {kinds[0]} job, but this is a {job.kind} job.")
    if job.status != "done":
        raise Problem(409, f"The job has no result: its status is {job.status}.")
    return job


async def _ask(
    service: Service,
    job: JobRecord,
    ask: Callable[[Any], object],
    given: Sequence[str],
    columns: Sequence[str] = (),
) -> Response:
    saved = await service.jobs.read(job, MODEL)

    def answer() -> Response:
        model = load_model(job.kind, saved)
        try:
            return json_response(ask(narrowed(job.kind, model, given, columns)))
        except ValueError as error:
            raise Problem(422, str(error)) from None

    return await asyncio.to_thread(answer)


def _download(table: Signals, query: DownloadQuery, name: str) -> Response:
    return StreamingResponse(
        signals.write(table._replace(rate=query.rate or table.rate), query.format, name),
        media_type=signals.MEDIA_TYPES[query.format],
        headers={"content-disposition": f'attachment; filename="{name}s.{query.format}"'},
    )
