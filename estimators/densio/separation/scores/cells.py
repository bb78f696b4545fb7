"""Reduce a signal to a few dozen cells, so that learning its score costs the same at any length.

Samples are counted in fine bins that are even in u = y / (MIDDLE + |y|), and so cover the line.
Runs of bins are then joined into cells, which are narrow where samples crowd and at both ends.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit, jit_simd
from densio.separation.signals import Signals

MIDDLE = 2.0
"""Half of the bins lie within this many standard deviations of the mean."""

MIN_CELLS_ACROSS = 32
"""No cell spans more than 1 / MIN_CELLS_ACROSS of the bins."""

BinIndices = NDArray[np.uint16]


class BinGrid(NamedTuple):
    """The fine bins, and where to cut them into cells."""

    edges: Floats
    centres: Floats
    ranks: Ints
    """A cell ends when the running count of samples reaches one of these."""


class CellMasses(NamedTuple):
    nodes: Floats
    """The edges of the cells."""
    first_bins: Ints
    """The same, as indices of the grid's edges."""
    masses: Floats
    """The fraction of the samples in each cell."""
    node_masses: Floats
    """Those fractions, split between each cell's two nodes so as to keep its mean."""
    samples: int


@functools.lru_cache(maxsize=16)
def make_grid(samples: int, bins: int, cells: int) -> BinGrid:
    """Cells end at the ranks n sin²(πk / 2 cells), and also 1, 3, 9, … samples from each end."""
    u = np.linspace(-1, 1, 2 * bins + 1) * (1 - 0.25 / bins)  # Short of ±1, which is infinity.
    points = MIDDLE * u / (1 - np.abs(u))
    inner = np.ceil(samples * np.sin(np.linspace(0, np.pi / 2, cells + 1)[1:]) ** 2)
    outer = 3 ** np.arange(np.log(inner[0]) // np.log(3))
    ranks = np.unique(np.concatenate((inner, outer, samples - outer, [samples + 1])))
    return BinGrid(points[::2].copy(), points[1::2].copy(), ranks.astype(np.int64))


@jit_simd
def assign_bins(signal: Signals, bins: int, assigned: BinIndices) -> None:
    """Fill `assigned` with each sample's bin."""
    half, stretch = np.float32(bins / 2), np.float32(bins / 2 / (1 - 0.25 / bins))
    last = np.float32(bins - 1)
    for t in range(len(signal)):
        position = half + stretch * signal[t] / (np.float32(MIDDLE) + abs(signal[t]))
        position = position if position > 0 else np.float32(0)  # Unlike max, this catches NaN.
        assigned[t] = np.int32(position if position < last else last)


@jit
def make_cells(assigned: BinIndices, grid: BinGrid) -> CellMasses:
    """Count the samples by bin, and join the bins from the first sample to the last."""
    samples = len(assigned)
    counts = np.zeros(len(grid.centres), np.int32)
    for t in range(samples):
        counts[assigned[t]] += 1
    capacity = 2 * (len(grid.ranks) + MIN_CELLS_ACROSS + 2)
    first_bins, nodes = np.empty(capacity, np.int64), np.empty(capacity)
    masses, node_masses = np.empty(capacity), np.zeros(capacity)
    start = cell = seen = rank = 0
    while counts[start] == 0:
        start += 1
    first_bins[0], nodes[0] = start, grid.edges[start]
    while seen < samples:
        stop, count, total = _next_cell(counts, grid.centres, start, grid.ranks[rank] - seen)
        first_bins[cell + 1], nodes[cell + 1] = stop, grid.edges[stop]
        to_right = (total - count * nodes[cell]) / (nodes[cell + 1] - nodes[cell])
        masses[cell] = count / samples
        node_masses[cell] += (count - to_right) / samples
        node_masses[cell + 1] = to_right / samples
        cell, seen, start = cell + 1, seen + count, stop
        while grid.ranks[rank] <= seen:
            rank += 1
    ends = cell + 1
    return CellMasses(nodes[:ends], first_bins[:ends], masses[:cell], node_masses[:ends], samples)


@jit
def _next_cell(
    counts: NDArray[np.int32], centres: Floats, start: int, wanted: int
) -> tuple[int, int, float]:
    """Where the cell from bin `start` stops, how many samples it holds, and their sum."""
    count, total = 0, 0.0
    limit = min(start + len(counts) // MIN_CELLS_ACROSS + 1, len(counts))
    for index in range(start, limit):
        here = counts[np.uint64(index)]  # Unsigned indices are not checked for wrapping round.
        if count + here >= wanted:
            if here >= 2 * wanted + 4 and index > start:  # A crowded bin is a cell of its own.
                return index, count, total
            return index + 1, count + here, total + here * centres[index]
        count += here
        total += here * centres[np.uint64(index)]
    return limit, count, total


@jit_simd
def tabulate(cells: CellMasses, starts: Floats, slopes: Floats, grid: BinGrid) -> Signals:
    """A function that is linear within each cell, at the centres of the fine bins."""
    table = np.empty(len(grid.centres), np.float32)
    for cell in range(len(cells.masses)):
        left, start, slope = cells.nodes[cell], starts[cell], slopes[cell]
        for index in range(cells.first_bins[cell], cells.first_bins[cell + 1]):
            table[np.uint64(index)] = start + slope * (grid.centres[np.uint64(index)] - left)
    return table


@jit
def look_up(table: Signals, assigned: BinIndices, out: Signals) -> None:
    for t in range(len(out)):
        out[t] = table[assigned[t]]
