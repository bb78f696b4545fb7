"""Polling and listing streams."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from densio.chain import Chain
from densio_service import limits
from densio_service.client.calls import Api, Call, Steps, stream_path
from densio_service.client.distribution import LEVELS, POINTS, StreamDistribution
from densio_service.client.inputs import Moment, span_query, time_query
from densio_service.client.path import StreamPath
from densio_service.schema import Json
from densio_service.schema.streams import Sort, StreamPage, StreamStatus, Summary
from densio_service.schema.views import DistributionView, PathView, StatesView, TransitionsView

CHAIN_ATTEMPTS = 3
"""At getting the states and the transitions with no write between the two requests."""

MAX_NUMBERS_IN_URL = 2000


def pdf(
    api: Api, stream: str, start: Moment = None, end: Moment = None, *, points: int = POINTS
) -> Steps[StreamDistribution]:
    """The distribution of what the stream produces now, or of its readings in a span."""
    call = _evaluation(stream, (), LEVELS, {"points": points, **span_query(start, end)})
    return StreamDistribution((yield from api.json(call, DistributionView)))


def forecast(
    api: Api, stream: str, steps: int | None = None, *, at: Moment = None, points: int = POINTS
) -> Steps[StreamDistribution]:
    """The distribution of the reading `steps` ahead (by default the next), or `at` a time."""
    query = {"points": points, "steps": 1 if steps is None and at is None else steps}
    call = _evaluation(stream, (), LEVELS, query | time_query(at=at))
    return StreamDistribution((yield from api.json(call, DistributionView)))


def path(
    api: Api,
    stream: str,
    steps: int | None = None,
    *,
    until: Moment = None,
    q: ArrayLike = (),
    above: float | None = None,
    below: float | None = None,
) -> Steps[StreamPath]:
    """The quantiles `q` of each of the next `steps` readings, or of those `until` a time.

    With `above` or `below`, it has the chance that a reading has crossed that limit by each time.
    """
    query = {"steps": steps, "q": _joined(q), "above": above, "below": below}
    call = Call("GET", stream_path(stream, "path"), query | time_query(until=until))
    return StreamPath.of((yield from api.json(call, PathView)))


def evaluate(
    api: Api,
    stream: str,
    *,
    x: ArrayLike = (),
    q: ArrayLike = (),
    points: int | None = None,
    steps: int | None = None,
    at: Moment = None,
    start: Moment = None,
    end: Moment = None,
) -> Steps[Json]:
    """The server's own JSON for the pdf, a span's or, with `steps` or `at`, a forecast.

    It is exact at the points `x` (or on a grid of size `points`) and at the levels `q`.
    """
    query = {"points": points, "steps": steps, **time_query(at=at), **span_query(start, end)}
    return (yield from api.json(_evaluation(stream, x, q, query), Json))


def _evaluation(stream: str, x: ArrayLike, q: ArrayLike, query: Json) -> Call:
    if np.size(x) + np.size(q) > MAX_NUMBERS_IN_URL:
        raise ValueError(f"x and q may hold {MAX_NUMBERS_IN_URL:,} numbers in all. Ask in parts.")
    view = "pdf" if query.get("steps") is None and "at" not in query else "forecast"
    return Call("GET", stream_path(stream, view), {"x": _joined(x), "q": _joined(q), **query})


def chain(api: Api, stream: str) -> Steps[Chain]:
    """The states, their probabilities and the transition matrix."""
    attempts = itertools.count(1)
    while True:
        now = yield from api.json(Call("GET", stream_path(stream, "states")), StatesView)
        moves = yield from api.json(
            Call("GET", stream_path(stream, "transitions")), TransitionsView
        )
        size = len(moves.states)
        # On a busy stream a write always falls between the two, so settle for equal sizes.
        is_close_enough = next(attempts) >= CHAIN_ATTEMPTS and len(now.states) == size
        if now.count == moves.count or is_close_enough:
            return Chain(
                states=moves.states,
                probabilities=np.array(now.probabilities),
                occupancy=np.array(now.occupancy),
                matrix=np.array(moves.matrix).reshape(size, size),
                counts=np.array(moves.counts).reshape(size, size),
            )


def summary(api: Api, stream: str) -> Steps[Summary]:
    """The stream's model and totals."""
    return (yield from api.json(Call("GET", stream_path(stream)), Summary))


def streams(
    api: Api,
    prefix: str = "",
    *,
    search: str = "",
    status: StreamStatus | None = None,
    sort: Sort = "name",
    limit: int | None = None,
) -> Steps[list[Summary]]:
    """The streams under `prefix` whose names have all words of `search`, and that have `status`."""
    size = limits.PAGE if limit is None else min(limit, limits.PAGE)
    query = {"prefix": prefix, "search": search, "status": status, "sort": sort, "limit": size}
    page = yield from api.json(Call("GET", "/v1/streams", query), StreamPage)
    found = page.streams
    while page.next and (limit is None or len(found) < limit):
        page = yield from api.json(Call("GET", page.next), StreamPage)
        found += page.streams
    return found[:limit]


def get(api: Api, path: str, query: Mapping[str, Any] | None = None) -> Steps[Json]:
    """The JSON of any GET route, such as "/healthz"."""
    if not path.startswith("/"):  # A whole URL would take the token elsewhere.
        raise ValueError(f"The path must start with a slash, as in '/healthz', not {path!r}.")
    return (yield from api.json(Call("GET", path, query or {}), Json))


def _joined(numbers: ArrayLike) -> str | None:
    return ",".join(map(str, np.ravel(numbers).tolist())) or None
