"""The fleet's live events, numbered in the order of the log, and the groups that they form.

A group is a burst: more streams with an event in a short time than the fleet's usual rate of
events explains. Silences group with silences, and outliers with shifts.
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
"""So many streams within one window begin a group."""

SHORTEST_WINDOW, FIRST_WINDOW, LONGEST_WINDOW = 5.0, 30.0, 300.0
WINDOW_SHARE = 0.15
"""Of the usual time between events. Chance then begins a group once in about 10,000 events."""

SECONDS_REMEMBERED = 600.0
"""The usual time is averaged over time, not over events, so that a burst hardly sways it."""

LONE_EVENTS = 32
"""The most that are searched for a burst."""

LULL = 5.0
"""A group ends at a pause this many times the mean between its own events."""


class EventSelection(Options):
    after: int | None = Field(None, ge=0, description="Those after this id; else the newest.")
    limit: int = Field(100, ge=1, le=limits.EVENT_PAGE)
    kind: EventKind | None = None
    prefix: str = Field("", description="Only streams whose names start with this.")
    stream: str | None = None

    def takes(self, alert: Alert) -> bool:
        is_named = self.stream in (None, alert.stream) and alert.stream.startswith(self.prefix)
        return is_named and self.kind in (None, alert.event.kind)


class Notice(msgspec.Struct, array_like=True, gc=False):
    id: int
    alert: Alert
    group: int | None = None

    @property
    def raised(self) -> float:
        return self.alert.event.raised


class StoredGroup(GroupStats):
    newest: int = 0

    def add(self, notice: Notice) -> None:
        kind, notice.group, self.newest = notice.alert.event.kind, self.id, notice.id
        self.kinds[kind] = self.kinds.get(kind, 0) + 1
        self.size += 1
        self.prefix = commonprefix([self.prefix, notice.alert.stream])  # noqa: RUF071
        self.first, self.last = min(self.first, notice.raised), max(self.last, notice.raised)

    @property
    def is_silence(self) -> bool:
        return "silent" in self.kinds


class Background(msgspec.Struct):
    """The recent events of one sort: changes, or silences."""

    last: float = 0.0
    window: float = FIRST_WINDOW
    lone: list[int] = []

    def follow(self, raised: float) -> None:
        gap, self.last = raised - (self.last or raised), max(raised, self.last)
        if gap > 0:
            fitting = min(max(WINDOW_SHARE * gap, SHORTEST_WINDOW), LONGEST_WINDOW)
            self.window *= (fitting / self.window) ** min(gap / SECONDS_REMEMBERED, 1)


class Pages(msgspec.Struct):
    """A journal, as it is stored."""

    notices: list[Notice] = []
    groups: list[StoredGroup] = []
    changes: Background = msgspec.field(default_factory=Background)
    silences: Background = msgspec.field(default_factory=Background)
    totals: dict[str, int] = {}


class Journal:
    def __init__(self, pages: Pages) -> None:
        self.notices = deque(pages.notices)
        self.groups = {group.id: group for group in pages.groups}
        self.totals = Counter(pages.totals)
        self._known = {notice.alert for notice in self.notices}
        self._changes, self._silences = pages.changes, pages.silences

    def pages(self) -> Pages:
        groups = list(self.groups.values())
        return Pages(list(self.notices), groups, self._changes, self._silences, dict(self.totals))

    @property
    def last(self) -> int:
        return self.notices[-1].id if self.notices else 0

    def add(self, alert: Alert) -> None:
        """Add an alert, unless it is known already: each replica of a shard may tell it."""
        if alert in self._known:
            return
        self._known.add(alert)
        self.totals[alert.event.kind] += 1
        self.notices.append(Notice(self.last + 1, alert))
        self._group(self.notices[-1])
        if len(self.notices) > limits.FLEET_EVENTS:
            oldest = self.notices.popleft()
            self._known.remove(oldest.alert)
            if oldest.group and self.groups[oldest.group].newest == oldest.id:
                del self.groups[oldest.group]

    def _group(self, notice: Notice) -> None:
        is_silence = notice.alert.event.kind == "silent"
        background = self._silences if is_silence else self._changes
        background.follow(notice.raised)
        newest_first = reversed(self.groups.values())
        if group := next((g for g in newest_first if g.is_silence == is_silence), None):
            lull = max(LULL * (group.last - group.first) / group.size, SHORTEST_WINDOW)
            if notice.raised - group.last <= min(lull, background.window):
                group.add(notice)
                return
        first = self.notices[0].id
        lone = [self.notices[n - first] for n in background.lone[-LONE_EVENTS:] if n >= first]
        burst = [n for n in (*lone, notice) if abs(notice.raised - n.raised) <= background.window]
        if len({n.alert.stream for n in burst}) >= GROUP_STREAMS:
            members, raised = [n.id for n in burst], notice.raised
            group = StoredGroup(members[0], notice.alert.stream, raised, raised, 0, {}, members)
            self.groups[group.id] = group
            for member in burst:
                group.add(member)
        background.lone = [n.id for n in (*lone, notice) if not n.group]

    def since(self, time: float) -> Iterator[Notice]:
        """The newest first. They are told a moment after they are raised, so not quite in order."""
        for notice in reversed(self.notices):
            if notice.raised >= time:
                yield notice
            elif notice.raised < time - LONGEST_WINDOW:
                return

    def read(self, selection: EventSelection) -> FleetEvents:
        after, limit = selection.after, selection.limit
        first = self.notices[0].id if self.notices else 1
        missed = after is not None and not first - 1 <= after <= self.last
        known = 0 if after is None or missed else after
        found: list[Notice] = []
        for notice in reversed(self.notices):
            if notice.id <= known or (after is None and len(found) == limit):
                break
            if selection.takes(notice.alert):
                found.append(notice)
        page = found[::-1][:limit]
        groups = dict.fromkeys(notice.group for notice in page if notice.group)
        return FleetEvents(
            events=[describe_fleet_event(n.alert, n.id, n.group) for n in page],
            groups=[describe_group(self.groups[group]) for group in groups],
            last=page[-1].id if len(found) > limit else self.last,
            missed=missed,
        )
