"""All that can be asked of streams. A question can travel, to the replica that holds its stream.

Answers are JSON, unless they are for the service's own use.
"""

import heapq
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec
from pydantic import Field

from densio_service import limits
from densio_service.core.commands import encode
from densio_service.core.event_log import dormant
from densio_service.core.reports import describe_event, summarise
from densio_service.core.stream import Stream
from densio_service.distributions import GridOptions
from densio_service.errors import Problem
from densio_service.options import Options
from densio_service.runtime.samples import sample_of
from densio_service.scheduling import in_turns, one_by_one
from densio_service.schema.events import StreamEvents
from densio_service.schema.streams import Observations, Sort, Summary
from densio_service.schema.views import View

if TYPE_CHECKING:
    from densio_service.runtime.streams import LocalStreams

RANKS: dict[Sort, Callable[[Stream], float]] = {
    "count": lambda stream: -stream.count,
    "updated": lambda stream: -stream.updated,
    "surprise": lambda stream: -stream.incidents.monitor.surprise,
}
RANKS_A_TURN = 250

to_json = msgspec.json.encode


class Question(msgspec.Struct, tag=True, array_like=True):
    async def answer(self, shard: "LocalStreams") -> bytes:
        raise NotImplementedError


class AboutStream(Question):
    stream: str

    async def answer(self, shard: "LocalStreams") -> bytes:
        stream = await shard.held.settled(self.stream) or shard.held[self.stream]
        return self.describe(stream, shard)

    def describe(self, stream: Stream, shard: "LocalStreams") -> bytes:
        raise NotImplementedError


class Show(AboutStream):
    view: View
    where: GridOptions

    def describe(self, stream: Stream, shard: "LocalStreams") -> bytes:
        return shard.views.render(self.stream, stream, self.view, self.where)


class Summarise(AboutStream):
    def describe(self, stream: Stream, shard: "LocalStreams") -> bytes:
        return to_json(summarise(self.stream, stream))


class RecentReadings(AboutStream):
    limit: int

    def describe(self, stream: Stream, shard: "LocalStreams") -> bytes:
        recent = stream.recent()
        times, values = recent.times[-self.limit :], recent.values[-self.limit :]
        listed = values if isinstance(values, list) else values.tolist()
        return to_json(Observations(stream.count, times.tolist(), listed))


class RecentEvents(AboutStream):
    def describe(self, stream: Stream, shard: "LocalStreams") -> bytes:
        events = stream.incidents.events
        return to_json(StreamEvents([describe_event(self.stream, event) for event in events]))


class Export(AboutStream):
    def describe(self, stream: Stream, shard: "LocalStreams") -> bytes:
        return to_json(dormant(stream.snapshot()))


class TakeSample(AboutStream):
    """Answers with a `Sample`."""

    def describe(self, stream: Stream, shard: "LocalStreams") -> bytes:
        return encode(sample_of(self.stream, stream))


class Selection(Options):
    prefix: str = Field("", description="Only names that start with this.")
    search: str = Field("", description="Only names that contain this, in any letter case.")
    sort: Sort = Field("name", description="All but `name` put the greatest first.")
    limit: int = Field(100, ge=1, le=limits.PAGE)
    after: str = Field("", description="Set by `next`.")
    rank: float = Field(0, description="Set by `next`.")


class Selected(msgspec.Struct):
    """One shard's candidates for a page."""

    total: int
    remaining: int
    """Of the matches, those from this page on."""
    first: list[tuple[float, str, Summary]]
    """Their rank, name and summary."""


class Select(Question):
    """Answers with `Selected`."""

    selection: Selection

    async def answer(self, shard: "LocalStreams") -> bytes:
        selection, held = self.selection, shard.held
        rank, search = RANKS.get(selection.sort), selection.search.lower()
        if selection.sort != "name":
            await shard.lookout.tell()  # Every stream catches up, a few at a time.
        matches: list[tuple[float, str]] = []
        async for turn in in_turns(held, RANKS_A_TURN):
            named = (n for n in turn if n.startswith(selection.prefix) and search in n.lower())
            matches += [(rank(held[n]) if rank else 0, n) for n in named if n in held]
        start = selection.rank, selection.after
        rest = [match for match in matches if match > start] if selection.after else matches
        first = []
        async for place, name in one_by_one(heapq.nsmallest(selection.limit, rest)):
            if stream := await held.settled(name):
                first.append((place, name, summarise(name, stream)))
        return encode(Selected(len(matches), len(rest), first))


class AboutStreams(Question):
    """Only the shards that hold some of these streams are asked."""

    streams: list[str]


class CountReadings(AboutStreams):
    """Answers with the number of readings that the streams have learned."""

    async def answer(self, shard: "LocalStreams") -> bytes:
        streams = [await shard.held.settled(name) for name in self.streams]
        return b"%d" % sum(stream.count for stream in streams if stream)


class RequireRoom(AboutStreams):
    """Raises a Problem if creating the streams would pass the limit."""

    async def answer(self, shard: "LocalStreams") -> bytes:
        limit, holds = shard.engine.settings.max_streams, shard.engine.state.shard.holds
        new = sum(name not in shard.held and holds(name) for name in self.streams)
        if new and len(shard.held) + new > limit:
            raise Problem(
                409,
                f"There are {new:,} new streams, but the limit is {limit:,} in all. Delete some, or"
                " raise --max-streams.",
            )
        return b""


class TellEvents(Question):
    """Answers once the fleet's list has the events of all readings so far."""

    async def answer(self, shard: "LocalStreams") -> bytes:
        await shard.lookout.tell()
        return b""


AnyQuestion = (
    Show
    | Summarise
    | RecentReadings
    | RecentEvents
    | Export
    | TakeSample
    | Select
    | CountReadings
    | RequireRoom
    | TellEvents
)
