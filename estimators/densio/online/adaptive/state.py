"""The one record that holds all of a model. Its field names are those that users have stored."""

import numpy as np
from numpy.typing import NDArray

from densio.online.adaptive import (
    calibration,
    errors,
    history,
    levels,
    path,
    period,
    regression,
    season,
    switch,
    wild,
)
from densio.online.adaptive.numeric import record

State = NDArray[np.void]
"""An array of one NETWORK record."""

NETWORK = record(
    ("count", np.int64),
    ("unlearned", np.int64),  # readings missed, set aside or frozen out since the last learned
    ("untabulated", np.int64),  # readings learned since the tables were refreshed
    ("unreviewed", np.int64),  # the same since the last review
    ("patience", np.int64),  # readings between reviews
    ("stray_run", np.int64),  # readings in a row that no state covered
    ("tie_memory", np.int64),  # readings for which REPEAT still takes part
    ("newest", np.float64),  # the last reading that was followed
    ("widening", np.float64),  # of the errors' scales, after missing readings
    ("wild", wild.WILD),
    ("switch", switch.SWITCH),
    ("path", path.PATH),
    ("residual", errors.ERRORS),
    ("step", errors.ERRORS),
    ("calibration", calibration.CALIBRATION),
    ("regression", regression.REGRESSION),
    ("levels", levels.LEVELS),
    ("season", season.SEASON),
    ("period", period.PERIOD),
    ("history", history.HISTORY),
)


def _blank_bytes() -> NDArray[np.uint8]:
    state = np.zeros(1, NETWORK)
    state["widening"] = 1
    for name in "belief", "weights", "usage":
        state["switch"][name] = 1 / switch.EXPERTS
    state["levels"]["neighbour_loan"], state["levels"]["marginal_loan"] = levels.FIRST_LOANS
    state["residual"]["blend"] = state["step"]["blend"] = 1 / len(errors.RATES)
    state["calibration"]["cdf"] = calibration.EDGES
    state["regression"]["size"] = path.FEATURES
    return state.view(np.uint8)


_BLANK = _blank_bytes()


def blank() -> State:
    """The state before any reading. Plain bytes are copied far sooner than nested fields."""
    return np.frombuffer(_BLANK.copy(), NETWORK)
