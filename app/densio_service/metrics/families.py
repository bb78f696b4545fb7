"""Short ways to make Prometheus's metric families, all named densio_…"""

from collections.abc import Mapping
from typing import Any, TypeVar

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

Values = Mapping[Any, float]
"""The value of each series, by its label, or by the tuple of its labels."""

Family = TypeVar("Family", GaugeMetricFamily, CounterMetricFamily)


def gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"densio_{name}", meaning, value)


def gauges(name: str, meaning: str, labels: list[str], values: Values) -> GaugeMetricFamily:
    return _filled(GaugeMetricFamily(f"densio_{name}", meaning, labels=labels), values)


def counters(name: str, meaning: str, labels: list[str], values: Values) -> Metric:
    return _filled(CounterMetricFamily(f"densio_{name}", meaning, labels=labels), values)


def _filled(family: Family, values: Values) -> Family:
    for key, value in values.items():
        family.add_metric([str(part) for part in key] if type(key) is tuple else [str(key)], value)
    return family
