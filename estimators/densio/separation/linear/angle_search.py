"""Leave local minima by trying every angle of a pair of outputs.

Gradients stall where two sources with several modes are evenly mixed; a grid search does not.
"""

import numpy as np

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit, jit_simd
from densio.separation.signals import Signals

ANGLES = 12
"""The number of angles tried over a quarter turn, after which a pair repeats itself."""

MIN_GAIN = 6.0
"""The log-likelihood that a rotation must gain. A smaller gain may be chance."""

BINS = 64
"""Of the histogram from which the entropy is taken."""

MIDDLE = 3.0
"""The bins are even in y / (MIDDLE + |y|)."""


@jit
def rotate_pairs(outputs: Signals, unmixing: Floats, pairs: Ints) -> int:
    """Rotate each pair to its angle of least entropy, in place. Returns how many pairs moved."""
    moved, step = 0, np.pi / 2 / ANGLES
    for pair in range(len(pairs)):
        i, j = pairs[pair, 0], pairs[pair, 1]
        best, least, present = 0, np.inf, 0.0
        for k in range(ANGLES):
            entropy = _entropy(outputs[i], outputs[j], k * step)
            entropy += _entropy(outputs[i], outputs[j], k * step + np.pi / 2)
            if k == 0:
                present = entropy
            if entropy < least:
                best, least = k, entropy
        # A rotation of one step either way is left to the gradient, which is more precise.
        if 1 < best < ANGLES - 1 and present - least > MIN_GAIN:
            _rotate(outputs[i], outputs[j], best * step)
            _rotate(unmixing[i], unmixing[j], best * step)
            moved += 1
    return moved


@jit
def _rotate(first: Signals | Floats, second: Signals | Floats, angle: float) -> None:
    cos, sin = np.cos(angle), np.sin(angle)
    for t in range(len(first)):
        first[t], second[t] = cos * first[t] + sin * second[t], cos * second[t] - sin * first[t]


@jit_simd
def _entropy(first: Signals, second: Signals, angle: float) -> float:
    """n × the entropy of cos·first + sin·second, up to a constant, from a smoothed histogram."""
    cos, sin = np.float32(np.cos(angle)), np.float32(np.sin(angle))
    centre, margin = BINS / 2 + 2, 2
    assigned = np.empty(len(first), np.uint8)
    for t in range(len(first)):
        y = cos * first[t] + sin * second[t]
        assigned[t] = np.float32(centre) + np.float32(BINS / 2) * y / (np.float32(MIDDLE) + abs(y))
    counts = np.zeros(BINS + 2 * margin + 1, np.int32)
    for index in assigned:
        counts[index] += 1
    entropy = 0.0
    for k in range(margin, BINS + margin):
        if counts[k]:
            smoothed = counts[k - 1] + 2 * counts[k] + counts[k + 1]
            # A bin's width in y goes as 1 / (1 − |u|)², where u runs from −1 to 1 over the bins.
            narrowness = (1 - abs(k + 0.5 - centre) / (BINS / 2)) ** 2
            entropy -= counts[k] * np.log(np.float32(smoothed * narrowness))
    return entropy
