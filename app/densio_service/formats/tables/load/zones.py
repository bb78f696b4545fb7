"""Naive local times in a zone, where an hour of each year happens twice."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from densio.arrays import Floats, Ints
from densio_service.formats.tables.parse.dates import DAY, HOUR
from densio_service.formats.timestamps import EPOCH

QUARTER_HOUR = 900
"""Clocks change only at a multiple of it."""


class LocalZone:
    """Gives the offsets of one column, block after block."""

    def __init__(self, name: str | None) -> None:
        self._zone = ZoneInfo(name) if name else None
        self._step = 0.0  # the usual one from row to row; negative if the newest is first
        self._last: dict[int, tuple[float, bool]] = {}  # by stream: naive time, and which pass

    def offsets(self, naive: Floats, streams: Ints) -> Floats:
        """Seconds ahead of UTC."""
        if self._zone is None:
            return np.zeros(len(naive))
        steps = np.diff(naive)
        if not self._step and steps.any():
            self._step = float(np.median(steps[steps != 0]))
        quarters, which = np.unique(naive // QUARTER_HOUR, return_inverse=True)
        pairs = [self._offsets_around(quarter * QUARTER_HOUR) for quarter in quarters.tolist()]
        before, after = np.array(pairs)[which].T
        newest_first = self._step < 0
        for at in np.flatnonzero(before > after).tolist():  # the hour that happens twice
            if self._is_second_pass(int(streams[at]), naive[at]) != newest_first:
                before[at] = after[at]
        return np.asarray(before)

    def _offsets_around(self, naive: float) -> list[float]:
        """The offsets before and after a change of the clocks. At most times they are equal."""
        since = min(timedelta(seconds=naive), datetime.max - EPOCH)  # 9999-12-31 24:00 is beyond.
        moment = (EPOCH + since).replace(tzinfo=self._zone)
        offsets = (moment.replace(fold=fold).utcoffset() or timedelta() for fold in (0, 1))
        return [offset.total_seconds() for offset in offsets]

    def _is_second_pass(self, stream: int, naive: float) -> bool:
        """Whether the stream is on its second pass through the repeated hour."""
        last, is_second = self._last.get(stream, (np.inf, False))
        if abs(naive - last) > DAY:
            is_second = False
        elif (naive - last) * self._step < 0 or (naive == last and abs(self._step) >= HOUR):
            is_second = True
        self._last[stream] = naive, is_second
        return is_second
