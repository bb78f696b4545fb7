"""The two families as functions of a standardised axis u, in plain numpy."""

import math
from typing import ClassVar

import msgspec
import numpy as np
from numpy.polynomial.polynomial import polyder, polyval
from numpy.typing import NDArray
from scipy import special

from densio.arrays import Floats
from densio.batch.univariate.quadrature import integrate

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2

KERNEL_BREAKPOINTS = np.arange(-12.0, 13, 4)
UNIT_BREAKPOINTS = np.array([-24.0, -8, -3, -1, 1, 3, 8, 24])
"""The breakpoints around a kernel and a hidden unit, in widths from the centre."""

COARSE_GRID = np.linspace(0, 1, 13)
"""Even breakpoints for a network of steps and bumps, as fractions of the range."""

FINE_GRID = np.linspace(0, 1, 257)
"""The same for any other network."""

APPROACH = np.outer([-1, 1], np.geomspace(1e-14, 1e-3, 12)).ravel()
"""Breakpoints that close in on a steep place from both sides, also as fractions of the range."""


class Kernels(msgspec.Struct, frozen=True, tag_field="family", tag="kernel"):
    """h(u) = Σⱼ weightⱼ N(u; centreⱼ, widthⱼ²)."""

    weights: Floats
    centres: Floats
    widths: Floats
    family: ClassVar[str] = "kernel"

    def __post_init__(self) -> None:
        if not (self.weights.shape == self.centres.shape == self.widths.shape == (self.units,)):
            raise ValueError("each kernel needs one weight, centre and width")
        if not (self.units and self.weights.min() > 0 and self.widths.min() > 0):
            raise ValueError("kernels need positive weights and widths")

    @property
    def units(self) -> int:
        return len(self.weights)

    def height(self, u: Floats) -> Floats:
        bells = u - self.centres[:, None]
        bells *= bells
        bells *= (-0.5 / self.widths**2)[:, None]
        return (self.weights / self.widths / math.sqrt(2 * math.pi)) @ np.exp(bells, out=bells)

    def log_height(self, u: Floats) -> tuple[Floats, Floats]:
        """log h and its slope, exact far into the tails."""
        z = np.clip((u - self.centres[:, None]) / self.widths[:, None], -1e150, 1e150)
        terms = (np.log(self.weights / self.widths) - LOG_ROOT_TWO_PI)[:, None] - z * z / 2
        return log_sum(terms, -z / self.widths[:, None])

    def area(self, low: float, high: float) -> float:
        ends = (np.array([[low], [high]]) - self.centres) / self.widths
        # Mirrored into the lower tail, where the normal cdf keeps its digits.
        below = special.ndtr(np.where(ends[0] > 0, -ends, ends))
        return float(self.weights @ np.abs(below[1] - below[0]))

    def breakpoints(self, low: float, high: float) -> Floats:
        """Points within the limits between which nothing can hide from a quadrature rule."""
        return np.clip(
            (self.centres + self.widths * KERNEL_BREAKPOINTS[:, None]).ravel(), low, high
        )


class Networks(msgspec.Struct, frozen=True, tag_field="family", tag="mlp"):
    """A sum of perceptrons with exponential outputs, whose hidden units are listed together:

        h(u) = Σₘ exp(Σᵢ directₘᵢ uⁱ + Σₕ outerₘₕ σ(Σᵢ innerₕᵢ tₕⁱ)),  tₕ = (u − centreₕ) / widthₕ.

    A polynomial in tₕ is a polynomial in u, but keeps its digits when the unit is narrow.
    """

    direct: Floats
    outer: Floats
    inner: Floats
    centres: Floats
    widths: Floats
    family: ClassVar[str] = "mlp"

    def __post_init__(self) -> None:
        networks, terms = self.direct.shape
        shapes = self.outer.shape, self.inner.shape, self.widths.shape
        if shapes != ((networks, self.units), (self.units, terms), (self.units,)):
            raise ValueError("the networks' layers do not match")
        if not (networks and terms > 1 and (self.widths > 0).all()):
            raise ValueError("a network needs an input and positive widths")

    @property
    def units(self) -> int:
        return len(self.centres)

    def height(self, u: Floats) -> Floats:
        outputs = self._outputs(u, self._hidden(u))
        total: Floats = np.exp(outputs, out=outputs).sum(axis=0)
        return total

    def log_height(self, u: Floats) -> tuple[Floats, Floats]:
        """log h and its slope."""
        hidden = self._hidden(u)
        drive = _polynomials(polyder(self.inner, axis=1), self._inputs(u))
        slopes = self.outer @ (hidden * (1 - hidden) * drive / self.widths[:, None])
        slopes += _polynomials(polyder(self.direct, axis=1), u)
        return log_sum(self._outputs(u, hidden), slopes)

    def area(self, low: float, high: float) -> float:
        return integrate(self.height, self.breakpoints(low, high))

    def breakpoints(self, low: float, high: float) -> Floats:
        """Points from `low` to `high` between which nothing can hide from a quadrature rule."""
        narrow, grid = self.widths < (high - low) / 24, COARSE_GRID
        points = (self.centres[narrow] + self.widths[narrow] * UNIT_BREAKPOINTS[:, None]).ravel()
        if self.direct.shape[1] != 3 or self.inner[:, 0].any():
            # A freely trained network may be steep at an end, or where a unit's input is zero.
            units = zip(self.centres, self.widths, self.inner, strict=True)
            turns = [centre + width * np.roots(row[::-1]).real for centre, width, row in units]
            around = np.concatenate([[low, high], *turns])[:, None] + (high - low) * APPROACH
            points, grid = np.concatenate((points, around.ravel())), FINE_GRID
        return np.concatenate((low + (high - low) * grid, points[(points > low) & (points < high)]))

    def _inputs(self, u: Floats) -> Floats:
        inputs = u - self.centres[:, None]
        inputs *= 1 / self.widths[:, None]
        return inputs

    def _hidden(self, u: Floats) -> Floats:
        """σ(s) = (1 + tanh(s/2)) / 2, which numpy vectorises."""
        hidden = _polynomials(self.inner / 2, self._inputs(u))
        np.tanh(hidden, out=hidden)
        hidden += 1
        hidden *= 0.5
        return hidden

    def _outputs(self, u: Floats, hidden: Floats) -> Floats:
        outputs = _polynomials(self.direct, u)
        outputs += self.outer @ hidden
        return outputs


def log_sum(logs: Floats, slopes: Floats) -> tuple[Floats, Floats]:
    """The log of a sum of rows and its slope, from each row's log and the slope of that log."""
    top = np.maximum(logs.max(axis=0), -np.finfo(float).max)
    fractions = np.exp(logs - top)
    total = fractions.sum(axis=0)
    slope = (fractions * np.where(fractions > 0, slopes, 0)).sum(axis=0) / np.maximum(total, 1)
    return top + np.log(total), slope


def _polynomials(coefficients: NDArray[np.floating], x: Floats) -> Floats:
    """A row of values for each row of coefficients, which has the lowest power first."""
    return np.asarray(polyval(x, coefficients.T[:, :, None], tensor=False))
