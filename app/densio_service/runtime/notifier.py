"""Sends notices to one receiver: in order, at least once, and from one replica at a time.

A replica claims the receiver by moving its cursor in the log, sends from a thread, and then logs
how far it got. Each cursor says how long all replicas are to hold off after they first see it. That
one number is the lease during a send, the back-off after a failure, and the pause in a storm; and
since each replica times it on its own clock, their clocks need not agree.
"""

import asyncio
import logging
import math
import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from os.path import commonprefix

from msgspec.structs import replace

from densio import SEVERITIES
from densio_service.core.commands import Cursor
from densio_service.core.incidents import StoredIncident
from densio_service.core.messages import incident_message
from densio_service.core.notices import Notice
from densio_service.errors import Unchanged
from densio_service.receivers import Message, Receiver, Tone
from densio_service.runtime.committer import Clock, Committer
from densio_service.runtime.local import LocalShard
from densio_service.schema.events import Severity

logger = logging.getLogger(__name__)

ROUND_SECONDS = 0.1

QUIET_SECONDS = 0.5
MAX_GATHER_SECONDS = 3.0
"""Notices go after QUIET_SECONDS without another, or MAX_GATHER_SECONDS with them."""

MAX_SINGLES = 5
"""More notices than this go as one digest, but not to a pager, which could not resolve them."""

DIGEST_LINES = 50

STORM_NOTICES = 20
STORM_GAP_SECONDS = 10.0
"""A storm is more than STORM_NOTICES, with no gap as long as STORM_GAP_SECONDS between them."""

MIN_STORM_PAUSE_SECONDS = 3.0
MAX_STORM_PAUSE_SECONDS = 60.0
"""In a storm the pause after a message is as long as the storm has lasted, so it doubles."""

LEASE_SECONDS = 9.0
"""A replica that dies while sending is replaced after this. One that lives renews it."""

MAX_RETRY_SECONDS = 10.0

ABSENT_SECONDS = 3600.0

TONES: dict[Severity, Tone] = {"info": "info", "warning": "warning", "critical": "failure"}


class Notifier:
    def __init__(
        self,
        local: LocalShard,
        committer: Committer,
        receiver: Receiver,
        least: Severity,
        clock: Clock = time.monotonic,
    ) -> None:
        self._state, self._committer, self._clock = local.state, committer, clock
        self.receiver, self._least = receiver, least
        self._cursor: Cursor | None = None  # as last seen
        self._held_until = -math.inf
        self._newest, self._newest_seen, self._oldest_seen = 0, 0.0, 0.0  # of waiting notices
        self._storm = _Storm()
        self._failures = 0  # in a row

    @property
    def waiting(self) -> int:
        return self._state.notices.last - self._cursor.sent if self._cursor else 0

    async def register(self) -> None:
        """A receiver that is new gets the notices from now on."""
        self._cursor = self._state.notices.cursors.get(self.receiver.key)
        if self._cursor is None:
            with suppress(Unchanged):  # The next round tries again.
                await self._move(self._state.notices.last, hold=0)
        elif self._committer.storage.is_shared:  # Alone, a lease can only be from before a crash.
            self._held_until = self._clock() + self._cursor.hold

    async def send_what_is_due(self) -> None:
        """Call it every ROUND_SECONDS."""
        cursor = self._state.notices.cursors.get(self.receiver.key)
        if cursor is None or cursor != self._cursor:
            self._cursor, self._held_until = cursor, self._clock() + (cursor.hold if cursor else 0)
        if cursor is None:
            await self.register()
        elif self._has_gathered(cursor) and self._clock() >= self._held_until:
            with suppress(Unchanged):  # What could not be logged as sent is sent again.
                await self._deliver(cursor.sent)

    def _has_gathered(self, cursor: Cursor) -> bool:
        newest, now = self._state.notices.last, self._clock()
        if self._newest <= cursor.sent:
            self._oldest_seen = now
        if newest != self._newest:
            self._storm.follow(self._wanted(self._state.notices.after(min(self._newest, newest))))
            self._newest, self._newest_seen = newest, now
        is_quiet = now - self._newest_seen >= QUIET_SECONDS
        return newest > cursor.sent and (is_quiet or now - self._oldest_seen >= MAX_GATHER_SECONDS)

    async def _deliver(self, sent: int) -> None:
        newest, waiting = self._state.notices.last, self._state.notices.after(sent)
        notices, dropped = self._wanted(waiting), newest - sent - len(waiting)
        for message, reached in self._messages(notices, dropped, sent):
            if not await self._move(sent, LEASE_SECONDS):
                return
            if not await self._send(message, sent):
                await self._move(sent, min(0.5 * 2 ** min(self._failures, 9), MAX_RETRY_SECONDS))
                return
            sent = reached
        await self._move(newest, self._storm.pause if notices else 0)

    def _messages(
        self, notices: list[Notice], dropped: int, sent: int
    ) -> Iterator[tuple[Message, int]]:
        """Each with the number of the last notice that it covers."""
        is_many = len(notices) > MAX_SINGLES or dropped
        digested = notices if is_many and not self.receiver.resolves else []
        if digested or dropped:
            message = digest([n.incident for n in digested], dropped, self.receiver.max_characters)
            yield message, digested[-1].number if digested else sent + dropped
        for notice in notices[len(digested) :]:
            yield single(notice.incident), notice.number

    def _wanted(self, notices: list[Notice]) -> list[Notice]:
        return [notice for notice in notices if notice.incident.is_at_least(self._least)]

    async def _send(self, message: Message, sent: int) -> bool:
        outcome = Future[str | None]()
        outcome.set_running_or_notify_cancel()
        # Unlike a pool's thread, a daemon lets the server stop while the receiver stalls.
        threading.Thread(
            target=lambda: outcome.set_result(self.receiver.send(message)), daemon=True
        ).start()
        sending = asyncio.wrap_future(outcome)
        while not (await asyncio.wait([sending], timeout=LEASE_SECONDS / 3))[0]:
            with suppress(Unchanged):
                await self._move(sent, LEASE_SECONDS)
        if (cause := sending.result()) and not self._failures:
            logger.error("Notices wait for receiver %s: %s", self.receiver.name, cause)
        self._failures = self._failures + 1 if cause else 0
        return not cause

    async def _move(self, sent: int, hold: float) -> bool:
        """Says whether the cursor is now this replica's. If not, further moves fail too."""
        key, replaces = self.receiver.key, self._cursor.token if self._cursor else ""
        cursor = Cursor(key, sent, hold, secrets.token_hex(6), replaces)
        await self._committer.move_cursor(cursor)
        if self._state.notices.cursors.get(key) != cursor:
            return False
        self._cursor, self._held_until = cursor, self._clock() + hold
        return True


async def forget_absent(local: LocalShard, committer: Committer, own: list[Receiver]) -> None:
    """Notices would pile up for a URL that no replica has any more. Its cursor stands still."""
    notices, keys = local.state.notices, {receiver.key for receiver in own}
    behind = [c for key, c in notices.cursors.items() if key not in keys and c.sent < notices.last]
    await asyncio.sleep(ABSENT_SECONDS)
    for cursor in behind:
        with suppress(Unchanged):
            await committer.move_cursor(replace(cursor, token="", replaces=cursor.token))


class _Storm:
    """The latest run of notices with no long gap."""

    def __init__(self) -> None:
        self._first = self._last = -math.inf
        self._size = 0

    def follow(self, notices: list[Notice]) -> None:
        for notice in notices:
            if abs(notice.time - self._last) >= STORM_GAP_SECONDS:
                self._first, self._size = notice.time, 0
            self._last, self._size = notice.time, self._size + 1

    @property
    def pause(self) -> float:
        if self._size <= STORM_NOTICES:
            return 0.0
        return min(max(self._last - self._first, MIN_STORM_PAUSE_SECONDS), MAX_STORM_PAUSE_SECONDS)


def single(incident: StoredIncident) -> Message:
    """All of an incident's messages have one title, by which a pager can resolve it."""
    body = f"{_change(incident).capitalize()}, {incident.severity}. {incident_message(incident)}"
    return Message(f"{incident.name}: incident {incident.id}", body, _tone([incident]))


def digest(incidents: list[StoredIncident], dropped: int, max_characters: int) -> Message:
    """One message for many changes. If not all fit, it has the gravest, still in their order."""
    counts = Counter(map(_change, incidents))
    prefix = commonprefix([incident.name for incident in incidents])  # noqa: RUF071
    title = "Incidents" + (f" of {prefix}…" if prefix else "") + ": "
    title += ", ".join(f"{count:,} {change}" for change, count in counts.items()) or "some lost"

    def urgency(position: int) -> tuple[bool, int]:
        return bool(incidents[position].closing), -SEVERITIES.index(incidents[position].severity)

    def footer(left_out: int) -> list[str]:
        return [f"And {left_out:,} more: see `densio incidents`."] if left_out else []

    total, lines = len(incidents) + dropped, {}
    room = max_characters - len(title) - sum(map(len, footer(total))) - 2
    for position in sorted(range(len(incidents)), key=urgency)[:DIGEST_LINES]:
        line = ". ".join(single(incidents[position])[:2])
        if (room := room - len(line) - 1) < 0:
            break
        lines[position] = line
    body = [lines[position] for position in sorted(lines)] + footer(total - len(lines))
    return Message(title, "\n".join(body), _tone(incidents) if incidents else "warning")


def _change(incident: StoredIncident) -> str:
    return "closed" if incident.closing else "escalated" if incident.is_escalated else "opened"


def _tone(incidents: list[StoredIncident]) -> Tone:
    raised = [incident.severity for incident in incidents if not incident.closing]
    return TONES[max(raised, key=SEVERITIES.index)] if raised else "success"
