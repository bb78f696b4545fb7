"""The outermost ASGI app: checks access, bounds the body, and picks the route."""

import logging
from time import perf_counter

import msgspec
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from densio_service import limits
from densio_service.api import plain, tables
from densio_service.api.access import Role
from densio_service.api.bodies import Headers, read_body
from densio_service.api.budget import Reservation
from densio_service.api.parameters import decode_name, read_options
from densio_service.api.plain import PlainRoute
from densio_service.api.replies import problem_response
from densio_service.api.service import Service
from densio_service.errors import Problem, internal_error

logger = logging.getLogger(__name__)

STATIC_DOCS = "/docs/static"
PUBLIC_PATHS = (b"/", b"/docs", b"/openapi.json", b"/ping", b"/health")
PUBLIC_FOLDERS = (f"{STATIC_DOCS}/".encode(), b"/dashboard/")
LINE_PROTOCOL_PATHS = (b"/write", b"/api/v2/write")
UPLOAD_PATHS = (b"/v1/fits", b"/v1/separations", b"/v1/jobs/")
JSON = (b"content-type", b"application/json")


class Middleware:
    def __init__(self, service: Service, framework: ASGIApp) -> None:
        self._service, self._framework = service, framework

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["type"] == "http":
                await self._serve(scope, receive, send)
            else:
                scope["role"] = self._service.access.role(dict(scope["headers"]))
                await self._framework(_routed_on_raw_path(scope), receive, send)
        except Problem as problem:
            self._service.requests.refusals[problem.status] += 1
            await problem_response(problem)(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        method, path, headers = scope["method"], scope["raw_path"], dict(scope["headers"])
        if path != b"/healthz":
            self._service.access.role(headers).require(_role_needed(method, path))
        (route, segment), start = plain.match(method, path), perf_counter()
        reservation = Reservation(self._service.memory_budget)
        try:
            if route is None:
                await self._hand_over(scope, headers, receive, send, reservation)
                return
            reply = await self._handle(
                route, segment, scope["query_string"], headers, receive, reservation
            )
        finally:
            if reservation.size:
                reservation.resize(0)
            is_write = route.bodies if route else path in LINE_PROTOCOL_PATHS
            kind = "write" if is_write else "poll" if route else "other"
            self._service.requests.durations[kind].add(perf_counter() - start)
        length = (b"content-length", b"%d" % len(reply))
        await send({"type": "http.response.start", "status": 200, "headers": (JSON, length)})
        await send({"type": "http.response.body", "body": reply})

    async def _handle(
        self,
        route: PlainRoute,
        segment: bytes,
        query: bytes,
        headers: Headers,
        receive: Receive,
        reservation: Reservation,
    ) -> bytes:
        service, is_table = self._service, False
        if route.bodies and headers.get(b"content-type") != b"application/json":
            is_table, receive = await tables.recognise(headers, receive, query)
        name = decode_name(segment) if segment else ""
        try:
            if is_table:
                choices = read_options(tables.TableWriteOptions, query)
                written = await tables.write_table(service, name, choices, headers, receive)
                return msgspec.json.encode(written)
            limit = service.settings.max_body_bytes
            body = await read_body(headers, receive, limit, reservation) if route.bodies else b""
            options = read_options(route.options, query)
            return await route.handle(service, name, options, headers, body)
        except Problem:
            raise
        except Exception:
            logger.exception("%s %s failed.", route.method, route.path)
            raise internal_error() from None

    async def _hand_over(
        self, scope: Scope, headers: Headers, receive: Receive, send: Send, reservation: Reservation
    ) -> None:
        """Let FastAPI serve the request. Uploads bound their own bodies, on the way to disk."""
        unread: list[Message] = []
        if not (scope["method"] == "POST" and scope["raw_path"].startswith(UPLOAD_PATHS)):
            limit = self._service.settings.max_body_bytes
            if scope["method"] == "PUT":
                limit = min(limit, limits.DECLARATION_BYTES)
            body = await read_body(headers, receive, limit, reservation)
            unread.append({"type": "http.request", "body": body, "more_body": False})
            # FastAPI parses a body only under this type, which `curl -d` and others leave out.
            scope["headers"] = [JSON, *(pair for pair in scope["headers"] if pair[0] != JSON[0])]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self._framework(_routed_on_raw_path(scope), replay, send)


def _role_needed(method: str, path: bytes) -> Role:
    if method not in ("GET", "HEAD"):
        return Role.WRITER
    is_public = path in PUBLIC_PATHS or path.startswith(PUBLIC_FOLDERS)
    return Role.STRANGER if is_public else Role.READER


def _routed_on_raw_path(scope: Scope) -> Scope:
    """Decoded, `a%2Fpdf` would be the pdf of stream `a`."""
    scope["path"] = scope["raw_path"].decode("ascii")
    return scope
