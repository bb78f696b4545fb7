"""One tested series, the readings or their forecast errors: its baseline, fences and CUSUMs."""

import numpy as np

from densio.numerics.jit import jit, jit_inline
from densio.online.monitor import autocorrelation, baseline, cusum, fences
from densio.online.monitor.baseline import RECENT, Record
from densio.online.monitor.cusum import DOWN, KINDS, THRESHOLD_OFFSETS, UP

UNBOUNDED = 1e306
"""Stands for a fence that nothing reaches."""

OUTLIER_SHARE = 0.06
"""Each fence's share of the false events. With those in cusum.py, some are left to spare."""

FENCED_FROM = 192
"""Readings before there are fences."""

MIN_UNTIED = 12
"""Ties say nothing of how far a series moves. With fewer other readings, fences come later."""

TIED_FENCED_FROM = 448
"""Readings before there are fences in that case."""

MAX_STALE_SHARE = 1 / 16
"""Ranks and fences are renewed when this share of the readings is new."""

MAX_STALE = 512
"""They are also renewed when this number of readings is new."""

HIGH_SUM = 6.0
"""In autocorrelation times. On a stationary stream, a sum seldom rises above this."""

SPENT_SHARE = 1 / 4
"""A peak is spent, having raised no alarm, when its sum falls to this share of it."""

SMALL_SAMPLE = 30.0
"""Ranks are themselves unsure while the baseline is shorter than this, in autocorrelation times."""

SERIES = np.dtype(
    [
        ("lower_fence", np.float64),
        ("upper_fence", np.float64),
        ("histogram", baseline.HISTOGRAM),
        ("cusum", cusum.CUSUM),
        ("moments", autocorrelation.MOMENTS),
        ("lag1_time", np.float32),  # the autocorrelation time from neighbouring readings
        ("long_time", np.float32),  # that from moving averages, before any sum rose high
        ("inflation", np.float32),  # thresholds.py explains this and the next three
        ("level_inflation", np.float32),  # replaces `inflation` for UP and DOWN
        ("log_arl", np.float32),
        ("min_threshold", np.float32),
    ],
    align=True,
)


@jit_inline
def restart(series: Record) -> None:
    """Forget the distribution, but not the autocorrelation, which seldom changes with it."""
    baseline.restart(series.histogram)
    cusum.clear(series.cusum)
    series.lower_fence, series.upper_fence = -UNBOUNDED, UNBOUNDED


@jit_inline
def outlier_score(series: Record, value: float) -> float:
    """0 midway between the fences, and 1 on them."""
    half = (series.upper_fence - series.lower_fence) / 2
    distance = abs(value - series.lower_fence - half)
    return float(distance / half if distance else 0.0)


@jit_inline
def learn(series: Record, value: float, time: float, outlying: bool, in_cusum: bool) -> float:
    """Count a reading. If it enters the CUSUMs too, return the highest sum, or else 0."""
    histogram = series.histogram
    baseline.remember(histogram, value)
    if histogram.length <= RECENT:
        if histogram.length == RECENT:
            baseline.place_bins(histogram)
        return 0.0
    low, high = baseline.count(histogram, value, outlying)
    if not in_cusum:
        return 0.0
    autocorrelation.add(series.moments, low, high)
    if outlying:  # Otherwise a few spikes would add up to a shift.
        cusum.skip(series.cusum)
        return 0.0
    return cusum.add(series.cusum, low, high, time)


@jit_inline
def is_worth_testing(series: Record, highest_sum: float) -> bool:
    """Whether a sum may be high, or past its threshold. No threshold offset is below -½."""
    return bool(highest_sum > min(HIGH_SUM, series.log_arl - 0.5) * series.lag1_time)


@jit_inline
def shift_score(series: Record) -> tuple[float, int]:
    """The greatest ratio of any sum to its threshold, and that sum's kind."""
    greatest, chosen = 0.0, 0
    for kind in range(KINDS):
        inflation = series.level_inflation if kind in (UP, DOWN) else series.inflation
        threshold = inflation * (series.log_arl + THRESHOLD_OFFSETS[kind])
        score = series.cusum.sums[kind] / max(threshold, series.min_threshold)
        if score > greatest:
            greatest, chosen = score, kind
    return greatest, chosen


@jit
def highest_sum(series: Record) -> float:
    """In autocorrelation times."""
    highest = 0.0
    for kind in range(KINDS):
        highest = max(highest, series.cusum.sums[kind])
    return float(highest / series.lag1_time)


@jit
def has_high_sum(series: Record) -> bool:
    """Whether a sum that has been tested is above HIGH_SUM."""
    sums, peaks, high = series.cusum.sums, series.cusum.peaks, False
    for kind in range(KINDS):
        high |= peaks[kind] != 0 and sums[kind] > HIGH_SUM * series.lag1_time
    return high


@jit
def take_spent_peaks(series: Record) -> tuple[float, float]:
    """Clear the spent peaks. Return their total excess over HIGH_SUM, and the tallest."""
    sums, peaks, excess, tallest = series.cusum.sums, series.cusum.peaks, 0.0, 0.0
    for kind in range(KINDS):
        if sums[kind] < SPENT_SHARE * peaks[kind]:
            correction = small_sample_correction(series, series.lag1_time)
            height = peaks[kind] / series.lag1_time / (1 + correction / 2)
            excess, tallest = excess + max(height - HIGH_SUM, 0.0), max(tallest, height)
            peaks[kind] = 0
    return excess, tallest


@jit_inline
def autocorrelation_time(series: Record) -> float:
    return float(max(series.lag1_time, series.long_time))


@jit_inline
def small_sample_correction(series: Record, autocorrelation_time: float) -> float:
    """The share by which the sampling error of the baseline itself overstates a sum."""
    return float(SMALL_SAMPLE * (autocorrelation_time - 0.5) / (series.histogram.total + 1))


@jit
def renew_autocorrelation(series: Record, elapsed: int) -> None:
    """Measure the autocorrelation times anew, `elapsed` readings after the last time."""
    moments = series.moments
    autocorrelation.decay(moments, elapsed)
    series.lag1_time = autocorrelation.lag1_time(moments)
    if not has_high_sum(series):  # A change looks like autocorrelation, and would hide itself.
        level_time = autocorrelation.level_time(moments)
        series.long_time = max(level_time, autocorrelation.size_time(moments))


@jit
def renew_baseline(series: Record, rate: float, step: float, forced: bool) -> None:
    """Bring the ranks and fences up to date if they are stale. `rate` is false events per reading.

    Readings are rounded to `step`, so any quantile may be one step too near.
    """
    histogram = series.histogram
    stale = histogram.untabulated >= min(MAX_STALE_SHARE * histogram.total, MAX_STALE)
    if histogram.total == 0 or not (stale or forced):
        return
    if baseline.is_too_coarse(histogram):
        restart(series)
        return
    baseline.tabulate(histogram)
    tied = histogram.total - baseline.highest_count(histogram) < MIN_UNTIED
    if histogram.total >= (TIED_FENCED_FROM if tied else FENCED_FROM):
        low, high = fences.fit(histogram, OUTLIER_SHARE * rate)
        series.lower_fence = max(histogram.origin + histogram.unit * low - step, -UNBOUNDED)
        series.upper_fence = min(histogram.origin + histogram.unit * high + step, UNBOUNDED)
