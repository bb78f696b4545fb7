"""What a subscriber sends on a socket and makes of its pushes, across reconnections. No I/O."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic

import msgspec
from websockets.exceptions import InvalidStatus, WebSocketException

from densio_service.client.calls import (
    BUSY,
    CONNECT_SECONDS,
    LOST_BY_PROXY,
    Api,
    Backoff,
    T,
    stream_name,
    to_json,
)
from densio_service.client.distribution import LEVELS, POINTS, StreamDistribution
from densio_service.client.errors import DensioError
from densio_service.client.inputs import Moment, time_query
from densio_service.schema import Json
from densio_service.schema.views import DistributionView, View

DISCONNECTIONS = (OSError, WebSocketException)

MAX_IN_FLIGHT = 64
"""Unanswered requests. With no limit, both sides could block on writing while neither reads."""

MAX_LAG_SECONDS = 0.1
"""Once a subscriber has been busy this long, pushes that newer ones have replaced are skipped."""

BARRIER = '{"type": "unsubscribe", "view": "events"}'
"""It changes nothing, and its answer comes after all the pushes that are under way."""


class Subscription(Generic[T]):
    """Sends the `requests` on each new connection, and turns each message into results by `parse`.

    `parse` may change the requests, so that a new connection goes on where the last one ended.
    Of the messages that agree in the field `newest_by`, a slow subscriber gets only the newest.
    """

    def __init__(
        self, api: Api, requests: list[Json], parse: Callable[[Json], list[T]], newest_by: str = ""
    ) -> None:
        self._api, self._requests, self._parse, self._newest_by = api, requests, parse, newest_by
        self._backoff = Backoff(api.retry_seconds)
        self._asked = self._answered = 0
        self._last_seen: dict[str, int] = {}
        self._waiting: dict[str, Json] = {}
        self._lag, self._awaits_barrier = 0.0, False

    def connect_options(self) -> dict[str, Any]:
        url = self._api.url
        scheme, path = url.scheme.replace("http", "ws"), f"{url.path.rstrip('/')}/v1/ws"
        return {
            "uri": str(url.copy_with(scheme=scheme, path=path)),
            "additional_headers": self._api.headers,
            "proxy": self._api.may_use_proxy or None,
            "open_timeout": CONNECT_SECONDS,
            "close_timeout": 1,
            "max_size": None,
        }

    def requests_due(self) -> list[str]:
        """What to send before the next read."""
        requests = self._requests[self._asked : self._answered + MAX_IN_FLIGHT]
        self._asked += len(requests)
        due = [to_json({"type": "subscribe"} | request).decode() for request in requests]
        if self._lag > MAX_LAG_SECONDS and not self._awaits_barrier:
            self._awaits_barrier = True
            due.append(BARRIER)
        return due

    def read(self, frame: str | bytes) -> Iterator[T]:
        """What there is for the subscriber after this frame, if anything."""
        message = msgspec.json.decode(frame)
        if message["type"] == "error":
            raise DensioError(message["detail"], message["status"], message)
        if message["type"] == "subscribed":
            self._answered += 1
            self._backoff = Backoff(math.inf)  # The address is right, so outages are waited out.
            yield from self._parse(message)
        elif message["type"] == "unsubscribed":
            self._lag, self._awaits_barrier = 0.0, False
        elif self._is_new(message, frame):
            if self._newest_by in message:
                self._waiting[message[self._newest_by]] = message
            else:
                yield from self._parse(message)
        while self._waiting and self._lag <= MAX_LAG_SECONDS:
            start = time.monotonic()
            yield from self._parse(self._waiting.pop(next(iter(self._waiting))))
            self._lag += time.monotonic() - start

    def _is_new(self, message: Json, frame: str | bytes) -> bool:
        """After a reconnection the server repeats how each stream stands."""
        if "stream" not in message:
            return True
        last = self._last_seen.get(message["stream"])
        self._last_seen[message["stream"]] = hash(frame)
        return last != hash(frame)

    def pause_after(self, error: Exception) -> float:
        """Seconds until the next connection. Raises a DensioError if there is to be none."""
        self._asked = self._answered = 0
        self._awaits_barrier = False
        if not isinstance(error, InvalidStatus):
            return self._backoff.pause_after(self._api.unreachable(error))
        refusal = DensioError.from_reply(error.response.status_code, error.response.body)
        if refusal.status not in BUSY + LOST_BY_PROXY:
            raise refusal from None
        return self._backoff.pause_after(refusal)


def subscribe(
    api: Api,
    *streams: str,
    steps: int | None = None,
    at: Moment = None,
    rate: float = 10,
    points: int = POINTS,
) -> Subscription[StreamDistribution]:
    """Each stream's distribution, now and when it changes, at most `rate` times a second.

    With `steps` or `at`, it is the forecast; an `at` such as "6h" moves on with each push. A stream
    need not exist yet. A lost connection is made anew.
    """
    ahead = ({} if steps is None else {"steps": steps}) | time_query(at=at)
    view = {"view": "forecast" if ahead else "pdf"} | ahead
    requests = _requests(streams, rate, view | {"points": points, "q": LEVELS})

    def parse(message: Json) -> list[StreamDistribution]:
        if message["type"] != view["view"]:
            return []
        return [StreamDistribution(msgspec.convert(message, DistributionView))]

    return Subscription(api, requests, parse, newest_by="stream")


def messages(
    api: Api, /, *streams: str, view: View = "pdf", rate: float = 10, **options: Any
) -> Subscription[Json]:
    """Like `subscribe`, but the server's own JSON, of any view, with "reset" and "deleted" too."""
    requests = _requests(streams, rate, options | {"view": view})
    return Subscription(
        api, requests, lambda message: [] if message["type"] == "subscribed" else [message]
    )


def require_rate(rate: float) -> None:
    if not rate > 0:  # The server takes 0 for no pushes at all.
        raise ValueError(f"rate must be above 0, not {rate}.")


def _requests(streams: Sequence[str], rate: float, options: Json) -> list[Json]:
    require_rate(rate)
    if not streams:
        raise ValueError("Name at least one stream to subscribe to.")
    return [{"stream": stream_name(name), "rate": rate} | options for name in streams]
