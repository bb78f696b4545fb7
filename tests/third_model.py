"""The command line, with a model added as docs/architecture.md says.

It fails to learn a reading of 13 with the built-in exception that $FAILURE names, if any.
"""

import builtins
import os

import numpy as np

import densio
from densio.online.model import Chain, as_readings
from densio.online.registry import MODELS


class Mean(densio.OnlineModel):
    """A point mass at the mean of all readings."""

    def __init__(self):
        self._sums = np.zeros(2)

    @property
    def count(self):
        return int(self._sums[0])

    def update(self, values, times=None):
        readings = as_readings(values)
        if 13 in readings and "FAILURE" in os.environ:
            raise getattr(builtins, os.environ["FAILURE"])
        for reading in readings[~np.isnan(readings)] if not self.frozen else ():
            self._sums += 1, reading
        return np.full(len(readings), np.nan)

    def chain(self):
        return Chain(["any"], np.ones(1), np.ones(1), np.ones((1, 1)), np.zeros((1, 1)))

    def _current(self):
        return densio.Distribution(atoms={float(self._sums[1]) / self.count: 1.0})

    def _forecast(self, steps):
        return self._current()

    def _arrays(self):
        return {"sums": self._sums.copy()}

    def _restore(self, arrays):
        self._sums = arrays["sums"].copy()


if __name__ == "__main__":
    MODELS["mean"] = Mean
    from densio_service.cli import main

    main()
