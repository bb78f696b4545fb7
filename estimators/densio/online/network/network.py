"""The public class: it checks its input, runs the rule over the scores, and builds the events."""

import json
import math

import numpy as np
from numpy.typing import ArrayLike

from densio.arrays import Floats
from densio.distributions import Distribution
from densio.online.clock import Times, times_of
from densio.online.layout import Arrays, require_layout
from densio.online.model import NoReadingsError
from densio.online.monitor import rule, table
from densio.online.monitor.event import Recovery
from densio.online.network import sizes, state
from densio.online.network.learning import Learner
from densio.online.network.results import Dependency, NetworkEvent
from densio.online.network.rows import as_table
from densio.online.network.scores import GIVEN_OTHERS
from densio.online.network.state import CALM, MAX_SENSORS, SKIPPED, STRAINED
from densio.online.versioned import Versioned

MAX_SUSPECTS = 8

LEAST_BLAME = 1 / 3
"""A suspect has at least this share of the blame of the first."""

JUMP, STRAIN = 1, 2
KINDS = np.array([JUMP] + [STRAIN] * MAX_SENSORS)
"""Of each score: the machine's, then the sensors'."""

SETTINGS = {
    JUMP: table.Setting(floor=4.1, margin=0.0, growth=1.3, memory=2000.0),
    STRAIN: table.Setting(floor=1.58, margin=0.2, growth=1.6, memory=math.inf),
}
"""At the default `false_events`. Real faults often jump less far than an earlier one did."""


class Network(Versioned):
    """Learns how 2 to 64 sensors of one machine move together, and reports when they stop.

    `false_events` is as for a `Monitor`, in 100,000 rows. Events and state do not depend on how
    rows are batched. It watches from the 256th row. docs/network.md explains the method.

    >>> rng = np.random.default_rng(0)
    >>> load = np.sin(np.arange(3000) / 50)[:, None]
    >>> rows = load * [5, 2, -3, 1] + [20, 7, 90, 0] + rng.normal(0, 0.05, (3000, 4))
    >>> rows[2000:2100, 1] = rows[1999, 1]  # It sticks at a usual value.
    >>> network = Network()
    >>> surprise, events = network.update(rows)
    >>> events[0].suspects[0], 2000 < events[0].position < 2020
    (1, True)
    >>> bool(abs(network.expected(2).mean() - rows[-1, 2]) < 0.2)
    True
    """

    paused = False
    """While true, it follows the rows, but raises nothing and learns nothing."""

    def __init__(self, false_events: float = 1.0) -> None:
        self.false_events = false_events
        self._names: tuple[str, ...] = ()
        self._learner: Learner | None = None
        self._rule = rule.blank(len(KINDS))
        # The floors are the limits from the first row judged: the ceilings need no warm-up.
        self._rule["seen"], self._rule["unlearned"] = rule.LIMITED_FROM, rule.MAX_LAG

    @property
    def false_events(self) -> float:
        return self._false_events

    @false_events.setter
    def false_events(self, rate: float) -> None:
        self._rate = rule.effective(rate)
        self._false_events = float(rate)
        self._settings = np.array([SETTINGS[kind] for kind in KINDS.tolist()]).T.copy()
        # A Gaussian tail's threshold grows as the root of log(1 / rate).
        self._settings[0] *= math.sqrt(1 - math.log(self._rate) / math.log(1e6))

    @property
    def count(self) -> int:
        """The rows given."""
        return int(self._rule["index"][0]) + 1

    @property
    def names(self) -> tuple[str, ...]:
        """Those of the first DataFrame's columns, or else the column numbers."""
        return self._names or tuple(map(str, range(self._width)))

    @property
    def watching(self) -> bool:
        """False until it could raise an event."""
        return self._learner is not None and self._learner.is_warm

    @property
    def in_incident(self) -> bool:
        return bool(self._rule["kinds"][0])

    @property
    def surprise(self) -> float:
        """The recent rows' greatest surprise. It halves in 100 rows."""
        return float(self._rule["surprise"][0])

    @property
    def _width(self) -> int:
        return 0 if self._learner is None else len(self._learner.last)

    def dismiss(self) -> None:
        """Drop the open incident with no `Recovery`. Trouble that goes on opens a new one."""
        self._rule["kinds"], self._rule["unlearned"] = 0, rule.MAX_LAG

    def update(
        self, rows: ArrayLike, times: Times | None = None
    ) -> tuple[Floats, list[NetworkEvent]]:
        """`watch`, without the recoveries."""
        surprises, happened = self.watch(rows, times)
        return surprises, [event for event in happened if isinstance(event, NetworkEvent)]

    def watch(
        self, rows: ArrayLike, times: Times | None = None
    ) -> tuple[Floats, list[NetworkEvent | Recovery]]:
        """Learn rows in order. Return each one's surprise, and the events and recoveries.

        A surprise above 1 is past the limit. It is NaN for a row that was not judged. NaN is a
        missing reading, and a row of them is a break. `times`, or a DataFrame's index, only date
        the events. Bad input raises ValueError before any row is learned.
        """
        values, names = as_table(rows, self._width, self._names)
        seconds = times_of(rows if times is None else values[:, 0], times, None)
        seconds = np.full(len(values), np.nan) if seconds is None else seconds
        surprises, start = np.full(len(values), np.nan), 0
        happened: list[NetworkEvent | Recovery] = []
        while start < len(values):
            self._names = self._names or names
            learner = self._learner = self._learner or Learner(state.blank(values.shape[1]))
            block = slice(start, start + int(learner.now["due"]))
            happened += self._watch(learner, values[block], seconds[block], surprises[block], start)
            start = block.stop
        return surprises, happened

    def expected(self, column: int | str) -> Distribution:
        """What a sensor should read in the newest row, given the others. It may be dead."""
        j, learner = self._column(column), self._learned()
        model, counts = learner.gaussian, learner.counts[GIVEN_OTHERS, j]
        if math.isnan(model.centre[j]):
            raise NoReadingsError(f"The network has yet to learn sensor {column!r}.")
        mean, variance = learner.expected(j)
        centre, unit = model.reading(j, mean), float(model.unit[j]) * math.sqrt(variance)
        density = sizes.density(counts, centre, unit)
        return Distribution(atoms={centre: 1.0}) if density is None else Distribution(density)

    def dependencies(self) -> list[Dependency]:
        """Which sensors depend on which directly, strongest first."""
        return self._learned().gaussian.dependencies()

    def _watch(
        self, learner: Learner, rows: Floats, times: Floats, surprises: Floats, offset: int
    ) -> list[NetworkEvent | Recovery]:
        """Take the rows up to the next fit."""
        scores, blame = learner.score(rows, self.paused)
        alarms = np.zeros(len(rows), np.int64)
        happened: list[NetworkEvent | Recovery] = []
        if self.paused or not learner.is_warm:
            self._rule["index"] += len(rows)
            self._rule["onset"] = self.count
            learner.judge(np.full(len(rows), SKIPPED if self.paused else CALM))
            return happened
        batch = self._rule, scores, times, self._settings, KINDS, self._rate, surprises, alarms
        t, action = table.run(*batch, 0)
        while action:
            now = self._rule[0]
            where = int(now["index"]), offset + t, _known(times[t])
            if action == rule.CLOSE:
                surprise = _known(surprises[t]) or 0.0
                happened.append(Recovery(*where, surprise, bool(learner.now["settled"])))
            else:
                learner.now["settled"] &= action != rule.OPEN
                pair = learner.newest(skip=len(rows) - 1 - t)
                happened.append(self._event(learner, where, action == rule.OPEN, pair, blame[t]))
            t, action = table.run(*batch, t + 1)
        learner.judge(np.where(alarms & STRAIN, STRAINED, CALM))
        return happened if self._false_events else []

    def _event(
        self,
        learner: Learner,
        where: tuple[int, int, float | None],
        opens: bool,
        pair: Floats,
        blame: Floats,
    ) -> NetworkEvent:
        now, model, names = self._rule[0], learner.gaussian, self.names
        cause = int(now["cause"])
        is_jump = bool(KINDS[cause] == JUMP)
        blame = np.nan_to_num(blame, nan=-1)
        ranked = np.argsort(-blame, kind="stable")[:MAX_SUSPECTS].tolist()
        suspects = [j for j in ranked if blame[j] >= LEAST_BLAME * blame.max()]
        expected = [model.reading(j, model.expected(pair, j, is_jump)[0]) for j in suspects]
        return NetworkEvent(
            "outlier" if is_jump else "shift",
            *where,
            severity="critical" if now["worst"] >= rule.CRITICAL else "warning",
            opens=opens,
            since=int(now["onset"][cause]),
            since_time=_known(now["onset_time"][cause]),
            suspects=tuple(suspects),
            names=tuple(names[j] for j in suspects),
            values=tuple(pair[0, suspects].tolist()),
            expected=tuple(expected),
        )

    def _learned(self) -> Learner:
        if self._learner is None or not self._learner.counts[GIVEN_OTHERS].any():
            raise NoReadingsError("The network has too few rows yet: it needs about 100.")
        return self._learner

    def _column(self, column: int | str) -> int:
        self._learned()
        if column in self.names:
            return self.names.index(column)
        if isinstance(column, int | np.integer) and 0 <= column < self._width:
            return int(column)
        raise ValueError(f"There is no column {column!r}, only {list(self.names)}.")

    def _arrays(self) -> Arrays:
        arrays: Arrays = {
            "sensors": np.array([self._width], np.int64),
            "names": np.frombuffer(json.dumps(self._names).encode(), np.uint8).copy(),
            **state.RULE_LAYOUT.to_arrays(self._rule),
        }
        if self._learner is not None:
            return {**arrays, **state.layout(self._width).to_arrays(self._learner.state)}
        return arrays

    def _restore(self, arrays: Arrays) -> None:
        require_layout(arrays, like={"sensors": np.zeros(1, np.int64)})
        width = arrays["sensors"].item()
        if width and not 2 <= width <= MAX_SENSORS:
            raise ValueError(f"Array 'sensors' must be from 2 to {MAX_SENSORS}, not {width}.")
        names = _stored_names(arrays, width)
        rules = state.rule_from_arrays(arrays)
        learner = Learner(state.from_arrays(arrays, width)) if width else None
        self._names, self._rule, self._learner = names, rules, learner


def _known(number: float) -> float | None:
    return None if math.isnan(number) else float(number)


def _stored_names(arrays: Arrays, width: int) -> tuple[str, ...]:
    try:
        names = json.loads(arrays["names"].tobytes())
    except (KeyError, ValueError, RecursionError):
        names = None
    if not isinstance(names, list) or len(names) not in (0, width):
        raise ValueError("Array 'names' must be a JSON list with a name for each sensor, or none.")
    return tuple(map(str, names))
