"""Sorts for short arrays, on which numpy's general ones spend most of their time on overhead."""

import numpy as np

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit
from densio.online.adaptive.numeric import unsigned

INDEX_MASK = 2**11 - 1
"""The bits of a float that hold its index. So `order_of` takes up to 2,048 values."""


def order_of(values: Floats) -> Ints:
    """`np.argsort`, by a plain sort of values that carry their index in their last bits."""
    if len(values) > INDEX_MASK + 1:
        raise ValueError(f"{len(values)} values are too many.")
    keys = _tagged(values)
    keys.sort()
    return _indices(keys, values)


@jit
def _tagged(values: Floats) -> Floats:
    keys = np.empty(len(values))
    for t in range(len(values)):
        bits = np.float64(values[t] - values[0]).view(np.int64)  # An offset would use up digits.
        keys[t] = np.int64(bits & ~INDEX_MASK | t).view(np.float64)
    return keys


@jit
def _indices(keys: Floats, values: Floats) -> Ints:
    """Read off the indices, and mend the order of values that differ only in the bits lost."""
    order, greatest = np.empty(len(keys), np.int64), -np.inf
    for k in range(len(keys)):
        t, place = np.float64(keys[k]).view(np.int64) & INDEX_MASK, k
        if values[t] < greatest:
            while place > 0 and values[order[place - 1]] > values[t]:
                order[place], place = order[place - 1], place - 1
        order[unsigned(place)], greatest = t, max(greatest, values[t])
    return order


def distinct(values: Floats) -> Floats:
    """`np.unique`, without its checks."""
    return _drop_repeats(np.sort(values))


@jit
def _drop_repeats(rising: Floats) -> Floats:
    size = 0
    for value in rising:
        rising[size] = value
        size += size == 0 or value != rising[size - 1]
    return rising[:size]


@jit
def sort(values: Floats) -> None:
    """Insertion sort in place: quick on short or nearly sorted arrays, and quick to compile."""
    for i in range(1, len(values)):
        value, j = values[i], i
        while j > 0 and values[unsigned(j - 1)] > value:
            values[unsigned(j)] = values[unsigned(j - 1)]
            j -= 1
        values[j] = value
