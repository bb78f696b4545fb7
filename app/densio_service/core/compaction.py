"""How a history's readings are laid out in chunks: when to write them, merge them and trim them."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Bools
from densio_service.core.chunks import MAX_CHUNK_READINGS, Manifest, Readings
from densio_service.core.history import MAX_UNARCHIVED, History, oldest_chunks
from densio_service.core.timeline import LateRun

MIN_CHUNK_READINGS = 256
"""A stream archives once it has this many in memory, where they take 4 KB."""

SMALL_CHUNK_READINGS = MAX_CHUNK_READINGS // 4
MERGED_CHUNKS = SMALL_CHUNK_READINGS // MIN_CHUNK_READINGS
"""A run of this many small chunks at the end is merged, so each reading is compressed at most twice
and the manifest stays short."""

TRIM_FRACTION = 1 / 64
"""Trimming rewrites a chunk, so it waits for an excess of this fraction of `keep`."""


class Plan(NamedTuple):
    manifest: Manifest
    unarchived: Readings
    """The readings that it takes out of memory."""
    merged: Bools
    """The chunks that are merged with those readings."""
    inputs: Bools
    """The chunks that must be read."""
    excess: int
    fits_in_memory: bool


def is_due(history: History, run: LateRun | None) -> bool:
    if history.keep <= MAX_UNARCHIVED:
        return len(history.manifest) > 0
    return _ready(history, run) >= MIN_CHUNK_READINGS or _excess_to_trim(history) > 0


def plan(history: History, run: LateRun | None) -> Plan:
    manifest, fits_in_memory = history.manifest, history.keep <= MAX_UNARCHIVED
    unarchived = history.unarchived()[: _ready(history, run)]
    merged = np.logical_and.accumulate(manifest["count"][::-1] < SMALL_CHUNK_READINGS)[::-1]
    merged = (merged & (merged.sum() + 1 >= MERGED_CHUNKS)) | fits_in_memory
    excess = _excess_to_trim(history)
    inputs = merged | oldest_chunks(manifest, excess)
    return Plan(manifest, unarchived, merged, inputs, excess, fits_in_memory)


def carry_out(plan: Plan, inputs: list[Readings]) -> list[int | Readings]:
    """The new chunks in order: each the index of an old one that stays, or readings to store."""
    parts = dict(zip(np.flatnonzero(plan.inputs).tolist(), inputs, strict=True))
    parts[len(plan.manifest)] = plan.unarchived
    if plan.excess:
        everything = Readings.joined(parts.values())
        is_kept = np.ones(len(everything), dtype=bool)
        is_kept[np.lexsort((everything.times, everything.eras))[: plan.excess]] = False
        ends = np.cumsum([len(part) for part in parts.values()])
        for index, own in zip(list(parts), np.split(is_kept, ends[:-1]), strict=True):
            parts[index] = parts[index][own]
    chunks: list[int | Readings] = []
    for index in np.flatnonzero(~plan.merged).tolist():
        is_whole = index not in parts or len(parts[index]) == plan.manifest["count"][index]
        chunks += [index] if is_whole else parts[index].split()
    newest = [*np.flatnonzero(plan.merged).tolist(), len(plan.manifest)]
    return [*chunks, *Readings.joined(parts[index] for index in newest).sorted().split()]


def within_bytes(manifest: Manifest, limit: float) -> Manifest:
    """Without its oldest chunks, until the rest fit."""
    newest_first = np.lexsort((-manifest["last"], -manifest["era"]))
    fits = np.cumsum(manifest["bytes"][newest_first]) <= limit
    return manifest[np.sort(newest_first[fits])]


def fair_limit(sizes: list[int], budget: float) -> float:
    """The size to which the largest must be cut for all to fit in the budget."""
    ordered = np.sort(sizes)
    limits = (budget - (np.cumsum(ordered) - ordered)) / np.arange(len(ordered), 0, -1)
    return float(limits[ordered > limits][0]) if (ordered > limits).any() else np.inf


def _ready(history: History, run: LateRun | None) -> int:
    """How many of the readings in memory may go into chunks.

    A run of small late writes may turn out to begin a new era, and a chunk's era cannot change.
    """
    if history.keep <= MAX_UNARCHIVED:
        return history.unarchived_count if len(history.manifest) else 0
    in_doubt = run.readings if run and run.readings < min(run.capacity, history.keep) else 0
    return max(history.unarchived_count - in_doubt, 0)


def _excess_to_trim(history: History) -> int:
    is_worthwhile = history.excess > TRIM_FRACTION * history.keep or history.keep <= MAX_UNARCHIVED
    return history.excess if is_worthwhile else 0
