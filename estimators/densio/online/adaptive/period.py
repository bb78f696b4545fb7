"""Finds the period of a cycle, in two ways.

A cycle with detail (a nightly job, a door that opens at nine) shows as a sharp peak in the
autocorrelation of the stream's quick wiggles. A smooth one hardly wiggles, so it is sought in the
means of blocks of readings, as the lag at which they differ least from their earlier selves.

A change of period costs a rough spell, so the present one stays until another is clearly better.
"""

import math

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_inline, jit_leaf
from densio.online.adaptive.history import in_order
from densio.online.adaptive.numeric import Numbers, Record, clip, extremes, record

SHORTEST = 12
"""Shorter cycles are within the regression's lags, and their multiples are periods too."""

LONGEST = 1472
"""Just over a day of minutes."""

WIGGLE_LIMIT = 15.0
"""Wiggles are rounded to whole numbers up to this, so that the sums fit 16 bits."""

GAIN = 1.1
"""A wiggle of one stride is rounded to this."""

MOST_ENERGY = 12000.0
"""The sums fade by an eighth whenever the one at lag 0 passes this."""

SHOULDER = 6
"""A peak's height is taken from the sums this many lags to either side."""

SIGNIFICANT = 5.5
"""A peak must be this many standard errors high."""

BETTER = 1.15
"""A period gives way only to one whose peak is higher by this factor."""

SHORT = 300
"""The remembered readings hold several cycles of a period up to this."""

NEAR, CYCLES, CLOSER = 0.15, 3, 0.97
"""A short period gives way to one within NEAR of it only if readings that are 1 to CYCLES of the
new period apart differ at most CLOSER times as much as with the old."""

STRONG = 0.2
"""A peak below this correlation gives way to a smooth cycle."""

BLOCK, BLOCKS = 16, 224
"""Readings to a block, and blocks kept: two and a half days of minutes."""

LEAST_OVERLAP = 28
"""Fewer blocks than this may match by chance."""

MISMATCH, MOST_NOISE = 0.15, 0.5
"""A dip comes within MISMATCH of the way down to the noise, and under MOST_NOISE of the mean."""

ECHO = 1.3
"""A dip is a shorter cycle's echo if a gap at about half its lag is within this factor of it."""

CALENDAR = np.array([96, 144, 168, 240, 288, 336, 360, 480, 600, 672, 720, 1440])
"""Hours, days and weeks at the usual sampling intervals."""

FINEST, ROUGHEST = 0.002, 0.025
"""The range of a smooth period's relative error. Within it, a calendar period is the better bet."""

PERIOD = record(
    ("clock", np.int64),  # readings heard, missing ones included
    ("heard", np.float64),  # the same, faded like the sums
    ("blocks", np.float64, BLOCKS),
    ("products", np.int16, LONGEST),  # Σ wiggle(t) · wiggle(t - lag)
    ("wiggles", np.int8, LONGEST),  # a ring, written backwards
)


@jit_leaf
def listen(finder: Record, value: float, wiggle: float) -> None:
    """Take in a reading, and its wiggle: how many strides it lies from the fast running mean."""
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


@jit_leaf
def _add_multiple(sums: Numbers, terms: Numbers, factor: np.int16) -> None:
    for i in range(len(terms)):
        sums[i] += factor * terms[i]


@jit_inline
def choose(finder: Record, present: int, values: Floats, skipped: Numbers) -> int:
    """The period to use from now on, or 0 for none. `values` are the recent readings."""
    proposed = _propose(finder, present)
    near = 0 < abs(proposed - present) <= max(SHOULDER, NEAR * present)
    if not (near and 0 < present <= SHORT):
        return proposed
    # Peaks and dips are too broad to tell such neighbours apart, so the readings decide.
    cycles, old, new = min(CYCLES, len(values) // 2 // max(present, proposed)), 0.0, 0.0
    for k in range(1, cycles + 1):
        old += _mean_difference(values, skipped, k * present)
        new += _mean_difference(values, skipped, k * proposed)
    return proposed if cycles == 0 or new < CLOSER * old else present


@jit
def _mean_difference(values: Floats, skipped: Numbers, lag: int) -> float:
    """The mean of |x(t) - x(t - lag)|. If the latter is missing, the one a lag earlier serves."""
    earlier, phase, total, pairs = np.empty(lag), 0, 0.0, 0
    for k in range(lag):
        earlier[k] = np.nan
    for t in range(len(values)):
        phase += 1 + skipped[t]
        if phase >= lag:
            phase %= lag
        if not math.isnan(earlier[phase]):
            total, pairs = total + abs(values[t] - earlier[phase]), pairs + 1
        earlier[phase] = values[t]
    return total / pairs


@jit
def _propose(finder: Record, present: int) -> int:
    """The period of a smooth cycle if there is one, or else that of a sharp peak."""
    products = finder.products
    noise = products[0] / math.sqrt(finder.heard + 1)  # The standard error of a sum.
    sharp = _sharp_period(products, noise)
    smooth, error = _smooth_period(in_order(finder.blocks, finder.clock // BLOCK + 1)[:-1])
    # Block means also echo a short cycle, at a multiple of up to BLOCK periods.
    distinct = products[sharp] < STRONG * products[0] or smooth > (BLOCK + 1) * sharp
    if smooth and distinct and abs(sharp - smooth) > 2 * ROUGHEST * smooth:
        return _rounded(smooth, error, present)
    if sharp == 0 or present == 0:
        return sharp or present
    near = abs(sharp - present) <= SHOULDER
    height = products[min(present, LONGEST - 1)]  # The longest period has no sum of its own.
    bar = height + noise * (present > SHORT) if near else BETTER * height
    return sharp if products[sharp] > bar else present


@jit_inline
def _rounded(period: float, error: float, present: int) -> int:
    """A calendar period within the error, or else the present one, or else the nearest."""
    for usual in CALENDAR:
        if abs(period - usual) <= error * (3 if usual == present else 1):
            return int(usual)
    return present if abs(present - period) <= error else min(int(period + 0.5), LONGEST)


@jit_leaf
def is_correction(present: int, chosen: int) -> bool:
    """Whether `chosen` is the same long cycle, measured better."""
    return present > SHORT and abs(chosen - present) <= 2 * ROUGHEST * present


@jit_leaf
def _sharp_period(products: Numbers, noise: float) -> int:
    """The lag of the tallest peak, or of an earlier one nearly as tall; or 0."""
    best, tallest, bar = 0, 0.0, SIGNIFICANT * noise
    for lag in range(SHORTEST, LONGEST - SHOULDER):
        if products[lag] > max(tallest, bar / BETTER):
            height = products[lag] - max(products[lag - SHOULDER] + products[lag + SHOULDER], 0) / 2
            if height > (tallest if best and lag <= best + SHOULDER else bar):
                best, tallest, bar = lag, height, BETTER * height
    for usual in CALENDAR:
        if best > SHORT and abs(best - usual) <= 2 and products[usual] > products[best] - 2 * noise:
            return int(usual)
    return best


@jit
def _smooth_period(means: Floats) -> tuple[float, float]:
    """The lag of the first deep dip in the gaps, and its error, both in readings; or 0.

    The gap at a lag is the mean of |mean(b) - mean(b - lag)| over the blocks b. The least gap so
    far stands for the noise.
    """
    overlap = max(len(means) // 3, LEAST_OVERLAP)
    gaps = np.empty(max(min(LONGEST // BLOCK * 5 // 4, len(means) - overlap), 0) + 1)
    noise, total, dip, usual = np.inf, 0.0, 0, 0.0
    for lag in range(1, len(gaps)):
        gap = gaps[lag] = _gap(means, lag)
        noise, total = min(noise, gap), total + gap
        if dip and gap > min(2 * gaps[dip], usual):  # The dip is over.
            halfway, _ = extremes(gaps[dip // 3 : 2 * dip // 3 + 1])
            if halfway < ECHO * gaps[dip]:
                break
            return _bottom(gaps[: lag + 1], dip, usual)
        mean = total / lag
        deep = gap - noise < MISMATCH * (mean - noise) and gap < MOST_NOISE * mean
        if lag > 2 and deep and gap < gaps[dip or lag - 1]:
            dip, usual = lag, mean
        if lag == LONGEST // BLOCK // 2 and mean * MOST_NOISE < noise * 2 / 3:
            break  # Even the longest cycle would have raised the mean well above the noise by now.
    return 0.0, 0.0


@jit_inline
def _gap(means: Floats, lag: int) -> float:
    later, total = means[lag:], 0.0
    stride = 2 if len(later) > 3 * LEAST_OVERLAP else 1  # Of many blocks, half will do.
    for b in range(0, len(later), stride):
        total += abs(later[b] - means[b])
    return total / ((len(later) - 1) // stride + 1)


@jit_leaf
def _bottom(gaps: Floats, dip: int, usual: float) -> tuple[float, float]:
    """Where a dip is deepest, in readings, and the error of that. It ends at the last gap."""
    rim, depth, moment, lag = min(2 * gaps[dip], usual), 0.0, 0.0, len(gaps) - 2
    while lag > 1 and gaps[lag] <= rim:
        depth += 1 - gaps[lag] / rim
        moment += (1 - gaps[lag] / rim) * lag
        lag -= 1
    floor = gaps[dip]
    if len(gaps) - lag > 5 and depth > 0:  # Noise has rounded it: take its centre of mass.
        bottom = moment / depth
    else:  # It is a V.
        slope = max(gaps[dip - 1], gaps[dip + 1]) - floor
        shift = (gaps[dip - 1] - gaps[dip + 1]) / (2 * slope) if slope else 0.0
        bottom, floor = dip + shift, floor - slope * abs(shift)
    period = BLOCK * bottom
    return period, period * min(max(floor / usual / 8, FINEST), ROUGHEST)
