"""Finds the period of a cycle, in two ways.

A cycle with detail (a nightly job, a door that opens at nine) shows as a sharp peak in the
autocovariance of the high-pass residuals: the readings less their fast running mean. A smooth cycle
leaves little in those, so it is sought in the means of blocks of readings, as a dip in their
average magnitude difference function (AMDF).

On a stream with times, a smooth cycle of about a day or more is taken to be the day or the week.
A change of period makes forecasts worse for a while, so the present one stays until another is
clearly better.
"""

import math

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_inline
from densio.online.adaptive import grid
from densio.online.adaptive.numeric import Numbers, Record, clip, extremes, record

MIN_PERIOD = 12
"""Shorter cycles are within the regression's lags, and their multiples are periods too."""

MAX_PERIOD = 1472
"""Just over a day of minutes."""

RESIDUAL_LIMIT = 15.0
"""Residuals are cut to whole numbers up to this, so that their sums fit 16 bits."""

RESIDUAL_GAIN = 1.1
"""A residual, in mean moves, is first multiplied by this."""

MAX_ENERGY = 12000.0
"""The sums decay by an eighth whenever the one at lag 0 passes this."""

SHOULDER = 6
"""A peak's height is taken from the sums this many lags to either side."""

MIN_PEAK_SIGMAS = 5.5
"""The least height of a peak, in standard errors."""

HYSTERESIS = 1.15
"""A period gives way only to one whose peak is higher by this factor."""

SHORT_PERIOD = 300
"""The remembered readings hold several cycles of a period up to this."""

NEAR_SHARE = 0.15
"""Two short periods within this share of each other are compared on the readings themselves."""

COMPARED_CYCLES = 3
"""That comparison takes readings from one to this many periods apart."""

MAX_DIFFERENCE_RATIO = 0.97
"""The new period wins if they differ at most this much, relative to the old one."""

STRONG_CORRELATION = 0.2
"""A peak below this correlation gives way to a smooth cycle."""

BLOCK = 16
"""Readings to a block."""

BLOCKS = 224
"""Blocks that are kept: two and a half days of minutes."""

MIN_OVERLAP = 28
"""Fewer blocks than this may match by chance."""

DIP_TOLERANCE = 0.15
"""A dip must come within this share of the way from the noise up to the mean difference."""

MAX_DIP_SHARE = 0.5
"""A dip must also be under this share of the mean difference."""

HARMONIC_RATIO = 1.3
"""A dip is a multiple of a shorter cycle if one at about half its lag is within this factor."""

CALENDAR = np.array([96, 144, 168, 240, 288, 336, 360, 480, 600, 672, 720, 1440])
"""Hours, days and weeks at the usual sampling intervals. One within the error is preferred."""

MIN_ERROR = 0.002
"""The least relative error that a smooth cycle's period is taken to have."""

MAX_ERROR = 0.025
"""The most."""

CLOCK_TURN = MAX_PERIOD * 2**40
"""The count of steps starts again here, so that no leaps in time make it overflow."""

PERIOD = record(
    ("clock", np.int64),  # readings observed, missing ones included
    ("weight", np.float64),  # the same, decayed like the sums
    ("blocks", grid.GRID),
    ("block_means", np.int16, BLOCKS),
    ("autocovariance", np.int16, MAX_PERIOD),  # Σ residual(t) · residual(t - lag)
    ("residuals", np.int8, MAX_PERIOD),  # a ring, written backwards
)


@jit_inline
def observe(finder: Record, value: float, residual: float) -> None:
    """Take in a reading, and its residual: its distance from the fast mean, in mean moves."""
    grid.add(finder.blocks, finder.block_means, float(finder.clock // BLOCK), value)
    head = MAX_PERIOD - 1 - finder.clock % MAX_PERIOD
    size = np.int16(clip(RESIDUAL_GAIN * residual, RESIDUAL_LIMIT))
    finder.clock += 1
    finder.weight += 1
    finder.residuals[head] = size
    if size:
        _add_multiple(finder.autocovariance, finder.residuals[head:], size)
        _add_multiple(finder.autocovariance[MAX_PERIOD - head :], finder.residuals[:head], size)
    if finder.autocovariance[0] > MAX_ENERGY:
        finder.weight *= 7 / 8
        for lag in range(MAX_PERIOD):
            finder.autocovariance[lag] -= (finder.autocovariance[lag] + 4) >> 3


@jit_inline
def skip(finder: Record, steps: int) -> None:
    """Move over steps without a reading, or back over those to a stray time."""
    for step in range(min(abs(steps), MAX_PERIOD)):
        finder.residuals[MAX_PERIOD - 1 - (finder.clock + step) % MAX_PERIOD] = 0
    finder.clock = max(finder.clock + steps, 0) % CLOCK_TURN


@jit_inline
def _add_multiple(sums: Numbers, terms: Numbers, factor: np.int16) -> None:
    for i in range(len(terms)):
        sums[i] += factor * terms[i]


@jit_inline
def choose(finder: Record, present: int, values: Floats, skipped: Numbers, day: float) -> int:
    """The period to use from now on, or 0 for none.

    `values` are the recent readings. `day` is in steps, and infinite on a stream without times.
    """
    proposed = _propose(finder, present, day)
    near = 0 < abs(proposed - present) <= max(SHOULDER, NEAR_SHARE * present)
    if not (near and 0 < present <= SHORT_PERIOD):
        return proposed
    # Peaks and dips are too broad to tell such neighbours apart, so the readings decide.
    cycles, old, new = min(COMPARED_CYCLES, len(values) // 2 // max(present, proposed)), 0.0, 0.0
    for k in range(1, cycles + 1):
        old += _mean_difference(values, skipped, k * present)
        new += _mean_difference(values, skipped, k * proposed)
    return proposed if cycles == 0 or new < MAX_DIFFERENCE_RATIO * old else present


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
def _propose(finder: Record, present: int, day: float) -> int:
    """The period of a smooth cycle if there is one, or else that of a sharp peak."""
    sums = finder.autocovariance
    noise = sums[0] / math.sqrt(finder.weight + 1)  # The standard error of a sum.
    sharp = _sharp_period(sums, noise)
    smooth, error = _smooth_period(grid.means(finder.blocks, finder.block_means))
    if smooth > (1 - NEAR_SHARE) * day >= MIN_PERIOD:
        # The clock knows so long a cycle better, and paths follow it beside a shorter one.
        smooth = 7 * day if abs(smooth / day - 7) < 7 * MAX_ERROR and 7 * day <= MAX_PERIOD else day
        smooth, error = smooth * (sums[sharp] < STRONG_CORRELATION * sums[0] or sharp == 0), 0.0
    # Block means also show a short cycle, at a multiple of up to BLOCK periods.
    distinct = sums[sharp] < STRONG_CORRELATION * sums[0] or smooth > (BLOCK + 1) * sharp
    if smooth and distinct and abs(sharp - smooth) > 2 * MAX_ERROR * smooth:
        return _rounded(smooth, error, present)
    if sharp == 0 or present == 0:
        return sharp or present
    near = abs(sharp - present) <= SHOULDER
    height = sums[min(present, MAX_PERIOD - 1)]  # The longest period has no sum of its own.
    threshold = height + noise * (present > SHORT_PERIOD) if near else HYSTERESIS * height
    return sharp if sums[sharp] > threshold else present


@jit_inline
def _rounded(period: float, error: float, present: int) -> int:
    """A calendar period within the error, or else the present one, or else the nearest."""
    for usual in CALENDAR:
        if abs(period - usual) <= error * (3 if usual == present else 1):
            return int(usual)
    return present if abs(present - period) <= error else min(int(period + 0.5), MAX_PERIOD)


@jit_inline
def is_correction(present: int, chosen: int) -> bool:
    """Whether `chosen` is the same long cycle, measured better."""
    return present > SHORT_PERIOD and abs(chosen - present) <= 2 * MAX_ERROR * present


@jit_inline
def _sharp_period(sums: Numbers, noise: float) -> int:
    """The lag of the tallest peak, or of an earlier one nearly as tall; or 0."""
    best, tallest, threshold = 0, 0.0, MIN_PEAK_SIGMAS * noise
    for lag in range(MIN_PERIOD, MAX_PERIOD - SHOULDER):
        if sums[lag] > max(tallest, threshold / HYSTERESIS):
            height = sums[lag] - max(sums[lag - SHOULDER] + sums[lag + SHOULDER], 0) / 2
            if height > (tallest if best and lag <= best + SHOULDER else threshold):
                best, tallest, threshold = lag, height, HYSTERESIS * height
    for usual in CALENDAR:
        if best > SHORT_PERIOD and abs(best - usual) <= 2 and sums[usual] > sums[best] - 2 * noise:
            return int(usual)
    return best


@jit
def _smooth_period(means: Floats) -> tuple[float, float]:
    """The lag of the first deep dip in the AMDF, and its error, both in readings; or 0.

    The AMDF at a lag is the mean of |mean(b) - mean(b - lag)| over the blocks b. Its least value so
    far stands for the noise.
    """
    overlap = max(len(means) // 3, MIN_OVERLAP)
    amdf = np.empty(max(min(MAX_PERIOD // BLOCK * 5 // 4, len(means) - overlap), 0) + 1)
    noise, total, dip, usual = np.inf, 0.0, 0, 0.0
    for lag in range(1, len(amdf)):
        height = amdf[lag] = _block_difference(means, lag)
        noise, total = min(noise, height), total + height
        if dip and height > min(2 * amdf[dip], usual):  # The dip is over.
            halfway, _ = extremes(amdf[dip // 3 : 2 * dip // 3 + 1])
            if halfway < HARMONIC_RATIO * amdf[dip]:
                break
            return _bottom(amdf[: lag + 1], dip, usual)
        mean = total / lag
        deep = height - noise < DIP_TOLERANCE * (mean - noise) and height < MAX_DIP_SHARE * mean
        if lag > 2 and deep and height < amdf[dip or lag - 1]:
            dip, usual = lag, mean
        if lag == MAX_PERIOD // BLOCK // 2 and mean * MAX_DIP_SHARE < noise * 2 / 3:
            break  # Even the longest cycle would have raised the mean well above the noise by now.
    return 0.0, 0.0


@jit_inline
def _block_difference(means: Floats, lag: int) -> float:
    later, total, pairs = means[lag:], 0.0, 0
    stride = 2 if len(later) > 3 * MIN_OVERLAP else 1  # Of many blocks, half will do.
    for b in range(0, len(later), stride):
        difference = abs(later[b] - means[b])
        if not math.isnan(difference):  # An outage leaves blocks empty.
            total, pairs = total + difference, pairs + 1
    return total / pairs if pairs else math.inf


@jit_inline
def _bottom(amdf: Floats, dip: int, usual: float) -> tuple[float, float]:
    """Where a dip is deepest, in readings, and the error of that. It ends where `amdf` does."""
    rim, depth, moment, lag = min(2 * amdf[dip], usual), 0.0, 0.0, len(amdf) - 2
    while lag > 1 and amdf[lag] <= rim:
        depth += 1 - amdf[lag] / rim
        moment += (1 - amdf[lag] / rim) * lag
        lag -= 1
    floor = amdf[dip]
    if len(amdf) - lag > 5 and depth > 0:  # Noise has rounded it: take its centre of mass.
        bottom = moment / depth
    else:  # It is a V.
        slope = max(amdf[dip - 1], amdf[dip + 1]) - floor
        shift = (amdf[dip - 1] - amdf[dip + 1]) / (2 * slope) if slope else 0.0
        bottom, floor = dip + shift, floor - slope * abs(shift)
    period = BLOCK * bottom
    return period, period * min(max(floor / usual / 8, MIN_ERROR), MAX_ERROR)
