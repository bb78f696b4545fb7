"""What can be polled or pushed of a stream, as JSON that is rendered once for each state."""

import asyncio
from collections import OrderedDict
from copy import deepcopy

import msgspec
from msgspec.structs import astuple

import densio
from densio_service import limits
from densio_service.core.stream import Stream
from densio_service.distributions import GridOptions, as_keys, describe
from densio_service.errors import Problem
from densio_service.formats.signals import json_array
from densio_service.schema.views import (
    DistributionView,
    PathView,
    StatesView,
    TransitionsView,
    View,
)

CACHED_VIEWS = 4096
LARGEST_CACHED_BYTES = 20_000

POINTS_ON_LOOP = 1000
"""A view of more points and levels takes milliseconds, as does one that looks beyond a step."""

Header = tuple[str, int, bool]
"""A stream's name, its count, and whether it is warming up."""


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
    model, header = stream.model, (name, stream.count, stream.model.warming_up)
    is_near = view not in ("path", "transitions") and ahead.time is None and (ahead.steps or 1) == 1
    if is_near and (len(grid.x) or grid.points) + len(grid.q) <= POINTS_ON_LOOP:
        return _encode(header, model, view, grid, ahead)
    # The thread gets a copy, since the stream goes on learning.
    return await asyncio.to_thread(_encode, header, deepcopy(model), view, grid, ahead)


def _encode(
    header: Header, model: densio.OnlineModel, view: View, grid: GridOptions, ahead: Ahead
) -> bytes:
    if view == "states" or view == "transitions":
        return msgspec.json.encode(_chain(header, model, view))
    if not model.count:
        raise Problem(409, "The stream has learned no readings yet. Post one first.")
    if view == "pdf":
        return msgspec.json.encode(_distribution(header, model, grid, None))
    try:
        if view == "forecast":
            return msgspec.json.encode(_distribution(header, model, grid, ahead))
        path = model.path(ahead.steps, until=ahead.time)
    except ValueError as error:  # The model cannot look to that time.
        raise Problem(422, str(error)) from None
    return msgspec.json.encode(_path(header, path, grid.q, ahead))


def _chain(header: Header, model: densio.OnlineModel, view: View) -> StatesView | TransitionsView:
    states = list((chain := model.chain()).states)
    if view == "states":
        return StatesView(*header, states, chain.probabilities.tolist(), chain.occupancy.tolist())
    return TransitionsView(*header, states, json_array(chain.matrix), json_array(chain.counts))


def _distribution(
    header: Header, model: densio.OnlineModel, grid: GridOptions, ahead: Ahead | None
) -> DistributionView:
    name, count, warming_up = header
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
        count=count,
        warming_up=warming_up,
        steps=ahead.steps if ahead else None,
        time=time,
        span=None if ahead else distribution.span,
    )


def _path(header: Header, path: densio.Path, levels: tuple[float, ...], ahead: Ahead) -> PathView:
    if len(path.steps) * len(levels) > limits.PATH_NUMBERS:
        raise Problem(422, f"q: A path has at most {limits.PATH_NUMBERS:,} quantiles in all.")
    view = PathView(
        *header,
        steps=path.steps.tolist(),
        times=None if path.times is None else path.times.tolist(),
        quantiles=dict(
            zip(as_keys(levels), map(json_array, path.quantiles(levels).T), strict=True)
        ),
    )
    if ahead.above is not None or ahead.below is not None:
        view.crossing = path.crossing(above=ahead.above, below=ahead.below).tolist()
    return view
