"""One stream: a deterministic fold of the commands addressed to it. No I/O, no clock.

A model's state does not depend on how its readings were batched. So single readings that plainly
pass every rule wait in a short backlog, and are learned together when it is full or when anyone
looks at the stream: a call into a model costs many times what a reading does. And a very
large batch is screened at once but learned in lots, between other requests.
"""

import math
from array import array
from collections.abc import Callable
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

import densio
from densio.arrays import Bools, Floats
from densio.online.model import WARM_UP
from densio_service.errors import Problem
from densio_service.limits import SECONDS_AHEAD
from densio_service.readings import Batch
from densio_service.streams.declaration import DEFAULT_KEEP, Declaration
from densio_service.streams.incidents import Incidents
from densio_service.streams.keys import SEAL_BYTES, Seals, seal_content
from densio_service.streams.labels import Vocabulary
from densio_service.streams.outcomes import NOT_A_NUMBER, Receipt, Tally, explain
from densio_service.streams.pulse import Pulse
from densio_service.streams.recent import Recent
from densio_service.streams.records import (
    SNAPSHOT_FORMAT,
    Point,
    Snapshot,
    Write,
    encode,
    pack,
    unpack,
)

ANY_NUMBER = np.empty(0), frozenset[float]()
"""The allowed values, as an array and as a set, of a stream that declares none."""

BACKLOG = 64
"""The most readings that wait to be learned."""

LARGE_BATCH, LOT = 8192, 1024
"""More readings than the first are learned so many at a time."""


class Remembered(NamedTuple):
    """A stream's recent readings, in the order learned."""

    times: Floats
    values: Floats | list[str | None]
    timed: Bools
    """Whether the sender gave the time."""


class Stream:
    def __init__(self, declaration: Declaration, created: float, model: str | None = None) -> None:
        self.declaration = declaration
        self.created = self.updated = created
        self.sequence = 0  # of the last log entry that touched it
        self._totals = Tally()
        self._backlog = array("d")  # value, time and arrival of each reading in it
        self._lots: list[Callable[[], object]] = []  # the next one last; all before the backlog
        self.seals = Seals()
        self.default_false_events = 0.0  # as logged with its last command
        self._begin(declaration.model or model or "adaptive")

    def _begin(self, model: str) -> None:
        """Start with an empty model of this kind."""
        declaration = self.declaration
        self.model_name, self._model = model, declaration.build(model)
        self._model.frozen = bool(declaration.frozen)
        self._incidents = Incidents(self._model)
        self.count = 0  # readings learned, the backlog included
        self._recent = Recent(declaration.readings_kept)
        self._strays = 0  # labels in a row, among numbers
        self._states, self._state_set = ANY_NUMBER
        self._vocabulary: Vocabulary | None = None
        if isinstance(self.model, densio.Markov) and declaration.edges is None:
            states = self.model.states
            if states and not isinstance(states[0], str):
                self._states, self._state_set = np.array(states, dtype=float), frozenset(states)
            else:
                self._vocabulary = Vocabulary(declared=bool(states))
                self._vocabulary.add(states)

    @property
    def model(self) -> densio.OnlineModel:
        self._learn_backlog()
        return self._model

    @property
    def totals(self) -> Tally:
        self._learn_backlog()
        return self._totals

    @property
    def incidents(self) -> Incidents:
        self._learn_backlog()
        return self._incidents

    @property
    def pulse(self) -> Pulse:
        return self._incidents.pulse

    @property
    def _false_events(self) -> float:
        return self.declaration.sensitivity(self.default_false_events)

    def use_default(self, false_events: float) -> None:
        self._learn_backlog()
        self.default_false_events = false_events

    @property
    def takes_labels(self) -> bool:
        return self._vocabulary is not None

    def defer(self, point: Point, arrival: float) -> bool:
        """Accept a reading into the backlog, unless it needs `write` to judge it."""
        value, time, recent = point.value, point.time, self._recent
        is_untimed = math.isnan(time)
        if not (
            (is_untimed or recent.newest < time <= arrival + SECONDS_AHEAD)
            and math.isfinite(value)
            and (not self._state_set or value in self._state_set)
            and not (self._strays or self._model.frozen)
            and self._vocabulary is None
            and not (point.seal and self.seals.holds(point.seal))
        ):
            return False
        if point.seal:
            self.seals.add(point.seal)
        moment = arrival if is_untimed else time
        if self._incidents.pulse.is_due(moment, arrival):
            self._beat(moment, arrival)
        self._backlog.fromlist([value, time, arrival])
        if moment > recent.newest:
            recent.newest = moment
        self.updated = arrival
        self.count += 1
        if len(self._backlog) == 3 * BACKLOG:
            self._learn_backlog()
        return True

    @property
    def has_lots(self) -> bool:
        return bool(self._lots)

    def learn_a_lot(self) -> None:
        if self._lots:
            self._lots.pop()()

    def _learn_backlog(self) -> None:
        while self._lots:
            self.learn_a_lot()
        if self._backlog:
            values, times, arrivals = np.array(self._backlog).reshape(-1, 3).T.copy()
            self._backlog = array("d")
            self._recent.remember(values, times, arrivals)
            self._incidents.learn(values, times, arrivals, self._false_events)
            self._totals = Tally(self._totals.accepted + len(values), *self._totals[1:])

    def _beat(self, time: float, arrival: float) -> None:
        if (lag := self.pulse.follow_lag(time, arrival)) != self.pulse.clock_lag:
            self._learn_backlog()  # under the lag that it came with
            self.pulse.clock_lag = lag
        self.pulse.beat(time, arrival)

    def write(self, command: Write, arrival: float) -> Receipt:
        self._learn_backlog()
        batch = command.batch
        seals = [seal for seal in (command.seal, self._seal_of_content(batch, arrival)) if seal]
        tails = np.full(len(batch.values), np.nan) if command.scores else None
        rejections: dict[int, str] = {}
        if any(map(self.seals.holds, seals)):
            tally = Tally(duplicate=len(batch.values))
        else:
            if batch.labels or self._strays or self._vocabulary is not None:
                self._reconsider_kind(batch)
            tally, rejections = self._take(command, arrival, tails)
            if seals and (tally.accepted or tally.missing):
                self.seals.add(b"".join(seals))
        self._totals = Tally._make(map(add, self._totals, tally))
        self.count += 0 if self._model.frozen else tally.accepted
        self.updated = arrival
        return Receipt(tally, self.count, rejections, tails)

    def _seal_of_content(self, batch: Batch, arrival: float) -> bytes:
        """Forgotten times from a fast clock never go stale, so such a batch is its own key."""
        if batch.times is None or len(batch.times) < 2 or np.isnan(latest := batch.times.max()):
            return b""
        is_ahead = arrival < latest <= arrival + SECONDS_AHEAD
        content = seal_content(encode(batch)) if is_ahead or self.seals else b""
        return content if is_ahead or (content and self.seals.holds(content)) else b""

    def _take(
        self, command: Write, arrival: float, tails: Floats | None
    ) -> tuple[Tally, dict[int, str]]:
        """Screen the readings, and learn those that pass. That fills in their `tails`."""
        batch, vocabulary = command.batch, self._vocabulary
        values, outcomes = batch.values, np.zeros(len(batch.values), dtype=np.uint8)
        if vocabulary is not None:
            values, new_labels = vocabulary.encode(batch, outcomes)
        elif batch.labels:
            outcomes[list(batch.labels)] = NOT_A_NUMBER
        tally, order, values, times, arrivals = self._recent.admit(
            values, batch.times, arrival, self._states, outcomes
        )
        is_load = command.history or (not self.count and len(values) > DEFAULT_KEEP)
        if tally.accepted:
            newest = times.item(-1)
            if self.pulse.is_due(newest, arrival) and not (is_load and newest == arrival):
                self._beat(newest, arrival)
        false_events = self._false_events

        def learn(lot: slice) -> None:
            part = values[lot] if vocabulary is None else vocabulary.decode(values[lot], new_labels)
            scores = self._incidents.learn(part, times[lot], arrivals[lot], false_events, is_load)
            self._catch_up_vocabulary()
            if tails is not None:
                tails[order[lot]] = scores

        if len(values) > LARGE_BATCH:
            starts = reversed(range(0, len(values), LOT))
            self._lots = [partial(learn, slice(start, start + LOT)) for start in starts]
        else:
            learn(slice(None))
        return tally, explain(outcomes, batch, arrival) if tally.rejected else {}

    def _catch_up_vocabulary(self) -> None:
        if self._vocabulary is not None and isinstance(self._model, densio.Markov):
            self._vocabulary.add(self._model.states[len(self._vocabulary) :])

    def _reconsider_kind(self, batch: Batch) -> None:
        """Let an undeclared stream change between numbers and labels while it warms up.

        Sensors boot with "ERR", so numbers displace labels at once, but labels need a long run to
        displace numbers. What the stream had learned then counts as rejected.
        """
        if self.declaration.model or self._model.frozen or not self._model.warming_up:
            self._strays = 0
            return
        numbers = batch.values[np.isfinite(batch.values)]
        if not (len(numbers) or batch.labels):
            return
        suggests_labels = len(set(batch.labels.values())) > len(np.unique(numbers))
        if suggests_labels == self.takes_labels:
            self._strays = 0
            return
        self._strays += len(batch.labels)
        if not suggests_labels or self.count == 0 or self._strays >= WARM_UP:
            dropped = self.totals.accepted + self.totals.rejected
            self._totals = self.totals._replace(accepted=0, rejected=dropped)
            self._begin("markov" if suggests_labels else "adaptive")

    def declare(self, new: Declaration) -> None:
        """Take on what `new` adds. Raises a Problem if it contradicts the stream."""
        self._learn_backlog()
        has, wants = self.declaration.of_model(), new.of_model()
        is_blank = not has and not self.totals.accepted
        has = has or {"model": self.model_name}
        if wants and wants != has and not is_blank:
            raise Problem(
                409,
                "The stream already has another model (see `declared`). Delete it first, or use"
                " another name.",
                declared=has,
            )
        self.declaration = Declaration.model_validate(self.declaration.given() | new.given())
        if new.model and is_blank:
            self._begin(new.model)
        self.model.frozen = bool(self.declaration.frozen)
        if new.keep:
            self._recent = Recent.restored(new.keep, self._recent.arrays())

    def last_value(self) -> float | str | None:
        self._learn_backlog()
        last = self._recent.last_value()
        values = last.tolist() if self._vocabulary is None else self._vocabulary.decode(last)
        return values[0] if values else None

    def recent(self) -> Remembered:
        self._learn_backlog()
        readings = self._recent.readings()
        values = readings["value"].copy()
        return Remembered(
            times=readings["time"].copy(),
            values=values if self._vocabulary is None else self._vocabulary.decode(values),
            timed=~np.isnan(readings["lead"]),
        )

    def snapshot(self) -> Snapshot:
        self._learn_backlog()
        return Snapshot(
            format=SNAPSHOT_FORMAT,
            declaration=self.declaration.given(),
            model=self.model_name,
            model_version=self.model.VERSION,
            arrays=pack(self.model.arrays()),
            recent=pack(self._recent.arrays()),
            seals=bytes(self.seals),
            totals=self.totals,
            strays=self._strays,
            created=self.created,
            updated=self.updated,
            **self._incidents.stored(),
        )

    @classmethod
    def restored(cls, snapshot: Snapshot) -> "Stream":
        """Raises ValueError for a snapshot that is damaged or from a newer Densio."""
        declaration = Declaration.model_validate(snapshot.declaration)
        if snapshot.model not in ("adaptive", "markov") or len(snapshot.seals) % SEAL_BYTES:
            raise ValueError("It names an unknown model, or its keys are damaged.")
        stream = cls(declaration, snapshot.created, snapshot.model)
        if snapshot.model_version != stream.model.VERSION:
            raise ValueError(f"Its model has the unknown version {snapshot.model_version}.")
        stream.model.restore(unpack(snapshot.arrays))
        stream._incidents = Incidents.restored(stream.model, snapshot)
        stream._catch_up_vocabulary()
        stream._recent = Recent.restored(declaration.readings_kept, unpack(snapshot.recent))
        stream._strays = snapshot.strays
        stream.seals.add(snapshot.seals)
        stream._totals, stream.updated = Tally(*snapshot.totals), snapshot.updated
        stream.count = stream.model.count
        return stream
