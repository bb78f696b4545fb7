"""The distribution of a sample of any size, in little more than the time that sorting it takes.

The density is a histogram with bins of its own choice. A bin is split where its readings stray
most from uniform, for as long as that is more than chance, by the Kolmogorov-Smirnov distance. The
steps between bins then become ramps. So the cdf is everywhere within noise of the sample's.

It compiles nothing that `Adaptive` does not, and its long steps are numpy's, which release the GIL.
"""

import math
import sys
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from densio.arrays import Floats, Ints, as_floats
from densio.distributions import Distribution, Support
from densio.numerics import support
from densio.online.adaptive import codes, floor, holds, sample, sensor
from densio.online.adaptive.polygon import Polygon
from densio.online.clock import Times, times_of

CENTRAL_POINTS = 1024
"""The distinct values around the median that decide if a sample is discrete. Only they can be."""

CANDIDATES = 1024
"""A bin may end at this many ranks, which crowd towards the tails, and as many widest gaps."""

RANKS = np.sin(np.linspace(0, np.pi / 2, CANDIDATES)) ** 2

FALSE_SPLITS = 3.0
"""About how many bins chance alone splits in a round. So a small sample is split readily."""

EMPTY_GAP = 1.5
"""A gap of over this many usual ones may be left empty. A lesser one is put down to rounding."""

MAX_UNIT = 8.0
"""In this unit no width overflows. A larger one would make small widths vanish."""

MIN_WIDTH = 1e-290
"""Of a bin, so that its height is finite."""


class Empirical(Distribution):
    """A sample's point masses, at their frequencies, and a density for the rest.

    Atoms follow the rule of fits and streams, and so does `discrete`. The mean and the deviation
    are the sample's own. NaN is left out. `fit` errs less and has tails, but must be compiled.

    It treats a sensor's readings as `Adaptive` does, and takes the same declarations: error codes
    are left out, and with `times`, readings that hold are weighed by how long they stood.

    Attributes:
        codes: The error codes that it found.
        count: The readings that it describes.

    >>> Empirical([0, 1, 1, 1, np.nan] * 20).atoms
    {0.0: 0.25, 1.0: 0.75}
    """

    def __init__(
        self,
        values: ArrayLike,
        discrete: bool | None = None,
        *,
        times: Times | None = None,
        bounds: sensor.Bounds | None = None,
        missing: Iterable[float] | None = None,
        wraps: float | None = None,
        hold: bool | None = None,
    ) -> None:
        support, absent, hold = sensor.declare(bounds, missing, wraps, hold)
        seconds = times_of(values, times, None)
        numbers, gaps, self.span = _in_time_order(as_floats(values).ravel(), seconds)
        numbers, gaps = _without(numbers, gaps, absent[:-1])
        points, masses = tally(numbers)
        if not len(points) or np.isinf(points[[0, -1]]).any():
            raise ValueError("The sample needs at least one number, and none may be infinite.")
        self.codes = _find_codes(numbers, gaps, points, masses, support.wraps)
        if self.codes or support != Support():
            numbers, gaps = _without(numbers, gaps, self.codes)
            numbers = support.confine(numbers)
            points, masses = tally(numbers)
        self.count, counts, squares = len(numbers), masses, masses
        if hold is not False and not holds.are_regular(gaps):
            order = numbers.argsort()
            if (held := holds.durations(numbers, gaps, 0, hold, order)) is not None:
                weighed = sample.tally(numbers, order, held)
                points, masses, counts, squares = (part[weighed[1] > 0] for part in weighed)
                sample.count_stays(masses, counts)
        shares = _continuous_shares(points, counts, discrete)
        found = _distribution(points, masses, squares, shares)
        if support.may_have_floor and floor.has_floor(numbers, gaps):
            support = support._replace(low=0.0)
        found = support.restrict(found, censor=False)
        super().__init__(found.density, found.atoms)
        self._known_moments = _moments(points, masses)


def weighed_tally(values: Floats, times: Floats, hold: bool | None) -> tuple[Floats, Floats]:
    """`tally`, but in shares of the time if readings hold. It suits the numbers of labels."""
    numbers, gaps = _without(*_in_time_order(values, times)[:2], [])
    held = holds.durations(numbers, gaps, 0, hold)
    return tally(numbers) if held is None else sample.tally(numbers, numbers.argsort(), held)[:2]


def _in_time_order(
    values: Floats, times: Floats | None
) -> tuple[Floats, Floats, tuple[float, float] | None]:
    """The values, the time after each, and their span. Without times, all gaps are 1."""
    if times is None or not len(times) or np.isnan(times).any():
        return values, np.ones(len(values)), None
    if (times[1:] < times[:-1]).any():
        order = times.argsort(kind="stable")
        values, times = values[order], times[order]
    return values, np.diff(times, append=times[-1]), (times.item(0), times.item(-1))


def _without(values: Floats, gaps: Floats, missing: ArrayLike) -> tuple[Floats, Floats]:
    """Drop NaN and these values. The time after them is missing."""
    is_missing = np.isnan(values) | np.isin(values, missing)
    return (values[~is_missing], gaps[~is_missing]) if is_missing.any() else (values, gaps)


def _find_codes(
    values: Floats, gaps: Floats, points: Floats, counts: Floats, wraps: float
) -> list[float]:
    """Try the outermost values that recur and stand apart, the farthest first."""
    outer = np.unique(np.r_[: sensor.MAX_CODES, -sensor.MAX_CODES : 0] % len(points))
    if wraps:
        beyond = [angle for angle in points[outer].tolist() if codes.is_no_angle(angle, wraps)]
        return beyond if len(beyond) < len(points) else []
    halves, found = points / 2, []
    distances = np.abs(halves[outer] - halves[counts.cumsum().searchsorted(len(values) / 2)])
    for k, distance in sorted(zip(outer, distances, strict=True), key=lambda pair: -pair[1]):
        is_apart = np.diff(halves[max(k - 1, 0) : k + 2]).max(initial=0) > distance / 2
        if counts[k] > 1 and is_apart and codes.is_code(points.item(k), values, gaps, 0):
            found.append(points.item(k))
            values, gaps = _without(values, gaps, found[-1])
    return sorted(found)


def _distribution(points: Floats, masses: Floats, squares: Floats, shares: Floats) -> Distribution:
    """Of points as `sample.tally` gives them, and the share of each that is no atom."""
    is_atom, is_spread = shares < 1, shares > 0
    atomic = masses[is_atom] * (1 - shares[is_atom]) / masses.sum()
    atoms = sample.as_atoms(points[is_atom], atomic)
    if atoms:
        # What is left of an atom is like the other points, however long its readings stood.
        points, masses = points[is_spread], (masses * shares)[is_spread]
        squares, plain = squares[~is_atom], masses[~is_atom[is_spread]]
    else:
        plain = masses
    if not len(points):
        return Distribution(None, atoms)
    worth = plain.sum() / squares.sum() if len(plain) else 1.0  # In independent draws.
    return Distribution(_density(points, masses * worth), atoms)


def tally(values: Floats) -> tuple[Floats, Floats]:
    """The distinct values but NaN, rising, and how often each came."""
    ordered = np.sort(values)
    ordered = ordered[: ordered.searchsorted(np.nan)]
    is_edge = np.ones(len(ordered) + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_edge[1:-1])
    edges = np.flatnonzero(is_edge)
    return ordered[is_edge[:-1]], np.subtract(edges[1:], edges[:-1], dtype=float)


def _magnitude(points: Floats) -> float:
    """A power of two, which divides exactly, within a factor of two of the largest point."""
    return math.ldexp(0.5, math.frexp(max(-points[0], points[-1]))[1])


def _moments(points: Floats, counts: Floats) -> tuple[float, float]:
    """By `einsum`, since `dot` would set all cores spinning."""
    unit, size = _magnitude(points), counts.sum()
    scaled = points / unit
    mean = np.clip(np.einsum("i,i", counts, scaled) / size, scaled[0], scaled[-1])
    scaled -= mean
    variance = np.einsum("i,i,i", counts, scaled, scaled) / size
    return unit * float(mean), unit * math.sqrt(variance)


def _continuous_shares(points: Floats, counts: Floats, discrete: bool | None) -> Floats:
    """The share of each point's count that is no atom."""
    if discrete is False and len(points) > 1:
        return np.ones(len(points))
    shares, below = support.shares_without_atoms(counts), counts.cumsum()
    median = int(below.searchsorted(below[-1] / 2))
    start = max(min(median - CENTRAL_POINTS // 2, len(points) - CENTRAL_POINTS), 0)
    central = slice(start, start + CENTRAL_POINTS)
    if discrete or support.classify(points[central], counts[central], counts[central])[2]:
        shares[central] = 0
    return shares if np.count_nonzero(shares > 0) > 1 else np.zeros(len(shares))


def _density(points: Floats, counts: Floats) -> Polygon:
    unit = min(_magnitude(points), MAX_UNIT)
    edges, below = _candidates(points / unit, counts)
    chosen = _split(edges, below)
    return Polygon(0.0, unit, *_with_ramps(edges[chosen], np.diff(below[chosen])))


def _candidates(points: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Rising places between the points at which a bin may end, and the count below each."""
    gaps, below = np.diff(points), counts.cumsum()
    at = below[:-2].searchsorted(below[-1] * RANKS)
    usual = np.sort(gaps[at])[CANDIDATES // 2]
    at = np.union1d(at, gaps.argpartition(max(len(gaps) - CANDIDATES, 0))[-CANDIDATES:])
    is_empty = gaps[at] > EMPTY_GAP * usual
    lows = points[at] + np.where(is_empty, usual, gaps[at]) / 2
    highs = np.where(is_empty, points[at + 1] - usual / 2, lows)
    first, last = points[0] - min(gaps[0], usual) / 2, points[-1] + min(gaps[-1], usual) / 2
    edges = np.concatenate(([first], np.column_stack((lows, highs)).ravel(), [last]))
    edges = edges.clip(-sys.float_info.max / MAX_UNIT, sys.float_info.max / MAX_UNIT)
    below = np.concatenate(([0], below[at].repeat(2), below[-1:]))
    # Edges that floats cannot tell apart become one, and the outermost hold all readings.
    least = MIN_WIDTH + 8 * np.abs(np.spacing(edges))
    is_apart = np.diff(edges, prepend=-np.inf) > least
    if np.count_nonzero(is_apart) < 2:
        return np.sort([edges[0], edges[0] - math.copysign(least[0], edges[0])]), below[[0, -1]]
    return edges[is_apart], np.append(below[is_apart][:-1], below[-1])


def _split(edges: Floats, below: Floats) -> Ints:
    """The edges that are needed. Each round splits all bins that are not uniform."""
    is_chosen = np.zeros(len(edges), bool)
    is_chosen[[0, -1]] = True
    while True:
        chosen = np.flatnonzero(is_chosen)
        strays = np.abs(below - np.interp(edges, edges[chosen], below[chosen]))[:-1]
        worst = np.maximum.reduceat(strays, chosen[:-1])
        worst[worst <= _noise(np.diff(below[chosen]))] = np.inf
        if not (is_worst := strays == worst.repeat(np.diff(chosen))).any():
            return chosen
        is_chosen[:-1] |= is_worst


def _noise(counts: Floats) -> Floats:
    """How far each bin's count may stray: P(stray > s) ≤ 2 exp(−2 s² / count), and one reading."""
    return 1 + np.sqrt(counts * math.log(2 * (len(counts) + 1) / FALSE_SPLITS) / 2)


def _with_ramps(edges: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """A polygon's knots and heights. A ramp moves the cdf by noise at most, so cliffs stay."""
    widths = np.diff(edges)
    heights = counts / widths
    with np.errstate(divide="ignore", over="ignore"):
        most = 4 * _noise(np.minimum(counts[1:], counts[:-1])) / np.abs(np.diff(heights))
    reach = np.minimum(np.minimum(widths[1:], widths[:-1]) / 2, most)
    reach = np.concatenate(([0], np.maximum(reach, np.abs(np.spacing(edges[1:-1]))), [0]))
    knots = np.column_stack((edges[:-1] + reach[:-1], edges[1:] - reach[1:])).ravel()
    knots, first = np.unique(knots, return_index=True)
    return knots, heights.repeat(2)[first]
