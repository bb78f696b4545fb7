"""Completes FastAPI's OpenAPI document with the plain routes, errors and tokens."""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter

from densio_service.api.parameters import NAME_DESCRIPTION
from densio_service.api.plain import ROUTES, PlainRoute
from densio_service.api.replies import returns
from densio_service.api.tables import TableWriteOptions
from densio_service.api.uploads import UPLOADS
from densio_service.formats import signals
from densio_service.formats.tables.recognition import MEDIA_TYPES
from densio_service.schema import Json
from densio_service.schema.errors import ProblemDetails

DESCRIPTION = """
Post readings to a name; get their pdf, state probabilities and a forecast.

Two WebSockets, which OpenAPI cannot describe, take the same writes and push the same views:
`/v1/streams/{name}/ws` for one stream, and `/v1/ws` for many.
"""

NAME = {
    "name": "name",
    "in": "path",
    "required": True,
    "description": NAME_DESCRIPTION,
    "schema": {"type": "string", "examples": ["boiler"]},
}
IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Makes it safe to retry readings that have no times.",
    "schema": {"type": "string"},
}
BINARY = {"type": "string", "format": "binary"}
SIGNALS = {
    "description": "A row for each sample, in the `format` asked for",
    "content": {
        media_type: {"schema": {"type": "object"} if form == "json" else BINARY}
        for form, media_type in signals.MEDIA_TYPES.items()
    },
}
OTHER_REPLIES = {
    ("/v1/jobs/{job_id}/sources", "get"): {"200": SIGNALS},
    ("/v1/jobs/{job_id}/transform", "post"): {"200": SIGNALS},
}


def complete(document: Json) -> None:
    """Change the document in place."""
    components = document["components"]
    schemas = components["schemas"]
    paths: Json = {}
    for route in ROUTES:  # These come first in the docs.
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    for path, operations in document["paths"].items():
        paths.setdefault(path, {}).update(operations)
    _describe_jobs(paths, schemas)
    _describe_errors(paths, schemas)
    _collect_definitions(paths, schemas)
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document |= {"paths": paths, "security": [{"token": []}, {}]}  # The token is optional.


def _describe_jobs(paths: Json, schemas: Json) -> None:
    """Add the bodies and replies that FastAPI cannot tell from the routes' signatures."""
    for path, bodies in UPLOADS.items():
        paths[path]["post"]["requestBody"] = _request_body(bodies, schemas)
    for (path, method), responses in OTHER_REPLIES.items():
        paths[path][method]["responses"] |= responses


def _describe_errors(paths: Json, schemas: Json) -> None:
    """Put `ProblemDetails` in the place of FastAPI's own shape, which is never sent."""
    (refused,) = returns(ProblemDetails, 400, "Refused", "application/problem+json").values()
    for operations in paths.values():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = refused
    del schemas["HTTPValidationError"], schemas["ValidationError"]


def _collect_definitions(paths: Json, schemas: Json) -> None:
    """Move the definitions that `returns` left in each response to where they are referred to."""
    for operations in paths.values():
        for operation in operations.values():
            for response in operation["responses"].values():
                for content in response.get("content", {}).values():
                    schemas.update(content["schema"].pop("$defs", {}))


def _operation(route: PlainRoute, schemas: Json) -> Json:
    operation: Json = {
        "tags": ["readings"],
        "summary": route.summary,
        "parameters": _parameters(route),
        "responses": returns(route.reply),
    }
    if route.bodies:
        operation["requestBody"] = _request_body(route.bodies, schemas)
    return operation


def _parameters(route: PlainRoute) -> list[Json]:
    is_for_one_stream = "{name}" in route.path
    options = route.options.model_json_schema()["properties"]
    if route.bodies:
        for name, schema in TableWriteOptions.model_json_schema()["properties"].items():
            if name not in options and not (name == "prefix" and is_for_one_stream):
                options[name] = schema | {"description": f"For a table. {schema['description']}"}
    query = [
        {"name": name, "in": "query", "description": schema.pop("description"), "schema": schema}
        for name, schema in options.items()
    ]
    path: list[Json] = [NAME] if is_for_one_stream else []
    return [*path, *query, *([IDEMPOTENCY_KEY] if route.bodies else [])]


def _request_body(bodies: Mapping[str, TypeAdapter[Any] | None], schemas: Json) -> Json:
    """Whatever takes a body takes a table too."""
    content = {
        media_type: {"schema": _schema(adapter, schemas) if adapter else BINARY}
        for media_type, adapter in {**bodies, **dict.fromkeys(MEDIA_TYPES)}.items()
    }
    return {"required": True, "content": content}


def _schema(adapter: TypeAdapter[Any], schemas: Json) -> Json:
    """The type's schema. What it refers to is added to `schemas`."""
    schema = adapter.json_schema(ref_template="#/components/schemas/{model}")
    schemas.update(schema.pop("$defs", {}))
    return schema
