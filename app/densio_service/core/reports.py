"""Streams and their events as clients see them. api/schemas.py describes these shapes."""

import math
from typing import Any

import msgspec

from densio_service.core.commands import Event
from densio_service.core.stream import Stream

Json = dict[str, Any]

UNITS = {"days": 86_400, "hours": 3600, "minutes": 60}


def summarise(name: str, stream: Stream) -> Json:
    model, incidents = stream.model, stream.incidents
    return {
        "name": name,
        "model": stream.model_name,
        "kind": "labels" if stream.takes_labels else "numbers",
        "count": model.count,
        **stream.totals._asdict(),
        "warming_up": model.warming_up,
        "frozen": model.frozen,
        "keep": stream.declaration.readings_kept,
        "declaration": stream.declaration.given(),
        "created": stream.created,
        "updated": stream.updated,
        "value": stream.last_value(),
        "surprise": incidents.monitor.surprise,
        "silent": incidents.pulse.silent,
        "last_event": describe_event(name, incidents.events[-1]) if incidents.events else None,
    }


def describe_event(name: str, event: Event) -> Json:
    fields: Json = msgspec.to_builtins(event)
    return {"stream": name, **fields, "message": _sentence(event)}


def _sentence(event: Event) -> str:
    if event.kind == "silent":
        pause, usual = (
            _duration(event.time - (event.since_time or 0)),
            _duration(event.cadence or 0),
        )
        return f"No readings for {pause}, where the usual gap is at most {usual}."
    if event.kind == "outlier":
        if event.expected is None or not isinstance(event.value, float):
            return f"{event.value!r} was not expected."
        value, low, high = _told_apart(event.value, *event.expected)
        return f"{value} where {low if low == high else f'{low} to {high}'} was expected."
    onset = f"about {event.index - (event.since or 0) + 1:,} readings earlier"
    if event.change == "shape" or event.before is None or event.after is None:
        return f"The {event.change} of the law changed, {onset}."
    before, after = _told_apart(event.before, event.after)
    verb = "rose" if event.after > event.before else "fell"
    return f"The {event.change} {verb} from {before} to {after}, {onset}."


def _told_apart(*numbers: float) -> list[str]:
    """With enough digits to show how they differ."""
    largest, span = max(map(abs, numbers)), max(numbers) / 2 - min(numbers) / 2
    digits = 3 + max(0, round(math.log10(largest / span / 10))) if span else 6
    whole = math.floor(math.log10(largest)) + 1 if 1 <= largest < 1e9 else 0
    return [f"{number:.{min(max(digits, whole), 17)}g}" for number in numbers]


def _duration(seconds: float) -> str:
    for unit, size in UNITS.items():
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"
