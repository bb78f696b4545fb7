"""What can be polled or pushed of a stream, as JSON that is rendered once for each state."""

import asyncio
from collections import OrderedDict

import msgspec
from msgspec.structs import astuple

import densio
from densio_service import limits
from densio_service.core.stream import Stream
from densio_service.distributions import GridOptions, as_keys, describe
from densio_service.errors import Problem
from densio_service.schema.views import (
    DistributionView,
    PathView,
    StatesView,
    TransitionsView,
    View,
)

CACHED_VIEWS = 4096
LARGEST_CACHED_BYTES = 20_000


class Ahead(msgspec.Struct, frozen=True, array_like=True):
    """How far a forecast or a path looks, by one of the first two, and a path's limits."""

    steps: int | None = None
    time: float | None = None
    above: float | None = None
    below: float | None = None


class Views:
    def __init__(self) -> None:
        self._cache: OrderedDict[object, tuple[int, bytes]] = OrderedDict()

    async def render(
        self, name: str, stream: Stream, view: View, grid: GridOptions, ahead: Ahead
    ) -> bytes:
        key, sequence = (name, view, grid, ahead), stream.sequence
        cached = self._cache.get(key)
        if cached and cached[0] == sequence:
            return cached[1]
        text = await _render(name, stream, view, grid, ahead)
        if len(text) <= LARGEST_CACHED_BYTES:
            self._cache[key] = sequence, text
            if len(self._cache) > CACHED_VIEWS:
                self._cache.popitem(last=False)
        return text


async def _render(name: str, stream: Stream, view: View, grid: GridOptions, ahead: Ahead) -> bytes:
    if view == "states" or view == "transitions":
        return msgspec.json.encode(_chain(name, stream, view))
    if not stream.model.count:
        raise Problem(409, "The stream has learned no readings yet. Post one first.")
    if view == "pdf":
        return msgspec.json.encode(_distribution(name, stream, grid, None))
    try:
        if view == "forecast":
            return msgspec.json.encode(_distribution(name, stream, grid, ahead))
        path = stream.model.path(ahead.steps, until=ahead.time)
    except ValueError as error:  # The model cannot look to that time.
        raise Problem(422, str(error)) from None
    if len(path.steps) * len(grid.q) > limits.PATH_NUMBERS:
        raise Problem(422, f"q: A path has at most {limits.PATH_NUMBERS:,} quantiles in all.")
    header = name, stream.count, stream.model.warming_up
    # A path takes milliseconds, and works on its own copy of the model's state.
    return await asyncio.to_thread(_render_path, header, path, grid.q, ahead)


def _chain(name: str, stream: Stream, view: View) -> StatesView | TransitionsView:
    chain = stream.model.chain()
    header = name, stream.count, stream.model.warming_up, list(chain.states)
    if view == "states":
        return StatesView(*header, chain.probabilities.tolist(), chain.occupancy.tolist())
    return TransitionsView(*header, chain.matrix.tolist(), chain.counts.tolist())


def _distribution(
    name: str, stream: Stream, grid: GridOptions, ahead: Ahead | None
) -> DistributionView:
    model = stream.model
    if ahead is None:
        distribution, time = model.current(), None
    elif ahead.steps:
        distribution, time = model.forecast(ahead.steps), model.time_ahead(ahead.steps)
    else:
        distribution, time = model.forecast(at=ahead.time), ahead.time
    return DistributionView(
        *astuple(describe(distribution, grid)),
        type="forecast" if ahead else "pdf",
        stream=name,
        count=stream.count,
        warming_up=model.warming_up,
        steps=ahead.steps if ahead else None,
        time=time,
        span=None if ahead else distribution.span,
    )


def _render_path(
    header: tuple[str, int, bool], path: densio.Path, levels: tuple[float, ...], ahead: Ahead
) -> bytes:
    view = PathView(
        *header,
        steps=path.steps.tolist(),
        times=None if path.times is None else path.times.tolist(),
        quantiles=dict(zip(as_keys(levels), path.quantiles(levels).T.tolist(), strict=True)),
    )
    if ahead.above is not None or ahead.below is not None:
        view.crossing = path.crossing(above=ahead.above, below=ahead.below).tolist()
    return msgspec.json.encode(view)
