"""Cut a sorted sample into cells, finer wherever the density changes.

`values` are distinct and rise. `below[i]` is the weight of all values before `values[i]`, and
`ranks[i]` is the weight of all values before `edges[i]`.
"""

import numpy as np

from densio.arrays import Bools, Floats
from densio.numerics.jit import jit
from densio.numerics.search import count_below

MAX_CELLS = 1024

UNEVEN_CHI_SQUARE = 16.0
"""The χ² over a cell's four quarters that splits it. Chance exceeds it once in a thousand."""

HALVING_DEPTH = 16
"""Past this depth a cell is cut at its middle value, which copes with any number of decades."""

JUMP_RATIO = 1.6
"""Two neighbours are both halved if their densities differ by this ratio and JUMP_CHI_SQUARE."""

JUMP_CHI_SQUARE = 14.0
JUMP_PASSES = 5


@jit
def partition(
    values: Floats, below: Floats, low: float, high: float, max_width: float, max_count: float
) -> tuple[Floats, Floats]:
    """The edges and counts of cells on [low, high].

    Cells are halved, a level at a time, while they are too wide, too full or visibly uneven, and
    then on both sides of each jump.
    """
    edges, ranks = np.empty(2), np.empty(2)
    edges[0], edges[1], ranks[0], ranks[1] = low, high, below[0], below[len(values)]
    wanted, is_new, depth = np.empty(0, np.bool_), np.empty(1, np.bool_), 0
    is_new[0] = True
    while len(wanted) < len(is_new) < MAX_CELLS // 2:  # Until a level adds no cell.
        wanted = np.empty(len(is_new), np.bool_)
        for i in range(len(wanted)):
            a, b, count = edges[i], edges[i + 1], ranks[i + 1] - ranks[i]
            wanted[i] = is_new[i] and (
                b - a > max_width
                or count > max_count
                or _chi_square(values, below, a, b, ranks[i], count) > UNEVEN_CHI_SQUARE
            )
        edges, ranks, is_new = _halve(values, below, edges, ranks, wanted, max_count, depth)
        depth += 1
    for _ in range(JUMP_PASSES):
        if len(is_new) >= MAX_CELLS // 2:
            break
        wanted = np.empty(len(is_new), np.bool_)
        for i in range(len(wanted)):
            wanted[i] = _is_jump(edges, ranks, i) or _is_jump(edges, ranks, i + 1)
        edges, ranks, is_new = _halve(values, below, edges, ranks, wanted, max_count, depth)
        depth += 1
    counts = np.empty(len(edges) - 1)
    for i in range(len(counts)):
        counts[i] = ranks[i + 1] - ranks[i]
    return edges, counts


@jit
def _halve(
    values: Floats,
    below: Floats,
    edges: Floats,
    ranks: Floats,
    wanted: Bools,
    max_count: float,
    depth: int,
) -> tuple[Floats, Floats, Bools]:
    """Cut each wanted cell that can be cut. Returns the edges, ranks, and which cells are new."""
    new_edges, new_ranks = np.empty(2 * len(edges)), np.empty(2 * len(edges))
    is_new, cells = np.zeros(2 * len(edges), np.bool_), 0
    for i in range(len(wanted)):
        a, b, count = edges[i], edges[i + 1], ranks[i + 1] - ranks[i]
        new_edges[cells], new_ranks[cells] = a, ranks[i]
        cells += 1
        if not wanted[i]:
            continue
        cut, index = _nearest_cut(values, (a + b) / 2)
        if count > max_count and (depth > HALVING_DEPTH or not a < cut < b):
            middle = (count_below(values, a) + count_below(values, b)) // 2
            cut, index = _nearest_cut(values, values[min(middle, len(values) - 1)])
        if a < cut < b:
            new_edges[cells], new_ranks[cells] = cut, below[index]
            is_new[cells - 1] = is_new[cells] = True
            cells += 1
    new_edges[cells], new_ranks[cells] = edges[len(wanted)], ranks[len(wanted)]
    return new_edges[: cells + 1], new_ranks[: cells + 1], is_new[:cells]


@jit
def _nearest_cut(values: Floats, target: float) -> tuple[float, int]:
    """The nearest place for an edge, and how many values are below it.

    No edge may pass through a rounded value's stretch of the axis, or rounding would look like
    spikes. So a gap that is like one beside it is cut in the middle. A wider gap is cut anywhere,
    except within half a step of its ends.
    """
    i, last = count_below(values, target), len(values) - 1
    if i == 0 or i > last:
        end, inner = (0, min(1, last)) if i == 0 else (last, max(last - 1, 0))
        limit = values[end] + (values[end] - values[inner]) / 2
        return min(target, limit) if i == 0 else max(target, limit), i
    gap = values[i] - values[i - 1]
    before = values[i - 1] - values[i - 2] if i > 1 else 0.0
    after = values[i + 1] - values[i] if i < last else 0.0
    if gap < 1.5 * max(before, after) or last == 1:
        return values[i - 1] + gap / 2, i
    before, after = before or after, after or before
    target = min(max(target, values[i - 1] + before / 2), values[i] - after / 2)
    return target, i


@jit
def _chi_square(
    values: Floats, below: Floats, low: float, high: float, rank: float, count: float
) -> float:
    """Pearson's statistic for a uniform distribution, over the quarters of a cell."""
    if count < 6:  # Too few to reach UNEVEN_CHI_SQUARE.
        return 0.0
    total, previous, counted = 0.0, low, 0.0
    for quarter in range(1, 5):
        cut, reached = high, count
        if quarter < 4:
            cut, index = _nearest_cut(values, low + (high - low) * quarter / 4)
            reached = below[index] - rank
        if previous < cut <= high:
            expected = count * ((cut - previous) / (high - low))
            total += (reached - counted - expected) ** 2 / (expected + 1e-9)
            previous, counted = cut, reached
    return total


@jit
def _is_jump(edges: Floats, ranks: Floats, i: int) -> bool:
    """Whether the density jumps at edge i."""
    if i == 0 or i == len(edges) - 1:
        return False
    fraction = (edges[i] - edges[i - 1]) / (edges[i + 1] - edges[i - 1])
    left, right = (ranks[i] - ranks[i - 1]) * (1 - fraction), (ranks[i + 1] - ranks[i]) * fraction
    variance = (ranks[i + 1] - ranks[i - 1]) * fraction * (1 - fraction)
    is_large = max(left, right) > JUMP_RATIO * min(left, right)
    return bool(is_large and (left - right) ** 2 > JUMP_CHI_SQUARE * variance)
