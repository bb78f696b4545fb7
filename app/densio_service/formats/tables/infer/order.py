"""What the order of a table's times shows."""

from collections import Counter
from operator import ne

import numpy as np

from densio.arrays import Floats
from densio_service.formats.tables.blocks import TextCells
from densio_service.formats.tables.infer.columns import Column

MOSTLY = 0.7
"""The fraction of a column's changes, and of the restarts of time, that must coincide."""


class TimeOrder:
    """Counts the steps forward and back in time: all, and those where one of `texts` changes."""

    def __init__(self, texts: list[Column]) -> None:
        self.first: float | None = None
        self.last: float | None = None
        self._steps: Counter[float] = Counter()  # by sign
        self._steps_at_changes: dict[Column, Counter[float]] = {text: Counter() for text in texts}
        self._previous_time = np.nan
        self._previous_cells = {text: text.cells[0] for text in texts}

    def follow(self, times: Floats, columns: list[TextCells]) -> None:
        if len(known := times[~np.isnan(times)]):
            self.first = min(float(known.min()), np.inf if self.first is None else self.first)
            self.last = max(float(known.max()), -np.inf if self.last is None else self.last)
        signs = np.sign(np.diff(times, prepend=self._previous_time))
        self._previous_time = times[-1]
        self._steps.update(_by_sign(signs))
        for text, steps in self._steps_at_changes.items():
            cells = columns[text.position]
            changes = np.fromiter(map(ne, cells, (self._previous_cells[text], *cells)), bool)
            steps.update(_by_sign(signs[changes]))
            self._previous_cells[text] = cells[-1]

    @property
    def newest_first(self) -> bool:
        return self._steps[-1] > self._steps[1]

    def restarting_column(self) -> Column | None:
        """A column at whose changes the times start again. It names streams that follow each other.

        The first rows cannot show this, since they may all be of the first stream.
        """
        back = 1 if self.newest_first else -1
        for text, steps in self._steps_at_changes.items():
            if steps[back] > MOSTLY * max(steps.total(), self._steps[back]):
                return text
        return None


def _by_sign(signs: Floats) -> dict[float, int]:
    return {sign: int(np.count_nonzero(signs == sign)) for sign in (-1, 0, 1)}
