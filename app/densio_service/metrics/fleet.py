"""The series about streams. By default only those in trouble have any, and a group has one."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from densio_service import limits
from densio_service.errors import Problem
from densio_service.metrics.health import by_label, gauge
from densio_service.streams.fleet import Fleet
from densio_service.streams.journal import Journal
from densio_service.streams.records import EventKind
from densio_service.turns import in_turns, one_by_one

SECONDS_SHOWN = 600
"""How long a change has a series: long enough for any usual interval of scrapes and rules."""

LEVELS = 0.05, 0.5, 0.95
NAMES_A_TURN = 1000


def of_changes(journal: Journal, now: float) -> Iterator[Metric]:
    totals = {kind: journal.totals[kind] for kind in get_args(EventKind)}
    yield by_label(CounterMetricFamily, "events", "Live events of the fleet", "kind", totals)
    lone: dict[tuple[str, str], float] = {}
    grouped = Counter[str]()
    for notice in journal.since(now - SECONDS_SHOWN):
        name, kind = notice.alert.stream, notice.alert.event.kind
        if kind != "silent" and notice.group:
            grouped[str(notice.group)] += 1
        elif kind != "silent":
            lone.setdefault((name, kind), notice.raised)
    changes = GaugeMetricFamily(
        "densio_stream_event_timestamp_seconds",
        "When a stream had an event outside any group",
        labels=["stream", "kind"],
    )
    for labels, raised in islice(lone.items(), limits.ALERT_SERIES):
        changes.add_metric(labels, raised)
    yield changes
    yield _groups(journal, "changed", "Recent events of streams that changed together", grouped)


async def of_silences(journal: Journal, streams: Fleet) -> list[Metric]:
    silent: dict[str, float] = {}
    await streams.wake_all()
    async for turn in in_turns(streams.awake.items(), NAMES_A_TURN):
        silent |= {name: stream.pulse.heard for name, stream in turn if stream.pulse.silent}
    group_of: dict[str, int | None] = {}
    async for notices in in_turns(journal.notices if silent else (), NAMES_A_TURN):
        group_of |= {n.alert.stream: n.group for n in notices if n.alert.event.kind == "silent"}
    group_of = {name: group for name, group in group_of.items() if group in journal.groups}
    grouped = Counter(str(group_of[name]) for name in silent if name in group_of)
    lone = sorted(silent.keys() - group_of.keys(), key=lambda name: -silent[name])
    since = {name: silent[name] for name in lone[: limits.ALERT_SERIES]}
    meaning = "When a stream that is silent, outside any group, was last heard"
    return [
        gauge("streams_silent", "Streams that are silent now", len(silent)),
        by_label(GaugeMetricFamily, "stream_silent_since_seconds", meaning, "stream", since),
        _groups(journal, "silent", "Streams that fell silent together, and still are", grouped),
    ]


def _groups(journal: Journal, name: str, meaning: str, sizes: Counter[str]) -> Metric:
    family = GaugeMetricFamily(f"densio_group_{name}", meaning, labels=["group", "prefix"])
    for group, size in sizes.most_common(limits.ALERT_SERIES):
        family.add_metric([group, journal.groups[int(group)].prefix], size)
    return family


async def of_chosen(streams: Fleet, prefixes: tuple[str, ...]) -> list[Metric]:
    """Series for each stream whose name starts with one of these."""
    names = [name for name in streams if name.startswith(prefixes)] if prefixes else []
    if len(names) > limits.PAGE:
        raise Problem(422, f"prefix: It matches over {limits.PAGE:,} streams. Narrow it.")
    value, surprise, updated, quantile = families = [
        GaugeMetricFamily(f"densio_stream_{name}", meaning, labels=["stream", *labels])
        for name, meaning, *labels in [
            ("value", "The last reading"),
            ("surprise", "How surprising the recent readings were"),
            ("updated_seconds", "When the last write arrived"),
            ("level", "Quantiles of the present law", "q"),
        ]
    ]
    async for name in one_by_one(names):
        if stream := await streams.settled(name):
            surprise.add_metric([name], stream.incidents.monitor.surprise)
            updated.add_metric([name], stream.updated)
            if isinstance(last := stream.last_value(), float):
                value.add_metric([name], last)
            if stream.count and (law := stream.model.current()).is_numeric:
                for level, x in zip(LEVELS, law.ppf(LEVELS).tolist(), strict=True):
                    quantile.add_metric([name, str(level)], x)
    return list(families)
