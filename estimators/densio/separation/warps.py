"""A rising function of one channel, which undoes its sensor's distortion."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Floats


class Warp(NamedTuple):
    """The broken line through (readings, values), continued straight beyond both ends."""

    readings: Floats
    values: Floats

    def apply(self, x: Floats) -> Floats:
        piece = np.clip(np.searchsorted(self.readings, x) - 1, 0, len(self.readings) - 2)
        share = (x - self.readings[piece]) / np.diff(self.readings)[piece]
        warped: Floats = self.values[piece] + share * np.diff(self.values)[piece]
        return warped

    def inverse(self) -> "Warp":
        return Warp(self.values, self.readings)


def warp_columns(table: Floats, warps: list[Warp]) -> Floats:
    return np.column_stack([warp.apply(x) for warp, x in zip(warps, table.T, strict=True)])
