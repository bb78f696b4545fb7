"""The scores and tests by number, the record that holds all of a monitor, and its bounds.

Fields are stored by name, so renaming, adding or removing one needs a migration.
"""

import numpy as np

from densio.online.layout import Arrays, Bounds, Layout, State
from densio.online.monitor import baseline, clock, cusum, labels, ranks, rule, runs

_NUMBERS: list[int] = list(np.arange(21))
"""numpy's integers, since numba would compile a function anew for each of Python's."""

HIGH, LOW, MEAN_HIGH, MEAN_LOW, SLOW_HIGH, SLOW_LOW, CLOCK_HIGH, CLOCK_LOW = _NUMBERS[:8]
JUMP, ROUGH, SMOOTH, RESIDUAL, SCORES = _NUMBERS[8:13]
"""The scores, which have ceilings. scores.py defines them."""

LIMIT, CODE, STUCK, LABEL, STEP_UP, STEP_DOWN, SCATTER, CUSUM, CAUSES = _NUMBERS[SCORES:]
"""The tests, which set their own excess."""

AVERAGES = np.dtype(
    [
        ("previous", np.float64),  # the newest reading that was no lone outlier
        ("level", np.float64),  # a moving average
        ("slow", np.float64),
        ("bias", np.float64),  # the mean forecast error, as on a trend
        ("carried", np.float64),  # the mean distance from the level, signed as the one before
        ("distance", np.float64),  # the mean size of that distance
        ("usual_error", np.float64),  # the mean size of the forecast error
        ("recent_error", np.float64),  # the same with a short memory
        ("usual_move", np.float64),  # the mean size of the moves between unequal readings
        ("least_move", np.float64),
        ("forecast", np.float64),  # of the newest reading
        ("tied", np.float64),  # the share of readings that repeat the last
        ("count", np.int64),  # 0 until the averages start
        ("moves", np.int64),
        ("was_wild", np.int64),
    ]
)

WINDOW = np.dtype(
    [
        ("onset", np.int64),  # the index of the outlier that opened it
        ("onset_time", np.float64),
        ("before", np.float64),  # that outlier's forecast
        ("jump", np.float64),  # its distance from the forecast
        ("slope", np.float64),
        ("usual_error", np.float64),
        ("length", np.uint8),  # readings from the outlier on, or 0 if no window is open
        ("displaced", np.uint8),  # those of them that stayed on its side
        ("opposed", np.uint8),  # outliers on the other side
        ("lasts", np.uint8),  # whether the window found a shift, that has yet to end or settle
    ],
    align=True,
)

MONITOR = np.dtype(
    [
        ("seen", np.int64),  # readings that were watched
        ("codes", np.int64),  # error codes in a row
        ("codes_time", np.float64),  # of the first of them
        ("gap", np.float64),  # readings missed since the newest
        ("clock", np.float64),  # of the newest reading; NaN if it had none
        ("cadence", np.float64),
        ("false_events", np.float64),  # the setting for which the limits were made
        ("lowest", np.float64),  # reading before the newest, or 0 if none was negative
        ("resettled", np.float64),  # a decaying count of the moves to a new level
        ("calm_levels", np.float64, 2),  # the range of the level before the open incident
        ("recent", np.float64, baseline.RECENT),  # a ring of the newest readings
        ("rule", rule.record(SCORES, CAUSES - SCORES)),
        ("averages", AVERAGES),
        ("window", WINDOW),
        ("ranks", ranks.RANKS),
        ("runs", runs.RUNS),
        ("profile", clock.PROFILE),
        ("jobs", clock.ROUTINE),
        ("labels", labels.LABELS),
    ],
    align=True,
)

_SIZE = (0, 1e308)
_TIMES = "clock", "codes_time", "window_onset_time", "runs_onset_time", "ranks_cusum_onset_times"
_BOUNDS: dict[str, Bounds | None] = {
    "float64": (-1e308, 1e308),
    "float32": (-1e38, 1e38),
    "uint8": (0, 100),
    **dict.fromkeys(_TIMES),  # A reading may have no time.
    **dict.fromkeys(("gap", "cadence", "false_events", "ranks_histogram_unit"), _SIZE),
    **rule.bounds("rule_"),
    "rule_cause": (0, CAUSES - 1),
    "ranks_kind": (0, cusum.KINDS - 1),
    "ranks_histogram_counts": (0, baseline.MEMORY + 2 * ranks.MAX_STALE),
    "ranks_histogram_edge_ranks": (0, len(baseline.RANKS) - 1),
    "runs_resting": (0, 1),
    "profile_slot": (0, 47),
}

LAYOUT = Layout(MONITOR, _BOUNDS)

_BLANK = np.zeros(1, MONITOR)
_BLANK["rule"], _BLANK["clock"] = rule.blank(SCORES, CAUSES - SCORES), np.nan
_BLANK["ranks"]["lower_fence"] = rule.UNBOUNDED


def blank(index: int) -> State:
    """The state before any reading, of which the first will have this index."""
    state = np.empty(1, MONITOR)
    state.view(np.uint8)[:] = _BLANK.view(np.uint8)  # Much faster than copying a record.
    state["rule"]["index"] = index - 1
    return state


def from_arrays(arrays: Arrays) -> State:
    """Raises ValueError unless compiled code, which checks no index, can safely take them."""
    state = LAYOUT.from_arrays(arrays)
    if arrays["ranks_histogram_counts"].sum() != arrays["ranks_histogram_total"].item():
        raise ValueError("The arrays contradict each other: the histogram's counts must add up.")
    return state
