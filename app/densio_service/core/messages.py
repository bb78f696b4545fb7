"""Events and incidents in words that an operator can act on: what, how much, and when."""

import math
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from densio_service.core.incidents import StoredIncident
from densio_service.schema.events import StoredEvent, Suspect, Transition

SECONDS_PER_UNIT = {"d": 86_400, "h": 3600, "min": 60, "s": 1}

SUSPECTS = 3
"""The most that a message names, and likewise the members' own events."""


class Wording(NamedTuple):
    """How a stream's values and times are written."""

    unit: str | None
    timezone: str | None

    def event(self, event: StoredEvent) -> str:
        at, since = self._clock(event.time), self._clock(event.since_time or event.time)
        lasted = duration(event.time - (event.since_time or event.time))
        if event.suspects:
            what = "A sudden change" if event.kind == "outlier" else "The sensors disagree"
            when = f"at {at}" if event.kind == "outlier" else f"since about {since}"
            return f"{what} {when}. {'; '.join(map(self._suspect, event.suspects[:SUSPECTS]))}."
        match event.kind:
            case "silent":
                usual = duration(event.cadence or 0)
                return f"No readings since {since}, where the usual gap is {usual}."
            case "clock":
                step = duration((event.before or 0) - (event.after or 0))
                return f"The sensor's clock moved back by {step}, to {at}. The stream follows it."
            case "stuck":
                return f"Stuck at {self.value(event.value)} for {lasted}, since {since}."
            case "code":
                code = self._replace(unit=None).value(event.value)
                return f"The error code {code} in place of readings, since {since}."
            case "shift":
                return f"{self._shift(event)}, {'since' if event.expected else 'at about'} {since}."
            case "limit":
                return f"{self._limit(event)}, at {at}."
            case "outlier":
                return f"{self._outlier(event)}, at {at}."

    def closing(self, incident: StoredIncident, closing: Transition) -> str:
        at, last = self._clock(closing.time), incident.events[-1]
        lasted = duration((incident.closed or 0) - incident.opened)
        if closing.ending == "removed":
            subject = "It or a member" if last.suspects else "It"
            return f"{subject} was deleted, renamed, reset or replaced at {at}, after {lasted}."
        if closing.ending == "merged":
            return f"Taken into the incident of its asset at {at}."
        if closing.ending == "resumed":
            silence = duration(closing.time - (last.since_time or last.time))
            return f"Readings are back at {at}, after a silence of {silence}."
        state = "Settled at a new level" if closing.ending == "settled" else "Back to normal"
        value = "" if closing.value is None else f", reading {self.value(closing.value)}"
        return f"{state} at {at}{value}, after {lasted}."

    def value(self, value: float | str | None) -> str:
        return self._with_unit(f"{value:.6g}") if isinstance(value, float) else repr(value)

    def _suspect(self, suspect: Suspect) -> str:
        shown = self._replace(unit=suspect.unit)._with_unit
        value, expected = map(shown, _distinguishable(suspect.value, suspect.expected))
        return f"{suspect.stream} read {value} where {expected} was expected"

    def _outlier(self, event: StoredEvent) -> str:
        low, high = event.expected or (None, None)
        if low is None or high is None or not isinstance(event.value, float):
            return f"{self.value(event.value)} was not expected"
        value, least, most = _distinguishable(event.value, low, high)
        expected = self._with_unit(least if least == most else f"{least} to {most}")
        text = f"{self._with_unit(value)} where {expected} was expected"
        if event.value > high:
            return f"{text}: {self._size(event.value - high)} too high"
        return f"{text}: {self._size(low - event.value)} too low" if event.value < low else text

    def _limit(self, event: StoredEvent) -> str:
        low, high = event.expected or (None, None)
        if not isinstance(reading := event.value, float):
            return f"{self.value(reading)} is outside the limits"
        side, limit = ("above", high) if high is not None and reading > high else ("below", low)
        value, shown = map(self._with_unit, _distinguishable(reading, limit or 0.0))
        return f"{value} is {self._size(reading - (limit or 0))} {side} the limit of {shown}"

    def _shift(self, event: StoredEvent) -> str:
        if event.change == "shape" or event.before is None or event.after is None:
            return f"The {event.change} of the distribution changed"
        before, after = _distinguishable(event.before, event.after)
        rose, size = event.after > event.before, self._size(event.after - event.before)
        if event.expected:  # It is a shift from what the clock leads one to expect.
            usual = f"the {self._with_unit(before)} that is usual at this hour"
            side = "above" if rose else "below"
            return f"The {event.change} is {self._with_unit(after)}, {size} {side} {usual}"
        change = f"by {size}, from {before} to {self._with_unit(after)}"
        return f"The {event.change} {'rose' if rose else 'fell'} {change}"

    def _size(self, difference: float) -> str:
        return self._with_unit(_digits(abs(difference), 3))

    def _with_unit(self, number: str) -> str:
        return f"{number} {self.unit}" if self.unit else number

    def _clock(self, time: float) -> str:
        try:
            moment = datetime.fromtimestamp(time, ZoneInfo(self.timezone or "UTC"))
        except (OverflowError, OSError, ValueError):  # It is beyond the years 1 to 9999.
            return f"Unix time {time:.0f}"
        return f"{moment:%Y-%m-%d %H:%M:%S %Z}"


def event_message(event: Transition) -> str:
    return Wording(event.unit, event.timezone).event(event)


def incident_message(incident: StoredIncident) -> str:
    last = incident.events[-1]
    wording = Wording(last.unit, last.timezone)
    if incident.closing:
        return wording.closing(incident, incident.closing)
    latest = {alert.stream: alert.event for alert in incident.taken}
    if not incident.is_own:
        troubled = [(part.stream, latest.get(part.stream, part.event)) for part in incident.parts]
        return " ".join(f"{name}: {event_message(event)}" for name, event in troubled[-SUSPECTS:])
    # An outlier or a shift adds little to what the suspects say.
    telling = [name for name in latest if latest[name].kind not in ("outlier", "shift")]
    members = [f"{name}: {event_message(latest[name])}" for name in telling[-SUSPECTS:]]
    count = (
        [f"Members with events of their own: {len(latest)}."] if len(latest) > len(members) else []
    )
    return " ".join([wording.event(last), *members, *count])


def duration(seconds: float) -> str:
    """In its two largest units.

    >>> [duration(seconds) for seconds in (0.2, 59.7, 5530, 90_000)]
    ['1 s', '1 min', '1 h 32 min', '1 d 1 h']
    """
    rest, parts = round(min(max(seconds, 1), 1e15)), list[str]()
    for unit, size in SECONDS_PER_UNIT.items():
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count:,} {unit}" if count else "")
    return " ".join(parts[:2]).strip()


def _distinguishable(*numbers: float) -> list[str]:
    """The numbers, with enough digits to show how they differ."""
    largest, span = max(map(abs, numbers)), max(numbers) / 2 - min(numbers) / 2
    digits = 3 + max(0, round(math.log10(largest / span / 10))) if span else 6
    return [_digits(number, digits) for number in numbers]


def _digits(number: float, digits: int) -> str:
    """To this many significant digits, or as many as a number below a billion has."""
    whole = math.floor(math.log10(abs(number) + 0.5)) + 1 if 1 <= abs(number) < 1e9 else 0
    return f"{number:.{min(max(digits, whole), 17)}g}"
