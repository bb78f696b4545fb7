"""A fitted density: a sum of parts, each one a shape on an axis, with tails."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from densio.arrays import Floats
from densio.batch.sample import Bounds
from densio.batch.univariate.axes import Axis
from densio.batch.univariate.quadrature import LegendreTable, TabulatedDensity
from densio.batch.univariate.shapes import Kernels, Networks, log_sum

BLOCK = 2048
"""Points evaluated at once, so that a units-by-points array stays in the processor's cache."""

TAIL_BREAKPOINTS = np.arange(0.0, 73, 4)
"""The breakpoints in a tail, in multiples of its length. Only e⁻⁷² of it lies beyond the last."""


@dataclass(frozen=True)
class Part:
    """`gain` · shape(u(x)) · u′(x) on `body`, and beyond it exponential tails of length `tails`.

    Kernels on the plain axis are a density by themselves. They have no `body`, and need no tails.
    """

    axis: Axis
    shape: Kernels | Networks
    mass: float
    gain: float
    body: Bounds | None = None
    tails: tuple[float, float] = (1.0, 1.0)

    def __post_init__(self) -> None:
        if not (self.gain > 0 and self.mass > 0 and min(self.tails) > 0):
            raise ValueError("a part needs a positive mass, gain and tails")
        if self.body is None and (self.axis.warp != "line" or self.shape.family != "kernel"):
            raise ValueError("only kernels on the plain axis can do without a body")
        if self.body is not None and not self.axis.covers(*self.body):
            raise ValueError("a part's body must lie on its axis")

    @classmethod
    def open(cls, axis: Axis, shape: Kernels, mass: float, bounds: Bounds) -> "Part":
        """Kernels by themselves, scaled to have this mass within the bounds."""
        if bounds == (-np.inf, np.inf):
            return cls(axis, shape, mass, mass / float(shape.weights.sum()))
        with np.errstate(over="ignore"):
            return cls(axis, shape, mass, mass / shape.area(*axis(np.array(bounds))))

    @classmethod
    def closed(
        cls,
        axis: Axis,
        shape: Kernels | Networks,
        mass: float,
        body: Bounds,
        bounds: Bounds,
        size: float,
    ) -> "Part":
        """A shape on its body, with tails, scaled to have this mass within the bounds.

        Each tail continues the density. It holds 1 / (size + 1), which is what lies beyond a
        sample's extreme on average, but it is at most a quarter as long as the body.
        """
        ends = np.array(body)
        u = axis(ends)
        area, span = shape.area(*u.tolist()), body[1] - body[0]
        heights = (shape.height(u) / area * axis.slope(ends)).tolist()
        total, tails = 1.0, []
        for height, room in zip(heights, (body[0] - bounds[0], bounds[1] - body[1]), strict=True):
            tails.append(1 / max(height * max(size - 1, 1), 4 / span))
            total -= height * tails[-1] * math.expm1(-room / tails[-1])
        return cls(axis, shape, mass, mass / total / area, body, (tails[0], tails[1]))

    def pdf(self, x: Floats) -> Floats:
        if self.body is None:
            return self.shape.height(self.axis(x)) * self.gain * self.axis.slope(x)
        inside, fall = self._nearest_in_body(x, self.body)
        heights = self.shape.height(self.axis(inside)) * self.gain * np.exp(-fall)
        return heights * self.axis.slope(inside)

    def log_pdf(self, x: Floats) -> tuple[Floats, Floats]:
        """log p and its slope."""
        inside, fall = (x, 0.0) if self.body is None else self._nearest_in_body(x, self.body)
        stretch = self.axis.slope(inside)
        logs, slopes = self.shape.log_height(self.axis(inside))
        slopes = slopes * stretch + self.axis.log_slope_derivative(inside)
        slopes[x < inside], slopes[x > inside] = 1 / self.tails[0], -1 / self.tails[1]
        return math.log(self.gain) + logs + np.log(stretch) - fall, slopes

    def breakpoints(self) -> Floats:
        """Points that span all but a negligible mass, between which the density is smooth."""
        if self.body is None:
            return self.axis.inverse(self.shape.breakpoints(-np.inf, np.inf))
        low, high = self.axis(np.array(self.body)).tolist()
        # On a log axis, a point for each factor of e at least.
        grid = np.linspace(low, high, 16 + int(min(self.axis.scale * (high - low), 2048)))
        points = np.concatenate((grid, self.shape.breakpoints(low, high)))
        inner = np.clip(self.axis.inverse(points), *self.body)
        under, over = self.tails[0] * TAIL_BREAKPOINTS, self.tails[1] * TAIL_BREAKPOINTS
        return np.concatenate((self.body[0] - under, inner, self.body[1] + over))

    def describe(self) -> dict[str, object]:
        """The parameters for people to read. Kernels on the plain axis are given in x itself."""
        axis, shape = self.axis, self.shape
        fields = msgspec.structs.asdict(shape)
        if isinstance(shape, Kernels):
            shifts, widths = shape.centres, shape.widths
            if axis.warp == "line":
                shifts, widths = axis.inverse(shifts), widths / axis.slope(shifts)
                axis = Axis("line", 0.0, 1.0)
            fields = {
                "weights": shape.weights / shape.weights.sum(),
                "shifts": shifts,
                "widths": widths,
            }
        return {"family": shape.family, "mass": self.mass, "axis": axis, "body": self.body} | fields

    def _nearest_in_body(self, x: Floats, body: Bounds) -> tuple[Floats, Floats]:
        """The nearest point of the body, and how far the log density falls from there."""
        inside = np.minimum(np.maximum(x, body[0]), body[1])
        beyond = x - inside
        return inside, np.maximum(beyond / -self.tails[0], beyond / self.tails[1])


class Mixture(TabulatedDensity):
    """The sum of parts within bounds."""

    def __init__(self, parts: Sequence[Part], bounds: Bounds) -> None:
        self.parts, self.bounds = tuple(parts), bounds

    def pdf(self, x: Floats) -> Floats:
        return self._evaluate(x, lambda at: sum(part.pdf(at) for part in self.parts), 0.0)

    def logpdf(self, x: Floats) -> Floats:
        return self._evaluate(x, lambda at: self._log_pdf(at)[0], -np.inf)

    def score(self, x: Floats) -> Floats:
        """−p′/p."""
        return self._evaluate(x, lambda at: -self._log_pdf(at)[1], 0.0)

    def _tabulate(self) -> LegendreTable:
        points = np.concatenate([part.breakpoints() for part in self.parts])
        return LegendreTable(self.pdf, np.clip(points, *self.bounds))

    def _log_pdf(self, x: Floats) -> tuple[Floats, Floats]:
        logs, slopes = zip(*(part.log_pdf(x) for part in self.parts), strict=True)
        return log_sum(np.array(logs), np.array(slopes))

    def _evaluate(
        self, x: Floats, function: Callable[[Floats], Floats | float], outside: float
    ) -> Floats:
        results = np.empty(len(x))
        with np.errstate(over="ignore", divide="ignore"):  # Far tails end as 0, or log 0.
            for start in range(0, len(x), BLOCK):
                results[start : start + BLOCK] = function(x[start : start + BLOCK])
        results[(x < self.bounds[0]) | (x > self.bounds[1]) | np.isinf(x)] = outside
        return results
