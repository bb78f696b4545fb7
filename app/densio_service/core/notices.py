"""The changes of incidents that are yet to be sent, and how far each receiver has got.

Both are folded from the log. So a notice outlives a crash, and replicas agree on whose turn it is
to send: a receiver's cursor moves only by compare-and-swap.
"""

from collections import deque
from itertools import islice

import msgspec

from densio_service import limits
from densio_service.core.commands import Cursor
from densio_service.core.incidents import StoredIncident


class Notice(msgspec.Struct, frozen=True, array_like=True):
    number: int
    time: float
    """When it was logged."""
    incident: StoredIncident
    """As the change left it."""


class NoticesSnapshot(msgspec.Struct):
    """It is stored, so add only fields with defaults."""

    last: int = 0
    queue: list[Notice] = []
    cursors: list[Cursor] = []


class Notices:
    def __init__(self, stored: NoticesSnapshot) -> None:
        self.last = stored.last  # the newest notice's number
        self._queue = deque(stored.queue, limits.NOTICES)
        self.cursors = {cursor.receiver: cursor for cursor in stored.cursors}

    def snapshot(self) -> NoticesSnapshot:
        return NoticesSnapshot(self.last, list(self._queue), list(self.cursors.values()))

    def add(self, incident: StoredIncident, time: float) -> None:
        if self.cursors:
            self.last += 1
            self._queue.append(Notice(self.last, time, incident))

    def move(self, cursor: Cursor) -> None:
        """It does nothing if another replica has moved the cursor first."""
        known = self.cursors.get(cursor.receiver)
        if cursor.replaces == (known.token if known else ""):
            self.cursors[cursor.receiver] = cursor
            if not cursor.token:
                del self.cursors[cursor.receiver]
            sent_to_all = min((each.sent for each in self.cursors.values()), default=self.last)
            while self._queue and self._queue[0].number <= sent_to_all:
                self._queue.popleft()

    def after(self, number: int) -> list[Notice]:
        """As far as they are kept."""
        return list(islice(reversed(self._queue), self.last - number))[::-1]
