"""The calibrated tests, which hold while readings are independent: fences, and CUSUMs of ranks.

A CUSUM is past its threshold when

    S > τ (1 + SMALL_SAMPLE (τ - ½) / n) max(MATURE / readings, 1)² (log(1 / rate) + offset)

Here τ is the autocorrelation time, n the size of the baseline, and `rate` the false events per
reading.
"""

import math

import numpy as np

from densio.numerics.jit import jit, jit_inline
from densio.online.monitor import autocorrelation, baseline, cusum, fences
from densio.online.monitor.baseline import RECENT
from densio.online.monitor.rule import PASSED, UNBOUNDED, Record

OUTLIER_SHARE = 0.06
"""Each fence's share of the false events. With those in cusum.py, some are left to spare."""

FENCED_FROM = 192
"""Readings in the baseline before there are fences."""

MAX_STALE_SHARE = 1 / 16
"""Ranks and fences are renewed when this share of the readings is new."""

MAX_STALE = 512
"""They are also renewed when this number of readings is new."""

HIGH_SUM = 6.0
"""In autocorrelation times. While nothing changes, a sum seldom rises above this."""

SMALL_SAMPLE = 30.0
"""Ranks are themselves unsure while the baseline is shorter than this, in autocorrelation times."""

MATURE = 450
"""In readings. A younger stream has higher thresholds, since it may yet prove to wander."""

INDEPENDENT_TIME = 1.8
"""With a longer autocorrelation time, readings are not independent."""

LOWEST_CORRELATION = -0.3
"""Nor are they with a lower correlation between neighbours."""

MIN_RANK_VARIANCE = 0.015
"""With less, nearly all readings are equal, and ranks say nothing. Without ties it is 1/12."""

MANY_SHIFTS = 2.8
SHIFT_MEMORY = 4000.0
"""Nor if they have shifted more often in that many readings, beyond thrice the false events."""

RANKS = np.dtype(
    [
        ("lower_fence", np.float64),
        ("upper_fence", np.float64),
        ("histogram", baseline.HISTOGRAM),
        ("cusum", cusum.CUSUM),
        ("moments", autocorrelation.MOMENTS),
        ("long_time", np.float32),  # the autocorrelation time from moving averages
        ("inflation", np.float32),  # all the factors of a threshold but the last
        ("shifts", np.float32),  # a decaying count of restarts
        ("log_arl", np.float32),
        ("independent", np.uint8),
        ("kind", np.uint8),  # of the sum that is nearest to its threshold
        ("shifted", np.uint8),  # whether it passed, so that the baseline must start afresh
    ],
    align=True,
)


@jit
def restart(ranks: Record) -> None:
    """Forget the distribution, but not the autocorrelation, which seldom changes with it."""
    baseline.restart(ranks.histogram)
    for kind in range(cusum.KINDS):
        ranks.cusum.sums[kind] = 0
    ranks.lower_fence, ranks.upper_fence, ranks.shifted = UNBOUNDED, -UNBOUNDED, False
    ranks.shifts += 1


@jit_inline
def has_fences(ranks: Record) -> bool:
    return bool(ranks.independent and ranks.lower_fence <= ranks.upper_fence)


@jit_inline
def test(ranks: Record, value: float, time: float, is_tested: bool) -> float:
    """Count a reading, and return the CUSUMs' excess."""
    histogram = ranks.histogram
    if ranks.shifted:
        restart(ranks)
    baseline.remember(histogram, value)
    if histogram.length <= RECENT:
        if histogram.length == RECENT:
            baseline.place_bins(histogram)
        return 0.0
    low, high = baseline.count(histogram, value)
    autocorrelation.add(ranks.moments, low, high)
    if not is_tested:
        return 0.0
    highest = cusum.add(ranks.cusum, low, high, time)
    if highest < ranks.inflation * (ranks.log_arl - 0.5):  # No offset is below -½.
        return 0.0
    ratio, ranks.kind = cusum.excess(ranks.cusum, ranks.log_arl)
    ranks.shifted = ratio > ranks.inflation
    return PASSED if ranks.shifted else float(ratio / ranks.inflation)


@jit
def review(
    ranks: Record, seen: int, elapsed: int, rate: float, step: float, patience: float
) -> None:
    """Renew the thresholds `elapsed` readings after the last time.

    Readings round to `step`, and `patience` multiplies the memory of shifts.
    """
    histogram, moments = ranks.histogram, ranks.moments
    autocorrelation.decay(moments, elapsed)
    time, highest = autocorrelation.lag1_time(moments), 0.0
    for kind in range(cusum.KINDS):
        highest = max(highest, ranks.cusum.sums[kind])
    if highest < HIGH_SUM * time or not ranks.independent:  # A change looks like autocorrelation.
        ranks.long_time = autocorrelation.long_time(moments)
    time = max(time, ranks.long_time)
    was_independent, correlation = ranks.independent, autocorrelation.correlation(moments)
    ranks.shifts *= math.exp(-elapsed / (patience * SHIFT_MEMORY))
    is_restless = ranks.shifts > MANY_SHIFTS + 3 * rate * patience * SHIFT_MEMORY
    is_dependent = time > INDEPENDENT_TIME or correlation < LOWEST_CORRELATION
    is_tied = moments.squares <= MIN_RANK_VARIANCE * moments.weight
    ranks.independent = not (is_dependent or is_tied or is_restless)
    small_sample = 1 + SMALL_SAMPLE * (time - 0.5) / (histogram.total + 1)
    ranks.inflation = time * small_sample * max(MATURE / (seen + 1), 1.0) ** 2

    log_arl = np.float32(-math.log(rate))
    changed = log_arl != ranks.log_arl or ranks.independent != was_independent
    ranks.log_arl = log_arl
    stale = histogram.untabulated >= min(MAX_STALE_SHARE * histogram.total, MAX_STALE)
    if histogram.total == 0 or not (stale or changed):
        return
    if baseline.is_too_coarse(histogram):
        restart(ranks)
        return
    baseline.tabulate(histogram)
    if ranks.independent and histogram.total >= FENCED_FROM:
        low, high = fences.fit(histogram, OUTLIER_SHARE * rate)
        ranks.lower_fence = max(histogram.origin + histogram.unit * low - step, -UNBOUNDED)
        ranks.upper_fence = min(histogram.origin + histogram.unit * high + step, UNBOUNDED)
