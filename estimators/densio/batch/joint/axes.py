"""A rising map from a column's values to a standard scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from densio.arrays import Floats, clipped
from densio.batch.sample import Bounds

GRID = 400
TAIL_STEPS = np.geomspace(0.25, 32, 24)
"""Beyond each extreme, in units of the length that holds one value's mass."""

TAIL_MASS = 0.05
"""The knots end where this much of one value's mass is left."""

KNOT_SPACING = 0.15

FARTHEST = 1e60
"""Standard values stop here, so that their squares never overflow."""

LARGEST = float(np.finfo(float).max)

NORMAL_QUARTILES = 1.349
"""The standard deviations between a normal distribution's quartiles."""


@dataclass(frozen=True)
class Axis:
    """Through the knots (x, u) with these slopes, and straight beyond them.

    Each piece is a ratio of quadratics, which rises whatever the slopes, and has an inverse in
    closed form (Gregory and Delbourgo, 1982).
    """

    x: Floats
    u: Floats
    slopes: Floats

    def __post_init__(self) -> None:
        if not (self.x.shape == self.u.shape == self.slopes.shape == (max(self.x.size, 1),)):
            raise ValueError("an axis needs a value and a slope at each knot")
        if not all((rises > 0).all() for rises in (np.diff(self.x), np.diff(self.u), self.slopes)):
            raise ValueError("an axis must rise")

    @classmethod
    def plain(cls, values: Floats) -> "Axis":
        """A straight line, scaled by the quartiles of the distinct, rising values."""
        low, middle, high = values[[len(values) // 4, len(values) // 2, -1 - len(values) // 4]]
        return cls(np.array([middle]), np.zeros(1), np.array([NORMAL_QUARTILES / (high - low)]))

    @classmethod
    def normal_scores(
        cls, pdf: Callable[[Floats], Floats], values: Floats, bounds: Bounds
    ) -> "Axis":
        """u = Φ⁻¹(F(x)), on which a density that was fitted to the rising values is normal.

        Any rising map would be valid, so F comes from the midpoint rule on a grid of the values.
        """
        ranks = special.ndtr(np.linspace(1, -1, GRID) * special.ndtri(0.5 / len(values)))
        grid = np.unique(values[(ranks * len(values)).astype(int)])
        with np.errstate(divide="ignore", over="ignore"):
            tails = np.minimum(1 / (len(values) * pdf(grid[[0, -1]])), grid[-1] - grid[0])
        under, over = grid[0] - tails[0] * TAIL_STEPS[::-1], grid[-1] + tails[1] * TAIL_STEPS
        grid = np.unique(np.clip(np.concatenate((under, grid, over)), *bounds))
        widths = np.diff(grid)
        heights = pdf(np.concatenate((grid[1:], grid[:-1] + widths / 2))).reshape(2, -1)
        below = np.cumsum(widths * heights[1])
        u = special.ndtri(below / below[-1])
        is_inside = np.abs(u) < -special.ndtri(TAIL_MASS / len(values))
        usable = np.flatnonzero(is_inside & (heights[0] > 0) & (heights[0] < math.inf))
        knots = usable[np.unique(np.floor(u[usable] / KNOT_SPACING), return_index=True)[1]]
        slopes = heights[0, knots] / below[-1] * math.sqrt(2 * math.pi) * np.exp(u[knots] ** 2 / 2)
        return cls(grid[1:][knots], u[knots], slopes)

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        """u, and the log of du/dx."""
        inside = clipped(x, self.x[0], self.x[-1])
        if len(self.x) == 1:
            u, slope = self.u, self.slopes
        else:
            at, width, rise, left, right = self._pieces(self.x, inside)
            t = (inside - self.x[at]) / width
            bend = 1 + (left + right - 2) * t * (1 - t)
            u = self.u[at] + rise * t * (t + left * (1 - t)) / bend
            slope = rise / width * (right * t**2 + 2 * t * (1 - t) + left * (1 - t) ** 2) / bend**2
        with np.errstate(over="ignore"):
            return clipped(u + slope * (x - inside), -FARTHEST, FARTHEST), np.log(slope)

    def inverse(self, u: Floats) -> Floats:
        inside = clipped(u, self.u[0], self.u[-1])
        x: Floats = (u - inside) / np.where(u < inside, self.slopes[0], self.slopes[-1])
        if len(self.x) == 1:
            return clipped(x + self.x, -LARGEST, LARGEST)
        at, width, rise, left, right = self._pieces(self.u, inside)
        share = (inside - self.u[at]) / rise
        b = left * (1 - share) - right * share
        t = 2 * share / (2 * share + b + np.sqrt(b**2 + 4 * share * (1 - share)))
        return clipped(x + (self.x[at] + width * t), -LARGEST, LARGEST)

    def _pieces(self, knots: Floats, points: Floats) -> tuple[np.ndarray, ...]:
        """Each point's piece, its width and rise, and its end slopes relative to its chord."""
        at = knots[1:-1].searchsorted(points)
        widths, rises = self.x[1:] - self.x[:-1], self.u[1:] - self.u[:-1]
        left, right = self.slopes[:-1] * widths / rises, self.slopes[1:] * widths / rises
        return at, widths[at], rises[at], left[at], right[at]
