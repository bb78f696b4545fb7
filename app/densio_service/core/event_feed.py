"""The fleet's live events, numbered in the order of the log, and the groups that they form.

A group is a burst: more streams with an event in a short time than the fleet's usual rate of
events explains. Silences group with silences, and all other kinds with each other.
"""

from collections import Counter, deque
from collections.abc import Iterator
from os.path import commonprefix

import msgspec
from pydantic import Field

from densio_service import limits
from densio_service.core.commands import Alert
from densio_service.core.reports import describe_fleet_event, describe_group
from densio_service.options import Options
from densio_service.schema.events import EventKind, FleetEvents, GroupStats

GROUP_STREAMS = 5
"""The streams with an event within one window that begin a group."""

MIN_WINDOW_SECONDS = 5.0
INITIAL_WINDOW_SECONDS = 30.0
MAX_WINDOW_SECONDS = 300.0

WINDOW_FRACTION = 0.15
"""Of the usual time between events. Chance then begins a group once in about 10,000 events."""

AVERAGED_SECONDS = 600.0
"""The usual time is averaged over time, not over events, so that a burst hardly sways it."""

MAX_LONE_EVENTS = 32
"""The ungrouped events that are searched for a burst."""

ENDING_GAPS = 5.0
"""A group ends at a pause of ENDING_GAPS times the mean gap between its own events."""


class EventSelection(Options):
    after: int | None = Field(None, ge=0, description="Those after this id; else the newest.")
    limit: int = Field(100, ge=1, le=limits.EVENT_PAGE)
    kind: EventKind | None = None
    prefix: str = Field("", description="Only streams whose names start with this.")
    stream: str | None = None

    def takes(self, alert: Alert) -> bool:
        is_named = self.stream in (None, alert.name) and alert.name.startswith(self.prefix)
        return is_named and self.kind in (None, alert.event.kind)


class FeedItem(msgspec.Struct, array_like=True, gc=False):
    id: int
    alert: Alert
    group: int | None = None

    @property
    def raised(self) -> float:
        return self.alert.event.raised


class StoredGroup(GroupStats):
    newest: int = 0

    def add(self, item: FeedItem) -> None:
        kind, item.group, self.newest = item.alert.event.kind, self.id, item.id
        self.kinds[kind] = self.kinds.get(kind, 0) + 1
        self.size += 1
        self.prefix = commonprefix([self.prefix, item.alert.name])  # noqa: RUF071
        self.first, self.last = min(self.first, item.raised), max(self.last, item.raised)

    @property
    def is_silence(self) -> bool:
        return "silent" in self.kinds


class BaseRate(msgspec.Struct):
    """The usual time between events of one sort: changes, or silences."""

    last: float = 0.0
    window: float = INITIAL_WINDOW_SECONDS
    lone: list[int] = []

    def follow(self, raised: float) -> None:
        gap, self.last = raised - (self.last or raised), max(raised, self.last)
        if gap > 0:
            fitting = min(max(WINDOW_FRACTION * gap, MIN_WINDOW_SECONDS), MAX_WINDOW_SECONDS)
            self.window *= (fitting / self.window) ** min(gap / AVERAGED_SECONDS, 1)


class FeedSnapshot(msgspec.Struct):
    """It is stored, so add only fields with defaults."""

    items: list[FeedItem] = msgspec.field(default_factory=list, name="notices")
    groups: list[StoredGroup] = []
    changes: BaseRate = msgspec.field(default_factory=BaseRate)
    silences: BaseRate = msgspec.field(default_factory=BaseRate)
    totals: dict[str, int] = {}


class EventFeed:
    def __init__(self, stored: FeedSnapshot) -> None:
        self.items = deque(stored.items)
        self.groups = {group.id: group for group in stored.groups}
        self.totals = Counter(stored.totals)
        self._known = {item.alert for item in self.items}
        self._changes, self._silences = stored.changes, stored.silences

    def snapshot(self) -> FeedSnapshot:
        groups = list(self.groups.values())
        return FeedSnapshot(
            list(self.items), groups, self._changes, self._silences, dict(self.totals)
        )

    @property
    def last(self) -> int:
        return self.items[-1].id if self.items else 0

    def add(self, alert: Alert) -> bool:
        """Add an event, and say if it is new: each replica of a shard may publish it."""
        if alert in self._known:
            return False
        self._known.add(alert)
        self.totals[alert.event.kind] += 1
        self.items.append(FeedItem(self.last + 1, alert))
        self._group(self.items[-1])
        if len(self.items) > limits.FLEET_EVENTS:
            oldest = self.items.popleft()
            self._known.remove(oldest.alert)
            if oldest.group and self.groups[oldest.group].newest == oldest.id:
                del self.groups[oldest.group]
        return True

    def _group(self, item: FeedItem) -> None:
        is_silence = item.alert.event.kind == "silent"
        base_rate = self._silences if is_silence else self._changes
        base_rate.follow(item.raised)
        newest_first = reversed(self.groups.values())
        if group := next((g for g in newest_first if g.is_silence == is_silence), None):
            ending_pause = max(
                ENDING_GAPS * (group.last - group.first) / group.size, MIN_WINDOW_SECONDS
            )
            # An event from long before the group is not of it: the server's clock has stepped back.
            earliest = group.first - MAX_WINDOW_SECONDS
            if earliest <= item.raised <= group.last + min(ending_pause, base_rate.window):
                group.add(item)
                return
        first = self.items[0].id
        lone = [self.items[n - first] for n in base_rate.lone[-MAX_LONE_EVENTS:] if n >= first]
        burst = [n for n in (*lone, item) if abs(item.raised - n.raised) <= base_rate.window]
        if len({n.alert.stream for n in burst}) >= GROUP_STREAMS:
            members, raised = [n.id for n in burst], item.raised
            group = StoredGroup(members[0], item.alert.name, raised, raised, 0, {}, members)
            self.groups[group.id] = group
            for member in burst:
                group.add(member)
        base_rate.lone = [n.id for n in (*lone, item) if not n.group]

    def since(self, time: float) -> Iterator[FeedItem]:
        """The newest first. Publishing follows raising by a moment, so their order is loose."""
        for item in reversed(self.items):
            if item.raised >= time:
                yield item
            elif item.raised < time - MAX_WINDOW_SECONDS:
                return

    def read(self, selection: EventSelection) -> FleetEvents:
        after, limit = selection.after, selection.limit
        first = self.items[0].id if self.items else 1
        missed = after is not None and not first - 1 <= after <= self.last
        known = 0 if after is None or missed else after
        found: list[FeedItem] = []
        for item in reversed(self.items):
            if item.id <= known or (after is None and len(found) == limit):
                break
            if selection.takes(item.alert):
                found.append(item)
        page = found[::-1][:limit]
        groups = dict.fromkeys(item.group for item in page if item.group)
        return FleetEvents(
            events=[describe_fleet_event(n.alert, n.id, n.group) for n in page],
            groups=[describe_group(self.groups[group]) for group in groups],
            last=page[-1].id if len(found) > limit else self.last,
            missed=missed,
        )
