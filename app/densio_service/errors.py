"""Errors that are meant to be read: by a client, or by whoever starts the server."""

from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any

from msgspec.structs import asdict

from densio_service.schema.errors import ProblemDetails

RETRY_AFTER_SECONDS = 5

PLAINER = {
    "extra_forbidden": "There is no such field or option. Check its spelling",
    "dict_type": "Expected a JSON object, with the fields that /docs lists for this route",
}
"""In place of pydantic's messages, by the type of error, where those give no remedy."""


class Problem(Exception):
    """A refused request. `detail` names the cause and the remedy."""

    def __init__(self, status: int, detail: str, **extra: object) -> None:
        super().__init__(detail)
        self.status, self.detail, self.extra = status, detail, extra

    def document(self) -> dict[str, object]:
        """The RFC 9457 body."""
        title = HTTPStatus(self.status).phrase
        standard = ProblemDetails("about:blank", title, self.status, self.detail)
        return asdict(standard) | self.extra

    def headers(self) -> dict[str, str]:
        if self.status == HTTPStatus.UNAUTHORIZED:
            return {"www-authenticate": "Bearer"}
        if self.status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
            return {"retry-after": str(RETRY_AFTER_SECONDS)}
        return {}


class StartupError(Exception):
    """The server cannot start, and has changed nothing."""


class Unchanged(Problem):
    """A change cannot be stored just now, and a later try may succeed."""

    def __init__(self, cause: str) -> None:
        super().__init__(503, f"{cause} Nothing was changed; try again.")
        self.cause = cause


def internal_error() -> Problem:
    return Problem(500, "The server failed on this request. Its log has the cause.")


def unknown_outcome(cause: str) -> Problem:
    return Problem(
        503,
        f"{cause} The change may have been stored. Sending it again is harmless if its readings"
        " have times, or if it has an Idempotency-Key.",
    )


def invalid(errors: Iterable[Mapping[str, Any]]) -> Problem:
    """A 422 that names each field that pydantic refused."""
    return Problem(422, name_faults(errors))


def name_faults(errors: Iterable[Mapping[str, Any]], most: int = 5) -> str:
    sentences: dict[str, None] = {}
    for error in errors:
        field = ".".join(str(part)[:50] for part in error["loc"])
        cause = PLAINER.get(error["type"], error["msg"]).removeprefix("Value error, ").rstrip(".")
        sentences[f"{field}: {cause}." if field else f"{cause}."] = None
        if len(sentences) == most:
            break
    return " ".join(sentences)
