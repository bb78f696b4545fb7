"""Finds a structural break so plain that the readings before it say nothing about those after.

A break is a jump, unlike the stream's other moves, after which it lies at a new level or is quieter
than ever. Subtler changes are weighed in changepoints.py. Neither counts if the stream has only
gone back to a usual level, as a light does each morning.
"""

import math

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit, jit_inline
from densio.online.adaptive.numeric import SMALLEST, extremes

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

BLOCK = 8
"""Earlier readings are compared with the present level in blocks of this many."""

MIN_EXCURSION = 3.0
"""A stream was away from a level if it was this many times farther than when it was there."""

MAX_BLOCK_RANGE = 6.0
"""A block that spans more interquartile ranges of the present readings only passed their level."""

MIN_AWAY_SHARE = 0.125
"""An excursion that came only once is usual if it took this share of the remembered time."""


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


@jit
def start_of_alternation(values: Floats, order: Ints, ages: Floats, onset: int) -> int:
    """If the readings from `onset` have gone back to a usual level, since when that has gone on.

    They have if the stream was at their level before an excursion, which was long or had come
    before. It has gone on for as long as the stream has kept to the range of the two. Otherwise
    the answer is `onset`.
    """
    if onset < 2 * BLOCK:
        return onset
    level, spread = _median_and_iqr(values, order, onset)
    logs, away, back = 0.0, 0.0, onset
    while True:
        if back < BLOCK:
            return onset
        block = values[back - BLOCK : back]
        distance, (low, high) = max(_distance(block, level), spread, SMALLEST), extremes(block)
        if MIN_EXCURSION * distance < away and high - low <= MAX_BLOCK_RANGE * spread:
            break
        logs, back = logs + math.log(distance), back - BLOCK
        away = math.exp(logs * BLOCK / (onset - back))  # A few far readings make no excursion.
    is_usual = ages[back] - ages[onset] >= MIN_AWAY_SHARE * ages[0]
    low, high = extremes(values[back:])
    start, reach = back, max(high - level, level - low)
    while start >= BLOCK:
        distance = _distance(values[start - BLOCK : start], level)
        if distance > 2 * reach:
            break
        start, is_usual = start - BLOCK, is_usual or distance > away * 0.75
    return onset if not is_usual else start if start >= BLOCK else 0


@jit_inline
def _median_and_iqr(values: Floats, order: Ints, start: int) -> tuple[float, float]:
    """Of the values from `start` on."""
    size, rank = len(values) - start, 0
    lower = median = upper = 0.0
    for t in order:
        if t >= start:
            lower = values[t] if 4 * rank <= size else lower
            median = values[t] if 2 * rank <= size else median
            upper = values[t] if 4 * rank <= 3 * size else upper
            rank += 1
    return median, upper - lower


@jit_inline
def _distance(block: Floats, level: float) -> float:
    mean = 0.0
    for value in block:
        mean += abs(value - level) / BLOCK
    return mean
