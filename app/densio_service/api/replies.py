"""Replies for the routes that FastAPI serves, and their descriptions in OpenAPI."""

import msgspec
from starlette.responses import Response

from densio_service.errors import Problem
from densio_service.schema import Json

REF_TEMPLATE = "#/components/schemas/{name}"


def json_response(content: object, status: int = 200) -> Response:
    """Bytes are JSON already."""
    body = content if isinstance(content, bytes) else msgspec.json.encode(content)
    return Response(body, status, media_type="application/json")


def problem_response(problem: Problem) -> Response:
    body = msgspec.json.encode(problem.document())
    return Response(body, problem.status, problem.headers(), "application/problem+json")


def any_of(*replies: type) -> Json:
    """The schema of a reply that has one of several types, with definitions as in `returns`."""
    choices, definitions = msgspec.json.schema_components(replies, ref_template=REF_TEMPLATE)
    return {"anyOf": list(choices), "$defs": definitions}


def returns(
    reply: type, status: int = 200, description: str = "Done", media_type: str = "application/json"
) -> dict[int | str, Json]:
    """A route's `responses`, from a type in `schema`. Join those of several statuses with `|`.

    `openapi.complete` moves the definitions that they refer to into the document's components.
    """
    schema = msgspec.json.schema(reply, ref_template=REF_TEMPLATE)
    return {str(status): {"description": description, "content": {media_type: {"schema": schema}}}}
