"""Counts of HTTP requests, as plain numbers: prometheus_client's own take a lock for each."""

from bisect import bisect_left
from collections import Counter, defaultdict

BOUNDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0)
"""The upper ends of the histogram's buckets, in seconds."""


class Durations:
    __slots__ = ("counts", "seconds")

    def __init__(self) -> None:
        self.counts, self.seconds = [0] * (len(BOUNDS) + 1), 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS, seconds)] += 1
        self.seconds += seconds


class Requests:
    def __init__(self) -> None:
        self.durations = defaultdict[str, Durations](Durations)  # by kind of request
        self.refusals = Counter[int]()  # by status
