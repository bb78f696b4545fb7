"""Replies for the routes that FastAPI serves."""

import msgspec
from starlette.responses import Response

from densio_service.errors import Problem


def json_response(content: object, status: int = 200) -> Response:
    """Bytes are JSON already."""
    body = content if isinstance(content, bytes) else msgspec.json.encode(content)
    return Response(body, status, media_type="application/json")


def problem_response(problem: Problem) -> Response:
    body = msgspec.json.encode(problem.document())
    return Response(body, problem.status, problem.headers(), "application/problem+json")
