"""Wall-clock times in a zone, where an hour of each year happens twice."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from densio.arrays import Floats, Ints
from densio_service.formats.tables.dates import DAY, HOUR
from densio_service.formats.timestamps import EPOCH

QUARTER = 900
"""Clocks change on a quarter of an hour."""


class Zone:
    """Gives the offsets of one column, block after block."""

    def __init__(self, name: str | None) -> None:
        self._zone = ZoneInfo(name) if name else None
        self._step = 0.0  # the usual one from row to row; negative if the newest is first
        self._last: dict[int, tuple[float, bool]] = {}  # by stream: its wall, and if it had turned

    def offsets(self, walls: Floats, streams: Ints) -> Floats:
        """Seconds ahead of UTC."""
        if self._zone is None:
            return np.zeros(len(walls))
        steps = np.diff(walls)
        if not self._step and steps.any():
            self._step = float(np.median(steps[steps != 0]))
        quarters, which = np.unique(walls // QUARTER, return_inverse=True)
        before, after = np.array([self._both(q * QUARTER) for q in quarters.tolist()])[which].T
        newest_first = self._step < 0
        for at in np.flatnonzero(before > after).tolist():  # the hour that happens twice
            if self._has_turned(int(streams[at]), walls[at]) != newest_first:
                before[at] = after[at]
        return np.asarray(before)

    def _both(self, wall: float) -> list[float]:
        """The offsets before and after a change of the clocks. At most times they are equal."""
        since = min(timedelta(seconds=wall), datetime.max - EPOCH)  # 9999-12-31 24:00 is beyond.
        moment = (EPOCH + since).replace(tzinfo=self._zone)
        offsets = (moment.replace(fold=fold).utcoffset() or timedelta() for fold in (0, 1))
        return [offset.total_seconds() for offset in offsets]

    def _has_turned(self, stream: int, wall: float) -> bool:
        """Whether the stream is on its second way through the repeated hour."""
        last, turned = self._last.get(stream, (np.inf, False))
        if abs(wall - last) > DAY:
            turned = False
        elif (wall - last) * self._step < 0 or (wall == last and abs(self._step) >= HOUR):
            turned = True
        self._last[stream] = wall, turned
        return turned
