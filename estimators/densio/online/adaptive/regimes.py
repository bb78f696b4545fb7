"""Finds a structural break so plain that the readings before it say nothing about those after.

A break is a jump, unlike the stream's other moves, after which it lies at a new level or is quieter
than ever. Subtler changes are weighed in changepoints.py.
"""

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_inline
from densio.online.adaptive.numeric import extremes

MIN_LENGTH = 8
"""The fewest readings that make a regime."""

MIN_JUMP = 10.0
"""The move into a regime is at least this multiple of the regime's own mean move."""

MAX_PRECEDENT_SHARE = 0.02
"""A level is new if a smaller share of earlier readings lay there, or jumped as far."""

QUIET_RATIO = 3.0
"""An earlier move counts as quiet if it is within this multiple of the regime's mean move."""

MAX_QUIET_SHARE = 0.08
"""A quiet regime is new if a smaller share of the earlier moves were quiet."""

MAX_CANDIDATES = 3
"""The jumps that are examined, newest first."""


@jit
def start(values: Floats) -> int:
    """The index at which the newest regime began: 0 if there was no break."""
    travelled, examined = 0.0, 0
    for t in range(len(values) - 1, 0, -1):
        move, moves = abs(values[t] - values[t - 1]), len(values) - 1 - t
        if moves + 1 >= MIN_LENGTH and move * moves > MIN_JUMP * travelled:
            if _is_new(values[:t], values[t:], move, travelled / moves):
                return t
            examined += 1
            if examined == MAX_CANDIDATES:
                break
        travelled += move
    return 0


@jit_inline
def _is_new(earlier: Floats, later: Floats, jump: float, mean_move: float) -> bool:
    """Whether the later readings lie at a level, or move as quietly, as few earlier ones did."""
    low, high = extremes(later)
    near = int(low - jump / 4 <= earlier[0] <= high + jump / 4)
    jumps = quiet = 0
    for t in range(len(earlier) - 1):
        value, move = earlier[t + 1], abs(earlier[t + 1] - earlier[t])
        near += (low - jump / 4 <= value) & (value <= high + jump / 4)
        jumps += move > jump / 4
        quiet += move <= QUIET_RATIO * mean_move
    new_level = max(near, jumps) < MAX_PRECEDENT_SHARE * len(earlier)
    return new_level or (len(earlier) >= MIN_LENGTH and quiet < MAX_QUIET_SHARE * len(earlier))
