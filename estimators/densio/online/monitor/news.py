"""Decides which findings are events, so that one incident raises one, and acts on them.

An incident is a run of outliers and records, each soon after the last. Only its first is news, and
the shift that it may turn out to be. An outlier is *novel* if it is unlike all earlier readings
(records.py). One that is not may be the stream's habit, such as a nightly job.
"""

from densio.numerics.jit import jit, jit_leaf
from densio.online.monitor import records, series, surprise, unrest
from densio.online.monitor.evidence import KINDS
from densio.online.monitor.findings import (
    IN_ERRORS,
    IN_READINGS,
    LEVEL_RECORD,
    OUTLIER,
    is_evidence,
    is_shift,
)
from densio.online.monitor.ranks import Record

INCIDENT_GAP = 64
"""An incident ends after so many readings without an outlier or a record."""

QUIET = 128
"""Nothing is news for so many readings after a shift."""

RECURRING = 360
"""So soon after the last incident, an outlier is news only if it is novel."""

GRADUAL = 0.5
"""Evidence that took this share of the time since the last shift is a drift, and no news."""


@jit
def is_news(watch: Record, finding: int) -> bool:
    if watch.seen <= watch.quiet_until:
        return False
    if is_evidence(finding):
        return _slowness(watch, finding) < GRADUAL
    if is_shift(finding):
        too_young_to_tell = watch.seen < series.FENCED_FROM + RECURRING
        return bool(watch.aftermath.novel or not (watch.restless or too_young_to_tell))
    if watch.seen <= watch.incident_until:
        return False
    return bool(watch.novel or not (watch.restless or _is_recurring(watch)))


@jit_leaf
def is_routine(watch: Record) -> bool:
    """Whether the newest outlier is just what a restless stream does."""
    return bool(watch.restless and not watch.novel)


@jit_leaf
def _is_recurring(watch: Record) -> bool:
    """Whether the last incident, or the warm-up that would have hidden one, was not long ago."""
    return bool(watch.seen < max(watch.incident_until, series.FENCED_FROM) + RECURRING)


@jit_leaf
def _slowness(watch: Record, finding: int) -> float:
    """The share of the time since the last shift that the evidence for this one took."""
    watched = watch.errors if finding >= IN_ERRORS else watch.readings
    run = watched.evidence.runs[(finding - IN_READINGS) % KINDS]
    return float(run / max(watch.readings.histogram.length, 1))


@jit_leaf
def act_on(watch: Record, finding: int) -> None:
    """Draw the consequences of a finding, whether it was news or not."""
    was_news = is_news(watch, finding)
    if was_news:
        surprise.note(watch, 1.0)
    if is_evidence(finding):
        unrest.note_evidence(watch, _slowness(watch, finding))
    if is_shift(finding):
        unrest.note_shift(watch)
        watch.quiet_until, watch.step = watch.seen + QUIET, 0.0
        series.restart(watch.readings)
        series.restart(watch.errors)
    else:
        _extend_incident(watch, finding, was_news)


@jit_leaf
def _extend_incident(watch: Record, finding: int, was_news: bool) -> None:
    """Begin or prolong the incident to which an outlier or a record belongs."""
    begins = watch.seen > watch.incident_until
    if begins and finding == OUTLIER and _is_recurring(watch):
        unrest.note_recurring_outlier(watch)
    if is_routine(watch):
        return
    if was_news and finding != OUTLIER:
        watch.records.habit += records.HABIT
    if was_news and finding == LEVEL_RECORD:
        watch.quiet_until = watch.seen + QUIET
    if begins:
        watch.incident_from = watch.seen
    watch.incident_until = watch.seen + INCIDENT_GAP
