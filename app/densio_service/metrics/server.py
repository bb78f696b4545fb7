"""The series about this server."""

from collections.abc import Iterator
from importlib.metadata import version
from itertools import accumulate

from prometheus_client.core import HistogramMetricFamily, InfoMetricFamily, Metric

from densio_service.core.outcomes import Tally
from densio_service.metrics.families import counters, gauge
from densio_service.metrics.requests import BOUNDS, Requests
from densio_service.runtime.committer import Engine

VERSION = version("densio")


def of_engine(engine: Engine) -> Iterator[Metric]:
    info = {"version": VERSION, "shard": engine.settings.shard}
    yield InfoMetricFamily("densio", "This server", info)
    yield gauge("writable", "1 unless the last commit failed", engine.fault is None)
    yield gauge("streams", "Streams held", len(engine.state.streams))
    yield gauge("streams_limit", "The most streams that may be held", engine.settings.max_streams)
    yield gauge("log_bytes", "The log that snapshots do not cover", engine.storage.log_bytes)
    yield counters("snapshot_failures", "Failed rounds of snapshots", [], {(): engine.failed_saves})
    readings = {outcome: engine.readings[outcome] for outcome in Tally._fields}
    yield counters("readings", "Readings written", ["outcome"], readings)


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
