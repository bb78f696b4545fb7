"""Finds the period of a cycle, in two ways.

A cycle with detail (a nightly job, a door that opens at nine) shows as a sharp peak in the
autocorrelation of the stream's quick wiggles. A smooth one hardly wiggles, so it is sought in the
means of blocks of readings, as the lag at which they differ least from their earlier selves.
"""

import math

import numpy as np

from densio.arrays import Floats
from densio.compiled import kernel, leaf
from densio.online.adaptive.history import in_order
from densio.online.adaptive.numeric import Record, clip, record

SHORTEST = 12
"""Shorter cycles are within the regression's lags, and their multiples are periods too."""

LONGEST = 1472
"""Just over a day of minutes."""

WIGGLE_LIMIT = 7.0
"""Wiggles are rounded to whole numbers up to this, so that the sums fit 16 bits."""

GAIN = 2.0
"""A wiggle of one stride is rounded to this."""

MOST_ENERGY = 12000.0
"""The sums fade by an eighth whenever the one at lag 0 passes this."""

SHOULDER = 6
"""A peak's height is taken from the sums this many lags to either side."""

SIGNIFICANT = 5.0
"""A peak must be this many standard errors high."""

BETTER = 1.15
"""A period gives way only to one whose peak is higher by this factor."""

STRONG = 0.2
"""A peak below this correlation gives way to a smooth cycle."""

BLOCK, BLOCKS = 16, 224
MISMATCH = 0.25
"""A smooth cycle differs from itself a period ago by under this share of the mean over lags."""

CALENDAR = np.array([96, 144, 168, 240, 288, 336, 360, 480, 600, 672, 720, 1008, 1440])
"""Hours, days and weeks at the usual sampling intervals."""

CLOSE = 0.02
"""The error of a smooth cycle's period. Within it, a calendar period is the better guess."""

PERIOD = record(
    ("clock", np.int64),  # readings heard, missing ones included
    ("heard", np.float64),  # the same, faded like the sums
    ("blocks", np.float64, BLOCKS),
    ("products", np.int16, LONGEST),  # Σ wiggle(t) · wiggle(t - lag)
    ("wiggles", np.int8, LONGEST),  # a ring, written backwards
)


@leaf
def listen(finder: Record, value: float, wiggle: float) -> None:
    block, place = finder.clock // BLOCK % BLOCKS, finder.clock % BLOCK
    finder.blocks[block] = value / BLOCK + (finder.blocks[block] if place else 0.0)
    head, size = LONGEST - 1 - finder.clock % LONGEST, np.int16(clip(GAIN * wiggle, WIGGLE_LIMIT))
    finder.clock += 1
    finder.heard += 1
    finder.wiggles[head] = size
    if size:
        _add_multiple(finder.products, finder.wiggles[head:], size)
        _add_multiple(finder.products[LONGEST - head :], finder.wiggles[:head], size)
    if finder.products[0] > MOST_ENERGY:
        finder.heard *= 7 / 8
        for lag in range(LONGEST):
            finder.products[lag] -= (finder.products[lag] + 4) >> 3


@leaf
def _add_multiple(sums: Floats, terms: Floats, factor: int) -> None:
    for i in range(len(terms)):
        sums[i] += factor * terms[i]


@kernel
def choose(finder: Record, present: int) -> int:
    """The period to use from now on: `present`, unless another is clearly better. 0 is none."""
    products, sharp = finder.products, _sharp_period(finder)
    smooth = _smooth_period(in_order(finder.blocks, finder.clock // BLOCK + 1)[:-1])
    if smooth and abs(sharp - smooth) > 2 * CLOSE * smooth:
        # Block means also echo a short cycle, at a multiple of up to BLOCK periods.
        weak = products[sharp] < STRONG * products[0]
        if weak or smooth > BLOCK * sharp:
            return present if abs(present - smooth) < CLOSE / 2 * smooth else smooth
    better = sharp and (present == 0 or products[sharp] > BETTER * products[present])
    return sharp if better else present


@leaf
def _sharp_period(finder: Record) -> int:
    products, best = finder.products, 0
    tallest = int(SIGNIFICANT * products[0] / math.sqrt(finder.heard + 1))
    for lag in range(SHORTEST, LONGEST - SHOULDER):
        if products[lag] > tallest:
            shoulders = max((products[lag - SHOULDER] + products[lag + SHOULDER]) // 2, 0)
            if products[lag] - shoulders > tallest:
                best, tallest = lag, products[lag] - shoulders
    return best


@kernel
def _smooth_period(means: Floats) -> int:
    """The first deep dip of the mean absolute difference by lag (as in the YIN pitch detector)."""
    lags = min(LONGEST // BLOCK, 2 * len(means) // 3)
    before = here = total = 0.0
    for lag in range(1, lags):
        after = 0.0
        for t in range(lag, len(means), 2):
            after += abs(means[t] - means[np.uint64(t - lag)])
        after /= (len(means) - lag + 1) // 2
        if lag > 4 and here <= min(before, after) and here < MISMATCH * total / (lag - 1):
            vertex = (before - after) / (2 * (max(before, after) - here) + 5e-324)
            period = BLOCK * (lag - 1 + vertex)
            for usual in CALENDAR:
                if abs(period - usual) <= CLOSE * usual:
                    return int(usual)
            return int(period + 0.5)
        before, here, total = here, after, total + after
    return 0
