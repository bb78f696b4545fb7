"""Builds the replies that describe streams, events and groups, with their messages."""

import math

from msgspec.structs import astuple

from densio_service.core.commands import Alert
from densio_service.core.stream import Stream
from densio_service.schema.events import Event, FleetEvent, Group, GroupStats, StoredEvent
from densio_service.schema.streams import HistorySpan, StreamStatus, Summary

SECONDS_PER_UNIT = {"years": 31_557_600, "days": 86_400, "hours": 3600, "minutes": 60}

STATUS_SECONDS = 300
"""How long a live event is its stream's status."""


def summarise(name: str, stream: Stream, now: float) -> Summary:
    model, events = stream.model, stream.learner.events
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
        created=stream.created,
        updated=stream.updated,
        value=_last_value(stream),
        surprise=stream.learner.monitor.surprise,
        silent=stream.cadence.silent,
        last_event=describe_event(name, events[-1]) if events else None,
        status=status_of(stream, now),
    )


def status_of(stream: Stream, now: float) -> list[StreamStatus]:
    holds: dict[StreamStatus, bool] = {
        "silent": stream.cadence.silent,
        "warming_up": stream.model.warming_up,
        "frozen": bool(stream.declaration.frozen),
    }
    for event in stream.learner.events[-1:]:  # A silence holds only until the next reading.
        holds.setdefault(event.kind, event.live and now - event.raised < STATUS_SECONDS)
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


def describe_event(name: str, event: StoredEvent) -> Event:
    return Event(*astuple(event), stream=name, message=_message(event))


def describe_fleet_event(alert: Alert, event_id: int, group: int | None) -> FleetEvent:
    name, event = alert.stream, alert.event
    return FleetEvent(
        *astuple(event), stream=name, message=_message(event), id=event_id, group=group
    )


def describe_group(group: GroupStats) -> Group:
    streams = f"Streams named {group.prefix}…" if group.prefix else "Several streams"
    verb = "fell silent" if "silent" in group.kinds else "changed"
    stats = {name: getattr(group, name) for name in GroupStats.__struct_fields__}
    return Group(**stats, message=f"{streams} {verb} together: {group.size:,} events.")


def _message(event: StoredEvent) -> str:
    if event.kind == "silent":
        pause = _duration(event.time - (event.since_time or 0))
        usual = _duration(event.cadence or 0)
        return f"No readings for {pause}, where the usual gap is at most {usual}."
    if event.kind == "clock":
        step = _duration((event.before or 0) - (event.after or 0))
        return f"The sensor's clock moved back by {step}. The stream follows it."
    if event.kind in ("stuck", "code"):
        what = "Stuck at" if event.kind == "stuck" else "Sending the error code"
        return f"{what} {event.value:g} for {event.index - (event.since or 0) + 1:,} readings."
    if event.kind == "outlier":
        if event.expected is None or not isinstance(event.value, float):
            return f"{event.value!r} was not expected."
        value, low, high = _distinguishable(event.value, *event.expected)
        return f"{value} where {low if low == high else f'{low} to {high}'} was expected."
    onset = f"about {event.index - (event.since or 0) + 1:,} readings earlier"
    if event.change == "shape" or event.before is None or event.after is None:
        return f"The {event.change} of the distribution changed, {onset}."
    before, after = _distinguishable(event.before, event.after)
    verb = "rose" if event.after > event.before else "fell"
    return f"The {event.change} {verb} from {before} to {after}, {onset}."


def _distinguishable(*numbers: float) -> list[str]:
    """The numbers, with enough digits to show how they differ."""
    largest, span = max(map(abs, numbers)), max(numbers) / 2 - min(numbers) / 2
    digits = 3 + max(0, round(math.log10(largest / span / 10))) if span else 6
    whole = math.floor(math.log10(largest)) + 1 if 1 <= largest < 1e9 else 0
    return [f"{number:.{min(max(digits, whole), 17)}g}" for number in numbers]


def _duration(seconds: float) -> str:
    for unit, size in SECONDS_PER_UNIT.items():
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"
