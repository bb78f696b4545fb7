"""The readings that a stream of storage format 3 remembered."""

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Bools, Floats
from densio.online.model import Arrays, require_layout
from densio_service.core.screening import find_repeats
from densio_service.core.timeline import EARLIEST_TIME

READING = np.dtype(
    [
        ("time", np.float64),
        ("value", np.float64),
        ("lead", np.float32),  # seconds by which the time was ahead of arrival; NaN if not given
    ]
)


class Recent:
    """The last `keep` readings, missing ones included, in the order learned."""

    def __init__(self, keep: int) -> None:
        self._keep, self._readings = keep, np.empty(0, READING)
        self.newest = EARLIEST_TIME
        self.watermark = -np.inf  # the newest time forgotten, capped at that reading's arrival

    def readings(self) -> NDArray[np.void]:
        return self._readings

    def holds(self, times: Floats, values: Floats) -> Bools:
        timed = self._readings[~np.isnan(self._readings["lead"])]
        return find_repeats(times, values, timed["time"], timed["value"])

    def remember(self, values: Floats, given_times: Floats, arrival: float) -> None:
        new = np.empty(len(values), READING)
        new["time"], new["value"] = np.where(np.isnan(given_times), arrival, given_times), values
        new["lead"] = np.maximum(given_times - arrival, 0.0)
        self.newest = float(new["time"].max(initial=self.newest))
        self._keep_last(np.frombuffer(self._readings.tobytes() + new.tobytes(), READING))

    def _keep_last(self, readings: NDArray[np.void]) -> None:
        forgotten, self._readings = readings[: -self._keep], readings[-self._keep :]
        capped = forgotten["time"] - np.fmax(forgotten["lead"], 0)
        self.watermark = float(capped.max(initial=self.watermark))

    def arrays(self) -> Arrays:
        columns = {name: self._readings[name] for name in READING.names or ()}
        return columns | {"newest": np.array([self.newest]), "horizon": np.array([self.watermark])}

    @classmethod
    def restored(cls, keep: int, arrays: Arrays) -> "Recent":
        recent = cls(keep)
        readings = np.empty(np.size(arrays.get("time", ())), READING)
        columns = {name: readings[name] for name in READING.names or ()}
        require_layout(arrays, like=columns | {"newest": np.zeros(1), "horizon": np.zeros(1)})
        for name in columns:
            readings[name] = arrays[name]
        recent.newest, recent.watermark = arrays["newest"].item(), arrays["horizon"].item()
        recent._keep_last(readings)
        return recent
