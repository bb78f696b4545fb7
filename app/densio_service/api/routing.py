"""The methods and options of every route, so that all refuse the others alike.

An HTTP route takes the options that the OpenAPI document lists for it, so a new route needs no
more than its signature, and one that the document leaves out takes none.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qs

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from starlette.routing import WebSocketRoute, compile_path

from densio_service.api import influx, plain
from densio_service.api.parameters import CACHED_QUERY_BYTES
from densio_service.errors import Problem
from densio_service.options import Options

WEBSOCKET = "WEBSOCKET"
"""Stands for the method of a WebSocket's handshake."""

PAGES = ("/", "/docs")
"""Browsers open these by links, to which mail and chat programs add options of their own."""


class Route(NamedTuple):
    pattern: re.Pattern[str]
    options: tuple[str, ...] | None
    """None if unknown options are ignored."""

    def check_options(self, query: bytes) -> None:
        if self.options is not None:
            check = _check_cached if len(query) < CACHED_QUERY_BYTES else _check
            check(self.options, query)


class MethodNotAllowed(Problem):
    def __init__(self, methods: set[str]) -> None:
        self._allowed = ", ".join(sorted(methods))
        super().__init__(405, f"This route takes only {self._allowed}. See /docs.")

    def headers(self) -> dict[str, str]:
        return {"allow": self._allowed}


class RouteTable(dict[tuple[str, str], Route]):
    """By method and path template, for the plain routes and the framework's alike."""

    def __init__(self, framework: FastAPI, socket_options: Mapping[str, type[Options]]) -> None:
        options = {
            (method.upper(), path): [
                each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"
            ]
            for path, operations in framework.openapi()["paths"].items()
            for method, operation in operations.items()
        }
        options |= {(WEBSOCKET, path): [*m.model_fields] for path, m in socket_options.items()}
        for method, path, pattern in _all_routes(framework):
            # InfluxDB's clients send options that mean nothing here, such as `org`.
            is_lenient = path in influx.PATHS or path in PAGES
            known = None if is_lenient else tuple(options.get((method, path), ()))
            self[method, path] = Route(pattern, known)
            if method == "GET":
                self["HEAD", path] = self[method, path]

    def find(self, method: str, path: str) -> Route:
        """Raises a 404 or a 405 if there is no such route."""
        allowed = set()
        for (own_method, _), route in self.items():
            if route.pattern.match(path):
                if own_method == method:
                    return route
                allowed.add(own_method)
        if method != WEBSOCKET and (allowed := allowed - {WEBSOCKET}):
            raise MethodNotAllowed(allowed)
        hint = "See /docs. A slash in a stream's name is written %2F."
        raise Problem(404, f"There is no such route. {hint}")


def _all_routes(framework: FastAPI) -> list[tuple[str, str, re.Pattern[str]]]:
    """Each method with its path template, and the pattern that matches that."""
    routes = [(route.method, route.path, compile_path(route.path)[0]) for route in plain.ROUTES]
    for route in iter_route_contexts(framework.routes):
        if isinstance(route.original_route, WebSocketRoute):
            methods = {WEBSOCKET}
        else:
            methods = route.methods or {"GET"}  # A mounted folder names none.
        routes += [(method, str(route.path_format), route.path_regex) for method in methods]
    return routes


def _check(known: tuple[str, ...], query: bytes) -> None:
    for name in parse_qs(query.decode("latin-1"), keep_blank_values=True):
        if name not in known:
            choices = ", ".join(known) or "none"
            raise Problem(422, f"{name[:50]}: There is no such option. This route takes {choices}.")


_check_cached = lru_cache(maxsize=1024)(_check)
