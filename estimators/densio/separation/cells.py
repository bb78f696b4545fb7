"""Reduce a signal to a few dozen cells, so that learning its score costs the same at any length.

Samples are counted in fine bins that are even in u = y / (WARP + |y|), which covers the whole line.
Runs of bins are then joined into cells, which are narrow where samples crowd and at both ends.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats, Ints
from densio.compiled import kernel, vectorised
from densio.separation.signals import Signals

WARP = 2.0  # In standard deviations. Half of the bins lie within this distance of the mean.
SPANS = 48  # No cell with samples spans more than one in so many of the bins.

Bins = NDArray[np.uint16]


class Grid(NamedTuple):
    edges: Floats  # of the fine bins
    centres: Floats
    ranks: Ints  # a cell ends when the count of samples passes one of these


@functools.lru_cache(maxsize=16)
def make_grid(samples: int, bins: int, cells: int) -> Grid:
    u = np.linspace(-1, 1, 2 * bins + 1) * (1 - 0.25 / bins)
    points = WARP * u / (1 - np.abs(u))
    levels = np.sin(np.linspace(0, np.pi / 2, cells + 1)[1:]) ** 2
    ranks = np.unique(np.append(np.round(levels * samples), [1, samples + 1]))
    return Grid(points[::2].copy(), points[1::2].copy(), ranks.astype(np.int64))


@vectorised
def assign_bins(signal: Signals, bins: int, assigned: Bins) -> None:
    half, stretch = np.float32(bins / 2), np.float32(bins / 2 / (1 - 0.25 / bins))
    for t in range(len(signal)):
        position = half + stretch * signal[t] / (np.float32(WARP) + abs(signal[t]))
        assigned[t] = min(max(np.int32(position), np.int32(0)), np.int32(bins - 1))


@kernel
def make_cells(assigned: Bins, grid: Grid) -> tuple[Ints, Floats, Floats]:
    """The nodes between cells (as indices of `grid.edges`), and the mass in cells and at nodes.

    A sample's mass is shared between the two nodes of its cell, the nearer one getting more.
    """
    bins, share = len(grid.centres), 1 / len(assigned)
    counts = np.zeros(bins, np.int32)
    for index in assigned:
        counts[index] += 1
    most = 2 * (len(grid.ranks) + SPANS + 2)
    nodes, cell_mass, node_mass = np.empty(most, np.int64), np.zeros(most), np.zeros(most)
    start = 0
    while counts[start] == 0:
        start += 1
    nodes[0] = start
    cells = seen = rank = 0
    while seen < len(assigned):
        stop, count, total = _next_cell(counts, grid.centres, start, grid.ranks[rank] - seen)
        left, right = grid.edges[start], grid.edges[stop]
        to_right = (total - count * left) / (right - left)
        cell_mass[cells] = count * share
        node_mass[cells] += (count - to_right) * share
        node_mass[cells + 1] = to_right * share
        cells, seen, start = cells + 1, seen + count, stop
        nodes[cells] = stop
        while grid.ranks[rank] <= seen:
            rank += 1
    return nodes[: cells + 1], cell_mass[:cells], node_mass[: cells + 1]


@kernel
def _next_cell(
    counts: NDArray[np.int32], centres: Floats, start: int, wanted: int
) -> tuple[int, int, float]:
    """Where the cell from bin `start` stops, how many samples it holds, and their sum."""
    count, total = 0, 0.0
    limit = min(start + len(counts) // SPANS + 1, len(counts))
    for index in range(start, limit):
        here = counts[np.uint64(index)]
        if count + here >= wanted:
            if here >= 2 * wanted + 4 and index > start:  # A crowded bin is a cell of its own.
                return index, count, total
            return index + 1, count + here, total + here * centres[index]
        count += here
        total += here * centres[np.uint64(index)]
    return limit, count, total


@vectorised
def interpolate(signal: Signals, assigned: Bins, grid: Grid, nodes: Ints, values: Floats) -> None:
    """Replace each sample by the broken line through `values` at the nodes."""
    table = np.empty(len(grid.centres), np.float32)
    for cell in range(len(nodes) - 1):
        left, right = grid.edges[nodes[cell]], grid.edges[nodes[cell + 1]]
        slope = (values[cell + 1] - values[cell]) / (right - left)
        for index in range(np.uint64(nodes[cell]), np.uint64(nodes[cell + 1])):
            table[index] = values[cell] + slope * (grid.centres[index] - left)
    for t in range(len(signal)):
        signal[t] = table[assigned[t]]
