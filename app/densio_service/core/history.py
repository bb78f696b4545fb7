"""What the fold knows of a stream's history: its newest readings, and where the others are.

Accepted readings gather here, in memory. The runtime compresses them into chunks, stores those, and
then logs an `Archive`, which swaps the readings for the chunks' manifest. So the fold does no I/O,
a crash leaves at worst a chunk that nothing names, and all replicas agree on what is where.
"""

import math
from array import array

import numpy as np

from densio.arrays import Bools, Floats
from densio.online.model import Arrays, require_layout
from densio_service.core.chunks import MANIFEST, Manifest, Readings

MAX_UNARCHIVED = 1024
"""A `keep` within this is held in memory, and needs no chunks."""

NOT_CUT = -1


class History:
    __slots__ = (
        "_archived",
        "_era_sizes",
        "_is_timed",
        "_times",
        "_values",
        "archived_through",
        "began",
        "cut_by_budget",
        "events_chunk",
        "keep",
        "manifest",
        "stored_bytes",
        "version",
    )

    def __init__(self, keep: int, version: int) -> None:
        self.keep = keep
        self.version = version
        """The log entry that last did more to it than add readings. A plan for another is void."""
        self.began = version
        """The entry that created or imported it. What was found before is of another history."""
        self.archived_through = 0
        """No reading that was accepted after this entry is in a chunk."""
        self.cut_by_budget = NOT_CUT
        """The budget that last trimmed it. That makes it full, until there is a larger one."""
        self.events_chunk = 0
        """The id of the chunk that has the stream's older events, if there is one."""
        self.set_manifest(np.empty(0, MANIFEST))
        self._times, self._values = array("d"), array("d")  # unarchived, in the order accepted
        self._is_timed = bytearray()
        self._era_sizes: dict[int, int] = {}

    def set_manifest(self, manifest: Manifest) -> None:
        self.manifest, self._archived = manifest, int(manifest["count"].sum())
        self.stored_bytes = int(manifest["bytes"].sum())

    def __len__(self) -> int:
        """The readings that it holds, with any `excess`."""
        return self._archived + len(self._times)

    @property
    def unarchived_count(self) -> int:
        return len(self._times)

    @property
    def excess(self) -> int:
        """The oldest readings, beyond `keep`, that are yet to be trimmed. No query shows them."""
        return max(len(self) - self.keep, 0)

    def chunk_ids(self) -> set[int]:
        return {*self.manifest["id"].tolist(), self.events_chunk} - {0}

    def unarchived(self) -> Readings:
        eras = np.repeat(np.array([*self._era_sizes], np.int64), [*self._era_sizes.values()])
        is_timed = np.frombuffer(self._is_timed, bool).copy()
        return Readings(np.array(self._times), np.array(self._values), eras, is_timed)

    def set_unarchived(self, readings: Readings) -> None:
        """Their eras must not fall."""
        self._times = array("d", readings.times.tobytes())
        self._values = array("d", readings.values.tobytes())
        self._is_timed = bytearray(readings.is_timed.tobytes())
        eras, sizes = np.unique(readings.eras, return_counts=True)
        self._era_sizes = dict(zip(eras.tolist(), sizes.tolist(), strict=True))
        self._trim_in_memory()

    def add(self, times: Floats, values: Floats, is_timed: Bools, era: int) -> None:
        if len(times):
            self._times.frombytes(times.tobytes())
            self._values.frombytes(values.tobytes())
            self._is_timed += is_timed.tobytes()
            self._era_sizes[era] = self._era_sizes.get(era, 0) + len(times)
            self._trim_in_memory()

    def _trim_in_memory(self) -> None:
        if self.keep <= MAX_UNARCHIVED and self.excess and not self._archived:
            readings = self.unarchived()
            newest = np.lexsort((readings.times, readings.eras))[-self.keep :]
            self.set_unarchived(readings[np.sort(newest)])

    def move_newest_to_era(self, count: int, era: int) -> None:
        readings = self.unarchived()
        readings.eras[max(len(readings) - count, 0) :] = era
        self.set_unarchived(readings)

    def span(self) -> tuple[float, float]:
        """The earliest and the latest time, or infinities."""
        times = np.frombuffer(self._times)
        first = min(times.min(initial=math.inf), self.manifest["first"].min(initial=math.inf))
        last = max(times.max(initial=-math.inf), self.manifest["last"].max(initial=-math.inf))
        return float(first), float(last)

    def stale_before(self, era: int) -> float:
        """A reading of this era from before this time would be trimmed at once."""
        if len(self) < self.keep and self.cut_by_budget == NOT_CUT:
            return -math.inf
        has_older_era = (
            min(self._era_sizes, default=era) < era or (self.manifest["era"] < era).any()
        )
        return -math.inf if has_older_era or not len(self) else self.span()[0]

    def chunks_within(self, start: float, end: float) -> Bools:
        return (self.manifest["last"] >= start) & (self.manifest["first"] <= end)

    def chunks_around(self, times: Floats, first_era: int) -> Bools:
        """The chunks whose span includes any of these times, which are sorted."""
        chunks = self.manifest
        before = np.searchsorted(times, chunks["first"])
        through = np.searchsorted(times, chunks["last"], "right")
        around: Bools = (before < through) & (chunks["era"] >= first_era)
        return around

    def unarchived_within(self, start: float, end: float, first_era: int = 0) -> Readings:
        times = np.frombuffer(self._times)
        found = np.flatnonzero((times >= start) & (times <= end))
        ends = np.cumsum([*self._era_sizes.values()])
        eras = np.array([*self._era_sizes], np.int64)[np.searchsorted(ends, found, "right")]
        values, is_timed = np.frombuffer(self._values), np.frombuffer(self._is_timed, bool)
        return Readings(times[found], values[found], eras, is_timed[found])[eras >= first_era]

    def arrays(self) -> Arrays:
        readings = self.unarchived()
        entries = self.version, self.began, self.archived_through
        return {
            "times": readings.times,
            "values": readings.values,
            "is_timed": readings.is_timed,
            "eras": np.array([*self._era_sizes.items()], np.int64).reshape(-1, 2),
            "manifest": self.manifest.view(np.uint8),
            "marks": np.array([*entries, self.cut_by_budget, self.events_chunk], np.int64),
        }

    def restore(self, arrays: Arrays) -> None:
        """Raises ValueError if they are damaged."""
        shapes = {
            name: np.shape(arrays.get(name, ()))[:1] for name in ("times", "eras", "manifest")
        }
        layout = {
            "times": np.empty(shapes["times"]),
            "values": np.empty(shapes["times"]),
            "is_timed": np.empty(shapes["times"], bool),
            "eras": np.empty((*shapes["eras"], 2), np.int64),
            "manifest": np.empty(shapes["manifest"], np.uint8),
            "marks": np.empty(5, np.int64),
        }
        require_layout(arrays, like=layout)
        times, (eras, sizes) = arrays["times"], arrays["eras"].T
        is_in_order = (np.diff(eras, prepend=-1, append=2**30) > 0).all()
        if not is_in_order or (sizes < 1).any() or sum(sizes.tolist()) != times.size:
            raise ValueError("The eras of its history are damaged.")
        readings = Readings(times, arrays["values"], np.repeat(eras, sizes), arrays["is_timed"])
        require_finite(readings)
        *entries, self.cut_by_budget, self.events_chunk = arrays["marks"].tolist()
        self.version, self.began, self.archived_through = entries
        self.set_manifest(arrays["manifest"].view(MANIFEST).copy())
        self.set_unarchived(readings)


def without_local_ids(arrays: Arrays) -> Arrays:
    """A history's arrays, less the log entries and chunk ids that mean nothing elsewhere."""
    manifest = arrays["manifest"].view(MANIFEST).copy()
    manifest["id"] = 0
    *_, cut_by_budget, events_chunk = arrays["marks"].tolist()
    marks = np.array([0, 0, 0, cut_by_budget, bool(events_chunk)], np.int64)
    return {**arrays, "manifest": manifest.view(np.uint8), "marks": marks}


def require_finite(readings: Readings) -> Readings:
    if not np.isfinite(readings.times).all() or np.isinf(readings.values).any():
        raise ValueError("The times and values of its history must be finite.")
    return readings


def oldest_chunks(manifest: Manifest, count: int) -> Bools:
    """The chunks that may hold any of the `count` oldest readings."""
    return _leading_chunks(manifest["era"], manifest["first"], manifest["last"], manifest, count)


def newest_chunks(manifest: Manifest, count: int) -> Bools:
    return _leading_chunks(-manifest["era"], -manifest["last"], -manifest["first"], manifest, count)


def _leading_chunks(
    eras: Floats, starts: Floats, ends: Floats, manifest: Manifest, count: int
) -> Bools:
    """Those that start by the time that chunks of `count` readings have ended."""
    order = np.lexsort((ends, eras))
    enough = np.searchsorted(np.cumsum(manifest["count"][order]), count)
    if not count or enough == len(order):
        return np.full(len(manifest), count > 0)
    era, end = eras[order[enough]], ends[order[enough]]
    leading: Bools = (eras < era) | ((eras == era) & (starts <= end))
    return leading
