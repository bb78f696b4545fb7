"""The dense record in which the recursion runs, and the compact form in which a model rests.

Most transitions between many states are never seen. A label that changes each minute, such as an
uptime, fills 2 cells in each row of 256. So a model keeps only the cells that it has counted, and
each update spreads them out in a workspace, where loops over whole rows vectorise.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_inline
from densio.numerics.search import unsigned
from densio.online.layout import State

MAX_STATES = 256
"""A reading costs up to the square of the number of states."""

BLOCK = 8
"""The floats in a cache line, and in the widest SIMD register."""

CACHE_LINE = 8 * BLOCK

_ROW = MAX_STATES + BLOCK
"""With a length that is a power of 2, all rows would compete for the same cache sets."""

VECTORS = (
    "probabilities",  # P(k)
    "average",  # of P(k) over the last steps
    "visits",  # readings in each state
    "exits",  # transitions from it: the sum of its row of counts
    "gap_exits",  # gaps that began after it
    "gap_entries",  # gaps that ended in it
)
"""The rows of a resting model's `vectors`, which have one entry for each state."""

SCALARS = np.dtype(
    [
        ("count", np.int64),
        ("last", np.int64),  # the state of the newest reading
        ("in_gap", np.int64),  # 1 if readings went missing since
        ("weight", np.float64),  # of the newest count
    ],
    align=True,
)

WORKSPACE = np.dtype(
    [
        *[(name, np.float64, _ROW) for name in VECTORS],
        ("per_exit", np.float64, _ROW),  # 1 / (exits + gap_exits), or 0: it turns counts into A(k)
        ("shares", np.float64, _ROW),  # probabilities times per_exit
        ("following", np.float64, _ROW),  # P(k+1), while it is summed
        ("counts", np.float64, (MAX_STATES, _ROW)),
        ("states", np.int64),  # their number, in whole blocks; the rest is not initialised
        ("may_leak", np.bool_),  # whether A(k) may have a row that adds up to less than 1
    ],
    align=True,
)

_BYTES = WORKSPACE.itemsize

Record = Any
"""A numpy record. Compiled code reads and writes its fields as attributes."""

Transitions = NDArray[np.uint8]
"""The (from, to) of each counted cell, in rising order."""


@jit_inline
def allocate() -> State:
    """An uninitialised workspace, whose rows start on cache lines."""
    memory = np.empty(_BYTES + CACHE_LINE, np.uint8)
    start = CACHE_LINE - np.int64(memory.ctypes.data) % CACHE_LINE
    return memory[start : start + _BYTES].view(WORKSPACE)


@jit
def load(work: Record, vectors: Floats, transitions: Transitions, counts: Floats) -> None:
    """Fill as much of the workspace as the model's states need."""
    states = vectors.shape[1]
    padded = in_whole_blocks(states)
    for i in range(padded):
        for j in range(padded):
            work.counts[i, j] = 0
        work.per_exit[i] = work.shares[i] = work.following[i] = 0
    work.states, work.may_leak = padded, True
    for row, vector in enumerate(_vectors(work)):
        for i in range(padded):
            vector[i] = vectors[row, i] if i < states else 0.0
    for cell in range(len(counts)):
        work.counts[transitions[cell, 0], transitions[cell, 1]] = counts[cell]


@jit
def save(room: State, vectors: Floats) -> tuple[Transitions, Floats]:
    """Write the vectors back, and return the counted cells and their counts.

    It takes the array that holds the record, since numba frees an array after its last use.
    """
    work, states, cells = room[0], vectors.shape[1], 0
    for row, vector in enumerate(_vectors(work)):
        for i in range(states):
            vectors[row, i] = vector[i]
    for i in range(states):
        for j in range(states):
            cells += work.counts[i, j] > 0
    transitions, counts, cell = np.empty((cells + 1, 2), np.uint8), np.empty(cells + 1), unsigned(0)
    for i in range(states):
        for j in range(states):  # An empty cell is overwritten by the next, which spares a branch.
            transitions[cell, 0], transitions[cell, 1], counts[cell] = i, j, work.counts[i, j]
            cell += unsigned(work.counts[i, j] > 0)
    return transitions[:cells], counts[:cells]


@jit_inline
def _vectors(work: Record) -> tuple[Floats, ...]:
    """In the order of VECTORS."""
    return (
        work.probabilities,
        work.average,
        work.visits,
        work.exits,
        work.gap_exits,
        work.gap_entries,
    )


@jit_inline
def in_whole_blocks(size: int) -> int:
    """Rounded up to a multiple of BLOCK."""
    return (size + BLOCK - 1) // BLOCK * BLOCK
