"""The series about this process."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version
from itertools import accumulate
from typing import Any

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    InfoMetricFamily,
    Metric,
)

from densio_service.metrics.requests import BOUNDS, Requests
from densio_service.streams.engine import Engine
from densio_service.streams.outcomes import Tally

VERSION = version("densio")


def of_engine(engine: Engine) -> Iterator[Metric]:
    number, shards = engine.state.shard
    yield InfoMetricFamily(
        "densio", "This server", {"version": VERSION, "shard": f"{number}/{shards}"}
    )
    yield gauge("writable", "1 unless the last commit failed", engine.fault is None)
    yield gauge("streams", "Streams held", len(engine.state.streams))
    yield gauge("streams_limit", "--max-streams", engine.settings.max_streams)
    yield gauge("log_bytes", "The log that snapshots do not cover", engine.storage.log_bytes)
    failures = engine.failed_saves
    yield CounterMetricFamily("densio_snapshot_failures", "Rounds that failed", failures)
    readings = {outcome: engine.readings[outcome] for outcome in Tally._fields}
    yield by_label(CounterMetricFamily, "readings", "Readings written", "outcome", readings)


def of_requests(requests: Requests) -> Iterator[Metric]:
    latency = HistogramMetricFamily("densio_request_seconds", "HTTP requests", labels=["kind"])
    for kind, durations in requests.durations.items():
        bounds = [*map(str, BOUNDS), "+Inf"]
        buckets = list(zip(bounds, accumulate(durations.counts), strict=True))
        latency.add_metric([kind], buckets, durations.seconds)
    yield latency
    refusals = {500: 0, 503: 0} | requests.refusals  # A rate misses the step from nothing to 1.
    yield by_label(CounterMetricFamily, "refusals", "HTTP errors", "status", refusals)


def gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"densio_{name}", meaning, value)


def by_label(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    meaning: str,
    label: str,
    values: Mapping[Any, float],
) -> Metric:
    family = kind(f"densio_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([str(key)], value)
    return family
