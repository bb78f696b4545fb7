"""Weighs each remembered reading by how likely it is to come from the stream's present law.

Each reading gets a few scores cos(jπu) of its rank u, which see a change in level, spread or
shape, whatever the law. For every r, the hypothesis "the law changed r readings ago" is weighed by
the difference d between the scores' means before and after:

    log Bayes factor = Σⱼ ½ (dⱼ² / v) g / (1 + g) - ½ log(1 + g),   g = PRIOR_VARIANCE / v

where v is the variance that d has when nothing changes. It is measured from the readings, so the
swings of a cycle or of slow dependence raise v and are not taken for changes. A reading's weight
is its share in the average over all r of "the last r readings, equally weighted".
"""

import math

import numpy as np

from densio.arrays import Floats, Ints
from densio.compiled import kernel, leaf

SCORES, RANKS = 4, 512
_ANGLES = np.pi * np.outer(np.linspace(0, 1, RANKS + 1), np.arange(1, SCORES + 1))
INTEGRALS = np.sqrt(2) * np.sin(_ANGLES) / (np.pi * np.arange(1, SCORES + 1))
"""Of the scores √2 cos(jπu), from 0 to u. Tied readings get the mean score over their ranks."""

HAZARD = 3e-5
"""The prior probability of a change at any one reading."""

PRIOR_VARIANCE = 0.5
"""Of the shift in a mean score at a change."""

PASSES = 4
"""After a likely change, the search is repeated on the readings since, up to so many times."""

SPANS = 8
"""Dependence is measured on sums over 2, 4, … 2**SPANS readings."""

DEPENDENCE_SPAN = 64
"""The dependence that is reported is that of a sum over so many readings."""

HOPELESS = 20.0
"""An onset whose log Bayes factor is this far behind the best is ruled out."""

FAINT = 0.03
"""A reading with under this share of the newest one's weight gets none."""


@kernel
def weigh(values: Floats, order: Ints) -> tuple[Floats, float]:
    """Weights for readings in time order, and how many of them are worth one independent one.

    `order` sorts the values.
    """
    size = len(values)
    onsets, sums = np.empty(size), np.empty((SCORES, size + 1))
    evidence, inflation = np.empty(size), np.empty(size + 1)
    for t in range(size):
        onsets[t] = t == 0
    start, dependence = 0, 1.0
    for _ in range(PASSES):
        if size - start < 4:
            break
        _cumulate_scores(values, order, start, sums)
        _measure_dependence(sums, size - start, inflation)
        dependence = inflation[min(size - start, DEPENDENCE_SPAN)]
        unchanged, likeliest = _posterior(sums, inflation, evidence[: size - start])
        for t in range(size):
            onsets[t] = unchanged * onsets[t] + (evidence[t - start] if t > start else 0.0)
        if unchanged > 0.5:
            break
        start += likeliest
    weight = 0.0
    for t in range(size):
        weight += onsets[t] / (size - t)
        onsets[t] = weight
    for t in range(size):
        onsets[t] = onsets[t] / weight if onsets[t] >= FAINT * weight else 0.0
    return onsets, dependence


@leaf
def _integral(rank: float, j: int) -> float:
    k = min(int(rank), RANKS - 1)
    return float(INTEGRALS[k, j] + (rank - k) * (INTEGRALS[k + 1, j] - INTEGRALS[k, j]))


@leaf
def _cumulate_scores(values: Floats, order: Ints, start: int, sums: Floats) -> None:
    """Set sums[j, t] to the sum of score j over the first t readings from `start`."""
    size, first, rank = len(values) - start, 0, 0
    while first < len(order):
        stop, tied = first, 0
        while stop < len(order) and values[order[stop]] == values[order[first]]:
            tied += order[stop] >= start
            stop += 1
        if tied:
            low, high, per_share = (
                rank * (RANKS / size),
                (rank + tied) * (RANKS / size),
                size / tied,
            )
            for j in range(SCORES):
                score = (_integral(high, j) - _integral(low, j)) * per_share
                for k in range(first, stop):
                    sums[j, max(order[k] - start + 1, 0)] = score
        first, rank = stop, rank + tied
    for j in range(SCORES):
        sums[j, 0] = 0.0
    for t in range(size):
        for j in range(SCORES):
            sums[j, t + 1] += sums[j, t]


@leaf
def _best_split(sums: Floats, size: int) -> int:
    """The split at which the scores' means differ most, for independent readings."""
    best, most = 1, 0.0
    for t in range(1, size):
        energy = 0.0
        for j in range(SCORES):
            energy += sums[j, t] ** 2  # The scores add up to 0 over all readings.
        if energy > most * (t * (size - t)):
            best, most = t, energy / (t * (size - t))
    return best


@leaf
def _swing(sums: Floats, size: int, split: int, span: int) -> float:
    """The variance of a score's sums over `span` readings, about the mean on their side."""
    before, after = sums[split] / split, -sums[split] / (size - split)
    total, count = 0.0, 0
    for t in range(size, span - 1, -max(span // 2, 4)):
        early = min(max(split - t + span, 0), span)
        total += (sums[t] - sums[t - span] - early * before - (span - early) * after) ** 2
        count += 1
    return total / count


@leaf
def _measure_dependence(sums: Floats, size: int, inflation: Floats) -> None:
    """Set inflation[r]: the variance of a sum of r scores, over that for independent ones.

    The likeliest change is allowed for first. Spans too long to measure are extrapolated.
    """
    split, span, variance, growth = _best_split(sums, size), 1, 1.0, 1.0
    inflation[1] = 1.0
    while span < size:
        longer = max(variance * growth, 2.0 * span)
        if 2 * span <= min(2**SPANS, size // 6):
            longer = max(variance, 2.0 * span)
            for j in range(SCORES):
                longer = max(longer, _swing(sums[j], size, split, 2 * span))
            growth = min(longer / variance, 3.0)  # It is 2 if independent, and at most 4.
        for r in range(span + 1, min(2 * span, size) + 1):
            inflation[r] = (variance + (longer - variance) * (r - span) / span) / r
        span, variance = 2 * span, longer


@leaf
def _posterior(sums: Floats, inflation: Floats, onsets: Floats) -> tuple[float, int]:
    """Set onsets[t] = P(the law changed at t). Return P(no change) and the likeliest t.

    The sums are overwritten, with the factors outside the exponent.
    """
    size, best = len(onsets), 0
    onsets[0] = 0.0
    for t in range(1, size):
        per_before, per_after, energy = 1 / t, 1 / (size - t), 0.0
        for j in range(SCORES):
            energy += (sums[j, t] * (per_before + per_after)) ** 2
        variance = inflation[t] * per_before + inflation[size - t] * per_after
        shrunk = variance / (variance + PRIOR_VARIANCE)
        onsets[t] = energy / 2 * (1 - shrunk) / variance
        sums[0, t] = HAZARD * shrunk ** (SCORES // 2)
        if onsets[t] > onsets[best]:
            best = t
    most = onsets[best]
    total = unchanged = math.exp(-most)
    for t in range(1, size):
        counts = onsets[t] > max(most - HOPELESS, 2)  # Spares most calls of exp.
        onsets[t] = sums[0, t] * math.exp(onsets[t] - most) if counts else 0.0
        total += onsets[t]
    for t in range(1, size):
        onsets[t] /= total
    return unchanged / total, best
