"""The step of the lattice that values lie on: 1 for counts, 0.1 for readings with one decimal.

The step is the least move between neighbouring values. They lie on its lattice if all moves are
multiples of it. Only ratios of distances are used, so no answer depends on the unit or the offset.
"""

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_inline

ROUNDING = 2.0**-51
"""Two units in the last place, relative to a number's size. A smaller move is a repeat."""

PRINTING_ERROR = 0.02
"""How far from a lattice point, in steps, a value may lie for having lost digits."""


@jit
def least_move(values: Floats) -> tuple[float, float, int]:
    """The least move between neighbours, its floating-point error, and the number of moves."""
    least, error, moves = np.inf, 0.0, 0
    for i in range(1, len(values)):
        move, rounding = abs(values[i] - values[i - 1]), ROUNDING * abs(values[i])
        if move > rounding:
            moves += 1
            if move < least:
                least, error = move, rounding
    return least, error, moves


@jit_inline
def misfit(move: float, step: float) -> float:
    """The distance from a move to the nearest multiple of the step."""
    return float(abs(move - step * np.rint(move / step)))


@jit
def lattice_step(values: Floats, tolerance: float, stray_share: float) -> float:
    """The step of which the moves between neighbours are multiples, or 0 if there is none.

    A move may miss by `tolerance` steps, or by floating-point error. `stray_share` of the moves may
    miss by any amount.
    """
    step, step_error, moves = least_move(values)
    if moves == 0:
        return 0.0
    if stray_share > 0:  # The least move may be a stray.
        step = _typical_least_move(values, stray_share)
    strays = 0
    for i in range(1, len(values)):
        move = abs(values[i] - values[i - 1])
        error = min(ROUNDING * abs(values[i]) + step_error * move / step, PRINTING_ERROR * step)
        fits = misfit(move, step) <= max(tolerance * step, error)
        is_fraction = ROUNDING * abs(values[i]) < move < step / 2
        strays += is_fraction or not fits
        if strays > stray_share * moves:
            return 0.0
    return step


@jit
def _typical_least_move(values: Floats, stray_share: float) -> float:
    """The mean of the moves that are about as large as the least one past the strays."""
    moves, size = np.empty(len(values)), 0
    for i in range(1, len(values)):
        moves[size] = abs(values[i] - values[i - 1])
        size += moves[size] > ROUNDING * abs(values[i])
    moves = moves[:size]
    moves.sort()
    least, excess, similar = moves[int(stray_share * (size - 1))], 0.0, 0
    for move in moves:
        if abs(move - least) < least / 2 or move == least:
            excess, similar = excess + (move - least), similar + 1
    return float(least + excess / similar)
