"""The one exception for all that goes wrong between the client and the server."""

from collections.abc import Mapping
from typing import Any, Self

import msgspec


class DensioError(Exception):
    """The server refused, or could not be reached.

    Attributes:
        detail: The cause and the remedy.
        status: The HTTP status, or None if no answer came.
        problem: The server's whole error document, which some errors add fields to.
    """

    def __init__(
        self, detail: str, status: int | None = None, problem: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(detail)
        self.detail, self.status, self.problem = detail, status, dict(problem or {})

    @classmethod
    def from_reply(cls, status: int, body: bytes | bytearray) -> Self:
        try:
            problem = msgspec.json.decode(body, type=dict)
            return cls(str(problem["detail"]), status, problem)
        except (msgspec.DecodeError, KeyError):
            return cls(
                f"The answer has status {status} and is not Densio's. Check the URL.", status
            )
