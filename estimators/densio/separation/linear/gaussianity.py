"""Decide which outputs cannot be told from Gaussian noise, and which of those from each other."""

import numpy as np
from scipy import fft

from densio.arrays import Bools, Floats
from densio.separation.linear.dynamics import differences
from densio.separation.scores.estimation import Scores, fine_scores
from densio.separation.signals import Signals

CHANCE_LIMIT = 30.0
"""The non-Gaussianity that a lone Gaussian output stays below."""

CHANCE_PER_GAUSSIAN = 6.0
"""Added to CHANCE_LIMIT for each other Gaussian output. A solver rotates them to look as unlike
Gaussians as they can, and the more there are, the further it gets."""

MAX_FISHER = 4.0
"""No output with more Fisher information than this is taken for Gaussian."""

SLOW_DEVIATION = 0.3
"""An output is slow if its differences have a smaller standard deviation."""

BANDS = 6
"""Spectra are compared in this many bands, which widen with the frequency."""


def look_gaussian(outputs: Signals, learned: Scores, in_time: bool) -> Bools:
    """Which outputs are no less Gaussian than noise would be. `learned` is of their values."""
    gaussian = _look_gaussian(outputs, learned)
    if in_time:  # The values of a slow output are too few to tell either way.
        moves, deviations = differences(outputs, 1)
        gaussian |= deviations < SLOW_DEVIATION
        bandwidth = np.full(len(moves), moves.shape[1] ** -0.5)
        gaussian &= _look_gaussian(moves, fine_scores(moves, bandwidth, np.empty_like(moves)))
    return gaussian


def indistinct_pairs(outputs: Signals, gaussian: Bools, in_time: bool) -> Bools:
    """Which pairs fit as well in any rotation: two Gaussian outputs of the same spectrum."""
    pairs = gaussian & gaussian[:, None]
    pairs.flat[:: len(pairs) + 1] = False
    if in_time and pairs.any():
        limit = CHANCE_LIMIT + CHANCE_PER_GAUSSIAN * np.count_nonzero(gaussian)
        pairs &= _spectral_distances(outputs) < limit
    return pairs


def _look_gaussian(outputs: Signals, learned: Scores) -> Bools:
    near = learned.fisher < MAX_FISHER
    if not near.any():
        return near
    non_gaussianity = np.where(near, learned.non_gaussianity, np.inf)
    if np.count_nonzero(near) > 1:
        # Slow noise has fewer independent samples than rows. If neighbours correlate by ρ, the
        # variance of a mean of y³, which stands for the hidden units, grows by (1 + ρ³) / (1 − ρ³).
        rho = np.abs(np.vecdot(outputs[:, 1:], outputs[:, :-1]) / np.vecdot(outputs, outputs))[near]
        non_gaussianity[near] *= (1 - rho**3) / (1 + rho**3)
    return within_chance(non_gaussianity)


def _spectral_distances(outputs: Signals) -> Floats:
    """For each pair, a χ² of how much the log ratio of their powers varies between bands."""
    power = np.abs(fft.rfft(np.diff(outputs))[:, 1:]) ** 2  # Steep spectra would leak across bands.
    edges = np.unique(np.linspace(0, 1, BANDS + 1) ** 3 * power.shape[1] // 1).astype(np.int64)
    logs, widths = np.log(np.add.reduceat(power, edges[:-1], axis=1) + 1e-30), np.diff(edges)
    logs = logs - np.average(logs, axis=1, weights=widths, keepdims=True)
    distances: Floats = np.square(logs - logs[:, None]) @ widths / 2
    return distances


def within_chance(non_gaussianity: Floats) -> Bools:
    """The largest set of outputs that are all within the chance limit for a set of its size."""
    limits = CHANCE_LIMIT + CHANCE_PER_GAUSSIAN * np.arange(len(non_gaussianity))
    met = limits[np.sort(non_gaussianity) < limits]
    within: Bools = non_gaussianity < (met[-1] if len(met) else 0)
    return within
