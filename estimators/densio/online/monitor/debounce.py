"""Decides which findings are events, so that one incident raises one, and acts on them.

An incident is a run of outliers and records, each soon after the last. Only its first is an event,
and the shift that it may turn out to be. An outlier is novel if it is unlike all earlier readings
(records.py). One that is not may be routine, such as a nightly job.
"""

from densio.numerics.jit import jit, jit_inline
from densio.online.monitor import records, series, stationarity, surprise
from densio.online.monitor.baseline import Record
from densio.online.monitor.cusum import KINDS
from densio.online.monitor.findings import (
    ERRORS_CUSUM,
    LEVEL_RECORD,
    OUTLIER,
    READINGS_CUSUM,
    is_cusum,
    is_shift,
)

INCIDENT_GAP = 64
"""The readings without an outlier or a record that end an incident."""

COOLDOWN = 128
"""The readings after a shift in which nothing is an event."""

RECURRENCE_WINDOW = 360
"""The readings after an incident in which an outlier is an event only if it is novel."""

DRIFT_SHARE = 0.5
"""A CUSUM alarm whose run took this share of the time since the last shift is a drift: no event."""


@jit
def is_event(state: Record, finding: int) -> bool:
    if state.seen <= state.cooldown_until:
        return False
    if is_cusum(finding):
        return _run_share(state, finding) < DRIFT_SHARE
    if is_shift(finding):
        too_young_to_tell = state.seen < series.FENCED_FROM + RECURRENCE_WINDOW
        return bool(state.post_outlier.novel or not (state.nonstationary or too_young_to_tell))
    if state.seen <= state.incident_until:
        return False
    return bool(state.novel or not (state.nonstationary or _is_recurring(state)))


@jit_inline
def is_routine(state: Record) -> bool:
    """Whether the newest outlier is just what a non-stationary stream does."""
    return bool(state.nonstationary and not state.novel)


@jit_inline
def _is_recurring(state: Record) -> bool:
    """Whether the last incident, or the warm-up that would have hidden one, was not long ago."""
    return bool(state.seen < max(state.incident_until, series.FENCED_FROM) + RECURRENCE_WINDOW)


@jit_inline
def _run_share(state: Record, finding: int) -> float:
    """The share of the time since the last shift that the run of this CUSUM alarm took."""
    alarmed = state.errors if finding >= ERRORS_CUSUM else state.readings
    run = alarmed.cusum.run_lengths[(finding - READINGS_CUSUM) % KINDS]
    return float(run / max(state.readings.histogram.length, 1))


@jit_inline
def act_on(state: Record, finding: int) -> None:
    """Draw the consequences of a finding, whether it was an event or not."""
    was_event = is_event(state, finding)
    if was_event:
        surprise.note(state, 1.0)
    if is_cusum(finding):
        stationarity.note_cusum_alarm(state, _run_share(state, finding))
    if is_shift(finding):
        stationarity.note_shift(state)
        state.cooldown_until, state.lattice_step = state.seen + COOLDOWN, 0.0
        series.restart(state.readings)
        series.restart(state.errors)
    else:
        _extend_incident(state, finding, was_event)


@jit_inline
def _extend_incident(state: Record, finding: int, was_event: bool) -> None:
    """Begin or prolong the incident to which an outlier or a record belongs."""
    begins = state.seen > state.incident_until
    if begins and finding == OUTLIER and _is_recurring(state):
        stationarity.note_recurring_outlier(state)
    if is_routine(state):
        return
    if was_event and finding != OUTLIER:
        state.records.extra_margin += records.EXTRA_MARGIN
    if was_event and finding == LEVEL_RECORD:
        state.cooldown_until = state.seen + COOLDOWN
    if begins:
        state.incident_start = state.seen
    state.incident_until = state.seen + INCIDENT_GAP
