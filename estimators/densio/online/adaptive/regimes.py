"""Finds a break so plain that the readings before it say nothing about those after.

Such a break is a leap, unlike the stream's other moves, to where it has not been; or a calm such
as it has not known. Subtler changes are weighed in `changes.py`.
"""

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_leaf
from densio.online.adaptive.numeric import extremes

SHORTEST = 8
"""A regime has at least this many readings."""

ABRUPT = 10.0
"""A regime is entered by a move this many times the size of its own mean move."""

UNPRECEDENTED = 0.02
"""The share of earlier readings or moves that may resemble a leap."""

CALM, RARELY_CALM = 3.0, 0.08
"""A calm is new if under RARELY_CALM of the earlier moves were within CALM times its own."""

CANDIDATES = 3
"""So many abrupt moves are examined, newest first."""


@jit
def start(values: Floats) -> int:
    """The index at which the newest regime began: 0 if there was no break."""
    travelled, examined = 0.0, 0
    for t in range(len(values) - 1, 0, -1):
        move, moves = abs(values[t] - values[t - 1]), len(values) - 1 - t
        if moves + 1 >= SHORTEST and move * moves > ABRUPT * travelled:
            if _is_new(values[:t], values[t:], move, travelled / moves):
                return t
            examined += 1
            if examined == CANDIDATES:
                break
        travelled += move
    return 0


@jit_leaf
def _is_new(earlier: Floats, later: Floats, leap: float, mean_move: float) -> bool:
    """Whether the later readings lie at a level, or move as calmly, as few earlier ones did."""
    low, high = extremes(later)
    near = int(low - leap / 4 <= earlier[0] <= high + leap / 4)
    leaps = calm = 0
    for t in range(len(earlier) - 1):
        value, move = earlier[t + 1], abs(earlier[t + 1] - earlier[t])
        near += (low - leap / 4 <= value) & (value <= high + leap / 4)
        leaps += move > leap / 4
        calm += move <= CALM * mean_move
    new_level = max(near, leaps) < UNPRECEDENTED * len(earlier)
    return new_level or (len(earlier) >= SHORTEST and calm < RARELY_CALM * len(earlier))
