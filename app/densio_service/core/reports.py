"""Builds the replies that describe streams, events, groups and incidents."""

from typing import Any, cast

from msgspec.structs import astuple

from densio_service.asset_names import is_asset, name_of
from densio_service.core.commands import Alert, Context
from densio_service.core.incidents import StoredIncident
from densio_service.core.messages import Wording, event_message, incident_message
from densio_service.core.stream import Stream
from densio_service.core.timeline import EARLIEST_TIME
from densio_service.schema.events import Event, FleetEvent, Group, GroupStats, StoredEvent
from densio_service.schema.incidents import Incident
from densio_service.schema.streams import HistorySpan, StreamStatus, Summary

EVENT_FIELDS = len(StoredEvent.__struct_fields__)
"""A transition has more, which no reply shows."""


def summarise(name: str, stream: Stream, now: Context) -> Summary:
    model, events, incident = stream.model, stream.learner.events, stream.learner.incident
    return Summary(
        **stream.totals._asdict(),
        count=stream.count,
        name=name,
        model=stream.model_name,
        kind="labels" if stream.takes_labels else "numbers",
        warming_up=model.warming_up,
        frozen=bool(stream.declaration.frozen),
        keep=stream.declaration.readings_kept,
        unit=stream.declaration.unit or None,
        declaration=stream.own,
        defaults=stream.inherited,
        history=_describe_history(stream),
        late=stream.progress.late,
        clock_lag=stream.cadence.clock_lag,
        cadence=model.cadence,
        codes=model.codes,
        created=stream.created,
        updated=stream.updated,
        value=_last_value(stream),
        time=None if stream.progress.last_time == EARLIEST_TIME else stream.progress.last_time,
        surprise=stream.learner.monitor.surprise,
        silent=stream.cadence.silent,
        last_event=describe_event(name, events[-1], wording_of(stream)) if events else None,
        status=status_of(name, stream, now),
        severity=incident.severity if incident else None,
    )


def status_of(name: str, stream: Stream, now: Context) -> list[StreamStatus]:
    learner, declaration = stream.learner, stream.declaration
    kind = learner.incident.latest.kind if learner.incident else None
    is_monitored = bool(declaration.sensitivity(now.false_events))
    holds = {cast(StreamStatus, kind): bool(kind)}
    holds |= {
        "silent": stream.cadence.silent,
        "warming_up": stream.model.warming_up or (is_monitored and not learner.monitor.watching),
        "frozen": bool(declaration.frozen),
        "maintenance": now.schedule.covers(name, now.arrival),
        "unwatched": not is_monitored and declaration.limits in (None, [None, None]),
    }
    return [status for status in holds if holds[status]] or ["normal"]


def _describe_history(stream: Stream) -> HistorySpan:
    history = stream.history
    first, last = history.span() if len(history) else (None, None)
    return HistorySpan(len(history) - history.excess, first, last, history.stored_bytes)


def _last_value(stream: Stream) -> float | str | None:
    value, vocabulary = stream.progress.last_value, stream.vocabulary
    if value is not None and vocabulary is not None:
        return vocabulary.by_code().get(value)
    return None if value in (stream.declaration.missing or ()) else value


def wording_of(stream: Stream) -> Wording:
    return Wording(stream.declaration.unit, stream.declaration.timezone)


def describe_event(name: str, event: StoredEvent, wording: Wording) -> Event:
    """`name` may be an asset's address."""
    return Event(*astuple(event)[:EVENT_FIELDS], **_subject(name), message=wording.event(event))


def _subject(address: str) -> dict[str, Any]:
    return {"stream": name_of(address), "asset": name_of(address) if is_asset(address) else None}


def describe_fleet_event(alert: Alert, event_id: int, group: int | None) -> FleetEvent:
    fields, message = astuple(alert.event)[:EVENT_FIELDS], event_message(alert.event)
    return FleetEvent(*fields, **_subject(alert.stream), message=message, id=event_id, group=group)


def describe_incident(incident: StoredIncident) -> Incident:
    events = incident.events
    alerts = [*(Alert(incident.stream, event) for event in events), *incident.taken]
    return Incident(
        id=incident.id,
        **_subject(incident.stream),
        status=incident.status,
        severity=incident.severity,
        kind=events[-1].kind,
        opened=incident.opened,
        closed=incident.closed,
        ending=incident.closing.ending if incident.closing else None,
        message=incident_message(incident),
        events=[
            describe_event(a.stream, a.event, Wording(a.event.unit, a.event.timezone))
            for a in alerts
        ],
        suspects=list(events[-1].suspects or ()),
    )


def describe_group(group: GroupStats) -> Group:
    streams = f"Streams named {group.prefix}…" if group.prefix else "Several streams"
    verb = "fell silent" if "silent" in group.kinds else "changed"
    stats = {name: getattr(group, name) for name in GroupStats.__struct_fields__}
    return Group(**stats, message=f"{streams} {verb} together: {group.size:,} events.")
