"""Warped axes. Data that is skewed, bounded or heavy-tailed in x is often simple in u(x).

A cell's count is the same on every axis, so models on different axes compete on equal terms.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import special

from densio.arrays import Floats

WarpName = Literal["line", "log", "mirrored log", "logit", "asinh"]


@dataclass(frozen=True)
class Axis:
    """u = (w(x) − shift) / scale, where the warp w is one of

    line: (x − a) / (b − a)           log: log(x − a)        mirrored log: −log(b − x)
    asinh: asinh((x − a) / (b − a))   logit: log(x − a) − log(b − x)
    """

    warp: WarpName
    a: float
    b: float
    shift: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        if not (self.a < self.b and self.scale > 0):
            raise ValueError("an axis must rise")

    def __call__(self, x: Floats) -> Floats:
        match self.warp:
            case "line":
                warped = self._linear(x)
            case "asinh":
                warped = np.arcsinh(self._linear(x))
            case "log":
                warped = np.log(x - self.a)
            case "mirrored log":
                warped = -np.log(self.b - x)
            case "logit":
                warped = np.log(x - self.a) - np.log(self.b - x)
        return (warped - self.shift) / self.scale

    def covers(self, low: float, high: float) -> bool:
        """Whether this stretch of x stays clear of the poles, where the axis runs to infinity."""
        floor = self.a if self.warp in ("log", "logit") else -math.inf
        ceiling = self.b if self.warp in ("mirrored log", "logit") else math.inf
        return floor < low < high < ceiling

    def inverse(self, u: Floats) -> Floats:
        warped, width = u * self.scale + self.shift, self.b - self.a
        match self.warp:
            case "line":
                return self.a + width * warped
            case "asinh":
                return self.a + width * np.sinh(warped)
            case "log":
                return self.a + np.exp(warped)
            case "mirrored log":
                return self.b - np.exp(-warped)
            case "logit":
                return self.a + width * special.expit(warped)

    def slope(self, x: Floats) -> Floats | float:
        """du/dx."""
        match self.warp:
            case "line":
                return 1 / self.scale / (self.b - self.a)
            case "asinh":
                return 1 / self.scale / np.hypot(self.b - self.a, x - self.a)
            case "log":
                return 1 / self.scale / (x - self.a)
            case "mirrored log":
                return 1 / self.scale / (self.b - x)
            case "logit":
                return (1 / (x - self.a) + 1 / (self.b - x)) / self.scale

    def log_slope_derivative(self, x: Floats) -> Floats | float:
        """d log(du/dx) / dx."""
        match self.warp:
            case "line":
                return 0.0
            case "asinh":
                distance = np.hypot(self.b - self.a, x - self.a)
                return (self.a - x) / distance / distance
            case "log":
                return 1 / (self.a - x)
            case "mirrored log":
                return 1 / (self.b - x)
            case "logit":
                return 1 / (self.a - x) + 1 / (self.b - x)

    def standardised(self, edges: Floats, counts: Floats) -> tuple["Axis", Floats]:
        """This axis, moved so that the cells have mean 0 and variance 1, and their edges on it."""
        u = self(edges)
        widths, shares = u[1:] - u[:-1], counts / counts.sum()
        middles = u[:-1] + widths / 2
        mean = float(shares @ middles)
        std = math.sqrt(shares @ ((middles - mean) ** 2 + widths * widths / 12))
        return replace(self, shift=mean, scale=std), (u - mean) / std

    def _linear(self, x: Floats) -> Floats:
        """(x − a) / (b − a), clipped so that its square cannot overflow."""
        return np.minimum(np.maximum((x - self.a) / (self.b - self.a), -1e100), 1e100)
