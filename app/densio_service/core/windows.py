"""Maintenance windows: spans of time in which the streams under a prefix are not watched."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter

import numpy as np

from densio.arrays import Bools, Floats
from densio_service import limits
from densio_service.schema.incidents import Window


class Schedule:
    """All windows. It never changes, so readings can keep theirs until they are learned.

    Ended windows stay, for late readings and for relearning, until newer ones need their room.
    """

    def __init__(self, windows: Iterable[Window] = ()) -> None:
        kept = sorted(windows, key=attrgetter("end", "id"))[-limits.WINDOWS :]
        self.windows = {w.id: w for w in sorted(kept, key=attrgetter("start", "id"))}
        self._by_prefix = defaultdict[str, list[Window]](list)
        for window in kept:
            self._by_prefix[window.prefix].append(window)
        self._lengths = sorted(set(map(len, self._by_prefix)))
        self._spans: dict[tuple[str, ...], Spans] = {}  # by the prefixes that a name has

    def changed(self, window_id: str, window: Window | None) -> "Schedule":
        """With this window added or replaced, or with None removed."""
        return Schedule(filter(None, (self.windows | {window_id: window}).values()))

    def spans_of(self, name: str) -> "Spans | None":
        if not self._lengths:
            return None
        prefixes = tuple(name[:n] for n in self._lengths if name[:n] in self._by_prefix)
        if prefixes and prefixes not in self._spans:
            self._spans[prefixes] = Spans([w for p in prefixes for w in self._by_prefix[p]])
        return self._spans.get(prefixes)

    def covers(self, name: str, time: float) -> bool:
        spans = self.spans_of(name)
        return spans is not None and time <= spans.end and bool(spans.cover(np.array(time)))


class Spans:
    """The times that some windows cover, both ends included."""

    def __init__(self, windows: list[Window]) -> None:
        self._starts = np.sort([window.start for window in windows])
        self._ends = np.sort([window.end for window in windows])
        self.end: float = self._ends.item(-1)

    def cover(self, times: Floats) -> Bools:
        """For each time, whether more windows have begun than have ended."""
        return self._starts.searchsorted(times, "right") > self._ends.searchsorted(times, "left")


NO_WINDOWS = Schedule()
