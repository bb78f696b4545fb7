"""uvicorn's HTTP connection, with the limits that it lacks."""

import asyncio
from collections.abc import Hashable, Sized
from typing import Any, cast

from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from densio_service import limits
from densio_service.api.replies import problem_response
from densio_service.api.service import Service
from densio_service.errors import Problem
from densio_service.server.patience import Waits
from densio_service.server.transport import GatheringTransport


class Connection(HttpToolsProtocol):
    def __init__(self, service: Service, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._service, self.waits = service, Waits()
        self._body_bytes = 0
        self._head_bytes = 0  # since a head ended, or some of a body came

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.output = GatheringTransport(transport)
        super().connection_made(cast(asyncio.Transport, self.output))
        self.flow = _Flow(transport, self.pipeline)
        if len(self.connections) > (limit := self._service.settings.max_connections):
            self._refuse(Problem(503, f"The limit is {limit:,} connections (--max-connections)."))

    def data_received(self, data: bytes) -> None:
        cycle = self.cycle
        self._head_bytes += len(data)
        HttpToolsProtocol.data_received(self, data)  # `super()` would show in the cost of a write.
        if self.cycle is not cycle:
            self._head_bytes = 0
        elif self._head_bytes > limits.SMALL_BYTES:
            detail = f"A URL and its headers may have at most {limits.SMALL_BYTES:,} bytes."
            self._refuse(Problem(431, detail))

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        self._body_bytes += len(body)
        HttpToolsProtocol.on_body(self, body)

    def awaited(self) -> tuple[Hashable, int]:
        cycle = self.cycle
        if self.timeout_keep_alive_task or self.flow.read_paused:
            return None, 0
        if cycle is None or cycle.response_complete:  # A head, or the rest of a refused body.
            return ("head", cycle), 0
        is_due = cycle.more_body and not cycle.waiting_for_100_continue
        return (cycle if is_due else None), self._body_bytes

    def give_up(self) -> None:
        cycle = self.cycle
        if self.scope is None or (cycle and cycle.scope is self.scope and cycle.response_started):
            self.output.close()  # Nothing was asked, or it has been answered.
            return
        seconds = self._service.settings.stall_seconds
        self._refuse(
            Problem(
                408,
                f"The request came too slowly. Send its head within {seconds} seconds, and its body"
                f" at {limits.BYTES_A_SECOND:,} bytes a second or more.",
            )
        )

    def send_400_response(self, msg: str) -> None:
        if len(getattr(self, "url", b"")) > limits.URL_BYTES:
            detail = f"A URL may have at most {limits.URL_BYTES:,} bytes. Ask for less at a time."
            self._refuse(Problem(414, detail))
        else:
            self._refuse(Problem(400, "The request is not valid HTTP. Percent-encode its URL."))

    def _refuse(self, problem: Problem) -> None:
        response = problem_response(problem)
        headers = [*response.raw_headers, (b"connection", b"close")]
        head = b"".join(b"%s: %s\r\n" % header for header in headers)
        self.output.write(STATUS_LINE[problem.status] + head + b"\r\n" + response.body)
        self.output.close()


class _Flow(FlowControl):
    """uvicorn reads on after each reply, however many pipelined requests are still waiting."""

    def __init__(self, transport: asyncio.Transport, pipeline: Sized) -> None:
        super().__init__(transport)
        self._pipeline = pipeline

    def resume_reading(self) -> None:
        if self.read_paused and not self._pipeline:
            super().resume_reading()
