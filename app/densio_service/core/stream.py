"""One stream: a deterministic fold of the commands addressed to it. No I/O, no clock.

A model's state does not depend on how its readings were batched, so a stream may learn a reading
later than it accepts it. That is used in two ways:

- Single readings wait in a short backlog and are learned together, since a call into a model costs
  many times what a reading does.
- A large batch is screened at once, but learned in lots, with other requests served in between.

Whatever reads or changes the model calls `_catch_up` first, so no answer shows the delay.
"""

import math
from array import array
from collections.abc import Callable
from functools import partial
from operator import add

import numpy as np

import densio
from densio.arrays import Floats
from densio.online.model import WARM_UP
from densio_service.core.cadence import Pulse
from densio_service.core.commands import (
    SNAPSHOT_FORMAT,
    Point,
    Snapshot,
    Write,
    pack,
    unpack,
)
from densio_service.core.declaration import DEFAULT_KEEP, Declaration
from densio_service.core.event_log import Incidents
from densio_service.core.idempotency import SEAL_BYTES, Seals
from densio_service.core.labels import Vocabulary, suggests_labels
from densio_service.core.outcomes import NOT_A_NUMBER, Receipt, Tally, explain
from densio_service.core.recent import Recent, Remembered
from densio_service.errors import Problem
from densio_service.limits import SECONDS_AHEAD
from densio_service.readings import Batch

ANY_NUMBER = np.empty(0), frozenset[float]()
"""The allowed values, as an array and as a set, of a stream that declares none."""

BACKLOG = 64
"""The most single readings that wait to be learned."""

LARGE_BATCH, LOT = 8192, 1024
"""A batch of more than LARGE_BATCH readings is learned in lots of LOT."""


class Stream:
    def __init__(self, declaration: Declaration, created: float, model: str | None = None) -> None:
        self.declaration = declaration
        self.created = self.updated = created
        self.sequence = 0  # of the last log entry that touched it
        self._totals = Tally()
        self._backlog = array("d")  # value, time and arrival of each reading in it
        self._lots: list[Callable[[], object]] = []  # Each learns one lot; the last is due first.
        self.seals = Seals()
        self.default_false_events = 0.0  # the server's setting, as logged with the last write
        self._begin(declaration.model or model or "adaptive")

    def _begin(self, model: str) -> None:
        """Start with an empty model of this kind."""
        declaration = self.declaration
        self.model_name, self._model = model, declaration.build(model)
        self._model.frozen = bool(declaration.frozen)
        self._incidents = Incidents(self._model)
        self.count = 0  # readings learned, the backlog included
        self._recent = Recent(declaration.readings_kept)
        self._strays = 0  # labels in a row that were sent to a stream of numbers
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
        self._catch_up()
        return self._model

    @property
    def totals(self) -> Tally:
        self._catch_up()
        return self._totals

    @property
    def incidents(self) -> Incidents:
        self._catch_up()
        return self._incidents

    @property
    def pulse(self) -> Pulse:
        return self._incidents.pulse

    @property
    def _false_events(self) -> float:
        return self.declaration.sensitivity(self.default_false_events)

    def use_default(self, false_events: float) -> None:
        """Take on the server's sensitivity, for the readings that come from now on."""
        self._catch_up()
        self.default_false_events = false_events

    @property
    def takes_labels(self) -> bool:
        return self._vocabulary is not None

    def defer(self, point: Point, arrival: float) -> bool:
        """Accept a reading into the backlog if it plainly passes every rule. Says if it did."""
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
            self._catch_up()
        return True

    @property
    def has_lots(self) -> bool:
        return bool(self._lots)

    def learn_a_lot(self) -> None:
        if self._lots:
            self._lots.pop()()

    def _catch_up(self) -> None:
        """Learn all that has been accepted. Any lots came before the backlog."""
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
            self._catch_up()  # Waiting readings are judged by the lag known when they came.
            self.pulse.clock_lag = lag
        self.pulse.beat(time, arrival)

    def write(self, command: Write, arrival: float) -> Receipt:
        """The receipt of a large batch has its scores only once all lots have been learned."""
        self._catch_up()
        batch = command.batch
        seals = [seal for seal in (command.seal, self.seals.of_content(batch, arrival)) if seal]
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
        # A load is old readings in bulk. Those without times say nothing about the present.
        is_load = command.history or (not self.count and len(values) > DEFAULT_KEEP)
        if tally.accepted:
            newest = times.item(-1)
            if self.pulse.is_due(newest, arrival) and not (is_load and newest == arrival):
                self._beat(newest, arrival)
        false_events = self._false_events

        def learn(lot: slice) -> None:
            part = values[lot] if vocabulary is None else vocabulary.decode(values[lot], new_labels)
            scores = self._incidents.learn(part, times[lot], arrivals[lot], false_events, is_load)
            self._extend_vocabulary()
            if tails is not None:
                tails[order[lot]] = scores

        if len(values) > LARGE_BATCH:
            starts = reversed(range(0, len(values), LOT))
            self._lots = [partial(learn, slice(start, start + LOT)) for start in starts]
        else:
            learn(slice(None))
        return tally, explain(outcomes, batch, arrival) if tally.rejected else {}

    def _extend_vocabulary(self) -> None:
        """Add the labels that the model has learned since the last call."""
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
        if not (batch.labels or np.isfinite(batch.values).any()):
            return
        wants_labels = suggests_labels(batch)
        if wants_labels == self.takes_labels:
            self._strays = 0
            return
        self._strays += len(batch.labels)
        if not wants_labels or self.count == 0 or self._strays >= WARM_UP:
            dropped = self.totals.accepted + self.totals.rejected
            self._totals = self.totals._replace(accepted=0, rejected=dropped)
            self._begin("markov" if wants_labels else "adaptive")

    def declare(self, new: Declaration) -> None:
        """Take on what `new` adds. Raises a Problem if it contradicts the stream."""
        self._catch_up()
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
        self._catch_up()
        last = self._recent.last_value()
        values = last.tolist() if self._vocabulary is None else self._vocabulary.decode(last)
        return values[0] if values else None

    def recent(self) -> Remembered:
        self._catch_up()
        readings = self._recent.readings()
        values = readings["value"].copy()
        return Remembered(
            times=readings["time"].copy(),
            values=values if self._vocabulary is None else self._vocabulary.decode(values),
            timed=~np.isnan(readings["lead"]),
        )

    def snapshot(self) -> Snapshot:
        self._catch_up()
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
        stream.model.restore(unpack(snapshot.arrays))
        stream._incidents = Incidents.restored(stream.model, snapshot)
        stream._extend_vocabulary()
        stream._recent = Recent.restored(declaration.readings_kept, unpack(snapshot.recent))
        stream._strays = snapshot.strays
        stream.seals.add(snapshot.seals)
        stream._totals, stream.updated = Tally(*snapshot.totals), snapshot.updated
        stream.count = stream.model.count
        return stream
