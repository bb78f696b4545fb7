"""Tests whether the ranks of a series are still uniform, with one CUSUM for each kind of change.

    S ← max(S + log(P(rank | changed) / P(rank | unchanged)), 0)

S is the log-likelihood ratio of a change at the best onset so far, which is where S last left 0.
Without a change, its average run length (ARL) to pass h is about ARL_FACTOR·eʰ readings (Page,
1954). So a change that may raise a share of the false events has the threshold

    h = log(1 / rate) - log(ARL_FACTOR·share)
"""

from statistics import NormalDist

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit_inline
from densio.online.monitor.baseline import NORMAL_SCORES
from densio.online.monitor.rule import Record

Mixture = list[tuple[float, float, float]]
"""The weight, mean and sd of each normal component."""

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
"""Each change's share of the false events, and the distribution that it gives to the ranks' normal
scores. The last five keep the mean and the variance."""

KINDS = len(CHANGES)
UP = list(CHANGES).index("up")
DOWN = list(CHANGES).index("down")
WIDER = list(CHANGES).index("wider")
NARROWER = list(CHANGES).index("narrower")

ARL_FACTOR = 6.4

THRESHOLD_OFFSETS = -np.log([ARL_FACTOR * share for share, _ in CHANGES.values()])
"""The second term of each threshold."""

UNCHANGED_SHARE = 0.001
"""Under any change, this share of readings stays as before, so that no single one refutes it."""

LEAK = 0.004
"""Taken off each sum at each reading, so that sums also return to 0 on a constant."""

CUSUM = np.dtype(
    [
        ("onset_times", np.float64, KINDS),  # when each sum left 0
        ("run_lengths", np.int32, KINDS),  # readings since then
        ("sums", np.float32, KINDS),
    ],
    align=True,
)


def _masses(mixture: Mixture) -> Floats:
    """[i, j] is the probability of a rank from RANKS[i] to RANKS[j]; if i = j, of one near it."""
    cuts = np.r_[-np.inf, (NORMAL_SCORES[:-1] + NORMAL_SCORES[1:]) / 2, np.inf]
    at_cuts = np.array([sum(w * NormalDist(m, sd).cdf(z) for w, m, sd in mixture) for z in cuts])
    at_ranks = np.r_[0, (at_cuts[1:-2] + at_cuts[2:-1]) / 2, 1]
    masses: Floats = np.abs(at_ranks - at_ranks[:, None]) + np.diag(np.diff(at_cuts))
    return masses


_RATIOS = np.dstack([_masses(mixture) / _masses([(1, 0, 1)]) for _, mixture in CHANGES.values()])
LOG_RATIOS = (np.log(UNCHANGED_SHARE + (1 - UNCHANGED_SHARE) * _RATIOS) - LEAK).astype(np.float32)
"""[i, j, kind] is what a reading whose rank spans RANKS[i] to RANKS[j] adds to a sum."""


@jit_inline
def add(cusum: Record, low: int, high: int, time: float) -> float:
    """Take a reading whose rank spans RANKS[low] to RANKS[high], and return the highest sum."""
    zero = highest = np.float32(0)
    i, j = np.uint64(low), np.uint64(high)  # Spares numba's test for a negative index.
    for kind in range(KINDS):
        running = cusum.sums[kind] > zero
        onset_time, run_length = cusum.onset_times[kind], cusum.run_lengths[kind]
        cusum.onset_times[kind] = onset_time if running else time
        cusum.run_lengths[kind] = run_length * running + 1
        total = max(cusum.sums[kind] + LOG_RATIOS[i, j, kind], zero)
        cusum.sums[kind], highest = total, max(highest, total)
    return float(highest)


@jit_inline
def excess(cusum: Record, log_arl: float) -> tuple[float, int]:
    """The greatest ratio of any sum to its threshold, and its kind. `log_arl` is log(1 / rate)."""
    greatest, chosen = 0.0, 0
    for kind in range(KINDS):
        ratio = cusum.sums[kind] / (log_arl + THRESHOLD_OFFSETS[kind])
        if ratio > greatest:
            greatest, chosen = ratio, kind
    return greatest, chosen
