"""Long memories in 16 bits a number: a ring of means over equal stretches, and its packing.

A packed number is the fourth root of its distance from an origin, so it is like a floating-point
number: one far value costs the others little of their precision.
"""

import math

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_inline
from densio.online.adaptive.history import in_order
from densio.online.adaptive.numeric import LARGEST, SMALLEST, Numbers, Record, clip, record

TOP = 32767
"""The packed number at the full reach."""

EMPTY = -32768

HEADROOM = 8.0
"""A new reach is this many times the farthest value."""

REPACKINGS = 8
"""How often in one turn a ring is packed around its newest mean. Each adds a rounding error."""

PACKING = record(("origin", np.float64), ("reach", np.float64))

GRID = record(
    ("packing", PACKING),
    ("written", np.int64),  # cells of the ring, empty ones included
    ("newest", np.float64),  # the number of the newest stretch in the ring
    ("open", np.float64),  # the number of the stretch whose mean is being taken
    ("readings", np.float64),  # in that mean
    ("mean", np.float64),
)


@jit_inline
def pack(packing: Record, value: float) -> int:
    """A value beyond the reach is clipped to it."""
    share = min(abs(value - packing.origin) / packing.reach, 1.0)
    size = int(TOP * math.sqrt(math.sqrt(share)) + 0.5)
    return size if value > packing.origin else -size


@jit_inline
def unpack(packing: Record, packed: int) -> float:
    root = packed * (1 / TOP)
    return clip(packing.origin + packing.reach * (root * abs(root) * (root * root)), LARGEST)


@jit
def unpacked(packing: Record, cells: Numbers) -> Floats:
    """NaN where a cell is empty."""
    values = np.empty(len(cells))
    for k in range(len(cells)):
        values[k] = math.nan if cells[k] == EMPTY else unpack(packing, cells[k])
    return values


@jit
def repack(packing: Record, cells: Numbers, origin: float, distance: float) -> None:
    """Pack the cells around a new origin, with room for values at this distance from it."""
    values = unpacked(packing, cells)
    for value in values:
        distance = abs(value - origin) if abs(value - origin) > distance else distance
    packing.origin, packing.reach = origin, HEADROOM * min(max(distance, SMALLEST), 2 * LARGEST)
    for k in range(len(cells)):
        cells[k] = EMPTY if math.isnan(values[k]) else pack(packing, values[k])


@jit_inline
def add(grid: Record, cells: Numbers, stretch: float, value: float) -> None:
    """Take a reading into the mean of the stretch with this number."""
    if stretch != grid.open:
        # A stretch that the stream leaves only to come back came from a stray time.
        is_stray = grid.written > 0 and abs(stretch - grid.newest) < abs(stretch - grid.open)
        if grid.readings and not is_stray:
            _close(grid, cells[:])
        grid.open, grid.readings, grid.mean = stretch, 0.0, 0.0
    grid.readings += 1
    grid.mean += (value - grid.mean) / grid.readings


@jit
def _close(grid: Record, cells: Numbers) -> None:
    """After a clock was set back, the ring goes on under the new numbers."""
    size, packing = len(cells), grid.packing
    steps = int(min(grid.open - grid.newest, size)) if grid.open >= grid.newest else 1
    previous = cells[(grid.written - 1) % size]
    origin = grid.mean if previous == EMPTY else unpack(packing, previous)
    is_due = False
    for _ in range(steps if grid.written else 1):
        is_due |= grid.written % (size // REPACKINGS) == 0
        cells[grid.written % size] = EMPTY
        grid.written += 1
    if is_due or not abs(grid.mean - packing.origin) < packing.reach:
        repack(packing, cells, origin, abs(grid.mean - origin))
    cells[(grid.written - 1) % size], grid.newest = pack(packing, grid.mean), grid.open


@jit_inline
def means(grid: Record, cells: Numbers) -> Floats:
    """Of the stretches up to `newest`, oldest first."""
    return in_order(unpacked(grid.packing, cells[:]), grid.written)
