"""The WebSocket routes, and the messages that they take."""

from functools import partial
from typing import Literal

import msgspec
from fastapi import APIRouter, WebSocket
from pydantic import TypeAdapter

from densio_service.api.access import Role
from densio_service.api.parameters import StreamName, read_options
from densio_service.api.service import Service, TheService
from densio_service.api.websocket.answers import MessageId
from densio_service.api.websocket.pushes import (
    Interest,
    Subscribe,
    subscribe,
    watch_job,
    watch_stream,
)
from densio_service.api.websocket.session import Envelope, Frame, Session
from densio_service.api.writes import (
    BatchOptions,
    PendingReply,
    WriteOptions,
    point_for,
    write_one,
    write_rows,
)
from densio_service.core.commands import AnyCommand
from densio_service.errors import Problem
from densio_service.formats import float64, json
from densio_service.formats.cells import Cell, read_time
from densio_service.readings import checked_name, is_name
from densio_service.schema import Json

router = APIRouter(prefix="/v1")


class StreamSocketOptions(Interest, BatchOptions):
    pass


class Observe(json.Readings, total=False):
    type: Literal["observe"]
    id: MessageId
    token: str


class ObserveAny(Observe, total=False):
    stream: str
    observations: json.RowList


class OneReading(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """The commonest message, which msgspec reads faster. All else is left to pydantic."""

    value: float
    time: Cell = None
    id: MessageId = None
    stream: str | msgspec.UnsetType = msgspec.UNSET
    type: Literal["observe"] = "observe"


LONGEST_READING = 1000
read_one = msgspec.json.Decoder(OneReading).decode
OBSERVE, OBSERVE_ANY, SUBSCRIBE = (
    TypeAdapter(Observe),
    TypeAdapter(ObserveAny),
    TypeAdapter(Subscribe),
)


@router.websocket("/streams/{name}/ws")
async def stream_socket(service: TheService, socket: WebSocket, name: StreamName) -> None:
    options = read_options(StreamSocketOptions, socket.scope["query_string"])
    session = Session(service, socket, partial(_recognise, name, options))

    async def handle(envelope: Envelope, frame: Frame) -> PendingReply:
        session.role.require(Role.WRITER)
        if isinstance(frame, bytes):
            batch = float64.read_batch(frame, options.timed, options.precision)
        else:
            batch = json.to_one_batch(json.parse(OBSERVE, frame), options.precision)
        return write_one(service.streams, name, batch, envelope.key, options.scores)

    await session.run(
        handle, begin=lambda: watch_stream(service, session, name, options, options.rate)
    )


@router.websocket("/ws")
async def fleet_socket(service: TheService, socket: WebSocket) -> None:
    options = read_options(WriteOptions, socket.scope["query_string"])
    session = Session(service, socket, partial(_recognise, None, options))

    async def handle(envelope: Envelope, frame: Frame) -> PendingReply | Json:
        if isinstance(frame, bytes):
            raise Problem(422, "This socket takes JSON text. Send bytes to a stream's own socket.")
        if envelope.type == "observe":
            session.role.require(Role.WRITER)
            return _observe(service, json.parse(OBSERVE_ANY, frame), envelope.key, options)
        if envelope.type not in ("subscribe", "unsubscribe"):
            raise Problem(422, "type: Expected 'observe', 'subscribe' or 'unsubscribe'.")
        return await subscribe(service, session, json.parse(SUBSCRIBE, frame))

    await session.run(handle)


@router.websocket("/jobs/{job_id}/ws")
async def job_socket(service: TheService, socket: WebSocket, job_id: str) -> None:
    session = Session(service, socket)

    async def handle(*_: object) -> Json:
        raise Problem(422, "This socket only pushes.")

    await session.run(handle, begin=lambda: watch_job(service, session, job_id, Interest().rate))


def _recognise(
    name: str | None, options: WriteOptions, text: Frame
) -> tuple[MessageId, AnyCommand] | None:
    """The id and command of a message that is just one valid number. The handler gets all others.

    `name` is that of the socket's own stream, if it has one.
    """
    if len(text) > LONGEST_READING or options.scores:
        return None
    try:
        reading = read_one(text)
        if reading.stream is not msgspec.UNSET:
            name = reading.stream if name is None and is_name(reading.stream) else None
        if name is None:
            return None
        time = None if reading.time is None else read_time(reading.time, options.precision)
        key = None if reading.id is None else str(reading.id)
        return reading.id, point_for(name, reading.value, time, key)
    except (msgspec.DecodeError, UnicodeError, Problem):
        return None


def _observe(
    service: Service, message: ObserveAny, key: str | None, options: WriteOptions
) -> PendingReply:
    content = message.keys() - {"type", "id", "token"}
    if content == {"observations"}:
        rows = json.to_rows(message["observations"], options.precision)
        return write_rows(service.streams, rows, key, options.scores)
    if "stream" not in content or "observations" in content:
        raise Problem(422, 'Send either "stream" and its readings, or "observations".')
    batch = json.to_one_batch(message, options.precision)
    return write_one(service.streams, checked_name(message["stream"]), batch, key, options.scores)
