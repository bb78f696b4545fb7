"""What an operation asks of its client, and when a call that failed is made again."""

import json
import logging
import os
import random
import ssl
import time
import uuid
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from densio_service.addresses import HOST, PORT, is_loopback
from densio_service.client.errors import DensioError
from densio_service.errors import Problem
from densio_service.readings import checked_name

logger = logging.getLogger("densio_service.client")

DEFAULT_URL = f"http://{HOST}:{PORT}"
RETRY_SECONDS = 30.0
TIMEOUT_SECONDS = 60.0
CONNECT_SECONDS = 5.0
FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 2.0
CHUNK_BYTES = 2**18

BUSY = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
"""The server did nothing, and may have room later."""

LOST_BY_PROXY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT)
NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)

T = TypeVar("T")
Progress = Callable[[float], object]
"""Takes the fraction that is done, from 0 to 1."""


class File:
    """A body that is read from disk anew for each attempt."""

    def __init__(self, path: str | os.PathLike[str], progress: Progress | None = None) -> None:
        self._path, self._progress = Path(path), progress
        if self._path.exists() and not self._path.is_file():
            raise ValueError(f"{path} is not a plain file.")
        self.size = self._path.stat().st_size  # A log may grow, but each attempt sends the same.

    def chunks(self) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            while (left := self.size - file.tell()) > 0:
                if not (chunk := file.read(min(CHUNK_BYTES, left))):
                    raise ValueError(f"{self._path} was cut short while it was being sent.")
                yield chunk
                if self._progress:
                    self._progress(file.tell() / self.size)


@dataclass(frozen=True)
class Call:
    """One HTTP request, as plain data."""

    method: str
    path: str
    query: Mapping[str, Any] = field(default_factory=dict)
    body: bytes | File | None = None
    media_type: str = "application/json"
    key: str | None = None
    """For a write: the same on every attempt, so that the server can tell one that it has seen."""
    if_unanswered: str | None = None
    """For a call that does harm if it arrives twice: the advice to give instead of a retry."""


Steps = Generator[Call | float, httpx.Response, T]
"""An operation under way.

It yields a `Call`, and is then sent the response or thrown the failure. Or it yields the seconds
for which to pause.
"""


class Backoff:
    """Pauses that double, with jitter so that a fleet does not come back all at once."""

    def __init__(self, retry_seconds: float) -> None:
        self._retry_seconds, self._ceiling = retry_seconds, FIRST_PAUSE_SECONDS
        self._deadline: float | None = None

    def pause_after(self, failure: DensioError, at_least: float = 0) -> float:
        """Raises the failure if the time for retries has run out."""
        is_first = self._deadline is None
        self._deadline = self._deadline or time.monotonic() + self._retry_seconds
        left = self._deadline - time.monotonic()
        if left <= at_least:
            raise failure
        if is_first:
            logger.warning("%s Trying again.", failure)
        pause = at_least + self._ceiling * random.uniform(0.5, 1)
        self._ceiling = min(2 * self._ceiling, LONGEST_PAUSE_SECONDS)
        return min(pause, left)


class Api:
    """A server's address and token, and the policy for retries."""

    def __init__(
        self, url: str | None, token: str | None, retry_seconds: float, timeout: float
    ) -> None:
        self.url = _checked_url(url or os.environ.get("DENSIO_URL") or DEFAULT_URL)
        self.address = str(self.url.copy_with(userinfo=b""))  # without a password, to be shown
        token = (os.environ.get("DENSIO_TOKEN", "") if token is None else token).strip()
        if not (token.isascii() and token.isprintable()):  # A later refusal would quote it.
            raise ValueError("The token must be printable ASCII.")
        self.headers = {"authorization": f"Bearer {token}"} if token else {}
        self.retry_seconds, self.timeout = retry_seconds, timeout
        self.may_use_proxy = not is_loopback(self.url.host)

    def http_options(self) -> dict[str, Any]:
        return {
            "base_url": self.url,
            "headers": self.headers,
            "trust_env": self.may_use_proxy,
            # Loading CA certificates is slow, and plain HTTP needs none.
            "verify": self.url.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        }

    def request_options(self, call: Call) -> dict[str, Any]:
        """All that httpx needs but the content."""
        query = {
            name: _query_value(value) for name, value in call.query.items() if value is not None
        }
        headers = {"content-type": call.media_type}
        if call.key:
            headers["idempotency-key"] = call.key
        read: float | None = self.timeout
        if isinstance(call.body, File):
            headers["content-length"] = str(call.body.size)
            read = None  # The answer comes once all is learned, which takes as long as it takes.
        return {
            "method": call.method,
            "url": call.path,
            "params": query or None,
            "headers": None if call.body is None else headers,
            "timeout": httpx.Timeout(self.timeout, read=read, connect=CONNECT_SECONDS),
        }

    def json(self, call: Call, shape: type[T]) -> Steps[T]:
        response = yield from self.send(call)
        try:
            return msgspec.json.decode(response.content, type=shape)
        except msgspec.DecodeError:
            raise DensioError.from_reply(response.status_code, b"") from None

    def send(self, call: Call) -> Steps[httpx.Response]:
        """Make the call until it succeeds, is refused for good, or `retry_seconds` have passed."""
        backoff, may_have_arrived = Backoff(self.retry_seconds), False
        while True:
            try:
                response = yield call
            except httpx.RequestError as error:
                failure, wait = self.unreachable(error), 0.0
                may_have_arrived |= not isinstance(error, NEVER_SENT)
            else:
                # The stream and the response form a cycle, which would keep large bodies alive.
                response.stream = httpx.ByteStream(b"")
                status = response.status_code
                deleted_before = may_have_arrived and (call.method, status) == ("DELETE", 404)
                if response.is_success or deleted_before:
                    return response
                failure = DensioError.from_reply(status, response.content)
                wait = _retry_after(response)
                if status not in BUSY + LOST_BY_PROXY:
                    raise failure
                may_have_arrived |= status in LOST_BY_PROXY
            if may_have_arrived and call.if_unanswered:
                raise DensioError(f"{failure} {call.if_unanswered}", failure.status)
            yield backoff.pause_after(failure, wait)

    def unreachable(self, error: Exception) -> DensioError:
        cause = str(error).rstrip(".") or type(error).__name__
        return DensioError(f"No answer from {self.address} ({cause}).")


def new_key() -> str:
    return uuid.uuid4().hex


def stream_path(name: str, resource: str = "") -> str:
    return f"/v1/streams/{quote(stream_name(name), safe='')}/{resource}".removesuffix("/")


def stream_name(name: object) -> str:
    """Checked here, since a name such as ".." would change the route."""
    if not isinstance(name, str):
        raise ValueError(f"A stream's name must be a str, not {type(name).__name__}.")
    try:
        return checked_name(name)
    except Problem as problem:
        raise ValueError(problem.detail) from None


def to_json(content: object) -> bytes:
    """JSON of builtins, ranges, and numpy's or pandas' arrays and scalars."""

    def listed(other: Any) -> Any:
        return other.tolist() if hasattr(other, "tolist") else list(other)

    # Unlike msgspec, `json` keeps infinities, for the server to refuse.
    return json.dumps(content, default=listed).encode()


def _checked_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise ValueError(f"The server's URL must look like {DEFAULT_URL}, not {text!r}.")
    return url


def _query_value(value: Any) -> Any:
    """In a query string, a list's None is an empty item."""
    if isinstance(value, list | tuple):
        return ["" if item is None else item for item in value]
    return value


def _retry_after(response: httpx.Response) -> float:
    seconds = response.headers.get("retry-after", "")
    return float(seconds) if seconds.isdecimal() else 0.0
