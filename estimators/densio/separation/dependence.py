"""Measure what dependence is left between pairs of outputs."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints
from densio.compiled import kernel
from densio.separation.signals import Signals

CUTS = (-1.1, -0.5, 0.0, 0.5, 1.1)  # They part a signal of unit variance into classes.
CLASSES = len(CUTS) + 1
FREEDOM = len(CUTS) ** 2


class Dependence(NamedTuple):
    """For each pair i > j, the G statistic of its table of classes: 2n × mutual information.

    For independent outputs it is χ² with FREEDOM degrees of freedom.
    """

    statistic: Floats
    samples: int

    def pairs(self, deviations: float) -> Ints:
        """The pairs that are this far above chance, worst first, and at most two per output."""
        flat = self.statistic.ravel()
        found = np.flatnonzero(flat > FREEDOM + deviations * (2 * FREEDOM) ** 0.5)
        found = found[np.argsort(-flat[found])][: 2 * len(self.statistic)]
        return np.column_stack(np.divmod(found, len(self.statistic)))

    def largest(self) -> float:
        """The mutual information of the most dependent pair, in nats, less what chance gives."""
        return max(float(self.statistic.max()) - FREEDOM, 0.0) / (2 * self.samples)


def measure_dependence(signals: Signals) -> Dependence:
    return Dependence(_g_statistics(signals), signals.shape[1])


@kernel
def _g_statistics(signals: Signals) -> Floats:
    count, samples = signals.shape
    classes = np.zeros((count, samples), np.uint8)
    totals = np.zeros((count, CLASSES))
    statistic = np.zeros((count, count))
    for i in range(count):
        for cut in CUTS:
            for t in range(samples):
                classes[i, t] += signals[i, t] > np.float32(cut)
        for t in range(samples):
            totals[i, classes[i, t]] += 1
        for j in range(i):
            table = np.zeros((CLASSES, CLASSES), np.int32)
            for t in range(samples):
                table[classes[i, t], classes[j, t]] += 1
            for a in range(CLASSES):
                for b in range(CLASSES):
                    if table[a, b]:
                        expected = totals[i, a] * totals[j, b] / samples
                        statistic[i, j] += 2 * table[a, b] * np.log(table[a, b] / expected)
    return statistic
