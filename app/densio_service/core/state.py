"""All that a replica holds, and what an entry of the log does to it.

A replica applies only its own shard's commands to streams. But every replica applies every entry's
alerts, defaults, windows, cursors, declarations of assets and batch ids, so what those build up
is global.

Snapshots are taken a few streams at a time while writes go on. Each says which entry it covers, so
replay skips, stream by stream, what is already in it.
"""

from functools import partial

import msgspec

from densio_service.asset_names import is_asset
from densio_service.core.assets import Assets
from densio_service.core.codec import decoder, encode
from densio_service.core.commands import (
    Alert,
    AnyCommand,
    AssetDeclaration,
    Context,
    Delete,
    Entry,
    EntryHeader,
    Inherit,
    decode_entry,
    decode_header,
)
from densio_service.core.defaults import Fields, overlaid
from densio_service.core.event_feed import EventFeed, FeedSnapshot
from densio_service.core.incidents import Incidents, IncidentsSnapshot
from densio_service.core.notices import Notices, NoticesSnapshot
from densio_service.core.outcomes import Result
from densio_service.core.producers import Deduplicator
from densio_service.core.registry import Registry
from densio_service.core.shards import Shard
from densio_service.core.windows import Schedule
from densio_service.schema.incidents import Window
from densio_service.timezones import UTC


class GlobalState(msgspec.Struct):
    """It is stored, so add only fields with defaults."""

    feed: FeedSnapshot = msgspec.field(default_factory=FeedSnapshot, name="journal")
    producers: dict[str, int] = msgspec.field(default_factory=dict, name="tickets")
    defaults: dict[str, Fields] = {}
    timezone: str = UTC
    incidents: IncidentsSnapshot = msgspec.field(default_factory=IncidentsSnapshot)
    notices: NoticesSnapshot = msgspec.field(default_factory=NoticesSnapshot)
    windows: list[Window] = []
    assets: dict[str, AssetDeclaration] = {}


decode_global_state = decoder(GlobalState)


class State:
    def __init__(self, shard: Shard) -> None:
        self.shard = shard
        self.begin(0, None)

    def begin(self, sequence: int, global_state: bytes | None) -> None:
        """Forget everything, and stand just after this entry, with no streams yet."""
        stored = decode_global_state(global_state) if global_state else GlobalState()
        self.assets = Assets(stored.assets)
        self.streams = Registry(stored.defaults, stored.timezone, self.assets)
        self.feed, self._producers = EventFeed(stored.feed), Deduplicator(stored.producers)
        self.incidents, self.notices = Incidents(stored.incidents), Notices(stored.notices)
        self.schedule = Schedule(stored.windows)
        self.sequence = sequence  # of the last entry applied
        self.unsaved: set[str] = set()  # streams changed or deleted since the last checkpoint
        self.unsaved_commands = 0
        # Streams that may have something to publish. An open incident's may be gone, and need that.
        self.unpublished = set(filter(self.shard.holds, self.incidents.openings))
        self._covered: dict[str, int] = {}  # the last entry in each snapshot that is ahead of us
        self._farthest_covered = 0

    def restore(self, name: str, sequence: int, snapshot: bytes) -> None:
        (self.assets if is_asset(name) else self.streams).restore(name, sequence, snapshot)
        if sequence > self.sequence:
            self._covered[name] = sequence
            self._farthest_covered = max(sequence, self._farthest_covered)
        self.unpublished.add(name)

    def global_state(self) -> bytes:
        stored = GlobalState(
            self.feed.snapshot(),
            self._producers.highest,
            self.streams.defaults,
            self.streams.timezone,
            self.incidents.snapshot(),
            self.notices.snapshot(),
            list(self.schedule.windows.values()),
            self.assets.declarations,
        )
        return encode(stored)

    def apply(self, entry: Entry, sequence: int) -> list[Result]:
        """Returns the results of its commands, but for those of other shards or in a snapshot."""
        if not entry.batches:
            results = self._run(entry.commands, entry, sequence)
        else:
            results, start = [], 0
            for batch in entry.batches:
                run = partial(
                    self._run, entry.commands[start : start + batch.size], entry, sequence
                )
                results += self._producers.apply_once(batch, run)
                start += batch.size
        self._finish(entry, sequence)
        return results

    def replay(self, sequence: int, data: bytes) -> EntryHeader:
        """Apply an entry that an earlier run, or another replica, logged. Returns the entry."""
        if self.shard.of > 1 and not self.shard.overlaps((header := decode_header(data)).shard):
            for batch in header.batches:
                self._producers.admit(batch)
            self._finish(header, sequence)
            return header
        entry = decode_entry(data)
        if entry.batches:
            self.apply(entry, sequence)  # Their producers may come here for the results.
        else:
            context = self._context(entry, sequence)
            for command in self._take_own(entry.commands, entry, sequence):
                self.streams.replay(command, context)
            self._finish(entry, sequence)
        return entry

    def _run(self, commands: list[AnyCommand], entry: EntryHeader, sequence: int) -> list[Result]:
        context = self._context(entry, sequence)
        apply = self.streams.apply
        return [apply(command, context) for command in self._take_own(commands, entry, sequence)]

    def _take_own(
        self, commands: list[AnyCommand], entry: EntryHeader, sequence: int
    ) -> list[AnyCommand]:
        """Note which streams are changing, and return the commands that are left to apply."""
        names = {command.stream for command in commands}
        own = names if entry.shard == self.shard else set(filter(self.shard.holds, names))
        self.unsaved |= own
        self.unpublished |= own
        self.streams.unarchived |= own
        self.unsaved_commands += len(commands)
        if sequence <= self._farthest_covered:
            own = {name for name in own if self._covered.get(name, 0) < sequence}
        return commands if len(own) == len(names) else [c for c in commands if c.stream in own]

    def _finish(self, entry: EntryHeader, sequence: int) -> None:
        """The last step of every entry: move past it, and apply what is global."""
        self.sequence = sequence
        for prefix, fields in entry.defaults:
            earlier = self.streams.defaults.pop(prefix, {})
            if fields is not None:
                self.streams.defaults[prefix] = overlaid(earlier, fields)
            self._hand_down(prefix, entry, sequence)
        if entry.timezone:
            self.streams.timezone = entry.timezone
            self._hand_down("", entry, sequence)
        for window_id, window in entry.windows:
            self.schedule = self.schedule.changed(window_id, window)
        for address, declaration in entry.assets:
            self._declare_asset(address, declaration, entry, sequence)
        for cursor in entry.cursors:
            self.notices.move(cursor)
        for alert in entry.alerts:
            self._take_alert(alert, entry.arrival)
        if self.incidents.held:
            for incident in self.incidents.release(entry.arrival):
                self.notices.add(incident, entry.arrival)

    def _declare_asset(
        self, address: str, declaration: AssetDeclaration | None, entry: EntryHeader, sequence: int
    ) -> None:
        if self.assets.declare(address, declaration) and not declaration:
            self._run([Delete(address)], entry, sequence)

    def _take_alert(self, alert: Alert, arrival: float) -> None:
        if alert.event.ending or self.feed.add(alert):
            for incident in self.incidents.apply(alert, self.assets, arrival):
                self.notices.add(incident, arrival)
        self.streams.mark_published(alert)
        if asset := self.assets.held.get(alert.stream):
            asset.mark_published(alert.event)
        if asset or alert.stream in self.streams.names:
            self.unsaved.add(alert.stream)
        if self.shard.holds(alert.stream):
            self.unpublished.add(alert.stream)

    def _hand_down(self, prefix: str, entry: EntryHeader, sequence: int) -> None:
        """Each stream under the prefix gets a command of its own, so it depends on nothing else."""
        names = self.streams.names_under(prefix)
        commands: list[AnyCommand] = [Inherit(n, self.streams.inherited_by(n)) for n in names]
        for command in self._take_own(commands, entry, sequence):
            self.streams.replay(command, self._context(entry, sequence))

    def _context(self, entry: EntryHeader, sequence: int) -> Context:
        rules = entry.false_events, entry.format, entry.checked_through, self.schedule
        return Context(sequence, entry.arrival, *rules)
