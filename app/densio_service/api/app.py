"""Puts the routes together."""

from importlib.metadata import version

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from fastapi.requests import HTTPConnection
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from densio_service import dashboard
from densio_service.api import (
    assets,
    defaults,
    events,
    incidents,
    influx,
    jobs,
    observations,
    openapi,
    results,
    status,
    streams,
)
from densio_service.api.middleware import STATIC_DOCS, Middleware, refusal
from densio_service.api.routing import RouteTable
from densio_service.api.service import Service
from densio_service.api.websocket import routes as sockets
from densio_service.errors import Problem, internal_error, invalid


def create_app(service: Service) -> Middleware:
    framework = FastAPIOffline(
        title="Densio",
        version=version("densio"),
        description=openapi.DESCRIPTION,
        redoc_url=None,
        static_url=STATIC_DOCS,
        swagger_ui_parameters={"validatorUrl": None},
        redirect_slashes=False,
    )
    framework.state.service = service
    for routes in (
        streams.router,
        observations.router,
        defaults.router,
        assets.router,
        events.router,
        incidents.router,
        jobs.router,
        results.router,
        influx.router,
        sockets.router,
        dashboard.router,
        status.router,
    ):
        framework.include_router(routes)
    for kind in Problem, RequestValidationError, HTTPException, Exception:
        framework.add_exception_handler(kind, _answer_error)
    openapi.complete(framework.openapi())
    return Middleware(service, framework, RouteTable(framework, sockets.OPTIONS))


async def _answer_error(connection: HTTPConnection, error: Exception) -> Response:
    match error:
        case Problem():
            problem = error
        case RequestValidationError():
            problem = invalid(error.errors())
        case HTTPException():
            problem = Problem(error.status_code, f"{error.detail}. See /docs.")
        case _:
            problem = internal_error()
    return refusal(connection.app.state.service, connection.scope["path"], problem)
