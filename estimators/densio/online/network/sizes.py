"""Histograms of the sizes of each sensor's errors, which need not be Gaussian."""

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats, as_floats, clipped
from densio.distributions import Histogram
from densio.numerics.jit import jit, jit_inline

Cells = NDArray[np.uint8]

CELLS = 80
"""Four to an octave, from SMALLEST up. A cell of this number stands for no reading."""

SMALLEST = 2.0**-10

TAIL_POWER = 5.0
"""Beyond each size that was counted, the tail is taken to fall as this power of the size."""

TAIL_SHARE = 0.1
"""A density is the counts as they are, and this much of them with such tails."""

_CELL_BITS = 50
"""A float's bits above these are its exponent, and the quarter of its octave."""

_FIRST = int(np.float64(SMALLEST).view(np.int64))
EDGES: Floats = (_FIRST + (np.arange(CELLS + 1) << _CELL_BITS)).view(np.float64)
_LARGEST = float(EDGES[-2] * 0.999)
_TAILS = np.minimum(EDGES[:-1, None] / EDGES[:-1], 1) ** TAIL_POWER
_BELOW = np.triu(np.ones((CELLS, CELLS)), 1)


@jit_inline
def place(error: float) -> float:
    """The cell of an error's size, and as the fraction, how far into it. It needs no logarithm."""
    size = np.float64(max(abs(error), SMALLEST) if abs(error) < _LARGEST else _LARGEST)  # NaN too
    return float(size.view(np.int64) - _FIRST) / (1 << _CELL_BITS)


@jit
def cells_of(errors: Floats) -> Cells:
    cells = np.empty(errors.shape, np.uint8)
    for t in range(len(errors)):
        for j in range(errors.shape[1]):
            cells[t, j] = CELLS if np.isnan(errors[t, j]) else int(place(errors[t, j]))
    return cells


@jit
def count(counts: NDArray[np.float32], cells: Cells, memory: float) -> None:
    """Add each column of `cells` to its row of `counts`. A row fades only as it is added to."""
    for j in range(len(counts)):
        added = 0
        for t in range(len(cells)):
            added += cells[t, j] < CELLS
        fade = np.exp(-added / memory)
        for cell in range(CELLS):
            counts[j, cell] = fade * counts[j, cell] if counts[j, cell] > 1e-6 else 0.0
        for t in range(len(cells)):
            if cells[t, j] < CELLS:
                counts[j, cells[t, j]] += 1


def surprisals(counts: NDArray[np.float32]) -> Floats:
    """-log P(a larger size) at the start of each cell, less its mean."""
    shares = _shares(counts)
    table: Floats = -np.log(shares @ _TAILS + 1e-300)
    mean = (shares[..., :-1] * (table[..., :-1] + table[..., 1:])).sum(-1, keepdims=True) / 2
    table -= mean
    return table


def quantiles(counts: NDArray[np.float32], level: float) -> Floats:
    shares = _shares(counts)
    passed = (level - shares @ _BELOW) / (shares + 1e-300)
    return as_floats(clipped(passed, 0, 1) @ np.diff(EDGES))


def density(counts: NDArray[np.float32], centre: float, unit: float) -> Histogram | None:
    """That of centre ± unit · size. None if it is too narrow for floats."""
    shares = _shares(counts)
    masses = shares - TAIL_SHARE * np.diff(shares @ _TAILS, append=0).clip(max=0)
    with np.errstate(over="ignore"):
        edges = centre + min(unit, 1e308) * np.concatenate((-EDGES[:0:-1], [0], EDGES[1:]))
    edges, cells = np.unique(edges.clip(-1e308, 1e308), return_index=True)
    if len(edges) < 2 or not masses.any():
        return None
    return Histogram(edges, np.add.reduceat(np.concatenate((masses[::-1], masses)), cells[:-1]))


def _shares(counts: NDArray[np.float32]) -> Floats:
    shares: Floats = counts / (counts.sum(-1, np.float64, keepdims=True) + 1e-300)
    return shares
