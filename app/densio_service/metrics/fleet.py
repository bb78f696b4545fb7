"""The series about streams.

By default only the streams in trouble have any, and a group has one in place of its streams.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import get_args

from prometheus_client.core import Metric

from densio_service import limits
from densio_service.core.event_feed import Journal
from densio_service.core.registry import Fleet
from densio_service.errors import Problem
from densio_service.metrics.families import counters, gauge, gauges
from densio_service.scheduling import in_turns, one_by_one
from densio_service.schema.events import EventKind

SECONDS_SHOWN = 600
"""How long a change has a series: long enough for any usual interval of scrapes and rules."""

LEVELS = 0.05, 0.5, 0.95
NOTICES_A_TURN = 1000


def of_changes(journal: Journal, now: float) -> Iterator[Metric]:
    """The totals of events, and the recent outliers and shifts."""
    totals = {kind: journal.totals[kind] for kind in get_args(EventKind)}
    yield counters("events", "Live events of the fleet", ["kind"], totals)
    lone: dict[tuple[str, str], float] = {}
    grouped = Counter[int]()
    for notice in journal.since(now - SECONDS_SHOWN):
        name, kind = notice.alert.stream, notice.alert.event.kind
        if kind == "silent":
            continue
        if notice.group:
            grouped[notice.group] += 1
        else:
            lone.setdefault((name, kind), notice.raised)
    shown = dict(islice(lone.items(), limits.ALERT_SERIES))
    meaning = "When a stream had an event outside any group"
    yield gauges("stream_event_timestamp_seconds", meaning, ["stream", "kind"], shown)
    yield _groups("changed", "Recent events of streams that changed together", grouped, journal)


async def of_silences(journal: Journal, streams: Fleet) -> list[Metric]:
    """The streams that are silent now, however long ago they fell silent."""
    heard: dict[str, float] = {}
    await streams.wake_all()
    async for turn in streams.awake_in_turns():
        heard |= {name: stream.pulse.heard for name, stream in turn if stream.pulse.silent}
    group_of = await _groups_of_silences(journal) if heard else {}
    grouped = Counter(group_of[name] for name in heard if name in group_of)
    lone = sorted(heard.keys() - group_of.keys(), key=lambda name: -heard[name])
    shown = {name: heard[name] for name in lone[: limits.ALERT_SERIES]}
    meaning = "When a stream that is silent, outside any group, was last heard"
    return [
        gauge("streams_silent", "Streams that are silent now", len(heard)),
        gauges("stream_silent_since_seconds", meaning, ["stream"], shown),
        _groups("silent", "Streams that fell silent together, and still are", grouped, journal),
    ]


async def _groups_of_silences(journal: Journal) -> dict[str, int]:
    """By stream, the group of its latest silence, if that is in a group that is remembered."""
    latest: dict[str, int | None] = {}
    async for notices in in_turns(journal.notices, NOTICES_A_TURN):
        latest |= {n.alert.stream: n.group for n in notices if n.alert.event.kind == "silent"}
    return {name: group for name, group in latest.items() if group and group in journal.groups}


def _groups(name: str, meaning: str, sizes: Counter[int], journal: Journal) -> Metric:
    largest = sizes.most_common(limits.ALERT_SERIES)
    shown = {(group, journal.groups[group].prefix): size for group, size in largest}
    return gauges(f"group_{name}", meaning, ["group", "prefix"], shown)


async def of_chosen(streams: Fleet, prefixes: tuple[str, ...]) -> list[Metric]:
    """Series for each stream whose name starts with one of these."""
    names = [name for name in streams if name.startswith(prefixes)] if prefixes else []
    if len(names) > limits.PAGE:
        raise Problem(422, f"prefix: It matches over {limits.PAGE:,} streams. Narrow it.")
    value = gauges("stream_value", "The last reading", ["stream"], {})
    surprise = gauges("stream_surprise", "How surprising the recent readings were", ["stream"], {})
    updated = gauges("stream_updated_seconds", "When the last write arrived", ["stream"], {})
    level = gauges("stream_level", "Quantiles of the present pdf", ["stream", "q"], {})
    async for name in one_by_one(names):
        if stream := await streams.settled(name):
            surprise.add_metric([name], stream.incidents.monitor.surprise)
            updated.add_metric([name], stream.updated)
            if isinstance(last := stream.last_value(), float):
                value.add_metric([name], last)
            if stream.count and (law := stream.model.current()).is_numeric:
                for q, x in zip(LEVELS, law.ppf(LEVELS).tolist(), strict=True):
                    level.add_metric([name, str(q)], x)
    return [value, surprise, updated, level]
