"""All that a replica holds, as a fold of the log. No I/O, no clock.

A replica applies only the commands of its own shard to streams. But every replica applies every
entry's alerts and tickets, so what those build up is `Common` to all.

Snapshots are taken a few streams at a time while writes go on. Each says which entry it covers, so
replay skips, stream by stream, what is already in it.
"""

from functools import partial

import msgspec

from densio_service.core.commands import (
    Alert,
    AnyCommand,
    Entry,
    Outline,
    Write,
    decode_entry,
    decode_outline,
    decoder,
    encode,
)
from densio_service.core.event_feed import Journal, Pages
from densio_service.core.outcomes import Result
from densio_service.core.producers import Tickets
from densio_service.core.registry import Fleet
from densio_service.core.shards import Shard
from densio_service.core.unloaded import Sleeper
from densio_service.storage.protocol import Checkpoint
from densio_service.subscriptions import EVENTS, Hub


class Common(msgspec.Struct):
    """It is stored, so add only fields with defaults."""

    journal: Pages = msgspec.field(default_factory=Pages)
    tickets: dict[str, int] = {}


class Address(msgspec.Struct, array_like=True, gc=False):
    """The first two fields of any command, which can be read without the rest."""

    tag: str
    stream: str


decode_common, decode_addresses = decoder(Common), decoder(list[Address])


class State:
    def __init__(self, shard: Shard, hub: Hub) -> None:
        self.shard, self._hub = shard, hub
        self.streams = Fleet()
        self.begin(0, None)

    def begin(self, sequence: int, common: bytes | None) -> None:
        """Forget everything, and stand just after this entry, with no streams yet."""
        stored = decode_common(common) if common else Common()
        self.streams.clear()
        self.journal, self._tickets = Journal(stored.journal), Tickets(stored.tickets)
        self.sequence = sequence  # of the last entry applied
        self.unsaved: set[str] = set()  # streams that have changed since the last cut
        self.unsaved_commands = self.unsaved_readings = 0  # Only batches count as readings.
        self.unseen: set[str] = set()  # streams that have changed since the lookout's last look
        self._covered: dict[str, int] = {}  # the last entry in each snapshot that is ahead of us
        self._farthest_covered = 0
        self._hub.notify_all()

    def restore(self, name: str, sequence: int, snapshot: bytes) -> None:
        self.streams.asleep[name] = Sleeper(sequence, snapshot)
        if sequence > self.sequence:
            self._covered[name] = sequence
            self._farthest_covered = max(sequence, self._farthest_covered)
        self.unseen.add(name)
        self._hub.notify([name])

    def replay(self, sequence: int, data: bytes) -> None:
        """Apply an entry that an earlier run, or another replica, logged."""
        if self.shard.of > 1 and not self.shard.overlaps((outline := decode_outline(data)).shard):
            self._pass_over(outline, sequence)
        elif (entry := decode_entry(data)).tickets:
            self.apply(entry, sequence)  # Their senders may come here for the results.
        else:
            due = self._due(entry.commands, entry, sequence)
            self.streams.postpone(due, sequence, entry.arrival, entry.false_events)
            self._conclude(entry.alerts, sequence)

    def apply(self, entry: Entry, sequence: int) -> list[Result]:
        """Returns the results of its commands, but for those of other shards or in a snapshot."""
        if not entry.tickets:
            results = self._run(entry.commands, entry, sequence)
        else:
            results, start = [], 0
            for ticket in entry.tickets:
                commands = entry.commands[start : start + ticket.commands]
                results += self._tickets.honour(
                    ticket, partial(self._run, commands, entry, sequence)
                )
                start += ticket.commands
        self._conclude(entry.alerts, sequence)
        return results

    def _run(self, commands: list[AnyCommand], entry: Entry, sequence: int) -> list[Result]:
        apply, arrival, false_events = self.streams.apply, entry.arrival, entry.false_events
        due = self._due(commands, entry, sequence)
        return [apply(command, sequence, arrival, false_events) for command in due]

    def _due(self, commands: list[AnyCommand], entry: Entry, sequence: int) -> list[AnyCommand]:
        """Note which streams are changing, and return the commands that are left to apply."""
        names = {command.stream for command in commands}
        self._hub.notify(names)
        own = names if entry.shard == self.shard else set(filter(self.shard.holds, names))
        self.unsaved |= own
        self.unseen |= own
        self.unsaved_commands += len(commands)
        if sequence <= self._farthest_covered:
            own = {name for name in own if self._covered.get(name, 0) < sequence}
        due = commands if len(own) == len(names) else [c for c in commands if c.stream in own]
        self.unsaved_readings += sum([len(c.batch.values) for c in due if type(c) is Write])
        return due

    def _pass_over(self, entry: Outline, sequence: int) -> None:
        """Take in an entry whose commands are all for other shards."""
        for ticket in entry.tickets:
            self._tickets.admit(ticket)
        if self._hub.subscriptions:
            self._hub.notify({address.stream for address in decode_addresses(entry.commands)})
        self._conclude(entry.alerts, sequence)

    def _conclude(self, alerts: list[Alert], sequence: int) -> None:
        """The last step of every entry: move past it, and add its alerts to the fleet's list."""
        self.sequence = sequence
        for alert in alerts:
            self.journal.add(alert)
            self.streams.mark_told(alert)
            if alert.stream in self.streams:
                self.unsaved.add(alert.stream)
        if alerts:
            self._hub.notify([EVENTS])

    def cut(self) -> Checkpoint:
        """What to save, so that the log up to here can go. If that fails, restore `unsaved`."""
        changed, self.unsaved = self.unsaved, set()
        self.unsaved_commands = self.unsaved_readings = 0
        common = encode(Common(self.journal.pages(), self._tickets.highest))
        return Checkpoint(self.sequence, common, changed, list(self.streams), self._snapshot)

    async def _snapshot(self, name: str) -> tuple[int, bytes] | None:
        stream = await self.streams.settled(name)
        return None if stream is None else (stream.sequence, encode(stream.snapshot()))
