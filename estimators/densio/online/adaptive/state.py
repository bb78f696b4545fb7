"""The one record that holds all of a model.

Its fields name the stored arrays, so a change to them needs a migration (online/migrations.py).
"""

import numpy as np
from numpy.typing import NDArray

from densio.online.adaptive import (
    calibration,
    errors,
    grid,
    history,
    levels,
    outliers,
    period,
    profile,
    regression,
    regressors,
    sensor,
    switch,
)
from densio.online.adaptive.numeric import record
from densio.online.layout import State

HOURS = 8 * 7 * 24
"""The hours, by the wall clock, whose means are kept."""

NETWORK = record(
    ("count", np.int64),
    ("gap_length", np.int64),  # readings missing, set aside or frozen since the last learned
    ("since_tabulation", np.int64),  # readings learned since the tables were refreshed
    ("since_review", np.int64),  # the same since the last review
    ("review_interval", np.int64),  # readings between reviews
    ("uncovered_run", np.int64),  # readings in a row that no state covered
    ("repeat_countdown", np.int64),  # readings for which REPEAT still takes part
    ("newest", np.float64),  # the last reading that was not missing or set aside
    ("widening", np.float64),  # of the errors' scales, after missing readings
    ("wall", np.float64),  # the wall-clock time of the newest reading, or 0 if it had none
    ("outliers", outliers.OUTLIERS),
    ("sensor", sensor.SENSOR),
    ("switch", switch.SWITCH),
    ("regressors", regressors.REGRESSORS),
    ("residual", errors.ERRORS),
    ("walk", errors.ERRORS),
    ("calibration", calibration.CALIBRATION),
    ("regression", regression.REGRESSION),
    ("levels", levels.LEVELS),
    ("cycle", profile.CYCLE),
    ("period", period.PERIOD),
    ("history", history.HISTORY),
    ("hours", grid.GRID),
    ("hour_means", np.int16, HOURS),
)


def _blank_bytes() -> NDArray[np.uint8]:
    state = np.zeros(1, NETWORK)
    state["widening"] = 1
    for name in "belief", "weights", "usage":
        state["switch"][name] = 1 / switch.EXPERTS
    state["levels"]["neighbour_weight"] = levels.INITIAL_NEIGHBOUR_WEIGHT
    state["levels"]["marginal_weight"] = levels.INITIAL_MARGINAL_WEIGHT
    state["residual"]["blend"] = state["walk"]["blend"] = 1 / len(errors.RATES)
    state["calibration"]["cdf"] = calibration.EDGES
    state["regression"]["size"] = regressors.FEATURES
    state["hour_means"] = state["period"]["block_means"] = grid.EMPTY
    return state.view(np.uint8)


_BLANK = _blank_bytes()


def blank() -> State:
    """The state before any reading. Plain bytes are copied far sooner than nested fields."""
    return np.frombuffer(_BLANK.copy(), NETWORK)
