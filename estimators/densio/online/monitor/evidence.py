"""Evidence that the ranks of a series are no longer uniform: one CUSUM for each kind of change.

    S ← max(S + log(P(rank | changed) / P(rank | unchanged)), 0)

S is the log-likelihood ratio of a change at the best onset so far, which is where S last left 0.
Without a change, it passes h about once in SPACING·eʰ readings (Page, 1954). So a change that may
raise a share of the false events has the limit h = log(1 / rate) - log(SPACING·share).
"""

from statistics import NormalDist

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit_leaf
from densio.online.monitor.ranks import SCORES, Record

Mixture = list[tuple[float, float, float]]

CHANGES: dict[str, tuple[float, Mixture]] = {
    "up": (0.19, [(1, 1, 1)]),
    "down": (0.19, [(1, -1, 1)]),
    "wider": (0.13, [(1, 0, 2)]),
    "narrower": (0.05, [(1, 0, 0.5)]),
    "split": (0.08, [(0.49, -0.9, 0.436), (0.49, 0.9, 0.436), (0.02, 0, 1)]),
    "flattened": (0.04, [(0.5, -0.8, 0.6), (0.5, 0.8, 0.6)]),
    "peaked": (0.03, [(0.75, 0, 0.45), (0.25, 0, 1.84)]),
    "skewed up": (0.025, [(0.65, -0.55, 0.35), (0.35, 1.02, 1)]),
    "skewed down": (0.025, [(0.65, 0.55, 0.35), (0.35, -1.02, 1)]),
}
"""Each change's share of the false events, and the law that it gives to the ranks' normal scores,
as (weight, mean, sd) of normal parts. The last five keep the mean and the variance."""

KINDS = len(CHANGES)
UP, DOWN, WIDER, NARROWER = range(4)

SPACING = 6.4
HANDICAPS = -np.log([SPACING * share for share, _ in CHANGES.values()])
"""The second term of each limit."""

STRAY = 0.001
"""Under any change, this share of readings stays as before, so that no single one refutes it."""

LEAK = 0.004
"""Taken off at each reading, so that sums also return to 0 on a constant."""

EVIDENCE = np.dtype(
    [
        ("onset_times", np.float64, KINDS),
        ("runs", np.int32, KINDS),  # readings since each sum left 0
        ("sums", np.float32, KINDS),
        ("peaks", np.float32, KINDS),  # of each sum, while it is high
    ],
    align=True,
)


def _masses(law: Mixture) -> Floats:
    """[i, j] is the probability of the ranks from mark i to mark j; if i = j, of those near it."""
    cuts = np.r_[-np.inf, (SCORES[:-1] + SCORES[1:]) / 2, np.inf]
    at_cuts = np.array([sum(w * NormalDist(m, sd).cdf(cut) for w, m, sd in law) for cut in cuts])
    at_marks = np.r_[0, (at_cuts[1:-2] + at_cuts[2:-1]) / 2, 1]
    masses: Floats = np.abs(at_marks - at_marks[:, None]) + np.diag(np.diff(at_cuts))
    return masses


_RATIOS = np.dstack([_masses(law) / _masses([(1, 0, 1)]) for _, law in CHANGES.values()])
LOG_RATIOS = (np.log(STRAY + (1 - STRAY) * _RATIOS) - LEAK).astype(np.float32)
"""[i, j, kind] is what a reading whose rank spans marks i to j adds to a sum."""


@jit_leaf
def add(evidence: Record, low: int, high: int, time: float) -> float:
    """Take in a reading whose rank spans these marks, and return the highest sum."""
    zero = highest = np.float32(0)
    i, j = np.uint64(low), np.uint64(high)  # Unsigned: no test for a negative index.
    for kind in range(KINDS):
        running = evidence.sums[kind] > zero
        onset_time, run = evidence.onset_times[kind], evidence.runs[kind]
        evidence.onset_times[kind] = onset_time if running else time
        evidence.runs[kind] = run * running + 1
        total = max(evidence.sums[kind] + LOG_RATIOS[i, j, kind], zero)
        evidence.sums[kind], highest = total, max(highest, total)
    return float(highest)


@jit_leaf
def skip(evidence: Record) -> None:
    """Let a reading pass that is evidence of nothing."""
    for kind in range(KINDS):
        evidence.runs[kind] += 1


@jit_leaf
def note_peaks(evidence: Record) -> None:
    for kind in range(KINDS):
        evidence.peaks[kind] = max(evidence.peaks[kind], evidence.sums[kind])


@jit_leaf
def clear(evidence: Record) -> None:
    for kind in range(KINDS):
        evidence.sums[kind] = evidence.peaks[kind] = 0
