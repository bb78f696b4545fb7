"""One watched series, the readings or their forecast errors: its baseline, fences and evidence."""

import numpy as np

from densio.numerics.jit import jit, jit_leaf
from densio.online.monitor import dependence, evidence, fences, ranks
from densio.online.monitor.evidence import DOWN, HANDICAPS, KINDS, UP
from densio.online.monitor.ranks import RECENT, Record

UNBOUNDED = 1e306
"""Stands for a limit that nothing reaches."""

OUTLIER_SHARE = 0.06
"""Of the false events, for each fence. With those in evidence.py, some are left to spare."""

FENCED_FROM = 192
"""Readings before there are fences."""

FEW, TIED_FENCED_FROM = 12, 448
"""Ties say nothing of how far a series moves. With only a FEW other readings, fences come later."""

STALEST, LONGEST_WAIT = 1 / 16, 512
"""Ranks and fences are renewed when this share of the readings, or this many, are new."""

HIGH = 6.0
"""In units of τ. A sum above this is high: on a steady stream, one seldom is."""

SPENT = 1 / 4
"""A peak has come to nothing when its sum falls to this share of it."""

CAUTION = 30.0
"""Ranks are themselves unsure while the baseline holds fewer than so many times τ readings."""

SERIES = np.dtype(
    [
        ("low", np.float64),  # the fences
        ("high", np.float64),
        ("histogram", ranks.HISTOGRAM),
        ("evidence", evidence.EVIDENCE),
        ("dependence", dependence.DEPENDENCE),
        ("short_tau", np.float32),  # from neighbouring readings; the unit of sums and peaks
        ("long_tau", np.float32),  # from running means, as it was before any sum rose high
        ("inflation", np.float32),  # review.py explains this and the next three
        ("level_inflation", np.float32),  # in its place for UP and DOWN
        ("rarity", np.float32),
        ("least", np.float32),
    ],
    align=True,
)


@jit_leaf
def restart(series: Record) -> None:
    """Forget the law, but not the dependence, which seldom changes with it."""
    ranks.restart(series.histogram)
    evidence.clear(series.evidence)
    series.low, series.high = -UNBOUNDED, UNBOUNDED


@jit_leaf
def remoteness(series: Record, value: float) -> float:
    """0 midway between the fences, and 1 on them."""
    half = (series.high - series.low) / 2
    distance = abs(value - series.low - half)
    return float(distance / half if distance else 0.0)


@jit_leaf
def learn(series: Record, value: float, time: float, outlying: bool, weighed: bool) -> float:
    """Count a reading. If it is `weighed` as evidence too, return the highest sum, or else 0."""
    histogram = series.histogram
    ranks.keep(histogram, value)
    if histogram.length <= RECENT:
        if histogram.length == RECENT:
            ranks.place(histogram)
        return 0.0
    low, high = ranks.count(histogram, value, outlying)
    if not weighed:
        return 0.0
    dependence.add(series.dependence, low, high)
    if outlying:  # As evidence, a few spikes would add up to a shift.
        evidence.skip(series.evidence)
        return 0.0
    return evidence.add(series.evidence, low, high, time)


@jit_leaf
def is_worth_weighing(series: Record, highest_sum: float) -> bool:
    """Whether a sum may be high, or a shift. No handicap is below -½."""
    return bool(highest_sum > min(HIGH, series.rarity - 0.5) * series.short_tau)


@jit_leaf
def strongest(series: Record) -> tuple[float, int]:
    """The greatest share of its limit that any sum has reached, and that sum's kind."""
    greatest, chosen = 0.0, 0
    for kind in range(KINDS):
        inflation = series.level_inflation if kind in (UP, DOWN) else series.inflation
        limit = max(inflation * (series.rarity + HANDICAPS[kind]), series.least)
        share = series.evidence.sums[kind] / limit
        if share > greatest:
            greatest, chosen = share, kind
    return greatest, chosen


@jit
def highest(series: Record) -> float:
    """The highest sum, in units of τ."""
    most = 0.0
    for kind in range(KINDS):
        most = max(most, series.evidence.sums[kind])
    return float(most / series.short_tau)


@jit
def is_high(series: Record) -> bool:
    """Whether a sum that has been weighed is high."""
    sums, peaks, high = series.evidence.sums, series.evidence.peaks, False
    for kind in range(KINDS):
        high |= peaks[kind] != 0 and sums[kind] > HIGH * series.short_tau
    return high


@jit
def take_spent_peaks(series: Record) -> tuple[float, float]:
    """Clear the peaks that came to nothing. Return their excess over HIGH, and the tallest."""
    sums, peaks, excess, tallest = series.evidence.sums, series.evidence.peaks, 0.0, 0.0
    for kind in range(KINDS):
        if sums[kind] < SPENT * peaks[kind]:
            height = peaks[kind] / series.short_tau / (1 + doubt(series, series.short_tau) / 2)
            excess, tallest = excess + max(height - HIGH, 0.0), max(tallest, height)
            peaks[kind] = 0
    return excess, tallest


@jit_leaf
def tau(series: Record) -> float:
    return float(max(series.short_tau, series.long_tau))


@jit_leaf
def doubt(series: Record, tau: float) -> float:
    """By about what share the error of the baseline itself overstates the evidence."""
    return float(CAUTION * (tau - 0.5) / (series.histogram.total + 1))


@jit
def renew_taus(series: Record, readings: int) -> None:
    """Measure the dependence anew, after so many more readings."""
    sums = series.dependence
    dependence.fade(sums, readings)
    series.short_tau = dependence.short_tau(sums)
    if not is_high(series):  # A change looks like dependence, and would raise its own limit.
        series.long_tau = max(dependence.level_tau(sums), dependence.size_tau(sums))


@jit
def renew_baseline(series: Record, rate: float, step: float, forced: bool) -> None:
    """Bring the ranks and fences up to date if they are stale. `rate` is false events a reading.

    Readings are rounded to `step`, which may hide that much of any quantile.
    """
    histogram = series.histogram
    stale = histogram.fresh >= min(STALEST * histogram.total, LONGEST_WAIT)
    if histogram.total == 0 or not (stale or forced):
        return
    if ranks.is_too_coarse(histogram):
        restart(series)
        return
    ranks.tabulate(histogram)
    tied = histogram.total - ranks.fullest(histogram) < FEW
    if histogram.total >= (TIED_FENCED_FROM if tied else FENCED_FROM):
        low, high = fences.fit(histogram, OUTLIER_SHARE * rate)
        series.low = max(histogram.origin + histogram.unit * low - step, -UNBOUNDED)
        series.high = min(histogram.origin + histogram.unit * high + step, UNBOUNDED)
