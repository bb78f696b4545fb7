"""Tells a quantity that cannot be negative from one that merely has not been."""

import math

from densio.arrays import Floats
from densio.numerics.jit import jit

MIN_ZEROS = 8
"""The readings of exactly 0 that show a floor."""

MIN_RETURNS = 8
"""The returns to an extreme, without passing it, after which it is taken for a bound."""

MIN_DISPERSION = 1.0
"""The mean squared move of a count, relative to its mean. That of a Poisson count is 2."""


@jit
def has_floor(values: Floats) -> bool:
    """Whether readings in time order are counts, or rest at exactly 0, and none is negative.

    A temperature that grazes 0 has fewer readings there than at the next value up.
    """
    zeros = next_up = 0
    least, highest = math.inf, 0.0
    for t in range(len(values)):
        if values[t] < 0:
            return False
        if values[t] == 0:
            zeros += 1
        elif values[t] <= least:
            least, next_up = values[t], 1 + next_up * (values[t] == least)
        highest = max(highest, values[t])
    rests = zeros >= MIN_ZEROS and (zeros > next_up or least == highest)
    return rests or (zeros > 0 and is_bound(values, 0.0)) or are_counts(values)


@jit
def is_bound(values: Floats, extreme: float) -> bool:
    """Whether readings often return to their extreme from their mean. A flicker is no return."""
    distance, returns, is_away = 0.0, 0, False
    for value in values:
        distance += abs(value - extreme) / len(values)
    for value in values:
        returns += is_away & (value == extreme)
        is_away = (is_away & (value != extreme)) | (abs(value - extreme) > distance)
    return returns >= MIN_RETURNS


@jit
def are_counts(values: Floats) -> bool:
    """Whether they are whole numbers that move too much to be a rounded level."""
    total = squares = 0.0
    for t in range(len(values)):
        if values[t] < 0 or values[t] % 1:
            return False
        total, squares = total + values[t], squares + (values[t] - values[max(t - 1, 0)]) ** 2
    return squares >= MIN_DISPERSION * total > 0
