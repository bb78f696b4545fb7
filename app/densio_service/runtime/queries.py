"""What can be asked of streams now. A query is data, so it can travel to its stream's replica."""

import heapq
import time
from collections import Counter
from collections.abc import Callable
from itertools import chain
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import msgspec
from pydantic import Field

from densio import SEVERITIES
from densio_service import limits
from densio_service.core.commands import Context
from densio_service.core.registry import no_such_stream
from densio_service.core.reports import status_of, summarise
from densio_service.core.stream import Stream
from densio_service.distributions import GridOptions
from densio_service.errors import Problem
from densio_service.options import Options
from densio_service.runtime.local import LocalShard
from densio_service.runtime.publisher import Publisher
from densio_service.runtime.reader import Reader
from densio_service.runtime.views import Ahead
from densio_service.scheduling import in_slices, one_by_one
from densio_service.schema.streams import Sort, StreamStatus, Summary
from densio_service.schema.views import View

if TYPE_CHECKING:  # It asks queries itself.
    from densio_service.runtime.assets.feeder import Feeder


def _gravity(stream: Stream) -> float:
    """The severity of its open incident from 1, less a fraction that surprise shrinks."""
    incident, surprise = stream.learner.incident, stream.learner.monitor.surprise
    return (SEVERITIES.index(incident.severity) + 1 if incident else 0) - 1 / (1 + surprise)


RANKS: dict[Sort, Callable[[Stream], float]] = {
    "count": lambda stream: -stream.count,
    "updated": lambda stream: -stream.updated,
    "surprise": lambda stream: -stream.learner.monitor.surprise,
    "severity": lambda stream: -_gravity(stream),
}
RANKS_PER_SLICE = 250

Answer = TypeVar("Answer")


class Source(NamedTuple):
    """What a query is answered from."""

    local: LocalShard
    publisher: Publisher
    reader: Reader
    feeder: "Feeder"
    false_events: float = 1.0
    """The server's setting."""

    def now(self) -> Context:
        """What a command would find, if it came now."""
        state = self.local.state
        return Context(state.sequence, time.time(), self.false_events, schedule=state.schedule)

    async def stream(self, name: str) -> Stream:
        if stream := await self.local.flushed(name):
            return stream
        raise no_such_stream(name)


class Query(msgspec.Struct, Generic[Answer], frozen=True, tag=True, array_like=True):
    async def answer(self, source: Source) -> Answer:
        raise NotImplementedError


class StreamQuery(Query[Answer], frozen=True):
    stream: str


class StreamsQuery(Query[Answer], frozen=True):
    """Only the shards that hold some of these streams are asked."""

    streams: list[str]


class Show(StreamQuery[bytes], frozen=True):
    view: View
    grid: GridOptions = GridOptions()
    ahead: Ahead = Ahead()

    async def answer(self, source: Source) -> bytes:
        stream = await source.stream(self.stream)
        return await source.local.views.render(
            self.stream, stream, self.view, self.grid, self.ahead
        )


class Summarise(StreamQuery[Summary], frozen=True):
    async def answer(self, source: Source) -> Summary:
        return summarise(self.stream, await source.stream(self.stream), source.now())


class Flush(StreamQuery[None], frozen=True):
    """Is answered once the stream has learned all that it accepted."""

    is_for_write: bool = False

    async def answer(self, source: Source) -> None:
        await (source.local.learn_write if self.is_for_write else source.local.flushed)(self.stream)


class Selection(Options):
    prefix: str = Field("", description="Only names that start with this.")
    search: str = Field("", description="Only names with all its words, in any letter case.")
    status: StreamStatus | None = Field(None, description="Only streams that have this status.")
    tally: bool = Field(False, description="Also count the streams of each status.")
    sort: Sort = Field("name", description="All but `name` put the greatest first.")
    limit: int = Field(100, ge=1, le=limits.PAGE)
    after: str = Field("", description="Set by `next`.")
    rank: float = Field(0, description="Set by `next`.")


class Selected(msgspec.Struct):
    """One shard's candidates for a page."""

    total: int
    remaining: int
    """Of the matches, those from this page on."""
    first: list[tuple[float, str, bytes]]
    """Their rank, name, and summary as JSON. Thousands of objects would set off the collector."""
    statuses: dict[StreamStatus, int]


class Select(Query[Selected], frozen=True):
    selection: Selection

    async def answer(self, source: Source) -> Selected:
        selection, local, now = self.selection, source.local, source.now()
        rank, words = RANKS.get(selection.sort), set(selection.search.lower().split())
        needs_status, statuses = selection.status or selection.tally, Counter[StreamStatus]()
        if rank or needs_status:
            await source.publisher.publish()  # It flushes every stream, a few at a time.
        matches: list[tuple[float, str]] = []
        async for names in in_slices(local.state.streams.names, RANKS_PER_SLICE):
            named = [n for n in names if n.startswith(selection.prefix)]
            for word in words:
                named = [n for n in named if word in n.lower()]
            if needs_status:
                held = {n: status_of(n, s, now) for n in named if (s := local.load(n))}
                statuses.update(chain.from_iterable(held.values()))
                named = [n for n in held if selection.status in (None, *held[n])]
            if rank:
                matches += [(rank(stream), n) for n in named if (stream := local.load(n))]
            else:
                matches += [(0, name) for name in named]
        start = selection.rank, selection.after
        rest = [match for match in matches if match > start] if selection.after else matches
        first = []
        async for place, name in one_by_one(heapq.nsmallest(selection.limit, rest)):
            if stream := await local.flushed(name, in_passing=True):
                first.append((place, name, msgspec.json.encode(summarise(name, stream, now))))
        return Selected(len(matches), len(rest), first, dict(statuses))


class ListNames(Query[list[str]], frozen=True):
    prefix: str

    async def answer(self, source: Source) -> list[str]:
        return [name for name in source.local.state.streams.names if name.startswith(self.prefix)]


class CountReadings(StreamsQuery[int], frozen=True):
    """The readings that the streams have learned."""

    async def answer(self, source: Source) -> int:
        return sum(stream.count for stream in map(source.local.load, self.streams) if stream)


class RequireRoom(StreamsQuery[None], frozen=True):
    """Raises a Problem if creating the streams would pass a shard's limit."""

    limit: int

    async def answer(self, source: Source) -> None:
        state = source.local.state
        names = state.streams.names
        new = sum(name not in names and state.shard.holds(name) for name in self.streams)
        if new and len(names) + new > self.limit:
            raise Problem(
                409,
                f"There are {new:,} new streams, but the limit is {self.limit:,} in all. Delete"
                " some, or raise --max-streams.",
            )


class PublishEvents(Query[None], frozen=True):
    """Is answered once the fleet's feed and incidents reflect all readings so far."""

    async def answer(self, source: Source) -> None:
        await source.feeder.feed_all()
        await source.publisher.publish()
