"""The record that holds a monitor, and its stored form.

It is stored as one array for each type of number, which holds all such fields in the order of
WATCH. So a field may be renamed, but moving or adding one needs a new `Monitor.VERSION`.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from densio.online.model import Arrays, require_layout
from densio.online.monitor import aftermath, labels, ranks, records, series

State = NDArray[np.void]
"""An array of one WATCH record."""

WATCH = np.dtype(
    [
        ("index", np.int64),  # of the next reading
        ("seen", np.int64),  # readings since the monitor began; the next five are in these terms
        ("incident_from", np.int64),  # the newest run of outliers and records (news.py)
        ("incident_until", np.int64),
        ("quiet_until", np.int64),  # after a shift
        ("relearning_until", np.int64),  # these two are lapses of the model (lapses.py)
        ("lagging_until", np.int64),
        ("false_events", np.float64),  # for which the limits were set
        ("surprise", np.float64),
        ("newest", np.float64),  # reading
        ("lowest", np.float64),  # of 0 and the readings before the newest
        ("move", np.float64),  # the size of the last one
        ("step", np.float64),  # to which readings are rounded; 0 until they move
        ("labels", labels.LABELS),
        ("records", records.RECORDS),
        ("aftermath", aftermath.AFTERMATH),
        ("readings", series.SERIES),
        ("errors", series.SERIES),
        ("repeats", np.float32),  # of the newest reading, in a row
        ("stickiness", np.float32),  # a faded sum of `repeats`
        ("unrest", np.float32),  # this and the next two belong to unrest.py
        ("shifts", np.float32),  # a faded count
        ("tallest_peak", np.float32),
        ("missing", np.uint8),  # readings since the newest
        ("novel", np.uint8),  # whether the newest outlier was unlike all earlier readings
        ("dependent", np.uint8),
        ("restless", np.uint8),
    ],
    align=True,
)


def _fields(layout: np.dtype[np.void], start: int = 0) -> Iterator[tuple[str, str, range]]:
    """Each field's name, its type of number, and its indices if the record is viewed as those."""
    for name, (dtype, offset, *_) in (layout.fields or {}).items():
        if dtype.names:
            yield from _fields(dtype, start + offset)
        else:
            first = (start + offset) // dtype.base.itemsize
            yield name, dtype.base.name, range(first, first + math.prod(dtype.shape))


_FIELDS = list(_fields(WATCH))
_BY_KIND = {
    kind: np.concatenate([indices for _, its_kind, indices in _FIELDS if its_kind == kind])
    for _, kind, _ in _FIELDS
}


def _named(*names: str) -> NDArray[np.intp]:
    return np.concatenate([indices for name, _, indices in _FIELDS if name in names])


_TIMES = _named("time", "onset_times")
_SIZES = _named("surprise", "step", "unit", "habit", "false_events")
_FACTORS = _named("short_tau", "long_tau", "inflation", "level_inflation")
"""Times and sizes are float64, and factors float32."""

_BOUNDS = {
    "float64": (-1e307, 1e307),
    "float32": (-1e30, 1e30),
    "int64": (0, 2**62),
    "int32": (0, 2**31 - 1),
    "uint16": (0, ranks.MEMORY + 2 * series.LONGEST_WAIT),  # the counts of bins
    "uint8": (0, len(ranks.RANKS) - 1),  # marks and flags
}


def _blank_bytes() -> NDArray[np.uint8]:
    state = np.zeros(1, WATCH)
    for watched in state["readings"], state["errors"]:
        watched["low"], watched["high"] = -series.UNBOUNDED, series.UNBOUNDED
    state.view(np.float32)[_FACTORS] = 1
    return state.view(np.uint8)


_BLANK = _blank_bytes()
"""numpy copies bytes much faster than it builds or copies a record."""


def blank(index: int) -> State:
    """The state before any reading, of which the first will have this index."""
    state = np.empty(1, WATCH)
    state.view(np.uint8)[:] = _BLANK
    state["index"] = index
    return state


def to_arrays(state: State) -> Arrays:
    return {kind: state.view(kind)[indices] for kind, indices in _BY_KIND.items()}


_LAYOUT = to_arrays(blank(0))


def from_arrays(arrays: Arrays) -> State:
    """Raises ValueError unless compiled code, which checks no index, can safely take them."""
    require_layout(arrays, like=_LAYOUT)
    state = blank(0)
    for kind, indices in _BY_KIND.items():
        state.view(kind)[indices] = arrays[kind]
        numbers, (least, most) = state.view(kind).copy(), _BOUNDS[kind]
        if kind == "float64":
            numbers[_TIMES] = 0  # A time may be anything: one that is not finite is not reported.
        numbers = numbers[indices]
        if not least <= numbers.min() <= numbers.max() <= most:  # False for NaN, too.
            raise ValueError(f"Array {kind!r} must be finite, from {least} to {most}.")
    if not _is_consistent(state):
        raise ValueError("The arrays contradict each other.")
    return state


def _is_consistent(state: State) -> bool:
    watch = state[0]
    histograms = watch["readings"]["histogram"], watch["errors"]["histogram"]
    return bool(
        all(histogram["counts"].sum() == histogram["total"] for histogram in histograms)
        and watch["aftermath"]["length"] < ranks.RECENT
        and state.view(np.float32)[_FACTORS].min() >= 1
        and min(watch["repeats"], watch["stickiness"]) >= 0
        and state.view(np.float64)[_SIZES].min() >= 0
    )
