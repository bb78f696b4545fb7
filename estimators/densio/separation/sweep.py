"""Leave local minima by trying every angle of a pair of outputs.

Gradients stall where two sources with several modes are evenly mixed; a full look does not.
"""

import numpy as np

from densio.arrays import Floats, Ints
from densio.compiled import kernel, vectorised
from densio.separation.signals import Signals

ANGLES = 12  # Tried for each pair, over a quarter turn.
CLEAR_GAIN = 6.0  # In log-likelihood: a smaller gain from a turn may be chance.
BINS, WARP = 64, 3.0  # Entropy is taken from a histogram that is even in y / (WARP + |y|).


@kernel
def turn_pairs(outputs: Signals, unmixing: Floats, pairs: Ints) -> int:
    """Turn each pair to its angle of least entropy, in place. Returns how many pairs moved."""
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
        if 1 < best < ANGLES - 1 and present - least > CLEAR_GAIN:
            cos, sin = np.cos(best * step), np.sin(best * step)
            for t in range(outputs.shape[1]):
                a, b = outputs[i, t], outputs[j, t]
                outputs[i, t], outputs[j, t] = cos * a + sin * b, cos * b - sin * a
            for t in range(unmixing.shape[1]):
                a, b = unmixing[i, t], unmixing[j, t]
                unmixing[i, t], unmixing[j, t] = cos * a + sin * b, cos * b - sin * a
            moved += 1
    return moved


@vectorised
def _entropy(first: Signals, second: Signals, angle: float) -> float:
    """n × the entropy of cos·first + sin·second, up to a constant, from a smoothed histogram."""
    cos, sin = np.float32(np.cos(angle)), np.float32(np.sin(angle))
    middle, margin = BINS / 2 + 2, 2
    assigned = np.empty(len(first), np.uint8)
    for t in range(len(first)):
        y = cos * first[t] + sin * second[t]
        assigned[t] = np.float32(middle) + np.float32(BINS / 2) * y / (np.float32(WARP) + abs(y))
    counts = np.zeros(BINS + 2 * margin + 1, np.int32)
    for index in assigned:
        counts[index] += 1
    entropy = 0.0
    for k in range(margin, BINS + margin):
        if counts[k]:
            smoothed = counts[k - 1] + 2 * counts[k] + counts[k + 1]
            narrowness = (1 - abs(k + 0.5 - middle) / (BINS / 2)) ** 2
            entropy -= counts[k] * np.log(np.float32(smoothed * narrowness))
    return entropy
