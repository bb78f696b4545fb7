"""Starting, following and ending jobs."""

import asyncio
import math
from itertools import islice
from typing import Annotated, TypeVar, cast
from urllib.parse import urlencode

import msgspec
import numpy as np
from fastapi import APIRouter, Query, Request, Response
from msgspec.structs import asdict, astuple
from pydantic import Field

from densio_service import limits
from densio_service.api import uploads
from densio_service.api.replies import json_response, returns
from densio_service.api.service import Service, TheService
from densio_service.api.spans import SpanOptions
from densio_service.api.uploads import FitBody, NameOptions, SeparationBody
from densio_service.errors import Problem
from densio_service.formats.signals import Signals
from densio_service.formats.tables import TableOptions
from densio_service.jobs.kinds import KINDS, FitOptions, SeparationOptions, choose_fit, may_be_joint
from densio_service.jobs.options import chosen
from densio_service.jobs.scheduler import Scheduler
from densio_service.jobs.store import RESULT, TIMES, VALUES, WEIGHTS, Arrays, JobRecord, Origin
from densio_service.options import Options
from densio_service.readings import checked_name
from densio_service.runtime.reader import Span
from densio_service.runtime.samples import read_sample, read_signals, time_shares
from densio_service.schema import Json
from densio_service.schema.jobs import Job, JobPage, JobReport, Kind, Status
from densio_service.schema.writes import TableReport

router = APIRouter(prefix="/v1", tags=["jobs"])

NOTES_KEPT = 100

Report = TypeVar("Report", bound=JobReport)

STARTED = returns(JobReport, 202, "Queued") | returns(JobReport, 200, "Finished within `wait`")


class WaitOptions(Options):
    wait: float = Field(
        0, ge=0, le=limits.WAIT_SECONDS, description="Seconds to wait for the job to finish."
    )


class StartOptions(WaitOptions):
    file_name: str | None = Field(
        None, max_length=limits.NAME_LENGTH, description="The job keeps it, as its `file`."
    )


class FitQuery(TableOptions, FitOptions, NameOptions, SpanOptions, StartOptions):
    pass


class SeparationQuery(TableOptions, SeparationOptions, NameOptions, SpanOptions, StartOptions):
    pass


class JobSelection(Options):
    status: Status | None = None
    limit: int = Field(100, ge=1, le=limits.PAGE)
    before: float | None = Field(None, description="Set by `next`.")


@router.post("/fits", summary="Fit a density", status_code=202, responses=STARTED)
async def start_fit(
    service: TheService, request: Request, query: Annotated[FitQuery, Query()]
) -> Response:
    """With `wait`, it answers 200 and the `result` if the fit is done by then."""
    await service.jobs.require_room()
    several = may_be_joint(_options(FitOptions, query, None))
    upload = uploads.upload(service, request, uploads.FIT, query, may_be_joint=several)
    async with upload as (body, table):
        options = _options(FitOptions, query, body)
        inputs = await _fit_inputs(service, body, _span(query, body), options)
        kind, options = choose_fit(options, inputs[VALUES].ndim > 1)
        if kind == "joint" and (names := _column_names(query, body, table)):
            options["columns"] = names
        job = await _submit(service.jobs, kind, options, inputs, _origin(query, body, table))
    return await _started(service.jobs, job, query.wait, table)


@router.post("/separations", summary="Separate mixed signals", status_code=202, responses=STARTED)
async def start_separation(
    service: TheService, request: Request, query: Annotated[SeparationQuery, Query()]
) -> Response:
    """With `wait`, it answers 200 and the `result` if the separation is done by then."""
    await service.jobs.require_room()
    async with uploads.upload(service, request, uploads.SEPARATION, query) as (body, table):
        values, rate, times = await _recording(service, body, _span(query, body))
        inputs = {VALUES: values} if times is None else {VALUES: values, TIMES: times}
        options = _options(SeparationOptions, query, body)
        if names := _column_names(query, body, table):
            options["channels"] = names
        origin = _origin(query, body, table)
        job = await _submit(service.jobs, "separation", options, inputs, origin, rate)
    return await _started(service.jobs, job, query.wait, table)


@router.get("/jobs", summary="List jobs", responses=returns(JobPage))
async def list_jobs(service: TheService, selection: Annotated[JobSelection, Query()]) -> Response:
    newest_first = reversed(await service.jobs.oldest_first())
    before = math.inf if selection.before is None else selection.before
    matches = (
        job
        for job in newest_first
        if selection.status in (None, job.status) and job.created < before
    )
    page, next_page = list(islice(matches, selection.limit)), None
    if next(matches, None):
        query = selection.model_dump(exclude_defaults=True) | {"before": page[-1].created}
        next_page = f"/v1/jobs?{urlencode(query)}"
    return json_response(JobPage([_status(service.jobs, job) for job in page], next_page))


@router.get("/jobs/{job_id}", summary="A job's status and result", responses=returns(JobReport))
async def get_job(
    service: TheService, job_id: str, query: Annotated[WaitOptions, Query()]
) -> Response:
    job = await service.jobs.wait(await service.jobs.find(job_id), query.wait)
    return json_response(await report(service.jobs, job, JobReport))


@router.post("/jobs/{job_id}/cancel", summary="Cancel a job", responses=returns(JobReport))
async def cancel_job(service: TheService, job_id: str) -> Response:
    """A job that has finished meanwhile stays as it is, with its result."""
    await service.jobs.find(job_id)
    return json_response(await report(service.jobs, await service.jobs.cancel(job_id), JobReport))


@router.delete(
    "/jobs/{job_id}",
    summary="Cancel a job, or remove one",
    responses=returns(JobReport) | {"204": {"description": "Removed"}},
)
async def delete_job(service: TheService, job_id: str) -> Response:
    """A job that is queued or running is cancelled: 200. One that has finished is removed: 204."""
    job = await service.jobs.find(job_id)
    if job.finished:
        await service.jobs.remove(job)
        return Response(status_code=204)
    return json_response(await report(service.jobs, await service.jobs.cancel(job_id), JobReport))


async def report(jobs: Scheduler, job: JobRecord, reply: type[Report]) -> Report:
    shown = reply(*astuple(_status(jobs, job)))
    if job.status == "done":  # The result is stored as JSON, and is sent without being parsed.
        shown.result = cast(Json, msgspec.Raw(await jobs.read(job, RESULT)))
    return shown


def _status(jobs: Scheduler, job: JobRecord) -> Job:
    return msgspec.convert(asdict(job) | asdict(job.origin) | {"expires": jobs.expiry(job)}, Job)


async def _submit(
    jobs: Scheduler,
    kind: Kind,
    options: Json,
    inputs: Arrays,
    origin: Origin,
    rate: int | None = None,
) -> JobRecord:
    """Queue the job, unless it is plain already that it would fail."""
    definition = KINDS[kind]
    given = options.keys() | ({"weights"} if WEIGHTS in inputs else set())
    if extra := given - definition.options:
        taken = ", ".join(sorted(definition.options))
        raise Problem(422, f"{min(extra)}: A {kind} job takes no option but {taken}.")
    try:
        await asyncio.to_thread(definition.check_shape, inputs[VALUES].shape)  # It may load numba.
    except ValueError as error:
        raise Problem(422, str(error)) from None
    return await jobs.submit(kind, options, inputs, origin, rate)


async def _started(jobs: Scheduler, job: JobRecord, wait: float, table: Json | None) -> Response:
    """The reply to starting a job. `table` says how a table was read, if the body was one."""
    job = await jobs.wait(job, wait)
    if job.bad_input:
        raise Problem(422, str(job.error), id=job.id, **({"table": table} if table else {}))
    shown = await report(jobs, job, JobReport)
    if table:
        shown.table = cast(TableReport, table)
    response = json_response(shown, 200 if job.finished else 202)
    response.headers["location"] = f"/v1/jobs/{job.id}"
    return response


def _options(model: type[Options], query: Options, body: Options | Signals | None) -> Json:
    """The job's options. The body's win over the query's."""
    given = query.model_dump(include={*model.model_fields})
    if isinstance(body, Options):
        given |= body.model_dump(include={*model.model_fields}, exclude_unset=True)
    return chosen(model.model_construct(**given))


def _span(query: SpanOptions, body: FitBody | SeparationBody | Signals) -> Span:
    """Of the streams' history. The body's ends win over the query's."""
    if not isinstance(body, Signals):
        query = query.model_copy(
            update=body.model_dump(include={"start", "end"}, exclude_none=True)
        )
    if query.has_span and (isinstance(body, Signals) or body.values is not None):
        raise Problem(422, "from, to: They select from streams' history, not from values or files.")
    return query.span()


def _column_names(
    query: NameOptions, body: FitBody | SeparationBody | Signals, table: Json | None
) -> list[str]:
    """Those that were given, or else the streams' or the table's."""
    if not isinstance(body, Signals):
        return body.column_names or query.column_names or body.streams or []
    return query.column_names or (list(table["streams"]) if table else [])


def _origin(
    query: FitQuery | SeparationQuery, body: FitBody | SeparationBody | Signals, table: Json | None
) -> Origin:
    stream = body.stream if isinstance(body, FitBody) else None
    columns = [stream] if stream else _column_names(query, body, table)
    notes = [*table["notes"], *(f"Skipped. {what}" for what in table["skipped"])] if table else []
    if (more := len(notes) - NOTES_KEPT) > 0:
        notes[NOTES_KEPT:] = [f"And {more:,} more."]
    return Origin(query.file_name, columns, notes)


async def _fit_inputs(
    service: Service, body: FitBody | Signals, span: Span, options: Json
) -> Arrays:
    if isinstance(body, Signals):
        return {VALUES: np.atleast_1d(body.values.squeeze())}
    if [body.values, body.stream, body.streams].count(None) != 2:
        raise Problem(422, 'Send either "values" or "stream", or for a joint fit "streams".')
    weights = None if body.weights is None else uploads.as_numbers(body.weights, "weights")
    if body.stream is not None:
        sample = await read_sample(service.streams, checked_name(body.stream), span)
        values = sample.values
        if weights is None and options.get("method") != "transition":
            weights = await asyncio.to_thread(time_shares, sample)
    elif body.streams is not None:
        names = list(map(checked_name, body.streams))
        values = (await read_signals(service.streams, names, span)).values
    elif uploads.are_rows(body.values):
        values = uploads.as_rows(cast(uploads.Rows, body.values))
    else:
        values = uploads.as_numbers(cast(uploads.Values, body.values), "values")
    return {VALUES: values} if weights is None else {VALUES: values, WEIGHTS: weights}


async def _recording(service: Service, body: SeparationBody | Signals, span: Span) -> Signals:
    if isinstance(body, Signals):
        return body
    if body.values is not None and body.streams is None:
        return Signals(uploads.as_rows(body.values))
    if body.streams is not None and body.values is None:
        return await read_signals(service.streams, list(map(checked_name, body.streams)), span)
    raise Problem(422, 'Send either "values" or "streams".')
