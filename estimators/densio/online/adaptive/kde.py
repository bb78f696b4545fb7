"""An adaptive kernel density estimate of a weighted sample, quick enough for every request.

The sample is reduced to cells, and each cell gets a biweight kernel. As in Abramson's rule, a
kernel's width goes with the square root of the sample's spacing there. One common factor is
chosen by leave-one-out likelihood. Kernels are reflected at the sample's ends, so a sharp edge
stays sharp and a positive quantity stays positive, but for a faint tail:

    f(x) = Σᵢ weightᵢ / widthᵢ · biweight((x - centreᵢ) / widthᵢ)
    density(x) = f(x) + f(2 · low - x) + f(2 · high - x)
"""

import math
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_inline, jit_simd
from densio.numerics.lattice import ROUNDING
from densio.online.adaptive.numeric import SMALLEST, clip
from densio.online.adaptive.polygon import Polygon

CELLS = 40
"""Roughly the number of cells that a sample makes. Those towards the tails are lighter."""

MIN_GAP = 10.0
"""A cell also ends at a gap this many times its mean spacing."""

PILOT_MASS = 0.25
"""The spacing at a cell is the distance within which this much of the sample lies."""

FACTORS = np.array([4.0, 2.8, 2.0, 1.4, 1.0, 0.7, 0.5, 0.35, 0.25, 0.18, 0.12])
"""The common factors that are tried, widest first."""

MIN_GAIN = 1.5
"""A narrower kernel is taken only if it gains this much log-likelihood."""

MAX_LOSS = 3.0
"""The search over FACTORS ends at a log-likelihood this far below the best."""

SPACING = 4
"""The sample's detail is measured on spacings across this many values."""

MIN_DETAIL = 2.0
"""Detail counts if it gains this much log-likelihood, times the root of the sample's size."""

REFINEMENT = 4.0
"""A sample with detail that the kernels miss gets this many times more cells."""

MIN_HEIGHT = 0.025
"""A floor on the density, in readings per spacing, lest one lone reading widen every kernel."""

KNOTS_PER_WIDTH = 8
"""Knots of the density's polygon to a kernel's half-width."""

TAIL_KNOTS = 5
"""Knots past each end of the sample."""

TAIL_WEIGHT = 0.2
"""Each tail holds about a third of this many readings' worth of mass."""

MAX_DISTANCE = 1e100
"""Values farther out, in the sample's spread, are moved in so that their squares are finite."""


class Cells(NamedTuple):
    """The reduced sample."""

    centres: Floats
    weights: Floats
    min_widths: Floats
    """The narrowest kernel that hides the cell's extent, and the rounding of its readings."""
    low: float
    """The lower end, at which kernels are reflected."""
    high: float


def density(values: Floats, masses: Floats, size: float, step: float) -> Polygon:
    """`values` rise strictly, `masses` add up to 1, and they are worth `size` independent draws.

    No kernel is so narrow that rounding to `step` would show.
    """
    return Polygon(*_smooth(values, masses, size, step))


@jit
def _smooth(
    values: Floats, masses: Floats, size: float, step: float
) -> tuple[float, float, Floats, Floats]:
    """The arguments of the density's `Polygon`."""
    origin = values[len(values) // 2]
    spread = values[(3 * len(values)) // 4] - values[len(values) // 4]
    step = max(step, 2 * ROUNDING * abs(origin))
    unit = max(spread, step, SMALLEST)
    points = np.empty(len(values))
    for k in range(len(values)):
        points[k] = clip((values[k] - origin) / unit, MAX_DISTANCE)
    cells, widths, score = _fit(points, masses, size, step / unit, 1.0)
    if _spacing_score(points, masses, size) > score + MIN_DETAIL * math.sqrt(size):
        finer_cells, finer_widths, finer_score = _fit(points, masses, size, step / unit, REFINEMENT)
        if finer_score > score + MIN_DETAIL * math.sqrt(size):
            cells, widths = finer_cells, finer_widths
    knots = _knots(cells, widths)
    heights = _heights(knots, cells, widths)
    _add_tails(knots, heights, widths, size)
    return origin, unit, knots, heights


@jit
def _fit(
    points: Floats, masses: Floats, size: float, step: float, refinement: float
) -> tuple[Cells, Floats, float]:
    """The cells, their kernels' half-widths, and the leave-one-out log-likelihood."""
    cells = _cells(points, masses, step, CELLS * refinement)
    pilot = max(PILOT_MASS / refinement**2, 1.5 / size)
    widths, score = _widths(cells, _spacings(cells, pilot), size)
    return cells, widths, score


@jit_inline
def _spacing_score(points: Floats, masses: Floats, size: float) -> float:
    """The log-likelihood that the sample's own spacings suggest, as in Vasicek's entropy."""
    score = covered = 0.0
    for k in range(0, len(points) - SPACING, SPACING):
        mass = 0.0
        for i in range(SPACING):
            mass += (masses[k + i] + masses[k + i + 1]) / 2
        score += mass * (math.log(mass / (points[k + SPACING] - points[k])) - 0.5 / SPACING)
        covered += mass
    return size * score / covered


@jit_inline
def _add_tails(knots: Floats, heights: Floats, widths: Floats, size: float) -> None:
    """A sample's ends are no bounds: a reading just past them must not be impossible."""
    for k in range(TAIL_KNOTS):
        reach = 4.0 ** (1 - k)  # In kernel widths.
        height = TAIL_WEIGHT / size / (1 + reach) ** 5
        knots[k], heights[k] = knots[k] - reach * widths[0], height / widths[0]
        knots[-1 - k], heights[-1 - k] = knots[-1 - k] + reach * widths[-1], height / widths[-1]


@jit
def _cells(points: Floats, masses: Floats, step: float, count: float) -> Cells:
    """Group neighbours. A cell is full at a mass of π √(u (1 - u)) / count, where u is its rank."""
    centres, weights, least = np.empty(len(points)), np.empty(len(points)), np.empty(len(points))
    size, first, start, below, mass, moment = 0, 0, points[0], 0.0, 0.0, 0.0
    for k in range(len(points)):
        extent, within = points[k] - start, k - first
        mass, moment = mass + masses[k], moment + masses[k] * extent
        middle = below + mass / 2
        full = (count / math.pi * mass) ** 2 >= middle * (1 - middle)
        following = points[k + 1] if k + 1 < len(points) else np.inf
        span, gaps = (extent, within) if within > 2 else (points[k] - points[max(k - 3, 0)], 1)
        if full or (following - points[k]) * gaps > MIN_GAP * span:
            centres[size], weights[size] = start + moment / mass, mass
            resolution = max(8 * KNOTS_PER_WIDTH * ROUNDING * abs(centres[size]), 1 / MAX_DISTANCE)
            least[size] = max(1.5 * extent, 2 * step, resolution)
            size, first, start = size + 1, k + 1, following
            below, mass, moment = below + mass, 0.0, 0.0
    # The ends lie as far beyond the extremes as those lie beyond their neighbours.
    inner = min(2, len(points) - 1)
    low = points[0] - max(points[inner] - points[0], step) / 2
    high = points[-1] + max(points[-1] - points[-1 - inner], step) / 2
    return Cells(centres[:size], weights[:size], least[:size], low, high)


@jit
def _spacings(cells: Cells, mass: float) -> Floats:
    """The geometric mean of the typical spacing and each cell's own, within which `mass` lies."""
    centres, weights = cells.centres, cells.weights
    spacings, typical, last = np.empty(len(centres)), 0.0, len(centres) - 1
    for i in range(len(centres)):
        left, right, held, reach = i, i, weights[i], cells.min_widths[i] / 3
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


@jit_inline
def biweight(distance: float) -> float:
    return 15 / 16 * max(1 - distance * distance, 0.0) ** 2


@jit_simd
def _heights(at: Floats, cells: Cells, widths: Floats) -> Floats:
    """The density at these points."""
    centres, first, last = cells.centres, cells.low, cells.high
    heights, per_width, scaled = np.empty(len(at)), np.empty(len(widths)), np.empty(len(widths))
    for i in range(len(centres)):
        per_width[i] = 1 / widths[i]
        scaled[i] = cells.weights[i] * per_width[i]
        first, last = min(first, centres[i] - widths[i]), max(last, centres[i] + widths[i])
    for k in range(len(at)):
        height = 0.0
        for x in at[k], 2 * cells.low - at[k], 2 * cells.high - at[k]:
            if first <= x <= last:  # Elsewhere, f is 0.
                for i in range(len(centres)):
                    height += scaled[i] * biweight((x - centres[i]) * per_width[i])
        heights[k] = height
    return heights


@jit
def _widths(cells: Cells, spacings: Floats, size: float) -> tuple[Floats, float]:
    """The kernels' half-widths, by the factor that best predicts each reading from the others."""
    chosen, most = spacings, -np.inf
    for factor in FACTORS:
        widths = np.empty(len(spacings))
        for i in range(len(widths)):
            widths[i] = max(factor * spacings[i], cells.min_widths[i])
        heights, score = _heights(cells.centres, cells, widths), 0.0
        for i, weight in enumerate(cells.weights):
            own = min(1 / size, weight) * biweight(0.0) / widths[i]
            others = max(heights[i] - own, MIN_HEIGHT / size / spacings[i])
            score += size * weight * math.log(others)
        if factor == FACTORS[0] or score > most + MIN_GAIN:
            chosen, most = widths, score
        elif score < most - MAX_LOSS:
            break
    return chosen, most


@jit_inline
def _narrowest(centres: Floats, widths: Floats, at: float, high: float) -> tuple[float, float]:
    """The narrowest kernel's width at a point, infinite in a gap, and how far it stays so."""
    width, until = np.inf, high
    for i in range(len(centres)):
        if widths[i] < width and centres[i] - widths[i] <= at < centres[i] + widths[i]:
            width, until = widths[i], min(centres[i] + widths[i], high)
    for i in range(len(centres)):
        if widths[i] < width and at < centres[i] - widths[i] < until:
            until = centres[i] - widths[i]
    return width, until


@jit
def _knots(cells: Cells, widths: Floats) -> Floats:
    """Steps across the kernels, each a fraction of the narrowest one there. Gaps take one step.

    Room is left at both ends for the tails.
    """
    centres, low, high = cells.centres, cells.low, cells.high
    room = TAIL_KNOTS + 2 * (KNOTS_PER_WIDTH + 2) * len(centres)
    knots, size, at = np.empty(room + 1 + TAIL_KNOTS), TAIL_KNOTS, low
    while at < high and size < room:
        width, until = _narrowest(centres, widths, at, high)
        while at < until and size < room:
            knots[size], size, at = at, size + 1, min(at + width / KNOTS_PER_WIDTH, until)
    for k in range(TAIL_KNOTS + 1):
        knots[k], knots[size + k] = low, high
    return knots[: size + 1 + TAIL_KNOTS]
