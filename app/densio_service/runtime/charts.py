"""Readings reduced to equal bins of time."""

import math

import numpy as np

from densio.arrays import Floats
from densio_service.schema.streams import Chart

HUGE = 1e290
SHRINK = 2.0**-32
"""HUGE values are multiplied by this, which is exact, so that their sum is finite."""


def chart(times: Floats, values: Floats, start: float, end: float, points: int) -> Chart:
    """`times` are sorted and within the span, whose open ends become the outermost readings'."""
    if len(times):
        start, end = start if start > -math.inf else times[0], end if end < math.inf else times[-1]
    if math.isinf(end - start):
        return Chart([], [], [], [], [])
    edges = np.linspace(start, end, points, endpoint=False)
    if (is_missing := np.isnan(values)).any():
        times, values = times[~is_missing], values[~is_missing]
    firsts = np.searchsorted(times, edges)
    counts = np.diff(firsts, append=len(times))
    is_filled = counts > 0
    firsts = firsts[is_filled]
    least, greatest = np.minimum.reduceat(values, firsts), np.maximum.reduceat(values, firsts)
    scales = np.where(np.maximum(-least, greatest) > HUGE, SHRINK, 1.0)
    if (scales < 1).any():
        values = values * np.repeat(scales, counts[is_filled])
    means = np.add.reduceat(values, firsts) / counts[is_filled]
    columns = np.full((3, points), np.nan)
    columns[:, is_filled] = least, means.clip(least * scales, greatest * scales) / scales, greatest
    lows, middles, highs = columns.tolist()
    return Chart(edges.tolist(), lows, middles, highs, counts.tolist())
