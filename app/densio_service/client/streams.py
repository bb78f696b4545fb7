"""Polling and managing streams."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from densio.arrays import Floats
from densio.online.model import Chain
from densio_service import limits
from densio_service.client.calls import Api, Call, Steps, stream_path, to_json
from densio_service.client.distribution import LEVELS, POINTS, StreamDistribution
from densio_service.schema import Json
from densio_service.schema.streams import Observations, Sort, StreamPage, Summary
from densio_service.schema.views import DistributionView, StatesView, TransitionsView

CHAIN_ATTEMPTS = 3
"""At getting the states and the transitions with no write between the two requests."""

MAX_NUMBERS_IN_URL = 2000


def pdf(api: Api, stream: str, *, points: int = POINTS) -> Steps[StreamDistribution]:
    """The distribution of what the stream produces now."""
    call = _evaluation(stream, (), LEVELS, points, None)
    return StreamDistribution((yield from api.json(call, DistributionView)))


def forecast(
    api: Api, stream: str, steps: int = 1, *, points: int = POINTS
) -> Steps[StreamDistribution]:
    """The distribution of the reading `steps` ahead."""
    call = _evaluation(stream, (), LEVELS, points, steps)
    return StreamDistribution((yield from api.json(call, DistributionView)))


def evaluate(
    api: Api,
    stream: str,
    *,
    x: ArrayLike = (),
    q: ArrayLike = (),
    points: int | None = None,
    steps: int | None = None,
) -> Steps[Json]:
    """The server's own JSON for the current distribution or, with `steps`, a forecast.

    It is exact at the points `x` (or on a grid of size `points`) and at the levels `q`.
    """
    return (yield from api.json(_evaluation(stream, x, q, points, steps), Json))


def _evaluation(
    stream: str, x: ArrayLike, q: ArrayLike, points: int | None, steps: int | None
) -> Call:
    if np.size(x) + np.size(q) > MAX_NUMBERS_IN_URL:
        raise ValueError(f"x and q may hold {MAX_NUMBERS_IN_URL:,} numbers in all. Ask in parts.")
    query = {"x": _joined(x), "q": _joined(q), "points": points, "steps": steps}
    return Call("GET", stream_path(stream, "pdf" if steps is None else "forecast"), query)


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


def recent(api: Api, stream: str) -> Steps[tuple[Floats, NDArray[Any]]]:
    """The times (Unix seconds) and the values that the stream remembers, in the order learned."""
    kept = yield from api.json(Call("GET", stream_path(stream, "observations")), Observations)
    has_labels = any(isinstance(value, str) for value in kept.values)
    return np.array(kept.times, float), np.array(kept.values, object if has_labels else float)


def summary(api: Api, stream: str) -> Steps[Summary]:
    """The stream's model and totals."""
    return (yield from api.json(Call("GET", stream_path(stream)), Summary))


def streams(
    api: Api,
    prefix: str = "",
    *,
    search: str = "",
    sort: Sort = "name",
    limit: int | None = None,
) -> Steps[list[Summary]]:
    """All streams whose names start with `prefix` and contain `search`, or the first `limit`."""
    size = limits.PAGE if limit is None else min(limit, limits.PAGE)
    query = {"prefix": prefix, "search": search, "sort": sort, "limit": size}
    page = yield from api.json(Call("GET", "/v1/streams", query), StreamPage)
    found = page.streams
    while page.next and (limit is None or len(found) < limit):
        page = yield from api.json(Call("GET", page.next), StreamPage)
        found += page.streams
    return found[:limit]


def declare(
    api: Api,
    stream: str,
    model: Literal["adaptive", "markov"] | None = None,
    *,
    states: ArrayLike | Sequence[float | str] | None = None,
    edges: ArrayLike | None = None,
    half_life: float | None = None,
    discrete: bool | None = None,
    keep: int | None = None,
    frozen: bool | None = None,
    false_events: float | None = None,
) -> Steps[Summary]:
    """Create a stream with a model of your choice, or change how it is kept and watched."""
    fields = {
        "model": model,
        "states": states,
        "edges": edges,
        "half_life": half_life,
        "discrete": discrete,
        "keep": keep,
        "frozen": frozen,
        "false_events": false_events,
    }
    body = to_json({name: value for name, value in fields.items() if value is not None})
    return (yield from api.json(Call("PUT", stream_path(stream), body=body), Summary))


def reset(api: Api, stream: str) -> Steps[Summary]:
    """Forget all readings, and keep the declaration."""
    return (yield from api.json(Call("POST", stream_path(stream, "reset")), Summary))


def delete(api: Api, stream: str) -> Steps[None]:
    """Remove a stream."""
    yield from api.send(Call("DELETE", stream_path(stream)))


def export_stream(api: Api, stream: str) -> Steps[bytes]:
    """All that a stream holds, for `import_stream`."""
    return (yield from api.send(Call("GET", stream_path(stream, "export")))).content


def import_stream(api: Api, stream: str, export: bytes, *, replace: bool = False) -> Steps[Summary]:
    """Create a stream from an export or, with `replace`, overwrite one."""
    advice = None if replace else "The stream may have been imported: ask for its summary."
    call = Call(
        "POST", stream_path(stream, "import"), {"replace": replace}, export, if_unanswered=advice
    )
    return (yield from api.json(call, Summary))


def get(api: Api, path: str, query: Mapping[str, Any] | None = None) -> Steps[Json]:
    """The JSON of any GET route, such as "/healthz"."""
    if not path.startswith("/"):  # A whole URL would take the token elsewhere.
        raise ValueError(f"The path must start with a slash, as in '/healthz', not {path!r}.")
    return (yield from api.json(Call("GET", path, query or {}), Json))


def _joined(numbers: ArrayLike) -> str | None:
    return ",".join(map(str, np.ravel(numbers).tolist())) or None
