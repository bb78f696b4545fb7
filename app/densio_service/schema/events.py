"""Events, and the groups that they form."""

from typing import Annotated, Literal

from msgspec import Struct

from densio_service.schema import Row, doc

EventKind = Literal["outlier", "shift", "stuck", "limit", "code", "silent", "clock"]
Severity = Literal["info", "warning", "critical"]
Ending = Literal["recovered", "settled", "resumed", "merged", "removed"]
Change = Literal["level", "spread", "shape"]


class Suspect(Struct, Row, frozen=True, gc=False):
    """A member that may be the cause of its asset's event. It is stored too."""

    stream: str
    value: Annotated[float, doc("What it read.")]
    expected: Annotated[float, doc("What the asset expected of it.")]
    unit: str | None


class StoredEvent(Struct, frozen=True, gc=False, omit_defaults=True, repr_omit_defaults=True):
    """An event as logs, snapshots and exports hold it, so no field may be renamed."""

    kind: EventKind
    index: Annotated[int, doc("The reading that raised it, from 0.")]
    time: Annotated[float, doc("That reading's time, in Unix seconds.")]
    raised: Annotated[float, doc("When that reading arrived.")]
    live: Annotated[bool, doc("False for history, which raises no alert.")]
    value: Annotated[float | str | None, doc("The reading.")] = None
    expected: Annotated[
        tuple[float | None, float | None] | None,
        doc("Outlier: low and high. Limit: the limits, with null for an open side."),
    ] = None
    tail: Annotated[float | None, doc("Outlier: its tail probability.")] = None
    change: Annotated[Change | None, doc("Shift: what changed.")] = None
    since: Annotated[int | None, doc("Shift, stuck, code: the index of its onset.")] = None
    since_time: Annotated[float | None, doc("Shift, stuck, code, silent: when it began.")] = None
    before: Annotated[
        float | None, doc("Shift: the old level or spread. Clock: the time left.")
    ] = None
    after: Annotated[float | None, doc("Shift: the new level or spread. Clock: the new time.")] = (
        None
    )
    cadence: Annotated[float | None, doc("Silent: the usual gap, in seconds.")] = None
    severity: Annotated[Severity | None, doc("A moved clock has none, and is no incident.")] = None
    suspects: Annotated[tuple[Suspect, ...] | None, doc("Of an asset: the likeliest first.")] = None


class Transition(StoredEvent, frozen=True):
    """A live event, or the end of an incident, as its stream publishes it. It is stored too."""

    opens: bool = False
    """Whether it is its incident's first event."""
    ending: Ending | None = None
    """If set, this is no event: it closes the incident that opened at `since` and `since_time`."""
    unit: str | None = None
    timezone: str | None = None

    def closing(
        self, ending: Ending, time: float, raised: float, value: float | str | None = None
    ) -> "Transition":
        """The end of the incident that this event opened."""
        place = self.kind, self.index, time, raised, True, value
        return Transition(*place, since=self.index, since_time=self.time, ending=ending)

    def closes(self, opening: "Transition") -> bool:
        return (self.since, self.since_time) == (opening.index, opening.time)


class Event(StoredEvent, Row, frozen=True, kw_only=True):
    """A moment of trouble. A field that does not apply is absent (in Python, None)."""

    stream: Annotated[str, doc("The name of its stream, or of its asset.")]
    asset: Annotated[str | None, doc("The same name, if it is an asset's.")] = None
    message: Annotated[str, doc("What happened, for people.")]
    id: Annotated[int | None, doc("Only in the fleet's list.")] = None
    group: Annotated[int | None, doc("Only in the fleet's list.")] = None


class FleetEvent(Event, frozen=True, kw_only=True):
    """A live event in the fleet's list."""

    id: Annotated[int, doc("Rises by one with each event.")]
    group: Annotated[int | None, doc("The id of its group, if it is in one.")]


class StreamEvents(Struct):
    events: Annotated[list[Event], doc("Oldest first.")]


class GroupStats(Struct):
    """The part of a group that snapshots hold too, so no field may be renamed."""

    id: int
    prefix: Annotated[str, doc("What all its streams' names start with.")]
    first: Annotated[float, doc("When its first event was raised, in Unix seconds.")]
    last: Annotated[float, doc("When its latest event was raised.")]
    size: Annotated[int, doc("Its events so far.")]
    kinds: Annotated[dict[str, int], doc("Its events by kind.")]
    members: Annotated[list[int], doc("The events that began it, pushed without a group.")]


class Group(GroupStats):
    """Streams that changed, or fell silent, together."""

    message: Annotated[str, doc("What happened, for people.")]


class FleetEvents(Struct):
    events: Annotated[list[FleetEvent], doc("Oldest first.")]
    groups: Annotated[list[Group], doc("Those that these events belong to.")]
    last: Annotated[int, doc("Give it as `after` to get what follows.")]
    missed: Annotated[bool, doc("Some events after `after` are no longer kept.")]
