"""uvicorn's HTTP protocol, with limits on slow and large clients, and with upgrades declined."""

import asyncio
from collections.abc import Hashable, Sized
from typing import Any, cast

import httptools
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from densio_service import limits
from densio_service.api.replies import problem_response
from densio_service.api.service import Service
from densio_service.errors import Problem, Unchanged
from densio_service.server.timeouts import StallTimer
from densio_service.server.transport import CoalescingTransport


class HttpProtocol(HttpToolsProtocol):
    def __init__(self, service: Service, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._service = service
        self.input_timer = StallTimer()
        self.output_timer = StallTimer()
        self._body_bytes = 0
        self._head_bytes = 0  # received since the last head ended, or some of a body came

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.output = CoalescingTransport(transport)
        super().connection_made(cast(asyncio.Transport, self.output))
        self.flow = _PipelineFlowControl(transport, self.pipeline)
        if len(self.connections) > (limit := self._service.settings.max_connections):
            self._refuse(Problem(503, f"The limit is {limit:,} connections (--max-connections)."))
            self.output.close()  # Lingering would exceed the limit.

    def data_received(self, data: bytes) -> None:
        if self.output.is_lingering:
            return
        self._unset_keepalive_if_required()
        cycle = self.cycle
        self._head_bytes += len(data)
        try:
            self._parse(data)
        except httptools.HttpParserError:
            self._refuse(self._parse_failure())
        if self.cycle is not cycle:
            self._head_bytes = 0
        elif self._head_bytes > limits.SMALL_BYTES:
            detail = f"A URL and its headers may have at most {limits.SMALL_BYTES:,} bytes."
            self._refuse(Problem(431, detail))

    def _parse(self, data: bytes | memoryview) -> None:
        while True:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                data = memoryview(data)[upgrade.args[0] :]  # what follows the head
            if self._get_upgrade() == b"websocket":
                self.handle_websocket_upgrade()
                return
            self._decline_upgrade()

    def _should_upgrade(self) -> bool:
        """Keeps uvicorn from starting a request that asks for an upgrade. `_parse` takes it on."""
        return True

    def _decline_upgrade(self) -> None:
        """Parse the head again without `Upgrade`, or httptools would skip the request's body.

        Java's client and `curl --http2` ask for h2c. A server may ignore that (RFC 9110, 7.8).
        """
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":  # httptools takes it for an upgrade, whatever its headers.
            raise httptools.HttpParserError
        headers = [header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
        self.parser.feed_data(_head(b"%s %s HTTP/%s\r\n" % (method, self.url, version), headers))

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        self._body_bytes += len(body)
        HttpToolsProtocol.on_body(self, body)  # `super()` would show in the cost of a write.

    def pending_input(self) -> tuple[Hashable, int]:
        cycle = self.cycle
        if self.timeout_keep_alive_task or self.flow.read_paused:
            return None, 0
        if cycle is None or cycle.response_complete:  # A head, or the rest of a refused body.
            return ("head", cycle), 0
        is_due = cycle.more_body and not cycle.waiting_for_100_continue
        return (cycle if is_due else None), self._body_bytes

    def time_out(self) -> None:
        cycle = self.cycle
        if self.scope is None or (cycle and cycle.scope is self.scope and cycle.response_started):
            self.output.close()  # Nothing was asked, or it has been answered.
            return
        seconds = self._service.settings.stall_seconds
        self._refuse(
            Problem(
                408,
                f"The request came too slowly. Send its head within {seconds} seconds, and its body"
                f" at {limits.MIN_BYTES_PER_SECOND:,} bytes a second or more.",
            )
        )

    def refuse_unfinished(self, problem: Unchanged) -> None:
        """Refuse the current request if its body is still arriving, so that it changes nothing."""
        cycle = self.cycle
        if cycle and cycle.more_body and not (cycle.response_started or self.pipeline):
            self._refuse(problem)

    def _parse_failure(self) -> Problem:
        if len(getattr(self, "url", b"")) > limits.URL_BYTES:
            detail = f"A URL may have at most {limits.URL_BYTES:,} bytes. Ask for less at a time."
            return Problem(414, detail)
        return Problem(400, "The request is not valid HTTP. Percent-encode its URL.")

    def _refuse(self, problem: Problem) -> None:
        """Answer in the app's place, and end the connection. The app sees a disconnect."""
        if self.cycle:
            self.cycle.disconnected = True
            self.cycle.message_event.set()
        response = problem_response(problem)
        headers = [*response.raw_headers, (b"connection", b"close")]
        self.output.write(_head(STATUS_LINE[problem.status], headers) + response.body)
        self.output.linger()


def _head(first_line: bytes, headers: list[tuple[bytes, bytes]]) -> bytes:
    return first_line + b"".join(b"%s: %s\r\n" % header for header in headers) + b"\r\n"


class _PipelineFlowControl(FlowControl):
    """uvicorn reads on after each reply, however many pipelined requests are still waiting."""

    def __init__(self, transport: asyncio.Transport, pipeline: Sized) -> None:
        super().__init__(transport)
        self._pipeline = pipeline

    def resume_reading(self) -> None:
        if self.read_paused and not self._pipeline:
            super().resume_reading()
