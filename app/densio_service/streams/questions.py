"""All that can be asked of streams. A question can travel, to the replica that holds its stream.

Answers are JSON, unless they are for the service's own use.
"""

import heapq
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

import msgspec
from pydantic import Field

from densio_service import limits
from densio_service.errors import Problem
from densio_service.laws import Where
from densio_service.options import Options
from densio_service.streams.incidents import dormant
from densio_service.streams.records import encode
from densio_service.streams.reports import describe_event, summarise
from densio_service.streams.samples import sample_of
from densio_service.streams.stream import Stream
from densio_service.streams.views import View
from densio_service.turns import in_turns

if TYPE_CHECKING:
    from densio_service.streams.local import LocalStreams

Sort = Literal["name", "count", "updated", "surprise"]
RANKS: dict[Sort, Callable[[Stream], float]] = {
    "name": lambda _: 0,
    "count": lambda stream: -stream.count,
    "updated": lambda stream: -stream.updated,
    "surprise": lambda stream: -stream.incidents.monitor.surprise,
}
RANKS_A_TURN, SUMMARIES_A_TURN = 1000, 50

to_json = msgspec.json.encode


class Question(msgspec.Struct, tag=True, array_like=True):
    async def answer(self, shard: "LocalStreams") -> bytes:
        raise NotImplementedError


class AboutStream(Question):
    stream: str


class Show(AboutStream):
    view: View
    where: Where

    async def answer(self, shard: "LocalStreams") -> bytes:
        return shard.views.render(self.stream, shard.held[self.stream], self.view, self.where)


class Summarise(AboutStream):
    async def answer(self, shard: "LocalStreams") -> bytes:
        return to_json(summarise(self.stream, shard.held[self.stream]))


class RecentReadings(AboutStream):
    async def answer(self, shard: "LocalStreams") -> bytes:
        times, values, _ = shard.held[self.stream].recent()
        listed = values if isinstance(values, list) else values.tolist()
        return to_json({"times": times.tolist(), "values": listed})


class RecentEvents(AboutStream):
    async def answer(self, shard: "LocalStreams") -> bytes:
        events = shard.held[self.stream].incidents.events
        return to_json({"events": [describe_event(self.stream, event) for event in events]})


class Export(AboutStream):
    async def answer(self, shard: "LocalStreams") -> bytes:
        return to_json(dormant(shard.held[self.stream].snapshot()))


class TakeSample(AboutStream):
    """Answers with a `Sample`."""

    async def answer(self, shard: "LocalStreams") -> bytes:
        return encode(sample_of(self.stream, shard.held[self.stream]))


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
    first: list[tuple[float, str, bytes]]
    """Their rank, name and summary."""


class Select(Question):
    """Answers with `Selected`."""

    selection: Selection

    async def answer(self, shard: "LocalStreams") -> bytes:
        selection, held = self.selection, shard.held
        rank, search = RANKS[selection.sort], selection.search.lower()
        if selection.sort == "surprise":
            await shard.watch.tell()  # which has every backlog learned, without a stall
        matches: list[tuple[float, str]] = []
        async for turn in in_turns(held, RANKS_A_TURN):
            named = (n for n in turn if n.startswith(selection.prefix) and search in n.lower())
            matches += [(rank(held[name]), name) for name in named if name in held]
        start = selection.rank, selection.after
        rest = [match for match in matches if match > start] if selection.after else matches
        first = []
        async for page in in_turns(heapq.nsmallest(selection.limit, rest), SUMMARIES_A_TURN):
            first += [(r, n, to_json(summarise(n, held[n]))) for r, n in page if n in held]
        return encode(Selected(len(matches), len(rest), first))


class Count(Question):
    """The readings that these streams have learned."""

    streams: list[str]

    async def answer(self, shard: "LocalStreams") -> bytes:
        return b"%d" % sum(
            stream.count for stream in filter(None, map(shard.held.get, self.streams))
        )


class RequireRoom(Question):
    streams: list[str]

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
        await shard.watch.tell()
        return b""


AnyQuestion = (
    Show
    | Summarise
    | RecentReadings
    | RecentEvents
    | Export
    | TakeSample
    | Select
    | Count
    | RequireRoom
    | TellEvents
)
