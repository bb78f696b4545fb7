"""What a model answers when it is asked for many steps at once."""

import math
from abc import ABC, abstractmethod
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from densio.arrays import Floats, Ints

MAX_DRAWN = 10**8
"""The most values that one call of `rvs` draws."""


class Path(ABC):
    """The forecasts of several readings to come, and how they depend on each other.

    >>> import densio
    >>> model = densio.Adaptive()
    >>> _ = model.update(np.arange(100.0), times=60.0 * np.arange(100))
    >>> path = model.path(steps=3)
    >>> path.times.tolist(), path.quantiles(0.5).tolist()
    ([6000.0, 6060.0, 6120.0], [100.0, 101.0, 102.0])
    >>> path.crossing(above=100.5).round(1).tolist()
    [0.0, 1.0, 1.0]
    """

    def __init__(self, steps: Ints, times: Floats | None) -> None:
        self.steps = steps
        """How many readings ahead each row is."""
        self.times = times
        """The Unix time of each row, or None if the stream has no times."""
        self._rising, self._rows = np.unique(steps, return_inverse=True)

    def quantiles(self, levels: ArrayLike) -> Floats:
        """A row for each time, and a column for each level."""
        asked = np.asarray(levels, float)
        if not ((asked >= 0) & (asked <= 1)).all():
            raise ValueError(f"Levels must be from 0 to 1, not {levels!r}.")
        return self._quantiles(asked.ravel())[self._rows].reshape(len(self.steps), *asked.shape)

    def crossing(self, *, above: float | None = None, below: float | None = None) -> Floats:
        """For each time, the chance that a reading by then is above `above` or below `below`.

        It counts every reading up to that time, also those between the path's own times.
        """
        given = [limit for limit in (above, below) if limit is not None]
        if not given or not all(isinstance(x, Real) and not math.isnan(x) for x in given):
            raise ValueError("Give a number as above, below or both.")
        low, high = -math.inf if below is None else below, math.inf if above is None else above
        if low > high:
            raise ValueError(f"below must not be greater than above, as {low} is than {high}.")
        return np.maximum.accumulate(self._crossing(low, high)).clip(0, 1)[self._rows]

    def rvs(self, size: int = 1, random_state: int | np.random.Generator | None = None) -> Floats:
        """Random futures: a row for each, and a column for each time."""
        most = MAX_DRAWN // len(self.steps)
        if not (isinstance(size, int | np.integer) and 0 <= size <= most):
            raise ValueError(f"size must be a whole number from 0 to {most}, not {size!r}.")
        if not size:
            return np.empty((0, len(self.steps)))
        return self._draw(int(size), np.random.default_rng(random_state))[self._rows].T

    def __repr__(self) -> str:
        return f"Path({len(self.steps)} times, up to {self.steps.max()} steps ahead)"

    # These answer with a row for each of the distinct, rising steps.

    @abstractmethod
    def _quantiles(self, levels: Floats) -> Floats: ...

    @abstractmethod
    def _crossing(self, low: float, high: float) -> Floats: ...

    @abstractmethod
    def _draw(self, size: int, rng: np.random.Generator) -> Floats: ...
