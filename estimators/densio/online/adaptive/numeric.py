"""Small helpers that the compiled parts of `Adaptive` share."""

import math
from typing import Any

from numpy.typing import NDArray

from densio.arrays import Floats
from densio.numerics.jit import jit_inline
from densio.online.layout import Record as Record
from densio.online.layout import record as record

Numbers = NDArray[Any]
"""An array of a compact dtype."""

LARGEST = 1e303
"""Readings are clipped to this size, so that a forecast's far tails cannot overflow."""

SMALLEST = 1e-303
"""No scale is smaller, so that its reciprocal is finite."""

QUANTISER = 2.0**-940
"""Adding and subtracting this rounds a reading to about 1e-298, and alters none above 1e-266."""

NEGLIGIBLE = 1e-30
"""Added to decaying weights to keep them off the subnormals, where arithmetic is slow."""

GOLDEN_FRACTION = 0.6180339887498949
"""The golden ratio less 1. Its multiples, modulo 1, spread evenly and never repeat."""


@jit_inline
def clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@jit_inline
def clip(value: float, limit: float) -> float:
    """The nearest number within ±limit."""
    return min(max(value, -limit), limit)


@jit_inline
def decay_factor(elapsed: float, half_life: float) -> float:
    """The share of a count that is kept: 2^(-elapsed / half_life), to first order."""
    return 1 - elapsed * math.log(2) / half_life


@jit_inline
def sanitise(value: float) -> float:
    """The nearest number with which no later step can overflow or meet a subnormal."""
    return clip(value, LARGEST) + QUANTISER - QUANTISER


@jit_inline
def extremes(values: Floats) -> tuple[float, float]:
    """The least and the greatest. numba takes far longer to compile numpy's own."""
    lowest = highest = values[0]
    for t in range(len(values)):
        lowest, highest = min(lowest, values[t]), max(highest, values[t])
    return lowest, highest


@jit_inline
def mean_absolute_difference(values: Floats) -> float:
    """About the mean of |x(t + 1) - x(t)|, and never 0, so that it can serve as a unit."""
    mean = SMALLEST
    for t in range(len(values) - 1):
        mean += abs(values[t + 1] - values[t]) / len(values)
    return mean
