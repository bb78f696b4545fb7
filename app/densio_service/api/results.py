"""Using a finished job. Whatever computes does so in a thread, off the event loop."""

import asyncio
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from msgspec.structs import astuple
from pydantic import Field

import densio
from densio_service import limits
from densio_service.api import uploads
from densio_service.api.replies import json_response, returns
from densio_service.api.service import Service, TheService
from densio_service.distributions import GridOptions, describe
from densio_service.errors import Problem
from densio_service.formats import signals
from densio_service.formats.signals import Signals
from densio_service.formats.tables import TableOptions
from densio_service.jobs.store import MODEL, SOURCES, TIMES, Job, Kind
from densio_service.options import Options
from densio_service.schema.views import Draws, EvaluatedFit

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["results"])


class Given(Options):
    given: float | None = Field(None, description="For a transition fit: the previous value.")


class Evaluation(GridOptions, Given):
    pass


class Drawing(Given):
    n: int = Field(1000, ge=1, le=limits.BATCH_LENGTH)
    seed: int | None = Field(None, ge=0)


class Download(Options):
    format: signals.Format = "json"
    rate: int | None = Field(
        None, ge=1, le=1_000_000, description="For WAV. By default the input's, or 44,100."
    )


class Transformation(TableOptions, Download):
    inverse: bool = Field(False, description="Rebuild channels from rows of sources.")


@router.get("/pdf", summary="Evaluate a fit", responses=returns(EvaluatedFit))
async def evaluate_fit(
    service: TheService, job_id: str, query: Annotated[Evaluation, Query()]
) -> Response:
    def evaluate(law: densio.Distribution) -> object:
        described = EvaluatedFit(*astuple(describe(law, query)))
        if isinstance(law, densio.Fit) and law.continuous_mass and query.given is None:
            described.score = law.score(described.x).tolist()
        return described

    return await _ask_fit(service, job_id, query.given, evaluate)


@router.get("/samples", summary="Draw from a fit", responses=returns(Draws))
async def sample_fit(
    service: TheService, job_id: str, query: Annotated[Drawing, Query()]
) -> Response:
    return await _ask_fit(
        service, job_id, query.given, lambda law: Draws(law.rvs(query.n, query.seed).tolist())
    )


@router.get("/model", summary="The fitted model, for the library's `from_json`")
async def download_model(service: TheService, job_id: str) -> Response:
    job = await _done(service, job_id, "fit", "transition", "separation")
    return Response(await service.jobs.read(job, MODEL), media_type="application/json")


@router.get("/sources", summary="Download separated sources")
async def download_sources(
    service: TheService, job_id: str, query: Annotated[Download, Query()]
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
    service: TheService, job_id: str, request: Request, query: Annotated[Transformation, Query()]
) -> Response:
    """For a table, the header `Densio-Table` says what was read."""
    job = await _done(service, job_id, "separation")
    model = await service.jobs.read(job, MODEL)

    def transform(body: uploads.Table | Signals) -> Signals:
        rows = body if isinstance(body, Signals) else Signals(uploads.as_table(body.values or []))
        separation = densio.Separation.from_json(model.decode())
        apply = separation.inverse_transform if query.inverse else separation.transform
        rate = (rows.rate or job.rate) if rows.times is None else None  # Times have their own.
        try:
            return Signals(np.atleast_2d(apply(rows.values)), rate, rows.times)
        except ValueError as error:
            raise Problem(422, str(error)) from None

    async with uploads.upload(service, request, uploads.TABLE, query) as (body, extra):
        transformed = await asyncio.to_thread(transform, body)
    response = _download(transformed, query, "channel" if query.inverse else "source")
    if extra:  # The reply's body is a file, so how the table was read goes in a header.
        brief = {name: item for name, item in extra["table"].items() if name != "streams"}
        response.headers["densio-table"] = json.dumps(brief)
    return response


async def _done(service: Service, job_id: str, *kinds: Kind) -> Job:
    """The job, if it is of one of these kinds and has a result."""
    job = await service.jobs.find(job_id)
    if job.kind not in kinds:
        raise Problem(409, f"This route is for a {kinds[0]}, but the job is a {job.kind}.")
    if job.status != "done":
        raise Problem(409, f"The job has no result: its status is {job.status}.")
    return job


async def _ask_fit(
    service: Service, job_id: str, given: float | None, ask: Callable[[densio.Distribution], object]
) -> Response:
    job = await _done(service, job_id, "fit", "transition")
    saved = (await service.jobs.read(job, MODEL)).decode()
    return await asyncio.to_thread(lambda: json_response(ask(_fitted_law(job, saved, given))))


def _fitted_law(job: Job, saved: str, given: float | None) -> densio.Distribution:
    if job.kind == "transition":
        return densio.TransitionFit.from_json(saved).given(given)
    if given is not None:
        raise Problem(422, 'given: It needs a fit made with "method": "transition".')
    return densio.Fit.from_json(saved)


def _download(table: Signals, query: Download, name: str) -> Response:
    return StreamingResponse(
        signals.write(table._replace(rate=query.rate or table.rate), query.format, name),
        media_type=signals.MEDIA_TYPES[query.format],
        headers={"content-disposition": f'attachment; filename="{name}s.{query.format}"'},
    )
