"""The outermost ASGI app: checks access and options, bounds the body, and picks the route."""

import logging
from time import perf_counter

import msgspec
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from densio_service import limits
from densio_service.api import influx, plain, tables
from densio_service.api.access import Role
from densio_service.api.bodies import Headers, read_body
from densio_service.api.budget import Reservation
from densio_service.api.parameters import decode_name, read_options
from densio_service.api.plain import PlainRoute
from densio_service.api.replies import problem_response
from densio_service.api.routing import WEBSOCKET, RouteTable
from densio_service.api.service import Service
from densio_service.errors import Problem, internal_error
from densio_service.settings import Settings

logger = logging.getLogger(__name__)

STATIC_DOCS = "/docs/static"
PUBLIC_PATHS = ("/", "/docs", "/openapi.json", "/ping", "/health")
PUBLIC_FOLDERS = (f"{STATIC_DOCS}/", "/dashboard/")
UPLOAD_PATHS = ("/v1/fits", "/v1/separations", "/v1/jobs/")
JSON_TYPE = (b"content-type", b"application/json")


class Middleware:
    def __init__(self, service: Service, framework: ASGIApp, routes: RouteTable) -> None:
        self._service = service
        self._framework = framework
        self.routes = routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Routes match the encoded path. Decoded, `a%2Fpdf` would be the pdf of stream `a`.
        scope["path"] = scope["raw_path"].decode("ascii")
        try:
            if scope["type"] == "http":
                await self._serve(scope, receive, send)
            else:
                scope["state"]["role"] = self._service.access.role(dict(scope["headers"]))
                self.routes.find(WEBSOCKET, scope["path"]).check_options(scope["query_string"])
                await self._framework(scope, receive, send)
        except Problem as problem:
            await refusal(self._service, scope["path"], problem)(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        method, path, query = scope["method"], scope["path"], scope["query_string"]
        service, headers = self._service, dict(scope["headers"])
        if path != "/healthz":
            v1_query = query if path in influx.V1_PATHS else None
            service.access.role(headers, v1_query).require(_role_needed(method, path))
        route, segment = plain.match(method, path)
        reservation = Reservation(service.memory_budget)
        start = perf_counter()
        try:
            if route is None:
                self.routes.find(method, path).check_options(query)
                await self._delegate(scope, headers, receive, send, reservation)
                return
            if query:
                self.routes[method, route.path].check_options(query)
            reply = await self._handle(route, segment, query, headers, receive, reservation)
        finally:
            if reservation.size:
                reservation.resize(0)
            is_write = route.bodies if route else path in influx.WRITE_PATHS
            kind = "write" if is_write else "poll" if route else "other"
            service.requests.durations[kind].add(perf_counter() - start)
        length = (b"content-length", b"%d" % len(reply))
        await send({"type": "http.response.start", "status": 200, "headers": (JSON_TYPE, length)})
        await send({"type": "http.response.body", "body": reply})

    async def _handle(
        self,
        route: PlainRoute,
        segment: str,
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
                table_options = read_options(tables.TableWriteOptions, query)
                written = await tables.write_table(service, name, table_options, headers, receive)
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

    async def _delegate(
        self, scope: Scope, headers: Headers, receive: Receive, send: Send, reservation: Reservation
    ) -> None:
        """Let FastAPI serve the request. Uploads bound their own bodies, on the way to disk."""
        unread: list[Message] = []
        if not (scope["method"] == "POST" and scope["path"].startswith(UPLOAD_PATHS)):
            limit = _body_limit(scope["method"], scope["path"], self._service.settings)
            body = await read_body(headers, receive, limit, reservation)
            unread.append({"type": "http.request", "body": body, "more_body": False})
            # FastAPI parses a body only under this type, which `curl -d` and others leave out.
            others = [header for header in scope["headers"] if header[0] != b"content-type"]
            scope["headers"] = [JSON_TYPE, *others]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self._framework(scope, replay, send)


def _body_limit(method: str, path: str, settings: Settings) -> int:
    if method == "POST" and path.endswith("/import"):
        return min(settings.max_upload_bytes, limits.EXPORT_BYTES)
    if method == "PUT" or path == "/v1/maintenance":
        return min(settings.max_body_bytes, limits.DECLARATION_BYTES)
    return settings.max_body_bytes


def _role_needed(method: str, path: str) -> Role:
    if method not in ("GET", "HEAD"):
        return Role.WRITER
    is_public = path in PUBLIC_PATHS or path.startswith(PUBLIC_FOLDERS)
    return Role.ANONYMOUS if is_public else Role.READER


def refusal(service: Service, path: str, problem: Problem) -> Response:
    """The response to a refused request, which this counts."""
    service.requests.refusals[problem.status] += 1
    if path in influx.PATHS:
        problem.extra = problem.extra | influx.error_members(problem)
    return problem_response(problem)
