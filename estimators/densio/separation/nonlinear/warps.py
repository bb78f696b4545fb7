"""A rising function of one channel, which undoes its sensor's distortion."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints


class Warp(NamedTuple):
    """The piecewise linear function through (readings, values), extended beyond both ends."""

    readings: np.ndarray
    values: np.ndarray

    def apply(self, x: Floats) -> Floats:
        piece = self.pieces(x)
        with np.errstate(over="ignore"):
            fraction = (x - self.readings[piece]) / np.diff(self.readings)[piece]
            warped: Floats = self.values[piece] + fraction * np.diff(self.values)[piece]
        return warped

    def inverse(self) -> "Warp":
        return Warp(self.values, self.readings)

    def curvatures(self) -> bool:
        """Whether this is a warp at all: two knots or more, each above and beyond the last."""
        is_line = self.readings.shape == self.values.shape == (max(self.values.size, 2),)
        return is_line and bool((np.diff(self) > 0).all())

    def pieces(self, x: Floats) -> Ints:
        """Which linear piece each point is on."""
        return np.searchsorted(self.readings[1:-1], x)

    def log_slopes(self) -> Floats:
        slopes: Floats = np.log(np.diff(self.values)) - np.log(np.diff(self.readings))
        return slopes


IDENTITY = Warp(np.array([0.0, 1.0]), np.array([0.0, 1.0]))


def warp_columns(table: Floats, warps: list[Warp]) -> Floats:
    """The table with each column passed through its own warp."""
    return np.column_stack([warp.apply(x) for warp, x in zip(warps, table.T, strict=True)])
