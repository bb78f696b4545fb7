"""Weighs each remembered reading by how likely it is to come from the present distribution.

Each reading gets a few scores cos(jπu) of its rank u, which see a change in the level, spread or
shape of any distribution. For every r, the hypothesis "it changed r readings ago" is weighed by the
difference d between the scores' means before and after:

    log Bayes factor = Σⱼ ½ (dⱼ² / v) g / (1 + g) - ½ log(1 + g),   g = PRIOR_VARIANCE / v

where v is the variance that d has when nothing changes. It is measured from the readings, so the
swings of a cycle or of slow dependence raise v and are not taken for changes. A reading's weight
is its share in the average over all r of "the last r readings, equally weighted".
"""

import math

import numpy as np

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit, jit_inline, jit_simd
from densio.numerics.search import unsigned
from densio.numerics.special import exp

SCORES = 4
"""The number of scores that a reading gets."""

RANKS = 512
"""The number of ranks at which the scores are tabulated."""

_ANGLES = np.pi * np.outer(np.linspace(0, 1, RANKS + 1), np.arange(1, SCORES + 1))
INTEGRALS = np.sqrt(2) * np.sin(_ANGLES) / (np.pi * np.arange(1, SCORES + 1))
"""∫ √2 cos(jπv) dv from 0 to u, so that tied readings can get the mean score of their ranks."""

HAZARD = 3e-5
"""The prior probability of a change at any one reading."""

PRIOR_VARIANCE = 0.5
"""At a change, a mean score shifts by a normal amount with this variance."""

MAX_PASSES = 4
"""The most searches. After a likely change, the search is repeated on the readings since."""

MIN_READINGS = 4
"""No change is sought among fewer readings."""

SPANS = 8
"""Dependence is measured on sums over 2, 4, … 2**SPANS readings."""

REPORTED_SPAN = 64
"""The autocorrelation time is that of a sum over this many readings."""

MIN_EXPONENT = 2.0
"""An onset is ruled out if the first term of its log Bayes factor is under this."""

MAX_EXPONENT_GAP = 20.0
"""It is also ruled out if that term is this far behind the best."""

MIN_WEIGHT = 0.03
"""A reading with under this share of the newest one's weight gets none."""


@jit
def weigh(values: Floats, order: Ints, start: int) -> tuple[Floats, float]:
    """Weights for readings in time order, and their autocorrelation time.

    That is how many of them are worth one independent draw. `order` sorts the values, and those
    before `start` get no weight.
    """
    size = len(values)
    onsets, found, contrasts = np.empty(size), np.empty(size), np.empty(size)
    sums, variances = np.empty((SCORES, size + 1)), np.empty(size + 1)
    for t in range(size):
        onsets[t] = t == start  # The probability that the present distribution began at t.
    autocorrelation_time = 1.0
    for _ in range(MAX_PASSES):
        count = size - start
        if count < MIN_READINGS:
            break
        _sum_scores(values, order, start, sums)
        split = _contrast(sums, contrasts[:count])
        _remove_change(sums, count, split)  # A change must not be taken for dependence.
        _measure_dependence(sums, variances[: count + 1])
        span = min(count, REPORTED_SPAN)
        autocorrelation_time = span * variances[span]
        for t in range(start):
            found[t] = 0.0
        unchanged, likeliest = _posterior(contrasts, variances, found[start:])
        for t in range(size):
            onsets[t] = unchanged * onsets[t] + found[t]
        if unchanged > 0.5:
            break
        start += likeliest
    _average_windows(onsets)
    return onsets, autocorrelation_time


@jit_inline
def _average_windows(onsets: Floats) -> None:
    """Turn each onset's probability into its reading's weight. The newest reading weighs 1."""
    size, weight = len(onsets), 0.0
    for t in range(size):
        onsets[t] /= size - t
    for t in range(size):
        weight = onsets[t] = weight + onsets[t]
    for t in range(size):
        onsets[t] = onsets[t] / weight if onsets[t] >= MIN_WEIGHT * weight else 0.0


@jit_inline
def _integral(j: int, rank: float) -> float:
    """Score j's INTEGRALS at a rank from 0 to RANKS, interpolated."""
    k = min(int(rank), RANKS - 1)
    low, high = INTEGRALS[unsigned(k), j], INTEGRALS[unsigned(k + 1), j]
    return float(low + (rank - k) * (high - low))


@jit_inline
def _sum_scores(values: Floats, order: Ints, start: int, sums: Floats) -> None:
    """Set sums[j, t] to the sum of score j over the first t readings from `start`."""
    size, first, rank, tied = len(values) - start, 0, 0, 0
    for k in range(len(order)):
        tied += order[k] >= start
        if k + 1 < len(order) and values[order[k + 1]] == values[order[k]]:
            continue
        low, high = rank * (RANKS / size), (rank + tied) * (RANKS / size)
        for j in range(SCORES if tied else 0):
            score = (_integral(j, high) - _integral(j, low)) * (size / tied)
            for tie in range(first, k + 1):
                if order[tie] >= start:
                    sums[j, order[tie] - start + 1] = score
        first, rank, tied = k + 1, rank + tied, 0
    for j in range(SCORES):
        total = sums[j, 0] = 0.0
        for t in range(1, size + 1):
            total = sums[j, t] = total + sums[j, t]


@jit_inline
def _contrast(sums: Floats, contrasts: Floats) -> int:
    """Set contrasts[t] = Σⱼ dⱼ² for a change at t. Return the best t for independent readings."""
    size, best, most = len(contrasts), 1, 0.0
    for t in range(size):
        energy = 0.0
        for j in range(SCORES):
            energy += sums[j, t] ** 2  # The scores add up to 0 over all readings.
        contrasts[t] = energy * (size / max(float(t) * (size - t), 1.0)) ** 2
    for t in range(size):
        if contrasts[t] * (t * (size - t)) > most:
            best, most = t, contrasts[t] * (t * (size - t))
    return best


@jit_inline
def _remove_change(sums: Floats, size: int, split: int) -> None:
    """Turn the sums into those of scores about the mean on their own side of the split."""
    for j in range(SCORES):
        before, after = sums[j, split] / split, sums[j, split] / (size - split)
        for t in range(size + 1):
            sums[j, t] -= t * before if t < split else (size - t) * after


@jit_inline
def _variance_of_sums(sums: Floats, size: int, span: int) -> float:
    """The variance of sums over `span` readings, for the score that varies most."""
    ends, greatest = range(size, span - 1, -max(span // 2, 4)), 0.0
    for j in range(SCORES):
        squares = 0.0
        for end in ends:
            squares += (sums[j, end] - sums[j, end - span]) ** 2
        greatest = max(greatest, squares)
    return greatest / len(ends)


@jit_inline
def _measure_dependence(sums: Floats, variances: Floats) -> None:
    """Set variances[r] to that of a mean of r scores, which is 1 / r if they are independent.

    Spans too long to measure are extrapolated.
    """
    size, span, variance, growth = len(variances) - 1, 1, 1.0, 1.0
    variances[0] = variances[1] = 1.0
    while span < size:
        longer = max(variance * growth, 2.0 * span)
        if 2 * span <= min(2**SPANS, size // 6):
            longer = max(max(variance, 2.0 * span), _variance_of_sums(sums, size, 2 * span))
            growth = min(longer / variance, 3.0)  # It is 2 if independent, and at most 4.
        between, slope = variances[span : 2 * span + 1], (longer - variance) / span
        for k in range(len(between)):
            between[k] = (variance + slope * k) / float(span + k) ** 2
        span, variance = 2 * span, longer


@jit_simd
def _posterior(contrasts: Floats, variances: Floats, onsets: Floats) -> tuple[float, int]:
    """Set onsets[t] = P(the distribution changed at t). Return P(no change) and the likeliest t."""
    size, best, most = len(onsets), 0, 0.0
    for t in range(size):
        v = variances[t] + variances[unsigned(size - t)]
        onsets[t] = contrasts[t] / 2 * PRIOR_VARIANCE / (v * (v + PRIOR_VARIANCE))
    for t in range(size):
        if onsets[t] > most:
            best, most = t, onsets[t]
    total = unchanged = math.exp(-most)
    for t in range(size):
        v = variances[t] + variances[unsigned(size - t)]
        odds = HAZARD * (v / (v + PRIOR_VARIANCE)) ** (SCORES // 2) * exp(onsets[t] - most)
        onsets[t] = odds if onsets[t] > max(most - MAX_EXPONENT_GAP, MIN_EXPONENT) else 0.0
        total += onsets[t]
    for t in range(size):
        onsets[t] /= total
    return unchanged / total, best
