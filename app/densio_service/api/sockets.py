"""The WebSocket routes, and the messages that they take."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Literal

import msgspec
from fastapi import APIRouter, WebSocket
from pydantic import Field, TypeAdapter

from densio_service import limits
from densio_service.api.access import Role
from densio_service.api.jobs import report
from densio_service.api.parameters import StreamName, read_options
from densio_service.api.service import Service, TheService
from densio_service.api.session import Envelope, Frame, MessageId, Session
from densio_service.api.views import Ahead, View
from densio_service.api.writes import (
    BatchOptions,
    PendingReply,
    Reply,
    WriteOptions,
    write_one,
    write_rows,
)
from densio_service.errors import Problem
from densio_service.formats import float64, json
from densio_service.hub import Render
from densio_service.jobs.scheduler import topic
from densio_service.readings import checked_name

router = APIRouter(prefix="/v1")


class Watch(Ahead):
    view: View = "pdf"
    rate: float = Field(10, ge=0, le=limits.PUSH_RATE)  # pushes a second; 0 for none

    def where(self) -> Ahead:
        """Without what does not change the message, so that subscribers share its rendering."""
        return Ahead.model_construct(**{name: getattr(self, name) for name in Ahead.model_fields})


class StreamSocketOptions(Watch, BatchOptions):
    pass


class Subscribe(Watch):
    type: Literal["subscribe", "unsubscribe"]
    id: MessageId = None
    token: str = ""
    stream: str | None = None
    job: str | None = None


class Observe(json.Readings, total=False):
    type: Literal["observe"]
    id: MessageId
    token: str


class ObserveAny(Observe, total=False):
    stream: str
    observations: json.RowList


OBSERVE, OBSERVE_ANY, SUBSCRIBE = (
    TypeAdapter(Observe),
    TypeAdapter(ObserveAny),
    TypeAdapter(Subscribe),
)


@router.websocket("/streams/{name}/ws")
async def stream_socket(service: TheService, socket: WebSocket, name: StreamName) -> None:
    session = Session(service, socket)
    options = read_options(StreamSocketOptions, socket.scope["query_string"])

    async def handle(envelope: Envelope, frame: Frame) -> PendingReply:
        session.role.require(Role.WRITER)
        if isinstance(frame, bytes):
            batch = float64.read_batch(frame, options.timed, options.precision)
        else:
            batch = json.to_one_batch(json.parse(OBSERVE, frame), options.precision)
        return write_one(service.engine, name, batch, envelope.key, options.scores)

    await session.run(handle, begin=lambda: _watch(service, session, name, options, options.rate))


@router.websocket("/ws")
async def fleet_socket(service: TheService, socket: WebSocket) -> None:
    session = Session(service, socket)
    options = read_options(WriteOptions, socket.scope["query_string"])

    async def handle(envelope: Envelope, frame: Frame) -> PendingReply | Reply:
        if isinstance(frame, bytes):
            raise Problem(422, "This socket takes JSON text. Send bytes to a stream's own socket.")
        if envelope.type == "observe":
            session.role.require(Role.WRITER)
            return _observe(service, json.parse(OBSERVE_ANY, frame), envelope.key, options)
        if envelope.type not in ("subscribe", "unsubscribe"):
            raise Problem(422, "type: Expected 'observe', 'subscribe' or 'unsubscribe'.")
        return await _subscribe(service, session, json.parse(SUBSCRIBE, frame))

    await session.run(handle)


@router.websocket("/jobs/{job_id}/ws")
async def job_socket(service: TheService, socket: WebSocket, job_id: str) -> None:
    session = Session(service, socket)

    async def handle(*_: object) -> Reply:
        raise Problem(422, "This socket only pushes.")

    await session.run(handle, begin=lambda: _watch_job(service, session, job_id, Watch().rate))


async def _subscribe(service: Service, session: Session, message: Subscribe) -> Reply:
    rate = message.rate if message.type == "subscribe" else 0
    if message.stream is not None and message.job is None:
        await _watch(service, session, checked_name(message.stream), message, rate)
        return {"type": f"{message.type}d", "stream": message.stream, "view": message.view}
    if message.job is not None and message.stream is None:
        await _watch_job(service, session, message.job, rate)
        return {"type": f"{message.type}d", "job": message.job}
    raise Problem(422, 'Name either a "stream" or a "job".')


def _observe(
    service: Service, message: ObserveAny, key: str | None, options: WriteOptions
) -> PendingReply:
    content = message.keys() - {"type", "id", "token"}
    if content == {"observations"}:
        rows = json.to_rows(message["observations"], options.precision)
        return write_rows(service.engine, rows, key, options.scores)
    if "stream" not in content or "observations" in content:
        raise Problem(422, 'Send either "stream" and its readings, or "observations".')
    batch = json.to_one_batch(message, options.precision)
    return write_one(service.engine, checked_name(message["stream"]), batch, key, options.scores)


async def _watch(service: Service, session: Session, name: str, watch: Watch, rate: float) -> None:
    where = watch.where()

    async def render() -> bytes:
        return service.views.render(name, watch.view, where)

    session.subscribe((name, watch.view), name, rate, _changes(render, {"stream": name}))


async def _watch_job(service: Service, session: Session, job_id: str, rate: float) -> None:
    async def render() -> bytes:
        while True:
            try:
                shown = await report(service.jobs, service.jobs.last_seen(job_id))
                return msgspec.json.encode({"type": "job"} | shown)
            except Problem as problem:
                if problem.status != 503:
                    raise
            await asyncio.sleep(1)  # No later change will prompt another push of the result.

    if rate:
        await service.jobs.find(job_id)
    session.subscribe(topic(job_id), topic(job_id), rate, _changes(render, {"job": job_id}))


def _changes(render: Callable[[], Awaitable[bytes]], subject: dict[str, str]) -> Render:
    """A function that gives the rendering if it has changed, or says once that it is gone."""
    last: int | None = None

    async def changed() -> str | None:
        nonlocal last
        try:
            text = await render()
        except Problem as problem:
            if last is None:  # It has not been there yet.
                return None
            gone = {"type": "deleted" if problem.status == 404 else "reset"}
            text = msgspec.json.encode(gone | subject)
        before, last = last, hash(text)
        return None if last == before else text.decode()

    return changed
