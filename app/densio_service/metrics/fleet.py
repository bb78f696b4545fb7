"""The series about streams. By default only the streams in trouble have any."""

import heapq
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import get_args

from prometheus_client.core import Metric

from densio import SEVERITIES
from densio_service import limits
from densio_service.core.event_feed import EventFeed
from densio_service.core.incidents import Incidents
from densio_service.core.messages import incident_message
from densio_service.errors import Problem
from densio_service.metrics.families import counters, gauge, gauges
from densio_service.runtime.queries import Query, Source
from densio_service.scheduling import in_slices, one_by_one
from densio_service.schema.events import EventKind

SECONDS_SHOWN = 600
"""How long a change has a series: long enough for any usual interval of scrapes and rules."""

LEVELS = 0.05, 0.5, 0.95
ITEMS_PER_SLICE = 1000


def of_incidents(incidents: Incidents) -> Iterator[Metric]:
    """The open ones. If they are too many for a series each, the gravest and oldest have one."""
    counts = Counter(incident.severity for incident in incidents.open.values())
    yield gauges(
        "incidents_open", "Open incidents", ["severity"], {s: counts[s] for s in SEVERITIES}
    )
    shown = heapq.nsmallest(
        limits.ALERT_SERIES,
        incidents.open.values(),
        key=lambda incident: (-SEVERITIES.index(incident.severity), incident.id),
    )
    labels = ["id", "stream", "severity", "kind", "message"]
    series = {(i.id, i.name, i.severity, i.events[-1].kind, incident_message(i)): 1 for i in shown}
    yield gauges("incident_open", "1 for as long as an incident is open", labels, series)


def of_changes(feed: EventFeed, now: float) -> Iterator[Metric]:
    """The totals of events, and the recent ones. A group has a series in place of its streams."""
    totals = {kind: feed.totals[kind] for kind in get_args(EventKind)}
    yield counters("events", "Live events of the fleet", ["kind"], totals)
    lone: dict[tuple[str, str], float] = {}
    grouped = Counter[int]()
    for item in feed.since(now - SECONDS_SHOWN):
        name, kind = item.alert.name, item.alert.event.kind
        if kind == "silent":
            continue
        if item.group:
            grouped[item.group] += 1
        else:
            lone.setdefault((name, kind), item.raised)
    shown = dict(islice(lone.items(), limits.ALERT_SERIES))
    meaning = "When a stream had an event outside any group"
    yield gauges("stream_event_timestamp_seconds", meaning, ["stream", "kind"], shown)
    yield _groups("changed", "Recent events of streams that changed together", grouped, feed)


class SilenceSeries(Query[list[Metric]], frozen=True):
    """The streams that are silent now, however long ago they fell silent."""

    async def answer(self, source: Source) -> list[Metric]:
        await source.publisher.publish()  # That loads every stream.
        streams, feed = source.local.state.streams, source.local.state.feed
        last_seen: dict[str, float] = {}
        async for names in in_slices(streams.names, ITEMS_PER_SLICE):
            for name in names:
                if (stream := streams.get_if_loaded(name)) and stream.cadence.silent:
                    last_seen[name] = stream.cadence.last_seen
        group_of = await _groups_of_silences(feed) if last_seen else {}
        grouped = Counter(group_of[name] for name in last_seen if name in group_of)
        lone = sorted(last_seen.keys() - group_of.keys(), key=lambda name: -last_seen[name])
        shown = {name: last_seen[name] for name in lone[: limits.ALERT_SERIES]}
        meaning = "When a stream that is silent, outside any group, was last heard"
        return [
            gauge("streams_silent", "Streams that are silent now", len(last_seen)),
            gauges("stream_silent_since_seconds", meaning, ["stream"], shown),
            _groups("silent", "Streams that fell silent together, and still are", grouped, feed),
        ]


async def _groups_of_silences(feed: EventFeed) -> dict[str, int]:
    """By stream, the group of its latest silence, if that is in a group that is remembered."""
    latest: dict[str, int | None] = {}
    async for items in in_slices(feed.items, ITEMS_PER_SLICE):
        latest |= {n.alert.stream: n.group for n in items if n.alert.event.kind == "silent"}
    return {name: group for name, group in latest.items() if group and group in feed.groups}


def _groups(name: str, meaning: str, sizes: Counter[int], feed: EventFeed) -> Metric:
    largest = sizes.most_common(limits.ALERT_SERIES)
    shown = {(group, feed.groups[group].prefix): size for group, size in largest}
    return gauges(f"group_{name}", meaning, ["group", "prefix"], shown)


class StreamSeries(Query[list[Metric]], frozen=True):
    """Series for each stream whose name starts with one of the prefixes."""

    prefixes: tuple[str, ...]

    async def answer(self, source: Source) -> list[Metric]:
        everything = source.local.state.streams.names if self.prefixes else ()
        names = [name for name in everything if name.startswith(self.prefixes)]
        if len(names) > limits.PAGE:
            raise Problem(422, f"prefix: It matches over {limits.PAGE:,} streams. Narrow it.")
        by = ["stream"]
        value = gauges("stream_value", "The last reading", by, {})
        surprise = gauges("stream_surprise", "How surprising the recent readings were", by, {})
        updated = gauges("stream_updated_seconds", "When the last write arrived", by, {})
        level = gauges("stream_level", "Quantiles of the present pdf", [*by, "q"], {})
        async for name in one_by_one(names):
            if stream := await source.local.flushed(name, in_passing=True):
                surprise.add_metric([name], stream.learner.monitor.surprise)
                updated.add_metric([name], stream.updated)
                if (
                    isinstance(last := stream.progress.last_value, float)
                    and not stream.takes_labels
                ):
                    value.add_metric([name], last)
                if stream.model.count and (current := stream.model.current()).is_numeric:
                    for q, x in zip(LEVELS, current.ppf(LEVELS).tolist(), strict=True):
                        level.add_metric([name, str(q)], x)
        return [value, surprise, updated, level]
