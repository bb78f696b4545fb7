"""What can be polled or pushed of a stream, as JSON that is rendered once for each state."""

from collections import OrderedDict
from typing import Any, Literal

import msgspec
from pydantic import Field

from densio.online.model import MAX_STEPS, OnlineModel
from densio_service.core.stream import Stream
from densio_service.distributions import Where, to_json
from densio_service.errors import Problem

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
        text = _to_json(model, view, where, heading)
        if len(text) <= LARGEST_CACHED:
            self._cache[key] = stream.sequence, text
            if len(self._cache) > CACHED_VIEWS:
                self._cache.popitem(last=False)
        return text


def _to_json(model: OnlineModel, view: View, where: Where, heading: dict[str, Any]) -> bytes:
    if view in ("states", "transitions"):
        chain = model.chain()
        names = ("probabilities", "occupancy") if view == "states" else ("matrix", "counts")
        tables = {name: getattr(chain, name).tolist() for name in names}
        return msgspec.json.encode(heading | {"states": chain.states} | tables)
    if not model.count:
        raise Problem(409, "The stream has learned no readings yet. Post one first.")
    if view == "forecast" and isinstance(where, Ahead):
        return to_json(model.forecast(where.steps), where, heading | {"steps": where.steps})
    return to_json(model.current(), where, heading)
