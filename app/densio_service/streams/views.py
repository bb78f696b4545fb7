"""What can be polled or pushed of a stream, as JSON that is rendered once for each state."""

from collections import OrderedDict
from typing import Any, Literal

import msgspec
from pydantic import Field

from densio.online.model import MAX_STEPS
from densio_service.errors import Problem
from densio_service.laws import Where, describe
from densio_service.streams.stream import Stream

View = Literal["pdf", "forecast", "states", "transitions"]

CACHED_VIEWS, LARGEST_CACHED = 4096, 20_000


class Ahead(Where):
    steps: int = Field(1, ge=1, le=MAX_STEPS, description="How many readings ahead to forecast.")


class Views:
    def __init__(self) -> None:
        self._cache: OrderedDict[tuple[str, View, Where], tuple[int, bytes]] = OrderedDict()

    def render(self, name: str, stream: Stream, view: View, where: Where) -> bytes:
        key = name, view, where
        cached = self._cache.get(key)
        if cached and cached[0] == stream.sequence:
            return cached[1]
        model = stream.model
        heading = {
            "type": view,
            "stream": name,
            "count": model.count,
            "warming_up": model.warming_up,
        }
        text = msgspec.json.encode(heading | _content(stream, view, where))
        if len(text) <= LARGEST_CACHED:
            self._cache[key] = stream.sequence, text
            if len(self._cache) > CACHED_VIEWS:
                self._cache.popitem(last=False)
        return text


def _content(stream: Stream, view: View, where: Where) -> dict[str, Any]:
    model = stream.model
    if view in ("states", "transitions"):
        chain = model.chain()
        tables = ("probabilities", "occupancy") if view == "states" else ("matrix", "counts")
        return {"states": chain.states} | {name: getattr(chain, name).tolist() for name in tables}
    if not model.count:
        raise Problem(409, "The stream has learned no readings yet. Post one first.")
    if view == "forecast" and isinstance(where, Ahead):
        return {"steps": where.steps} | describe(model.forecast(where.steps), where)
    return describe(model.current(), where)
