"""Profiles of a cycle, from the points of a series.

A profile is a table with a row for each cycle and a column for each phase. A row is a weighted mean
of the readings in the other cycles, so a profile never sees the readings that it is to explain.
"""

import numpy as np

from densio.arrays import Floats, Ints, clipped
from densio.online.paths.smoothing import TINY

PRIOR_WEIGHT = 0.05
"""A profile of few days, such as all Mondays, leans on that of more as on this many days."""


class Table:
    """Points, by the cycle and the phase in which they lie."""

    def __init__(self, places: Floats, widths: Floats, period: float, phases: int) -> None:
        """`places` are times on any scale that suits the period; `widths` are on that scale."""
        self._width, self._phases = period / phases, phases
        # A phase as short as a step is centred on the readings, so that jitter moves none out.
        self._is_mean = self._width > 1.5 * widths[-1]
        start = 0.0 if self._is_mean else places[-1] % self._width - self._width / 2
        self.first = (places.min() - start) // period
        self._start = start + self.first * period
        cells = (places - self._start) / self._width
        self._cells, self._weights = cells.astype(int), widths / self._width
        self._centre = (cells - self._cells) @ widths / widths.sum()
        self._known = self._cells.max() // phases + 2
        self.cycles = np.arange(self._known + 8)
        self.lags = self.cycles[:, None] - self.cycles
        self._counts = self.sums(1.0)

    def sums(self, values: Floats | float) -> Floats:
        size = len(self.cycles) * self._phases
        sums = np.bincount(self._cells, self._weights * values, size)
        return np.asarray(sums, float).reshape(-1, self._phases)

    def profile(self, sums: Floats, trust: Floats, prior: Floats | float | None = None) -> Floats:
        """trust[a, b] is the weight of cycle b in the profile for cycle a."""
        if prior is None:
            return trust @ sums / (trust @ self._counts + TINY)
        return (trust @ sums + PRIOR_WEIGHT * prior) / (trust @ self._counts + PRIOR_WEIGHT)

    def others(self, half_life: float) -> Floats:
        decay = 0.5 ** (self.cycles / half_life) * (self.cycles > 0)
        trust: Floats = decay[np.abs(self.lags)]
        return trust

    def earlier(self, decay: float) -> Floats:
        """For the cycles to come, the newest that have been seen count as the ones just before."""
        lags = np.minimum(self.cycles, self._known - 1)[:, None] - self.cycles
        trust: Floats = np.append(0, decay ** self.cycles[:-1])[np.maximum(lags, 0)]
        return trust

    def cycle_of(self, places: Floats) -> Ints:
        return (self._position(places) // self._phases).astype(np.int64)

    def read(self, profile: Floats, places: Floats) -> Floats:
        position, flat = self._position(places), profile.ravel()
        if self._is_mean:
            return np.asarray(np.interp(position - self._centre, np.arange(len(flat)), flat))
        return flat.take(position.astype(int))

    def _position(self, places: Floats) -> Floats:
        """Far ones are taken back by whole weeks, or sevens of cycles, into the table."""
        position, end = (places - self._start) / self._width, self._known * self._phases
        folded: Floats = end + 0.5 + (position - end - 0.5) % (7 * self._phases)
        return clipped(np.minimum(position, folded), 0, len(self.cycles) * self._phases - 1)
