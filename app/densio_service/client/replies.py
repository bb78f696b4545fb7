"""What the server answers. Fields that a newer server adds are ignored."""

from typing import Any, Literal

import msgspec

from densio.arrays import Floats

OUTCOMES = ("accepted", "duplicate", "missing", "stale", "rejected")

EventKind = Literal["outlier", "shift", "silent"]


class Totals(msgspec.Struct):
    """What became of the readings sent, and the `count` of all that has been learned."""

    accepted: int = 0
    duplicate: int = 0
    missing: int = 0
    stale: int = 0
    rejected: int = 0
    count: int = 0

    def totals(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in Totals.__struct_fields__}


class Rejection(msgspec.Struct):
    index: int
    """The reading's position among those given for its stream, or in the file."""
    reason: str
    stream: str | None = None
    line: int | None = None
    """For a file."""


class Reply(Totals):
    """To one call of a write."""

    rejections: tuple[Rejection, ...] = ()
    tail: tuple[float | None, ...] = ()
    table: dict[str, Any] | None = None


class Written(Totals, repr_omit_defaults=True):
    """The five outcomes add up to the readings sent."""

    rejections: list[Rejection] = []
    """The first few, with their reasons."""
    tails: dict[str, Any] = {}
    """With `scores`: each stream's array of two-sided tail probabilities, in the order given."""
    table: dict[str, Any] | None = None
    """For a file: what was read and what was skipped."""

    @property
    def tail(self) -> Floats:
        """The tail probabilities of a write to one stream."""
        if len(self.tails) != 1:
            raise AttributeError("tail needs a write to one stream, with scores=True.")
        tail: Floats = next(iter(self.tails.values()))
        return tail


class Event(msgspec.Struct, omit_defaults=True, repr_omit_defaults=True):
    """An outlier, a shift or a silence, as docs/events.md has it. What does not apply is None."""

    stream: str
    kind: EventKind
    message: str
    index: int
    time: float
    raised: float
    live: bool
    value: float | str | None = None
    expected: tuple[float, float] | None = None
    tail: float | None = None
    change: Literal["level", "spread", "shape"] | None = None
    since: int | None = None
    since_time: float | None = None
    before: float | None = None
    after: float | None = None
    cadence: float | None = None
    id: int | None = None
    """Only the fleet's events have one."""
    group: int | None = None


class Group(msgspec.Struct):
    """Streams that changed, or fell silent, together."""

    id: int
    message: str
    size: int
    kinds: dict[str, int]
    prefix: str
    first: float
    last: float
    members: list[int]


class FleetEvents(msgspec.Struct):
    events: list[Event]
    """Oldest first."""
    groups: list[Group]
    last: int
    """Give it as `after` to get what follows."""
    missed: bool
    """Whether some events after `after` are no longer kept."""


class Summary(Totals, kw_only=True):
    """A stream, and what has become of all readings sent to it. Times are Unix seconds."""

    name: str
    model: str
    kind: Literal["numbers", "labels"]
    warming_up: bool
    frozen: bool
    keep: int
    declaration: dict[str, Any]
    created: float
    updated: float
    value: float | str | None
    """The last reading, unless it was missing."""
    surprise: float
    """How unusual the recent readings are. At 1, they raise an event."""
    silent: bool
    last_event: Event | None


class Job(msgspec.Struct):
    """A fit or a separation, as it stood when asked. Times are Unix seconds."""

    id: str
    kind: Literal["fit", "transition", "separation"]
    status: Literal["queued", "running", "done", "failed", "cancelled"]
    progress: float
    options: dict[str, Any]
    created: float
    finished: float | None
    expires: float | None
    error: str | None
