"""Starting, following and ending jobs."""

import asyncio
import math
from itertools import islice
from typing import Annotated, Any
from urllib.parse import urlencode

import msgspec
import numpy as np
from fastapi import APIRouter, Query, Request, Response
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from densio_service import limits
from densio_service.api import uploads
from densio_service.api.replies import json_response
from densio_service.api.service import Service, TheService
from densio_service.api.uploads import FitBody, FitOptions, SeparationBody, SeparationOptions
from densio_service.errors import Problem
from densio_service.formats.signals import Signals
from densio_service.formats.tables import TableOptions
from densio_service.jobs.scheduler import Scheduler
from densio_service.jobs.store import RESULT, TIMES, VALUES, WEIGHTS, Job, Kind, Status
from densio_service.options import Options
from densio_service.readings import checked_name
from densio_service.runtime.queries import TakeSample
from densio_service.runtime.samples import Sample, decode_sample, side_by_side

router = APIRouter(prefix="/v1", tags=["jobs"])

SHOWN_FIELDS = "id", "kind", "status", "progress", "options", "created", "finished", "error"
"""The part of a job's record that its report has."""


class Waiting(Options):
    wait: float = Field(
        0, ge=0, le=limits.WAIT_SECONDS, description="Seconds to wait for the job to finish."
    )


class FitQuery(TableOptions, FitOptions, Waiting):
    pass


class SeparationQuery(TableOptions, SeparationOptions, Waiting):
    pass


class JobSelection(Options):
    status: Status | None = None
    limit: int = Field(100, ge=1, le=limits.PAGE)
    before: float | None = Field(None, description="Set by `next`.")


class JobReport(BaseModel):
    id: str
    kind: Kind
    status: Status
    progress: float = Field(description="From 0 to 1.")
    options: dict[str, Any]
    created: float
    finished: float | None
    expires: float | None
    error: str | None
    result: dict[str, Any] | None = Field(None, description="Present once the job is done.")
    table: dict[str, Any] | None = Field(None, description="In the reply to a table's upload.")


class JobPage(BaseModel):
    jobs: list[JobReport] = Field(description="Newest first, without their results.")
    next: str | None


@router.post("/fits", summary="Fit a density", status_code=202, response_model=JobReport)
async def start_fit(
    service: TheService, request: Request, query: Annotated[FitQuery, Query()]
) -> Response:
    """With `wait`, it answers 200 and the `result` if the fit is done by then."""
    await service.jobs.require_room()
    async with uploads.upload(service, request, uploads.FIT, query) as (body, extra):
        options = _chosen(FitOptions, query, body)
        kind: Kind = "transition" if options.get("method") == "transition" else "fit"
        inputs = await _fit_inputs(service, body)
        if kind == "transition":
            del options["method"]
            if options.keys() - {"kernels"} or WEIGHTS in inputs:
                raise Problem(422, "A transition fit takes no weights, and no option but kernels.")
        job = await service.jobs.submit(kind, options, inputs)
    return await _started(service.jobs, job, query.wait, extra)


@router.post(
    "/separations", summary="Separate mixed signals", status_code=202, response_model=JobReport
)
async def start_separation(
    service: TheService, request: Request, query: Annotated[SeparationQuery, Query()]
) -> Response:
    """With `wait`, it answers 200 and the `result` if the separation is done by then."""
    await service.jobs.require_room()
    async with uploads.upload(service, request, uploads.SEPARATION, query) as (body, extra):
        values, rate, times = body if isinstance(body, Signals) else await _recording(service, body)
        await asyncio.to_thread(_check_recording, values)
        inputs = {VALUES: values} if times is None else {VALUES: values, TIMES: times}
        options = _chosen(SeparationOptions, query, body)
        job = await service.jobs.submit("separation", options, inputs, rate)
    return await _started(service.jobs, job, query.wait, extra)


@router.get("/jobs", summary="List jobs", response_model=JobPage)
async def list_jobs(service: TheService, selection: Annotated[JobSelection, Query()]) -> Response:
    newest_first = reversed(await service.jobs.oldest_first())
    before = math.inf if selection.before is None else selection.before
    matches = (
        job
        for job in newest_first
        if selection.status in (None, job.status) and job.created < before
    )
    page, following = list(islice(matches, selection.limit)), None
    if next(matches, None):
        query = selection.model_dump(exclude_defaults=True) | {"before": page[-1].created}
        following = f"/v1/jobs?{urlencode(query)}"
    return json_response({"jobs": [_status(service.jobs, job) for job in page], "next": following})


@router.get("/jobs/{job_id}", summary="A job's status and result", response_model=JobReport)
async def get_job(service: TheService, job_id: str, query: Annotated[Waiting, Query()]) -> Response:
    job = await service.jobs.wait(await service.jobs.find(job_id), query.wait)
    return json_response(await report(service.jobs, job))


@router.post("/jobs/{job_id}/cancel", summary="Cancel a job", response_model=JobReport)
async def cancel_job(service: TheService, job_id: str) -> Response:
    """A job that has finished meanwhile stays as it is, with its result."""
    await service.jobs.find(job_id)
    return json_response(await report(service.jobs, await service.jobs.cancel(job_id)))


@router.delete("/jobs/{job_id}", summary="Cancel a job, or remove one", response_model=JobReport)
async def delete_job(service: TheService, job_id: str) -> Response:
    """A job that is queued or running is cancelled: 200. One that has finished is removed: 204."""
    job = await service.jobs.find(job_id)
    if job.finished:
        await service.jobs.remove(job)
        return Response(status_code=204)
    return json_response(await report(service.jobs, await service.jobs.cancel(job_id)))


async def report(jobs: Scheduler, job: Job) -> dict[str, Any]:
    """A `JobReport`, as builtins."""
    if job.status != "done":
        return _status(jobs, job)
    return _status(jobs, job) | {"result": msgspec.Raw(await jobs.read(job, RESULT))}


def _status(jobs: Scheduler, job: Job) -> dict[str, Any]:
    return {name: getattr(job, name) for name in SHOWN_FIELDS} | {"expires": jobs.expiry(job)}


async def _started(jobs: Scheduler, job: Job, wait: float, extra: dict[str, Any]) -> Response:
    """The reply to starting a job. `extra` goes into it, and says how a table was read."""
    job = await jobs.wait(job, wait)
    if job.bad_input:
        raise Problem(422, str(job.error), id=job.id, **extra)
    response = json_response(await report(jobs, job) | extra, 200 if job.finished else 202)
    response.headers["location"] = f"/v1/jobs/{job.id}"
    return response


def _chosen(model: type[Options], query: Options, body: Options | Signals) -> dict[str, Any]:
    """The options that differ from their defaults. The body's win over the query's."""
    chosen = query.model_dump(include={*model.model_fields})
    if isinstance(body, Options):
        chosen |= body.model_dump(include={*model.model_fields}, exclude_unset=True)
    return model.model_construct(**chosen).model_dump(exclude_defaults=True)


async def _fit_inputs(service: Service, body: FitBody | Signals) -> dict[str, NDArray[Any]]:
    if isinstance(body, Signals):
        inputs = {VALUES: np.atleast_1d(body.values.squeeze())}
    elif body.values is not None and body.stream is None:
        inputs = {VALUES: uploads.as_numbers(body.values, "values")}
    elif body.stream is not None and body.values is None:
        inputs = {VALUES: (await _sample(service, body.stream)).values}
    else:
        raise Problem(422, 'Send either "values" or "stream".')
    if isinstance(body, FitBody) and body.weights is not None:
        inputs[WEIGHTS] = uploads.as_numbers(body.weights, "weights")
    if inputs[VALUES].ndim != 1 or not len(inputs[VALUES]):
        shape = inputs[VALUES].shape
        raise Problem(422, f"A fit takes one column of values, not an array of shape {shape}.")
    return inputs


async def _recording(service: Service, body: SeparationBody) -> Signals:
    if body.values is not None and body.streams is None:
        return Signals(uploads.as_table(body.values))
    if body.streams is not None and body.values is None:
        return side_by_side(await asyncio.gather(*(_sample(service, n) for n in body.streams)))
    raise Problem(422, 'Send either "values" or "streams".')


async def _sample(service: Service, name: str) -> Sample:
    return decode_sample(await service.streams.read(TakeSample(checked_name(name))))


def _check_recording(values: NDArray[Any]) -> None:
    from densio.separation import check_shape  # A slow import, so this runs in a thread.

    if values.ndim != 2:
        raise Problem(422, f"Separation takes rows of channels, not the shape {values.shape}.")
    try:
        check_shape(*values.shape)
    except ValueError as error:
        raise Problem(422, str(error)) from None
