"""The public class: it checks its input, runs the compiled loop, and builds the events."""

import math
from collections.abc import Sequence
from numbers import Real

import numpy as np

from densio.arrays import Floats
from densio.online import migrations
from densio.online.clock import Times
from densio.online.layout import Arrays
from densio.online.model import ABSENT, OnlineModel, Readings, Trace, as_readings
from densio.online.monitor import describe, labels, pipeline, rule, state
from densio.online.monitor.event import Event, Recovery
from densio.online.versioned import Versioned

Limits = tuple[float | None, float | None]


class Monitor(Versioned):
    """Gives readings to a model, and reports the incidents among them.

    `false_events` is how many events a steady stream may raise in 100,000 readings. 0 turns off all
    but those of `limits`, the least and the most that a reading may be. Events and state do not
    depend on how readings are batched. Its `arrays` leave out the model's, and these settings.
    docs/monitor.md explains the method.

    >>> import densio
    >>> readings = np.random.default_rng(0).normal(20, 1, 3000)
    >>> readings[1000], readings[2000:] = 35, readings[2000:] + 2
    >>> tails, (spike, step) = Monitor(densio.Adaptive()).update(readings)
    >>> spike.kind, spike.index, spike.value, spike.severity
    ('outlier', 1000, 35.0, 'warning')
    >>> step.change, round(step.since, -1), round(step.before), round(step.after)
    ('level', 2000, 20, 22)
    """

    MIGRATIONS = migrations.MONITOR

    __slots__ = ("_effective", "_false_events", "_limits", "_range", "_state", "model", "paused")

    _limits: Limits | None

    def __init__(
        self,
        model: OnlineModel,
        false_events: float = 1.0,
        limits: Sequence[float | None] | None = None,
    ) -> None:
        self.model = model
        self.false_events = false_events
        self.limits = limits
        self.paused = False
        """While true the model follows the readings, but the monitor raises and learns nothing."""
        self._state = state.blank(model.count)

    @property
    def false_events(self) -> float:
        return self._false_events

    @false_events.setter
    def false_events(self, rate: float) -> None:
        self._effective, self._false_events = rule.effective(rate), float(rate)

    @property
    def limits(self) -> Limits | None:
        """A reading outside them opens an incident. Either may be None. Labels have none."""
        return self._limits

    @limits.setter
    def limits(self, limits: Sequence[float | None] | None) -> None:
        if limits is None:
            self._limits, self._range = None, (-math.inf, math.inf)
            return
        ends = list(limits) if np.iterable(limits) else []
        known = [end for end in ends if end is not None]
        are_finite = all(isinstance(end, Real) and math.isfinite(end) for end in known)
        if len(ends) != 2 or not are_finite or known != sorted(known):
            raise ValueError(f"limits must be a low and a high, each finite or None, not {limits}.")
        low, high = (None if end is None else float(end) for end in ends)
        self._limits = (low, high) if known else None
        self._range = -math.inf if low is None else low, math.inf if high is None else high

    @property
    def surprise(self) -> float:
        """How far the recent readings went towards an event: 1 is all the way.

        It halves in 100 readings, and is about 0.5 on a steady stream. Beyond 1 it is
        logarithmic, up to 10: 2 is a reading ten times as far out as an outlier has to be.
        """
        return float(self._state["rule"]["surprise"][0])

    @property
    def watching(self) -> bool:
        """Whether it has seen enough to report an outlier."""
        now = self._state[0]
        if self.model.labelled:
            changes = now["labels"]["changes"]
            return bool(now["seen"] >= labels.MIN_READINGS or changes >= labels.MIN_CHANGES)
        return bool(now["rule"]["limit"][state.HIGH] < rule.UNBOUNDED)

    @property
    def in_incident(self) -> bool:
        return bool(self._state["rule"]["kinds"][0])

    def dismiss(self) -> None:
        """Drop the open incident with no `Recovery`. Trouble that goes on opens a new one."""
        self._state["rule"]["kinds"], self._state["rule"]["unlearned"] = 0, rule.MAX_LAG

    def update(
        self, values: Readings, times: Times | None = None, *, stamps: Floats | None = None
    ) -> tuple[Floats, list[Event]]:
        """`watch`, without the recoveries."""
        tails, reports = self.watch(values, times, stamps=stamps)
        return tails, [r for r in reports if isinstance(r, Event)] if reports else []

    def watch(
        self, values: Readings, times: Times | None = None, *, stamps: Floats | None = None
    ) -> tuple[Floats, list[Event | Recovery]]:
        """Update the model. Return its tails, and what these readings did to incidents, in order.

        `times` go to the model, and date the events. `stamps` date them in their place.
        """
        model, labelled = self.model, self.model.labelled
        times = model.times_of(values, times)
        dates = times if stamps is None else model.times_of(values, stamps)
        dates = ABSENT if dates is None else dates
        trace = model.trace(values, times)
        if self.paused:
            self._skip(trace)
            return trace.tails, []
        low, high = (-math.inf, math.inf) if labelled else self._range
        given = self._given(values, trace) if self._limits and not labelled else trace.readings
        arrays = self._state, *trace, given, dates
        enabled = pipeline.ALL_CAUSES if self._false_events else pipeline.ONLY_LIMITS
        batch = *arrays, self._effective, low, high, enabled, labelled
        position, action = pipeline.fold(*batch, 0)
        if not action:
            return trace.tails, []
        reports = []
        shown = np.ravel(np.asarray(values, dtype=object)) if labelled else as_readings(values)
        while action:
            value = str(shown[position]) if labelled else float(shown[position])
            time = describe.as_time(dates[position]) if len(dates) else None
            reports.append(self._report(action, position, time, value, trace))
            position, action = pipeline.fold(*batch, position + 1)
        return trace.tails, reports

    def _given(self, values: Readings, trace: Trace) -> Floats:
        """The values that limits hold for. One that only looks like a code may be a real one."""
        given = as_readings(values)
        if len(trace.codes) and self.model.missing:
            return np.where(np.isin(given, self.model.missing), np.nan, given)
        return given

    def _skip(self, trace: Trace) -> None:
        counted = np.count_nonzero(~np.isnan(trace.readings)) + np.count_nonzero(trace.codes)
        self._state["rule"]["index"] += counted
        self._state["gap"] += len(trace.readings)

    def _report(
        self, action: int, position: int, time: float | None, value: float | str, trace: Trace
    ) -> Event | Recovery:
        now = self._state[0]
        index = int(now["rule"]["index"])
        if action == rule.CLOSE:
            return Recovery(index, position, time, value, describe.has_settled(now))
        fields = describe.event(now, self.model.labelled, trace.forecasts[position:][:1])
        if isinstance(value, float):  # An angle is reported in the turn in which it was given.
            fields = describe.moved(fields, value - float(trace.readings[position]))
        if fields["kind"] == "limit":
            fields["expected"] = self._limits
        elif fields["kind"] == "outlier" and not math.isnan(trace.tails[position]):
            fields["tail"] = float(trace.tails[position])
        opens = action == rule.OPEN
        return Event(index=index, position=position, time=time, value=value, opens=opens, **fields)

    def _arrays(self) -> Arrays:
        return state.LAYOUT.to_arrays(self._state)

    def _restore(self, arrays: Arrays) -> None:
        self._state = state.from_arrays(arrays)
