"""The record that holds a monitor, and its form as named arrays."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from densio.online.model import Arrays, require_layout
from densio.online.monitor import incident, labels, ranks, records, series

State = NDArray[np.void]
"""An array of one WATCH record."""

WATCH = np.dtype(
    [
        ("index", np.int64),  # of the next reading
        ("seen", np.int64),  # readings since the monitor began; the next five are in these terms
        ("troubled_from", np.int64),  # the newest run of outliers and records
        ("troubled_until", np.int64),
        ("quiet_until", np.int64),  # after a shift
        ("rough_until", np.int64),  # after the model changed its period
        ("settled", np.int64),  # after a usual leap
        ("false_events", np.float64),  # for which the limits were set
        ("surprise", np.float64),
        ("newest", np.float64),
        ("lowest", np.float64),  # of 0 and the readings before the newest
        ("move", np.float64),  # that led to it
        ("step", np.float64),  # to which readings are rounded; 0 until they move
        ("labels", labels.LABELS),
        ("records", records.RECORDS),
        ("incident", incident.INCIDENT),
        ("readings", series.SERIES),
        ("errors", series.SERIES),
        ("repeats", np.float32),  # of the newest reading, in a row
        ("stickiness", np.float32),  # a faded sum of `repeats`
        ("unrest", np.float32),
        ("shifts", np.float32),  # lately
        ("peak", np.float32),
        ("missing", np.uint8),  # readings since the newest
        ("novel", np.uint8),  # whether the newest outlier was unlike all earlier readings
        ("dependent", np.uint8),
        ("restless", np.uint8),
    ],
    align=True,
)


def _places(layout: np.dtype[np.void], start: int = 0) -> Iterator[tuple[str, str, range]]:
    """The name, the type of number and the bytes of each field."""
    for name, (dtype, offset, *_) in (layout.fields or {}).items():
        if dtype.names:
            yield from _places(dtype, start + offset)
        else:
            yield name, dtype.base.name, range(start + offset, start + offset + dtype.itemsize)


def _indices(kind: str, *names: str) -> NDArray[np.intp]:
    """Where the fields of this type (and these names) lie, if the record is viewed as that type."""
    chosen = [at for name, of, at in _places(WATCH) if of == kind and name in (names or [name])]
    size = np.dtype(kind).itemsize
    return np.concatenate(chosen)[::size] // size


_INDICES = {kind: _indices(kind) for kind in dict.fromkeys(kind for _, kind, _ in _places(WATCH))}
"""There is one array for each type of number. It holds all such fields in the order of WATCH."""

_LARGEST = {"float64": 1e307, "float32": 1e30, "int64": 2**62, "int32": 2**31 - 1}
_LARGEST |= {"uint16": ranks.MEMORY + 2 * series.LONGEST_WAIT, "uint8": len(ranks.RANKS) - 1}
_TIMES = _indices("float64", "time", "onset_times")
_SPANS = _indices("float32", "span", "swing", "discount", "level_discount")
_SIZES = _indices("float64", "surprise", "step", "unit", "habit", "false_events")


def _blank_bytes() -> NDArray[np.uint8]:
    state = np.zeros(1, WATCH)
    for watched in state["readings"], state["errors"]:
        watched["low"], watched["high"] = -series.UNBOUNDED, series.UNBOUNDED
        watched["span"] = watched["swing"] = 1
        watched["discount"] = watched["level_discount"] = 1
    return state.view(np.uint8)


_BLANK = _blank_bytes()


def blank(index: int) -> State:
    """The state before any reading, of which the first will have this index."""
    state = np.empty(1, WATCH)
    state.view(np.uint8)[:] = _BLANK
    state["index"] = index
    return state


def to_arrays(state: State) -> Arrays:
    return {kind: state.view(kind)[indices] for kind, indices in _INDICES.items()}


_LAYOUT = to_arrays(blank(0))


def from_arrays(arrays: Arrays) -> State:
    """Raises ValueError unless compiled code, which checks no index, can safely take them."""
    require_layout(arrays, like=_LAYOUT)
    state = blank(0)
    for kind, indices in _INDICES.items():
        state.view(kind)[indices] = arrays[kind]
        numbers, most = state.view(kind).copy(), _LARGEST[kind]
        if kind == "float64":
            numbers[_TIMES] = 0  # A time may be anything: one that is not finite is not reported.
        numbers, least = numbers[indices], -most if kind.startswith("float") else 0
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
        and watch["incident"]["length"] < ranks.RECENT
        and state.view(np.float32)[_SPANS].min() >= 1
        and min(watch["repeats"], watch["stickiness"]) >= 0
        and state.view(np.float64)[_SIZES].min() >= 0
    )
