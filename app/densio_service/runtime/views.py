"""What can be polled or pushed of a stream, as JSON that is rendered once for each state."""

from collections import OrderedDict

import msgspec
from msgspec.structs import astuple
from pydantic import Field

from densio.online.model import MAX_STEPS
from densio_service.core.stream import Stream
from densio_service.distributions import GridOptions, describe
from densio_service.errors import Problem
from densio_service.schema.views import DistributionView, StatesView, TransitionsView, View

CACHED_VIEWS = 4096
LARGEST_CACHED_BYTES = 20_000


class ForecastOptions(GridOptions):
    steps: int = Field(1, ge=1, le=MAX_STEPS, description="How many readings ahead to forecast.")


class Views:
    def __init__(self) -> None:
        self._cache: OrderedDict[tuple[str, View, GridOptions], tuple[int, bytes]] = OrderedDict()

    def render(self, name: str, stream: Stream, view: View, grid: GridOptions) -> bytes:
        key = name, view, grid
        cached = self._cache.get(key)
        if cached and cached[0] == stream.sequence:
            return cached[1]
        text = msgspec.json.encode(build_view(name, stream, view, grid))
        if len(text) <= LARGEST_CACHED_BYTES:
            self._cache[key] = stream.sequence, text
            if len(self._cache) > CACHED_VIEWS:
                self._cache.popitem(last=False)
        return text


def build_view(
    name: str, stream: Stream, view: View, grid: GridOptions
) -> DistributionView | StatesView | TransitionsView:
    model = stream.model
    if view == "states" or view == "transitions":
        chain = model.chain()
        header = name, stream.count, model.warming_up, list(chain.states)
        if view == "states":
            return StatesView(*header, chain.probabilities.tolist(), chain.occupancy.tolist())
        return TransitionsView(*header, chain.matrix.tolist(), chain.counts.tolist())
    if not model.count:
        raise Problem(409, "The stream has learned no readings yet. Post one first.")
    steps = grid.steps if view == "forecast" and isinstance(grid, ForecastOptions) else None
    distribution = model.current() if steps is None else model.forecast(steps)
    return DistributionView(
        *astuple(describe(distribution, grid)),
        type=view,
        stream=name,
        count=stream.count,
        warming_up=model.warming_up,
        steps=steps,
    )
