"""The record that holds a model, and its form as named arrays."""

import numpy as np
from numpy.typing import NDArray

from densio.online.adaptive import (
    calibration,
    errors,
    history,
    levels,
    network,
    path,
    period,
    regression,
    season,
    switch,
)
from densio.online.adaptive.numeric import LARGEST, record
from densio.online.model import Arrays, require_layout

State = NDArray[np.void]
"""An array of one NETWORK record."""

NETWORK = record(
    ("count", np.int64),
    ("unlearned", np.int64),  # readings missed, set aside or frozen out since the last learned
    ("untabulated", np.int64),
    ("unreviewed", np.int64),
    ("patience", np.int64),  # readings between reviews
    ("tie_memory", np.int64),
    ("wild_memory", np.int64),
    ("wild_distance", np.float64),
    ("newest", np.float64),  # the last reading that was followed
    ("widening", np.float64),  # of the errors' scales, after missing readings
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


def _fields(part: State, prefix: str = "") -> Arrays:
    """Views of the record's fields, named like "levels_size"."""
    found: dict[str, NDArray[np.generic]] = {}
    for name in part.dtype.names or ():
        field = part[name]
        found |= _fields(field, f"{prefix}{name}_") if field.dtype.names else {prefix + name: field}
    return found


def _blank_bytes() -> NDArray[np.uint8]:
    state = np.zeros(1, NETWORK)
    state["widening"] = 1
    state["switch"]["belief"] = 1 / switch.EXPERTS
    state["levels"]["neighbour_loan"], state["levels"]["marginal_loan"] = levels.FIRST_LOANS
    state["residual"]["blend"] = state["step"]["blend"] = 1 / len(errors.RATES)
    state["calibration"]["cdf"] = calibration.EDGES
    state["regression"]["size"] = path.FEATURES
    return state.view(np.uint8)


_BLANK = _blank_bytes()


def blank() -> State:
    """The state before any reading."""
    state = np.empty(1, NETWORK)
    state.view(np.uint8)[:] = _BLANK
    return state


def to_arrays(state: State) -> Arrays:
    return {name: field.copy() for name, field in _fields(state).items()}


def from_arrays(arrays: Arrays) -> State:
    state = blank()
    fields = _fields(state)
    require_layout(arrays, like=fields)
    for name, field in fields.items():
        field[...] = arrays[name]
    return state
