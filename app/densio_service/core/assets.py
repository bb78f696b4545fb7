"""Assets: the fleet's declarations of them, and the state of those that this shard holds.

An asset is a unit of the fold, like a stream. The runtime aligns its members' readings, and logs
the rows as the asset's own command. So no write waits for it, and members may be on any shard.
"""

from collections import defaultdict

import numpy as np
from msgspec.structs import replace

import densio
from densio_service import limits
from densio_service.asset_names import name_of
from densio_service.core.commands import (
    AnyCommand,
    AssetDeclaration,
    Context,
    ImportAsset,
    KeepSources,
    LearnRows,
)
from densio_service.core.prefixes import prefixes_of
from densio_service.core.snapshot import (
    AssetProgress,
    AssetSnapshot,
    Sources,
    decode_asset,
    pack,
    unpack,
)
from densio_service.core.tracker import Tracker
from densio_service.errors import Problem
from densio_service.schema.events import Suspect
from densio_service.timezones import UTC, checked_timezone

SNAPSHOT_FORMAT = 1

NETWORK_FIELDS = "kind", "index", "time", "severity", "since", "since_time"


class Asset(Tracker):
    __slots__ = ("network", "progress", "sequence", "sources")

    def __init__(self) -> None:
        super().__init__()
        self.network, self.progress = densio.Network(), AssetProgress()
        self.sources: Sources | None = None
        self.sequence = 0  # of the last log entry that touched it

    def learn(self, rows: LearnRows, false_events: float, now: float) -> None:
        if rows.follows != self.progress.position:  # Another replica has logged these.
            return
        if rows.is_restart:
            self.network = densio.Network()
            self.events = [event for event in self.events if event.live]
            if rows.progress.members != self.progress.members:
                self.sources = None
        if len(rows.progress.members) < 2:  # No row will come to close it.
            self._close("removed", now, now)
        self.progress, self.timezone = rows.progress, rows.timezone
        self.network.false_events = false_events
        values = rows.values.reshape(len(rows.times), len(self.progress.members))
        is_new = [member in self.progress.newcomers for member in self.progress.members]
        values = np.where(is_new, np.nan, values)
        judged, live = rows.judged, max(rows.live_from, rows.judged)
        for run, is_live in (
            (slice(0, judged), None),
            (slice(judged, live), False),
            (slice(live, None), True),
        ):
            if len(times := rows.times[run]):
                self._follow(self.network, bool(is_live), now)
                for finding in self.network.watch(values[run], times)[1]:
                    self._take_finding(finding, now, is_relearned=is_live is None)
                if is_live and not self.network.in_incident:  # Unwatched, it reports no recovery.
                    self._recover(False, times.item(-1), now, None)
        del self.events[: -limits.RECENT_EVENTS]

    def _take_finding(
        self, finding: "densio.NetworkEvent | densio.Recovery", now: float, is_relearned: bool
    ) -> None:
        if isinstance(finding, densio.Recovery):
            if not is_relearned:
                self._recover(finding.settled, finding.time or now, now, None)
            return
        members, units = self.progress.members, self.progress.units
        ranked = zip(finding.suspects, finding.values, finding.expected, strict=True)
        suspects = tuple(Suspect(members[i], read, usual, units[i]) for i, read, usual in ranked)
        fields = {name: getattr(finding, name) for name in NETWORK_FIELDS}
        self._take(fields | {"suspects": suspects}, now, is_relearned)

    def snapshot(self) -> AssetSnapshot:
        return AssetSnapshot(
            SNAPSHOT_FORMAT,
            pack(self.network.arrays()),
            self.progress,
            self.sources,
            self.events.copy(),
            self.outbox.copy(),
            self.incident,
            self.was_live,
            self.timezone,
        )

    @classmethod
    def restored(cls, snapshot: AssetSnapshot) -> "Asset":
        """Raises ValueError for a snapshot that is damaged or from a newer Densio."""
        if snapshot.format > SNAPSHOT_FORMAT:
            raise ValueError("It is from a newer Densio; upgrade this one.")
        asset, progress = cls(), snapshot.progress
        asset.network.restore(unpack(snapshot.arrays))
        size = len(progress.members)
        is_even = len(progress.units) == len(progress.counted) == size
        if (
            not is_even
            or len(asset.network.names) not in (0, size)
            or len(progress.last_row) not in (0, size)
        ):
            raise ValueError("Its members do not match its network.")
        asset.progress, asset.sources = progress, snapshot.sources
        asset.events = snapshot.events[-limits.RECENT_EVENTS :]
        asset.outbox = snapshot.outbox.copy()
        asset.incident, asset.was_live = snapshot.incident, snapshot.was_live
        asset.timezone = checked_timezone(snapshot.timezone or UTC)
        return asset


def portable(snapshot: AssetSnapshot) -> AssetSnapshot:
    """A copy for another server, where it has no open incident."""
    return replace(snapshot, outbox=[], incident=None, was_live=False, sources=None)


class Assets:
    """All are keyed by their addresses."""

    def __init__(self, declarations: dict[str, AssetDeclaration]) -> None:
        self.declarations = declarations  # the whole fleet's
        self.held: dict[str, Asset] = {}  # those of this shard that have learned anything
        self._by_prefix: dict[str, list[str]] | None = None  # made when it is needed

    def declare(self, address: str, declaration: AssetDeclaration | None) -> bool:
        """Add, replace or with None remove a declaration. Says whether it had one."""
        self._by_prefix, was_declared = None, self.declarations.pop(address, None) is not None
        if declaration:
            self.declarations[address] = declaration
        return was_declared

    def taking(self, name: str) -> list[str]:
        """The assets that a stream belongs to."""
        if self._by_prefix is None:
            self._by_prefix = defaultdict(list)
            for address, declaration in self.declarations.items():
                for prefix in declaration.prefixes:
                    self._by_prefix[prefix].append(address)
        found = {
            a for prefix in prefixes_of(name, self._by_prefix) for a in self._by_prefix[prefix]
        }
        return sorted(address for address in found if self.declarations[address].takes(name))

    def __getitem__(self, address: str) -> Asset:
        if address not in self.declarations:
            raise no_such_asset(address)
        return self.held.get(address) or Asset()

    def restore(self, address: str, sequence: int, snapshot: bytes) -> None:
        asset = self.held[address] = Asset.restored(decode_asset(snapshot))
        asset.sequence = sequence

    def apply(self, command: AnyCommand, context: Context) -> None:
        """Any command but these three deletes the asset."""
        address = command.stream
        if not isinstance(command, LearnRows | KeepSources | ImportAsset):
            self.held.pop(address, None)
            return
        asset = self[address]
        if isinstance(command, ImportAsset):
            asset = Asset.restored(command.snapshot)
        self.held[address], asset.sequence = asset, context.sequence
        if isinstance(command, LearnRows):
            false_events = self.declarations[address].sensitivity(context.false_events)
            asset.learn(command, false_events, context.arrival)
        elif isinstance(command, KeepSources) and command.members == asset.progress.members:
            asset.sources = command.sources


def no_such_asset(address: str) -> Problem:
    return Problem(404, f"There is no asset named {name_of(address)!r}. PUT declares one.")
