"""The Python face of the monitor."""

import numpy as np

from densio.arrays import Floats
from densio.compiled import kernel
from densio.online.model import Arrays, OnlineModel, Readings, require_layout
from densio.online.monitor.event import Event

MOST_FALSE_EVENTS = 1000.0
INDEX, QUIET, SURPRISE, MEAN, SPREAD, RUN = range(6)


class Monitor:
    """Gives readings to a model, and reports outliers and shifts among them."""

    VERSION = 1

    def __init__(self, model: OnlineModel, false_events: float = 1.0) -> None:
        self.model = model
        self.false_events = false_events
        self._state = np.zeros(6)
        self._state[INDEX] = model.count

    @property
    def false_events(self) -> float:
        return self._false_events

    @false_events.setter
    def false_events(self, rate: float) -> None:
        if not 0 <= rate <= MOST_FALSE_EVENTS:
            raise ValueError(f"false_events must be from 0 to {MOST_FALSE_EVENTS:g}, not {rate}.")
        self._false_events = float(rate)

    @property
    def surprise(self) -> float:
        return float(self._state[SURPRISE])

    def update(self, values: Readings, times: Floats | None = None) -> tuple[Floats, list[Event]]:
        tails = self.model.update(values)
        readings = np.atleast_1d(np.asarray(values))
        labelled = readings.dtype.kind in "UO" and any(isinstance(x, str) for x in readings)
        if labelled:
            readings = np.atleast_1d(np.asarray(values, dtype=object))
            numbers = np.array([0.0 if isinstance(x, str) else np.nan for x in readings])
        else:
            numbers = readings.astype(float)
        events = []
        for at, index, run, mean, spread in _fold(self._state, numbers, tails, self._false_events):
            time = None if times is None else float(times[at])
            value = readings[at] if labelled else float(numbers[at])
            if run == 1:
                expected = None if labelled else (mean - 4 * spread, mean + 4 * spread)
                events.append(Event("outlier", index, at, time, value, expected, float(tails[at])))
            else:
                before, after = (None, None) if labelled else (mean, float(numbers[at]))
                shift = index - run + 1, time, before, after
                events.append(Event("shift", index, at, time, value, None, None, "level", *shift))
        return tails, events

    def arrays(self) -> Arrays:
        return {"state": self._state.copy()}

    def restore(self, arrays: Arrays) -> None:
        require_layout(arrays, like={"state": self._state})
        if not np.isfinite(arrays["state"]).all():
            raise ValueError("Array 'state' must be finite.")
        self._state = arrays["state"].copy()


@kernel
def _fold(
    state: Floats, values: Floats, tails: Floats, rate: float
) -> list[tuple[int, int, int, float, float]]:
    found = []
    for at, value in enumerate(values):
        if np.isnan(value):
            continue
        index, miss = int(state[INDEX]), abs(value - state[MEAN])
        far = state[QUIET] > 100 and miss > 6 * state[SPREAD]
        state[RUN] = far * (state[RUN] + 1)
        if rate > 0 and state[RUN] in (1.0, 8.0):
            found.append((at, index, int(state[RUN]), state[MEAN], state[SPREAD]))
        if state[RUN] == 8:
            state[QUIET] = 0
        if not far:
            state[QUIET] += 1
            state[MEAN] += (value - state[MEAN]) / state[QUIET]
            state[SPREAD] += (abs(value - state[MEAN]) - state[SPREAD]) / state[QUIET]
        if not np.isnan(tails[at]):
            state[SURPRISE] = max(0.98 * state[SURPRISE], -np.log10(tails[at] + 1e-12))
        state[INDEX] += 1
    return found
