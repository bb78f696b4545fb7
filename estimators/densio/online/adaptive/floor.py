"""Tells a quantity that cannot be negative from one that merely has not been."""

import math

from densio.arrays import Floats
from densio.numerics.jit import jit

MIN_ZEROS = 8
"""The time at exactly 0 that shows a floor, in mean intervals."""

MIN_RETURNS = 8
"""The returns to an extreme, without passing it, after which it is taken for a bound."""

MIN_DISPERSION = 1.0
"""The mean squared move of a count, relative to its mean. That of a Poisson count is 2."""


@jit
def has_floor(values: Floats, gaps: Floats) -> bool:
    """Whether readings in time order are counts, or rest at exactly 0, and none is negative.

    Rest is measured in the time after each, since a sensor that holds sends few zeros. A
    temperature that grazes 0 spends less time there than at the next value up.
    """
    least, highest, zeros = math.inf, 0.0, 0
    total = at_zero = next_up = 0.0
    for t in range(len(values)):
        gap = max(gaps[t], 0.0)
        if values[t] < 0:
            return False
        if values[t] == 0:
            zeros, at_zero = zeros + 1, at_zero + gap
        elif values[t] <= least:
            least, next_up = values[t], gap + next_up * (values[t] == least)
        highest, total = max(highest, values[t]), total + gap
    is_long = zeros > 1 and at_zero * len(values) >= MIN_ZEROS * total
    rests = is_long and (at_zero > next_up or least == highest)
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
