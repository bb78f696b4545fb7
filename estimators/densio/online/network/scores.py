"""From each sensor's errors to the scores that the rule watches, and the blame for them."""

import math

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_inline
from densio.online.network.filtering import RESIDUAL
from densio.online.network.sizes import CELLS, Cells, place

BIAS, SPREAD, GIVEN_OTHERS = range(2, 5)
"""With INNOVATION and RESIDUAL, the errors whose sizes are counted. BIAS is the running mean of the
residual, and SPREAD that of its size."""

RATE = 1 / 8
"""Of the running means."""

JUMP_RATE, BACKGROUND_RATE = 0.4, 0.01
"""The machine's score is a short running mean less a long one, so a jump shows in any trouble."""

MISSING_RATE = 1 / 64
"""At which running means fade while their sensor is missing."""

CLIP, CLIP_GROWTH = 2.0, 3.0
"""A residual enters a running mean m clipped to CLIP + CLIP_GROWTH |m|. So a spike adds little,
while a lasting error of any size is reached at an exponential pace."""

MOST, MOST_BLAME = 200.0, 1000.0
"""Of a residual, so that the means are back soon after a fault, however large. For blame, a row's
residuals are scaled down together, which keeps their order."""


@jit
def score(
    errors: Floats,
    means: Floats,
    jump: Floats,
    surprisals: Floats,
    usual: Floats,
    cells: Cells,
    scores: Floats,
    blame: Floats,
) -> None:
    """Fill in each row's `cells`, `scores` (the machine's, then each sensor's) and `blame`.

    `means` holds each sensor's running bias, spread and blame, and `usual` the usual sizes of the
    first two. Blame is the root mean square: of all the sensors that one fault puts in error, the
    faulty one has the largest residual. `jump` holds the machine's two running means.
    """
    n, _, d = errors.shape
    for t in range(n):
        total, is_read, largest = 0.0, False, MOST_BLAME
        for j in range(d):
            largest = max(largest, abs(errors[t, RESIDUAL, j]))
        for j in range(d):
            residual = errors[t, RESIDUAL, j]
            if math.isnan(residual):
                for k in range(len(means)):
                    means[k, j] *= 1 - MISSING_RATE
                for k in range(GIVEN_OTHERS):
                    cells[t, k, j] = CELLS
                scores[t, 1 + j] = blame[t, j] = np.nan
                continue
            is_read = True
            for k in range(BIAS):
                at = place(errors[t, k, j])
                cell = cells[t, k, j] = int(at)
                low, high = surprisals[k, j, cell], surprisals[k, j, cell + 1]
                total += low + (at - cell) * (high - low)
            bias = means[0, j] = _track(means[0, j], residual)
            spread = means[1, j] = _track(means[1, j], abs(residual))
            means[2, j] += RATE * ((residual * (MOST_BLAME / largest)) ** 2 - means[2, j])
            cells[t, BIAS, j], cells[t, SPREAD, j] = int(place(bias)), int(place(spread))
            # The root keeps a growing error from escalating its incident again and again.
            scores[t, 1 + j] = math.sqrt(max(abs(bias) / usual[0, j], spread / usual[1, j]))
            blame[t, j] = math.sqrt(means[2, j])
        jump[0] += JUMP_RATE * (total - jump[0])
        jump[1] += BACKGROUND_RATE * (jump[0] - jump[1])
        scores[t, 0] = jump[0] - jump[1] if is_read else np.nan


@jit_inline
def _track(mean: float, value: float) -> float:
    bound = min(CLIP + CLIP_GROWTH * abs(mean), MOST)
    return mean + RATE * (min(max(value, -bound), bound) - mean)
