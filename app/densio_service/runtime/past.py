"""The queries that read a stream's history."""

import asyncio
import math
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import astuple, replace
from numpy.typing import NDArray

from densio import Distribution
from densio.arrays import Floats
from densio.empirical import Empirical, weighed_tally
from densio.online.model import WARM_UP
from densio_service import limits
from densio_service.core.defaults import Fields
from densio_service.core.labels import decoded
from densio_service.core.reports import describe_event, wording_of
from densio_service.core.saving import snapshot_of
from densio_service.core.snapshot import Snapshot, decode_events
from densio_service.core.stream import Stream
from densio_service.distributions import GridOptions, describe
from densio_service.errors import Problem
from densio_service.readings import without
from densio_service.runtime.charts import chart
from densio_service.runtime.queries import Query, Source, StreamQuery, StreamsQuery
from densio_service.runtime.reader import Span
from densio_service.scheduling import in_slices, one_by_one
from densio_service.schema.events import StoredEvent, StreamEvents
from densio_service.schema.streams import Chart
from densio_service.schema.views import DistributionView

STREAMS_PER_SLICE = 1000


class About(msgspec.Struct, array_like=True):
    """What it takes to interpret a stream's readings."""

    count: int
    position: int
    """How many readings have entered the stream, missing ones included."""
    labels: dict[float, str] | None
    """By their codes, if it takes labels."""
    is_trimmed: bool
    """Whether its oldest readings are gone."""
    declared: Fields


class Past(NamedTuple):
    times: Floats
    values: Floats
    """NaN for a missing reading, and a code for a label."""
    about: About
    is_timed: bytes = b""
    """A flag for each reading: whether its time is the sender's. Pages have none."""

    @property
    def given_times(self) -> Floats:
        return np.where(np.frombuffer(self.is_timed, bool), self.times, np.nan)

    @property
    def numbers(self) -> Floats:
        """The values, with NaN for those that were declared to mean no reading too."""
        missing = self.about.declared.get("missing", ()) if self.about.labels is None else ()
        return without(missing, self.values)

    def decoded(self) -> NDArray[Any]:
        """The values, with labels or None in the place of codes."""
        return self.values if self.about.labels is None else decoded(self.values, self.about.labels)


class ReadHistory(StreamQuery[Past], frozen=True):
    span: Span
    masks_codes: bool = False
    """Whether the error codes that the stream has found become NaN."""

    async def answer(self, source: Source) -> Past:
        readings, about = await source.reader.read(self.stream, self.span, _about)
        codes = (await source.stream(self.stream)).model.codes if self.masks_codes else ()
        values = without(codes, readings.values)
        return Past(readings.times, values, about, readings.is_timed.tobytes())


def _about(stream: Stream) -> About:
    labels = None if stream.vocabulary is None else stream.vocabulary.by_code()
    position = stream.totals.accepted + stream.totals.missing
    is_trimmed = position > len(stream.history) - stream.history.excess
    return About(stream.count, position, labels, is_trimmed, stream.declaration.given())


class Page(NamedTuple):
    past: Past
    next: "ReadPage | None"


class ReadPage(StreamQuery[Page], frozen=True):
    span: Span
    skip: int
    """Of the readings at the span's first time, those that earlier pages had."""

    async def answer(self, source: Source) -> Page:
        span, size = self.span, self.span.first
        if size is None:
            return Page(await ReadHistory(self.stream, span).answer(source), None)
        one_more = replace(span, first=self.skip + size + 1)
        times, values, about, _ = await ReadHistory(self.stream, one_more).answer(source)
        start = min(self.skip, int(times.searchsorted(span.start, "right")))
        end, following = start + size, None
        if end < len(times):
            ties = end - int(times.searchsorted(times[end]))
            following = ReadPage(self.stream, replace(span, start=times.item(end)), ties)
        return Page(Past(times[start:end], values[start:end], about), following)


class ReadChart(StreamQuery[Chart], frozen=True):
    span: Span
    points: int

    async def answer(self, source: Source) -> Chart:
        span = self.span
        past = await ReadHistory(self.stream, span).answer(source)
        found = await asyncio.to_thread(
            lambda: chart(past.times, past.numbers, span.start, span.end, self.points)
        )
        if past.about.labels is not None:
            found.min = found.mean = found.max = [math.nan] * len(found.times)
        return found


class ReadPdf(StreamQuery[bytes], frozen=True):
    span: Span
    grid: GridOptions

    async def answer(self, source: Source) -> bytes:
        # A short span may hold too few of the stream's error codes to tell them by itself.
        past = await ReadHistory(self.stream, self.span, masks_codes=True).answer(source)
        return await asyncio.to_thread(self._render, past)

    def _render(self, past: Past) -> bytes:
        values, about = past.numbers, past.about
        if about.labels is not None:
            # A label that first came while the stream was frozen has no name.
            values = np.where(np.isin(values, list(about.labels)), values, np.nan)
        count = len(values) - int(np.count_nonzero(np.isnan(values)))
        if not count:
            raise Problem(
                409, "The span has no readings. The summary's `history` says what is kept."
            )
        if about.labels is None:
            found: Distribution = (empirical := _empirical(past))
            count = empirical.count
        else:
            hold = about.declared.get("hold")
            codes, masses = weighed_tally(values, past.given_times, hold)
            labels = map(about.labels.__getitem__, codes.tolist())
            found = Distribution(None, dict(zip(labels, masses.tolist(), strict=True)))
        view = DistributionView(
            *astuple(describe(found, self.grid)),
            type="pdf",
            stream=self.stream,
            count=count,
            warming_up=count < WARM_UP,
            span=found.span,
        )
        return msgspec.json.encode(view)


def _empirical(past: Past) -> Empirical:
    declared = past.about.declared
    return Empirical(
        past.numbers,
        True if declared.get("states") else declared.get("discrete"),
        times=past.given_times,
        bounds=declared.get("bounds"),
        wraps=declared.get("wraps") or None,
        hold=declared.get("hold"),
    )


class CountWithin(StreamsQuery[int], frozen=True):
    """The readings in a span, without reading any. Chunks that its ends cut are left out."""

    span: Span

    async def answer(self, source: Source) -> int:
        start, end, total = self.span.start, self.span.end, 0
        async for name in one_by_one(self.streams):
            if stream := source.local.load(name):
                history, chunks = stream.history, stream.history.manifest
                inside = chunks["count"][(chunks["first"] >= start) & (chunks["last"] <= end)]
                held = int(inside.sum()) + len(history.unarchived_within(start, end))
                total += min(held, history.keep)
        return total


class ReadEvents(StreamQuery[StreamEvents], frozen=True):
    span: Span | None = None
    """Without one, the most recent."""

    async def answer(self, source: Source) -> StreamEvents:
        stream = await source.stream(self.stream)
        if self.span is None:
            events = stream.learner.events[-limits.RECENT_EVENTS :]
        else:
            events = await self._all_events(source)
            events = [event for event in events if self.span.start <= event.time <= self.span.end]
        wording = wording_of(stream)
        return StreamEvents([describe_event(self.stream, event, wording) for event in events])

    async def _all_events(self, source: Source) -> list[StoredEvent]:
        def take(stream: Stream) -> tuple[list[StoredEvent], list[int]]:
            return stream.learner.events.copy(), list(filter(None, [stream.history.events_chunk]))

        recent, chunks = await source.reader.fetch(self.stream, take)
        try:
            older = [event for chunk in chunks for event in decode_events(chunk)]
        except ValueError as error:
            raise Problem(500, f"The stored events of {self.stream!r} are lost: {error}") from None
        # Relearning finds events again that were archived before.
        distinct: dict[object, StoredEvent] = {}
        for event in older + recent:
            distinct.setdefault((event.kind, event.time, event.value), event)
        return sorted(distinct.values(), key=lambda event: event.time)


class Exported(NamedTuple):
    snapshot: Snapshot
    sequence: int
    """Of the last log entry that touched the stream."""


class Export(StreamQuery[Exported], frozen=True):
    async def answer(self, source: Source) -> Exported:
        def take(stream: Stream) -> tuple[Exported, list[int]]:
            history = stream.history
            ids = [*history.manifest["id"].tolist(), *filter(None, [history.events_chunk])]
            return Exported(snapshot_of(stream), stream.sequence), ids

        exported, chunks = await source.reader.fetch(self.stream, take)
        exported.snapshot.chunks = chunks
        return exported


class HistorySizes(Query[list[int]], frozen=True):
    """The bytes that each stream has stored, if any."""

    async def answer(self, source: Source) -> list[int]:
        streams, sizes = source.local.state.streams, list[int]()
        async for names in in_slices(streams.names, STREAMS_PER_SLICE):
            loaded = filter(None, map(streams.get_if_loaded, names))
            sizes += filter(None, (stream.history.stored_bytes for stream in loaded))
        return sizes
