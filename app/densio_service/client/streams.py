"""Polling and managing streams."""

import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from densio.arrays import Floats
from densio.online.model import Chain
from densio_service import limits
from densio_service.client.calls import Api, Call, Steps, stream_path
from densio_service.client.laws import LEVELS, POINTS, StreamLaw
from densio_service.client.replies import Summary

Json = dict[str, Any]

TRIES_AT_ONE_MOMENT = 3
NUMBERS_IN_A_URL = 2000


class Page(msgspec.Struct):
    streams: list[Summary]
    next: str | None


def pdf(api: Api, stream: str, *, points: int = POINTS) -> Steps[StreamLaw]:
    """The law of what the stream produces now."""
    return StreamLaw((yield from evaluate(api, stream, q=LEVELS, points=points)))


def forecast(api: Api, stream: str, steps: int = 1, *, points: int = POINTS) -> Steps[StreamLaw]:
    """The law of the reading that many steps ahead."""
    return StreamLaw((yield from evaluate(api, stream, q=LEVELS, points=points, steps=steps)))


def evaluate(
    api: Api,
    stream: str,
    *,
    x: ArrayLike = (),
    q: ArrayLike = (),
    points: int | None = None,
    steps: int | None = None,
) -> Steps[Json]:
    """The server's own JSON for the current law or, with `steps`, a forecast.

    It is exact at the points `x` (or on a grid of so many `points`) and at the levels `q`.
    """
    if np.size(x) + np.size(q) > NUMBERS_IN_A_URL:
        raise ValueError(f"x and q may hold {NUMBERS_IN_A_URL:,} numbers in all. Ask in parts.")
    query = {"x": _joined(x), "q": _joined(q), "points": points, "steps": steps}
    path = stream_path(stream, "pdf" if steps is None else "forecast")
    return (yield from api.json(Call("GET", path, query), Json))


def chain(api: Api, stream: str) -> Steps[Chain]:
    """The states, their probabilities and the transition matrix."""
    tries = itertools.count(1)
    while True:
        shares = yield from api.json(Call("GET", stream_path(stream, "states")), Json)
        moves = yield from api.json(Call("GET", stream_path(stream, "transitions")), Json)
        size = len(moves["states"])
        # A write can fall between the two calls, and on a busy stream always does.
        will_do = next(tries) >= TRIES_AT_ONE_MOMENT and len(shares["states"]) == size
        if shares["count"] == moves["count"] or will_do:
            return Chain(
                states=moves["states"],
                probabilities=np.array(shares["probabilities"], dtype=float),
                occupancy=np.array(shares["occupancy"], dtype=float),
                matrix=np.array(moves["matrix"], dtype=float).reshape(size, size),
                counts=np.array(moves["counts"], dtype=float).reshape(size, size),
            )


def recent(api: Api, stream: str) -> Steps[tuple[Floats, NDArray[Any]]]:
    """The times (Unix seconds) and the values that the stream remembers, in the order learned."""
    held = yield from api.json(Call("GET", stream_path(stream, "observations")), Json)
    has_labels = any(isinstance(value, str) for value in held["values"])
    return np.array(held["times"], float), np.array(held["values"], object if has_labels else float)


def summary(api: Api, stream: str) -> Steps[Summary]:
    """The stream's model and totals."""
    return (yield from api.json(Call("GET", stream_path(stream)), Summary))


def streams(
    api: Api,
    prefix: str = "",
    *,
    search: str = "",
    sort: Literal["name", "count", "updated", "surprise"] = "name",
    limit: int | None = None,
) -> Steps[list[Summary]]:
    """All streams whose names start with `prefix` and contain `search`, or the first `limit`."""
    size = limits.PAGE if limit is None else min(limit, limits.PAGE)
    query = {"prefix": prefix, "search": search, "sort": sort, "limit": size}
    page = yield from api.json(Call("GET", "/v1/streams", query), Page)
    found = page.streams
    while page.next and (limit is None or len(found) < limit):
        page = yield from api.json(Call("GET", page.next), Page)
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
    doubt = None if replace else "The stream may have been imported: ask for its summary."
    call = Call("POST", stream_path(stream, "import"), {"replace": replace}, export, doubt=doubt)
    return (yield from api.json(call, Summary))


def get(api: Api, path: str, query: Mapping[str, Any] | None = None) -> Steps[Json]:
    """The JSON of any GET route, such as "/healthz"."""
    if not path.startswith("/"):  # A whole URL would take the token elsewhere.
        raise ValueError(f"The path must start with a slash, as in '/healthz', not {path!r}.")
    return (yield from api.json(Call("GET", path, query or {}), Json))


def _joined(numbers: ArrayLike) -> str | None:
    return ",".join(map(str, np.ravel(numbers).tolist())) or None


def to_json(content: object) -> bytes:
    """JSON of builtins, ranges, and numpy's or pandas' arrays and scalars."""

    def listed(other: Any) -> Any:
        return other.tolist() if hasattr(other, "tolist") else list(other)

    # Unlike msgspec, it keeps infinities, for the server to judge.
    return json.dumps(content, default=listed).encode()
