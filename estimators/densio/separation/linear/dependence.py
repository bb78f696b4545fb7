"""Measure what dependence is left between pairs of outputs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit, jit_simd
from densio.separation.signals import Signals

CUTS = (-1.3, -0.6, 0.15, 0.75, 1.45)
"""The values that divide a signal into classes, in units of its mean absolute value. None is near 0
or ±1, where sparse and binary sources have their point masses."""

CLASSES = len(CUTS) + 1
DEGREES_OF_FREEDOM = len(CUTS) ** 2

CLEAR_DEPENDENCE = 6.0
"""A pair whose G statistic is this many standard deviations above its mean is not separated."""


class Dependence(NamedTuple):
    """The G statistic of each pair's table of classes, which is 2n × their mutual information.

    For independent outputs it is χ² distributed. The matrix holds each pair once, and zeros
    elsewhere.
    """

    statistic: Floats
    samples: int

    def among(self, outputs: Ints) -> "Dependence":
        return Dependence(self.statistic.take(outputs, 0).take(outputs, 1), self.samples)

    def pairs(self, deviations: float, nats: float = 0.0) -> Ints:
        """The pairs above chance by `deviations` and by `nats`: the worst 2 × outputs, in order."""
        excess = max(deviations * (2 * DEGREES_OF_FREEDOM) ** 0.5, 2 * self.samples * nats)
        threshold = DEGREES_OF_FREEDOM + excess
        if self.statistic.max() <= threshold:
            return np.empty((0, 2), np.int64)
        pairs = np.array((self.statistic > threshold).nonzero())
        worst_first = (-self.statistic[pairs[0], pairs[1]]).argsort()
        worst: Ints = pairs.T.take(worst_first[: 2 * len(self.statistic)], axis=0)
        return worst

    def largest(self) -> float:
        """The mutual information of the most dependent pair, in nats, less what chance gives."""
        return max(float(self.statistic.max()) - DEGREES_OF_FREEDOM, 0.0) / (2 * self.samples)


def measure_dependence(outputs: Signals) -> Dependence:
    return Dependence(_g_statistics(_classify(outputs)), outputs.shape[1])


@jit_simd
def _classify(outputs: Signals) -> NDArray[np.uint8]:
    count, samples = outputs.shape
    classes = np.empty((count, samples), np.uint8)
    for i in range(count):
        total = np.float32(0)
        for t in range(samples):
            total += abs(outputs[i, t])
        gain = np.float32(samples) / total
        for t in range(samples):
            above = 0
            for cut in CUTS:
                above += outputs[i, t] * gain > np.float32(cut)
            classes[i, t] = above
    return classes


@jit
def _g_statistics(classes: NDArray[np.uint8]) -> Floats:
    """G = 2 Σ observed · log(observed / expected), below the diagonal."""
    count, samples = classes.shape
    totals, statistic = np.zeros((count, CLASSES), np.int32), np.zeros((count, count))
    for i in range(count):
        for t in range(samples):
            totals[i, classes[i, t]] += 1
        for j in range(i):
            table = np.zeros((CLASSES, CLASSES), np.int32)
            for t in range(samples):
                table[classes[i, t], classes[j, t]] += 1
            for a in range(CLASSES):
                for b in range(CLASSES):
                    if table[a, b]:
                        expected = totals[i, a] / samples * totals[j, b]
                        statistic[i, j] += 2 * table[a, b] * np.log(table[a, b] / expected)
    return statistic
