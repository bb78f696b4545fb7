"""The series about this server."""

from collections.abc import Iterator
from importlib.metadata import version
from itertools import accumulate

from prometheus_client.core import HistogramMetricFamily, InfoMetricFamily, Metric

from densio_service.core.outcomes import Tally
from densio_service.metrics.families import counters, gauge, gauges
from densio_service.metrics.requests import BOUNDS, Requests
from densio_service.runtime.streams import Status
from densio_service.settings import Settings

VERSION = version("densio")


def of_streams(status: Status, settings: Settings) -> Iterator[Metric]:
    yield InfoMetricFamily("densio", "This server", {"version": VERSION, "shard": settings.shard})
    yield gauge("writable", "1 unless the last commit failed", status.is_writable)
    yield gauge("streams", "Streams held", status.streams)
    yield gauge("streams_limit", "The most streams that may be held", settings.max_streams)
    yield gauge("log_bytes", "The log that snapshots do not cover", status.log_bytes)
    yield gauge("history_bytes", "Stored history, of all shards", status.history_bytes)
    yield gauge("history_limit_bytes", "Its budget", settings.max_history_bytes)
    failures = {(): status.failed_checkpoints}
    yield counters("snapshot_failures", "Failed rounds of snapshots", [], failures)
    readings = {outcome: status.readings[outcome] for outcome in Tally._fields}
    yield counters("readings", "Readings written", ["outcome"], readings)
    yield gauges("notices_waiting", "Notices not yet sent", ["receiver"], status.waiting_notices)


def of_requests(requests: Requests) -> Iterator[Metric]:
    latency = HistogramMetricFamily("densio_request_seconds", "HTTP requests", labels=["kind"])
    bounds = [*map(str, BOUNDS), "+Inf"]
    for kind, durations in requests.durations.items():
        buckets = list(zip(bounds, accumulate(durations.counts), strict=True))
        latency.add_metric([kind], buckets, durations.seconds)
    yield latency
    # The series for alerts exist from the start, since rate() misses a step from nothing to 1.
    refusals = {500: 0, 503: 0} | requests.refusals
    yield counters("refusals", "HTTP errors", ["status"], refusals)
