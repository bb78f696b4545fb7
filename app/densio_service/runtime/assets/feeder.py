"""Logs the rows of this shard's assets, as their members' readings come."""

import asyncio
import functools
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import chain
from statistics import median_low

import numpy as np
from msgspec.structs import replace

import densio
from densio.arrays import Floats
from densio_service import limits
from densio_service.core.cadence import is_live
from densio_service.core.commands import LearnRows
from densio_service.core.snapshot import AssetProgress
from densio_service.core.timeline import EARLIEST_TIME
from densio_service.errors import Problem
from densio_service.runtime.assets.alignment import Rows, align, on_one_clock
from densio_service.runtime.assets.members import Found, Member, ReadMembers, Wanted
from densio_service.runtime.committer import Committer
from densio_service.runtime.local import LocalShard
from densio_service.scheduling import one_by_one

logger = logging.getLogger(__name__)

MIN_REST_SECONDS = 0.5
MAX_REST_SECONDS = 3.0
REST_PER_CPU_SECOND = 10
"""A round costs much the same for few new rows as for many, so a large fleet gets fewer rounds."""

ASSETS_PER_QUERY = 16
ROUTINE_READINGS = 512
"""Of each member, in a routine round. An asset that is further behind is read on its own."""

CELLS_PER_COMMAND = 2**13
"""Learned in a few milliseconds."""

MIN_MISSED = 32
MISSED_FRACTION = 0.02
"""An asset relearns once this many readings, and this share of a column, came behind its rows."""

NEWCOMER_ROWS = 320
"""A network warms up again when a sensor first reads. So a new member is hidden from it until the
asset can relearn that warm-up, and the rows that a network holds back, from history."""

ReadAll = Callable[[ReadMembers], Awaitable[Sequence[list[Found] | Problem]]]


class Feeder:
    def __init__(self, local: LocalShard, committer: Committer, read_all: ReadAll) -> None:
        self._local, self._committer, self._read_all = local, committer, read_all
        self._feeding = asyncio.Lock()
        self._uploads: dict[str, tuple[float, float]] = {}  # each member's last: its end and span
        self.left_out: dict[str, int] = {}  # by address
        self._answers: dict[tuple[str, int], tuple[float, Found]] = {}  # by address and shard

    async def feed_and_rest(self) -> None:
        start = time.thread_time()
        await self.feed_all()
        rest = REST_PER_CPU_SECOND * (time.thread_time() - start)
        await asyncio.sleep(min(max(rest, MIN_REST_SECONDS), MAX_REST_SECONDS))

    async def feed_all(self) -> None:
        state = self._local.state
        own = list(filter(state.shard.holds, state.assets.declarations))
        for start in range(0, len(own), ASSETS_PER_QUERY):
            try:
                await self.feed(own[start : start + ASSETS_PER_QUERY])
            except Problem as problem:  # Their readings wait in their members' histories.
                logger.debug("Assets are not fed just now. %s", problem)
        self.left_out = {a: n for a, n in self.left_out.items() if a in state.assets.declarations}
        self._answers = {
            key: each for key, each in self._answers.items() if key[0] in self.left_out
        }
        if len(self._uploads) > 2 * limits.ASSET_MEMBERS * len(own):  # Most are former members.
            self._uploads.clear()

    async def feed(self, addresses: list[str]) -> None:
        async with self._feeding:
            await asyncio.to_thread(compile_network)
            found = await self.read(addresses, ROUTINE_READINGS)
            commands, behind = list[LearnRows](), {}
            async for address, (progress, members) in one_by_one(found.items()):
                asset = self._local.state.assets.held.get(address)
                is_restart = _must_restart(progress, members, bool(asset and asset.incident))
                if is_restart or any(len(m.times) == ROUTINE_READINGS for m in members):
                    behind[address] = is_restart
                elif any(len(member.times) for member in members) and len(members) > 1:
                    rows = align(members, progress, self._upload_spans(members))
                    commands += self._commands(address, progress, members, rows, is_restart=False)
            if commands:
                await self._committer.submit(commands)
            problems = []  # One asset's must not hold up the others.
            for address, is_restart in behind.items():
                try:
                    await self._catch_up(address, is_restart)
                except Problem as problem:
                    problems.append(problem)
            if problems:
                raise problems[0]

    async def read(
        self, addresses: list[str], most: int, anew: bool = False
    ) -> dict[str, tuple[AssetProgress, list[Member]]]:
        """Each asset's members in order, with their readings after its rows or, `anew`, any.

        With them comes its progress as they were asked for, since another replica may move it on.
        """
        assets, wanted, progress = self._local.state.assets, [], {}
        for address in filter(assets.declarations.__contains__, addresses):
            asset = assets.held.get(address)
            own = progress[address] = asset.progress if asset else AssetProgress()
            after = EARLIEST_TIME if anew else own.watermark
            wanted.append(Wanted(address, assets.declarations[address], own.members, after, most))
        by_shard, found = await self._read_all(ReadMembers(wanted)), {}
        for n, asked in enumerate(wanted):
            parts = [
                self._stand_in(asked, shard, answer, anew)
                if isinstance(answer, Problem)
                else self._keep(asked, shard, answer[n])
                for shard, answer in enumerate(by_shard)
            ]
            matching, known = [*chain(*(part.members for part in parts))], set(asked.members)
            matching.sort(key=lambda member: (member.name not in known, member.name))
            kept, listed = on_one_clock(matching[: limits.ASSET_MEMBERS]), asked.declaration.streams
            kept.sort(key=lambda member: listed.index(member.name) if listed else member.name)
            others = sum(part.unread + part.unfit for part in parts)
            self.left_out[asked.address] = len(matching) - len(kept) + others
            found[asked.address] = progress[asked.address], kept
        return found

    def _keep(self, asked: Wanted, shard: int, found: Found) -> Found:
        if shard != self._local.state.shard.number:
            self._answers[asked.address, shard] = time.monotonic(), found
        return found

    def _stand_in(self, asked: Wanted, shard: int, problem: Problem, anew: bool) -> Found:
        """The last answer of a shard that is down. Its members are then as if they had died."""
        if anew or (asked.address, shard) not in self._answers:
            raise problem
        when, found = self._answers[asked.address, shard]
        members = []
        for member in found.members:
            is_new, idle = member.times > asked.after, member.idle + time.monotonic() - when
            times, values = member.times[is_new], member.values[is_new]
            members.append(replace(member, holds=False, idle=idle, times=times, values=values))
        return replace(found, members=members)

    async def _catch_up(self, address: str, is_restart: bool) -> None:
        if not (found := await self.read([address], limits.ASSET_ROWS, anew=is_restart)):
            return
        progress, members = found[address]
        if not is_restart and _names(members) != progress.members:  # The next round restarts it.
            return
        rows = Rows(np.empty(0), np.empty((0, len(members))))
        if len(members) > 1:
            start = AssetProgress() if is_restart else progress
            rows = await asyncio.to_thread(align, members, start, self._upload_spans(members))
        for command in self._commands(address, progress, members, rows, is_restart):
            await self._committer.submit([command])

    def _upload_spans(self, members: list[Member]) -> list[float]:
        """The time that each member's latest readings cover, if they came together."""
        for member in members:
            end, _ = self._uploads.get(member.name, (-math.inf, 0))
            if len(new := member.times[member.times.searchsorted(end, "right") :]):
                self._uploads[member.name] = member.newest, new.item(-1) - new.item(0)
        return [self._uploads.get(member.name, (0, 0))[1] for member in members]

    def _commands(
        self,
        address: str,
        progress: AssetProgress,
        members: list[Member],
        rows: Rows,
        is_restart: bool,
    ) -> Iterator[LearnRows]:
        """Each follows the one before it. A restart has one even without rows."""
        if address not in (declared := self._local.state.assets.declarations):
            return
        newest = max((member.newest for member in members), default=EARLIEST_TIME)
        # Rows up to here were history when it was declared, or have been judged before.
        judged = max(progress.judged_until, declared[address].history_until)
        judged = min(judged, newest) if is_restart else progress.judged_until  # Clocks can go back.
        missed = 0 if is_restart else _missed(progress, members)
        lag = median_low([member.clock_lag for member in members] or [0])
        # An uploaded file without times is dated by its arrival, and yet is history.
        is_fed_live = any(member.is_live for member in members)
        newcomers = _newcomers(progress, members, rows) if is_restart else progress.newcomers
        follows, size = progress.position, CELLS_PER_COMMAND // max(len(members), 1)
        for start in range(0, max(len(rows.times), is_restart), size):
            times, values = rows.times[start : start + size], rows.values[start : start + size]
            watermark = times.item(-1) if len(times) else EARLIEST_TIME
            counted = [member.count_until(watermark) for member in members]
            units = [member.unit for member in members]
            last_row = [None if math.isnan(x) else x for x in values[-1:].ravel().tolist()]
            live = is_live(times, np.array(time.time()), lag) & is_fed_live
            read = _readings(members, values) if newcomers else {}
            newcomers = {name: count + read[name] for name, count in newcomers.items()}
            reached = AssetProgress(
                _names(members),
                units,
                counted,
                missed,
                watermark,
                max(judged, watermark),
                last_row,
                (0 if is_restart else progress.rows) + start + len(times),
                newcomers,
            )
            yield LearnRows(
                address,
                follows,
                is_restart and not start,
                reached,
                times,
                values.ravel(),
                judged=int(times.searchsorted(judged, "right")),
                live_from=int(np.count_nonzero(~live)),
                timezone=members[0].timezone if members else None,
            )
            follows = reached.position


@functools.cache
def compile_network() -> None:
    """It takes seconds with a cold cache, so it is neither left to the fold nor done at start."""
    network = densio.Network()
    network.update(np.random.default_rng(0).normal(size=(400, 2)))
    network.expected(0)


def _names(members: list[Member]) -> list[str]:
    return [member.name for member in members]


def _readings(members: list[Member], values: Floats) -> dict[str, int]:
    return dict(zip(_names(members), (~np.isnan(values)).sum(axis=0).tolist(), strict=True))


def _newcomers(progress: AssetProgress, members: list[Member], rows: Rows) -> dict[str, int]:
    """None, unless the others are enough to watch. A short history must not keep one waiting."""
    counts, waited = _readings(members, rows.values), progress.newcomers
    new = {name: 0 for name in counts if max(counts[name], waited.get(name, 0)) < NEWCOMER_ROWS}
    return new if len(members) - len(new) >= 2 else {}


def _missed(progress: AssetProgress, members: list[Member]) -> int:
    """The readings that have come behind the asset's rows, or that a reset has taken away."""
    counts = (member.count_until(progress.watermark) for member in members)
    return progress.missed + sum(abs(a - b) for a, b in zip(counts, progress.counted, strict=True))


def _must_restart(progress: AssetProgress, members: list[Member], in_incident: bool) -> bool:
    if _names(members) != progress.members:
        return True
    # A fault would be learned as normal in the warm-up.
    if max(progress.newcomers.values(), default=0) >= NEWCOMER_ROWS and not in_incident:
        return True
    if len(members) < 2 or any(len(member.times) == ROUTINE_READINGS for member in members):
        return False  # Their counts do not reach back to the rows.
    column = min(median_low(progress.counted), limits.ASSET_ROWS)
    return _missed(progress, members) >= max(MIN_MISSED, MISSED_FRACTION * column)
