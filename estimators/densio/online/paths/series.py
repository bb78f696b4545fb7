"""What a model remembers, as one series of unit size without its trend."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, clipped
from densio.online.clock.zone import HOUR
from densio.online.paths.smoothing import TINY, mean_size, quantiles

TREND_STRETCHES = 32
"""The series is cut into so many stretches, to see whether it moves the same way in all."""

MIN_TREND_SHARE = 0.85
"""The net share of them that must."""

USUAL_RANGE = np.array([0.02, 0.5, 0.98])

MARGIN = 0.25
"""Values are compressed from this share of the usual range beyond it: spikes sway little."""

HELD = 3
"""A level that the newest so many readings have held is no spike."""

MAX_DEVIATION = 1e6
"""Values are clipped to this many usual deviations, so that no sum loses the others."""


class Memory(NamedTuple):
    """The means of old hours, and then the recent readings. Times are steps from now."""

    times: Floats
    values: Floats
    coarse: int
    """How many of the points are means of hours."""
    cadence: float
    """The seconds in a step, or 0 if the stream has no times."""
    wall: Callable[[Floats], Floats]
    """Gives the wall-clock seconds of times."""
    period: int = 0
    """In steps, of the cycle that the model follows from one reading to the next; or 0."""
    expected: Callable[[Floats], Floats] = np.zeros_like
    """Gives that cycle's profile at times: as it was before each reading, or as it is now."""
    is_held: bool = False
    """Whether all points are samples of readings that hold, whose next may come at any time."""


class Series:
    """value = origin + unit · (`values` + slope · time)."""

    def __init__(self, memory: Memory) -> None:
        self.times, self.coarse = memory.times, memory.coarse
        self.recent = slice(memory.coarse, None)
        self.widths = np.ones(len(self.times))
        """The steps that each point stands for."""
        if memory.coarse:
            self.widths[: memory.coarse] = max(HOUR / memory.cadence, 1)

        self.origin = float(quantiles(memory.values, USUAL_RANGE)[1])
        extent = float(np.abs(memory.values - self.origin).max()) or 1.0
        values = (memory.values - self.origin) / extent
        slope = _trend(self.times, values)
        values -= slope * self.times
        low, middle, high = quantiles(values, USUAL_RANGE)
        low, high = min(low, values[-HELD:].max()), max(high, values[-HELD:].min())
        usual = clipped(values, low, high)
        # A stream that rests nearly always has only its spikes to go by.
        deviation = np.abs(usual - middle).mean() or np.abs(values - middle).mean() or TINY**2
        self.origin += extent * middle
        self.unit, self.slope = extent * deviation, slope / deviation

        self.values = clipped((values - middle) / deviation, -MAX_DEVIATION, MAX_DEVIATION)
        self.usual_range = (low - middle) / deviation, (high - middle) / deviation
        usual, margin = (usual - middle) / deviation, MARGIN * max((high - low) / deviation, 1)
        self.damped = usual + margin * np.arcsinh((self.values - usual) / margin)
        """The values with their spikes compressed. A `Season` restores those that it expects."""

    def moves(self, values: Floats) -> Floats:
        """From the point before to each point."""
        moves = np.zeros(len(values))
        moves[1:] = values[1:] - values[:-1]
        return moves

    def relative_sizes(self, moves: Floats) -> Floats:
        """The size of each move, relative to those between points of its kind."""
        sizes = np.abs(moves)
        for part in sizes[: self.coarse], sizes[self.recent]:
            part /= mean_size(part)
        return sizes


def _trend(times: Floats, values: Floats) -> float:
    """The rise in a step, if the series keeps moving one way, as a meter does. Otherwise 0."""
    stretches = min(TREND_STRETCHES, len(times) - 1)
    ends = np.unique(times.searchsorted(np.linspace(times[0], times[-1], stretches + 1)))
    slopes = np.diff(values[ends]) / np.diff(times[ends])
    if abs(np.sign(slopes).sum()) < MIN_TREND_SHARE * stretches:
        return 0.0
    low, high = quantiles(slopes, np.array([0.1, 0.9]))
    return float(clipped(slopes, low, high).mean())
