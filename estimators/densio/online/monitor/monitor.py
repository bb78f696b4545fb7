"""The public class: it checks its input, runs the compiled loop, and builds the events."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats
from densio.online import migrations
from densio.online.layout import Arrays
from densio.online.model import ABSENT, OnlineModel, Readings, Times
from densio.online.monitor import diagnosis, pipeline, state
from densio.online.monitor.event import Event
from densio.online.monitor.findings import NOTHING, OUTLIER, RECORD
from densio.online.versioned import Versioned

MAX_FALSE_EVENTS = 1000.0

MIN_FALSE_EVENTS = 1e-9
"""A lower setting, other than 0, acts as this one."""


class Monitor(Versioned):
    """Gives readings to a model, and reports the outliers and shifts among them.

    `false_events` is how many events of both kinds a steady stream may raise in 100,000 readings.
    0 turns them off. Events and state do not depend on how readings are batched. A monitor needs
    192 readings of its own to report outliers (900 for a new label), and 450 for its full
    sensitivity to shifts. Its `arrays` leave out the model's. docs/monitor.md explains the method.

    >>> import densio
    >>> readings = np.random.default_rng(0).normal(20, 1, 3000)
    >>> readings[1000], readings[2000:] = 35, readings[2000:] + 2
    >>> tails, (spike, step) = Monitor(densio.Adaptive()).update(readings)
    >>> spike.kind, spike.index, spike.value
    ('outlier', 1000, 35.0)
    >>> step.change, round(step.since, -1), round(step.before), round(step.after)
    ('level', 2000, 20, 22)
    """

    MIGRATIONS = migrations.MONITOR

    __slots__ = ("_effective_false_events", "_false_events", "_state", "model")

    def __init__(self, model: OnlineModel, false_events: float = 1.0) -> None:
        self.model = model
        self.false_events = false_events
        self._state = state.blank(model.count)

    @property
    def false_events(self) -> float:
        return self._false_events

    @false_events.setter
    def false_events(self, rate: float) -> None:
        if not 0 <= rate <= MAX_FALSE_EVENTS:
            raise ValueError(f"false_events must be from 0 to {MAX_FALSE_EVENTS:g}, not {rate}.")
        self._false_events = float(rate)
        # With events off, the monitor runs as at the default, but returns none.
        self._effective_false_events = max(self._false_events or 1.0, MIN_FALSE_EVENTS)

    @property
    def surprise(self) -> float:
        """How far the recent readings went towards an event: 1 is all the way.

        It halves in 100 readings, and is about 0.4 on a steady stream. Beyond 1 it is
        logarithmic, up to 10: 2 is a reading ten times as far out as an outlier has to be.
        """
        return float(self._state["surprise"][0])

    def update(
        self, values: Readings, times: Times | None = None, *, stamps: Floats | None = None
    ) -> tuple[Floats, list[Event]]:
        """Update the model. Return its tails, and the events that these readings raised.

        `times` go to the model, and date the events. `stamps` date them in their place.
        """
        given = self.model.times_of(values, times)
        dates = given if stamps is None else self.model.times_of(values, stamps)
        times = ABSENT if dates is None else dates
        labelled, false_events = self.model.labelled, self._effective_false_events
        tails, numbers, forecasts, *_ = self.model.trace(values, given)
        batch = self._state, numbers, forecasts, tails, times, false_events, labelled
        position, finding = pipeline.fold(*batch, 0, NOTHING)
        if not finding:
            return tails, []
        events = []
        readings = np.ravel(np.asarray(values, dtype=object)) if labelled else numbers
        while finding:
            if self._false_events:
                events.append(self._event(finding, position, readings, times, tails))
            position, finding = pipeline.fold(*batch, position + 1, finding)
        return tails, events

    @np.errstate(all="ignore")  # Near the largest numbers, a level or a spread may overflow.
    def _event(
        self, finding: int, position: int, readings: NDArray[Any], times: Floats, tails: Floats
    ) -> Event:
        now, labelled = self._state[0], self.model.labelled
        index, tail = int(now["index"]) - 1, float(tails[position])
        time = diagnosis.as_time(times[position]) if len(times) else None
        value = str(readings[position]) if labelled else float(readings[position])
        if finding in (OUTLIER, RECORD):
            expected = None if labelled else diagnosis.expected_range(now, finding)
            known_tail = None if math.isnan(tail) else tail
            return Event("outlier", index, position, time, value, expected, known_tail)
        details = diagnosis.shift(now, finding, labelled)
        return Event("shift", index, position, time, value, **details)

    def _arrays(self) -> Arrays:
        return state.LAYOUT.to_arrays(self._state)

    def _restore(self, arrays: Arrays) -> None:
        self._state = state.from_arrays(arrays)
