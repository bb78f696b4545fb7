"""Enough of InfluxDB's v1 and v2 APIs for Telegraf and Influx's clients to write."""

import asyncio
from typing import Annotated
from urllib.parse import parse_qs

from fastapi import APIRouter, Query, Request, Response

from densio_service import limits
from densio_service.api.bodies import PARSED_IN_A_THREAD
from densio_service.api.receipts import raise_if_none_accepted
from densio_service.api.service import Service, TheService
from densio_service.api.writes import write_rows
from densio_service.errors import Problem
from densio_service.formats import line_protocol
from densio_service.formats.line_protocol import Lines
from densio_service.schema.writes import WriteReply

router = APIRouter(tags=["InfluxDB"])

VERSION = {"x-influxdb-version": "2.7-densio"}
"""Clients look for this header, and some for a 2 in it."""

LINES_NAMED = 3

Bucket = Annotated[str, Query(min_length=1, max_length=limits.NAME_LENGTH, examples=["plant"])]
TEXT = {"schema": {"type": "string"}, "example": "boiler,site=north temperature=71.5,burning=true"}
LINES = {"requestBody": {"required": True, "content": {"text/plain": TEXT}}}


@router.post("/api/v2/write", summary="Write line protocol", status_code=204, openapi_extra=LINES)
async def write_v2(
    service: TheService, request: Request, bucket: Bucket, precision: str = "ns"
) -> None:
    await _write(service, request, bucket, precision)


@router.post("/write", summary="Write line protocol, v1", status_code=204, openapi_extra=LINES)
async def write_v1(
    service: TheService, request: Request, db: Bucket, rp: str = "", precision: str = "ns"
) -> None:
    bucket = db if rp in ("", "autogen") else f"{db}/{rp[: limits.NAME_LENGTH]}"
    await _write(service, request, bucket, precision or "ns")


@router.head("/ping", include_in_schema=False, status_code=204)
@router.get("/ping", summary="Answers 204", status_code=204)
async def ping(response: Response) -> None:
    response.headers.update(VERSION)


@router.get("/health", summary="Health, in InfluxDB's words")
async def health(service: TheService) -> dict[str, str]:
    await service.streams.require_health()
    return {"name": "densio", "status": "pass", "message": "ready for writes"}


@router.get("/query", include_in_schema=False)
@router.post("/query", summary="Takes CREATE DATABASE, which Telegraf sends first")
async def query(request: Request, q: str = "") -> dict[str, list[dict[str, int]]]:
    form = parse_qs((await request.body())[:4096].decode("latin-1"))
    if not form.get("q", [q])[0].upper().lstrip().startswith("CREATE DATABASE"):
        raise _refusal(400, "Densio answers no queries but CREATE DATABASE. See /v1/streams.")
    return {"results": [{"statement_id": 0}]}


async def _write(service: Service, request: Request, bucket: str, precision: str) -> None:
    """Good lines are kept whatever the answer. Telegraf resends only after a 413 or a 503."""
    body = await request.body()
    try:
        if len(body) < PARSED_IN_A_THREAD:
            lines = line_protocol.parse(body, bucket, precision)
        else:
            lines = await asyncio.to_thread(line_protocol.parse, body, bucket, precision)
        key = request.headers.get("idempotency-key")
        reply = await write_rows(service.streams, lines.rows, key, scores=False)()
        if lines.faults or reply.rejected:
            raise _partial_write(lines, reply)
        raise_if_none_accepted(reply)
    except Problem as problem:
        raise _refusal(problem.status, problem.detail, **problem.extra) from None


def _partial_write(lines: Lines, reply: WriteReply) -> Problem:
    faults = {lines.record_of(each.index): each.reason for each in reply.rejections} | lines.faults
    named = [(*lines.locate(record), faults[record]) for record in sorted(faults)[:LINES_NAMED]]
    causes = " ".join(f"Line {number}, {text[:100]!r}: {cause}" for number, text, cause in named)
    counts = f"{len(lines.faults)} lines unreadable, {reply.rejected} readings rejected"
    detail = f"partial write: {counts}, the rest kept. {causes}"
    return Problem(400, detail, line=named[0][0], **reply.totals())


def _refusal(status: int, detail: str, **extra: object) -> Problem:
    """With the members in which v2 and v1 clients look for the cause."""
    code = "unavailable" if status == 503 else "invalid"
    return Problem(status, detail, code=code, message=detail, error=detail, **extra)
