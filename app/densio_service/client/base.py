"""What the two clients have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, ParamSpec

import httpx

from densio_service.client.calls import RETRY_SECONDS, TIMEOUT_SECONDS, Api, Call, Result, Steps

Arguments = ParamSpec("Arguments")
Outcome = httpx.Response | httpx.RequestError | None
"""What came of a call. It is None at the start, and after a pause."""


@dataclass
class Done(Generic[Result]):
    """An operation has ended."""

    result: Result


def advance(steps: Steps[Result], outcome: Outcome) -> Call | float | Done[Result]:
    """Tell an operation how its last step went, and get its next."""
    try:
        if isinstance(outcome, httpx.RequestError):
            return steps.throw(outcome)
        return next(steps) if outcome is None else steps.send(outcome)
    except StopIteration as stop:
        return Done(stop.value)


class BaseClient(ABC):
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        retry_seconds: float = RETRY_SECONDS,
        timeout: float = TIMEOUT_SECONDS,
    ) -> None:
        """Nothing is sent until the first call.

        Args:
            url: By default DENSIO_URL, or else where `densio serve` listens.
            token: By default DENSIO_TOKEN.
            retry_seconds: How long to keep trying while the server is away or busy; 0 for no retry.
            timeout: How long one attempt may wait for the server.
        """
        self._api = Api(url, token, retry_seconds, timeout)
        self._open()

    @abstractmethod
    def _open(self) -> None:
        """Set up the pool of connections."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._api.address!r})"
