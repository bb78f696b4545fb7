"""The record that holds all of a monitor, and the bounds that stored ones must keep.

Fields are stored by name, so renaming, adding or removing one needs a migration.
"""

import numpy as np
from numpy.typing import NDArray

from densio.online.layout import Arrays, Bounds, Layout, State
from densio.online.monitor import baseline, labels, post_outlier, records, series

MONITOR = np.dtype(
    [
        ("index", np.int64),  # of the next reading, among the model's
        ("seen", np.int64),  # readings since the monitor began; the next five count alike
        ("incident_start", np.int64),  # the newest run of outliers and records (debounce.py)
        ("incident_until", np.int64),
        ("cooldown_until", np.int64),  # no events after a shift
        ("relearning_until", np.int64),  # the model has changed its period (model_warm_up.py)
        ("lagging_until", np.int64),  # the model is catching up with a leap
        ("false_events", np.float64),  # the setting for which the thresholds were made
        ("surprise", np.float64),
        ("newest", np.float64),  # the newest reading
        ("lowest", np.float64),  # the lowest reading before it, or 0 if none was negative
        ("last_move", np.float64),  # the size of the newest change between readings
        ("lattice_step", np.float64),  # to which readings are rounded; 0 until they move
        ("labels", labels.LABELS),
        ("records", records.RECORDS),
        ("post_outlier", post_outlier.WINDOW),
        ("readings", series.SERIES),
        ("errors", series.SERIES),
        ("repeats", np.float32),  # how often in a row the newest reading has been repeated
        ("repeat_sum", np.float32),  # a decaying sum of `repeats`
        ("nonstationarity", np.float32),  # this and the next two belong to stationarity.py
        ("shift_count", np.float32),
        ("tallest_peak", np.float32),
        ("missing", np.uint8),  # readings missing since the newest
        ("novel", np.uint8),  # whether the newest outlier was unlike all earlier readings
        ("autocorrelated", np.uint8),
        ("nonstationary", np.uint8),
    ],
    align=True,
)

_SERIES = "readings", "errors"
_FACTORS = "lag1_time", "long_time", "inflation", "level_inflation"
"""The fields of a series that multiply a threshold, and so are at least 1."""

_SIZE = (0, 1e307)
_BOUNDS: dict[str, Bounds | None] = {
    "float64": (-1e307, 1e307),
    "float32": (-1e30, 1e30),
    "uint8": (0, len(baseline.RANKS) - 1),  # Flags, and indices of ranks.
    "false_events": _SIZE,
    "surprise": _SIZE,
    "lattice_step": _SIZE,
    "records_extra_margin": _SIZE,
    "repeats": (0, 1e30),
    "repeat_sum": (0, 1e30),
    "post_outlier_length": (0, baseline.RECENT - 1),
    "post_outlier_time": None,  # A time that is not finite is just not reported.
    **{f"{name}_cusum_onset_times": None for name in _SERIES},
    **{f"{name}_histogram_unit": _SIZE for name in _SERIES},
    **{f"{name}_histogram_counts": (0, baseline.MEMORY + 2 * series.MAX_STALE) for name in _SERIES},
    **{f"{name}_{factor}": (1, 1e30) for name in _SERIES for factor in _FACTORS},
}

LAYOUT = Layout(MONITOR, _BOUNDS)


def _blank_bytes() -> NDArray[np.uint8]:
    state = np.zeros(1, MONITOR)
    for name in _SERIES:
        state[name]["lower_fence"], state[name]["upper_fence"] = -series.UNBOUNDED, series.UNBOUNDED
        for factor in _FACTORS:
            state[name][factor] = 1
    return state.view(np.uint8)


_BLANK = _blank_bytes()
"""numpy copies bytes much faster than it builds or copies a record."""


def blank(index: int) -> State:
    """The state before any reading, of which the first will have this index."""
    state = np.empty(1, MONITOR)
    state.view(np.uint8)[:] = _BLANK
    state["index"] = index
    return state


def from_arrays(arrays: Arrays) -> State:
    """Raises ValueError unless compiled code, which checks no index, can safely take them."""
    state = LAYOUT.from_arrays(arrays)
    for name in _SERIES:
        if arrays[f"{name}_histogram_counts"].sum() != arrays[f"{name}_histogram_total"].item():
            raise ValueError(f"The arrays contradict each other: the counts of {name} must add up.")
    return state
