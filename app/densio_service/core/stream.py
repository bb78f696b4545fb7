"""One stream: a set of timed readings, and a model that summarises them.

It screens what is written to it. All that passes goes to its history, and what is not late goes to
its learner too. Single readings first gather in a write buffer, since a call into a model costs
many times what a reading does. So call `flush` before reading anything of a stream but its `count`
and `cadence`.
"""

import math
from array import array
from functools import partial
from operator import add
from typing import cast

import numpy as np

import densio
from densio.arrays import Bools, Floats
from densio_service.core.cadence import Cadence
from densio_service.core.commands import Context, Point, Write
from densio_service.core.declaration import DEFAULT_MODELS, Declaration, parameters
from densio_service.core.defaults import Fields, of_model, of_stream, overlaid
from densio_service.core.history import History
from densio_service.core.idempotency import KeyIndex
from densio_service.core.kinds import StreamKind, reconsider_kind
from densio_service.core.labels import Vocabulary, decoded
from densio_service.core.learner import Accepted, Learner
from densio_service.core.outcomes import (
    ACCEPTED,
    DUPLICATE,
    NOT_A_NUMBER,
    REJECTED,
    STALE,
    Receipt,
    Tally,
    explain,
)
from densio_service.core.screening import Entering, Judged, find_repeats, judge, judge_all, select
from densio_service.core.snapshot import Progress
from densio_service.core.timeline import CLOCK_TOLERANCE_SECONDS, Timeline
from densio_service.core.windows import Spans
from densio_service.errors import Problem, Unchanged
from densio_service.limits import BACKFILL_READINGS
from densio_service.readings import Batch, without
from densio_service.schema.events import StoredEvent

BUFFERED_READINGS = 64

NO_NUMBERS = np.empty(0)
"""The allowed values of a stream that declares none, and likewise its missing values."""

UNDECLARED = Declaration()


class Stream:
    kind_rule = staticmethod(reconsider_kind)
    learner_class = Learner

    def __init__(
        self, own: Fields, inherited: Fields, context: Context, model: str | None = None
    ) -> None:
        """`own` was declared for this stream, and `inherited` for prefixes of its name."""
        self._set_declaration(own, inherited)
        self.created = self.updated = context.arrival
        self.sequence = context.sequence  # of the last log entry that touched it
        self.totals = Tally()
        self.keys = KeyIndex()
        self._buffer = array("d")  # of each reading: value, time, whether timed, and arrival
        # The server's sensitivity, the sender's clock lag, and the stream's maintenance.
        self._buffered_under: tuple[float, float, Spans | None] = 0.0, 0.0, None
        self._start_model(self.declaration.model or model or DEFAULT_MODELS["numbers"])

    def _set_declaration(self, own: Fields, inherited: Fields) -> None:
        fields = overlaid(inherited, own)
        self.declaration = Declaration.model_validate(fields) if fields else UNDECLARED
        self.own, self.inherited = own, inherited
        self.missing = np.array(missing) if (missing := self.declaration.missing) else NO_NUMBERS

    def _start_model(self, name: str) -> None:
        self.model_name = name
        self.learner, self.cadence = self.learner_class(self.declaration, name), Cadence()
        self.history = History(self.declaration.readings_kept, self.sequence)
        self.timeline, self.progress = Timeline(), Progress()
        self.states, self.vocabulary = NO_NUMBERS, cast(Vocabulary | None, None)
        if self.model.labelled:
            labels = cast(list[str], self.model.categories)
            self.vocabulary = Vocabulary(labels, is_declared=bool(labels))
        elif self.model.categories:
            self.states = np.array(self.model.categories, dtype=float)

    @property
    def model(self) -> densio.OnlineModel:
        return self.learner.model

    @property
    def count(self) -> int:
        return self.progress.count

    @property
    def takes_labels(self) -> bool:
        return self.vocabulary is not None

    def decode(self, values: Floats) -> Floats | list[str | None]:
        """Values of its history, as the model takes them."""
        if self.vocabulary is None:
            return self._numbers(values)
        return cast(list[str | None], decoded(values, self.vocabulary.by_code()).tolist())

    def _numbers(self, values: Floats) -> Floats:
        """A model that knows the missing values gets them as they are, to report a run of them."""
        is_left_to_model = not len(self.missing) or "missing" in parameters(self.model_name)
        return values if is_left_to_model else self.masked(values)

    def masked(self, values: Floats) -> Floats:
        """With NaN for those that were declared to mean no reading."""
        return values if self.takes_labels else without(self.missing, values)

    def write_point(self, point: Point, context: Context) -> int | Receipt:
        """Like `write`. If the reading is simply accepted, the result is just the count."""
        value, time, arrival, progress = point.value, point.time, context.arrival, self.progress
        if (
            self.vocabulary is not None
            or progress.mismatches
            or self.point_may_repeat(time, arrival)
            or judge(value, time, arrival, self.states, self.missing) != ACCEPTED
            or (point.digest and self.keys.holds(point.digest, point.is_key_reusable))
        ):
            return self.write(point.as_write(), context)
        if point.digest:
            self.keys.add(point.digest)
        if is_timed := not math.isnan(time):
            self.timeline.advance(time, self._ahead_from(arrival))
        else:
            time = arrival
        cadence, schedule = self.cadence, context.schedule
        if cadence.starts_burst(time, arrival):
            self._start_burst(time, arrival)
        maintenance = schedule.spans_of(point.stream) if schedule.windows else None
        conditions = context.false_events, cadence.clock_lag, maintenance
        if conditions != self._buffered_under:
            self.drain_buffer()
            self._buffered_under = conditions
        self._buffer.fromlist([value, time, is_timed, arrival])
        self.updated = arrival
        progress.count += not self.declaration.frozen
        if len(self._buffer) == 4 * BUFFERED_READINGS:
            self.drain_buffer()
        return progress.count

    def _start_burst(self, time: float, arrival: float) -> None:
        was_silent = self.cadence.silent
        self.cadence.start_burst(time, arrival)
        if was_silent and not self.cadence.silent:
            self.drain_buffer()
            self.learner.when_learned(partial(self.learner.end_silence, arrival))

    def point_may_repeat(self, time: float, arrival: float) -> bool:
        """If not, it is neither late nor stale either."""
        timeline = self.timeline
        if not time <= timeline.newest_ever:  # the usual case, untimed readings included
            return False
        return timeline.may_repeat(time, timeline.first_era_to_match(time, arrival))

    def drain_buffer(self) -> None:
        if self._buffer:
            values, times, flags, arrivals = np.array(self._buffer).reshape(-1, 4).T.copy()
            self._buffer, is_timed = array("d"), flags.astype(bool)
            self.history.add(times, values, is_timed, self.timeline.era)
            self._note_newest(times, values)
            self._add_to_totals(Tally(accepted=len(values)))
            default, clock_lag, maintenance = self._buffered_under
            conditions = self.declaration.sensitivity(default), clock_lag, maintenance
            self.learner.add(Accepted(values, times, is_timed, arrivals, *conditions))

    def flush(self) -> None:
        """Learn all that has been accepted, unless it was late."""
        self.drain_buffer()
        self.learner.learn_all()

    def write(self, command: Write, context: Context) -> Receipt:
        """The receipt's scores are filled in as the readings are learned."""
        self.drain_buffer()
        batch, arrival = command.batch, context.arrival
        tails = np.full(len(batch.values), np.nan) if command.scores else None
        tally, rejections = Tally(duplicate=len(batch.values)), {}
        if not (command.digest and self.keys.holds(command.digest, command.is_key_reusable)):
            if batch.labels or self.progress.mismatches or self.takes_labels:
                self._reconsider_kind(batch)
            judged = self.judge(batch, arrival)
            self._compare_with_history(judged, command, context)
            entering = select(judged, arrival)
            self._accept(judged, entering, command, context, tails)
            tally = entering.tally
            rejections = explain(judged.outcomes, batch, arrival) if tally.rejected else {}
            if tally.accepted or tally.missing:
                self.keys.add(command.digest)
        self._add_to_totals(tally)
        self.progress.count += 0 if self.declaration.frozen else tally.accepted
        self.updated = arrival
        return Receipt(tally, self.count, rejections, tails)

    def judge(self, batch: Batch, arrival: float) -> Judged:
        """All that can be said of a batch without the history. It changes nothing."""
        values, outcomes = batch.values, np.zeros(len(batch.values), dtype=np.uint8)
        labels: dict[float, str] = {}
        if self.vocabulary is not None:
            values, labels = self.vocabulary.encode(batch, outcomes)
        elif batch.labels:
            outcomes[list(batch.labels)] = NOT_A_NUMBER
        times = np.full(len(values), np.nan) if batch.times is None else batch.times
        missing = NO_NUMBERS if self.takes_labels else self.missing
        span = judge_all(values, times, arrival, self.states, missing, outcomes)
        return Judged(values, times, outcomes, labels, *span)

    def _compare_with_history(self, judged: Judged, command: Write, context: Context) -> None:
        """Mark the duplicates and the stale readings."""
        timeline, arrival = self.timeline, context.arrival
        times, outcomes = judged.times, judged.outcomes
        earliest, latest = judged.earliest, judged.latest
        first_era = timeline.first_era_to_match(latest, arrival)
        if not timeline.may_repeat(earliest, first_era):
            return
        if context.checked_through < self.history.archived_through:
            raise Unchanged("The write was overtaken by another replica's.")
        is_all_late = timeline.late(np.array(latest), self._ahead_from(arrival))
        if is_all_late and self._follow_clock(latest, arrival):
            return
        held = self.history.unarchived_within(earliest, latest, first_era)
        repeats = find_repeats(times, judged.values, held.times, held.values)
        if command.repeats and context.checked_through >= self.history.began:
            repeats |= np.unpackbits(np.frombuffer(command.repeats, np.uint8), count=len(times)) > 0
        repeats &= outcomes < REJECTED
        has_new_key = command.digest and not command.is_continuation
        goes_on = earliest in (timeline.newest, timeline.newest_past)
        if has_new_key and goes_on and not repeats[times > earliest].any():
            return  # A new key vouches for readings that share the stream's newest time.
        is_late = timeline.late(times, self._ahead_from(arrival)) & (outcomes < REJECTED)
        outcomes[is_late & (times < self.history.stale_before(timeline.era))] = STALE
        outcomes[repeats] = DUPLICATE
        if is_all_late and timeline.run:
            timeline.run.note(times, judged.values, outcomes, latest)

    def _ahead_from(self, arrival: float) -> float:
        """The time from which a reading is ahead of its sensor's usual clock."""
        return arrival - min(self.cadence.clock_lag, 0.0) + CLOCK_TOLERANCE_SECONDS

    def _follow_clock(self, newest: float, arrival: float) -> bool:
        """Note a write that is all late. If the clock has moved, begin a new era, and say so."""
        timeline, run = self.timeline, self.timeline.run
        if not timeline.has_moved(newest, arrival) or run is None:
            return False
        self.flush()
        left, index = timeline.newest_past, max(self.count - 1, 0)
        timeline.begin_era(run)
        self.history.move_newest_to_era(run.readings, timeline.era)
        self._admit_late(*run.dropped_columns())
        self.history.version, self.cadence.clock_lag = self.sequence, run.lag
        began = run.since - run.lag
        self.learner.raise_event(
            StoredEvent("clock", index, newest, arrival, True, before=left, after=began)
        )
        return True

    def _admit_late(self, times: Floats, values: Floats, outcomes: Floats) -> None:
        """Accept what passed for stale or duplicate before the clock was known to have moved."""
        self.history.add(times, values, np.ones(len(times), bool), self.timeline.era)
        missing, stale = int(np.isnan(self.masked(values)).sum()), int((outcomes == STALE).sum())
        accepted, duplicate = len(times) - missing, len(times) - stale
        self._add_to_totals(Tally(accepted, missing, duplicate=-duplicate, stale=-stale))
        self.progress.late += len(times)
        self.progress.count += 0 if self.declaration.frozen else accepted

    def _accept(
        self,
        judged: Judged,
        entering: Entering,
        command: Write,
        context: Context,
        tails: Floats | None,
    ) -> None:
        tally, positions, values, times, is_timed = entering
        if not len(values):
            return
        arrival, is_frozen = context.arrival, self.declaration.frozen
        is_backfill = command.backfill or (not self.count and len(values) > BACKFILL_READINGS)
        self.history.add(times, values, is_timed, self.timeline.era)
        vocabulary, labels = self.vocabulary, judged.labels
        if vocabulary is not None and not is_frozen and set(labels.values()).difference(vocabulary):
            vocabulary.extend(decoded(values, labels).tolist())
        newest = times.item(-1)
        is_old = is_backfill and not is_timed[-1]
        if tally.accepted and not is_old and self.cadence.starts_burst(newest, arrival):
            self._start_burst(newest, arrival)
        if is_frozen:
            self.progress.frozen_until = max(self.progress.frozen_until, newest)
        if (late := self._advance(entering, arrival)) is not None:
            positions, values, times = positions[~late], values[~late], times[~late]
            is_timed = is_timed[~late]
        self._note_newest(times, values)
        readings = self._numbers(values) if vocabulary is None else decoded(values, labels).tolist()
        false_events = self.declaration.sensitivity(context.false_events)
        conditions = false_events, self.cadence.clock_lag, context.schedule.spans_of(command.stream)
        arrivals = np.empty(len(values))
        arrivals.fill(arrival)  # `np.full` takes three times as long.
        scores = None if tails is None else (tails, positions)
        self.learner.add(
            Accepted(readings, times, is_timed, arrivals, *conditions, is_backfill, scores)
        )

    def _advance(self, entering: Entering, arrival: float) -> Bools | None:
        """Move the timeline past readings in time order. Says which were late, if any were."""
        timeline, ahead_from = self.timeline, self._ahead_from(arrival)
        times, late = entering.times[entering.is_timed], None
        if len(times) and times[0] < timeline.newest:
            late = timeline.late(entering.times, ahead_from) & entering.is_timed
            times = times[~timeline.late(times, ahead_from)]
            self.progress.late += (count := int(late.sum()))
            if timeline.run:
                timeline.run.readings += count
        if len(times):
            if past := np.searchsorted(times, ahead_from, "right"):
                timeline.advance(times.item(past - 1), ahead_from)
            timeline.advance(times.item(-1), ahead_from)
        return late

    def _note_newest(self, times: Floats, values: Floats) -> None:
        if len(times):
            progress = self.progress
            progress.last_time, progress.last_value = times.item(-1), _or_none(values.item(-1))
            if self.declaration.frozen:
                progress.frozen_until = max(progress.frozen_until, float(times.max()))

    def _add_to_totals(self, tally: Tally) -> None:
        self.totals = Tally._make(map(add, self.totals, tally))

    def _reconsider_kind(self, batch: Batch) -> None:
        """If the stream switches between numbers and labels, what it learned counts as rejected."""
        progress = self.progress
        if self.declaration.model or self.declaration.frozen:
            progress.mismatches = 0
            return
        labels = len(self.vocabulary or ())
        kind = StreamKind(
            self.takes_labels, self.count, labels, progress.mismatches, self._revisits
        )
        switches, progress.mismatches = self.kind_rule(kind, batch)
        if switches:
            self.flush()
            dropped = self.totals.accepted + self.totals.rejected
            self.totals = self.totals._replace(accepted=0, rejected=dropped)
            self._start_model(DEFAULT_MODELS["numbers" if self.takes_labels else "labels"])

    def _revisits(self) -> bool:
        """Whether a label has followed one that first came after it."""
        self.flush()
        return bool(np.tril(self.model.chain().counts, -1).any())

    def declare(self, fields: Fields) -> None:
        """Take on what the fields add. Raises a Problem if they contradict the stream's model."""
        self.drain_buffer()
        has = of_model(self.declaration.given()) or {"model": self.model_name}
        is_open = not of_model(self.own) and not self.totals.accepted
        if of_model(fields) not in ({}, has, of_model(self.own)) and not is_open:
            raise Problem(
                409,
                "The stream already has another model (see `declared`). Delete it first, or use"
                " another name.",
                declared=has,
            )
        self._redeclare(self.own | fields, self.inherited)

    def inherit(self, fields: Fields) -> None:
        """Take on new defaults. A stream that has readings keeps its model."""
        self.drain_buffer()
        if self.totals.accepted:
            fields = of_model(self.inherited) | of_stream(fields)
        self._redeclare(self.own, fields)

    def _redeclare(self, own: Fields, inherited: Fields) -> None:
        before = self.declaration
        self._set_declaration(own, inherited)
        declaration = self.declaration
        if not self.totals.accepted and of_model(declaration.given()) != of_model(before.given()):
            self._start_model(declaration.model or DEFAULT_MODELS["numbers"])
        elif declaration.of_sensor(self.model_name) != before.of_sensor(self.model_name):
            model = declaration.build(self.model_name)
            self.learner.when_learned(partial(self.learner.reconfigure, model))
            self.progress.is_redeclared = bool(self.count)
        self.learner.when_learned(partial(self.learner.redeclare, declaration))
        if (history := self.history).keep != declaration.readings_kept:
            history.keep, history.version = declaration.readings_kept, self.sequence
            history.set_unarchived(history.unarchived())


def _or_none(value: float) -> float | None:
    return None if math.isnan(value) else value
