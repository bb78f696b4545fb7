"""Reads the new readings of assets' members, on whichever shard has them."""

import math
import time

import msgspec
import numpy as np

from densio.arrays import Floats
from densio_service import limits
from densio_service.asset_names import name_of
from densio_service.core.commands import AssetDeclaration
from densio_service.core.stream import Stream
from densio_service.core.timeline import CLOCK_TOLERANCE_SECONDS
from densio_service.errors import Problem
from densio_service.readings import without
from densio_service.runtime.queries import Query, Source
from densio_service.runtime.reader import Span
from densio_service.scheduling import one_by_one

NONE = np.empty(0)

MEASURED_GAPS = 16
"""The cadence of a stream without times is measured over this many of its writes."""

UNKNOWN_CADENCE_SECONDS = 10.0
"""For one that has had a single write."""


class Member(msgspec.Struct, array_like=True):
    """A stream of numbers, with its readings after some time."""

    name: str
    unit: str | None
    timezone: str | None
    cadence: float
    holds: bool
    position: int
    """How many readings have entered it, those here included."""
    newest: float
    """The time of its last reading, unless that is a stray from a fast clock."""
    clock_lag: float
    idle: float
    """The seconds since its last write."""
    usual_gap: float
    """Between its live writes, or 0."""
    is_live: bool
    """Whether its last reading was."""
    times: Floats = msgspec.field(default_factory=lambda: NONE)
    values: Floats = msgspec.field(default_factory=lambda: NONE)
    """NaN for a missing reading, an error code, and one taken during maintenance."""

    def count_until(self, time: float) -> int:
        return self.position - len(self.times) + int(self.times.searchsorted(time, "right"))


class Wanted(msgspec.Struct, array_like=True):
    address: str
    declaration: AssetDeclaration
    members: list[str]
    """Those that the asset has. They keep their places when more streams match than fit."""
    after: float
    most: int
    """Of each member's readings after that time, the newest."""


class Found(msgspec.Struct, array_like=True):
    members: list[Member]
    unread: int
    """Further streams of numbers that match."""
    unfit: int = 0
    """Those that cannot be members, other than labels that merely share the prefix."""


class ReadMembers(Query[list[Found]], frozen=True):
    wanted: list[Wanted]

    async def answer(self, source: Source) -> list[Found]:
        return [await _find(source, wanted) async for wanted in one_by_one(self.wanted)]


async def _find(source: Source, wanted: Wanted) -> Found:
    prefix, found = wanted.declaration.prefix, Found([], 0)
    matching = wanted.declaration.streams or source.local.state.streams.names_under(prefix or "")
    known = set(wanted.members)
    async for name in one_by_one(sorted(matching, key=lambda name: name not in known)):
        try:
            stream = source.local.load(name)
        except Problem:  # It is damaged, and says so to its own clients.
            found.unfit += 1
            continue
        if stream is None or not stream.count or (stream.takes_labels and prefix is not None):
            continue
        # An angle's jump at north would pass for a fault.
        if stream.takes_labels or stream.declaration.wraps:
            found.unfit += 1
        elif len(found.members) == limits.ASSET_MEMBERS:
            found.unread += 1
        elif member := await _read(source, name, wanted):
            found.members.append(member)
    return found


async def _read(source: Source, name: str, wanted: Wanted) -> Member | None:
    def describe(stream: Stream) -> tuple[Member, int, list[float]]:
        left_out = [*stream.model.codes, *(stream.declaration.missing or ())]
        return _describe(name, stream), stream.timeline.era, left_out

    stream, after = await source.local.flushed(name, in_passing=True), wanted.after
    if stream is None:
        return None
    since = after - (0 if stream.model.cadence else MEASURED_GAPS * stream.cadence.mean_gap)
    if wanted.most and (stream.history.manifest["last"] > since).any():
        try:
            readings, about = await source.reader.read(name, Span(last=wanted.most), describe)
        except Problem as problem:
            if problem.status == 404:
                return None
            raise
    else:  # The usual case, at a fifth of the cost.
        readings = stream.history.unarchived_within(since, math.inf).sorted()
        about = describe(stream)
    member, era, left_out = about
    if not member.cadence:
        gaps = np.diff(np.unique(readings.times))
        measured = float(np.median(gaps)) if len(gaps) else member.usual_gap
        member.cadence = measured or UNKNOWN_CADENCE_SECONDS
    rows = np.flatnonzero((readings.times > after) & (readings.eras == era))
    rows = rows[max(len(rows) - wanted.most, 0) :]
    member.times, member.values = readings.times[rows], without(left_out, readings.values[rows])
    for covered in name, name_of(wanted.address):
        if maintenance := source.local.state.schedule.spans_of(covered):
            member.values[maintenance.cover(member.times)] = np.nan
    return member


def _describe(name: str, stream: Stream) -> Member:
    declaration, arrivals = stream.declaration, stream.cadence
    latest_plausible = stream.updated - min(arrivals.clock_lag, 0) + CLOCK_TOLERANCE_SECONDS
    return Member(
        name,
        declaration.unit,
        declaration.timezone,
        stream.model.cadence or 0.0,
        holds=bool(declaration.hold),
        position=stream.totals.accepted + stream.totals.missing,
        newest=min(stream.progress.last_time, latest_plausible),
        clock_lag=arrivals.clock_lag,
        idle=time.time() - stream.updated,
        usual_gap=arrivals.mean_gap,
        is_live=stream.learner.was_live,
    )
