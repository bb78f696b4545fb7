"""Tells a quantity that cannot be negative from one that merely has not been."""

import math

from densio.arrays import Floats
from densio.numerics.jit import jit

MIN_ZEROS = 8
"""The readings of exactly 0, or the returns to it, that show a floor."""

MIN_DISPERSION = 1.0
"""The mean squared move of a count, relative to its mean. That of a Poisson count is 2."""


@jit
def has_floor(values: Floats) -> bool:
    """Whether readings in time order are counts, or rest at exactly 0, and none is negative.

    A temperature that grazes 0 has fewer readings there than at the next value up.
    """
    zeros = returns = next_up = 0
    least, highest = math.inf, 0.0
    for t in range(len(values)):
        if values[t] < 0:
            return False
        if values[t] == 0:
            zeros, returns = zeros + 1, returns + (values[t - 1] != 0)
        elif values[t] <= least:
            least, next_up = values[t], 1 + next_up * (values[t] == least)
        highest = max(highest, values[t])
    rests = zeros >= MIN_ZEROS and (zeros > next_up or least == highest)
    return rests or returns >= MIN_ZEROS or are_counts(values)


@jit
def are_counts(values: Floats) -> bool:
    """Whether they are whole numbers that move too much to be a rounded level."""
    total = squares = 0.0
    for t in range(len(values)):
        if values[t] < 0 or values[t] % 1:
            return False
        total, squares = total + values[t], squares + (values[t] - values[max(t - 1, 0)]) ** 2
    return squares >= MIN_DISPERSION * total > 0
