"""Enough of InfluxDB's three APIs for Telegraf and InfluxDB's clients to write."""

from typing import Annotated
from urllib.parse import parse_qs

from fastapi import APIRouter, Query, Request, Response

from densio_service import limits
from densio_service.api.bodies import parse_body
from densio_service.api.receipts import raise_if_none_accepted
from densio_service.api.replies import json_response
from densio_service.api.service import Service, TheService
from densio_service.api.writes import Key, write_rows
from densio_service.errors import Problem
from densio_service.formats import line_protocol
from densio_service.formats.line_protocol import Lines
from densio_service.schema.writes import WriteReply

router = APIRouter(tags=["InfluxDB"])

V1_PATHS = ("/write", "/query")
WRITE_PATHS = ("/write", "/api/v2/write", "/api/v3/write_lp")
PATHS = {*V1_PATHS, *WRITE_PATHS, "/ping", "/health"}

VERSION = "2.7-densio"
"""Some clients look for a 2 in it."""

LINES_NAMED = 3
"""An error quotes this many of the lines at fault."""

Bucket = Annotated[str, Query(min_length=1, max_length=limits.NAME_LENGTH, examples=["plant"])]
TEXT = {"schema": {"type": "string"}, "example": "boiler,site=north temperature=71.5,burning=true"}
LINES = {"requestBody": {"required": True, "content": {"text/plain": TEXT}}}


@router.post("/write", summary="Write line protocol, v1", status_code=204, openapi_extra=LINES)
async def write_v1(
    service: TheService, request: Request, db: Bucket, rp: str = "", precision: str = "ns"
) -> None:
    bucket = db if rp in ("", "autogen") else f"{db}/{rp[: limits.NAME_LENGTH]}"
    await _write(service, request, bucket, precision or "ns")


@router.post("/api/v2/write", summary="Write line protocol", status_code=204, openapi_extra=LINES)
async def write_v2(
    service: TheService, request: Request, bucket: Bucket, precision: str = "ns"
) -> None:
    await _write(service, request, bucket, precision)


@router.post(
    "/api/v3/write_lp", summary="Write line protocol, v3", status_code=204, openapi_extra=LINES
)
async def write_v3(
    service: TheService,
    request: Request,
    db: Bucket,
    precision: str = "auto",
    accept_partial: bool = True,
) -> None:
    await _write(service, request, db, precision, accept_partial)


@router.get(
    "/ping",
    summary="Answers 204",
    status_code=204,
    responses={200: {"description": "With `verbose=true`", "model": dict[str, str]}},
)
async def ping(verbose: str = "false") -> Response:
    is_verbose = verbose not in ("", "0", "false")
    response = json_response({"version": VERSION}) if is_verbose else Response(status_code=204)
    response.headers["x-influxdb-version"] = VERSION
    return response


@router.get("/health", summary="Health, in InfluxDB's words")
async def health(service: TheService) -> dict[str, str]:
    await service.streams.require_health()
    return {"name": "densio", "status": "pass", "message": "ready for writes"}


@router.get("/query", include_in_schema=False)
@router.post("/query", summary="Takes CREATE DATABASE, which Telegraf sends first")
async def query(request: Request, q: str = "") -> dict[str, list[dict[str, int]]]:
    form = parse_qs((await request.body())[:4096].decode("latin-1"))
    if not form.get("q", [q])[0].upper().lstrip().startswith("CREATE DATABASE"):
        raise Problem(400, "Densio answers no queries but CREATE DATABASE. See /v1/streams.")
    return {"results": [{"statement_id": 0}]}


def error_members(problem: Problem) -> dict[str, object]:
    """Those in which InfluxDB's clients look for the cause of an error."""
    code = {401: "unauthorized", 403: "forbidden", 503: "unavailable"}.get(problem.status)
    return {"code": code or "invalid", "message": problem.detail, "error": problem.detail}


async def _write(
    service: Service, request: Request, bucket: str, precision: str, accept_partial: bool = True
) -> None:
    """A reading that its stream rejects is counted there, and does not fail the batch.

    After a 400, Telegraf sends only one batch at each flush. One field of free text would
    otherwise slow it until its buffer overflowed, and good readings were lost.
    """
    lines = await parse_body(service, line_protocol.parse, await request.body(), bucket, precision)
    if lines.faults and not accept_partial:
        summary = f"{len(lines.faults)} lines unreadable, so nothing was written."
        raise _bad_lines(summary, lines, lines.faults)
    key = request.headers.get("idempotency-key")
    reply = await write_rows(service.streams, lines.rows, Key(key), scores=False)()
    may_reject = accept_partial and (reply.accepted or reply.duplicate or reply.missing)
    if lines.faults or reply.over_stream_limit or (reply.rejected and not may_reject):
        raise _partial_write(lines, reply)
    raise_if_none_accepted(reply)


def _partial_write(lines: Lines, reply: WriteReply) -> Problem:
    rejected = f"{reply.rejected} readings rejected"
    if reply.over_stream_limit:
        rejected += f" ({reply.over_stream_limit} for new streams beyond --max-streams)"
    summary = f"partial write: {len(lines.faults)} lines unreadable, {rejected}, the rest kept."
    faults = {lines.record_of(each.index): each.reason for each in reply.rejections} | lines.faults
    return _bad_lines(summary, lines, faults, **reply.totals())


def _bad_lines(summary: str, lines: Lines, faults: dict[int, str], **extra: object) -> Problem:
    named = [(*lines.locate(record), faults[record]) for record in sorted(faults)[:LINES_NAMED]]
    causes = " ".join(f"Line {number}, {text[:100]!r}: {cause}" for number, text, cause in named)
    return Problem(400, f"{summary} {causes}", line=named[0][0], **extra)
