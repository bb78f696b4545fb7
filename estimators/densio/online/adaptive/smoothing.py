"""A smooth density for a weighted sample, quick enough to make at every request.

The sample is reduced to cells, and each cell gets a biweight kernel. As in Abramson's rule, a
kernel's width goes with the square root of the sample's spacing there. One common factor is
chosen by leave-one-out likelihood. Kernels are reflected at the sample's ends, so a sharp edge
stays sharp and a positive quantity stays positive, but for a faint tail.
"""

import math

import numpy as np

from densio.arrays import Floats
from densio.compiled import inlined, kernel, leaf, vectorised
from densio.online.adaptive.numeric import ROUNDING, SMALLEST
from densio.online.adaptive.polygon import Polygon

CELLS = 40
"""About so many, lighter towards the tails."""

GAP = 10.0
"""A cell also ends at a gap this many times its mean spacing."""

PILOT_MASS = 0.25
"""The spacing at a cell is the distance within which this much of the sample lies."""

FACTORS = np.array([4.0, 2.8, 2.0, 1.4, 1.0, 0.7, 0.5, 0.35, 0.25, 0.18, 0.12])
TOLERANCE = 1.5
"""A narrower kernel is taken only if it gains this much log-likelihood."""

HOPELESS = 3.0
"""The search over FACTORS ends at a log-likelihood this far below the best."""

LEAST_HEIGHT = 0.025
"""In readings per spacing. This floor keeps one lone reading from widening every kernel."""

KNOTS_PER_WIDTH = 8
TAIL, BEYOND = 5, 0.2
"""So many knots past each end hold about a third of BEYOND readings' worth of mass."""

FARTHEST = 1e100
"""In units of the sample's spread. Farther values are moved in, so that squares are finite."""


def density(values: Floats, masses: Floats, size: float, step: float) -> Polygon:
    """`values` rise strictly, `masses` add up to 1, and they are worth `size` independent draws.

    No kernel is so narrow that rounding to `step` would show.
    """
    return Polygon(*_smooth(values, masses, size, step))


@kernel
def _smooth(
    values: Floats, masses: Floats, size: float, step: float
) -> tuple[float, float, Floats, Floats]:
    origin = values[len(values) // 2]
    spread = values[(3 * len(values)) // 4] - values[len(values) // 4]
    step = max(step, 2 * ROUNDING * abs(origin))
    unit = max(spread, step, SMALLEST)
    points = np.empty(len(values))
    for k in range(len(values)):
        points[k] = min(max((values[k] - origin) / unit, -FARTHEST), FARTHEST)
    centres, weights, least = _cells(points, masses, step / unit)
    spacings = _spacings(centres, weights, least, max(PILOT_MASS, 1.5 / size))
    # The ends lie as far beyond the extremes as those lie beyond their neighbours.
    inner, margin = min(2, len(points) - 1), step / unit / 2
    low = points[0] - max((points[inner] - points[0]) / 2, margin)
    high = points[-1] + max((points[-1] - points[-1 - inner]) / 2, margin)
    widths = _widths(centres, weights, spacings, least, size, low, high)
    knots = _knots(centres, widths, low, high)
    heights = _heights(knots, centres, weights, widths, low, high)
    _add_tails(knots, heights, widths, size)
    return origin, unit, knots, heights


@leaf
def _add_tails(knots: Floats, heights: Floats, widths: Floats, size: float) -> None:
    """A sample's ends are not its law's: a reading just past them must not be impossible."""
    for k in range(TAIL):
        reach = 4.0 ** (1 - k)  # In kernel widths.
        height = BEYOND / size / (1 + reach) ** 5
        knots[k], heights[k] = knots[k] - reach * widths[0], height / widths[0]
        knots[-1 - k], heights[-1 - k] = knots[-1 - k] + reach * widths[-1], height / widths[-1]


@kernel
def _cells(points: Floats, masses: Floats, step: float) -> tuple[Floats, Floats, Floats]:
    """Each cell's mean, its mass, and the narrowest kernel that would hide its extent."""
    centres, weights, least = np.empty(len(points)), np.empty(len(points)), np.empty(len(points))
    size, first, start, below, mass, moment = 0, 0, points[0], 0.0, 0.0, 0.0
    for k in range(len(points)):
        extent, within = points[k] - start, k - first
        mass, moment = mass + masses[k], moment + masses[k] * extent
        middle = below + mass / 2
        full = (CELLS / math.pi * mass) ** 2 >= middle * (1 - middle)
        following = points[k + 1] if k + 1 < len(points) else np.inf
        span, gaps = (extent, within) if within > 2 else (points[k] - points[max(k - 3, 0)], 1)
        if full or (following - points[k]) * gaps > GAP * span:
            centres[size], weights[size] = start + moment / mass, mass
            resolution = max(8 * KNOTS_PER_WIDTH * ROUNDING * abs(centres[size]), 1 / FARTHEST)
            least[size] = max(1.5 * extent, 2 * step, resolution)
            size, first, start = size + 1, k + 1, following
            below, mass, moment = below + mass, 0.0, 0.0
    return centres[:size], weights[:size], least[:size]


@kernel
def _spacings(centres: Floats, weights: Floats, least: Floats, mass: float) -> Floats:
    """The geometric mean of each cell's own spacing and the typical one."""
    spacings, typical, last = np.empty(len(centres)), 0.0, len(centres) - 1
    for i in range(len(centres)):
        left, right, held, reach = i, i, weights[i], least[i] / 3
        while (held < mass or left == right) and right - left < last:
            down = centres[i] - centres[left - 1] if left > 0 else np.inf
            up = centres[right + 1] - centres[i] if right < last else np.inf
            left, right = left - (down < up), right + (down >= up)
            held += weights[left if down < up else right]
            reach = max(reach, min(down, up))
        spacings[i] = reach * mass / held if held > mass else reach
        typical += weights[i] * math.log(spacings[i])
    for i in range(len(centres)):
        spacings[i] = math.sqrt(spacings[i] * math.exp(typical))
    return spacings


@inlined
def biweight(distance: float) -> float:
    return 15 / 16 * max(1 - distance * distance, 0.0) ** 2


@vectorised
def _heights(
    at: Floats, centres: Floats, weights: Floats, widths: Floats, low: float, high: float
) -> Floats:
    heights = np.empty(len(at))
    for k in range(len(at)):
        heights[k] = 0.0
    for i in range(len(centres)):
        per_width, height = 1 / widths[i], weights[i] / widths[i]
        for centre in centres[i], 2 * low - centres[i], 2 * high - centres[i]:
            if low - widths[i] < centre < high + widths[i]:
                for k in range(len(at)):
                    heights[k] += height * biweight((at[k] - centre) * per_width)
    return heights


@kernel
def _widths(
    centres: Floats,
    weights: Floats,
    spacings: Floats,
    least: Floats,
    size: float,
    low: float,
    high: float,
) -> Floats:
    """The kernels' half-widths, by the factor that best predicts each reading from the others."""
    widths, best, most = np.empty(len(centres)), FACTORS[0], -np.inf
    for factor in FACTORS:
        for i in range(len(centres)):
            widths[i] = max(factor * spacings[i], least[i])
        heights, score = _heights(centres, centres, weights, widths, low, high), 0.0
        for i in range(len(centres)):
            own = min(1 / size, weights[i]) * biweight(0.0) / widths[i]
            others = max(heights[i] - own, LEAST_HEIGHT / size / spacings[i])
            score += size * weights[i] * math.log(others)
        if score > most + TOLERANCE:
            best, most = factor, score
        elif score < most - HOPELESS:
            break
    for i in range(len(centres)):
        widths[i] = max(best * spacings[i], least[i])
    return widths


@leaf
def _narrowest(centres: Floats, widths: Floats, at: float, high: float) -> tuple[float, float]:
    """The narrowest kernel's width at a point, infinite in a gap, and how far it stays so."""
    width, until = np.inf, high
    for i in range(len(centres)):
        if centres[i] - widths[i] <= at < centres[i] + widths[i] and widths[i] < width:
            width, until = widths[i], min(centres[i] + widths[i], high)
    for i in range(len(centres)):
        if at < centres[i] - widths[i] < until and widths[i] < width:
            until = centres[i] - widths[i]
    return width, until


@kernel
def _knots(centres: Floats, widths: Floats, low: float, high: float) -> Floats:
    """Steps across the kernels, each a fraction of the narrowest one there. Gaps take one step.

    Room is left at both ends for the tails.
    """
    room = TAIL + 2 * (KNOTS_PER_WIDTH + 2) * len(centres)
    knots, size, at = np.empty(room + 1 + TAIL), TAIL, low
    while at < high and size < room:
        width, until = _narrowest(centres, widths, at, high)
        while at < until and size < room:
            knots[size], size, at = at, size + 1, min(at + width / KNOTS_PER_WIDTH, until)
    for k in range(TAIL + 1):
        knots[k], knots[size + k] = low, high
    return knots[: size + 1 + TAIL]
