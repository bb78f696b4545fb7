"""The WebSocket routes, and the messages that they take."""

from typing import Literal

from fastapi import APIRouter, WebSocket
from pydantic import TypeAdapter

from densio_service.api.access import Role
from densio_service.api.parameters import StreamName, read_options
from densio_service.api.service import Service, TheService
from densio_service.api.websocket.outbox import MessageId
from densio_service.api.websocket.pushes import (
    Subscribe,
    SubscriptionOptions,
    subscribe,
    subscribe_to_job,
    subscribe_to_stream,
)
from densio_service.api.websocket.session import Envelope, Message, Session
from densio_service.api.writes import (
    BatchOptions,
    Key,
    PendingReply,
    WriteOptions,
    write_one,
    write_rows,
)
from densio_service.errors import Problem
from densio_service.formats import float64, json
from densio_service.options import Options
from densio_service.readings import checked_name
from densio_service.schema import Json

router = APIRouter(prefix="/v1")


class StreamSocketOptions(SubscriptionOptions, BatchOptions):
    pass


class Observe(json.Readings, total=False):
    type: Literal["observe"]
    id: MessageId
    token: str


class ObserveAny(Observe, total=False):
    stream: str
    observations: json.RowList


OBSERVE = TypeAdapter(Observe)
OBSERVE_ANY = TypeAdapter(ObserveAny)
SUBSCRIBE = TypeAdapter(Subscribe)

OPTIONS: dict[str, type[Options]] = {
    "/v1/streams/{name}/ws": StreamSocketOptions,
    "/v1/ws": WriteOptions,
}
"""What each route's query may hold, since OpenAPI cannot say. Any other route takes none."""


@router.websocket("/streams/{name}/ws")
async def stream_socket(service: TheService, socket: WebSocket, name: StreamName) -> None:
    options = read_options(StreamSocketOptions, socket.scope["query_string"])
    session = Session(service, socket)

    async def handle(envelope: Envelope, message: Message) -> PendingReply:
        session.role.require(Role.WRITER)
        if isinstance(message, bytes):
            batch = float64.read_batch(message, options.timed, options.precision)
        else:
            batch = json.to_one_batch(json.parse(OBSERVE, message), options.precision)
        return write_one(service.streams, name, batch, envelope.key, options.scores)

    await session.run(
        handle,
        on_admitted=lambda: subscribe_to_stream(service, session, name, options, options.rate),
    )


@router.websocket("/ws")
async def fleet_socket(service: TheService, socket: WebSocket) -> None:
    options = read_options(WriteOptions, socket.scope["query_string"])
    session = Session(service, socket)

    async def handle(envelope: Envelope, message: Message) -> PendingReply | Json:
        if isinstance(message, bytes):
            raise Problem(422, "This socket takes JSON text. Send bytes to a stream's own socket.")
        if envelope.type == "observe":
            session.role.require(Role.WRITER)
            return _observe(service, json.parse(OBSERVE_ANY, message), envelope.key, options)
        if envelope.type not in ("subscribe", "unsubscribe"):
            raise Problem(422, "type: Expected 'observe', 'subscribe' or 'unsubscribe'.")
        return await subscribe(service, session, json.parse(SUBSCRIBE, message))

    await session.run(handle)


@router.websocket("/jobs/{job_id}/ws")
async def job_socket(service: TheService, socket: WebSocket, job_id: str) -> None:
    session = Session(service, socket)

    async def handle(*_: object) -> Json:
        raise Problem(422, "This socket only pushes.")

    rate = SubscriptionOptions().rate
    await session.run(handle, on_admitted=lambda: subscribe_to_job(service, session, job_id, rate))


def _observe(
    service: Service, message: ObserveAny, key: Key, options: WriteOptions
) -> PendingReply:
    content = message.keys() - {"type", "id", "token"}
    if content == {"observations"}:
        rows = json.to_rows(message["observations"], options.precision)
        return write_rows(service.streams, rows, key, options.scores)
    if "stream" not in content or "observations" in content:
        raise Problem(422, 'Send either "stream" and its readings, or "observations".')
    batch = json.to_one_batch(message, options.precision)
    return write_one(service.streams, checked_name(message["stream"]), batch, key, options.scores)
