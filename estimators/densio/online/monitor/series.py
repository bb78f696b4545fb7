"""One watched series, the readings or their forecast errors: its ranks, fences and evidence."""

import numpy as np

from densio.compiled import kernel, leaf
from densio.online.monitor import dependence, evidence, fences, ranks
from densio.online.monitor.evidence import DOWN, HANDICAPS, KINDS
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

CAUTION = 30.0
"""Ranks are themselves unsure while the histogram holds fewer than so many times τ readings."""

SERIES = np.dtype(
    [
        ("low", np.float64),  # the fences
        ("high", np.float64),
        ("histogram", ranks.HISTOGRAM),
        ("evidence", evidence.EVIDENCE),
        ("dependence", dependence.DEPENDENCE),
        ("span", np.float32),  # τ, from neighbouring readings
        ("swing", np.float32),  # τ, from running means, as it was before any sum rose high
        # A sum is a shift at discount · (handicap + rarity), and at `least` if that is more.
        ("discount", np.float32),
        ("level_discount", np.float32),  # for UP and DOWN
        ("rarity", np.float32),
        ("least", np.float32),
    ],
    align=True,
)


@leaf
def restart(series: Record) -> None:
    """Forget the law, but not the dependence, which seldom changes with it."""
    ranks.restart(series.histogram)
    evidence.clear(series.evidence)
    series.low, series.high = -UNBOUNDED, UNBOUNDED


@leaf
def learn(series: Record, value: float, time: float, usual: bool, weighed: bool) -> float:
    """Count a reading. If it is `weighed` as evidence too, return the highest sum, or else 0."""
    histogram = series.histogram
    ranks.keep(histogram, value)
    if histogram.length <= RECENT:
        if histogram.length == RECENT:
            ranks.place(histogram)
        return 0.0
    b = np.uint64(ranks.count(histogram, value, usual))
    if not weighed:
        return 0.0
    low, high = histogram.marks[b], histogram.marks[b + np.uint64(1)]
    dependence.add(series.dependence, low, high)
    if not usual:  # Or a few spikes would be a shift.
        evidence.skip(series.evidence)
        return 0.0
    return evidence.add(series.evidence, low, high, time)


@leaf
def remoteness(series: Record, value: float) -> float:
    """0 midway between the fences, and 1 on them."""
    half = (series.high - series.low) / 2
    distance = abs(value - series.low - half)
    return float(distance / half if distance else 0.0)


@leaf
def is_noteworthy(series: Record, highest: float) -> bool:
    """Whether the highest sum may be high, or a shift."""
    return bool(highest > min(HIGH, series.rarity - 0.5) * series.span)


@kernel
def strongest(series: Record) -> tuple[float, int]:
    """Note the peaks. Return the greatest share of a shift that a sum has, and its kind."""
    sums, peaks, best, chosen = series.evidence.sums, series.evidence.peaks, 0.0, 0
    for kind in range(KINDS):
        peaks[kind] = max(peaks[kind], sums[kind])
        discount = series.level_discount if kind <= DOWN else series.discount
        share = sums[kind] / max(discount * (HANDICAPS[kind] + series.rarity), series.least)
        if share > best:
            best, chosen = share, kind
    return best, chosen


@kernel
def spent_peaks(series: Record) -> tuple[float, float, bool]:
    """Of the peaks that came to nothing: their total excess over HIGH, and the tallest, in τ.

    Also whether any sum is still high.
    """
    found, excess, tallest, high = series.evidence, 0.0, 0.0, False
    for kind in range(KINDS):
        if found.peaks[kind] == 0:
            continue
        height = found.peaks[kind] / series.span / (1 + _doubt(series, series.span) / 2)
        high |= found.sums[kind] > HIGH * series.span
        if found.sums[kind] < found.peaks[kind] / 4:
            excess, tallest = excess + max(height - HIGH, 0.0), max(tallest, height)
            found.peaks[kind] = 0
    return excess, tallest, high


@kernel
def tallest(series: Record) -> float:
    """The highest sum, in τ."""
    highest = 0.0
    for kind in range(KINDS):
        highest = max(highest, series.evidence.sums[kind])
    return float(highest / series.span)


@kernel
def renew(series: Record, rate: float, step: float, forced: bool) -> None:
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


@leaf
def _doubt(series: Record, span: float) -> float:
    return float(CAUTION * (span - 0.5) / (series.histogram.total + 1))


@leaf
def set_limits(
    series: Record, rarity: float, youth: float, bias: float, span: float, stay: float, least: float
) -> None:
    """Set how high a sum must be for a shift, given that at least `span` readings are worth one.

    `stay` is the τ of repeats. A young series has seen few of their spells.
    """
    span = max(span, series.span, series.swing)
    series.discount = span * youth * (1 + _doubt(series, max(span, stay)))
    series.level_discount = bias * series.discount
    series.rarity, series.least = rarity, least * series.span
